//! Context models for quantized values (levels) and for masks.
//!
//! A level's expected magnitude is a weighted mean over its coded neighbours. That selects an
//! adaptive model, and the number of low bits that bypass it.

use super::entropy::{AdaptiveModel, Coder, SYMBOL_COUNT};
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::strided::{compute_row_major_strides, increment_index, unravel_index};

/// The maximum magnitude of a level. It converts to `f64` exactly.
pub(crate) const MAX_LEVEL: u64 = 1 << 53;
/// The symbol after which the rest of a magnitude follows as an integer.
const ESCAPE: u64 = SYMBOL_COUNT as u64 - 1;
/// Expected magnitudes are fixed-point numbers with this many fractional bits.
const FRACTION_BITS: u32 = 6;
/// Low bits bypass the model until the expected magnitude has this many bits, so is below 4.
const MODELLED_BITS: u32 = FRACTION_BITS + 2;
/// Two bins for each bit of the expected magnitude, and two for magnitudes that were shifted.
const BIN_COUNT: usize = 2 * MODELLED_BITS as usize + 2;
/// The previous plane is absent, or much smaller than, similar to or much larger than this one.
const PLANE_CLASS_COUNT: usize = 4;
/// The number of preceding axes whose neighbour is in the context of a mask's flag.
const MASK_CONTEXT_AXES: usize = 6;

