//! Conversions between tensors of order 2 and faer's matrices.

use faer::{Mat, MatMut, MatRef};

use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Result, Scalar};

impl<T: Scalar, S: Storage<T>> Tensor<T, 2, S> {
    /// Borrows the matrix as a faer view, without copying.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if neither the rows nor the columns are contiguous. One of them
    /// always is in an owned tensor, its slices and their transposes.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_fn([2, 3], |[i, j]| (10 * i + j) as f64);
    /// assert_eq!(a.as_faer()?[(1, 2)], 12.0);
    /// assert_eq!(Tensor::from(a.as_faer()?.transpose()), a.batched_adjoint());
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn as_faer(&self) -> Result<MatRef<'_, T>> {
        let shape @ [rows, columns] = self.shape();
        let (values, strides) = self.as_strided();
        if self.is_empty() {
            return Ok(MatRef::from_row_major_slice(&[], rows, columns));
        }
        if strides[1] == 1 || columns == 1 {
            return Ok(MatRef::from_row_major_slice_with_stride(values, rows, columns, strides[0]));
        }
        let has_contiguous_columns = strides[0] == 1 || rows == 1;
        ensure!(
            has_contiguous_columns,
            Error::invalid_shape(
                "tensor",
                &shape,
                format_args!(
                    "faer requires contiguous rows or columns, not the strides {strides:?}"
                )
            )
        );
        Ok(MatRef::from_column_major_slice_with_stride(values, rows, columns, strides[1]))
    }

    /// Copies the matrix into a faer [`Mat`].
    pub fn to_faer(&self) -> Mat<T> {
        Mat::from_fn(self.shape()[0], self.shape()[1], |row, column| self[[row, column]])
    }
}

impl<T: Scalar> Tensor<T, 2> {
    /// Borrows the matrix as a mutable faer view, so that faer can write a result without a copy.
    pub fn as_faer_mut(&mut self) -> MatMut<'_, T> {
        let [rows, columns] = self.shape();
        MatMut::from_row_major_slice_mut(self.as_mut_slice(), rows, columns)
    }
}

/// Copies the matrix, because faer pads its columns and exposes no slice that spans them.
impl<T: Scalar> From<MatRef<'_, T>> for Tensor<T, 2> {
    fn from(matrix: MatRef<T>) -> Self {
        Self::from_fn([matrix.nrows(), matrix.ncols()], |[row, column]| matrix[(row, column)])
    }
}
