//! Convolutional matching pursuit on the correlations of one chunk, with cyclic refinement of the
//! matches (Sturm and Christensen, 2010).

use std::ops::Range;

use super::bank::PairTable;
use super::recording::Match;
use super::weighting::ChunkWeights;
use crate::support::simd::{add_multiple, auto_vectorize};

/// An occurrence differs from its template by up to this fraction of its amplitude, through jitter
/// and physiology. A weaker match at the same time is part of it.
pub(crate) const MISMATCH_RATIO: f32 = 0.25;

/// The same fraction for learning. At 0.25, the search took 60 to 120 iterations instead of 10 to 25
/// on waveforms with sub-sample jitter, and could end with worse templates than it had passed.
pub(crate) const STRICT_MISMATCH_RATIO: f32 = 0.5;

/// Two matches of one template are more than its length divided by this apart.
pub(crate) const REFRACTORY_DIVISOR: usize = 8;

/// The limit on greedy rounds, each of which adds at most one match for each window.
const MAX_ROUNDS: usize = 12;

/// The number of alternations between greedy rounds and refinement, and the sweeps of each.
const STAGE_COUNT: usize = 2;
const SWEEPS_PER_STAGE: usize = 3;

/// The distance by which one sweep may move a match.
const REFINEMENT_RADIUS: usize = 2;

/// Which matches are allowed.
#[derive(Clone, Copy)]
pub(crate) struct MatchRules {
    pub(crate) non_negative: bool,
    /// If true, a match near a stronger one needs `STRICT_MISMATCH_RATIO` of it, times the square root
    /// of their overlap. Templates that also match each other's misfit drift from waveforms into
    /// components of them, so learning sets this.
    pub(crate) is_strict: bool,
}

pub(super) struct Pursuit<'a> {
    pub(super) gram: &'a PairTable,
    /// The inner products of the templates' envelopes.
    pub(super) overlaps: &'a PairTable,
    /// The minimum amplitude of each template.
    pub(super) thresholds: &'a [f32],
    pub(super) rules: MatchRules,
    pub(super) window_len: usize,
}

/// Arrays `[templates, len]` over the starts of a chunk.
struct Chunk<'a> {
    len: usize,
    /// The correlations with the residual.
    correlations: &'a mut [f32],
    /// The minimum amplitudes, raised near each match.
    floors: Vec<f32>,
    weights: Option<&'a ChunkWeights<'a>>,
}

