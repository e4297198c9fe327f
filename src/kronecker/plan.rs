//! Applying a Kronecker sum: the order of the mode products, and the packing of signals into SIMD
//! lanes.
//!
//! A panel holds as many signals as a vector has lanes, with one vector for each sample. A tile is
//! a group of panels that are processed together.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::contract::Stage;
use super::transpose::{pack_lanes, unpack_lanes};
use crate::support::fork_join::EraseJoins;
use crate::support::memory::{self, CACHE_LINE};
use crate::support::simd::{Kernel, Lanes, prefetch, vectorize};
use crate::tensor::Tensor;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides, permute_values};
use crate::{Result, Scalar};

/// The minimum number of multiplications in one parallel task.
const MIN_TASK_MULTIPLICATIONS: usize = 1 << 20;

/// The maximum size of a tile's intermediate results, so that they stay in the cache.
const MAX_TILE_BYTES: usize = 1 << 21;

/// The maximum number of panels in a tile.
const MAX_TILE_PANELS: usize = 8;

/// The approximate number of rows of a tile that are packed at a time.
const PACK_GROUP_ROWS: usize = 64;

/// The fibre count of a packed group is a multiple of this, the largest number of fibres that
/// [`Stage::apply_term`] multiplies at once.
const FIBRE_BLOCK_LEN: usize = 4;

/// The sequence of mode products that applies a Kronecker sum or its adjoint.
#[derive(Clone)]
pub(super) struct KroneckerPlan<T> {
    term_count: usize,
    /// At least two stages, in execution order.
    stages: Vec<Stage<T>>,
    /// The length of a signal before each stage, and after the last.
    lengths: Vec<usize>,
    /// The sample index of each entry of an input panel.
    input_rows: Vec<usize>,
    /// The sample index of each entry of an output panel.
    output_rows: Vec<usize>,
}

impl<T: Scalar> KroneckerPlan<T> {
    pub(super) fn new(factors: &[Tensor<T, 3>], is_adjoint: bool) -> Self {
        let stages = Vec::from_iter(factors.iter().map(|factor| Stage::new(factor, is_adjoint)));
        // Swapping two adjacent stages saves multiplications exactly when they are not sorted by
        // this key.
        let compute_sort_key =
            |mode: usize| 1.0 / stages[mode].columns as f64 - 1.0 / stages[mode].rows as f64;
        let mut slowest_first = Vec::from_iter(0..stages.len());
        slowest_first.sort_by(|&a, &b| compute_sort_key(b).total_cmp(&compute_sort_key(a)));
        let (input_shape, output_shape): (Vec<_>, Vec<_>) =
            stages.iter().map(|stage| (stage.columns, stage.rows)).unzip();
        let [input_rows, output_rows] = [input_shape, output_shape].map(|shape| {
            let strides = compute_row_major_strides(&shape);
            compute_offsets(
                &permute_values(&shape, &slowest_first),
                &permute_values(&strides, &slowest_first),
            )
        });
        let term_count = factors[0].shape()[0];
        let order = slowest_first.iter().rev();
        let mut stages = Vec::from_iter(order.map(|&mode| stages[mode].clone()));
        if stages.len() == 1 {
            // The first stage keeps the terms separate, so add an identity stage that sums them.
            stages.push(Stage::new(&Tensor::from_fn([term_count, 1, 1], |_| T::one()), false));
        }
        let mut lengths = vec![input_rows.len()];
        for (index, stage) in stages.iter().enumerate() {
            lengths.push(lengths[index] / stage.columns * stage.rows);
        }
        Self { term_count, stages, lengths, input_rows, output_rows }
    }

    /// Returns the number of multiplications for one signal.
    pub(super) fn count_multiplications(&self) -> usize {
        let stages = self.stages.iter().zip(&self.lengths);
        self.term_count * stages.map(|(stage, length)| stage.rows * length).sum::<usize>()
    }

    /// Applies all stages but the first to one panel. `input` holds the first stage's result for
    /// each term, stored consecutively.
    #[inline(always)]
    fn apply_remaining_stages<L: Lanes<T::Real>>(
        &self,
        lanes: L,
        input: &[L::Vector],
        output: &mut [L::Vector],
        [source_buffer, target_buffer]: &mut [Vec<L::Vector>; 2],
    ) {
        for (term, input) in input.chunks_exact(self.lengths[1]).take(self.term_count).enumerate() {
            for (index, stage) in self.stages.iter().enumerate().skip(1) {
                let is_last = index + 1 == self.stages.len();
                let source = if index == 1 { input } else { &source_buffer[..self.lengths[index]] };
                let target = if is_last { &mut *output } else { &mut target_buffer[..] };
                let stride = source.len() / stage.columns;
                stage.apply_term(lanes, term, is_last && term > 0, source, target, stride);
                std::mem::swap(source_buffer, target_buffer);
            }
        }
    }
}

