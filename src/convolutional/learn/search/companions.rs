//! Templates that only accompany larger ones: the parts of a waveform that outlasts the support, such
//! as a heartbeat's P and T waves, and the variations of its shape.

use super::template::{MIN_MATCH_COUNT, Template};
use crate::convolutional::matching::{Match, estimate_continuations, find_peak_index};

/// A template is a companion if this fraction of its matches accompany larger ones. It belongs to
/// every occurrence of its owner if it accompanies this fraction of them.
const MIN_FRACTION: f32 = 0.7;

/// The maximum lag of a companion, and that of the lags that give the chance rate, in windows.
const MAX_LAG: f32 = 3.0;
const MAX_CHANCE_LAG: usize = 8;

/// Lags count as equal if they differ by up to a window divided by this.
const JITTER_DIVISOR: usize = 8;

/// Up to these lags in windows, two matches are simultaneous, overlapping and contiguous.
const MAX_SIMULTANEOUS_LAG: f32 = 0.5;
const MAX_OVERLAPPING_LAG: f32 = 1.0;
const MAX_CONTIGUOUS_LAG: f32 = 1.25;

/// A companion is below this fraction of its owner, unless it is simultaneous, or contiguous with
/// each occurrence.
const MAX_AMPLITUDE_RATIO: f32 = 0.5;

/// A separate, compact waveform below this fraction of its owner is a response to a stimulus. P waves
/// are at 0.06 or more.
const MIN_AMPLITUDE_RATIO: f32 = 0.02;

/// The ends of a compact waveform are below this fraction of its root mean square.
const MAX_COMPACT_CONTINUATION: f32 = 0.5;

/// Two matches, as indices among those of their templates.
#[derive(Clone, Copy)]
struct Pair {
    /// The start of the match at `index` minus that of the owner's.
    lag: isize,
    index: usize,
    owner_index: usize,
}

/// Returns the [`companion_radius`](super::template::Usage::companion_radius) of each of
/// `templates`, given the `matches` of each.
pub(super) fn find_companion_radii(
    templates: &[Template],
    matches: &[Vec<Match>],
    [support, window_len]: [usize; 2],
) -> Vec<Option<usize>> {
    let get_amplitude = |index: usize| templates[index].usage.amplitude;
    let find_peak = |index: usize| find_peak_index(&templates[index].filter, support) as isize;
    let mut order = Vec::from_iter(0..templates.len());
    order.sort_by(|&a, &b| get_amplitude(b).total_cmp(&get_amplitude(a)));
    let mut radii = vec![None; templates.len()];
    let mut owners: Vec<usize> = Vec::new();
    for index in order {
        let mut is_accompanied = vec![false; matches[index].len()];
        let mut max_radius = 0;
        let is_compact = estimate_continuations(&templates[index].filter, support)
            .iter()
            .all(|&ratio| ratio < MAX_COMPACT_CONTINUATION);
        for &owner in &owners {
            let ratio = get_amplitude(index) / get_amplitude(owner);
            let pairs = list_locked_pairs(&matches[index], &matches[owner], window_len);
            let mut owner_indices = Vec::from_iter(pairs.iter().map(|pair| pair.owner_index));
            owner_indices.sort_unstable();
            owner_indices.dedup();
            let is_mutual =
                owner_indices.len() as f32 >= MIN_FRACTION * matches[owner].len() as f32;
            let is_response = is_compact && ratio < MIN_AMPLITUDE_RATIO;
            let max_lag = match (is_mutual, ratio < MAX_AMPLITUDE_RATIO) {
                (_, true) if is_response => MAX_SIMULTANEOUS_LAG,
                (true, true) => MAX_LAG,
                (true, false) => MAX_CONTIGUOUS_LAG,
                (false, true) => MAX_OVERLAPPING_LAG,
                (false, false) => MAX_SIMULTANEOUS_LAG,
            };
            let peak_lag = find_peak(index) - find_peak(owner);
            for pair in
                pairs.iter().filter(|pair| pair.lag.abs() as f32 <= max_lag * window_len as f32)
            {
                is_accompanied[pair.index] = true;
                let radius = (pair.lag + peak_lag).unsigned_abs() + window_len;
                max_radius = max_radius.max(radius);
            }
        }
        // Matches of another size are other waveforms that the template resembles.
        let typical_range =
            MAX_AMPLITUDE_RATIO * get_amplitude(index)..get_amplitude(index) / MAX_AMPLITUDE_RATIO;
        let flags = matches[index].iter().zip(&is_accompanied);
        let typical = flags.filter(|(found, _)| typical_range.contains(&found.amplitude.abs()));
        let count = typical.clone().filter(|&(_, &is_accompanied)| is_accompanied).count();
        if count > 0 && count as f32 >= MIN_FRACTION * typical.count() as f32 {
            radii[index] = Some(max_radius);
        } else {
            owners.push(index);
        }
    }
    radii
}

/// Returns the pairs of `matches` and `owner_matches` whose lag is far more frequent than by chance:
/// the peaks of their cross-correlogram.
fn list_locked_pairs(matches: &[Match], owner_matches: &[Match], window_len: usize) -> Vec<Pair> {
    let max_lag = MAX_CHANCE_LAG * window_len;
    let mut pairs = Vec::new();
    for (index, found) in matches.iter().enumerate() {
        let first = owner_matches.partition_point(|owner| owner.start + max_lag < found.start);
        let nearby = (first..).zip(&owner_matches[first..]);
        pairs.extend(nearby.take_while(|(_, owner)| owner.start <= found.start + max_lag).map(
            |(owner_index, owner)| Pair {
                lag: found.start as isize - owner.start as isize,
                index,
                owner_index,
            },
        ));
    }
    pairs.sort_unstable_by_key(|pair| (pair.lag, pair.index));
    let jitter = window_len.div_ceil(JITTER_DIVISOR) as isize;
    let chance_count = pairs.len() as f32 * (2 * jitter + 1) as f32 / (2 * max_lag + 1) as f32;
    let min_count = (2.0 * chance_count + 3.0 * chance_count.sqrt()).max(MIN_MATCH_COUNT as f32);
    let is_locked = |pair: &&Pair| {
        let [first, end] = [pair.lag - jitter, pair.lag + jitter + 1]
            .map(|bound| pairs.partition_point(|other| other.lag < bound));
        pair.lag.abs() as f32 <= MAX_LAG * window_len as f32 && (end - first) as f32 >= min_count
    };
    pairs.iter().filter(is_locked).copied().collect()
}
