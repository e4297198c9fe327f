//! Linear maps that are known only by their action.

use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result, Scalar};

/// A linear map `A` between row-major arrays, with its adjoint `Aᴴ`. It can be a trait object.
///
/// [`Lsqr`](super::Lsqr) and [`ConjugateGradient`](super::ConjugateGradient) solve its systems. It
/// is implemented by [`ProductOperator`](super::ProductOperator),
/// [`KroneckerSum`](crate::kronecker::KroneckerSum) and
/// [`PatchModel`](crate::dictionary::PatchModel).
///
/// ```
/// use tubal::prelude::*;
///
/// /// Keeps every second sample.
/// struct Decimation(usize);
///
/// impl LinearOperator<f64> for Decimation {
///     fn input_shape(&self) -> Vec<usize> {
///         vec![2 * self.0]
///     }
///     fn output_shape(&self) -> Vec<usize> {
///         vec![self.0]
///     }
///     fn apply(&self, input: &[f64], output: &mut [f64]) -> tubal::Result<()> {
///         self.ensure_lengths(input, output)?;
///         output.iter_mut().zip(input.chunks(2)).for_each(|(sample, pair)| *sample = pair[0]);
///         Ok(())
///     }
///     fn apply_adjoint(&self, output: &[f64], input: &mut [f64]) -> tubal::Result<()> {
///         self.ensure_lengths(input, output)?;
///         input.chunks_mut(2).zip(output).for_each(|(pair, &y)| pair.copy_from_slice(&[y, 0.0]));
///         Ok(())
///     }
/// }
///
/// let samples = Tensor::from_vec([2], vec![0.0, 4.0])?;
/// assert_eq!(Lsqr::new().solve(&Decimation(2), &samples)?.x.as_slice(), [0.0, 0.0, 4.0, 0.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
pub trait LinearOperator<T: Scalar>: Sync {
    /// The shape of `x` in `A x`.
    fn input_shape(&self) -> Vec<usize>;

    /// The shape of `A x`.
    fn output_shape(&self) -> Vec<usize>;

    /// Overwrites `output` with `A input`.
    ///
    /// # Errors
    /// Those of [`ensure_lengths`](Self::ensure_lengths). The library's operators also return
    /// [`Error::NotFinite`], [`Error::Overflow`] and [`Error::TooLarge`].
    #[doc(alias = "matvec")]
    fn apply(&self, input: &[T], output: &mut [T]) -> Result<()>;

    /// Overwrites `input` with `Aᴴ output`.
    ///
    /// # Errors
    /// As for [`apply`](Self::apply).
    #[doc(alias = "rmatvec")]
    fn apply_adjoint(&self, output: &[T], input: &mut [T]) -> Result<()>;

    /// Checks the slices of a call against the operator's shapes.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if the length of `input` or `output` is not the product of its shape.
    fn ensure_lengths(&self, input: &[T], output: &[T]) -> Result<()> {
        ensure_length("input", input, &self.input_shape())?;
        ensure_length("output", output, &self.output_shape())
    }
}

/// Returns an error unless the parameter `name` has one element for each index of `shape`.
pub(super) fn ensure_length<T>(name: &'static str, values: &[T], shape: &[usize]) -> Result<()> {
    let expected = memory::count_elements::<T>(shape)?;
    ensure!(
        values.len() == expected,
        Error::invalid_shape(
            name,
            &[values.len()],
            format_args!("the operator requires {expected} elements, of shape {shape:?}")
        )
    );
    Ok(())
}
