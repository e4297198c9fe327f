//! Dictionary learning from the noisy data.

use std::ops::ControlFlow;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::settings::{Denoise, Method, Protocol};
use crate::dictionary::{KSvd, Odct, PatchModel, SeDiL, SuKro, SuKroSolver, make_default_modes};
use crate::pursuit::Omp;
use crate::signal::{PatchGrid, select_quantile};
use crate::solver::Step;
use crate::support::memory;
use crate::tensor::{Tensor, compute_sum_of_squares};
use crate::{Real, Result};

/// The margin of the residual bound above the expected noise norm, for [`Protocol::Paper`].
const PAPER_NORM_MARGIN: f64 = 1.2;
/// The corresponding margin for [`Protocol::Refined`].
const REFINED_NORM_MARGIN: f64 = 0.8;

/// The default number of training patches for [`Protocol::Paper`].
const PAPER_PATCH_COUNT: usize = 40_000;
/// The default number of training patches for [`Protocol::Refined`].
const REFINED_PATCH_COUNT: usize = 12_000;
/// The maximum number of random draws per requested training patch.
const MAX_DRAWS_PER_PATCH: usize = 4;

/// A training patch's norm is limited to `MAX_NORM_RATIO` times that at `NORM_QUANTILE`.
const MAX_NORM_RATIO: f64 = 4.0;
const NORM_QUANTILE: f64 = 0.9;

const KSVD_ITERATIONS: usize = 10;
const PAPER_SUKRO_ITERATIONS: usize = 100;
const REFINED_ADMM_ITERATIONS: usize = 20;
const REFINED_SUKRO_ITERATIONS: usize = 24;
const REFINED_SUKRO_BATCH_SIZE: usize = 1000;

/// Returns the norm below which a patch of `length` values is treated as unit-variance noise. The
/// margin is additive because the norm of a longer patch has a smaller relative variation.
fn compute_noise_norm(protocol: Protocol, length: usize) -> f64 {
    let expected_norm = (length as f64).sqrt();
    expected_norm
        + if protocol == Protocol::Paper { PAPER_NORM_MARGIN } else { REFINED_NORM_MARGIN }
}

/// Returns the OMP settings for whitened patches of `size`.
pub(super) fn make_pursuit(protocol: Protocol, size: &[usize]) -> Omp {
    let length: usize = size.iter().product();
    Omp::new().atoms(length.div_ceil(2)).residual(compute_noise_norm(protocol, length))
}

/// Learns a dictionary for patches of `size`. Falls back to the overcomplete DCT if `planes` has
/// too few training patches.
pub(super) fn learn_dictionary<T: Real>(
    settings: &Denoise<'_>,
    planes: &[&[T]],
    extent: &[usize],
    size: &[usize],
) -> Result<PatchModel<T>> {
    let options = &settings.options;
    let is_paper = options.protocol == Protocol::Paper;
    let length = size.iter().product::<usize>();
    let modes = make_default_modes(size);
    if options.method == Method::Odct {
        return Odct::new(modes).model();
    }
    let count = options.training_patches.unwrap_or(if is_paper {
        PAPER_PATCH_COUNT
    } else {
        REFINED_PATCH_COUNT
    });
    // Patches with an all-zero code do not affect the dictionary, but the paper's count includes
    // them.
    let min_squared_norm =
        if is_paper { 0.0 } else { compute_noise_norm(options.protocol, length).powi(2) };
    let mut rows = sample_patches(
        planes,
        &PatchGrid::new(extent, size, &vec![1; size.len()]),
        count,
        min_squared_norm,
        options.seed,
    )?;
    if !is_paper {
        limit_patch_norms(&mut rows, length);
    }
    if rows.len() < length * modes.iter().map(|mode| mode.1).product::<usize>().min(count) {
        return Odct::new(modes).model();
    }

    let patches = Tensor::from_row_major([rows.len() / length, length], &rows[..]).permuted([1, 0]);
    let omp = make_pursuit(options.protocol, size);
    let no_op_observer = |_: Step| ControlFlow::Continue(());
    let observer = settings.observer.unwrap_or(&no_op_observer);
    let mut sukro = SuKro::new(&modes).pursuit(omp).observer(observer);
    if let Some(terms) = options.terms {
        sukro = sukro.terms(terms);
    }
    let fit = match options.method {
        Method::KSvd => KSvd::new(&modes)
            .pursuit(omp)
            .iterations(KSVD_ITERATIONS)
            .observer(observer)
            .fit(&patches),
        Method::SeDiL => SeDiL::new(&modes).seed(options.seed).observer(observer).fit(&patches),
        Method::SuKroAdmm => sukro
            .solver(SuKroSolver::Admm)
            .iterations(if is_paper { PAPER_SUKRO_ITERATIONS } else { REFINED_ADMM_ITERATIONS })
            .fit(&patches),
        _ if is_paper => sukro.iterations(PAPER_SUKRO_ITERATIONS).fit(&patches),
        _ => {
            sukro.batch(REFINED_SUKRO_BATCH_SIZE).iterations(REFINED_SUKRO_ITERATIONS).fit(&patches)
        }
    };
    Ok(fit?.model)
}

/// Scales down the patches whose norm is far above the others'. A few fill values would otherwise
/// decide the dictionary, and so affect the whole result.
fn limit_patch_norms<T: Real>(rows: &mut [T], length: usize) {
    let mut norms =
        Vec::from_iter(rows.chunks(length).map(|row| compute_sum_of_squares(row).sqrt()));
    let max_norm = MAX_NORM_RATIO * select_quantile(&mut norms, NORM_QUANTILE).unwrap_or(0.0);
    for row in rows.chunks_mut(length) {
        let factor = T::from_double((max_norm / compute_sum_of_squares(row).sqrt()).min(1.0));
        row.iter_mut().for_each(|value| *value *= factor);
    }
}

/// Samples up to `count` random patches, with their means subtracted, whose squared norm exceeds
/// `min_squared_norm`.
fn sample_patches<T: Real>(
    planes: &[&[T]],
    grid: &PatchGrid,
    count: usize,
    min_squared_norm: f64,
    seed: u64,
) -> Result<Vec<T>> {
    let length = grid.stencil.len();
    let available_count = planes.len() * grid.count();
    let mut rows = memory::zeroed(&[count.min(available_count), length])?;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut accepted_count = 0;
    for _ in 0..count.saturating_mul(MAX_DRAWS_PER_PATCH).min(available_count) {
        let Some(patch) = rows.get_mut(accepted_count * length..(accepted_count + 1) * length)
        else {
            break;
        };
        let index = rng.random_range(0..available_count);
        grid.extract_patch(planes[index / grid.count()], index % grid.count(), patch);
        let mean = patch.iter().copied().sum::<T>() / T::from_double(length as f64);
        patch.iter_mut().for_each(|value| *value -= mean);
        accepted_count += usize::from(compute_sum_of_squares(patch) > min_squared_norm);
    }
    rows.truncate(accepted_count * length);
    Ok(rows)
}
