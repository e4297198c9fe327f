//! The dictionary update: projected gradient descent on the filters, with the codes fixed.
//!
//! With sparse codes it needs no FFT: the gradient gathers the residual under each code, and the
//! residual is updated by scattering the filters' change.

#[cfg(feature = "io")]
pub(super) mod distributed;

use rayon::prelude::*;

use super::geometry::Geometry;
use super::signal_state::SignalState;
use crate::convolutional::solvers::complex::count_parts;
use crate::convolutional::solvers::constraint::Constraint;
use crate::signal::Psf;
use crate::support::fork_join::EraseJoins;
use crate::support::memory::Aligned;
use crate::tensor::compute_sum_of_squares;
use crate::{Real, Result};

/// The number of partial sums of the gradient. It is fixed, so that the result is bitwise
/// independent of the thread count.
pub(super) const PARTIAL_SUM_COUNT: usize = 8;

/// The initial and the maximum [`FilterUpdate::step`].
const INITIAL_STEP: f64 = 0.5;
const MAX_STEP: f64 = 2.0;

/// The maximum factor by which one update reduces the step.
const MAX_STEP_REDUCTION: f64 = 16.0;

/// One code dominates a filter if it has this fraction of the energy of its codes. On a photograph
/// with 10% impulses, 0.6 to 0.85 gave 36.4 dB, and no limit 27 dB. At 0.25, rare waveforms were not learned.
const MAX_PEAK_FRACTION: f64 = 0.7;

pub(super) struct FilterUpdate<'a, T> {
    constraint: &'a Constraint,
    psf: Option<&'a Psf>,
    /// For each filter, the sum of its codes' squares: its curvature if no two codes overlapped.
    energies: Vec<f64>,
    /// For each filter, its largest squared code under a robust loss. Otherwise it is zero.
    peak_energies: Vec<f64>,
    /// The step size, in units of each filter's inverse energy.
    step: f64,
    partial_sums: Vec<Aligned<T>>,
    negative_gradient: Vec<T>,
    proposal: Vec<T>,
    change: Vec<T>,
    bank: Aligned<T>,
}

impl<'a, T: Real> FilterUpdate<'a, T> {
    pub(super) fn new(
        geometry: &Geometry<T>,
        constraint: &'a Constraint,
        psf: Option<&'a Psf>,
    ) -> Result<Self> {
        let filter_count = constraint.shape[1];
        let allocate_bank = || geometry.packed_layout.allocate_bank(filter_count);
        let allocate_filters =
            || crate::support::memory::zeroed(&[filter_count, geometry.layout.filter_len()]);
        Ok(Self {
            constraint,
            psf,
            energies: vec![0.0; filter_count],
            peak_energies: vec![0.0; filter_count],
            step: INITIAL_STEP,
            partial_sums: (0..PARTIAL_SUM_COUNT).map(|_| allocate_bank()).collect::<Result<_>>()?,
            negative_gradient: allocate_filters()?,
            proposal: allocate_filters()?,
            change: allocate_filters()?,
            bank: allocate_bank()?,
        })
    }

    /// Returns, for each filter, whether all its codes were zero in the last
    /// [`run_steps`](Self::run_steps).
    pub(super) fn find_unused_filters(&self) -> Vec<bool> {
        self.energies.iter().map(|&energy| energy == 0.0).collect()
    }

    /// Makes the next steps skip each filter that one code dominates. Under a robust loss, such a filter
    /// would otherwise learn the outliers at that code.
    pub(super) fn freeze_dominated_filters(&mut self, states: &[SignalState<T>]) {
        self.peak_energies.fill(0.0);
        let part_count = count_parts(self.constraint.is_complex);
        let blocks = states.iter().flat_map(SignalState::blocks);
        for parts in blocks.flat_map(|block| block.codes.chunks(part_count)) {
            let energy: f64 = parts.iter().map(|code| code.value.to_double().powi(2)).sum();
            for code in parts {
                let peak = &mut self.peak_energies[code.placement.filter as usize];
                *peak = peak.max(energy / part_count as f64);
            }
        }
    }

    /// Runs `step_count` gradient steps, and returns the decrease of the objective.
    pub(super) fn run_steps(
        &mut self,
        geometry: &Geometry<T>,
        states: &mut [SignalState<T>],
        filters: &mut [T],
        step_count: usize,
    ) -> f64 {
        self.energies.fill(0.0);
        for code in states.iter().flat_map(SignalState::blocks).flat_map(|block| &block.codes) {
            self.energies[code.placement.filter as usize] += code.value.to_double().powi(2);
        }
        if self.constraint.is_complex {
            // The projection averages the steps of a complex filter's two columns.
            for pair in self.energies.as_chunks_mut::<2>().0 {
                *pair = [pair[0].midpoint(pair[1]); 2];
            }
        }
        let initial_fidelity: f64 = states.iter().map(SignalState::compute_fidelity).sum();
        let mut fidelity = initial_fidelity;
        for _ in 0..step_count {
            self.compute_negative_gradient(geometry, states);
            self.propose_step(filters);
            geometry.project_filters(self.constraint, &mut self.proposal);
            let previous_fidelity =
                std::mem::replace(&mut fidelity, self.swap_proposal(geometry, states, filters));
            self.update_step_size(fidelity - previous_fidelity);
            if fidelity > previous_fidelity {
                fidelity = self.swap_proposal(geometry, states, filters);
            }
        }
        initial_fidelity - fidelity
    }

