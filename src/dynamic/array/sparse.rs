//! A sparse array in coordinate (COO) format whose order and element type are known only at run
//! time.

use std::iter::repeat_n;

use bytemuck::{bytes_of, pod_read_unaligned};
use rayon::prelude::*;

use super::dense::to_fixed_order;
use super::element::WideValue;
use crate::dynamic::{Array, ElementType};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::{Entries, SparseTensor, strided};
use crate::{Error, FileError, Result, Scalar};

/// A sparse tensor whose order and element type are known at run time.
///
/// ```
/// use tubal::io::{Archive, Output, SparseArray};
/// use tubal::prelude::*;
///
/// # let directory = tempfile::tempdir().unwrap();
/// let path = directory.path().join("sparse.npz");
/// let codes = SparseTensor::from_entries([100, 1, 64], [([7, 0, 5], 1.5)])?;
/// Output::new(&path)?.write_members(&SparseArray::from(&codes).into_coo())?;
/// assert_eq!(Archive::open(&path)?.sparse()?.into_tensor::<f64, 3>()?, codes);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SparseArray {
    pub(crate) shape: Vec<usize>,
    /// Row-major `[order, non-zeros]`. Each coordinate is within the bounds of `shape`.
    pub(crate) coordinates: Vec<usize>,
    pub(crate) values: Array,
}

impl SparseArray {
    /// Creates an array of `shape` from a vector of `values` and their `coordinates`, which are
    /// row-major `[order, values]`. Entries with the same index add up.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidShape`] if `values` does not have one axis, and [`Error::InvalidData`] if the
    /// number of `coordinates` does not match or one is out of bounds.
    #[doc(alias = "coo_array")]
    pub fn new(shape: &[usize], coordinates: Vec<usize>, values: Array) -> Result<Self> {
        ensure!(
            values.shape().len() == 1,
            Error::invalid_shape("values", values.shape(), "must have one axis")
        );
        let array = Self { shape: shape.to_vec(), coordinates, values };
        array.validate().map_err(|reason| Error::invalid_data("coordinates", reason))
    }

    /// Converts the non-zeros of a tensor of `shape`. The coordinates reuse the offsets' capacity.
    pub(crate) fn from_entries<T: Scalar>(shape: &[usize], entries: Entries<T>) -> Self {
        let count = entries.values.len();
        let coordinates = unravel_offsets(shape, entries.offsets);
        let values = Array::new(&[count], ElementType::of::<T>(), entries.values);
        Self { shape: shape.to_vec(), coordinates, values }
    }

    /// Returns the non-zeros as `T`, sorted by column-major offset, with duplicates summed.
    pub(crate) fn to_entries<T: Scalar>(&self) -> Result<Entries<T>> {
        memory::count_elements::<u8>(&self.shape)?;
        let values = self.values.to_cow::<T>()?.values;
        let compute_offset = |entry: usize| {
            self.shape.iter().enumerate().rev().fold(0, |offset, (axis, length)| {
                offset * length + self.coordinates[axis * values.len() + entry]
            })
        };
        let pairs = values.iter().enumerate().map(|(entry, &value)| (compute_offset(entry), value));
        let mut collected = memory::try_with_capacity(&[values.len()])?;
        collected.extend(pairs);
        Ok(Entries::from_pairs(collected))
    }

