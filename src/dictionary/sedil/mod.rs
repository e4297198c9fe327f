//! Learning a separable dictionary on a product of spheres.

mod conjugate_gradient;
mod objective;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use self::conjugate_gradient::ConjugateGradient;
use self::objective::Objective;
use super::PatchModel;
use super::modes::Modes;
use super::odct::build_odct_factor;
use crate::kronecker::KroneckerSum;
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::solver::{Control, Fit, Observer};
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor, compute_max_abs_part};
use crate::{Error, Real, Result};

const DEFAULT_ITERATIONS: usize = 400;
const DEFAULT_SAMPLE_SIZE: usize = 4096;

/// The options of [`SeDiL`], whose setters describe them in full. `None` selects the default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SeDiLOptions {
    /// `(patch length, atom count)` along each mode.
    pub modes: Vec<(usize, usize)>,
    /// The number of conjugate gradient steps.
    pub iterations: Option<usize>,
    /// The maximum number of training patches.
    pub sample_size: Option<usize>,
    /// The random seed for sampling the patches.
    pub seed: u64,
}

/// Settings for SeDiL (Hawe, Seibert and Kleinsteuber), which learns one Kronecker product `A ⊗ B`
/// for patches of two modes.
///
/// On a sample of patches `S`, each normalized to zero mean and unit norm, it minimizes the mean of
/// `‖A X Bᵀ − S‖² + λ (length / atoms) Σ ln(1 + 100 x²)`, minus `κ` times the mean of
/// `ln(1 − (dᵢ·dⱼ)²)` over the pairs of columns of each factor. Riemannian conjugate gradients
/// update both factors and all codes jointly, starting from [`Odct`](super::Odct), and keep each
/// column on the unit sphere.
///
/// ```
/// # use tubal::prelude::*;
/// let patches = Tensor::<f32, 2>::random([16, 200], 0);
/// let fit = SeDiL::new([(4, 8), (4, 8)]).iterations(20).fit(&patches)?;
/// assert_eq!(fit.model.matrix().shape(), [16, 64]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SeDiL<'a> {
    options: SeDiLOptions,
    observer: Option<&'a dyn Observer>,
}

impl From<SeDiLOptions> for SeDiL<'_> {
    fn from(options: SeDiLOptions) -> Self {
        Self { options, observer: None }
    }
}

impl<'a> SeDiL<'a> {
    /// Creates the default settings for `(patch length, atom count)` along each of two modes.
    pub fn new(modes: impl AsRef<[(usize, usize)]>) -> Self {
        SeDiLOptions { modes: modes.as_ref().to_vec(), ..Default::default() }.into()
    }

    /// Sets the number of conjugate gradient steps. The default is 400.
    pub fn iterations(mut self, count: usize) -> Self {
        self.options.iterations = Some(count);
        self
    }

    /// Sets the maximum number of training patches. The default is 4096. High-contrast patches are
    /// more likely to be sampled, since a normalized flat patch is mostly noise.
    pub fn sample(mut self, count: usize) -> Self {
        self.options.sample_size = Some(count);
        self
    }

    /// Sets the random seed for sampling the patches. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// Reports each iteration to `observer`, which may cancel.
    pub fn observer(mut self, observer: &'a dyn Observer) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Learns from the columns of `patches`, `[length, count]`.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if there are not two modes, or a patch length, an atom count,
    ///   `sample` or `iterations` is 0.
    /// - [`Error::InvalidShape`] if `patches` has no columns, or a row count other than the patch
    ///   length.
    /// - [`Error::NotFinite`] if `patches` contains NaN or infinity.
    /// - [`Error::TooLarge`] if the workspace does not fit in memory.
    pub fn fit<T: Real>(
        &self,
        patches: &Tensor<T, 2, impl Storage<T>>,
    ) -> Result<Fit<PatchModel<T>>> {
        let settings = self;
        let modes = &self.options.modes;
        ensure!(
            modes.len() == 2,
            Error::invalid_parameter("modes", modes, "SeDiL requires two modes")
        );
        ensure!(
            self.options.sample_size != Some(0),
            Error::invalid_parameter("sample", 0, "must be at least 1")
        );
        self.make_control().validate()?;
        Modes(modes.clone()).with_patches(patches, |patches| {
            precompiled!(T: Real, learn_sedil(settings: &SeDiL<'_>, patches: &[T]) -> Result<Fit<PatchModel<T>>>)
        })
    }

    fn make_control(&self) -> Control<'a> {
        let limit = self.options.iterations.unwrap_or(DEFAULT_ITERATIONS);
        Control { limit, tolerance: 0.0, observer: self.observer }
    }

    /// Samples patches without replacement, and normalizes them to zero mean and unit norm.
    /// Constant patches are skipped.
    fn sample_patches<T: Real>(&self, patches: &[T]) -> Vec<Vec<f64>> {
        let scale = compute_power_of_two_scale::<T>(compute_max_abs_part(patches));
        let subtract_mean = |patch: &[T]| {
            // Subtracting the first value makes a constant patch exactly zero.
            let first = patch[0].to_double() * scale;
            let mut values = Vec::from_iter(patch.iter().map(|x| x.to_double() * scale - first));
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            values.iter_mut().for_each(|value| *value -= mean);
            (values.iter().map(|value| value * value).sum::<f64>(), values)
        };
        let mut generator = ChaCha8Rng::seed_from_u64(self.options.seed);
        let mut keyed_patches = Vec::new();
        for patch in patches.chunks(self.options.modes.iter().map(|mode| mode.0).product()) {
            let (energy, _) = subtract_mean(patch);
            // The smallest of exponential keys with rate `energy²` are a sample with those weights
            // (Efraimidis and Spirakis).
            let key = -generator.random::<f64>().ln() / (energy * energy);
            keyed_patches.extend(key.is_finite().then_some((key, patch)));
        }
        keyed_patches.sort_by(|a, b| a.0.total_cmp(&b.0));
        let sample_size = self.options.sample_size.unwrap_or(DEFAULT_SAMPLE_SIZE);
        let selected =
            keyed_patches.into_iter().take(sample_size).map(|(_, patch)| subtract_mean(patch));
        selected
            .map(|(energy, values)| values.iter().map(|x| x / energy.sqrt()).collect())
            .collect()
    }
}

fn learn_sedil<T: Real>(settings: &SeDiL<'_>, patches: &[T]) -> Result<Fit<PatchModel<T>>> {
    let modes = [settings.options.modes[0], settings.options.modes[1]];
    let objective = Objective::new(modes, &settings.sample_patches(patches))?;
    let mut initial_point = objective.allocate_point()?;
    for (atoms, mode) in
        objective.split_point_mut(&mut initial_point).factors.into_iter().zip(modes)
    {
        let factor = build_odct_factor::<T>(mode)?;
        atoms.copy_from_slice(factor.permute([0, 2, 1])?.to_tensor().as_slice());
    }
    let mut solver = ConjugateGradient::new(&objective, initial_point)?;
    let report = settings.make_control().iterate(|_| Ok(solver.take_step()))?;
    let to_factor = |(atoms, (length, atom_count)): (&[T], _)| {
        Tensor::from_fn([1, length, atom_count], |[_, index, atom]| atoms[atom * length + index])
    };
    let factors = objective
        .split_point(solver.point())
        .factors
        .into_iter()
        .zip(modes)
        .map(to_factor)
        .collect();
    Ok(Fit { model: PatchModel::from_kronecker(KroneckerSum::new(factors)?)?, report })
}
