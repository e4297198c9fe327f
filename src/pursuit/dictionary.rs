//! The interface of a dense or structured dictionary.

use crate::kronecker::KroneckerSum;
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Result, Scalar};

/// A matrix whose columns are atoms. It need not be stored explicitly.
///
/// ```
/// use tubal::prelude::*;
///
/// /// The unit vectors, which need no arithmetic.
/// struct Spikes(usize);
///
/// impl Dictionary<f32> for Spikes {
///     fn shape(&self) -> [usize; 2] {
///         [self.0; 2]
///     }
///     fn to_matrix(&self) -> tubal::Result<Tensor<f32, 2>> {
///         Tensor::identity([self.0; 2])
///     }
///     fn correlate(&self, signals: &[f32], correlations: &mut [f32]) -> tubal::Result<()> {
///         self.count_signals(signals, correlations)?;
///         correlations.copy_from_slice(signals);
///         Ok(())
///     }
/// }
///
/// let signal = Tensor::from_vec([3, 1], vec![1.0, -5.0, 2.0])?;
/// assert_eq!(Omp::new().atoms(1).prepare(&Spikes(3))?.encode(&signal)?.values(), [-5.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
pub trait Dictionary<T: Scalar>: Sync {
    /// `[signal length, atom count]`.
    fn shape(&self) -> [usize; 2];

    /// Returns the explicit matrix, with one atom in each column.
    ///
    /// # Errors
    ///
    /// - [`Error::Overflow`] if the matrix overflows `T`.
    /// - [`Error::TooLarge`] if it does not fit in memory.
    fn to_matrix(&self) -> Result<Tensor<T, 2>>;

    /// Writes each signal's inner product with each atom, on the calling thread. `signals` is
    /// row-major `[signal count, signal length]`, and `correlations` is
    /// `[signal count, atom count]`. Complex atoms are conjugated.
    ///
    /// # Errors
    ///
    /// [`Error::ShapeMismatch`] if [`count_signals`](Self::count_signals) rejects the slice
    /// lengths.
    fn correlate(&self, signals: &[T], correlations: &mut [T]) -> Result<()>;

    /// The number of signals in a call to [`correlate`](Self::correlate).
    ///
    /// # Errors
    ///
    /// [`Error::ShapeMismatch`] if `signals.len()` is not a multiple of the signal length, or
    /// `correlations` does not have one value for each signal and atom.
    fn count_signals(&self, signals: &[T], correlations: &[T]) -> Result<usize> {
        let [signal_len, atom_count] = self.shape();
        let signal_count = (signals.len().checked_div(signal_len))
            .or(correlations.len().checked_div(atom_count))
            .unwrap_or(0);
        ensure!(
            signal_count * signal_len == signals.len()
                && signal_count.checked_mul(atom_count) == Some(correlations.len()),
            Error::shape_mismatch(
                ("signals", &[signals.len()]),
                ("correlations", &[correlations.len()]),
                format_args!(
                    "a dictionary of shape {:?} requires {signal_len} and {atom_count} values per signal",
                    self.shape()
                )
            )
        );
        Ok(signal_count)
    }

    /// Returns the Gram matrix `DᴴD`: the inner products of all pairs of atoms.
    ///
    /// # Errors
    ///
    /// - [`Error::Overflow`] if the Gram matrix overflows `T`. OMP then runs without it, so an
    ///   implementation must return this variant for an overflow.
    /// - [`Error::TooLarge`] if it does not fit in memory.
    /// - Any error of [`to_matrix`](Self::to_matrix).
    fn gram(&self) -> Result<Tensor<T, 2>> {
        let matrix = self.to_matrix()?;
        matrix.batched_adjoint().batched_product(&matrix)
    }
}

impl<T: Scalar, S: Storage<T>> Dictionary<T> for Tensor<T, 2, S> {
    fn shape(&self) -> [usize; 2] {
        Tensor::shape(self)
    }

    fn to_matrix(&self) -> Result<Tensor<T, 2>> {
        Ok(self.to_tensor())
    }

    fn correlate(&self, signals: &[T], correlations: &mut [T]) -> Result<()> {
        let [signal_len, atom_count] = Tensor::shape(self);
        let signal_count = self.count_signals(signals, correlations)?;
        multiply(
            MatrixMut::new(correlations, [signal_count, atom_count]),
            Matrix::new(signals, [signal_count, signal_len]),
            Matrix::new(&self.to_contiguous(), [signal_len, atom_count]).adjoint().transpose(),
        );
        Ok(())
    }
}

impl<T: Scalar> Dictionary<T> for KroneckerSum<T> {
    fn shape(&self) -> [usize; 2] {
        KroneckerSum::shape(self)
    }

    fn to_matrix(&self) -> Result<Tensor<T, 2>> {
        KroneckerSum::to_matrix(self)
    }

    fn correlate(&self, signals: &[T], correlations: &mut [T]) -> Result<()> {
        self.count_signals(signals, correlations)?;
        self.apply_adjoint_to_rows(signals, correlations)
    }

    fn gram(&self) -> Result<Tensor<T, 2>> {
        KroneckerSum::gram(self)?.to_matrix()
    }
}