    /// Collects the elements of `dense` that have a non-zero byte.
    pub(crate) fn from_dense(dense: &Array) -> Result<Self> {
        let shape = dense.shape();
        let size = dense.element().size();
        let elements = dense.as_bytes().chunks(size).enumerate();
        let non_zeros =
            Vec::from_iter(elements.filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0)));
        let mut coordinates = Vec::new();
        for (length, stride) in shape.iter().zip(strided::compute_row_major_strides(shape)) {
            coordinates.extend(non_zeros.iter().map(|(offset, _)| offset / stride % length));
        }
        let values = dense.gather_elements(non_zeros.iter().map(|entry| entry.0))?;
        Ok(Self { shape: shape.to_vec(), coordinates, values })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The stored values.
    pub fn values(&self) -> &Array {
        &self.values
    }

    /// The index of each stored value, as a row-major array `[order, values]`.
    #[doc(alias = "coords")]
    pub fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    /// The number of stored values.
    #[doc(alias = "nnz")]
    pub fn non_zeros(&self) -> usize {
        self.values.shape()[0]
    }

    /// The fraction of the elements that are not stored, from 0 to 1.
    pub fn sparsity(&self) -> f64 {
        let element_count: f64 = self.shape.iter().map(|&length| length as f64).product();
        1.0 - self.non_zeros() as f64 / element_count.max(1.0)
    }

    /// Converts the array to a sparse tensor.
    ///
    /// # Errors
    ///
    /// If the order is not `N`, or the values cannot be [cast](Array::cast) to `T`.
    pub fn into_tensor<T: Scalar, const N: usize>(self) -> Result<SparseTensor<T, N>> {
        Ok(SparseTensor::new(to_fixed_order(&self.shape)?, self.to_entries()?))
    }

    /// Converts to a dense array. Entries with the same index are summed.
    ///
    /// # Errors
    ///
    /// If the dense array does not fit in memory, or a sum overflows an integer element type.
    #[doc(alias("toarray", "full"))]
    pub fn to_dense(&self) -> Result<Array> {
        let element = self.values.element();
        let entry_count = self.values.shape()[0];
        let mut dense = Array::zeros(&self.shape, element)?;
        let size = element.size();
        let strides = strided::compute_row_major_strides(&self.shape);
        for (entry, value) in self.values.as_bytes().chunks(size).enumerate() {
            let index = self.coordinates[entry..].iter().step_by(entry_count);
            let offset: usize =
                index.zip(&strides).map(|(coordinate, stride)| coordinate * stride).sum();
            let target = &mut dense.as_bytes_mut()[offset * size..][..size];
            ensure!(
                add_element(element, value, target).is_some(),
                Error::invalid_data(
                    "array",
                    format_args!(
                        "the sum of the duplicate entries at index {:?} overflows {element}",
                        strided::unravel_index(offset, &self.shape)
                    )
                )
            );
        }
        Ok(dense)
    }

    /// Creates a matrix from compressed sparse column (CSC) data: `starts` has the offset of each
    /// column's first entry.
    pub(crate) fn from_columns(
        shape: Vec<usize>,
        rows: Vec<usize>,
        starts: &[usize],
        values: Array,
    ) -> Result<Self, FileError> {
        let columns = expand_index_pointers(starts, values.shape()[0])?;
        Self::from_coordinates(shape, [rows, columns].concat(), values)
    }

    /// Validates `coordinates` against `shape` and the number of `values`.
    pub(crate) fn from_coordinates(
        shape: Vec<usize>,
        coordinates: Vec<usize>,
        values: Array,
    ) -> Result<Self, FileError> {
        Self { shape, coordinates, values }.validate().map_err(FileError::malformed)
    }

    /// Returns the array, or the reason why its coordinates are invalid.
    fn validate(self) -> Result<Self, String> {
        let Self { shape, coordinates, .. } = &self;
        let entry_count = self.non_zeros();
        ensure!(
            coordinates.len() == shape.len() * entry_count && !shape.is_empty(),
            format!("its {entry_count} values do not each have an index in shape {shape:?}")
        );
        for (axis, axis_coordinates) in coordinates.chunks(entry_count.max(1)).enumerate() {
            let max_coordinate = axis_coordinates.iter().max().unwrap_or(&0);
            ensure!(
                *max_coordinate < shape[axis],
                format!("coordinate {max_coordinate} is outside axis {axis} of shape {shape:?}")
            );
        }
        Ok(self)
    }
}

