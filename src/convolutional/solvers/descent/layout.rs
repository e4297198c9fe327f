//! The partition of a signal into cache-sized blocks, and the graph colouring that determines which
//! blocks can run in parallel.

use std::ops::Range;

use crate::tensor::strided::{
    compute_offsets, compute_row_major_strides, permute_values, unravel_index,
};

/// The number of values in a window that leaves space for filters in the L1 cache.
const TARGET_WINDOW_LEN: usize = 6912;

/// A window may exceed `TARGET_WINDOW_LEN` to span this many overlaps along each axis, since the
/// FFT's outputs in the overlap are discarded.
const OVERLAPS_PER_WINDOW: f64 = 4.0;

/// The limit on that growth, as a multiple of the positions in a filter.
const MAX_WINDOW_TO_FILTER_RATIO: f64 = 32.0;

/// Windows are sized for at least this many channels.
const MIN_SIZING_CHANNELS: usize = 3;

/// Each step of the search for a block shape shortens one axis by its length divided by this.
const SHRINK_DIVISOR: usize = 16;

/// The shape and strides of a strided read.
pub(super) struct StridedShape {
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<usize>,
}

/// The shape that all blocks share.
///
/// A block owns the codes in a box of positions. Their filters extend `support - 1` samples further
/// along each axis, and that larger box is the block's *window*. The layout's axes are the signal's
/// extents, permuted so that filters are longest along the last. Channels are interleaved, which
/// makes each row of a filter contiguous in memory.
pub(super) struct BlockLayout {
    pub(super) channels: usize,
    /// For each layout axis, the corresponding axis of the signal.
    pub(super) axes: Vec<usize>,
    pub(super) support: Vec<usize>,
    /// The maximum number of positions that a block owns along each axis.
    pub(super) block: Vec<usize>,
    pub(super) window: Vec<usize>,
}

impl BlockLayout {
    /// A layout for filters of `support` on signals up to `extent`, both in the signal's axis order.
    pub(super) fn new(channels: usize, support: &[usize], extent: &[usize]) -> Self {
        let mut axes: Vec<usize> = (0..support.len()).collect();
        axes.sort_by_key(|&axis| (support[axis], extent[axis]));
        let support = permute_values(support, &axes);
        let extent = permute_values(extent, &axes);
        let block = choose_block_shape(channels, &support, &extent);
        let window: Vec<usize> = block.iter().zip(&support).map(|(a, b)| a + b - 1).collect();
        Self { channels, axes, support, block, window }
    }

    /// The number of positions in a window.
    pub(super) fn position_count(&self) -> usize {
        self.window.iter().product()
    }

    /// The number of values in a filter.
    pub(super) fn filter_len(&self) -> usize {
        self.channels * self.support.iter().product::<usize>()
    }

    /// Returns the shape and strides that read one item of a row-major `[channels, items,
    /// extent...]` array in layout order.
    pub(super) fn compute_item_strides(&self, shape: &[usize]) -> StridedShape {
        let to_layout_order =
            |values: &[usize]| [permute_values(&values[2..], &self.axes), vec![values[0]]].concat();
        StridedShape {
            shape: to_layout_order(shape),
            strides: to_layout_order(&compute_row_major_strides(shape)),
        }
    }

    /// Permutes `values`, one per layout axis, back to the signal's axis order.
    pub(super) fn restore_axis_order(&self, values: &[usize]) -> Vec<usize> {
        let mut restored = values.to_vec();
        self.axes.iter().zip(values).for_each(|(&axis, &value)| restored[axis] = value);
        restored
    }

    /// Returns the position in a window at which each row of a box of `shape` starts.
    pub(super) fn compute_row_offsets(&self, shape: &[usize]) -> Vec<usize> {
        let outer_axis_count = shape.len() - 1;
        compute_offsets(&shape[..outer_axis_count], &compute_row_major_strides(&self.window))
    }

