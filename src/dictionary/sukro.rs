//! Learning a dictionary that is a sum of Kronecker products.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::PatchModel;
use super::alternation::{Alternation, alternation_setters};
use super::least_squares::LeastSquaresUpdate;
use super::nuclear::{NuclearNormUpdate, RankPenalty};
use crate::pursuit::Omp;
use crate::scalar::precompiled;
use crate::solver::{Fit, Observer};
use crate::support::error::{ensure, ensure_not_negative};
use crate::support::memory;
use crate::support::names::impl_names;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Real, Result};

const DEFAULT_TERMS: usize = 5;
const DEFAULT_ITERATIONS: usize = 20;
const DEFAULT_INNER_STEPS: usize = 2;

/// The dictionary update of [`SuKro`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SuKroSolver {
    /// Alternating least squares (Dantas, Cohen and Gribonval), for any number of modes.
    #[default]
    LeastSquares,
    /// The paper's ADMM, which penalizes the nuclear norm of the rearranged dictionary. It requires
    /// two modes. It fits the sum to the unit-norm atoms, which are only approximately such a sum,
    /// so its final error is slightly larger.
    Admm,
}

impl_names!(SuKroSolver, "solver", { LeastSquares: "least-squares", Admm: "admm" });

/// The options of [`SuKro`], whose setters describe them in full. `None` selects the default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SuKroOptions {
    /// `(patch length, atom count)` along each mode.
    pub modes: Vec<(usize, usize)>,
    /// The pursuit that encodes the patches.
    pub pursuit: Option<Omp>,
    /// The number of alternations between codes and dictionary.
    pub iterations: Option<usize>,
    /// The objective's relative change per epoch at which to stop early.
    pub tolerance: Option<f64>,
    /// The solver of the dictionary update, unless `lambda` is set.
    pub solver: SuKroSolver,
    /// The number of Kronecker products.
    pub terms: Option<usize>,
    /// The weight of the nuclear norm. It selects ADMM.
    pub lambda: Option<f64>,
    /// The maximum number of ADMM steps in one iteration.
    pub inner_steps: Option<usize>,
    /// The number of patches in a mini-batch.
    pub batch: Option<usize>,
    /// Whether mini-batches take the patches in random order.
    pub shuffle: bool,
    /// The random seed.
    pub seed: u64,
}

/// Settings for learning a dictionary that is a sum of Kronecker products. It starts from
/// [`Odct`](super::Odct), and runs 20 iterations by default.
///
/// ```
/// # use tubal::prelude::*;
/// let colour_patches = Tensor::<f32, 2>::random([4 * 4 * 3, 300], 0);
/// let learner = SuKro::new([(4, 6), (4, 6), (3, 3)]).terms(2).pursuit(Omp::new().atoms(5));
/// let model = learner.iterations(3).fit(&colour_patches)?.model;
/// assert_eq!(model.structure().map(|sum| sum.terms()), Some(2));
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SuKro<'a> {
    options: SuKroOptions,
    observer: Option<&'a dyn Observer>,
}

impl From<SuKroOptions> for SuKro<'_> {
    fn from(options: SuKroOptions) -> Self {
        Self { options, observer: None }
    }
}

impl<'a> SuKro<'a> {
    /// Creates the default settings for `(patch length, atom count)` along each mode.
    pub fn new(modes: impl AsRef<[(usize, usize)]>) -> Self {
        SuKroOptions { modes: modes.as_ref().to_vec(), ..Default::default() }.into()
    }

    /// Sets the number of Kronecker products. The default is 5 unless λ is set. The model has fewer
    /// if fewer can represent every matrix. ADMM increases λ until at most `terms` remain.
    pub fn terms(mut self, terms: usize) -> Self {
        self.options.terms = Some(terms);
        self
    }

    /// Selects ADMM, and sets λ in `½‖DX − Y‖² + λ‖rearranged(D)‖*`. A larger `lambda` gives fewer
    /// terms.
    pub fn lambda(mut self, lambda: f64) -> Self {
        self.options.lambda = Some(lambda);
        self
    }

    /// Sets the solver of the dictionary update. With [`lambda`](Self::lambda), it is always ADMM.
    pub fn solver(mut self, solver: SuKroSolver) -> Self {
        self.options.solver = solver;
        self
    }

    /// Sets the maximum number of ADMM steps in one iteration. Each iteration is warm-started from
    /// the previous one, so the default is only 2.
    pub fn inner_steps(mut self, inner_steps: usize) -> Self {
        self.options.inner_steps = Some(inner_steps);
        self
    }

