//! The transform defined by one invertible matrix for each tube axis.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use num_traits::Float;

use super::separable::{AxisTransform, SeparablePlan};
use super::{Transform, TubePlan};
use crate::linalg::{Factorization, SliceLocation, compute_mode_basis};
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The transform that multiplies each tube axis by its own matrix (Kernfeld, Kilmer and Aeron
/// 2015). The slices are in row-major order.
///
/// Truncation, thresholding and the nuclear norm return an error unless each matrix is a multiple
/// of a unitary matrix, to within the square root of the machine epsilon of `T`.
///
/// ```
/// # use tubal::prelude::*;
/// let sums = Matrices::new([Tensor::from_vec([2, 2], vec![1.0, 0.0, 1.0, 1.0])?])?;
/// let a = Tensor::from_vec([1, 1, 2], vec![2.0, 1.0])?;
/// let square = a.under(&sums).t_product(&a.under(&sums))?;
/// assert_eq!(square.tensor().as_slice(), [4.0, 5.0]);
/// assert!(square.t_threshold(1.0).is_err());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone)]
pub struct Matrices<T: Scalar> {
    matrices: Arc<[Tensor<T, 2>]>,
    tube_shape: Vec<usize>,
    plan: Arc<dyn TubePlan<T, T>>,
}

impl<T: Scalar> Matrices<T> {
    /// Builds the transform from one matrix for each tube axis, in axis order.
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if a matrix is not square.
    /// - [`Error::NotFinite`] if a matrix contains NaN or infinity.
    /// - [`Error::Singular`] if a matrix is singular to working precision.
    /// - [`Error::NoConvergence`], [`Error::Overflow`] or [`Error::TooLarge`] if the SVD or the
    ///   inversion of a matrix does not converge, overflows or does not fit in memory.
    pub fn new(matrices: impl IntoIterator<Item = Tensor<T, 2>>) -> Result<Self> {
        let matrices = matrices.into_iter().collect();
        precompiled!(T: Scalar, build_transform(matrices: Arc<[Tensor<T, 2>]>) -> Result<Matrices<T>>)
    }

    /// The orthogonal transform onto the principal components of `tensor` along each tube axis, by
    /// decreasing energy. It concentrates the tensor's norm in the first slices. The tubes are not
    /// centred, because a transform is linear.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let spectra = Tensor::<f64, 2>::random([9, 2], 0);
    /// let cube = Tensor::random([6, 5, 2], 1).mode_product(2, &spectra)?;
    /// let transform = Matrices::principal_components(&cube)?;
    /// assert_eq!(cube.under(&transform).multi_rank(None)?.as_slice()[..3], [5, 5, 0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotFinite`] if `tensor` contains NaN or infinity, [`Error::NoConvergence`] if an SVD
    /// does not converge, or [`Error::TooLarge`] if its workspace does not fit in memory.
    #[doc(alias = "pca", alias = "klt")]
    pub fn principal_components<const N: usize>(
        tensor: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Self> {
        const { assert!(N >= 2, "a tube needs a row and a column") };
        Self::new(compute_tube_components(&tensor.shape(), &tensor.to_contiguous())?)
    }

    /// The matrix for each tube axis.
    pub fn matrices(&self) -> &[Tensor<T, 2>] {
        &self.matrices
    }
}

/// The matrices of [`Matrices::principal_components`] for the row-major `values` of `shape`.
pub(crate) fn compute_tube_components<T: Scalar>(
    shape: &[usize],
    values: &[T],
) -> Result<Vec<Tensor<T, 2>>> {
    ensure_finite("the tensor", shape, values)?;
    (2..shape.len()).map(|axis| compute_mode_basis(shape, values, axis, shape[axis])).collect()
}

/// Validates and inverts `matrices`, and computes the gain from their singular values.
fn build_transform<T: Scalar>(matrices: Arc<[Tensor<T, 2>]>) -> Result<Matrices<T>> {
    let epsilon = T::Real::epsilon().to_double();
    let mut plan = SeparablePlan { tube_shape: Vec::new(), axes: Vec::new(), gain: Some(1.0) };
    for (matrix, axis) in matrices.iter().zip(2..) {
        let shape = matrix.shape();
        let what = "the transform's matrix";
        ensure!(
            shape[0] == shape[1],
            Error::invalid_shape(
                "matrices",
                &shape,
                format_args!("the matrix for axis {axis} must be square")
            )
        );
        ensure_finite(&format!("{what} for axis {axis}"), &shape, matrix.as_slice())?;
        let slice_locator =
            |_| SliceLocation { what, shape: shape.to_vec(), slice_index: Vec::new() };
        let [values] = matrix.factorize(Factorization::SingularValues, &slice_locator)?;
        let [largest, smallest] = [values.as_slice().first(), values.as_slice().last()]
            .map(|value| value.map_or(1.0, |value| value.modulus().to_double()));
        ensure!(
            smallest > largest * epsilon * shape[0] as f64,
            Error::singular(
                what,
                &shape,
                &[],
                format_args!(
                    "the singular values for axis {axis} range from {smallest:e} to {largest:e}"
                )
            )
        );
        let is_orthogonal = largest - smallest <= largest * epsilon.sqrt();
        plan.gain = plan.gain.filter(|_| is_orthogonal).map(|gain| gain * largest * smallest);
        plan.tube_shape.push(shape[0]);
        let identity = Tensor::from_fn(shape, |[i, j]| T::from_double((i == j).into()));
        plan.axes.push(AxisTransform::Dense {
            forward: matrix.clone(),
            inverse: matrix.batched_solve(&identity)?,
        });
    }
    Ok(Matrices { matrices, tube_shape: plan.tube_shape.clone(), plan: Arc::new(plan) })
}

impl<T: Scalar> Transform<T> for Matrices<T> {
    type Value = T;

    fn plan(&self, tubes: &[usize]) -> Result<Arc<dyn TubePlan<T, T>>> {
        let expected = &self.tube_shape;
        ensure!(
            expected == tubes,
            Error::shape_mismatch(
                ("tubes", tubes),
                ("transform", expected),
                "the transform supports only its own tube shape"
            )
        );
        Ok(Arc::clone(&self.plan))
    }
}

impl<T: Scalar> PartialEq for Matrices<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.matrices, &other.matrices) || self.matrices == other.matrices
    }
}

impl<T: Scalar> Debug for Matrices<T> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Matrices").field(&self.matrices).finish()
    }
}
