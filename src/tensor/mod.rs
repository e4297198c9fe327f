//! [`Tensor`], its borrowed views and its sparse form.
//!
//! Tensors are row-major, as NumPy arrays are by default. For the t-product the axes are
//! `[rows, columns, tubes...]`. Slicing preserves the order (the number of axes) by keeping an axis
//! of length 1. [`reshape`](Tensor::reshape) changes the order.

mod axis;
mod construct;
pub(crate) mod copy;
mod display;
mod dyn_tensor;
mod elements;
mod elementwise;
mod interop;
mod operators;
mod reduce;
mod scatter;
mod segments;
mod sparse;
pub(crate) mod strided;
mod unfold;
mod view;

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

pub(crate) use dyn_tensor::{DynTensor, to_axis_array};
pub use elementwise::Numeric;
pub(crate) use elementwise::ensure_same_shape;
pub(crate) use operators::unwrap_or_panic;
pub(crate) use reduce::{compute_max_abs_part, compute_sum_of_squares, ensure_finite};
pub(crate) use segments::collect_tiles;
pub(crate) use sparse::Entries;
pub use sparse::SparseTensor;
pub(crate) use unfold::Matricization;

use segments::collect_segments;

/// An array with `N` axes. `S` is the storage type: omit it for an owned tensor, and see
/// [`TensorView`] and [`TensorViewMut`] for borrowed ones.
///
/// ```
/// use tubal::prelude::*;
///
/// let mut a = Tensor::from_fn([2, 3, 4], |[i, j, k]| (100 * i + 10 * j + k) as f64);
/// a[[0, 0, 0]] = 7.0;
/// let front = a.at(2, 0)?;
/// assert_eq!(front.shape(), [2, 3, 1]);
/// assert_eq!((&front * 2.0)[[1, 2, 0]], 240.0);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Panics
/// Indexing panics if the index is out of bounds; [`get`](Self::get) returns `None` instead. `+`,
/// `-`, `+=` and `-=` panic if the shapes of the operands differ.
pub struct Tensor<T, const N: usize, S = Vec<T>> {
    shape: [usize; N],
    /// Always row-major when the tensor is owned.
    strides: [usize; N],
    values: S,
    element: PhantomData<T>,
}

/// A borrowed tensor, or a part of one, with its axes in any order.
pub type TensorView<'a, T, const N: usize> = Tensor<T, N, &'a [T]>;

/// A mutable [`TensorView`].
pub type TensorViewMut<'a, T, const N: usize> = Tensor<T, N, &'a mut [T]>;

/// The element type of a tensor: a [`Scalar`](crate::Scalar), or plain data such as a mask's
/// `bool`.
pub trait Element: Copy + Send + Sync {}
impl<T: Copy + Send + Sync> Element for T {}

/// The buffer that holds a tensor's elements. Take `&Tensor<T, N, impl Storage<T>>` to accept both
/// owned tensors and views.
pub trait Storage<T>: Deref<Target = [T]> + Sync {}
impl<T: Element> Storage<T> for Vec<T> {}
impl<T: Element> Storage<T> for &[T] {}
impl<T: Element> Storage<T> for &mut [T] {}

