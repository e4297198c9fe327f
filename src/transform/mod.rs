//! Transforms along the tubes, under which the t-product is a matrix product of each pair of
//! slices. This module wraps rustfft.
//!
//! A [`Spectrum`] is a tensor under a [`Transform`]. A sequence of products and solves on spectra
//! needs only one forward transform of each input and one inverse transform of the result.

mod conjugates;
mod dct;
mod dft;
mod dyn_spectrum;
mod factors;
mod fast_dct;
pub(crate) mod fft;
mod functions;
mod matrices;
mod separable;
mod slices;
mod spectrum;
mod tubes;

use std::sync::Arc;

pub(crate) use conjugates::{SliceSymmetry, classify_slice};
pub use dct::Dct;
pub use dft::Dft;
pub(crate) use dyn_spectrum::{DynSpectrum, Scaling};
pub use matrices::Matrices;
#[cfg(feature = "io")]
pub(crate) use matrices::compute_tube_components;
pub use spectrum::Spectrum;
pub(crate) use spectrum::ensure_same_transform;
pub(crate) use tubes::compute_tube_requirements;
use tubes::{inverse_transform_tubes, transform_tubes};

#[cfg(doc)]
use crate::Error;
use crate::{Result, Scalar};

/// An invertible linear map of tubes of `T`, of any shape.
///
/// ```
/// use std::sync::Arc;
/// use tubal::prelude::*;
/// use tubal::transform::TubePlan;
///
/// /// Leaves tubes as they are, so that slices multiply one by one.
/// #[derive(Clone, PartialEq)]
/// struct Plain;
/// struct Copying(usize);
///
/// impl Transform<f64> for Plain {
///     type Value = f64;
///     fn plan(&self, tubes: &[usize]) -> tubal::Result<Arc<dyn TubePlan<f64, f64>>> {
///         Ok(Arc::new(Copying(tubes.iter().product())))
///     }
/// }
///
/// impl TubePlan<f64, f64> for Copying {
///     fn slices(&self) -> usize {
///         self.0
///     }
///     fn forward(&self, tubes: &[f64], spectra: &mut [f64], _: &mut [f64]) {
///         spectra.copy_from_slice(tubes);
///     }
///     fn inverse(&self, spectra: &[f64], tubes: &mut [f64], _: &mut [f64]) {
///         tubes.copy_from_slice(spectra);
///     }
/// }
///
/// let a = Tensor::<f64, 3>::random([2, 2, 5], 0);
/// let spectrum = Spectrum::new(&a, Plain)?;
/// assert_eq!(spectrum.t_product(&spectrum)?.to_tensor()?, a.batched_product(&a)?);
/// # Ok::<(), tubal::Error>(())
/// ```
pub trait Transform<T: Scalar>: Clone + PartialEq {
    /// The element type of a transformed tube.
    type Value: Scalar<Real = T::Real>;

    /// Plans the transform for tubes of shape `tubes`.
    ///
    /// # Errors
    /// If the transform does not support that shape. [`Matrices`] returns [`Error::ShapeMismatch`]
    /// for any shape but its own. [`Dft`] and [`Dct`] return [`Error::TooLarge`] if a tube does not
    /// fit in memory.
    fn plan(&self, tubes: &[usize]) -> Result<Arc<dyn TubePlan<T, Self::Value>>>;
}

/// A [`Transform`] whose plans all have a [`gain`](TubePlan::gain), so that
/// [`truncate`](crate::algebra::TSvd::truncate) cannot fail.
pub trait Orthogonal {}

/// A [`Transform`] planned for one tube shape. Each call receives one or more consecutive,
/// non-empty, row-major tubes, and must overwrite all of its output.
pub trait TubePlan<T, Value>: Send + Sync {
    /// The number of values in a transformed tube. Redundant values, such as conjugates, may be
    /// omitted.
    fn slices(&self) -> usize;

    /// The scratch length that a call on at most `count` tubes needs.
    fn scratch_len(&self, count: usize) -> usize {
        let _ = count;
        0
    }

    /// Transforms `tubes` into `spectra`.
    fn forward(&self, tubes: &[T], spectra: &mut [Value], scratch: &mut [Value]);

    /// The inverse of [`forward`](Self::forward).
    fn inverse(&self, spectra: &[Value], tubes: &mut [T], scratch: &mut [Value]);

    /// The ℓ for which the transform's matrix has `MᴴM = ℓI`, if there is one. Truncation,
    /// thresholding and the nuclear norm need it.
    fn gain(&self) -> Option<f64> {
        None
    }

    /// The plan for `M⁻ᴴ`, where `M` is this transform's matrix. The adjoint of a
    /// [`ProductOperator`](crate::solver::ProductOperator) needs it if there is no
    /// [`gain`](Self::gain).
    fn plan_dual(&self) -> Option<Arc<dyn TubePlan<T, Value>>> {
        None
    }

    /// The index of the slice that stores the row-major `frequency`, or its conjugate if it is
    /// omitted.
    fn slice_of(&self, frequency: usize) -> usize {
        frequency
    }

    /// For real tubes with complex spectra: the index of the slice that holds the conjugate of
    /// `slice`, or `None` if that slice is omitted. Factorizations need it to return real factors.
    fn conjugate_of(&self, slice: usize) -> Option<usize> {
        let _ = slice;
        None
    }
}
