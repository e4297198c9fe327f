//! Filters in the packed and spectral forms that the solver uses, and one round of coordinate
//! descent with them.

use super::block::{Block, Code, SweepParameters};
use super::geometry::Geometry;
use super::indexing::BroadcastIndexer;
use super::kernel::Placement;
use super::partition::Subproblem;
use super::search::{CandidateSearch, KktThresholds, SearchWorkspace};
use super::signal_state::{CodeEntry, Continuation, SignalState};
use crate::convolutional::solvers::complex::count_parts;
use crate::convolutional::solvers::prior::Prior;
use crate::solver::{Evaluation, Momentum};
use crate::support::buffer_pool::PerThread;
use crate::support::memory::Aligned;
use crate::tensor::compute_sum_of_squares;
use crate::{Real, Result};

/// Unit-norm filters, with the regularization weights of their codes.
pub(super) struct PreparedFilters<'a, T> {
    pub(super) geometry: Geometry<T>,
    prior: Prior<'a, T>,
    /// The filters' norms before normalization.
    norms: Vec<T>,
    /// The current stage of a robust loss. `thresholds` and `ridge` include its factor.
    pub(super) continuation: Option<Continuation>,
    /// For each filter, the soft threshold of a code of weight 1.
    thresholds: Vec<T>,
    ridge: T,
    /// The squared norm of each filter. It is 1 unless the filters are blurred.
    curvatures: Vec<T>,
    inverse_squares: Vec<T>,
    weights: Option<(BroadcastIndexer, &'a [T])>,
    bank: Aligned<T>,
    squares: Aligned<T>,
    search: CandidateSearch<T>,
    workspaces: PerThread<SearchWorkspace<T>>,
}

/// Which of the zero codes that violate the KKT conditions are added to the working set.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkingSetPolicy {
    None,
    /// The local maxima of the violation.
    LocalMaxima,
    All,
}

/// The options of one sweep over a signal's codes.
#[derive(Clone, Copy)]
pub(super) struct SweepOptions<'a, T> {
    /// Applies only if `is_first`, which marks the first sweep of a round.
    pub(super) policy: WorkingSetPolicy,
    pub(super) is_first: bool,
    /// Whether to remove the codes that were zero in two consecutive sweeps.
    pub(super) should_prune: bool,
    pub(super) momentum: f64,
    pub(super) group_ridges: Option<&'a [T]>,
}

impl<'a, T: Real> PreparedFilters<'a, T> {
    /// Allocates filters whose norms before normalization were `norms`. They are zero until
    /// [`set_values`](Self::set_values) is called.
    pub(super) fn new(
        geometry: Geometry<T>,
        prior: Prior<'a, T>,
        norms: &[T],
        continuation: Option<Continuation>,
    ) -> Result<Self> {
        let Geometry { layout, packed_layout, .. } = &geometry;
        let attach_indexer =
            |(shape, values)| Result::<_>::Ok((BroadcastIndexer::new(layout, shape)?, values));
        let weights = prior.weights.map(attach_indexer);
        let search = CandidateSearch::new(layout, norms.len())?;
        let mut filters = Self {
            prior,
            norms: norms.to_vec(),
            continuation: None,
            thresholds: Vec::new(),
            ridge: T::zero(),
            curvatures: vec![T::one(); norms.len()],
            inverse_squares: divide_by_norms(1.0, norms, 2),
            weights: weights.transpose()?,
            bank: packed_layout.allocate_bank(norms.len())?,
            squares: packed_layout.allocate_bank(norms.len())?,
            workspaces: PerThread::new(|| search.allocate_workspace(layout))?,
            search,
            geometry,
        };
        filters.set_continuation(continuation);
        Ok(filters)
    }

    fn set_continuation(&mut self, continuation: Option<Continuation>) {
        self.continuation = continuation;
        let factor = self.objective_factor();
        self.thresholds = divide_by_norms(factor * self.prior.lambda, &self.norms, 1);
        self.ridge = T::from_double(factor * self.prior.ridge);
    }

    /// The factor on the objectives that [`run_round`](Self::run_round) returns.
    pub(super) fn objective_factor(&self) -> f64 {
        self.continuation.map_or(1.0, |continuation| continuation.objective_factor())
    }

    /// Whether rounds now minimize the objective itself, and not a smoother one.
    pub(super) fn is_final_stage(&self) -> bool {
        self.continuation.is_none_or(|continuation| continuation.is_final())
    }

