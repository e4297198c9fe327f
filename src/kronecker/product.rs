//! The Kronecker product of matrices, and the rearrangement that makes it an outer product.

use rayon::prelude::*;

use super::khatri_rao::{TermAxis, compute_khatri_rao};
use super::layout::{
    Order, Shapes, compute_product_shape, count_factor_entries, ensure_factors_fit, rearrange,
    unrearrange,
};
use crate::linalg::ensure_no_overflow;
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::CHUNK_LEN;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Result, Scalar};

/// Matrices as Kronecker products. Factor shapes are `(rows, columns)`.
pub trait Kronecker<T: Scalar> {
    /// Returns `self ⊗ other`: the block matrix whose block `[i, j]` is `self[[i, j]] * other`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let row = Tensor::from_vec([1, 2], vec![1.0, 10.0])?;
    /// let other = Tensor::from_vec([1, 2], vec![2.0, 3.0])?;
    /// assert_eq!(row.kronecker(&other)?.as_slice(), [2.0, 3.0, 20.0, 30.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::Overflow`] if the product overflows `T`.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias("kron"))]
    fn kronecker(&self, other: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>>;

    /// The Khatri-Rao product: the matrix whose column `j` is the Kronecker product of the columns
    /// `j` of `self` and `other`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert!(a.khatri_rao(&a)?.at(1, 0)?.iter().eq([1.0, 3.0, 3.0, 9.0]));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::ShapeMismatch`] if the column counts differ, and those of
    /// [`kronecker`](Self::kronecker).
    fn khatri_rao(&self, other: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>>;

    /// Permutes the entries so that `B ⊗ C` becomes `vec(B) vec(C)ᵀ`, where `vec()` stacks columns.
    /// A sum of R products then has rank R. `M` factors give an outer product of `M` vectors.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let (b, c) = (Tensor::<f64, 2>::random([3, 4], 0), Tensor::random([5, 2], 1));
    /// let outer = b.kronecker(&c)?.rearrange([(3, 4), (5, 2)])?;
    /// assert_eq!(outer[[1, 5]], b[[1, 0]] * c[[0, 1]]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if `shapes` is empty.
    /// - [`Error::InvalidShape`] if `shapes` does not multiply to the shape of `self`.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    fn rearrange<const M: usize>(&self, shapes: [(usize, usize); M]) -> Result<Tensor<T, M>>;
}

/// Tensors with one axis for the entries of each Kronecker factor.
pub trait Rearranged<T: Scalar, const M: usize> {
    /// The inverse of [`Kronecker::rearrange`].
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let (matrix, shapes) = (Tensor::<f32, 2>::random([12, 10], 0), [(2, 5), (3, 1), (2, 2)]);
    /// assert_eq!(matrix.rearrange(shapes)?.unrearrange(shapes)?, matrix);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if `shapes` is empty.
    /// - [`Error::InvalidShape`] if the length of an axis is not `rows * columns` of its factor.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    fn unrearrange(&self, shapes: [(usize, usize); M]) -> Result<Tensor<T, 2>>;
}

impl<T: Scalar, S: Storage<T>> Kronecker<T> for Tensor<T, 2, S> {
    fn kronecker(&self, other: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        let shapes = [self.shape(), other.shape()];
        let values = [self.to_contiguous(), other.to_contiguous()];
        let values = [&*values[0], &*values[1]];
        precompiled!(T: Scalar, compute_kronecker_product(shapes: [[usize; 2]; 2], values: [&[T]; 2]) -> Result<Tensor<T, 2>>)
    }

    fn khatri_rao(&self, other: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        let shapes = [self.shape(), other.shape()];
        let values = [self.to_contiguous(), other.to_contiguous()];
        let values = [&*values[0], &*values[1]];
        precompiled!(T: Scalar, multiply_columns(shapes: [[usize; 2]; 2], values: [&[T]; 2]) -> Result<Tensor<T, 2>>)
    }

    fn rearrange<const M: usize>(&self, shapes: [(usize, usize); M]) -> Result<Tensor<T, M>> {
        ensure_factors_fit(&shapes, self.shape())?;
        let matrix = &*self.to_contiguous();
        let shapes = &shapes;
        let order = Order::ColumnMajor;
        let values = precompiled!(T: Scalar, rearrange(matrix: &[T], shapes: Shapes, order: Order) -> Result<Vec<T>>)?;
        Tensor::from_vec(shapes.map(|(rows, columns)| rows * columns), values)
    }
}

impl<T: Scalar, const M: usize, S: Storage<T>> Rearranged<T, M> for Tensor<T, M, S> {
    fn unrearrange(&self, shapes: [(usize, usize); M]) -> Result<Tensor<T, 2>> {
        let matrix_shape = compute_unrearranged_shape::<T>("self", &self.shape(), &shapes)?;
        let values = &*self.to_contiguous();
        let shapes = &shapes;
        let order = Order::ColumnMajor;
        let values = precompiled!(T: Scalar, unrearrange(values: &[T], shapes: Shapes, order: Order) -> Result<Vec<T>>)?;
        Tensor::from_vec(matrix_shape, values)
    }
}

/// Returns the shape of the matrix that factors of `shapes` rearrange to `actual_shape`, which is
/// that of the parameter `name`.
pub(crate) fn compute_unrearranged_shape<T>(
    name: &'static str,
    actual_shape: &[usize],
    shapes: Shapes,
) -> Result<[usize; 2]> {
    let matrix_shape = compute_product_shape(shapes)?;
    memory::count_elements::<T>(&matrix_shape)?;
    let expected = count_factor_entries(shapes);
    ensure!(
        expected == actual_shape,
        Error::invalid_shape(
            name,
            actual_shape,
            format_args!("factors of shapes {shapes:?} rearrange to {expected:?}")
        )
    );
    Ok(matrix_shape)
}

fn compute_kronecker_product<T: Scalar>(
    shapes: [[usize; 2]; 2],
    [left, right]: [&[T]; 2],
) -> Result<Tensor<T, 2>> {
    let [[_, block_count], [height, width]] = shapes;
    let mut product = Tensor::try_zeros(compute_product_shape(&shapes.map(Into::into))?)?;
    let row_len = (block_count * width).max(1);
    let rows = product.as_mut_slice().par_chunks_mut(row_len).with_min_len(CHUNK_LEN / row_len);
    rows.enumerate().erase_joins().for_each(|(row, values)| {
        let weights = &left[row / height * block_count..];
        let entries = &right[row % height * width..];
        for (block, &weight) in values.chunks_mut(width).zip(weights) {
            block.iter_mut().zip(entries).for_each(|(value, &entry)| *value = weight * entry);
        }
    });
    ensure_no_overflow(
        product.as_slice(),
        &product.shape(),
        [(&shapes[0], left), (&shapes[1], right)],
    )?;
    Ok(product)
}

/// [`Kronecker::khatri_rao`] of row-major matrices.
fn multiply_columns<T: Scalar>(shapes: [[usize; 2]; 2], values: [&[T]; 2]) -> Result<Tensor<T, 2>> {
    let [[left_rows, columns], [right_rows, right_columns]] = shapes;
    ensure!(
        columns == right_columns,
        Error::shape_mismatch(
            ("left", &shapes[0]),
            ("right", &shapes[1]),
            "the column counts must be equal"
        )
    );
    let shape = [memory::count_elements::<u8>(&[left_rows, right_rows])?, columns];
    let product = match shape.contains(&0) {
        true => Vec::new(),
        false => compute_khatri_rao(&values, columns, TermAxis::Columns)?,
    };
    ensure_no_overflow(&product, &shape, [(&shapes[0], values[0]), (&shapes[1], values[1])])?;
    Tensor::from_vec(shape, product)
}