/// The coded lines next to a line, aligned with it.
#[derive(Default)]
pub(super) struct Neighbours<'a> {
    /// The previous two lines.
    pub(super) above: Option<[&'a [i64]; 2]>,
    /// The previous plane's lines before, at and after this position.
    pub(super) behind: Option<[&'a [i64]; 3]>,
}

/// The adaptive state for a sequence of lines.
pub(super) struct LineModel {
    magnitudes: Vec<AdaptiveModel>,
    /// Whether a line is non-zero, by whether its neighbours above and behind are.
    occupancy: [AdaptiveModel; 4],
    above: Vec<u64>,
    behind: Vec<u64>,
}

impl LineModel {
    pub(super) fn new() -> Self {
        let make_model = |context: usize| {
            let bin = context / PLANE_CLASS_COUNT;
            let bin = if bin < BIN_COUNT - 2 { bin } else { bin - 2 };
            AdaptiveModel::with_mean((5 + 2 * (bin as u64 % 2)) << (bin / 2), 4 << FRACTION_BITS)
        };
        Self {
            magnitudes: (0..BIN_COUNT * PLANE_CLASS_COUNT).map(make_model).collect(),
            occupancy: std::array::from_fn(|_| AdaptiveModel::with_mean(1, 2)),
            above: Vec::new(),
            behind: Vec::new(),
        }
    }

    /// Codes `line`, which is zero when decoding.
    pub(super) fn code_line(
        &mut self,
        coder: &mut impl Coder,
        line: &mut [i64],
        neighbours: Neighbours,
    ) {
        let Neighbours { above, behind } = neighbours;
        let context = usize::from(above.is_some_and(|lines| is_occupied(lines[0])))
            + 2 * usize::from(behind.is_some_and(|lines| is_occupied(lines[1])));
        if coder.code_symbol(&mut self.occupancy[context], is_occupied(line).into()) == 0 {
            return;
        }
        // Each kernel sums to 32.
        if let Some([first, second]) = above {
            convolve_magnitudes(
                &mut self.above,
                line.len(),
                &[(first, [8, 5, 2]), (second, [4, 2, 1])],
            );
        }
        if let Some([before, at, after]) = behind {
            let rows = [(before, [4, 2, 0]), (at, [8, 3, 1]), (after, [4, 2, 0])];
            convolve_magnitudes(&mut self.behind, line.len(), &rows);
        }
        // Exponential moving averages of the magnitudes, in fixed point.
        let mut fast_mean = above.map_or(0, |_| 2 * self.above[2]);
        let mut slow_mean = fast_mean;
        for (index, level) in line.iter_mut().enumerate() {
            let mut expected = (fast_mean + slow_mean) / 2;
            if above.is_some() {
                expected = (3 * expected + 10 * self.above[index + 2]) / 8;
            }
            let mut class = 0;
            if behind.is_some() {
                let previous = 2 * self.behind[index + 2];
                class = 1
                    + usize::from(4 * previous > 3 * expected)
                    + usize::from(previous > 2 * expected + 8);
                expected = (3 * expected + previous.min(3 * expected + 64)) / 4;
            }
            *level = self.code_level(coder, *level, expected, class);
            let magnitude = level.unsigned_abs() << FRACTION_BITS;
            fast_mean = (fast_mean + magnitude) / 2;
            // The first levels of a line get more weight, so that the start value does not linger.
            let shift = (index + 2).ilog2().min(3);
            slow_mean = (((slow_mean << shift) - slow_mean) + magnitude) >> shift;
        }
    }

    #[inline(always)]
    fn code_level(
        &mut self,
        coder: &mut impl Coder,
        level: i64,
        expected: u64,
        class: usize,
    ) -> i64 {
        let shift = (expected | 1).ilog2().saturating_sub(MODELLED_BITS - 1);
        let expected = (expected >> shift).max(1);
        let exponent = expected.ilog2();
        let bin = 2 * (exponent + u32::from(shift > 0)) as usize
            + ((2 * expected) >> exponent) as usize % 2;
        let model = &mut self.magnitudes[bin * PLANE_CLASS_COUNT + class];
        let magnitude = level.unsigned_abs();
        let mut high = u64::from(coder.code_symbol(model, (magnitude >> shift).min(ESCAPE) as u32));
        if high == ESCAPE {
            high = high
                .saturating_add(coder.code_integer((magnitude >> shift).saturating_sub(ESCAPE)));
        }
        let low = coder.code_bits(magnitude, shift);
        let magnitude = (high.min(MAX_LEVEL >> shift) << shift | low).min(MAX_LEVEL) as i64;
        let is_negative = magnitude != 0 && coder.code_bits((level < 0).into(), 1) == 1;
        if is_negative { -magnitude } else { magnitude }
    }
}

pub(crate) fn is_occupied(levels: &[i64]) -> bool {
    levels.chunks(32).any(|chunk| chunk.iter().fold(0, |bits, level| bits | level) != 0)
}

/// Sets `target[index + 2]` to the weighted sum of the magnitudes around `index`, for `index` below
/// `len`. Each line has its weights for the distances 0, 1 and 2.
fn convolve_magnitudes(target: &mut Vec<u64>, len: usize, rows: &[(&[i64], [u64; 3])]) {
    if target.capacity() < len + 4 {
        *target = memory::with_capacity(len + 4);
    }
    target.clear();
    target.resize(len + 4, 0);
    auto_vectorize(
        #[inline(always)]
        || {
            for &(line, weights) in rows {
                let line = &line[..len.min(line.len())];
                for start in 0..5usize {
                    let weight = weights[start.abs_diff(2)];
                    if weight > 0 {
                        let pairs = target[start..].iter_mut().zip(line);
                        pairs.for_each(|(sum, level)| *sum += weight * level.unsigned_abs());
                    }
                }
            }
        },
    );
}

/// Codes `levels`, which are the lines of an array of `shape` from `first_line` onward.
pub(super) fn code_array(
    coder: &mut impl Coder,
    levels: &mut [i64],
    shape: &[usize],
    first_line: usize,
) {
    let (&line_len, line_shape) = shape.split_last().expect("the array has an axis");
    // Trailing columns of zeros are not coded.
    let find_end =
        |line: &[i64]| line.iter().rposition(|&level| level != 0).map_or(0, |last| last + 1);
    let width = levels.chunks(line_len).map(find_end).max().unwrap_or(0);
    let width = coder.code_integer(width as u64).min(line_len as u64) as usize;
    let strides = compute_row_major_strides(line_shape);
    let mut index = unravel_index(first_line, line_shape);
    let mut model = LineModel::new();
    for line_index in 0..levels.len() / line_len {
        let (coded, line) = levels.split_at_mut(line_index * line_len);
        let get_line =
            |distance: usize| Some(&coded[line_index.checked_sub(distance)? * line_len..][..width]);
        let mut neighbours = Neighbours::default();
        if let Some((&row, plane_index)) = index.split_last() {
            let plane_axis = plane_index.iter().rposition(|&coordinate| coordinate > 0);
            neighbours.behind = plane_axis.and_then(|axis| {
                let distance = strides[axis];
                let at = get_line(distance)?;
                let before = get_line(distance + usize::from(row > 0)).unwrap_or(at);
                let is_last_row = row + 1 == line_shape[plane_index.len()];
                Some([before, at, get_line(distance - usize::from(!is_last_row))?])
            });
            let first = if row > 0 { get_line(1) } else { neighbours.behind.map(|lines| lines[1]) };
            neighbours.above =
                first.map(|first| [first, get_line(2).filter(|_| row > 1).unwrap_or(first)]);
        }
        model.code_line(coder, &mut line[..width], neighbours);
        increment_index(&mut index, line_shape);
    }
}

/// Codes the row-major `flags` of `shape`. A flag's context is its predecessor along each axis, and
/// the successor of the one in the previous line.
pub(super) fn code_mask(coder: &mut impl Coder, flags: &mut [bool], shape: &[usize]) {
    let mut distances = compute_row_major_strides(shape);
    distances.dedup();
    distances.reverse();
    distances.truncate(MASK_CONTEXT_AXES);
    if let Some(&line_len) = distances.get(1) {
        distances.push(line_len - 1);
    }
    let mut models = vec![AdaptiveModel::with_mean(1, 2); 1 << distances.len()];
    for offset in 0..flags.len() {
        let get_flag = |&distance: &usize| offset >= distance && flags[offset - distance];
        let context =
            distances.iter().map(get_flag).fold(0, |bits, flag| 2 * bits + usize::from(flag));
        flags[offset] = coder.code_symbol(&mut models[context], flags[offset].into()) != 0;
    }
}

#[cfg(test)]
mod tests;