    /// Sets the mini-batch size: each iteration encodes only the next `count` patches, and fits the
    /// dictionary to an average over the batches with decaying weights. The patches should be in
    /// random order, or [`shuffle`](Self::shuffle) set. The default is all patches.
    pub fn batch(mut self, count: usize) -> Self {
        self.options.batch = Some(count);
        self
    }

    /// Sets whether mini-batches are taken from a shuffled copy of the patches. The default is false.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.options.shuffle = shuffle;
        self
    }

    /// Sets the random seed for shuffling, and for the initial factors of least squares.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    alternation_setters!('a);

    /// Learns from the columns of `patches`, `[length, count]`. A permuted view of a
    /// `[count, length]` tensor is not copied.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if there are no modes; a patch length, an atom count, `terms`,
    ///   `batch` or `iterations` is 0; `tolerance` or the pursuit's limits are invalid; `lambda`
    ///   is negative or not finite, or retains no term; or the solver is ADMM, and there are not
    ///   two modes or `inner_steps` is 0.
    /// - [`Error::InvalidShape`] if `patches` has no columns, or a row count other than the patch
    ///   length.
    /// - [`Error::NotFinite`] if `patches` contains NaN or infinity.
    /// - [`Error::Overflow`] if a code overflows `T`.
    /// - [`Error::Singular`] or [`Error::NoConvergence`] if a factorization fails.
    /// - [`Error::TooLarge`] if the workspace does not fit in memory.
    pub fn fit<T: Real>(
        &self,
        patches: &Tensor<T, 2, impl Storage<T>>,
    ) -> Result<Fit<PatchModel<T>>> {
        let options = &self.options;
        let alternation = &self.make_alternation(DEFAULT_ITERATIONS, options.batch);
        alternation.modes.with_patches(patches, |patches| {
            precompiled!(T: Real, learn_sukro(options: &SuKroOptions, alternation: &Alternation<'_>, patches: &[T]) -> Result<Fit<PatchModel<T>>>)
        })
    }
}

fn learn_sukro<T: Real>(
    options: &SuKroOptions,
    alternation: &Alternation<'_>,
    patches: &[T],
) -> Result<Fit<PatchModel<T>>> {
    let SuKroOptions { solver, terms, lambda, inner_steps, shuffle, seed, .. } = *options;
    let solver = if lambda.is_some() { SuKroSolver::Admm } else { solver };
    let modes = &alternation.modes;
    let factor_sizes = alternation.modes.factor_sizes();
    // This many terms can represent every matrix.
    let max_useful_terms =
        factor_sizes.iter().product::<usize>() / factor_sizes.iter().max().unwrap_or(&1);
    let terms = terms
        .unwrap_or(if lambda.is_some() { max_useful_terms } else { DEFAULT_TERMS })
        .min(max_useful_terms);
    ensure!(terms > 0, Error::invalid_parameter("terms", terms, "must be at least 1"));
    let [patch_len, _] = modes.shape();
    let has_batches = alternation.batch_size < patches.len() / patch_len;
    let shuffled = (shuffle && has_batches).then(|| shuffle_patches(patches, patch_len, seed));
    let shuffled = shuffled.transpose()?;
    let patches = shuffled.as_deref().unwrap_or(patches);
    match solver {
        SuKroSolver::LeastSquares => {
            alternation.learn_dictionary(patches, &mut LeastSquaresUpdate::new(modes, terms, seed)?)
        }
        SuKroSolver::Admm => {
            let lambda = lambda.unwrap_or(0.0);
            ensure_not_negative("lambda", lambda)?;
            let rank_penalty = RankPenalty { lambda, max_terms: terms };
            alternation.learn_dictionary(
                patches,
                &mut NuclearNormUpdate::new(
                    modes,
                    rank_penalty,
                    inner_steps.unwrap_or(DEFAULT_INNER_STEPS),
                )?,
            )
        }
    }
}

/// Returns the rows of `patches`, `[patch_count, patch_len]`, in random order.
fn shuffle_patches<T: Real>(patches: &[T], patch_len: usize, seed: u64) -> Result<Vec<T>> {
    let mut rows = Vec::from_iter(patches.chunks_exact(patch_len));
    rows.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    let mut shuffled = memory::zeroed::<T>(&[patches.len()])?;
    for (target, row) in shuffled.chunks_exact_mut(patch_len).zip(rows) {
        target.copy_from_slice(row);
    }
    Ok(shuffled)
}