    pub(super) fn advance_stage(&mut self) {
        self.set_continuation(self.continuation.map(Continuation::to_next));
    }

    /// [`set_values`](Self::set_values) for filters whose norms are not 1.
    pub(super) fn set_blurred_values(&mut self, arranged: &[T]) {
        self.set_values(arranged);
        let filters = arranged.chunks(self.geometry.layout.filter_len());
        for (curvature, filter) in self.curvatures.iter_mut().zip(filters) {
            *curvature = T::from_double(compute_sum_of_squares(filter)).max(T::epsilon());
        }
    }

    pub(super) fn set_values(&mut self, arranged: &[T]) {
        self.geometry.packed_layout.pack(arranged, &mut self.bank);
        self.squares
            .iter_mut()
            .zip(self.bank.iter())
            .for_each(|(square, &value)| *square = value * value);
        self.search.set_filters(&self.geometry.layout, arranged);
    }

    /// The subproblem of all channels of `signal`.
    pub(super) fn select_signal(&self, signal: usize) -> Subproblem {
        Subproblem { signal, filter_range: 0..self.thresholds.len() }
    }

    /// Warm-starts a `state` that has no codes from `codes`.
    pub(super) fn warm_start(
        &self,
        state: &mut SignalState<T>,
        codes: impl Iterator<Item = CodeEntry<T>>,
    ) {
        state.insert_codes(&self.geometry.layout, codes);
        self.subtract_codes(state);
    }

    /// Subtracts the reconstruction from a `state` whose residual equals its signal.
    pub(super) fn subtract_codes(&self, state: &mut SignalState<T>) {
        // `scatter` adds the reconstruction, so the residual is negated before and after it.
        state.residual.iter_mut().for_each(|value| *value = -*value);
        self.geometry.scatter(state, &self.bank);
        state.residual.iter_mut().for_each(|value| *value = -*value);
    }

    /// Extends the working set, then runs `sweep_count` sweeps, continuing `momentum`.
    pub(super) fn run_round(
        &self,
        state: &mut SignalState<T>,
        subproblem: &Subproblem,
        sweep_count: usize,
        policy: WorkingSetPolicy,
        momentum: &mut Momentum,
    ) -> Evaluation {
        if let Some(continuation) = self.continuation {
            state.start_robust_round(continuation);
            momentum.reset_objective();
        }
        let mut run_sweep = |is_first, momentum| {
            let should_prune = policy != WorkingSetPolicy::None;
            self.sweep(
                state,
                subproblem,
                SweepOptions { policy, is_first, should_prune, momentum, group_ridges: None },
            )
        };
        let mut evaluation = (0..sweep_count).fold(Evaluation::default(), |_, sweep_index| {
            let evaluation = run_sweep(sweep_index == 0, momentum.value());
            if !momentum.record(evaluation.objective) {
                return evaluation;
            }
            // Increases can amplify each other, so a momentum of −1 reverts this one. The step from
            // the increase is then not extrapolated either.
            momentum.force_restart();
            let evaluation = run_sweep(false, -1.0);
            momentum.record(evaluation.objective);
            evaluation
        });
        if self.continuation.is_some() {
            evaluation.objective -= state.compute_fidelity();
            state.recompute_residual(|state| self.subtract_codes(state));
            let loss = state.evaluate_loss();
            evaluation.objective += loss.value;
            evaluation.kkt.first_order_gap += loss.gap;
        }
        evaluation
    }

    /// Runs one coordinate descent sweep. The returned objective excludes the group penalty.
    pub(super) fn sweep(
        &self,
        state: &mut SignalState<T>,
        subproblem: &Subproblem,
        options: SweepOptions<'_, T>,
    ) -> Evaluation {
        let Geometry { packed_layout, windows, .. } = &self.geometry;
        let parameters = SweepParameters {
            bank: &self.bank,
            ridge: self.ridge,
            group_ridges: options.group_ridges,
            inverse_squares: &self.inverse_squares,
            non_negative: self.prior.non_negative,
            is_complex: self.prior.is_complex,
        };
        let momentum = T::from_double(options.momentum);
        state.extrapolate(momentum);
        let penalty = state.update_blocks(windows, |block, window| {
            block.extrapolate(momentum);
            if options.is_first {
                self.extend_working_set(block, subproblem, window, options.policy);
                self.prepare_codes(block, subproblem.signal);
            }
            let penalty = block.sweep(packed_layout, &parameters, window);
            if options.should_prune {
                block.prune(parameters.is_complex);
            }
            penalty
        });
        state.clip_residual();
        Evaluation { objective: state.compute_fidelity() + penalty.objective, ..penalty }
    }

