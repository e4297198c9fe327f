//! The projection of many channels onto the few patterns that the filters span.
//!
//! The part of the signals outside that span is a constant of the objective. One more channel, on
//! which the filters are zero, holds its norm, so the projected problem has the same objective and
//! the same codes. K rank-1 filters need K + 1 channels, however many the signals have.

use rayon::prelude::*;

use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::low_rank::{extract_filter, find_channel_basis};
use crate::linalg::{Matrix, MatrixMut, multiply_in_parallel};
use crate::scalar::compute_power_of_two_scale;
use crate::signal::recording::CommonNoise;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Real, Result};

pub(super) struct ChannelProjection<T> {
    channel_count: usize,
    /// The channels that are copied. They are all channels if a projection would not halve their
    /// number, and otherwise those that have gaps or noise levels of their own.
    copied_channels: Vec<usize>,
    /// Orthonormal rows `[rank, channel_count]`, which are zero in the copied channels.
    basis: Vec<T>,
    /// The patterns of the common noise after projection, `[pattern count, row_count]`.
    noise_patterns: Vec<f64>,
}

/// The projection of signals, computed from a few channels at a time. NaN marks missing samples.
pub(super) struct ProjectedSignals<'a, T> {
    projection: &'a ChannelProjection<T>,
    /// `[copied channels + rank, len]`, with capacity for one more row.
    values: Vec<T>,
    /// The sum of squares of the projected channels at each position, times `scale²`.
    energies: Vec<f64>,
    scale: f64,
    len: usize,
}

impl<T: Real> ChannelProjection<T> {
    /// Finds the projection for `filters`, and signals with the mask `missing`. It also spans the
    /// `noise_patterns` of a calibration, so the common noise is whitened after it.
    pub(super) fn new(
        filters: &CowArray<'_, T>,
        noise_patterns: &[f64],
        missing: Option<&[bool]>,
        list_unsteady_channels: &dyn Fn() -> Vec<usize>,
    ) -> Self {
        let (shape, values) = filters.as_parts();
        let channel_count = shape[0];
        let mut copied_channels = missing
            .map_or(Vec::new(), |missing| list_channels_with_own_gaps(missing, channel_count));
        // With fewer channels, all are copied.
        if channel_count >= 4 {
            copied_channels.extend(list_unsteady_channels());
            copied_channels.sort_unstable();
            copied_channels.dedup();
        }
        let support_len: usize = shape[2..].iter().product();
        let patterns = noise_patterns.chunks(channel_count);
        let convert_to_filter = |pattern: &[f64]| {
            let to_row = |&value: &f64| std::iter::repeat_n(T::from_double(value), support_len);
            Vec::from_iter(pattern.iter().flat_map(to_row))
        };
        let extract_projected_part = |mut filter: Vec<T>| {
            for channel in &copied_channels {
                filter[channel * support_len..][..support_len].fill(T::zero());
            }
            filter
        };
        let parts = (0..shape[1]).map(|index| extract_filter(shape, values, index));
        let parts = parts.chain(patterns.clone().map(convert_to_filter));
        let parts = Vec::from_iter(parts.map(extract_projected_part));
        let parts = Vec::from_iter(parts.iter().map(Vec::as_slice));
        let max_rank = (channel_count / 2).checked_sub(copied_channels.len() + 1);
        let basis =
            max_rank.and_then(|max_rank| find_channel_basis(&parts, channel_count, max_rank));
        let copied_channels =
            if basis.is_some() { copied_channels } else { (0..channel_count).collect() };
        let basis = basis.unwrap_or_default();
        let mut projection =
            Self { channel_count, copied_channels, basis, noise_patterns: Vec::new() };
        for pattern in patterns {
            let mut pattern = Vec::from_iter(pattern.iter().map(|&value| T::from_double(value)));
            let mut projected = vec![T::zero(); projection.row_count()];
            projection.add_channels(0, &mut pattern, 1, &mut projected);
            projection.noise_patterns.extend(projected.iter().map(|value| value.to_double()));
        }
        projection
    }

    /// Whitens the common noise in the first `row_count` of the projected `rows` of `len`.
    fn whiten_rows(&self, rows: &mut [T], len: usize) {
        let channel_count = self.row_count();
        CommonNoise { patterns: &self.noise_patterns, channel_count }
            .whiten(&mut rows[..channel_count * len]);
    }

    pub(super) fn is_identity(&self) -> bool {
        self.basis.is_empty()
    }

    /// The number of projected channels on which the filters can be non-zero.
    pub(super) fn row_count(&self) -> usize {
        self.copied_channels.len() + self.basis.len() / self.channel_count
    }

    fn project_shape(&self, shape: &[usize]) -> Vec<usize> {
        [&[self.row_count() + usize::from(!self.is_identity())], &shape[1..]].concat()
    }