/// Applies `plan`, in parallel, to the columns of `signals`, which must have at least one.
pub(super) fn apply_to_columns<T: Scalar>(
    plan: &KroneckerPlan<T>,
    signals: &[T],
    output: &mut [T],
) -> Result<()> {
    let stride = signals.len() / plan.lengths[0];
    // Lanes are independent, so the result does not depend on `chunk_len`.
    let chunk_len = stride
        .div_ceil(2 * rayon::current_num_threads())
        .max(MIN_TASK_MULTIPLICATIONS.div_ceil(plan.count_multiplications()));
    let chunk_len = chunk_len.next_multiple_of(CACHE_LINE / size_of::<T>());
    let mut output_chunks = Vec::from_iter((0..stride).step_by(chunk_len).map(|_| Vec::new()));
    for row in output.chunks_mut(stride) {
        output_chunks
            .iter_mut()
            .zip(row.chunks_mut(chunk_len))
            .for_each(|(rows, segment)| rows.push(segment));
    }
    output_chunks.into_par_iter().enumerate().erase_joins().try_for_each(|(index, output)| {
        let signal_count = output[0].len();
        let signals = &signals[index * chunk_len..];
        vectorize(ApplyKernel {
            plan,
            signal_count,
            signals,
            layout: SignalLayout::Columns { stride, output },
        })
    })
}

/// Applies `plan`, on the calling thread, to `signals` stored as rows.
pub(super) fn apply_to_rows<T: Scalar>(
    plan: &KroneckerPlan<T>,
    signals: &[T],
    output: &mut [T],
) -> Result<()> {
    let signal_count = signals.len() / plan.lengths[0];
    vectorize(ApplyKernel { plan, signal_count, signals, layout: SignalLayout::Rows { output } })
}

/// The storage order of the signals, with the output in the same order.
enum SignalLayout<'a, T> {
    Columns { stride: usize, output: Vec<&'a mut [T]> },
    Rows { output: &'a mut [T] },
}

/// Applies `plan` to `signal_count` signals on one thread.
struct ApplyKernel<'a, T> {
    plan: &'a KroneckerPlan<T>,
    signal_count: usize,
    signals: &'a [T],
    layout: SignalLayout<'a, T>,
}

/// A range of signals that are processed together.
#[derive(Clone, Copy)]
struct Tile {
    first_signal: usize,
    signal_count: usize,
    /// The number of signals in a panel.
    lane_count: usize,
}

impl<T: Scalar> Kernel<T::Real> for ApplyKernel<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<L: Lanes<T::Real>>(mut self, lanes: L) -> Result<()> {
        let plan = self.plan;
        let lane_count = size_of::<L::Vector>() / size_of::<T>();
        let stage = &plan.stages[0];
        let rows = &plan.input_rows;
        let fibre_count = rows.len() / stage.columns;
        let group_len = PACK_GROUP_ROWS
            .div_ceil(stage.columns)
            .next_multiple_of(FIBRE_BLOCK_LEN)
            .min(fibre_count)
            * stage.columns;
        // One vector of padding after each panel maps the panels to different cache sets.
        let input_stride = group_len + 1;
        let partial_stride = plan.term_count * plan.lengths[1] + 1;
        let output_stride = plan.output_rows.len() + 1;
        let panel_count = match self.layout {
            SignalLayout::Columns { .. } => {
                MAX_TILE_BYTES / ((partial_stride + output_stride) * size_of::<L::Vector>())
            }
            SignalLayout::Rows { .. } => 1,
        };
        let panel_count =
            panel_count.min(self.signal_count.div_ceil(lane_count)).clamp(1, MAX_TILE_PANELS);
        let allocate_panels =
            |panel_stride| memory::zeroed::<L::Vector>(&[panel_count, panel_stride]);
        let mut packed = allocate_panels(input_stride)?;
        let mut partials = allocate_panels(partial_stride)?;
        let mut outputs = allocate_panels(output_stride)?;
        let max_intermediate_len =
            plan.lengths[2..plan.stages.len()].iter().copied().max().unwrap_or(0);
        let mut intermediates =
            [memory::zeroed(&[max_intermediate_len])?, memory::zeroed(&[max_intermediate_len])?];
        let is_rows = matches!(self.layout, SignalLayout::Rows { .. });
        let sample_count = if is_rows { rows.len().max(plan.output_rows.len()) } else { 0 };
        let mut sample_vectors = memory::zeroed::<L::Vector>(&[sample_count])?;
        for first_signal in (0..self.signal_count).step_by(panel_count * lane_count) {
            let tile = Tile {
                first_signal,
                signal_count: (panel_count * lane_count).min(self.signal_count - first_signal),
                lane_count,
            };
            let panel_count = tile.signal_count.div_ceil(lane_count);
            if is_rows {
                let signals =
                    &self.signals[first_signal * rows.len()..][..tile.signal_count * rows.len()];
                pack_lanes(signals, &mut sample_vectors[..rows.len()]);
            }
            // The first stage processes each group of rows as it is packed, so prefetching the next
            // group overlaps with the arithmetic.
            for (index, group_rows) in rows.chunks(group_len).enumerate() {
                self.pack_rows(group_rows, tile, &sample_vectors, &mut packed, input_stride);
                let later_rows = rows.get((index + 1) * group_len..).unwrap_or_default();
                let mut prefetch_chunks = later_rows[..group_len.min(later_rows.len())]
                    .chunks(group_len.div_ceil(panel_count * plan.term_count));
                for panel in 0..panel_count {
                    let input = &packed[panel * input_stride..][..group_rows.len()];
                    for term in 0..plan.term_count {
                        self.prefetch_rows(prefetch_chunks.next().unwrap_or_default(), tile);
                        let start = panel * partial_stride + term * plan.lengths[1];
                        let target = &mut partials[start + index * group_len / stage.columns..];
                        stage.apply_term(lanes, term, false, input, target, fibre_count);
                    }
                }
            }
            for panel in 0..panel_count {
                let output = &mut outputs[panel * output_stride..];
                plan.apply_remaining_stages(
                    lanes,
                    &partials[panel * partial_stride..],
                    output,
                    &mut intermediates,
                );
            }
            self.unpack_tile(tile, &mut sample_vectors, &outputs, output_stride);
        }
        Ok(())
    }
}

