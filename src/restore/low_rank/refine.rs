//! Removal of dense noise and of the nuclear norm's bias from a robust PCA solution.
//!
//! Each iteration replaces the outliers and the missing entries by the low-rank estimate, and
//! discards the singular values of the noise (hard-impute: Mazumder, Hastie and Tibshirani, 2010).

use super::bit_set::AtomicBitSet;
use super::domain::TransformDomain;
use super::entries::measure_entry;
use super::nuclear::{Solution, SparseTerm};
use super::samples::SampleReader;
use super::shrink::SliceShrinker;
use super::transformed::{PassMode, TransformedSlices};
use crate::linalg::Shrinkage;
use crate::scalar::compute_power_of_two_scale;
use crate::solver::Control;
use crate::tensor::compute_max_abs_part;
use crate::{Real, Result};

/// A residual above this many σ is an outlier, as are 6 in 100,000 Gaussian values.
const OUTLIER_THRESHOLD: f64 = 4.0;
/// The iteration stops when the estimate's root-mean-square change is below this many σ.
const MAX_CHANGE: f64 = 0.005;

/// Returns the optimal hard threshold for the singular values of a matrix with white noise of
/// unit variance (Gavish and Donoho, 2014).
fn compute_optimal_threshold([rows, columns]: [usize; 2]) -> f64 {
    let long_side = rows.max(columns) as f64;
    let aspect = rows.min(columns) as f64 / long_side;
    let root = (aspect * aspect + 14.0 * aspect + 1.0).sqrt();
    (long_side * (2.0 * (aspect + 1.0) + 8.0 * aspect / (aspect + 1.0 + root))).sqrt()
}

/// Refines `solution` for `data` with noise of deviation `term.sigma`.
pub(super) fn refine_solution<T: Real>(
    control: &Control<'_>,
    term: SparseTerm,
    domain: &TransformDomain<T>,
    matrix_shape: [usize; 2],
    data: SampleReader<T>,
    solution: &mut Solution<T>,
) -> Result<()> {
    let Solution { ref mut low_rank, ref mut metrics, known_fraction, .. } = *solution;
    let max_magnitude = compute_max_abs_part(low_rank).max(term.sigma);
    let scale = compute_power_of_two_scale::<T>(max_magnitude);
    let noise_level = term.sigma * scale * (domain.gain / known_fraction).sqrt();
    let shrinkage = Shrinkage {
        threshold: noise_level * compute_optimal_threshold(matrix_shape),
        max_rank: term.max_rank,
        is_hard: true,
    };
    let [factor, inverse_factor] = [scale, 1.0 / scale].map(T::from_double);
    let max_residual = T::from_double(OUTLIER_THRESHOLD * term.sigma);
    let measure_residual = |index: usize, data: &[T], estimates: &[T]| {
        measure_entry(index, domain.part_count, |index| data[index] - estimates[index])
    };
    let mut transformed = TransformedSlices::zeros(domain, matrix_shape, data)?;
    // Returns the squared change of the estimate, and the L1 norm of the outliers.
    let mut impute = |transformed: &mut TransformedSlices<T>, mode: PassMode| {
        transformed.run_pass(mode, low_rank, &|_, values, data, estimates| {
            let mut sums = [0.0; 3];
            if mode == PassMode::Update {
                for (value, estimate) in values.iter().zip(&mut *estimates) {
                    sums[0] += (*value - *estimate * factor).to_double().powi(2);
                    *estimate = *value * inverse_factor;
                }
            }
            for (index, value) in values.iter_mut().enumerate() {
                let residual = measure_residual(index, data, estimates);
                sums[1] += if residual > max_residual { residual.to_double() } else { 0.0 };
                *value =
                    factor * if residual <= max_residual { data[index] } else { estimates[index] };
            }
            sums[1] /= domain.part_count as f64;
            sums
        })
    };
    impute(&mut transformed, PassMode::Write);
    let length = matrix_shape[0] * matrix_shape[1] * domain.tube_size;
    let max_change =
        scale * (MAX_CHANGE * term.sigma * known_fraction).max(control.tolerance * max_magnitude);
    let mut shrinker = SliceShrinker::new(domain, matrix_shape, term.intercept);
    let earlier_iterations = metrics.report.iterations;
    let limit = control.limit.saturating_sub(earlier_iterations).max(1);
    let report = Control { limit, ..*control }.iterate(|_| {
        let norms = shrinker.shrink_slices(&mut transformed, shrinkage)?;
        let [squared_change, cost, _] = impute(&mut transformed, PassMode::Update);
        metrics.rank = norms.rank;
        solution.nuclear_norm = norms.nuclear / scale;
        let objective = solution.nuclear_norm + metrics.lambda * cost;
        Ok((objective, (squared_change / length as f64).sqrt() <= max_change))
    })?;
    metrics.report = report;
    metrics.report.iterations += earlier_iterations;

    let sparse_zeros = AtomicBitSet::new(length);
    transformed.run_pass(PassMode::Read, low_rank, &|offset, _, data, estimates| {
        // A NaN may be a fill value, which is an outlier.
        sparse_zeros.set_bits(offset, data.len(), |index| {
            measure_residual(index, data, estimates) <= max_residual
        });
        [0.0; 3]
    });
    solution.sparse_zeros = Some(sparse_zeros);
    Ok(())
}