    /// Adds the projection of `rows`, the channels from `first_channel`, to `target`.
    fn add_channels(&self, first_channel: usize, rows: &mut [T], len: usize, target: &mut [T]) {
        let (copies, projections) = target.split_at_mut(self.copied_channels.len() * len);
        for (channel, row) in (first_channel..).zip(rows.chunks_mut(len)) {
            if let Ok(index) = self.copied_channels.binary_search(&channel) {
                copies[index * len..][..len].copy_from_slice(row);
                row.fill(T::zero());
            }
        }
        if !self.is_identity() {
            let [rank, row_count] = [self.basis.len() / self.channel_count, rows.len() / len];
            multiply_in_parallel(
                MatrixMut::new(projections, [rank, len]).with_accumulation(T::one()),
                Matrix::from_strided(
                    &self.basis[first_channel..],
                    [rank, row_count],
                    self.channel_count,
                ),
                Matrix::new(rows, [row_count, len]),
            );
        }
    }

    pub(super) fn project_filters(&self, filters: &CowArray<'_, T>) -> CowArray<'static, T> {
        let shape = self.project_shape(&filters.shape);
        let len = filters.values.len() / self.channel_count;
        let mut values = memory::filled(T::zero(), shape[0] * len);
        self.add_channels(0, &mut filters.values.to_vec(), len, &mut values);
        self.whiten_rows(&mut values, len);
        CowArray::new(&shape, values)
    }

    /// Starts the projection of `signals`, whose values only set the scale of the sums.
    pub(super) fn start_signals(&self, signals: &[T]) -> Result<ProjectedSignals<'_, T>> {
        let len = signals.len() / self.channel_count;
        let values = memory::zeroed(&[self.row_count() + usize::from(!self.is_identity()), len])?;
        let energies = memory::zeroed(&[if self.is_identity() { 0 } else { len }])?;
        let scale = compute_power_of_two_scale::<f64>(compute_max_abs_part(&signals[..len]));
        Ok(ProjectedSignals { projection: self, values, energies, scale, len })
    }
}

impl<T: Real> ProjectedSignals<'_, T> {
    /// Adds the channels from `first_channel`, and overwrites `rows`.
    pub(super) fn add_channels(&mut self, first_channel: usize, rows: &mut [T]) {
        self.projection.add_channels(first_channel, rows, self.len, &mut self.values);
        add_squares(&mut self.energies, rows, self.scale, 1.0);
    }

    /// Returns the projection of signals of `shape`, after all channels have been added.
    pub(super) fn into_batch(mut self, shape: &[usize]) -> Result<SignalBatch<'static, T>> {
        let (rows, remainder) = self.values.split_at_mut(self.projection.row_count() * self.len);
        let projected_rows = &rows[self.projection.copied_channels.len() * self.len..];
        add_squares(&mut self.energies, projected_rows, self.scale, -1.0);
        for (norm, energy) in remainder.iter_mut().zip(self.energies) {
            *norm = T::from_double(if energy < 0.0 { 0.0 } else { energy.sqrt() / self.scale });
        }
        self.projection.whiten_rows(rows, self.len);
        let shape = self.projection.project_shape(shape);
        let mut batch = SignalBatch { shape, values: self.values.into(), missing: None };
        batch.mask_nan_samples();
        let is_finite = compute_max_abs_part(&batch.values).is_finite();
        crate::support::error::ensure!(
            is_finite,
            crate::Error::overflow::<T>("the whitened signals", &batch.shape)
        );
        Ok(batch)
    }
}

/// Adds `sign` times the squares of `scale` times each of `rows` to `sums`.
fn add_squares<T: Real>(sums: &mut [f64], rows: &[T], scale: f64, sign: f64) {
    let len = sums.len();
    sums.par_chunks_mut(CHUNK_LEN).enumerate().erase_joins().for_each(|(index, sums)| {
        for row in rows.chunks(len) {
            let values = sums.iter_mut().zip(&row[index * CHUNK_LEN..]);
            values.for_each(|(sum, value)| *sum += sign * (value.to_double() * scale).powi(2));
        }
    });
}

/// Returns the channels that are missing at some position where another channel is observed.
fn list_channels_with_own_gaps(missing: &[bool], channel_count: usize) -> Vec<usize> {
    let masks = missing.chunks(missing.len() / channel_count);
    let mut common = memory::filled(true, missing.len() / channel_count);
    for mask in masks.clone() {
        common.iter_mut().zip(mask).for_each(|(common, is_missing)| *common &= is_missing);
    }
    masks.enumerate().filter(|(_, mask)| **mask != common).map(|(channel, _)| channel).collect()
}
