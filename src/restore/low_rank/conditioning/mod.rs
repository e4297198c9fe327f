//! Masks fill values, standardizes variables, subtracts offsets and clips gross outliers as the
//! solver reads the data, and maps its solution back. Data that needs none of this reaches the
//! solver unchanged.

pub(in crate::restore) mod fill_values;
mod offsets;
mod variables;

use rayon::prelude::*;

use self::fill_values::{Interval, ValueRanges, find_ranges};
use self::offsets::{Offsets, Statistics};
use self::variables::RobustScaler;
use super::connectivity::Components;
use super::domain::TransformDomain;
use super::entries::{clip_modulus, measure_entry};
use super::nuclear::{DataTerm, Scales, Solution, SparseTerm, minimize_nuclear_norm};
use super::refine::refine_solution;
use super::samples::{SEGMENT_LEN, SampleReader, compute_max_magnitude};
use super::shrink::{Intercept, compute_nuclear_norm};
use crate::solver::{Control, Stop};
use crate::support::fork_join::EraseJoins;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Complex, Real, Result};

/// Robust PCA clips at this multiple of the data's spread. Its threshold starts from the data's
/// mean magnitude and at most halves in each iteration, so this bounds their number too.
const CLIP_RATIO: f64 = (1 << 20) as f64;
/// A clipping bound is tried only if it is this many times the last one that failed.
const MIN_BOUND_GROWTH: f64 = 16.0;

/// [`minimize_nuclear_norm`] for data that may have offsets, mixed units, fill values and gross
/// outliers. Also returns the components of its known entries, if there are several.
pub(super) fn solve_conditioned<T: Real>(
    control: &Control<'_>,
    data_term: DataTerm,
    domain: &TransformDomain<T>,
    matrix_shape @ [rows, columns]: [usize; 2],
    data: SampleReader<T>,
) -> Result<(Solution<T>, Option<Components>)> {
    let shape = [rows, columns, domain.tube_size];
    let length = rows * columns * domain.tube_size;
    let is_robust_pca = matches!(data_term, DataTerm::Sparse(_));
    let part_count = domain.part_count;
    let ValueRanges { range, inliers } = find_ranges(data, shape);
    // Complex data has no conventional fill values, and a spectrum's peak would pass for one.
    let inliers = if part_count == 1 { inliers } else { range };
    let read_inliers = &|start, segment: &mut [T]| {
        data(start, segment);
        if inliers != range {
            for value in segment {
                *value = if inliers.excludes(*value) { T::nan() } else { *value };
            }
        }
    };
    // Solves for `term` on the data under `map`, whose inverse is `restore`.
    let solve_mapped = |term: SparseTerm, map: SampleReader<T>, restore: SampleReader<T>| {
        let read_mapped = &|start, segment: &mut [T]| {
            read_inliers(start, segment);
            map(start, segment);
        };
        let (mut solution, components) =
            solve_conditioned(control, DataTerm::Sparse(term), domain, matrix_shape, read_mapped)?;
        restore_solution(&mut solution, domain, matrix_shape, restore)?;
        reconcile_with_data(&mut solution, data_term, data, inliers, part_count);
        Ok((solution, components))
    };
    if let DataTerm::Sparse(mut term @ SparseTerm { lambda: None, .. }) = data_term {
        if let Some(scaler) = RobustScaler::detect(read_inliers, shape, term.may_be_variables) {
            term.may_be_variables[scaler.axis] = false;
            let intercept = if scaler.axis == 0 { Intercept::ByRow } else { Intercept::ByColumn };
            term.intercept.get_or_insert(intercept);
            return solve_mapped(
                term,
                &|start, values| scaler.standardize_values(start, values),
                &|start, values| scaler.restore_values(start, values),
            );
        }
        if term.intercept.is_none()
            && !term.may_be_variables[0]
            && let Some(background) = Offsets::find_coherent_background(read_inliers, shape)
        {
            return solve_mapped(
                SparseTerm { intercept: Some(Intercept::ByRow), ..term },
                &|start, values| background.subtract_offsets(start, values),
                &|start, values| background.add_offsets(start, values),
            );
        }
    }
    // As an offset grows, robust PCA's optimum minus the offset converges, with an error inversely
    // proportional to it. A residual offset preserves that limit, and a zero offset would not.
    let Statistics { magnitude, offsets, spread, tail_spread } =
        Statistics::new(read_inliers, shape, part_count, inliers.width(), is_robust_pca);
    // An explicit `lambda` selects the published problem, in which fill values are data.
    let (read_fitted, fitted_range): (SampleReader<T>, _) = match data_term {
        DataTerm::Sparse(SparseTerm { lambda: Some(_), .. }) => (data, range),
        _ => (read_inliers, inliers),
    };
    let read_shifted = &|start, segment: &mut [T]| {
        read_fitted(start, segment);
        if let Some(offsets) = &offsets {
            offsets.subtract_offsets(start, segment);
        }
    };
    let max_magnitude = if offsets.is_some() {
        compute_max_magnitude(read_shifted, length)
    } else {
        fitted_range.max_magnitude()
    };
    let scales = Scales { max_magnitude, spread, original_magnitude: magnitude };

    // Clipping an entry of the sparse support leaves the optimality conditions as they are. If the
    // low-rank part approaches the bound, the large values are signal, and the next bound is tried.
    let mut clipped_solution = None;
    let mut failed_bound = 0.0;
    for bound in [spread, tail_spread, inliers.max_magnitude()].map(|scale| scale * CLIP_RATIO) {
        if !is_robust_pca || bound >= max_magnitude || bound <= MIN_BOUND_GROWTH * failed_bound {
            continue;
        }
        let limit = T::from_double(bound);
        let read_clipped = &|start, segment: &mut [T]| {
            read_shifted(start, segment);
            if part_count == 1 {
                segment.iter_mut().for_each(|value| *value = clip_modulus(*value, limit));
            } else {
                for entry in bytemuck::cast_slice_mut::<T, Complex<T>>(segment) {
                    *entry *= (limit / entry.norm()).min(T::one());
                }
            }
        };
        let scales = Scales { max_magnitude: bound, ..scales };
        let solution =
            minimize_nuclear_norm(control, data_term, domain, matrix_shape, read_clipped, scales)?;
        if solution.metrics.report.stop == Stop::Cancelled
            || compute_max_abs_part(&solution.low_rank) < bound / 2.0
        {
            clipped_solution = Some(solution);
            break;
        }
        failed_bound = bound;
    }
    let is_unchanged = clipped_solution.is_none() && offsets.is_none() && fitted_range == range;
    let mut solution = match clipped_solution {
        Some(solution) => solution,
        None => {
            minimize_nuclear_norm(control, data_term, domain, matrix_shape, read_shifted, scales)?
        }
    };

    if let DataTerm::Sparse(term) = data_term
        && term.sigma > 0.0
        && solution.metrics.report.stop != Stop::Cancelled
    {
        refine_solution(control, term, domain, matrix_shape, read_shifted, &mut solution)?;
    }
    if let Some(offsets) = &offsets {
        restore_solution(&mut solution, domain, matrix_shape, &|start, values| {
            offsets.add_offsets(start, values)
        })?;
    }
    let has_unknown_entries = solution.known_fraction < 1.0;
    if !is_unchanged || is_robust_pca && has_unknown_entries {
        reconcile_with_data(&mut solution, data_term, data, inliers, part_count);
    }
    let components = has_unknown_entries.then(|| Components::find(read_fitted, shape)).flatten();
    Ok((solution, components))
}

