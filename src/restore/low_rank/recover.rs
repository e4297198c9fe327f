//! The options and the window loop that robust PCA and completion share.

use std::borrow::Cow;

use rayon::prelude::*;

use super::bit_set::AtomicBitSet;
use super::conditioning::solve_conditioned;
use super::connectivity::Components;
use super::domain::TransformDomain;
use super::nuclear::{DataTerm, RecoveryMetrics, Solution};
use super::samples::{SEGMENT_LEN, SampleReader};
use super::window::{OutputSink, Window};
use crate::solver::{Control, Observer, Stop};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Error, Real, Result};

const DEFAULT_MAX_ITERATIONS: usize = 500;
const DEFAULT_TOLERANCE_F32: f64 = 1e-5;
const DEFAULT_TOLERANCE_F64: f64 = 1e-7;

/// The stopping rule, window length and observer of robust PCA or completion.
#[derive(Clone, Copy)]
pub(crate) struct RecoveryControl<'a> {
    pub(crate) iterations: Option<usize>,
    pub(crate) tolerance: Option<f64>,
    pub(crate) window: Option<usize>,
    pub(crate) observer: Option<&'a dyn Observer>,
}

/// Implements `new` and the common setters for a builder with the fields `options` and
/// `observer`.
macro_rules! impl_recovery_setters {
    ($lifetime:lifetime) => {
        /// Creates the default settings, which need no tuning.
        pub fn new() -> Self {
            Self::default()
        }

        /// Sets the maximum number of iterations. The default is 500.
        pub fn iterations(mut self, limit: usize) -> Self {
            self.options.iterations = Some(limit);
            self
        }

        /// Sets the tolerance on the residual, as a fraction of the low-rank tensor's norm. The
        /// default is 1e-7 in `f64`, and 1e-5 in `f32`. Offsets and a few large values do not
        /// loosen it: as far as rounding allows, each entry counts for at most 16 times the data's
        /// robust spread.
        pub fn tolerance(mut self, tolerance: f64) -> Self {
            self.options.tolerance = Some(tolerance);
            self
        }

        /// Solves consecutive windows of at most `columns` columns independently, such as the
        /// frames of a long video. The report then has the sum of their objectives and their
        /// maximum iteration count.
        pub fn window(mut self, columns: usize) -> Self {
            self.options.window = Some(columns);
            self
        }

        /// Calls `observer` after each iteration. If it cancels, the current iterate is returned.
        pub fn observer(mut self, observer: &$lifetime dyn $crate::solver::Observer) -> Self {
            self.observer = Some(observer);
            self
        }

        fn make_control(&self) -> $crate::restore::low_rank::recover::RecoveryControl<$lifetime> {
            $crate::restore::low_rank::recover::RecoveryControl {
                iterations: self.options.iterations,
                tolerance: self.options.tolerance,
                window: self.options.window,
                observer: self.observer,
            }
        }
    };
}
pub(crate) use impl_recovery_setters;

