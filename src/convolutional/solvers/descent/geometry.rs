//! Conversion of signals, filters and codes between their row-major layout and the block layout.

use rayon::prelude::*;

use super::kernel::PackedFilterLayout;
use super::layout::{BlockLayout, StridedShape, normalize_filter_shape, normalize_signal_shape};
use super::partition::Partition;
use super::signal_state::{CodeEntry, SignalState};
use crate::convolutional::solvers::constraint::Constraint;
use crate::convolutional::solvers::problem::ArrayRef;
use crate::signal::Psf;
use crate::support::buffer_pool::PerThread;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_row_major_strides, permute_values};
use crate::tensor::{Entries, TensorView};
use crate::{Real, Result};

/// The layouts and window buffers, which depend on the filters' shape but not on their values.
pub(super) struct Geometry<T> {
    pub(super) layout: BlockLayout,
    pub(super) packed_layout: PackedFilterLayout,
    pub(super) windows: PerThread<Vec<T>>,
    window_len: usize,
}

impl<T: Real> Geometry<T> {
    /// Creates the geometry for filters of `shape` and signals up to `extent`.
    pub(super) fn new(shape: &[usize], extent: &[usize]) -> Result<Self> {
        let layout = BlockLayout::new(shape[0], &shape[2..], extent);
        let packed_layout = PackedFilterLayout::new::<T>(&layout);
        let window_len = layout.position_count() * layout.channels + packed_layout.overhang_len();
        let windows = PerThread::new(|| memory::zeroed(&[window_len]))?;
        Ok(Self { layout, packed_layout, windows, window_len })
    }

    /// Converts row-major filters of `shape` to consecutive filters, each in layout order.
    pub(super) fn arrange_filters(&self, shape: &[usize], filters: &[T]) -> Vec<T> {
        let StridedShape { shape: item_shape, strides } = self.layout.compute_item_strides(shape);
        let mut arranged = filters.to_vec();
        let filter_stride = shape[2..].iter().product();
        gather(
            filters,
            &[&[shape[1]], &item_shape[..]].concat(),
            &[&[filter_stride], &strides[..]].concat(),
            &mut arranged,
        );
        arranged
    }

    /// The inverse of [`arrange_filters`](Self::arrange_filters).
    pub(super) fn restore_filters(&self, shape: &[usize], arranged: &[T]) -> Vec<T> {
        let strides = [&[1, self.layout.filter_len()], &self.compute_tap_strides()[..]].concat();
        let mut filters = arranged.to_vec();
        gather(arranged, shape, &strides, &mut filters);
        filters
    }

    /// Projects `arranged` filters onto `constraint`, and normalizes each to norm 1.
    pub(super) fn project_filters(&self, constraint: &Constraint, arranged: &mut [T]) {
        if !constraint.is_unconstrained() {
            let shape = normalize_filter_shape(&constraint.shape);
            let mut filters = self.restore_filters(&shape, arranged);
            constraint.project(&mut filters);
            arranged.copy_from_slice(&self.arrange_filters(&shape, &filters));
        }
        arranged
            .chunks_mut(self.layout.filter_len())
            .for_each(|filter| _ = normalize_filter(filter));
    }

    /// Convolves zero-padded `arranged` filters with `psf`, or applies the adjoint of that.
    pub(super) fn blur_filters(&self, psf: &Psf, arranged: &[T], is_adjoint: bool) -> Vec<T> {
        psf.convolve_flat(arranged, &self.compute_tap_strides(), is_adjoint)
    }

    /// Returns the stride within an arranged filter of each extent of the signals.
    fn compute_tap_strides(&self) -> Vec<usize> {
        let layout = &self.layout;
        let strides =
            compute_row_major_strides(&[&layout.support[..], &[layout.channels]].concat());
        layout.restore_axis_order(&strides[..layout.axes.len()])
    }

    /// Splits `codes` by subproblem, in the form that [`SignalState::insert_codes`] takes.
    pub(super) fn split_codes(
        &self,
        codes: &Entries<T>,
        partition: &Partition<'_, T>,
    ) -> Vec<Vec<CodeEntry<T>>> {
        let Partition { signal_shape, signal_count, .. } = partition;
        let filter_count = partition.filter_shape[1];
        let strides = self.layout.restore_axis_order(&compute_row_major_strides(&permute_values(
            &signal_shape[2..],
            &self.layout.axes,
        )));
        let mut by_subproblem = vec![Vec::new(); signal_shape[1]];
        for (&code_offset, &value) in codes.offsets.iter().zip(&codes.values) {
            let filter = code_offset % filter_count;
            let quotient = code_offset / filter_count;
            let accumulate_axis = |(quotient, offset), (length, stride): (&usize, &usize)| {
                (quotient / length, offset + quotient % length * stride)
            };
            let (_, offset) = signal_shape[2..]
                .iter()
                .zip(&strides)
                .fold((quotient / signal_count, 0), accumulate_axis);
            by_subproblem[partition.locate_subproblem(filter, quotient % signal_count)]
                .push(CodeEntry { filter, offset, value });
        }
        by_subproblem
    }

    /// Creates a state for each of `signals`, multiplied by `scale`.
    pub(super) fn create_states(
        &self,
        signals: ArrayRef<'_, T>,
        scale: T,
    ) -> Result<Vec<SignalState<T>>> {
        let shape = normalize_signal_shape(signals.shape);
        let StridedShape { shape: item_shape, strides } = self.layout.compute_item_strides(&shape);
        let create_state = |signal: usize| {
            let mut state = SignalState::new(&self.layout, &item_shape[..item_shape.len() - 1])?;
            let start = signal * shape[2..].iter().product::<usize>();
            gather(&signals.values[start..], &item_shape, &strides, &mut state.residual);
            state.residual.iter_mut().for_each(|value| *value *= scale);
            if let Some(missing) = signals.missing {
                let mut signal_missing = vec![false; state.residual.len()];
                gather(&missing[start..], &item_shape, &strides, &mut signal_missing);
                state.set_missing_mask(&signal_missing, self.window_len);
            }
            Ok(state)
        };
        (0..shape[1]).into_par_iter().erase_joins().map(create_state).collect()
    }

    /// Adds the codes of `state`, convolved with the filters in `bank`, to its residual.
    pub(super) fn scatter(&self, state: &mut SignalState<T>, bank: &[T]) {
        state.update_blocks(&self.windows, |block, window| {
            block.scatter(&self.packed_layout, bank, window);
            0.0
        });
    }
}

/// Scales `filter` to norm 1, unless it is zero, and returns its original norm.
pub(super) fn normalize_filter<T: Real>(filter: &mut [T]) -> T {
    let norm = TensorView::from_row_major([filter.len()], &*filter).norm();
    if norm > T::zero() {
        filter.iter_mut().for_each(|value| *value /= norm);
    }
    norm
}
