//! The solver state of one signal: its residual, and its codes by block.

mod outliers;

use std::iter::Sum;
use std::sync::RwLock;

use rayon::prelude::*;

pub(super) use self::outliers::Continuation;
use self::outliers::{LossEvaluation, Outliers};
use super::block::{Block, Code};
use super::kernel::Placement;
use super::layout::BlockLayout;
use crate::support::buffer_pool::PerThread;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::add_multiple;
use crate::tensor::compute_sum_of_squares;
use crate::tensor::strided::{CHUNK_LEN, compute_offsets, compute_row_major_strides};
use crate::{Real, Result};

/// A non-zero code of one signal.
#[derive(Clone, Copy)]
pub(super) struct CodeEntry<T> {
    pub(super) filter: usize,
    /// The linear offset of its position.
    pub(super) offset: usize,
    pub(super) value: T,
}

/// One axis of the grid of blocks.
struct GridAxis {
    length: usize,
    block_starts: Vec<usize>,
    grid_stride: usize,
    window_stride: usize,
}

pub(super) struct SignalState<T> {
    /// In the layout's order of axes, as are all positions here.
    pub(super) extent: Vec<usize>,
    /// The signal minus its reconstruction, with channels interleaved. A robust loss clips it.
    pub(super) residual: Vec<T>,
    /// The residual one sweep earlier.
    previous: Vec<T>,
    outliers: Option<Outliers<T>>,
    /// The blocks, by colour. The windows of one colour do not overlap.
    colours: Vec<Vec<Block<T>>>,
}

impl<T: Real> SignalState<T> {
    /// Creates a state with a zero residual and no codes.
    pub(super) fn new(layout: &BlockLayout, extent: &[usize]) -> Result<Self> {
        let shape = [extent, &[layout.channels]].concat();
        let residual = memory::zeroed(&shape)?;
        let previous = memory::zeroed(&shape)?;
        let create_blocks = |colour: Vec<Vec<_>>| {
            colour.iter().map(|ranges| Block::new(layout, extent, ranges)).collect()
        };
        let colours = layout.partition_signal(extent).into_iter().map(create_blocks).collect();
        Ok(Self { extent: extent.to_vec(), residual, previous, outliers: None, colours })
    }