    /// Partitions a signal of `extent` into blocks, grouped by colour. The windows of one colour do
    /// not overlap.
    pub(super) fn partition_signal(&self, extent: &[usize]) -> Vec<Vec<Vec<Range<usize>>>> {
        let intervals_by_axis: Vec<Vec<(Range<usize>, usize)>> = (0..extent.len())
            .map(|axis| partition_axis(extent[axis], self.support[axis], self.block[axis]))
            .collect();
        let counts: Vec<usize> = intervals_by_axis.iter().map(Vec::len).collect();
        let mut colours = std::collections::BTreeMap::<Vec<usize>, Vec<_>>::new();
        for block in 0..counts.iter().product() {
            let intervals = intervals_by_axis.iter().zip(unravel_index(block, &counts));
            let (ranges, colour) = intervals
                .map(|(axis_intervals, interval)| axis_intervals[interval].clone())
                .unzip();
            colours.entry(colour).or_default().push(ranges);
        }
        colours.into_values().collect()
    }
}

/// Returns the filter `shape` with at least one extent.
pub(super) fn normalize_filter_shape(shape: &[usize]) -> Vec<usize> {
    if let [channels, filters] = *shape { vec![channels, filters, 1] } else { shape.to_vec() }
}

/// Returns the signal `shape` with at least one extent. The columns of a matrix become the
/// positions of one signal, which lets them share blocks and preserves the order of the codes.
pub(super) fn normalize_signal_shape(shape: &[usize]) -> Vec<usize> {
    if let [channels, signals] = *shape { vec![channels, 1, signals] } else { shape.to_vec() }
}

/// Chooses the block shape by repeatedly shortening the axis with the smallest relative overlap,
/// until the window is small enough.
fn choose_block_shape(channels: usize, support: &[usize], extent: &[usize]) -> Vec<usize> {
    let overlap_positions: f64 = support
        .iter()
        .map(|&length| (OVERLAPS_PER_WINDOW * (length - 1) as f64).max(1.0))
        .product();
    let filter_positions: f64 = support.iter().map(|&length| length as f64).product();
    // With more than two long axes, `OVERLAPS_PER_WINDOW` would cost far more memory than it saves
    // time.
    let max_positions = overlap_positions
        .min(MAX_WINDOW_TO_FILTER_RATIO * filter_positions)
        .max((TARGET_WINDOW_LEN / channels.max(MIN_SIZING_CHANNELS)) as f64);
    // A window must not wrap around onto itself.
    let mut block: Vec<usize> =
        extent.iter().zip(support).map(|(&n, &s)| compute_interval_len(n, n - s + 1)).collect();
    loop {
        let window: f64 = block.iter().zip(support).map(|(a, b)| (a + b - 1) as f64).product();
        let compute_block_to_overlap_ratio =
            |axis: usize| block[axis] as f64 / (support[axis] as f64 - 0.5);
        let splittable = (0..block.len()).rev().filter(|&axis| block[axis] > 1);
        match splittable.max_by(|&a, &b| {
            compute_block_to_overlap_ratio(a).total_cmp(&compute_block_to_overlap_ratio(b))
        }) {
            Some(axis) if window > max_positions => {
                block[axis] = compute_interval_len(
                    extent[axis],
                    block[axis] - block[axis].div_ceil(SHRINK_DIVISOR),
                )
            }
            _ => return block,
        }
    }
}

/// Returns the number of intervals of at most `max_len` in an axis of `length`. An even number
/// needs fewer colours.
fn count_intervals(length: usize, max_len: usize) -> usize {
    let count = length.div_ceil(max_len);
    if count == 1 { 1 } else { count.next_multiple_of(2).min(length) }
}

fn compute_interval_len(length: usize, max_len: usize) -> usize {
    length.div_ceil(count_intervals(length, max_len))
}

/// Partitions a circular axis into intervals, and colours them greedily so that intervals whose
/// windows overlap have different colours.
fn partition_axis(length: usize, support: usize, max_len: usize) -> Vec<(Range<usize>, usize)> {
    let count = count_intervals(length, max_len.min(length - support + 1));
    let mut intervals: Vec<(Range<usize>, usize)> = Vec::with_capacity(count);
    for interval in 0..count {
        let range = interval * length / count..(interval + 1) * length / count;
        let preceding =
            intervals.iter().rev().take_while(|(other, _)| other.end + support - 1 > range.start);
        let wrapped = intervals
            .iter()
            .take_while(|(other, _)| range.end + support - 1 > other.start + length);
        let used_colours: Vec<usize> =
            preceding.chain(wrapped).map(|(_, colour)| *colour).collect();
        let colour = (0..used_colours.len())
            .find(|colour| !used_colours.contains(colour))
            .unwrap_or(used_colours.len());
        intervals.push((range, colour));
    }
    intervals
}