impl Pursuit<'_> {
    /// Returns the matches sorted by start, and leaves the residual's `correlations`.
    pub(super) fn find_matches(
        &self,
        correlations: &mut [f32],
        weights: Option<&ChunkWeights<'_>>,
    ) -> Vec<Match> {
        let len = correlations.len() / self.thresholds.len();
        let mut chunk = Chunk { len, floors: vec![0.0; correlations.len()], correlations, weights };
        let mut matches = Vec::new();
        for _ in 0..STAGE_COUNT {
            for (floors, &threshold) in chunk.floors.chunks_mut(len).zip(self.thresholds) {
                floors.fill(threshold);
            }
            matches.iter().for_each(|&found| self.raise_floors(&mut chunk, found));
            let previous_count = matches.len();
            self.add_matches(&mut chunk, &mut matches);
            if matches.len() == previous_count {
                break;
            }
            (0..SWEEPS_PER_STAGE)
                .for_each(|_| matches.retain_mut(|found| self.refine_match(&mut chunk, found)));
        }
        matches.sort_by_key(|found| found.start);
        if let Some(weights) = weights {
            matches.iter_mut().for_each(|found| found.norm = weights.get_norm(*found));
        }
        matches
    }

    fn compute_score(&self, correlation: f32) -> f32 {
        if self.rules.non_negative { correlation } else { correlation.abs() }
    }

    /// Adds the best match of each window that exceeds those of the adjacent windows, repeatedly.
    fn add_matches(&self, chunk: &mut Chunk<'_>, matches: &mut Vec<Match>) {
        let window_len = self.window_len;
        let block_count = chunk.len.div_ceil(window_len);
        let list_neighbours = |block: usize| block.saturating_sub(1)..block_count.min(block + 2);
        let mut best = vec![None; block_count];
        let mut is_stale = vec![true; block_count];
        for _ in 0..MAX_ROUNDS {
            for block in (0..block_count).filter(|&block| std::mem::take(&mut is_stale[block])) {
                let starts = block * window_len..chunk.len.min((block + 1) * window_len);
                best[block] = self.find_best(chunk, starts, true);
            }
            let get_magnitude =
                |block: usize| best[block].map_or(0.0, |found: Match| found.amplitude.abs());
            let previous_count = matches.len();
            for (block, found) in best.iter().enumerate() {
                let Some(found) = *found else { continue };
                let is_dominant = list_neighbours(block)
                    .all(|other| get_magnitude(other) <= get_magnitude(block));
                if is_dominant && !is_stale[block] {
                    self.add_correlations(chunk, found, -found.amplitude);
                    self.raise_floors(chunk, found);
                    is_stale[list_neighbours(block)].fill(true);
                    matches.push(found);
                }
            }
            if matches.len() == previous_count {
                return;
            }
        }
    }

    /// Returns the largest match in `starts` that exceeds its floor if `uses_floors`, and otherwise
    /// its threshold.
    fn find_best(
        &self,
        chunk: &Chunk<'_>,
        starts: Range<usize>,
        uses_floors: bool,
    ) -> Option<Match> {
        let mut best = None;
        let mut best_score = 0.0f32;
        for (template, &threshold) in self.thresholds.iter().enumerate() {
            let correlations = &chunk.correlations[template * chunk.len..][starts.clone()];
            let floors = &chunk.floors[template * chunk.len..][starts.clone()];
            // This test has no branch, so it is vectorized. Nearly all windows fail it.
            let min_score = threshold.max(best_score);
            if !correlations.iter().fold(false, |is_any, value| is_any | (value.abs() > min_score))
            {
                continue;
            }
            for ((start, &amplitude), &floor) in starts.clone().zip(correlations).zip(floors) {
                let score = self.compute_score(amplitude);
                if score > best_score && score > if uses_floors { floor } else { threshold } {
                    best_score = score;
                    best = Some(Match::new(template, start, amplitude));
                }
            }
        }
        best
    }

    /// Replaces `found` by the best match nearby, given all others. Returns false if there is none.
    fn refine_match(&self, chunk: &mut Chunk<'_>, found: &mut Match) -> bool {
        self.add_correlations(chunk, *found, found.amplitude);
        let starts = found.start.saturating_sub(REFINEMENT_RADIUS)
            ..chunk.len.min(found.start + REFINEMENT_RADIUS + 1);
        let Some(best) = self.find_best(chunk, starts, false) else { return false };
        self.add_correlations(chunk, best, -best.amplitude);
        *found = best;
        true
    }

    /// Returns the first start that a match at `start` overlaps, and the index of its lag.
    fn find_first_overlap(&self, start: usize) -> (usize, usize) {
        let first = start.saturating_sub(self.window_len - 1);
        (first, first + self.window_len - 1 - start)
    }

    fn add_correlations(&self, chunk: &mut Chunk<'_>, found: Match, amplitude: f32) {
        let (first, lag_index) = self.find_first_overlap(found.start);
        if let Some(weights) = chunk.weights {
            let tables = Vec::from_iter(weights.list_corrections(found));
            let multiple = amplitude / weights.get_norm(found);
            let rows = chunk.correlations.chunks_mut(chunk.len);
            for (other, (row, factors)) in
                rows.zip(weights.inverse_norms.chunks(chunk.len)).enumerate()
            {
                let mut products = self.gram.get_lags(found.template, other).to_vec();
                for (gram, factor) in &tables {
                    add_multiple(&mut products, *factor, gram.get_lags(found.template, other));
                }
                let terms = factors[first..].iter().zip(&products[lag_index..]);
                for (value, (factor, product)) in row[first..].iter_mut().zip(terms) {
                    *value += multiple * factor * product;
                }
            }
            return;
        }
        auto_vectorize(
            #[inline(always)]
            || {
                for (other, row) in chunk.correlations.chunks_mut(chunk.len).enumerate() {
                    let lags = &self.gram.get_lags(found.template, other)[lag_index..];
                    add_multiple(&mut row[first..], amplitude, lags);
                }
            },
        );
    }

    fn raise_floors(&self, chunk: &mut Chunk<'_>, found: Match) {
        let (first, lag_index) = self.find_first_overlap(found.start);
        let compute_floor = |overlap: f32| {
            let ratio = match self.rules.is_strict {
                true => STRICT_MISMATCH_RATIO * overlap.sqrt(),
                false => MISMATCH_RATIO * overlap,
            };
            ratio * found.amplitude.abs()
        };
        for (other, row) in chunk.floors.chunks_mut(chunk.len).enumerate() {
            let overlaps = &self.overlaps.get_lags(found.template, other)[lag_index..];
            for (floor, &overlap) in row[first..].iter_mut().zip(overlaps) {
                *floor = floor.max(compute_floor(overlap));
            }
        }
        let radius = self.window_len / REFRACTORY_DIVISOR;
        let starts = found.start.saturating_sub(radius)..chunk.len.min(found.start + radius + 1);
        // A second match at an adjacent start interpolates a shift by less than a sample.
        let blocked =
            starts.filter(|start| self.rules.is_strict || start.abs_diff(found.start) != 1);
        blocked.for_each(|start| chunk.floors[found.template * chunk.len + start] = f32::INFINITY);
    }
}
