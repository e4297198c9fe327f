//! The result of a kernel that takes run-time shapes.

use super::{Element, Tensor};

/// Row-major `values` with a `shape` whose order is known only at run time.
#[doc(hidden)]
pub struct DynTensor<T> {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<T>,
}

impl<T: Element> DynTensor<T> {
    /// Converts to a tensor, without a copy. Panics unless the order is `N`.
    pub(crate) fn into_tensor<const N: usize>(self) -> Tensor<T, N> {
        Tensor::from_row_major(to_axis_array(&self.shape), self.values)
    }
}

/// Converts a shape or an axis permutation to an array. Panics unless it has `N` entries.
pub(crate) fn to_axis_array<const N: usize>(entries: &[usize]) -> [usize; N] {
    entries.try_into().expect("the operation preserves the order")
}