/// Solves each window and writes the results to `low_rank` and `sparse`. `data` must contain no
/// infinity, and `shape` is that of its real numbers. The low-rank tensor is NaN at missing entries
/// that nothing determines.
pub(crate) fn recover_low_rank<T: Real>(
    settings: &RecoveryControl<'_>,
    data_term: DataTerm,
    domain: &TransformDomain<T>,
    shape: &[usize],
    data: SampleReader<T>,
    low_rank: &mut dyn OutputSink<T>,
    mut sparse: Option<&mut dyn OutputSink<T>>,
) -> Result<RecoveryMetrics> {
    let default_tolerance =
        if size_of::<T>() == 4 { DEFAULT_TOLERANCE_F32 } else { DEFAULT_TOLERANCE_F64 };
    let limit = settings.iterations.unwrap_or(DEFAULT_MAX_ITERATIONS);
    let tolerance = settings.tolerance.unwrap_or(default_tolerance);
    let mut control = Control { limit, tolerance, observer: settings.observer };
    control.validate()?;
    ensure!(
        settings.window != Some(0),
        Error::invalid_parameter("window", 0, "must be at least 1 column")
    );
    let rows = shape[0];
    let columns = shape[1];
    let window_count = columns.div_ceil(settings.window.unwrap_or(columns));
    // Bytes per value: one window's ADMM points and slices, plus the outputs if there are several
    // windows.
    let workspace_bytes = 2 * size_of::<T>();
    let output_bytes =
        low_rank.bytes_per_value() + sparse.as_ref().map_or(0, |sink| sink.bytes_per_value());
    let bytes_per_value = if window_count == 1 {
        workspace_bytes as f64
    } else {
        output_bytes as f64 + workspace_bytes as f64 / window_count as f64
    };
    memory::ensure_copies_fit::<u8>(shape, bytes_per_value)?;
    let scratch_bytes = domain.estimate_scratch_bytes([rows, columns.div_ceil(window_count)]);
    let array_bytes = bytes_per_value * shape.iter().product::<usize>() as f64;
    memory::ensure_address_space(shape, array_bytes + scratch_bytes)?;

    let mut total_metrics: Option<RecoveryMetrics> = None;
    for index in 0..window_count {
        let [start, end] = [index, index + 1].map(|boundary| boundary * columns / window_count);
        let window = &Window::new(shape, start..end);
        let data = &|offset, segment: &mut [T]| window.read_segment(data, offset, segment);
        let (Solution { low_rank: mut values, sparse_zeros, mut metrics, .. }, components) =
            solve_conditioned(&control, data_term, domain, [rows, end - start], data)?;
        ensure_no_overflow("the low-rank tensor", shape, &values)?;
        let has_zero_fill = std::mem::take(&mut metrics.unreached) > 0;
        let disconnected = components.iter().filter(|_| !has_zero_fill);
        let zero_filled = 0..if has_zero_fill { values.len() } else { 0 };
        for offset in zero_filled.chain(disconnected.flat_map(Components::list_undetermined)) {
            let mut datum = [T::zero()];
            data(offset, &mut datum);
            // A fill value is not missing from the result.
            if datum[0].is_nan() {
                let tube = offset / domain.tube_size;
                let index = [tube / (end - start), start + tube % (end - start)];
                metrics.unreached_index.get_or_insert(index);
                metrics.unreached += 1;
                values[offset] = T::nan();
            }
        }
        if let Some(sparse_zeros) = &sparse_zeros {
            metrics.outliers = values.len() - sparse_zeros.count_ones();
        }
        if let Some((sparse, sparse_zeros)) = sparse.as_mut().zip(sparse_zeros) {
            low_rank.write_window(window, Cow::Borrowed(&values))?;
            compute_sparse_part(&mut values, data, &sparse_zeros);
            ensure_no_overflow("the sparse tensor", shape, &values)?;
            sparse.write_window(window, Cow::Owned(values))?;
        } else {
            low_rank.write_window(window, Cow::Owned(values))?;
        }
        if metrics.report.stop == Stop::Cancelled {
            control.limit = 1;
        }
        let Some(total_metrics) = &mut total_metrics else {
            total_metrics = Some(metrics);
            continue;
        };
        total_metrics.rank = total_metrics.rank.max(metrics.rank);
        total_metrics.is_residual_sparse &= metrics.is_residual_sparse;
        total_metrics.outliers += metrics.outliers;
        total_metrics.unreached += metrics.unreached;
        total_metrics.unreached_index = total_metrics.unreached_index.or(metrics.unreached_index);
        total_metrics.report.objective += metrics.report.objective;
        total_metrics.report.iterations =
            total_metrics.report.iterations.max(metrics.report.iterations);
        total_metrics.report.stop = total_metrics.report.stop.max(metrics.report.stop);
    }
    let mut metrics = total_metrics.expect("the shape has at least one column, and so one window");
    metrics.outliers /= domain.part_count;
    metrics.unreached /= domain.part_count;
    Ok(metrics)
}

/// Replaces the low-rank `values` with the sparse part: `data - values`, and exactly 0 at
/// `sparse_zeros`.
fn compute_sparse_part<T: Real>(
    values: &mut [T],
    data: SampleReader<T>,
    sparse_zeros: &AtomicBitSet,
) {
    values
        .par_chunks_mut(SEGMENT_LEN)
        .enumerate()
        .with_min_len(CHUNK_LEN / SEGMENT_LEN)
        .erase_joins()
        .for_each(|(index, values)| {
            let segment = &mut [T::zero(); SEGMENT_LEN][..values.len()];
            data(index * SEGMENT_LEN, segment);
            values.iter_mut().zip(segment).for_each(|(value, datum)| *value = *datum - *value);
            sparse_zeros.fill(index * SEGMENT_LEN, values, T::zero());
        });
}

fn ensure_no_overflow<T: Real>(what: &'static str, shape: &[usize], values: &[T]) -> Result<()> {
    let is_finite = compute_max_abs_part(values).is_finite();
    ensure!(is_finite, Error::overflow::<T>(what, shape));
    Ok(())
}
