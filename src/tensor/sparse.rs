//! Tensors that store only their non-zeros.

use rayon::prelude::*;

use super::copy::gather;
use super::scatter::scatter;
use super::segments::collect_segments;
use super::strided::{CHUNK_LEN, compute_row_major_strides};
use super::{Storage, Tensor};
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::{Error, Result, Scalar};

/// A tensor that stores only its non-zeros, such as sparse codes.
///
/// The entries are in column-major (`vec()`) order, in which the first index varies fastest.
///
/// ```
/// use tubal::prelude::*;
///
/// let codes = SparseTensor::from_entries([100, 1, 64, 64], [([7, 0, 5, 9], 1.5)])?;
/// assert_eq!(codes.non_zeros(), 1);
/// assert_eq!(codes.to_dense()?[[7, 0, 5, 9]], 1.5);
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "coo_array", alias = "sptensor")]
#[derive(Clone, Debug)]
pub struct SparseTensor<T, const N: usize> {
    shape: [usize; N],
    entries: Entries<T>,
    /// The fingerprint of the filters, if these entries are codes that an encoder produced.
    pub(crate) fingerprint: Option<u32>,
}

/// Tensors are equal when their shapes and entries are.
impl<T: PartialEq, const N: usize> PartialEq for SparseTensor<T, N> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self.entries == other.entries
    }
}

/// The non-zeros of a tensor of any order: the input and output format of the kernels.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entries<T> {
    /// Column-major offsets, strictly increasing.
    pub(crate) offsets: Vec<usize>,
    pub(crate) values: Vec<T>,
}

impl<T: Scalar> Entries<T> {
    pub(crate) fn with_capacity(count: usize) -> Self {
        Self { offsets: memory::with_capacity(count), values: memory::with_capacity(count) }
    }

    /// Sorts `(offset, value)` pairs by offset, sums the values of equal offsets, and drops zeros.
    pub(crate) fn from_pairs(mut pairs: Vec<(usize, T)>) -> Self {
        if !pairs.is_sorted_by_key(|pair| pair.0) {
            // A stable sort allocates a buffer of this size.
            memory::assert_address_space::<(usize, T)>(pairs.len());
            pairs.par_sort_by_key(|pair| pair.0);
        }
        let sums = pairs
            .chunk_by(|a, b| a.0 == b.0)
            .map(|duplicates| (duplicates[0].0, duplicates.iter().map(|pair| pair.1).sum()));
        let mut columns = (memory::with_capacity(pairs.len()), memory::with_capacity(pairs.len()));
        columns.extend(sums.filter(|(_, value): &(usize, T)| !value.is_zero()));
        let (offsets, values) = columns;
        Self { offsets, values }
    }

    /// The non-zeros of the row-major `values` of `shape`.
    pub(crate) fn from_dense(shape: &[usize], values: &[T]) -> Result<Self> {
        let mut reversed_shape = shape.to_vec();
        let mut reversed_strides = compute_row_major_strides(shape);
        reversed_shape.reverse();
        reversed_strides.reverse();
        let mut reversed = memory::zeroed(shape)?;
        gather(values, &reversed_shape, &reversed_strides, &mut reversed);
        Ok(Self::from_column_major(&reversed))
    }

    fn from_column_major(values: &[T]) -> Self {
        let find_non_zeros = |(chunk_index, chunk): (usize, &[T])| {
            // Branchless compaction: a branch would be mispredicted at each non-zero.
            let mut offsets = vec![0; chunk.len()];
            let mut count = 0;
            for (offset, value) in (chunk_index * CHUNK_LEN..).zip(chunk) {
                offsets[count] = offset;
                count += usize::from(!value.is_zero());
            }
            offsets[..count].to_vec()
        };
        let offsets = values
            .par_chunks(CHUNK_LEN)
            .enumerate()
            .erase_joins()
            .map(find_non_zeros)
            .collect::<Vec<_>>()
            .concat();
        let values = collect_segments(offsets.len(), |start| {
            offsets[start..].iter().map(|&offset| values[offset])
        });
        Self { offsets, values }
    }