/// Converts column-major `offsets` in `shape` to row-major coordinates `[order, offsets]`.
fn unravel_offsets(shape: &[usize], mut offsets: Vec<usize>) -> Vec<usize> {
    let count = offsets.len();
    if offsets.capacity() < shape.len() * count {
        let mut larger = memory::with_capacity(shape.len() * count);
        larger.extend_from_slice(&offsets);
        offsets = larger;
    }
    let mut coordinates = offsets;
    coordinates.truncate(shape.len() * count);
    for (axis, &length) in shape.iter().enumerate().take(shape.len().saturating_sub(1)) {
        // Each division leaves this axis's coordinate, and the offset within the later axes.
        coordinates.par_extend(rayon::iter::repeat_n(0, count).with_min_len(strided::CHUNK_LEN));
        let (remainders, quotients) = coordinates[axis * count..].split_at_mut(count);
        let pairs = remainders.par_iter_mut().zip(quotients).with_min_len(strided::CHUNK_LEN);
        pairs.erase_joins().for_each(|(remainder, quotient)| {
            *quotient = *remainder / length;
            *remainder %= length;
        });
    }
    coordinates
}

/// Adds `value` to `target`, the bytes of one `element` each. Returns `None` on integer overflow.
fn add_element(element: ElementType, value: &[u8], target: &mut [u8]) -> Option<()> {
    match element {
        // `WideValue` would round these above 2⁵³.
        ElementType::I64 => {
            let sum = i64::checked_add(pod_read_unaligned(target), pod_read_unaligned(value))?;
            target.copy_from_slice(bytes_of(&sum));
        }
        ElementType::U64 => {
            let sum = u64::checked_add(pod_read_unaligned(target), pod_read_unaligned(value))?;
            target.copy_from_slice(bytes_of(&sum));
        }
        ElementType::Bool => target[0] |= u8::from(value[0] != 0),
        _ => {
            let mut terms = [WideValue::ZERO; 2];
            element.load_values(target, &mut terms[..1]);
            element.load_values(value, &mut terms[1..]);
            let sum = terms[0] + terms[1];
            if element.integers().is_some_and(|[min, max]| !(min..=max).contains(&sum.re)) {
                return None;
            }
            element.store_values(&[sum], target);
        }
    }
    Some(())
}

pub(crate) fn to_index_array(shape: &[usize], values: Vec<usize>) -> Array {
    Array::new(
        shape,
        ElementType::I64,
        Vec::from_iter(values.into_iter().map(|index| index as i64)),
    )
}

impl<T: Scalar, const N: usize> From<&SparseTensor<T, N>> for SparseArray {
    fn from(tensor: &SparseTensor<T, N>) -> Self {
        let Entries { offsets, values } = tensor.entries();
        let mut copy = memory::with_capacity(N * offsets.len());
        copy.extend_from_slice(offsets);
        Self::from_entries(
            &tensor.shape(),
            Entries { offsets: copy, values: memory::copy_to_vec(values) },
        )
    }
}

/// Converts `array` to lengths or indices. The error for a negative value names it as `name`.
pub(crate) fn to_indices(array: Array, name: &str) -> Result<Vec<usize>, FileError> {
    let values: Vec<i64> = array.into_vec(ElementType::I64)?;
    let to_index = |value| {
        usize::try_from(value).map_err(|_| {
            FileError::malformed(format!("{name} contains the negative value {value}"))
        })
    };
    values.into_iter().map(to_index).collect()
}

/// Expands the CSC or CSR index pointers `starts` to the column or row index of each of `count`
/// entries.
pub(crate) fn expand_index_pointers(
    starts: &[usize],
    count: usize,
) -> Result<Vec<usize>, FileError> {
    if !starts.is_sorted() || starts.first() != Some(&0) || starts.last() != Some(&count) {
        return Err(FileError::malformed(format!(
            "indptr must be sorted and range from 0 to the entry count {count}"
        )));
    }
    let ranges = starts.windows(2).enumerate();
    Ok(ranges.flat_map(|(index, bounds)| repeat_n(index, bounds[1] - bounds[0])).collect())
}
