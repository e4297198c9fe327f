//! The overcomplete discrete cosine dictionary.

use std::f64::consts::PI;

use super::PatchModel;
use super::modes::Modes;
use crate::kronecker::KroneckerSum;
use crate::tensor::Tensor;
use crate::{Real, Result};

/// The overcomplete DCT: a fixed dictionary, and the initial dictionary of every learner.
///
/// Along a mode with `m` atoms, atom `k` is `cos(π i k / m)`, with its mean subtracted unless it is
/// constant.
///
/// ```
/// # use tubal::prelude::*;
/// let model = Odct::new([(8, 16), (8, 16)]).model::<f32>()?;
/// assert_eq!(model.matrix().shape(), [64, 256]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Odct {
    modes: Modes,
}

impl Odct {
    /// Creates the settings for `(patch length, atom count)` along each mode.
    pub fn new(modes: impl AsRef<[(usize, usize)]>) -> Self {
        Self { modes: Modes(modes.as_ref().to_vec()) }
    }

    /// Builds the dictionary with scalar type `T`.
    ///
    /// # Errors
    ///
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if there are no modes, or a patch
    ///   length or atom count is 0.
    /// - [`TooLarge`](crate::Error::TooLarge) if the dictionary does not fit in memory.
    pub fn model<T: Real>(&self) -> Result<PatchModel<T>> {
        self.modes.validate()?;
        let factors =
            self.modes.0.iter().map(|&mode| build_odct_factor(mode)).collect::<Result<_>>()?;
        PatchModel::from_kronecker(KroneckerSum::new(factors)?)
    }
}

/// Builds the ODCT factor of one mode, with shape `[1, length, atom_count]`.
pub(super) fn build_odct_factor<T: Real>(
    (length, atom_count): (usize, usize),
) -> Result<Tensor<T, 3>> {
    let mut factor = Tensor::try_zeros([1, length, atom_count])?;
    for atom in 0..atom_count {
        let cosine =
            (0..length).map(|index| (PI * index as f64 * atom as f64 / atom_count as f64).cos());
        let is_constant = atom == 0 || length == 1;
        let mean = if is_constant { 0.0 } else { cosine.clone().sum::<f64>() / length as f64 };
        let norm = cosine.clone().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt();
        for (index, value) in cosine.enumerate() {
            factor[[0, index, atom]] = T::from_double((value - mean) / norm);
        }
    }
    Ok(factor)
}
