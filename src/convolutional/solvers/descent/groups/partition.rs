//! The partition of blocks into *components* that share groups of codes, and the selection of
//! candidates for the working set.
//!
//! No group spans two components. So components run in parallel, and only those in progress store
//! their candidates, which may be all of their codes.

use crate::convolutional::solvers::descent::block::{Block, Code};
use crate::convolutional::solvers::descent::indexing::BroadcastIndexer;
use crate::convolutional::solvers::descent::layout::{BlockLayout, normalize_signal_shape};
use crate::convolutional::solvers::descent::signal_state::SignalState;
use crate::convolutional::solvers::prior::compute_group_shape;
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Real, Result};

/// A zero code is deferred to a later round if its `group_subgradient` is below this fraction of
/// the maximum at the same and adjacent positions.
const DOMINANCE_RATIO: f64 = 0.5;

/// The squared norm of a filter before normalization, and its inverse.
#[derive(Clone, Copy)]
pub(super) struct FilterScale {
    pub(super) squared_norm: f64,
    pub(super) inverse_squared_norm: f64,
}

/// A block, with the index and the residual of its signal.
pub(super) struct ComponentBlock<'a, T> {
    /// The key of the block's component.
    pub(super) component: usize,
    pub(super) signal: usize,
    pub(super) residual: &'a [T],
    pub(super) block: &'a mut Block<T>,
}

pub(super) struct GroupPartition {
    /// Indexes all possible groups. The offset of a block's first group identifies its component.
    global: BroadcastIndexer,
    /// Indexes the `local_group_count` possible groups of one component.
    local: BroadcastIndexer,
    local_group_count: usize,
}

impl GroupPartition {
    /// Creates the partition for groups along `axes` of codes of `shape`.
    pub(super) fn new<T>(layout: &BlockLayout, axes: &[usize], shape: &[usize]) -> Result<Self> {
        let group_shape = normalize_signal_shape(&compute_group_shape(axes, shape));
        let shape = normalize_signal_shape(shape);
        let window = [vec![shape[0], 1], layout.restore_axis_order(&layout.window)].concat();
        let build_shape = |get_grouped_length: &dyn Fn(usize) -> usize| {
            let compute_length =
                |axis| if group_shape[axis] == 1 { get_grouped_length(axis) } else { window[axis] };
            Vec::from_iter((0..shape.len()).map(compute_length))
        };
        memory::ensure_array_fits::<Code<T>>(&build_shape(&|axis| shape[axis]))?;
        let local_shape = build_shape(&|_| 1);
        let local_group_count = local_shape.iter().product();
        ensure!(
            u32::try_from(local_group_count).is_ok(),
            Error::invalid_parameter(
                "groups",
                axes,
                format_args!(
                    "these axes give {local_group_count} groups in a block, and the count must be below 2³²"
                )
            )
        );
        let global = BroadcastIndexer::new(layout, &group_shape)?;
        let local = BroadcastIndexer::new(layout, &local_shape)?;
        Ok(Self { global, local, local_group_count })
    }

