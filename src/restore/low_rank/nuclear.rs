//! ADMM for the tensor nuclear norm plus a separable data term.

use bytemuck::{cast_slice, cast_slice_mut};

use super::bit_set::AtomicBitSet;
use super::domain::TransformDomain;
use super::entries::{clip_modulus, measure_entry};
use super::samples::{SampleReader, map_segments};
use super::shrink::{Intercept, Norms, SliceShrinker};
use super::transformed::{PassMode, TransformedSlices};
use crate::linalg::Shrinkage;
use crate::scalar::{compute_modulus, compute_power_of_two_scale};
use crate::solver::{Control, EntrywiseAdmm, Report};
use crate::support::memory;
use crate::{Complex, Real, Result, Scalar};

/// The tolerance is relative to the solution's norm, but at most to this many spreads in each
/// entry. Otherwise an offset or a few large values would hide the error in the others.
const MAX_NORM_IN_SPREADS: f64 = 16.0;
/// The smallest relative residual that this rule may require in `f32` and in `f64`. Rounding in
/// the SVD, or in a tall slice's Gram matrix, prevents a much smaller one.
const MIN_TOLERANCES: [f64; 2] = [2e-6, 1e-9];

/// A residual of this many epsilons of the input's magnitude is a fifth or less of its rounding
/// error. Under a large offset, further iterations would only fit that error.
const MIN_RESIDUAL_IN_EPSILONS: f64 = 0.03;

/// The penalty grows only while the ratio of the primal residual to the scaled dual variable is
/// below this multiple of the tolerance: a loose tolerance does not need an exact optimum.
const RESIDUAL_RATIO_PER_TOLERANCE: f64 = 1e3;
/// The lower bound on that ratio limit.
const MIN_RESIDUAL_RATIO: f64 = 0.02;
/// The upper bound on that ratio limit.
const MAX_RESIDUAL_RATIO: f64 = 0.1;
/// Robust PCA's initial step size, in units of the data's mean magnitude divided by `lambda`.
const INITIAL_STEP_FACTOR: f64 = 1.2;

/// The maximum ratio of consecutive step sizes while the rank is at its limit.
const RANK_LIMITED_STEP_RATIO: f64 = 0.9;

/// Under dense noise, robust PCA stops at a residual of this many σ, and is then refined.
const MAX_RESIDUAL_IN_SIGMAS: f64 = 0.2;

/// A sparse part is dense if it has fewer zeros than this fraction of the known entries, and also
/// exceeds [`MAX_EFFECTIVE_DENSITY`].
const MIN_ZERO_FRACTION: f64 = 0.5;
/// The maximum of `‖S‖₁² / (count ‖S‖₂²)`, which is the density of a sparse part whose non-zeros
/// are equal. It is 0.3 to 0.4 for Gaussian noise, and lower for a foreground over sensor noise.
const MAX_EFFECTIVE_DENSITY: f64 = 0.25;

/// Under some masks that are regular along the tubes too, such as a Bayer pattern, the optimum is zero
/// at all missing entries. That is assumed if their root mean square is below this fraction of the
/// estimate's at the known ones, and at most the second fraction is known.
const MAX_ZERO_FILL_RATIO: f64 = 0.01;
const MAX_PATTERN_KNOWN_FRACTION: f64 = 0.75;
/// It must also be below this many spreads, which one large variable does not inflate.
const MAX_ZERO_FILL_SPREADS: f64 = 0.2;

/// Statistics of the data's known values, measured by the caller.
#[derive(Clone, Copy)]
pub(super) struct Scales {
    pub(super) max_magnitude: f64,
    /// A robust estimate of the distance between two values.
    pub(super) spread: f64,
    /// The median magnitude before any offset was subtracted, which sets the rounding error.
    pub(super) original_magnitude: f64,
}

/// The data fidelity term, which constrains the residual between the data and the low-rank tensor.
#[derive(Clone, Copy)]
pub(crate) enum DataTerm {
    /// The weighted L1 norm of the residual. NaN entries are unconstrained.
    Sparse(SparseTerm),
    /// An upper bound on the residual's root mean square over the entries that are not NaN.
    NoiseBound(f64),
}

/// The model of robust PCA.
#[derive(Clone, Copy)]
pub(crate) struct SparseTerm {
    /// The weight of the L1 norm, or `None` for the published default on standardized variables.
    pub(crate) lambda: Option<f64>,
    /// The standard deviation of the dense noise, or 0.
    pub(crate) sigma: f64,
    pub(crate) max_rank: usize,
    pub(super) intercept: Option<Intercept>,
    /// Whether the rows, the columns and the tube indices may differ in their units.
    pub(crate) may_be_variables: [bool; 3],
}