    /// Returns the row-major array of `shape` that has these non-zeros.
    pub(crate) fn to_dense(&self, shape: &[usize]) -> Result<Vec<T>> {
        let mut dense = memory::zeroed(shape)?;
        let offsets = &self.offsets[..];
        let values = &self.values[..];
        let target = &mut dense[..];
        precompiled!(T: Scalar, scatter(offsets: &[usize], values: &[T], shape: &[usize], target: &mut [T]));
        Ok(dense)
    }
}

impl<T: Scalar, const N: usize> SparseTensor<T, N> {
    /// Builds a tensor from `(index, value)` pairs in any order. Values with equal indices are
    /// summed.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidData`] if an index is out of bounds.
    /// - [`Error::TooLarge`] if the element count of `shape` overflows `isize`.
    pub fn from_entries(
        shape: [usize; N],
        entries: impl IntoIterator<Item = ([usize; N], T)>,
    ) -> Result<Self> {
        memory::count_elements::<u8>(&shape)?;
        let pairs = entries.into_iter().map(|(index, value)| {
            let is_in_bounds = (0..N).all(|axis| index[axis] < shape[axis]);
            ensure!(
                is_in_bounds,
                Error::invalid_data(
                    "entries",
                    format_args!("index {index:?} is out of bounds for shape {shape:?}")
                )
            );
            Ok(((0..N).rev().fold(0, |offset, axis| offset * shape[axis] + index[axis]), value))
        });
        Ok(Self::new(shape, Entries::from_pairs(pairs.collect::<Result<_>>()?)))
    }

    /// The non-zeros of a dense tensor.
    pub fn from_dense(dense: &Tensor<T, N, impl Storage<T>>) -> Self {
        let reversed = dense.view().permuted(std::array::from_fn(|axis| N - 1 - axis));
        let values = reversed.to_contiguous();
        Self::new(dense.shape, Entries::from_column_major(&values))
    }

    pub(crate) fn new(shape: [usize; N], entries: Entries<T>) -> Self {
        debug_assert!(entries.offsets.is_sorted_by(|a, b| a < b));
        Self { shape, entries, fingerprint: None }
    }

    #[cfg(feature = "io")]
    pub(crate) fn into_entries(self) -> Entries<T> {
        self.entries
    }

    pub(crate) fn entries(&self) -> &Entries<T> {
        &self.entries
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The number of stored values.
    #[doc(alias = "nnz", alias = "count_nonzero")]
    pub fn non_zeros(&self) -> usize {
        self.entries.values.len()
    }

    /// The fraction of the elements that are zero, from 0 to 1.
    pub fn sparsity(&self) -> f64 {
        1.0 - self.non_zeros() as f64 / self.shape.iter().product::<usize>().max(1) as f64
    }

    /// The stored values, in the order of [`iter`](Self::iter).
    pub fn values(&self) -> &[T] {
        &self.entries.values
    }

    /// Iterates over the `(index, value)` pairs of the non-zeros, in column-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ([usize; N], T)> {
        self.entries.offsets.iter().zip(self.values()).map(|(&offset, &value)| {
            let mut quotient = offset;
            let mut index = [0; N];
            for (axis, (index, length)) in index.iter_mut().zip(self.shape).enumerate() {
                // Divisions dominate the run time, and the last axis needs none.
                (quotient, *index) = if axis + 1 < N {
                    (quotient / length, quotient % length)
                } else {
                    (0, quotient)
                };
            }
            (index, value)
        })
    }

    /// Converts to a dense tensor.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if the dense tensor does not fit in memory.
    #[doc(alias = "toarray", alias = "todense", alias = "full")]
    pub fn to_dense(&self) -> Result<Tensor<T, N>> {
        Ok(Tensor::from_row_major(self.shape, self.entries.to_dense(&self.shape)?))
    }
}