    /// Returns a function from a filter and a position in `block` to its weight, or `None` if all
    /// weights are 1.
    fn make_weight_lookup(
        &self,
        block: &Block<T>,
        signal: usize,
    ) -> Option<impl Fn(usize, usize) -> T + use<'_, T>> {
        let shift = usize::from(self.prior.is_complex);
        self.weights.as_ref().map(|&(ref indexer, values)| {
            let compute_offset = indexer.bind_block(signal, &block.origin);
            // The weight is unused past the last filter, and at positions that the block does not
            // own.
            move |filter, position| {
                values.get(compute_offset(filter >> shift, position)).copied().unwrap_or(T::one())
            }
        })
    }

    /// Appends the candidates that `policy` selects to the block's codes, with value zero.
    pub(super) fn extend_working_set(
        &self,
        block: &mut Block<T>,
        subproblem: &Subproblem,
        window: &mut [T],
        policy: WorkingSetPolicy,
    ) {
        let find_candidates = match policy {
            WorkingSetPolicy::None => return,
            WorkingSetPolicy::LocalMaxima => CandidateSearch::find_local_maxima,
            WorkingSetPolicy::All => CandidateSearch::find_all,
        };
        let &Subproblem { signal, ref filter_range } = subproblem;
        let varies_by_filter =
            self.weights.as_ref().is_some_and(|(indexer, _)| indexer.filter_stride > 0);
        let write_weights = self.make_weight_lookup(block, signal).map(|get_weight| {
            move |pair: usize, row: &mut [[T; 2]]| {
                if pair == filter_range.start / 2 || varies_by_filter {
                    (0..).zip(row).for_each(|(position, pair_weights)| {
                        *pair_weights =
                            [get_weight(2 * pair, position), get_weight(2 * pair + 1, position)]
                    });
                }
            }
        });
        let thresholds = &self.thresholds;
        let write_weights = write_weights.as_ref().map(|write_weights| write_weights as _);
        block.clear_margins(window);
        let kkt_thresholds = KktThresholds {
            codes: &block.codes,
            thresholds,
            filter_range: filter_range.clone(),
            write_weights,
            non_negative: self.prior.non_negative,
            is_complex: self.prior.is_complex,
        };
        let mut candidates = Vec::new();
        let add_candidate = &mut |placement: Placement, kkt_violation: T| {
            // The first and the last pair may hold a filter from outside the range.
            if filter_range.contains(&(placement.filter as usize)) {
                for part in 0..count_parts(self.prior.is_complex) as u32 {
                    let filter = placement.filter + part;
                    let mut code = Code::new(Placement { filter, ..placement }, T::zero());
                    code.group_subgradient = kkt_violation;
                    candidates.push(code);
                }
            }
        };
        let layout = &self.geometry.layout;
        self.workspaces.with(|workspace| {
            find_candidates(
                &self.search,
                layout,
                &block.size,
                window,
                &kkt_thresholds,
                workspace,
                add_candidate,
            )
        });
        block.codes.append(&mut candidates);
    }

    /// Sorts the block's codes, and computes the threshold and curvature of each.
    fn prepare_codes(&self, block: &mut Block<T>, signal: usize) {
        block.sort_codes(self.prior.is_complex);
        let get_weight = self.make_weight_lookup(block, signal);
        for code in &mut block.codes {
            let filter = code.placement.filter as usize;
            let position = code.placement.position as usize;
            let weight =
                get_weight.as_ref().map_or(T::one(), |get_weight| get_weight(filter, position));
            code.threshold = (self.thresholds[filter] * weight).min(T::max_value());
            code.curvature = self.curvatures[filter];
        }
        block.compute_curvatures(&self.geometry.packed_layout, &self.squares);
    }
}

fn divide_by_norms<T: Real>(weight: f64, norms: &[T], power: i32) -> Vec<T> {
    let divide = |norm: &T| T::from_double(weight / norm.to_double().powi(power));
    norms.iter().map(|norm| divide(norm).min(T::max_value())).collect()
}