    /// Excludes the `missing` samples from the objective. The mask has the residual's layout.
    pub(super) fn set_missing_mask(&mut self, missing: &[bool], window_len: usize) {
        let observed = &mut self.previous;
        observed.iter_mut().zip(missing).for_each(|(observed, &missing)| {
            *observed = if missing { T::zero() } else { T::one() }
        });
        self.colours
            .iter_mut()
            .flatten()
            .for_each(|block| block.set_observed_mask(observed, window_len));
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block<T>> {
        self.colours.iter().flatten()
    }

    pub(super) fn residual_and_blocks_mut(
        &mut self,
    ) -> (&[T], impl Iterator<Item = &mut Block<T>>) {
        (&self.residual, self.colours.iter_mut().flatten())
    }

    /// Returns the data term that sweeps and filter steps decrease: half the squared norm of the
    /// residual, plus the cost of any outliers.
    pub(super) fn compute_fidelity(&self) -> f64 {
        let outlier_cost = self.outliers.as_ref().map_or(0.0, |outliers| outliers.cost);
        compute_sum_of_squares(&self.residual) / 2.0 + outlier_cost
    }

    /// Evaluates the loss of the problem, for which the [fidelity](Self::compute_fidelity) stands.
    pub(super) fn evaluate_loss(&self) -> LossEvaluation {
        if let Some(outliers) = &self.outliers {
            return outliers.evaluate_loss(&self.residual);
        }
        let value = self.compute_fidelity();
        LossEvaluation { value, gap: 0.0, residual_energy: 2.0 * value }
    }

    /// Gives each sample of a state without codes an outlier.
    pub(super) fn add_outliers(&mut self, continuation: Continuation) {
        self.outliers = Some(Outliers::new(continuation, &self.residual));
    }

    /// Starts a round under a robust loss.
    pub(super) fn start_robust_round(&mut self, continuation: Continuation) {
        let Self { residual, previous, outliers, .. } = self;
        outliers
            .iter_mut()
            .for_each(|outliers| outliers.start_round(continuation, residual, previous));
    }

    /// Under a robust loss, recomputes the residual with `subtract_codes`, and keeps its last change.
    /// An `f32` outlier rounds small steps away, and momentum accumulates those errors.
    pub(super) fn recompute_residual(&mut self, subtract_codes: impl FnOnce(&mut Self)) {
        let Some(outliers) = &self.outliers else { return };
        add_multiple(&mut self.previous, -T::one(), &self.residual);
        outliers.load_signal(&mut self.residual);
        subtract_codes(self);
        add_multiple(&mut self.previous, T::one(), &self.residual);
        self.clip_residual();
    }

    /// Minimizes the objective over the outliers, if the loss is robust.
    pub(super) fn clip_residual(&mut self) {
        self.outliers.iter_mut().for_each(|outliers| outliers.clip_residual(&mut self.residual));
    }

    /// Calls `update` on each block and its window, writes the window back, and sums the results.
    ///
    /// Concurrent blocks share no sample, so the result is independent of the thread count.
    pub(super) fn update_blocks<R: Send + Sum>(
        &mut self,
        windows: &PerThread<Vec<T>>,
        update: impl Fn(&mut Block<T>, &mut [T]) -> R + Sync,
    ) -> R {
        let residual = RwLock::new(&mut self.residual);
        let update_block = |block: &mut Block<T>| {
            let capacity = block.codes.capacity();
            let result = windows.with(|window| {
                block.load_window(
                    &residual
                        .read()
                        .expect("window copies do not panic, so the lock is never poisoned"),
                    window,
                );
                let result = update(block, window);
                block.store_window(
                    window,
                    &mut residual
                        .write()
                        .expect("window copies do not panic, so the lock is never poisoned"),
                );
                result
            });
            memory::record_growth(
                block.codes.capacity().saturating_sub(capacity) * size_of::<Code<T>>(),
            );
            result
        };
        let update_colour = |colour: &mut Vec<Block<T>>| {
            colour.par_iter_mut().erase_joins().map(update_block).collect::<Vec<R>>()
        };
        self.colours.iter_mut().flat_map(update_colour).sum()
    }

    /// Extrapolates the residual by `momentum` times its last change. Each block must then
    /// [`extrapolate`](Block::extrapolate) its codes to match.
    pub(super) fn extrapolate(&mut self, momentum: T) {
        if let Some(outliers) = &mut self.outliers {
            return outliers.extrapolate(&mut self.residual, &mut self.previous, momentum);
        }
        let chunks =
            self.previous.par_chunks_mut(CHUNK_LEN).zip(self.residual.par_chunks(CHUNK_LEN));
        chunks.erase_joins().for_each(|(previous, current)| {
            for (previous, &current) in previous.iter_mut().zip(current) {
                *previous = current + momentum * (current - *previous);
            }
        });
        std::mem::swap(&mut self.residual, &mut self.previous);
    }

    pub(super) fn count_non_zeros(&self) -> usize {
        self.blocks().flat_map(|block| &block.codes).filter(|code| !code.value.is_zero()).count()
    }

    /// Returns the non-zero codes, with offsets computed from `strides`.
    pub(super) fn collect_codes(
        &self,
        layout: &BlockLayout,
        strides: &[usize],
    ) -> impl Iterator<Item = CodeEntry<T>> {
        let window_offsets = compute_offsets(&layout.window, strides);
        let mut entries = memory::with_capacity(self.count_non_zeros());
        for block in self.blocks() {
            let origin: usize = block.origin.iter().zip(strides).map(|(a, b)| a * b).sum();
            entries.extend(block.codes.iter().filter(|code| !code.value.is_zero()).map(|code| {
                let Placement { filter, position } = code.placement;
                CodeEntry {
                    filter: filter as usize,
                    offset: origin + window_offsets[position as usize],
                    value: code.value,
                }
            }));
        }
        entries.into_iter()
    }

    /// Inserts `codes`, whose offsets are row-major, into the blocks that own their positions. The
    /// residual is not updated.
    pub(super) fn insert_codes(
        &mut self,
        layout: &BlockLayout,
        codes: impl Iterator<Item = CodeEntry<T>>,
    ) {
        let mut blocks: Vec<&mut Block<T>> = self.colours.iter_mut().flatten().collect();
        blocks.sort_by(|a, b| a.origin.cmp(&b.origin));
        // The blocks form a grid. The index along each axis contributes to the block's index and to
        // the position in its window.
        let mut grid_stride = blocks.len();
        let strides = compute_row_major_strides(&layout.window);
        let mut grid_axes = Vec::new();
        for (axis, &length) in self.extent.iter().enumerate() {
            let mut block_starts: Vec<usize> =
                blocks.iter().map(|block| block.origin[axis]).collect();
            block_starts.sort_unstable();
            block_starts.dedup();
            grid_stride /= block_starts.len();
            grid_axes.push(GridAxis {
                length,
                block_starts,
                grid_stride,
                window_stride: strides[axis],
            });
        }
        for CodeEntry { filter, mut offset, value } in codes {
            let mut block = 0;
            let mut position = 0;
            for GridAxis { length, block_starts, grid_stride, window_stride } in
                grid_axes.iter().rev()
            {
                let index = offset % length;
                let interval = block_starts.partition_point(|&start| start <= index) - 1;
                block += interval * grid_stride;
                position += (index - block_starts[interval]) * window_stride;
                offset /= length;
            }
            let placement = Placement { filter: filter as u32, position: position as u32 };
            blocks[block].codes.push(Code::new(placement, value));
        }
        blocks.into_par_iter().erase_joins().for_each(|block| block.sort_codes(false));
    }
}