    /// Returns all blocks, sorted by component.
    pub(super) fn collect_blocks<'a, T: Real>(
        &self,
        states: &'a mut [SignalState<T>],
    ) -> Vec<ComponentBlock<'a, T>> {
        let mut members = Vec::new();
        for (signal, state) in states.iter_mut().enumerate() {
            let (residual, blocks) = state.residual_and_blocks_mut();
            members.extend(blocks.map(|block| {
                let component = self.global.bind_block(signal, &block.origin)(0, 0);
                ComponentBlock { component, signal, residual, block }
            }));
        }
        members.sort_by_key(|member| member.component);
        members
    }

    /// Selects the groups of `component` for the working set, indexes them from 0, and returns
    /// their count. An all-zero group is kept only if one of its codes would grow at least as much
    /// as any other at the same or an adjacent position, since shifts of one filter are highly
    /// correlated.
    ///
    /// `weight` is the weight of a group's norm.
    pub(super) fn select_groups<T: Real>(
        &self,
        layout: &BlockLayout,
        component: &mut [ComponentBlock<'_, T>],
        filter_scales: &[FilterScale],
        weight: f64,
        is_first_round: bool,
    ) -> usize {
        // With an empty origin, offsets are relative to the block's first position.
        let compute_offset = self.local.bind_block(0, &[]);
        // Holds each group's squared subgradient norm, and then its shrinkage factor.
        let mut growth_factors = vec![0.0; self.local_group_count];
        let mut is_kept = vec![false; self.local_group_count];
        for code in component.iter_mut().flat_map(|member| &mut member.block.codes) {
            let filter = code.placement.filter as usize;
            let offset = compute_offset(filter, code.placement.position as usize);
            growth_factors[offset] +=
                code.group_subgradient.to_double().powi(2) * filter_scales[filter].squared_norm;
            is_kept[offset] |= !code.value.is_zero();
            code.group = offset as u32;
        }
        for (growth_factor, &is_kept) in growth_factors.iter_mut().zip(&is_kept) {
            let is_growing = !is_kept && *growth_factor > weight * weight;
            *growth_factor = if is_growing { 1.0 - weight / growth_factor.sqrt() } else { 0.0 };
        }

        let compute_growth = |code: &Code<T>| {
            code.group_subgradient.abs().to_double() * growth_factors[code.group as usize]
        };
        for ComponentBlock { block, .. } in &*component {
            let growing =
                Vec::from_iter(block.codes.iter().filter(|code| compute_growth(code) > 0.0));
            let maxima =
                compute_neighbourhood_maxima(layout, growing.iter().copied(), compute_growth);
            for code in growing {
                is_kept[code.group as usize] |=
                    compute_growth(code) >= maxima[code.placement.position as usize];
            }
        }

        let mut group_indices = vec![0; self.local_group_count];
        let mut group_count = 0;
        for (group_index, is_kept) in group_indices.iter_mut().zip(&is_kept) {
            *group_index = group_count;
            group_count += u32::from(*is_kept);
        }
        for ComponentBlock { block, .. } in component {
            let retained = block.codes.iter().filter(|code| is_kept[code.group as usize]);
            let mut codes: Vec<_> = retained.copied().collect();
            // The filters at one position compete, unless they are in the same group.
            if self.local.filter_stride > 0 {
                // Two partially added groups could keep each other at zero, so after the first
                // round new groups are added whole.
                let is_deferrable =
                    |code: &Code<T>| is_first_round || growth_factors[code.group as usize] == 0.0;
                remove_dominated_candidates(layout, &mut codes, is_deferrable);
            }
            codes.iter_mut().for_each(|code| code.group = group_indices[code.group as usize]);
            block.codes = codes;
        }
        group_count as usize
    }
}

/// Removes the zero codes that satisfy `is_deferrable` and are dominated by a nearby zero code, as
/// [`DOMINANCE_RATIO`] defines.
fn remove_dominated_candidates<T: Real>(
    layout: &BlockLayout,
    codes: &mut Vec<Code<T>>,
    is_deferrable: impl Fn(&Code<T>) -> bool,
) {
    let compute_magnitude = |code: &Code<T>| code.group_subgradient.abs().to_double();
    let maxima = compute_neighbourhood_maxima(
        layout,
        codes.iter().filter(|code| code.value.is_zero()),
        compute_magnitude,
    );
    let is_dominated = |code: &Code<T>| {
        compute_magnitude(code) < DOMINANCE_RATIO * maxima[code.placement.position as usize]
    };
    codes.retain(|code| !(code.value.is_zero() && is_deferrable(code) && is_dominated(code)));
}

/// Returns, for each position, the maximum `score` of the `codes` at that position and the two
/// adjacent ones.
fn compute_neighbourhood_maxima<'a, T: 'a>(
    layout: &BlockLayout,
    codes: impl Iterator<Item = &'a Code<T>>,
    score: impl Fn(&Code<T>) -> f64,
) -> Vec<f64> {
    let mut maxima = vec![0.0; layout.position_count() + 2];
    for code in codes {
        let maximum = &mut maxima[code.placement.position as usize + 1];
        *maximum = score(code).max(*maximum);
    }
    maxima.array_windows().map(|&[before, current, after]| current.max(before).max(after)).collect()
}
