//! A dictionary for patches, with or without structure.

use crate::kronecker::KroneckerSum;
use crate::pursuit::Dictionary;
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::signal::mosaic;
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::{Tensor, compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result};

/// The overhead per atom of applying Kronecker factors, in multiplications.
const FACTOR_OVERHEAD: usize = 24;

/// The distance from 1, in machine epsilons, up to which a norm counts as already normalized.
const UNIT_NORM_TOLERANCE: f64 = 16.0;

/// A dictionary of unit-norm atoms for patches of one shape: any matrix, or a sum of Kronecker
/// products times a scale for each atom.
///
/// ```
/// # use tubal::prelude::*;
/// let factors = vec![Tensor::<f64, 3>::random([2, 4, 6], 0), Tensor::random([2, 3, 5], 1)];
/// let model = PatchModel::from_kronecker(KroneckerSum::new(factors)?)?;
/// assert_eq!((model.patch(), model.matrix().shape()), (&[4, 3][..], [12, 30]));
/// assert!((model.matrix().at(1, 7)?.norm() - 1.0).abs() < 1e-12);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PatchModel<T: Real> {
    patch: Vec<usize>,
    matrix: Tensor<T, 2>,
    structure: Option<KroneckerSum<T>>,
    scale: Vec<T>,
}

impl<T: Real> PatchModel<T> {
    /// Creates the model whose atoms are the normalized columns of `matrix`. Each column is a patch
    /// of shape `patch`, flattened in row-major order. A zero column remains zero.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if `matrix` is empty, or its row count is not the product of
    ///   `patch`.
    /// - [`Error::NotFinite`] if `matrix` contains NaN or infinity.
    /// - [`Error::TooLarge`] if `patch` overflows the address space.
    pub fn from_matrix(patch: &[usize], mut matrix: Tensor<T, 2>) -> Result<Self> {
        let shape = matrix.shape();
        ensure!(!matrix.is_empty(), Error::invalid_shape("matrix", &shape, "must not be empty"));
        let patch_len = memory::count_elements::<T>(patch)?;
        ensure!(
            patch_len == shape[0],
            Error::invalid_shape(
                "matrix",
                &shape,
                format_args!("must have {patch_len} rows for the patch shape {patch:?}")
            )
        );
        normalize_columns(&mut matrix)?;
        Ok(Self { patch: patch.to_vec(), matrix, structure: None, scale: vec![T::one(); shape[1]] })
    }

    /// Creates the model whose atoms are the normalized columns of `structure`.
    ///
    /// # Errors
    ///
    /// - [`Error::Overflow`] if the explicit matrix of `structure` overflows `T`.
    /// - [`Error::TooLarge`] if it does not fit in memory.
    pub fn from_kronecker(structure: KroneckerSum<T>) -> Result<Self> {
        let patch = structure.factors().iter().map(|factor| factor.shape()[1]).collect();
        let mut matrix = structure.to_matrix()?;
        let scale = normalize_columns(&mut matrix)?;
        Ok(Self { patch, matrix, structure: Some(structure), scale })
    }

    /// The shape of a patch.
    pub fn patch(&self) -> &[usize] {
        &self.patch
    }

    /// The atoms as columns, `[length, atoms]`.
    pub fn matrix(&self) -> &Tensor<T, 2> {
        &self.matrix
    }

    /// The sum of Kronecker products, if the model is one.
    pub fn structure(&self) -> Option<&KroneckerSum<T>> {
        self.structure.as_ref()
    }

    /// The factor by which each column of the [`structure`](Self::structure) is multiplied to give
    /// its atom. All ones if there is no structure.
    pub fn scale(&self) -> &[T] {
        &self.scale
    }

    /// Renders the atoms as a grid, in an image `[height, width, 1 or 3]` with values from 0 to 1.
    /// If a patch has three or more modes and the last has length 3, that mode is rendered as RGB.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = Odct::new([(8, 16), (8, 16)]).model::<f32>()?;
    /// assert_eq!(model.mosaic().shape(), [145, 145, 1]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn mosaic(&self) -> Tensor<f32, 3> {
        let (support, channels) = match &self.patch[..] {
            [support @ .., 3] if support.len() >= 2 => (support, 3),
            support => (support, 1),
        };
        let [patch_len, atom_count] = self.matrix.shape();
        let values = Tensor::from_fn(
            [channels, atom_count, patch_len / channels],
            |[channel, atom, index]| {
                self.matrix[[index * channels + channel, atom]].to_double() as f32
            },
        );
        mosaic(&[&[channels, atom_count], support].concat(), values.as_slice())
    }

    /// Returns the structure if correlating with its factors costs fewer multiplications than with
    /// the dense matrix.
    fn select_faster_structure(&self) -> Option<&KroneckerSum<T>> {
        self.structure.as_ref().filter(|structure| {
            let [mut signal_len, atom_count] = self.matrix.shape();
            let mut cost = FACTOR_OVERHEAD * atom_count;
            for [term_count, length, atom_count] in structure.factors().iter().map(Tensor::shape) {
                cost += term_count * signal_len * atom_count;
                signal_len = signal_len / length * atom_count;
            }
            cost < self.matrix.len()
        })
    }
}

impl<T: Real> Dictionary<T> for PatchModel<T> {
    fn shape(&self) -> [usize; 2] {
        self.matrix.shape()
    }

    fn to_matrix(&self) -> Result<Tensor<T, 2>> {
        Ok(self.matrix.clone())
    }

    fn correlate(&self, signals: &[T], correlations: &mut [T]) -> Result<()> {
        let Some(structure) = self.select_faster_structure() else {
            return self.matrix.correlate(signals, correlations);
        };
        structure.correlate(signals, correlations)?;
        let scale = &self.scale[..];
        precompiled!(T: Real, scale_columns(correlations: &mut [T], scale: &[T]));
        Ok(())
    }
}

fn scale_columns<T: Real>(values: &mut [T], scale: &[T]) {
    auto_vectorize(
        #[inline(always)]
        || {
            for row in values.chunks_exact_mut(scale.len()) {
                for (value, &scale) in row.iter_mut().zip(scale) {
                    *value *= scale;
                }
            }
        },
    );
}

/// Normalizes the columns of `matrix`, and returns the factor applied to each.
fn normalize_columns<T: Real>(matrix: &mut Tensor<T, 2>) -> Result<Vec<T>> {
    fn normalize_in_place<T: Real>(values: &mut [T], atom_count: usize) -> Vec<T> {
        let range_scale = compute_power_of_two_scale::<T>(compute_max_abs_part(values));
        let mut squared_norms = vec![0.0; atom_count];
        for row in values.chunks_exact(atom_count) {
            for (sum, value) in squared_norms.iter_mut().zip(row) {
                *sum += (value.to_double() * range_scale).powi(2);
            }
        }
        // A column that already has unit norm is not rescaled, so saving and loading a model is
        // bit-exact.
        let tolerance = UNIT_NORM_TOLERANCE * T::epsilon().to_double();
        let scale = squared_norms.into_iter().map(|squared_norm| {
            match T::from_double(range_scale / squared_norm.sqrt()) {
                scale if scale.is_finite() && (scale.to_double() - 1.0).abs() > tolerance => scale,
                _ => T::one(),
            }
        });
        let scale = Vec::from_iter(scale);
        scale_columns(values, &scale);
        scale
    }
    ensure_finite("the dictionary", &matrix.shape(), matrix.as_slice())?;
    let atom_count = matrix.shape()[1];
    let values = matrix.as_mut_slice();
    Ok(precompiled!(T: Real, normalize_in_place(values: &mut [T], atom_count: usize) -> Vec<T>))
}