/// Panels start `panel_stride` vectors apart. Signals stored as rows are transposed through
/// `sample_vectors`, which has one vector for each sample.
impl<T: Scalar> ApplyKernel<'_, T> {
    #[inline(always)]
    fn prefetch_rows(&self, rows: &[usize], Tile { first_signal, signal_count, .. }: Tile) {
        let SignalLayout::Columns { stride, .. } = self.layout else { return };
        for &row in rows {
            let values = &self.signals[row * stride + first_signal..][..signal_count];
            for offset in (0..signal_count).step_by(CACHE_LINE / size_of::<T>()) {
                prefetch(&values[offset]);
            }
            prefetch(&values[signal_count - 1]);
        }
    }

    #[inline(always)]
    fn pack_rows<V: Pod>(
        &self,
        rows: &[usize],
        Tile { first_signal, signal_count, lane_count }: Tile,
        sample_vectors: &[V],
        panels: &mut [V],
        panel_stride: usize,
    ) {
        for (entry, &row) in rows.iter().enumerate() {
            match self.layout {
                SignalLayout::Columns { stride, .. } => {
                    let values = &self.signals[row * stride + first_signal..][..signal_count];
                    let panels = cast_slice_mut(&mut panels[entry..]);
                    copy_vectors(
                        values,
                        lane_count,
                        panels,
                        panel_stride * lane_count,
                        signal_count,
                        lane_count,
                    );
                }
                SignalLayout::Rows { .. } => panels[entry] = sample_vectors[row],
            }
        }
    }

    #[inline(always)]
    fn unpack_tile<V: Pod>(
        &mut self,
        Tile { first_signal, signal_count, lane_count }: Tile,
        sample_vectors: &mut [V],
        panels: &[V],
        panel_stride: usize,
    ) {
        let rows = &self.plan.output_rows;
        match &mut self.layout {
            SignalLayout::Columns { output, .. } => {
                for (entry, &row) in rows.iter().enumerate() {
                    let panels = cast_slice(&panels[entry..]);
                    let values = &mut output[row][first_signal..];
                    copy_vectors(
                        panels,
                        panel_stride * lane_count,
                        values,
                        lane_count,
                        signal_count,
                        lane_count,
                    );
                }
            }
            SignalLayout::Rows { output } => {
                for (&row, &vector) in rows.iter().zip(panels) {
                    sample_vectors[row] = vector;
                }
                let signals = &mut output[first_signal * rows.len()..][..signal_count * rows.len()];
                unpack_lanes(&sample_vectors[..rows.len()], signals);
            }
        }
    }
}

/// Copies `value_count` values in segments of `lane_count`, which start `source_stride` apart in
/// `source` and `target_stride` apart in `target`.
#[inline(always)]
fn copy_vectors<T: Copy>(
    source: &[T],
    source_stride: usize,
    target: &mut [T],
    target_stride: usize,
    value_count: usize,
    lane_count: usize,
) {
    let segment_count = value_count / lane_count;
    let remainder_len = value_count % lane_count;
    for segment in 0..segment_count {
        target[segment * target_stride..][..lane_count]
            .copy_from_slice(&source[segment * source_stride..][..lane_count]);
    }
    if remainder_len > 0 {
        target[segment_count * target_stride..][..remainder_len]
            .copy_from_slice(&source[segment_count * source_stride..][..remainder_len]);
    }
}
