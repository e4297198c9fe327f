//! Weighted matching, for channels whose noise level changes on its own.
//!
//! Such a channel is divided by its level, which makes its noise constant. If its gain changed, that
//! also restores its waveforms. If only its noise did, it divides them by the level too, and a match
//! is then its template times that *sensitivity*. That is weighted least squares.

use std::ops::Range;

use rayon::prelude::*;

use super::bank::PairTable;
use super::recording::{LevelRun, Match, Recording, WindowSums};
use crate::signal::recording::{LevelSegment, LevelTrack, find_level_runs, span_run};
use crate::support::fork_join::EraseJoins;
use crate::support::simd::dot;

/// A weighted template counts as having at least this energy, which exceeds the rounding errors.
const MIN_ENERGY: f32 = 1e-5;

/// A loud burst stays an artifact if its correlation with another channel exceeds this.
const MAX_CORRELATION: f32 = 0.7;

impl Recording {
    /// Finds the [`level_runs`](Self::level_runs), and divides them by their levels.
    pub(crate) fn equalize_channels(&mut self) {
        if self.channel_count == 1 {
            return;
        }
        self.fill_gaps(f32::NAN);
        let channels = self.values.par_chunks(self.len).erase_joins();
        let tracks: Vec<_> =
            channels.map(|channel| LevelTrack::new(channel, self.window_len)).collect();
        self.fill_gaps(0.0);
        let mut runs = find_level_runs(&tracks);
        runs.retain(|run| !(tracks[0].is_loud_burst(run) && self.is_correlated(run)));
        for segments in runs {
            for LevelSegment { channel, times, level } in &segments {
                let values = &mut self.values[channel * self.len..][times.clone()];
                values.iter_mut().for_each(|value| *value /= level);
            }
            self.level_runs.push(LevelRun { segments, is_gain: false });
        }
    }

    /// Returns true if another channel resembles that of `run` during it. Weights cannot remove such noise.
    fn is_correlated(&self, run: &[LevelSegment]) -> bool {
        let times = span_run(run);
        let rows = Vec::from_iter(self.get_window(times.start, times.len()));
        let own = rows[run[0].channel];
        let min_product = MAX_CORRELATION * dot(own, own).sqrt();
        rows.iter().enumerate().any(|(channel, row)| {
            channel != run[0].channel && dot(own, row).abs() > min_product * dot(row, row).sqrt()
        })
    }

    /// Returns the segments in which the sensitivity is the inverse of the level.
    fn list_weighted_segments(runs: &[LevelRun]) -> impl Iterator<Item = &LevelSegment> {
        runs.iter().filter(|run| !run.is_gain).flat_map(|run| &run.segments)
    }

    /// Multiplies each value by its sensitivity to the power of `exponent`.
    pub(crate) fn scale_by_sensitivity(&mut self, exponent: i32) {
        for segment in Self::list_weighted_segments(&self.level_runs) {
            let factor = segment.level.powi(-exponent);
            let values = &mut self.values[segment.channel * self.len..][segment.times.clone()];
            values.iter_mut().for_each(|value| *value *= factor);
        }
    }

    /// Returns the sensitivity of `channel` at the centre of the window at `start`.
    pub(crate) fn get_sensitivity(&self, channel: usize, start: usize) -> f32 {
        let key = (channel, start + self.window_len / 2);
        let is_before = |segment: &LevelSegment| (segment.channel, segment.times.end) <= key;
        let index =
            self.level_runs.partition_point(|run| run.segments.last().is_some_and(is_before));
        let run = self.level_runs.get(index).filter(|run| !run.is_gain);
        run.map(|run| &run.segments[run.segments.partition_point(is_before)])
            .filter(|segment| (segment.channel, segment.times.start) <= key)
            .map_or(1.0, |segment| segment.level.recip())
    }
}

/// The parts of the templates in one channel that has weighted segments.
struct ChannelTables {
    gram: PairTable,
    energies: Vec<WindowSums>,
}

/// The tables that correct the norms and inner products of templates for the sensitivities.
pub(super) struct Weighting<'a> {
    recording: &'a Recording,
    template_count: usize,
    channels: Vec<Option<ChannelTables>>,
}

