//! The assignment of an array's axes to a tensor's rows, columns and tubes.

use crate::dynamic::{Array, ElementType};
use crate::restore::low_rank::AtomicBitSet;
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::strided;
use crate::{Error, Result};

/// An invertible mapping from an array's axes to `[rows, columns, tubes...]`. Several axes can be
/// merged into the rows, or into the columns. The remaining axes are the tubes, in their original
/// order.
///
/// ```
/// let video = tubal::io::Roles::new(&[10, 48, 64, 3], &[1, 2], &[0])?;
/// assert_eq!(video.tensor_shape(), [48 * 64, 10, 3]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roles {
    pub(crate) shape: Vec<usize>,
    pub(crate) rows: Vec<usize>,
    pub(crate) columns: Vec<usize>,
}

impl Roles {
    /// Creates the mapping for arrays of `shape`. `rows` and `columns` list zero-based axes.
    ///
    /// # Errors
    ///
    /// If `shape` has fewer than two axes or its element count overflows, or if an axis in `rows`
    /// or `columns` is out of range or repeated.
    pub fn new(shape: &[usize], rows: &[usize], columns: &[usize]) -> Result<Self> {
        memory::count_elements::<u8>(shape)?;
        ensure!(
            shape.len() >= 2,
            Error::invalid_shape(
                "array",
                shape,
                "must have at least two axes, for the rows and the columns"
            )
        );
        let assigned_axes = [rows, columns].concat();
        let is_valid = |(index, axis): (usize, &usize)| {
            *axis < shape.len() && !assigned_axes[..index].contains(axis)
        };
        if let Some(index) = assigned_axes.iter().enumerate().position(|entry| !is_valid(entry)) {
            let (name, axes) =
                if index < rows.len() { ("rows", rows) } else { ("columns", columns) };
            let requirement = format!(
                "the rows {rows:?} and the columns {columns:?} must be different axes of shape {shape:?}"
            );
            return Err(Error::invalid_parameter(name, axes, requirement));
        }
        Ok(Self { shape: shape.to_vec(), rows: rows.to_vec(), columns: columns.to_vec() })
    }

    /// The shape `[rows, columns, tubes...]`.
    pub fn tensor_shape(&self) -> Vec<usize> {
        let length = |axes: &Vec<usize>| axes.iter().map(|&axis| self.shape[axis]).product();
        let tubes = self.tube_axes().map(|axis| self.shape[axis]);
        [&self.rows, &self.columns].map(length).into_iter().chain(tubes).collect()
    }

    /// Permutes and reshapes `array` to `[rows, columns, tubes...]`.
    pub(crate) fn arrange_array(&self, array: Array) -> Result<Array> {
        ensure_shape(&array, &self.shape)?;
        array.permute_axes(&self.axis_order())?.reshape(&self.tensor_shape())
    }

    /// Returns one bit for each element of the arranged tensor in row-major order, set where `mask`
    /// is non-zero. `mask` has the array's axes, and its axes of length 1 are broadcast.
    pub(crate) fn arrange_mask(&self, mask: Array) -> Result<AtomicBitSet> {
        let strides = strided::compute_broadcast_strides("the mask", mask.shape(), &self.shape)?;
        mask.ensure_finite("the mask")?;
        let flags =
            Vec::from_iter(mask.cast(ElementType::Bool)?.as_bytes().iter().map(|&flag| flag != 0));
        let [shape, strides] = [&self.shape, &strides].map(|values| self.permute_values(values));
        AtomicBitSet::from_mask(&flags, &shape, &strides)
    }

    /// The inverse of [`arrange_array`](Self::arrange_array).
    pub(crate) fn restore_axes(&self, tensor: Array) -> Result<Array> {
        ensure_shape(&tensor, &self.tensor_shape())?;
        let order = self.axis_order();
        let mut inverse_order = Vec::from_iter(0..self.shape.len());
        inverse_order.sort_by_key(|&position| order[position]);
        tensor.reshape(&self.permute_values(&self.shape))?.permute_axes(&inverse_order)
    }

    /// Converts an `index` of the arranged tensor to the index of the same value in the array.
    pub(crate) fn to_array_index(&self, index: &[usize]) -> Vec<usize> {
        let strides = strided::compute_row_major_strides(&self.tensor_shape());
        let offset =
            index.iter().zip(strides).map(|(coordinate, stride)| coordinate * stride).sum();
        let mut result = vec![0; self.shape.len()];
        let coordinates = strided::unravel_index(offset, &self.permute_values(&self.shape));
        self.axis_order()
            .into_iter()
            .zip(coordinates)
            .for_each(|(axis, coordinate)| result[axis] = coordinate);
        result
    }

    pub(crate) fn tube_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len())
            .filter(|axis| !self.rows.contains(axis) && !self.columns.contains(axis))
    }

    /// The array's axes in the order rows, columns, tubes.
    fn axis_order(&self) -> Vec<usize> {
        self.rows.iter().chain(&self.columns).copied().chain(self.tube_axes()).collect()
    }

    fn permute_values(&self, values: &[usize]) -> Vec<usize> {
        strided::permute_values(values, &self.axis_order())
    }
}

fn ensure_shape(array: &Array, shape: &[usize]) -> Result<()> {
    ensure!(
        array.shape() == shape,
        Error::invalid_shape("array", array.shape(), format_args!("must have shape {shape:?}"))
    );
    Ok(())
}
