//! The signals and filters that a solver gets: preprocessed, and for a calibrated or rank-1 model
//! also whitened and projected onto the filters' channel patterns.

use std::borrow::Cow;

use rayon::prelude::*;

use super::projection::ChannelProjection;
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::model::{Calibration, ModelParts};
use crate::convolutional::objective::Objective;
use crate::signal::Preprocess;
use crate::signal::recording::{clean_channel, mark_missing, whiten_filter, whiten_trial};
use crate::signal::recording::{estimate_peak, list_sample_indices, list_unsteady_channels};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::{Real, Result};

/// The number of channels that are conditioned at a time. A recording with many channels is then
/// never copied whole.
const CHANNELS_PER_GROUP: usize = 16;

/// The number of values from which the peak of the conditioned signals is estimated, and the minimum
/// number of their times.
const PEAK_SAMPLE_COUNT: usize = 1 << 14;
const MIN_PEAK_TIME_COUNT: usize = 256;

pub(super) struct ConditionedProblem<'a, T: Real> {
    pub(super) batch: SignalBatch<'a, T>,
    /// Under a robust loss, the signals without their impulses.
    pub(super) inliers: Option<SignalBatch<'static, T>>,
    pub(super) filters: CowArray<'a, T>,
    /// The number of leading channels on which the filters can be non-zero.
    pub(super) row_count: usize,
    /// The offset and the gain that preprocessing removed, in the shape of the original signals.
    pub(super) removed: [Option<Vec<T>>; 2],
    /// The statistic that is comparable with the peak in the model.
    pub(super) peak: f64,
}

/// Conditions `batch` for `model`. `max_support` limits the length of whitened filters.
pub(super) fn condition_problem<'a, T: Real>(
    model: &'a ModelParts<'a, T>,
    mut batch: SignalBatch<'a, T>,
    objective: &Objective<'_>,
    max_support: usize,
) -> Result<ConditionedProblem<'a, T>> {
    let calibration = model.settings.calibration.as_ref();
    let preprocess = model.settings.preprocess;
    let support = &model.filters.shape[2..];
    let mut peak = estimate_peak(&batch.values);
    let is_streamed = calibration.is_some() && preprocess == Preprocess::Robust;
    if is_streamed {
        batch.mask_constant_runs(support[0]);
    }
    let (mut removed, inliers) = match is_streamed {
        true => ([None, None], None),
        false => batch.apply_preprocess_for(objective, preprocess, support)?,
    };
    let filters = match calibration {
        Some(calibration) => whiten_filters(&model.filters, calibration, max_support),
        None => model.filters.to_borrowed(),
    };
    let noise_patterns = calibration.map_or(&[][..], |calibration| &calibration.noise_patterns);
    // The projection keeps only the plain objective.
    let is_projected = model.settings.rank1 && objective.describe_extension().is_none();
    let list_unsteady = || match is_streamed {
        true => list_unsteady_channels(
            &batch.values,
            batch.missing.as_deref(),
            batch.shape[0],
            support[0],
        ),
        false => Vec::new(),
    };
    let projection = (calibration.is_some() || is_projected)
        .then(|| {
            ChannelProjection::new(
                &filters,
                noise_patterns,
                batch.missing.as_deref(),
                &list_unsteady,
            )
        })
        .filter(|projection| calibration.is_some() || !projection.is_identity());
    let Some(projection) = projection else {
        return Ok(ConditionedProblem {
            row_count: batch.shape[0],
            batch,
            filters,
            inliers,
            removed,
            peak,
        });
    };

    let SignalBatch { shape, values, missing } = batch;
    let len = values.len() / shape[0];
    let mut projected = projection.start_signals(&values)?;
    // The offset replaces the signals, in place if they are owned.
    let mut values = if is_streamed { Cow::Owned(into_vec(values)?) } else { values };
    let mut rows: Vec<T> = memory::zeroed(&[CHANNELS_PER_GROUP.min(shape[0]), len])?;
    let sample_count = PEAK_SAMPLE_COUNT.div_ceil(shape[0]).max(MIN_PEAK_TIME_COUNT);
    let mut samples = Vec::new();
    for first_channel in (0..shape[0]).step_by(CHANNELS_PER_GROUP) {
        let range = first_channel * len..shape[0].min(first_channel + CHANNELS_PER_GROUP) * len;
        let rows = &mut rows[..range.len()];
        rows.copy_from_slice(&values[range.clone()]);
        let mut offsets: Vec<Option<&mut [T]>> = match is_streamed {
            true => values.to_mut()[range].chunks_mut(len).map(Some).collect(),
            false => rows.chunks(len).map(|_| None).collect(),
        };
        let channels = rows.par_chunks_mut(len).zip(&mut offsets).enumerate();
        channels.erase_joins().for_each(|(index, (row, offset))| {
            let channel = first_channel + index;
            let mut marked =
                mark_missing(row, missing.as_ref().map(|missing| &missing[channel * len..][..len]));
            if let Some(offset) = offset {
                convert_values(&clean_channel(&mut marked, shape[2], support[0]), 1.0, offset);
            }
            convert_values(
                &marked,
                calibration.map_or(1.0, |calibration| calibration.channel_scales[channel]),
                row,
            );
            if let Some(calibration) = calibration {
                row.chunks_mut(shape[2])
                    .for_each(|trial| whiten_trial(&calibration.whitening, trial));
            }
        });
        for row in rows.chunks(len) {
            samples.extend(list_sample_indices(len, sample_count).map(|index| row[index]));
        }
        projected.add_channels(first_channel, rows);
    }
    if is_streamed {
        removed[0] = Some(values.into_owned());
    }
    if let Some(calibration) = calibration {
        calibration.as_common_noise().whiten(&mut samples);
        samples.retain(|value| !value.is_nan());
        peak = estimate_peak(&samples);
    }
    let batch = projected.into_batch(&shape)?;
    let filters = projection.project_filters(&filters);
    Ok(ConditionedProblem {
        batch,
        filters,
        row_count: projection.row_count(),
        inliers,
        removed,
        peak,
    })
}

fn into_vec<T: Real>(values: Cow<'_, [T]>) -> Result<Vec<T>> {
    if let Cow::Borrowed(values) = values {
        memory::ensure_array_fits::<T>(&[values.len()])?;
    }
    Ok(values.into_owned())
}

fn convert_values<T: Real>(values: &[f64], divisor: f64, target: &mut [T]) {
    let factor = divisor.recip();
    target
        .iter_mut()
        .zip(values)
        .for_each(|(target, value)| *target = T::from_double(value * factor));
}

/// Returns `filters` divided by the channel scales and whitened, up to the length `max_support`.
fn whiten_filters<T: Real>(
    filters: &CowArray<'_, T>,
    calibration: &Calibration,
    max_support: usize,
) -> CowArray<'static, T> {
    let [channel_count, filter_count, support] = [0, 1, 2].map(|axis| filters.shape[axis]);
    let whitened_len = support + calibration.whitening.len() - 1;
    let kept_len = whitened_len.min(max_support);
    let whitened = whiten_filter(&calibration.whitening, &filters.values, support);
    let mut values = Vec::new();
    for (index, row) in whitened.chunks(whitened_len).enumerate() {
        let scale = calibration.channel_scales[index / filter_count];
        values
            .extend(row[..kept_len].iter().map(|value| T::from_double(value.to_double() / scale)));
    }
    CowArray::new(&[channel_count, filter_count, kept_len], values)
}