impl<'a> Weighting<'a> {
    pub(super) fn new(recording: &'a Recording, templates: &[&[f32]]) -> Self {
        let window_len = recording.window_len;
        let mut channels = Vec::from_iter((0..recording.channel_count).map(|_| None));
        for &LevelSegment { channel, .. } in
            Recording::list_weighted_segments(&recording.level_runs)
        {
            channels[channel].get_or_insert_with(|| {
                let copy_row =
                    |template: &&[f32]| template[channel * window_len..][..window_len].to_vec();
                let rows = Vec::from_iter(templates.iter().map(copy_row));
                let sum_squares = |row: &Vec<f32>| {
                    WindowSums::new(&Vec::from_iter(row.iter().map(|value| value * value)))
                };
                let energies = rows.iter().map(sum_squares).collect();
                ChannelTables { gram: PairTable::new(&rows, window_len), energies }
            });
        }
        Self { recording, template_count: templates.len(), channels }
    }

    /// Returns the weights of the matches at `starts`, or `None` if all their sensitivities are 1.
    pub(super) fn weight_chunk(&self, starts: Range<usize>) -> Option<ChunkWeights<'_>> {
        let window_len = self.recording.window_len;
        let segments = Recording::list_weighted_segments(&self.recording.level_runs);
        let parts =
            Vec::from_iter(segments.filter_map(|LevelSegment { channel, times, level }| {
                let [first, end] =
                    [times.start, times.end].map(|time| time.saturating_sub(starts.start));
                let tables = self.channels[*channel].as_ref()?;
                (end > 0 && first < starts.len() + window_len).then(|| WeightedPart {
                    tables,
                    times: first..end,
                    excess: level.powi(-2) - 1.0,
                })
            }));
        if parts.is_empty() {
            return None;
        }
        let len = starts.len();
        let mut inverse_norms = vec![1.0f32; self.template_count * len];
        for (template, energies) in inverse_norms.chunks_mut(len).enumerate() {
            for part in &parts {
                let first = part.times.start.saturating_sub(window_len);
                for (start, energy) in (first..part.times.end).zip(&mut energies[first..]) {
                    *energy += part.excess * part.sum_energy(template, start, window_len);
                }
            }
            energies.iter_mut().for_each(|energy| *energy = energy.max(MIN_ENERGY).sqrt().recip());
        }
        Some(ChunkWeights { parts, inverse_norms, len, window_len })
    }
}

/// A weighted segment, with `times` relative to a chunk.
struct WeightedPart<'a> {
    tables: &'a ChannelTables,
    times: Range<usize>,
    /// The squared sensitivity minus 1.
    excess: f32,
}

impl WeightedPart<'_> {
    /// Returns the energy that `template` at `start` has in the segment.
    fn sum_energy(&self, template: usize, start: usize, window_len: usize) -> f32 {
        let [first, end] = [self.times.start, self.times.end]
            .map(|time| time.saturating_sub(start).min(window_len));
        self.tables.energies[template].sum_from(first, end - first)
    }
}

pub(super) struct ChunkWeights<'a> {
    parts: Vec<WeightedPart<'a>>,
    /// The inverse norm of each weighted template at each start, `[templates, len]`.
    pub(super) inverse_norms: Vec<f32>,
    len: usize,
    window_len: usize,
}

impl ChunkWeights<'_> {
    /// Converts inner products with the weighted templates to those with their unit-norm versions.
    pub(super) fn normalize_correlations(&self, correlations: &mut [f32]) {
        correlations
            .iter_mut()
            .zip(&self.inverse_norms)
            .for_each(|(value, factor)| *value *= factor);
    }

    pub(super) fn get_norm(&self, found: Match) -> f32 {
        self.inverse_norms[found.template * self.len + found.start].recip()
    }

    /// Returns the Gram tables of the weighted channels at `found`, each with the factor that corrects
    /// the unweighted inner products. It is approximate where `found` straddles a change of level.
    pub(super) fn list_corrections(&self, found: Match) -> impl Iterator<Item = (&PairTable, f32)> {
        self.parts.iter().filter_map(move |part| {
            let energy = part.sum_energy(found.template, found.start, self.window_len);
            let total = part.tables.energies[found.template].sum_from(0, self.window_len);
            (energy > 0.0).then(|| (&part.tables.gram, part.excess * energy / total))
        })
    }
}