pub(super) struct Solution<T> {
    pub(super) low_rank: Vec<T>,
    /// The entries at which the sparse part is zero. `None` unless the data term is `Sparse`.
    pub(super) sparse_zeros: Option<AtomicBitSet>,
    pub(super) nuclear_norm: f64,
    /// The fraction of the entries that were fitted.
    pub(super) known_fraction: f64,
    pub(super) metrics: RecoveryMetrics,
}

pub(crate) struct RecoveryMetrics {
    pub(crate) lambda: f64,
    pub(crate) rank: usize,
    /// The number of non-zero entries in the sparse part.
    pub(crate) outliers: usize,
    /// The number of entries that no known value determines.
    pub(crate) unreached: usize,
    /// The row and the column of one of those.
    pub(crate) unreached_index: Option<[usize; 2]>,
    /// Whether robust PCA's residual is concentrated in few entries, or is dense noise by the model.
    pub(crate) is_residual_sparse: bool,
    pub(crate) report: Report,
}

/// Statistics of the magnitudes of the non-NaN values. `min_non_zero`, `mean` and `norm` are
/// measured after multiplication by `scale`.
struct Magnitudes {
    count: f64,
    /// The power of two that normalizes the maximum magnitude to about 1.
    scale: f64,
    /// The minimum non-zero magnitude, at most 1.
    min_non_zero: f64,
    mean: f64,
    norm: f64,
}

/// The partial sums from which [`Magnitudes`] is computed.
#[derive(Clone, Copy)]
struct MagnitudeSums {
    count: f64,
    min_non_zero: f64,
    sum: f64,
    sum_of_squares: f64,
}

impl MagnitudeSums {
    const EMPTY: Self = Self { count: 0.0, min_non_zero: 1.0, sum: 0.0, sum_of_squares: 0.0 };

    #[inline]
    fn from_magnitude(value: f64) -> Self {
        let min_non_zero = if value > 0.0 { value } else { 1.0 };
        Self { count: 1.0, min_non_zero, sum: value, sum_of_squares: value * value }
    }

    #[inline]
    fn merge_with(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            min_non_zero: self.min_non_zero.min(other.min_non_zero),
            sum: self.sum + other.sum,
            sum_of_squares: self.sum_of_squares + other.sum_of_squares,
        }
    }
}

impl Magnitudes {
    fn new<T: Real>(data: SampleReader<T>, length: usize, max_magnitude: f64) -> Self {
        let get_magnitude =
            |value: &T| Some(value.to_double().abs()).filter(|value| !value.is_nan());
        let scale = compute_power_of_two_scale::<T>(max_magnitude);
        let sum_segment = |_, segment: &[T]| {
            segment
                .iter()
                .filter_map(get_magnitude)
                .map(|value| MagnitudeSums::from_magnitude(value * scale))
                .fold(MagnitudeSums::EMPTY, MagnitudeSums::merge_with)
        };
        let MagnitudeSums { count, min_non_zero, sum, sum_of_squares } =
            map_segments(data, length, sum_segment)
                .into_iter()
                .fold(MagnitudeSums::EMPTY, MagnitudeSums::merge_with);
        Self { count, scale, min_non_zero, mean: sum / count.max(1.0), norm: sum_of_squares.sqrt() }
    }
}

/// Returns `datum * scale - entry`, or 0 if `datum` is missing.
#[inline(always)]
fn compute_residual<T: Scalar>(entry: T, datum: T, scale: T::Real) -> T {
    let is_missing = num_traits::Float::is_nan(datum.to_complex().re);
    // A branch here would prevent vectorization.
    std::hint::select_unpredictable(is_missing, T::zero(), datum * scale - entry)
}

/// [`EntrywiseAdmm::step`] for the L1 norm with the threshold `limit`, on entries of type `E`.
fn step_sparse_term<T: Real, E: Scalar<Real = T>>(
    admm: &EntrywiseAdmm,
    segments: [&mut [T]; 2],
    data: &[T],
    scale: T,
    limit: T,
) -> [f64; 3] {
    admm.step::<E>(
        segments.map(cast_slice_mut),
        cast_slice(data),
        move |entry, datum| entry + clip_modulus(compute_residual(entry, datum, scale), limit),
        move |entry, datum| compute_modulus(compute_residual(entry, datum, scale)),
    )
}