    /// Extrapolates `filters` by `momentum` times their change since `previous`, and stores their
    /// old values in `previous`.
    pub(super) fn extrapolate(
        &mut self,
        geometry: &Geometry<T>,
        states: &mut [SignalState<T>],
        filters: &mut [T],
        previous: &mut [T],
        momentum: T,
    ) {
        for ((proposal, &current), previous) in
            self.proposal.iter_mut().zip(&*filters).zip(previous)
        {
            *proposal = current + momentum * (current - std::mem::replace(previous, current));
        }
        geometry.project_filters(self.constraint, &mut self.proposal);
        self.swap_proposal(geometry, states, filters);
    }

    /// Computes `negative_gradient` at the current residuals.
    fn compute_negative_gradient(&mut self, geometry: &Geometry<T>, states: &[SignalState<T>]) {
        self.partial_sums.par_iter_mut().enumerate().erase_joins().for_each(
            |(partial_index, bank)| {
                bank.fill(T::zero());
                let blocks =
                    states.iter().flat_map(|state| state.blocks().map(move |block| (state, block)));
                geometry.windows.with(|window| {
                    for (state, block) in blocks.skip(partial_index).step_by(PARTIAL_SUM_COUNT) {
                        block.load_window(&state.residual, window);
                        block.gather(&geometry.packed_layout, window, bank);
                    }
                });
            },
        );
        self.negative_gradient.fill(T::zero());
        self.partial_sums.iter().for_each(|bank| {
            geometry.packed_layout.add_unpacked(bank, &mut self.negative_gradient)
        });
        if let Some(psf) = self.psf {
            self.negative_gradient = geometry.blur_filters(psf, &self.negative_gradient, true);
        }
    }

    /// Writes a gradient step to `proposal`, which the caller then normalizes. A shorter filter
    /// needs larger codes, so the optimum of a used filter lies on the unit sphere.
    fn propose_step(&mut self, filters: &[T]) {
        let filter_len = filters.len() / self.energies.len();
        self.proposal.copy_from_slice(filters);
        let directions =
            self.proposal.chunks_mut(filter_len).zip(self.negative_gradient.chunks(filter_len));
        let energies = self.energies.iter().zip(&self.peak_energies);
        for ((filter, negative_gradient), (energy, _)) in directions
            .zip(energies)
            .filter(|(_, (energy, peak))| **peak < MAX_PEAK_FRACTION * **energy)
        {
            let step = T::from_double(self.step / energy).min(T::max_value().sqrt());
            filter
                .iter_mut()
                .zip(negative_gradient)
                .for_each(|(value, &negative_gradient)| *value += step * negative_gradient);
        }
    }

    /// Swaps `filters` and `proposal`, updates the residuals, and returns the new data fidelity.
    fn swap_proposal(
        &mut self,
        geometry: &Geometry<T>,
        states: &mut [SignalState<T>],
        filters: &mut [T],
    ) -> f64 {
        for ((change, &old), &new) in self.change.iter_mut().zip(&*filters).zip(&self.proposal) {
            *change = old - new;
        }
        filters.swap_with_slice(&mut self.proposal);
        let blurred = self.psf.map(|psf| geometry.blur_filters(psf, &self.change, false));
        geometry.packed_layout.pack(blurred.as_ref().unwrap_or(&self.change), &mut self.bank);
        let update_residual = |state: &mut SignalState<T>| {
            geometry.scatter(state, &self.bank);
            state.compute_fidelity()
        };
        states.par_iter_mut().erase_joins().map(update_residual).collect::<Vec<f64>>().iter().sum()
    }

    /// Sets the Barzilai-Borwein step size from the curvature along the last change, which raised
    /// the objective by `increase`.
    fn update_step_size(&mut self, increase: f64) {
        let slope: f64 = self
            .change
            .iter()
            .zip(&self.negative_gradient)
            .map(|(&a, &b)| (a * b).to_double())
            .sum();
        let changes = self.change.chunks(self.change.len() / self.energies.len());
        let expected_curvature: f64 = changes
            .zip(&self.energies)
            .map(|(change, energy)| energy * compute_sum_of_squares(change))
            .sum();
        let actual_curvature = 2.0 * (increase - slope);
        if actual_curvature > 0.0 && expected_curvature > 0.0 {
            self.step = (expected_curvature / actual_curvature)
                .clamp(self.step / MAX_STEP_REDUCTION, MAX_STEP);
        }
    }
}