/// Calls `restore(offset, values)` on the segments of the low-rank part, and updates its metrics.
fn restore_solution<T: Real>(
    solution: &mut Solution<T>,
    domain: &TransformDomain<T>,
    matrix_shape: [usize; 2],
    restore: SampleReader<T>,
) -> Result<()> {
    let chunks = solution.low_rank.par_chunks_mut(CHUNK_LEN).enumerate();
    chunks.erase_joins().for_each(|(index, values)| restore(index * CHUNK_LEN, values));
    solution.nuclear_norm = compute_nuclear_norm(domain, matrix_shape, &solution.low_rank)?;
    solution.metrics.rank = solution.metrics.rank.max(1);
    Ok(())
}

/// Updates the objective, the sparse support and the known entries for the data as it was given.
fn reconcile_with_data<T: Real>(
    Solution { low_rank, sparse_zeros, nuclear_norm, metrics, .. }: &mut Solution<T>,
    data_term: DataTerm,
    data: SampleReader<T>,
    inliers: Interval<T>,
    part_count: usize,
) {
    let is_exact = matches!(data_term, DataTerm::NoiseBound(0.0));
    let reconcile_segment = |(index, values): (usize, &mut [T])| {
        let segment = &mut [T::zero(); SEGMENT_LEN][..values.len()];
        data(index * SEGMENT_LEN, segment);
        let Some(sparse_zeros) = &sparse_zeros else {
            for (value, &datum) in values.iter_mut().zip(&*segment) {
                if is_exact && !datum.is_nan() || inliers.excludes(datum) {
                    *value = datum;
                }
            }
            return 0.0;
        };
        // Adding an offset back can round an outlier to zero.
        sparse_zeros.set_bits(index * SEGMENT_LEN, segment.len(), |index| {
            let residual = measure_entry(index, part_count, |index| segment[index] - values[index]);
            residual.is_zero() || residual.is_nan()
        });
        segment.iter_mut().zip(&*values).for_each(|(datum, &value)| *datum -= value);
        sparse_zeros.fill(index * SEGMENT_LEN, segment, T::zero());
        let entries = (0..segment.len()).step_by(part_count);
        let moduli = entries.map(|index| measure_entry(index, part_count, |index| segment[index]));
        moduli.map(|modulus| metrics.lambda * modulus.to_double()).sum()
    };
    let segments =
        low_rank.par_chunks_mut(SEGMENT_LEN).enumerate().with_min_len(CHUNK_LEN / SEGMENT_LEN);
    let costs: Vec<f64> = segments.erase_joins().map(reconcile_segment).collect();
    metrics.report.objective = *nuclear_norm + costs.iter().sum::<f64>();
}