/// Minimizes the nuclear norm plus `data_term` for `data`, without conditioning. The metric
/// `outliers` is left at 0, and `unreached` counts only a fill that is zero throughout.
pub(super) fn minimize_nuclear_norm<T: Real>(
    control: &Control<'_>,
    data_term: DataTerm,
    domain: &TransformDomain<T>,
    matrix_shape @ [rows, columns]: [usize; 2],
    data: SampleReader<T>,
    Scales { max_magnitude, spread, original_magnitude }: Scales,
) -> Result<Solution<T>> {
    let length = rows * columns * domain.tube_size;
    let magnitudes = Magnitudes::new(data, length, max_magnitude);
    let scale = T::from_double(magnitudes.scale);
    let part_count = domain.part_count;
    let known_count = magnitudes.count / part_count as f64;
    let [short_side, long_side] = [rows.min(columns), rows.max(columns)].map(|side| side as f64);
    let max_residual_ratio = (RESIDUAL_RATIO_PER_TOLERANCE * control.tolerance)
        .clamp(MIN_RESIDUAL_RATIO, MAX_RESIDUAL_RATIO);
    let known_fraction = magnitudes.count.max(1.0) / length as f64;
    let (sigma, max_rank, intercept) = match data_term {
        DataTerm::Sparse(term) => (term.sigma, term.max_rank, term.intercept),
        DataTerm::NoiseBound(_) => (0.0, usize::MAX, None),
    };
    // The initial threshold approximates the singular values of noise with the data's magnitude.
    let (lambda, initial_step_size, max_residual_ratio) = match data_term {
        DataTerm::Sparse(SparseTerm { lambda, .. }) => {
            let lambda =
                lambda.unwrap_or((known_fraction * long_side * domain.gain).sqrt().recip());
            (lambda, INITIAL_STEP_FACTOR * magnitudes.mean / lambda, max_residual_ratio)
        }
        // Only known entries contribute to the data term, so the smaller `known_fraction` is, the
        // larger the step size must remain.
        DataTerm::NoiseBound(_) => {
            let noise_singular_value =
                magnitudes.norm * (domain.gain / (short_side * domain.tube_size as f64)).sqrt();
            (0.0, noise_singular_value / known_fraction, max_residual_ratio * known_fraction / 2.0)
        }
    };

    let max_solution_norm =
        MAX_NORM_IN_SPREADS * (spread * magnitudes.scale) * (length as f64).sqrt();
    let min_tolerance = control.tolerance.min(MIN_TOLERANCES[usize::from(size_of::<T>() == 8)]);
    let rounding_unit = T::epsilon().to_double().min(control.tolerance) * original_magnitude;
    let residual_floor = (MIN_RESIDUAL_IN_EPSILONS * (rounding_unit * magnitudes.scale))
        .max(MAX_RESIDUAL_IN_SIGMAS * (sigma * magnitudes.scale))
        * magnitudes.count.sqrt();
    // Squares underflow below this threshold. The SVD then returns zeros, which are a fixed point.
    let min_threshold = T::min_positive_value().to_double().sqrt();

    let mut admm = EntrywiseAdmm::new(initial_step_size);
    let mut points = memory::zeroed(&[length])?;
    let mut transformed = TransformedSlices::zeros(domain, matrix_shape, data)?;
    let mut shrinker = SliceShrinker::new(domain, matrix_shape, intercept);
    let mut norms = Norms::default();
    let mut report = control.iterate(|_| {
        let [squared_residual, squared_dual, cost] = match data_term {
            DataTerm::Sparse(_) => {
                let limit = T::from_double(lambda * admm.step_size);
                let step = match part_count {
                    1 => step_sparse_term::<T, T>,
                    _ => step_sparse_term::<T, Complex<T>>,
                };
                transformed.run_pass(PassMode::Update, &mut points, &|_, solution, data, points| {
                    step(&admm, [points, solution], data, scale, limit)
                })
            }
            DataTerm::NoiseBound(sigma) => {
                // Projection onto the noise ball scales each known entry's residual by this factor.
                let mut shrink_factor = T::zero();
                if sigma > 0.0 {
                    let [sum_of_squares, ..] = transformed.run_pass(
                        PassMode::Read,
                        &mut points,
                        &|_, solution, data, points| {
                            let entries = points.iter().zip(&*solution).zip(data);
                            let residuals = entries.map(|((&point, &entry), &datum)| {
                                admm.reflect_point(point, entry) - datum * scale
                            });
                            [
                                residuals
                                    .map(|residual| residual.to_double().powi(2).max(0.0))
                                    .sum(),
                                0.0,
                                0.0,
                            ]
                        },
                    );
                    shrink_factor = T::from_double(
                        (sigma * magnitudes.scale * (known_count / sum_of_squares).sqrt()).min(1.0),
                    );
                }
                transformed.run_pass(PassMode::Update, &mut points, &|_, solution, data, points| {
                    let apply_data_prox = |entry: T, datum: T| match datum * scale {
                        datum if datum.is_nan() => entry,
                        datum => datum + (entry - datum) * shrink_factor,
                    };
                    admm.step([points, solution], data, apply_data_prox, |_, _| T::zero())
                })
            }
        };
        let objective = (norms.nuclear + lambda * cost) / magnitudes.scale;
        let solution_norm = norms.sum_of_squares.sqrt().max(magnitudes.min_non_zero);
        let shrinkage = Shrinkage { max_rank, ..Shrinkage::soft(admm.step_size) };
        norms = shrinker.shrink_slices(&mut transformed, shrinkage)?;
        let max_residual = (control.tolerance * solution_norm.min(max_solution_norm))
            .max(min_tolerance * solution_norm);
        let has_underflowed =
            norms.rank == 0 && admm.step_size < min_threshold.min(initial_step_size);
        // At the rank limit the problem is not convex, and only a growing penalty converges.
        let max_step_ratio = if norms.rank == max_rank { RANK_LIMITED_STEP_RATIO } else { 1.0 };
        let dual_norm = squared_dual.sqrt();
        let residual_norm =
            squared_residual.sqrt().min(max_step_ratio * max_residual_ratio * dual_norm);
        admm.update_step_size(residual_norm, dual_norm, max_residual_ratio);
        Ok((
            objective,
            squared_residual.sqrt() <= max_residual.max(residual_floor) && !has_underflowed,
        ))
    })?;
    drop(shrinker);

    let inverse_scale = T::from_double(1.0 / magnitudes.scale);
    let limit = T::from_double(lambda * admm.step_size);
    let sparse_zeros = matches!(data_term, DataTerm::Sparse(_)).then(|| AtomicBitSet::new(length));
    let keeps_data = matches!(data_term, DataTerm::NoiseBound(0.0));
    let [cost, squared_cost, squared_fill] =
        transformed.run_pass(PassMode::Read, &mut points, &|offset, solution, data, points| {
            let mut sums = [0.0; 3];
            if let Some(sparse_zeros) = &sparse_zeros {
                let compute_outlier = |index: usize| {
                    data[index] * scale - admm.reflect_point(points[index], solution[index])
                };
                sparse_zeros.set_bits(offset, data.len(), |index| {
                    measure_entry(index, part_count, compute_outlier) <= limit
                });
                let get_residual =
                    |index: usize| compute_residual(solution[index], data[index], scale);
                for index in (0..data.len()).step_by(part_count) {
                    let residual = measure_entry(index, part_count, get_residual).to_double();
                    sums[0] += residual;
                    sums[1] += residual * residual;
                }
            }
            for ((result, &entry), &datum) in points.iter_mut().zip(&*solution).zip(data) {
                sums[2] += if datum.is_nan() { entry.to_double().powi(2) } else { 0.0 };
                *result = if keeps_data && !datum.is_nan() { datum } else { entry * inverse_scale };
            }
            sums
        });
    drop(transformed);
    report.objective = (norms.nuclear + lambda * cost) / magnitudes.scale;
    let zero_count = sparse_zeros.as_ref().map_or(0, AtomicBitSet::count_ones) as f64;
    let is_residual_sparse = sigma > 0.0
        || zero_count >= MIN_ZERO_FRACTION * magnitudes.count
        || cost * cost <= MAX_EFFECTIVE_DENSITY * known_count * squared_cost;
    let missing_count = length - magnitudes.count as usize;
    let has_zero_fill = sparse_zeros.is_none()
        && known_fraction <= MAX_PATTERN_KNOWN_FRACTION
        && (squared_fill / missing_count as f64).sqrt()
            < (MAX_ZERO_FILL_RATIO * (norms.sum_of_squares / magnitudes.count).sqrt())
                .min(MAX_ZERO_FILL_SPREADS * (spread * magnitudes.scale));
    let metrics = RecoveryMetrics {
        lambda,
        rank: norms.rank,
        outliers: 0,
        unreached: if has_zero_fill { missing_count } else { 0 },
        unreached_index: None,
        is_residual_sparse,
        report,
    };
    Ok(Solution {
        low_rank: points,
        sparse_zeros,
        nuclear_norm: norms.nuclear / magnitudes.scale,
        known_fraction,
        metrics,
    })
}