impl<T: Element, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The number of elements.
    #[doc(alias = "numel", alias = "size")]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The element at `index`, or `None` if `index` is out of bounds.
    pub fn get(&self, index: [usize; N]) -> Option<&T> {
        self.compute_offset(index).map(|offset| &self.values[offset])
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = T> {
        elements::Elements::new(&self.values, self.shape, self.strides)
    }

    /// An owned, row-major copy.
    #[doc(alias = "ascontiguousarray")]
    pub fn to_tensor(&self) -> Tensor<T, N> {
        if let Some(segments) = self.find_segments() {
            let values =
                collect_segments(self.len(), |offset| segments.slice_from(offset).iter().copied());
            return Tensor::from_row_major(self.shape, values);
        }
        // Page faults on a new allocation cost as much as the copy, so initialize in parallel too.
        let mut values = collect_segments(self.len(), |_| std::iter::repeat(self.values[0]));
        copy::gather(&self.values, &self.shape, &self.strides, &mut values);
        Tensor::from_row_major(self.shape, values)
    }

    /// The elements in row-major order: borrowed if they are stored in that order, otherwise
    /// copied.
    pub(crate) fn to_contiguous(&self) -> Cow<'_, [T]> {
        if self.is_row_major() {
            Cow::Borrowed(&self.values[..self.len()])
        } else {
            Cow::Owned(self.to_tensor().values)
        }
    }

    /// The underlying buffer, and the stride of each axis in elements.
    pub(crate) fn as_strided(&self) -> (&[T], [usize; N]) {
        (&self.values, self.strides)
    }

    /// Wraps row-major `values`, whose length must be the product of `shape`.
    pub(crate) fn from_row_major(shape: [usize; N], values: S) -> Self {
        debug_assert_eq!(values.len(), shape.iter().product::<usize>());
        let strides = std::array::from_fn(|axis| shape[axis + 1..].iter().product());
        Self { shape, strides, values, element: PhantomData }
    }

    fn is_row_major(&self) -> bool {
        self.is_empty()
            || (0..N).all(|axis| {
                self.shape[axis] == 1
                    || self.strides[axis] == self.shape[axis + 1..].iter().product::<usize>()
            })
    }

    fn compute_offset(&self, index: [usize; N]) -> Option<usize> {
        (0..N).try_fold(0, |offset, axis| {
            (index[axis] < self.shape[axis]).then(|| offset + index[axis] * self.strides[axis])
        })
    }

    #[track_caller]
    fn compute_offset_or_panic(&self, index: [usize; N]) -> usize {
        let Some(offset) = self.compute_offset(index) else {
            panic!("index {index:?} is outside shape {:?}", self.shape)
        };
        offset
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// The elements in row-major order.
    pub fn as_slice(&self) -> &[T] {
        &self.values
    }

    /// The elements in row-major order, as a mutable slice.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// The elements in row-major order, without a copy.
    pub fn into_vec(self) -> Vec<T> {
        self.values
    }
}

/// Copies in parallel. `Vec::clone` would take every page fault on one thread.
impl<T: Element, const N: usize> Clone for Tensor<T, N> {
    fn clone(&self) -> Self {
        self.to_tensor()
    }
}

impl<T, const N: usize> Clone for TensorView<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for TensorView<'_, T, N> {}

impl<T: Element, const N: usize, S: Storage<T>> Index<[usize; N]> for Tensor<T, N, S> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        &self.values[self.compute_offset_or_panic(index)]
    }
}

impl<T: Element, const N: usize, S: Storage<T> + DerefMut> IndexMut<[usize; N]>
    for Tensor<T, N, S>
{
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        let offset = self.compute_offset_or_panic(index);
        &mut self.values[offset]
    }
}

impl<T: Element + PartialEq, const N: usize, S: Storage<T>, R: Storage<T>>
    PartialEq<Tensor<T, N, R>> for Tensor<T, N, S>
{
    fn eq(&self, other: &Tensor<T, N, R>) -> bool {
        self.shape == other.shape && self.to_contiguous() == other.to_contiguous()
    }
}

/// Every index of `shape`, in row-major order.
///
/// ```
/// let all: Vec<_> = tubal::tensor::indices([2, 2]).collect();
/// assert_eq!(all, [[0, 0], [0, 1], [1, 0], [1, 1]]);
/// ```
#[doc(alias = "ndindex")]
pub fn indices<const N: usize>(shape: [usize; N]) -> impl ExactSizeIterator<Item = [usize; N]> {
    let mut next = [0; N];
    (0..shape.iter().product()).map(move |_: usize| {
        let index = next;
        strided::increment_index(&mut next, &shape);
        index
    })
}
