//! The stopping criteria of OMP.

use super::coder::OmpCoder;
use super::dictionary::Dictionary;
use crate::support::error::ensure;
use crate::{Error, Result, Scalar};

/// The stopping criteria of orthogonal matching pursuit: an atom limit, a residual limit, or both,
/// in which case the first that is reached applies. With neither, it continues until the residual
/// is rounding error.
///
/// Values may be real or complex. Atoms are selected by the modulus of their normalized correlation, and coefficients refer to the unnormalized atoms.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", group(required = true, multiple = true))]
#[must_use]
#[non_exhaustive]
#[doc(alias("orthogonal_mp", "OrthogonalMatchingPursuit"))]
pub struct Omp {
    /// The maximum number of atoms per signal
    #[cfg_attr(feature = "cli", arg(long, value_name = "K"))]
    pub atoms: Option<usize>,
    /// Stop when the norm of a signal's residual is at most this
    #[cfg_attr(feature = "cli", arg(long, value_name = "E", allow_negative_numbers = true))]
    pub residual: Option<f64>,
}

impl Omp {
    /// Creates settings with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the maximum number of atoms in the code of a signal.
    #[doc(alias("n_nonzero_coefs"))]
    pub fn atoms(self, atoms: usize) -> Self {
        Self { atoms: Some(atoms), ..self }
    }

    /// Stops once a signal's residual has at most this norm, or is within 8 rounding errors of the
    /// signal's own norm.
    pub fn residual(self, residual: f64) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// Precomputes what all signals share, mainly the Gram matrix of `dictionary`. Above 2,048
    /// atoms, that is deferred to the first call with enough signals to amortize it.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let dictionary = Tensor::<f32, 2>::random([16, 40], 0);
    /// let coder = Omp::new().atoms(3).prepare(&dictionary)?;
    /// assert_eq!(coder.encode(&Tensor::random([16, 100], 1))?.non_zeros(), 300);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if `dictionary` is empty.
    /// - [`Error::NotFinite`] if `dictionary` contains NaN or infinity.
    /// - [`Error::InvalidParameter`] if `atoms` is 0, or `residual` is negative or NaN.
    /// - [`Error::ShapeMismatch`] if a method of `dictionary` returns a matrix of the wrong shape.
    /// - [`Error::TooLarge`] if the Gram matrix does not fit in memory.
    /// - Any error from a method of `dictionary`, except an overflow of its Gram matrix.
    pub fn prepare<'a, T: Scalar>(
        &self,
        dictionary: &'a impl Dictionary<T>,
    ) -> Result<OmpCoder<'a, T>> {
        let atoms = self.atoms.unwrap_or(usize::MAX);
        let residual = self.residual.unwrap_or(0.0);
        let dictionary: &dyn Dictionary<T> = dictionary;
        let shape = dictionary.shape();
        ensure!(
            !shape.contains(&0),
            Error::invalid_shape("dictionary", &shape, "must not be empty")
        );
        ensure!(
            residual >= 0.0,
            Error::invalid_parameter("residual", residual, "must not be negative or NaN")
        );
        ensure!(atoms > 0, Error::invalid_parameter("atoms", atoms, "must be at least 1"));
        OmpCoder::new(dictionary, atoms, residual)
    }
}
