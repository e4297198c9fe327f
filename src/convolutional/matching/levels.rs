//! The noise level that all channels of a recording have, as a function of time.

use rayon::prelude::*;

use super::recording::Recording;
use crate::signal::recording::LevelTrack;
use crate::support::fork_join::EraseJoins;

/// Returns the deviation of the noise at each time relative to its quiet parts, or `None` if it is
/// constant.
pub(crate) fn estimate_noise_levels(recording: &Recording) -> Option<Vec<f32>> {
    let mut magnitudes = recording.compute_energies();
    for (value, count) in magnitudes.iter_mut().zip(recording.count_observed_channels()) {
        *value = if count > 0.0 { (*value / count).sqrt() } else { f32::NAN };
    }
    LevelTrack::new(&magnitudes, recording.window_len).expand_levels()
}

/// Divides each channel of `recording` by `levels`, which makes its noise constant.
pub(crate) fn divide_by_levels(recording: &mut Recording, levels: &[f32]) {
    recording.values.par_chunks_mut(recording.len).erase_joins().for_each(|channel| {
        channel.iter_mut().zip(levels).for_each(|(value, level)| *value /= level);
    });
}
