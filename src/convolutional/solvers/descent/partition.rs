//! The independent subproblems of a coding problem.
//!
//! Signals are independent. Under [split](crate::convolutional::TcscModel::split_channels) filters
//! so are channels, and treating each as a one-channel signal with its own range of filters makes
//! the work linear in the channel count instead of quadratic.

use std::borrow::Cow;
use std::ops::Range;

use super::layout::{normalize_filter_shape, normalize_signal_shape};
use crate::Real;
use crate::convolutional::solvers::problem::ArrayRef;

pub(super) struct Partition<'a, T: Clone> {
    /// `[channels, filters, support...]`, with one channel if channels are independent.
    pub(super) filter_shape: Vec<usize>,
    pub(super) filters: Cow<'a, [T]>,
    /// `[channels, subproblems, extent...]`: a reshape of the signals.
    pub(super) signal_shape: Vec<usize>,
    pub(super) signal_count: usize,
    filters_per_subproblem: usize,
}

/// One signal, or one channel of it, and the filters that can be non-zero there.
#[derive(Clone)]
pub(super) struct Subproblem {
    pub(super) signal: usize,
    pub(super) filter_range: Range<usize>,
}

impl<'a, T: Real> Partition<'a, T> {
    /// Separates the channels too, if `may_split_channels` and `filters` is block diagonal.
    pub(super) fn new(
        filters: ArrayRef<'a, T>,
        signal_shape: &[usize],
        may_split_channels: bool,
    ) -> Self {
        let mut filter_shape = normalize_filter_shape(filters.shape);
        let mut signal_shape = normalize_signal_shape(signal_shape);
        let channel_count = filter_shape[0];
        let signal_count = signal_shape[1];
        let mut filters_per_subproblem = filter_shape[1];
        let mut values = Cow::Borrowed(filters.values);
        if may_split_channels && channel_count > 1 && filter_shape[1].is_multiple_of(channel_count)
        {
            let blocks = filters.values.chunks(filters.values.len() / channel_count.pow(2));
            let is_block_diagonal = blocks.clone().enumerate().all(|(index, block)| {
                index.is_multiple_of(channel_count + 1) || block.iter().all(T::is_zero)
            });
            if is_block_diagonal {
                values = blocks.step_by(channel_count + 1).flatten().copied().collect();
                filters_per_subproblem /= channel_count;
                filter_shape[0] = 1;
                signal_shape[0] = 1;
                signal_shape[1] *= channel_count;
            }
        }
        Self { filter_shape, filters: values, signal_shape, signal_count, filters_per_subproblem }
    }

    /// The subproblem at `index` along axis 1 of `signal_shape`.
    pub(super) fn get_subproblem(&self, index: usize) -> Subproblem {
        let first_filter = index / self.signal_count * self.filters_per_subproblem;
        Subproblem {
            signal: index % self.signal_count,
            filter_range: first_filter..first_filter + self.filters_per_subproblem,
        }
    }

    /// The index of the subproblem that holds the codes of `filter` for `signal`.
    pub(super) fn locate_subproblem(&self, filter: usize, signal: usize) -> usize {
        filter / self.filters_per_subproblem * self.signal_count + signal
    }
}
