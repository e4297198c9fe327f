//! Batch OMP for one signal, from its correlations and the Gram matrix alone (Rubinstein,
//! Zibulevsky and Elad, 2008).
//!
//! Each selected atom is orthogonalized against the earlier ones, and only the correlations of its
//! orthogonal component with all atoms are stored. One pass then subtracts its projection from the
//! signal's correlations and finds the next atom. The components are not normalized, so the support's
//! Gram matrix is factorized as `L D Lᴴ`, without square roots. Complex values are interleaved in
//! the vectors.

use crate::scalar::{add_product, compute_modulus, count_parts};
use crate::support::memory::{Aligned, CACHE_LINE};
use crate::support::simd::Lanes;
use crate::tensor::Tensor;
use crate::{Complex, Real, Result, Scalar};

/// The number of SIMD vectors that stay in registers during orthogonalization. Eight independent
/// sums hide the latency of two fused multiply-add units.
const GROUP_LEN: usize = 8;

/// The number of SIMD vectors that share one comparison of the running argmax.
const ARG_MAX_GROUP_LEN: usize = 4;

/// The number of signals whose pursuits are interleaved. Selecting an atom is a long dependency
/// chain, and the processor overlaps the chains of different signals.
pub(super) const INTERLEAVED_SIGNALS: usize = 3;

/// The smallest Cholesky pivot that is trusted, in units of √ε. A pivot has an absolute error of
/// a few ε, so the coefficients then keep about half of their digits.
const MIN_PIVOT: f64 = 4.0;

/// The smallest correlation of a selected atom that is trusted, in units of its error bound.
const MIN_CORRELATION_TO_ERROR: f64 = 32.0;

/// A Cholesky pivot up to this multiple of the rounding bound means a linearly dependent atom.
const DEPENDENT_PIVOT: f64 = 4.0;

/// The minimum of [`compute_rounding_bound`], in machine epsilons.
const MIN_ROUNDING_EPSILONS: f64 = 8.0;

/// The classification of a code by Batch OMP's error bounds.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    /// The pursuit stopped where it would in exact arithmetic, with a squared residual norm of at
    /// most `max_energy`.
    Accepted { max_energy: f64 },
    /// All selected atoms are needed, but only an explicit residual can show that they meet the
    /// limit.
    Unverified,
    /// Rounding errors may have affected the support or its size.
    Rejected,
}

/// The transposed Gram matrix of the normalized atoms, with rows padded to a multiple of `GROUP_LEN` vectors.
pub(crate) struct Gram<T: Scalar> {
    rows: Aligned<T>,
    stride: usize,
    /// Zero for a zero atom, which is therefore never selected.
    inverse_norms: Vec<T::Real>,
    /// The atom index of each real number in a row, as a float so that SIMD lanes can hold it.
    atom_indices: Aligned<T::Real>,
}

/// The state of Batch OMP for one signal. It holds the code until the next signal is started.
pub(super) struct Pursuit<T: Scalar> {
    correlations: Aligned<T>,
    /// The correlations of each selected atom's orthogonal component with all atoms, as
    /// `[groups, max_atoms]` groups of vectors.
    orthogonal: Aligned<T>,
    /// The strictly lower triangle of `L`, `[max_atoms, max_atoms]`.
    cholesky: Vec<T>,
    /// The reciprocals of the diagonal of `D`.
    inverse_pivots: Vec<T::Real>,
    max_atoms: usize,
    needs_atom: bool,
    /// The atom with the largest absolute correlation with the residual.
    next_atom: usize,
    signal_energy: T::Real,
    /// `signal_energy` minus the squared projections, so its error is relative to `signal_energy`.
    residual_energy: T::Real,
    /// The decrease of `residual_energy` by the last selected atom.
    last_decrease: T::Real,
    /// The square of the residual limit.
    limit_energy: T::Real,
    /// At this `residual_energy` the limit may have been met.
    stop_energy: T::Real,
    /// The relative error of an inner product with the signal.
    rounding_bound: T::Real,
    /// A correlation up to this magnitude is rounding error.
    correlation_floor: T::Real,
    /// The smallest pivot and absolute correlation of any selected atom.
    min_pivot: T::Real,
    min_correlation: T::Real,
    pub(super) code: Vec<(usize, T)>,
}

impl<R: Real, T: Scalar<Real = R>> Gram<T> {
    pub(super) fn new(gram: &Tensor<T, 2>) -> Result<Self> {
        let atom_count = gram.shape()[0];
        let stride = atom_count.next_multiple_of(GROUP_LEN * CACHE_LINE / size_of::<T>());
        let compute_inverse_norm = |squared_norm: R| {
            if squared_norm.is_normal() { squared_norm.sqrt().recip() } else { R::zero() }
        };
        let inverse_norms: Vec<R> = (0..atom_count)
            .map(|atom| compute_inverse_norm(gram[[atom, atom]].to_complex().re))
            .collect();
        let mut rows = Aligned::zeroed(&[atom_count, stride])?;
        for ((row, original), &row_scale) in
            rows.chunks_mut(stride).zip(gram.as_slice().chunks(atom_count)).zip(&inverse_norms)
        {
            for ((value, &original), &column_scale) in
                row.iter_mut().zip(original).zip(&inverse_norms)
            {
                *value = original.conjugate() * row_scale * column_scale;
            }
        }
        let mut atom_indices = Aligned::zeroed(&[stride, count_parts::<T>()])?;
        atom_indices
            .iter_mut()
            .enumerate()
            .for_each(|(part, index)| *index = R::from_double((part / count_parts::<T>()) as f64));
        Ok(Self { rows, stride, inverse_norms, atom_indices })
    }

    /// Allocates the state for selecting up to `max_atoms` atoms.
    pub(super) fn create_pursuit(&self, max_atoms: usize) -> Result<Pursuit<T>> {
        Ok(Pursuit {
            correlations: Aligned::zeroed(&[self.stride])?,
            orthogonal: Aligned::zeroed(&[max_atoms, self.stride])?,
            cholesky: crate::support::memory::zeroed(&[max_atoms, max_atoms])?,
            inverse_pivots: vec![R::zero(); max_atoms],
            max_atoms,
            needs_atom: false,
            next_atom: 0,
            last_decrease: R::zero(),
            signal_energy: R::zero(),
            residual_energy: R::zero(),
            limit_energy: R::zero(),
            stop_energy: R::zero(),
            rounding_bound: R::zero(),
            correlation_floor: R::zero(),
            min_pivot: R::zero(),
            min_correlation: R::zero(),
            code: Vec::with_capacity(max_atoms),
        })
    }
}

/// Selects the atoms of up to [`INTERLEAVED_SIGNALS`] pursuits. Call it between `start_signal` and
/// `solve_coefficients`.
#[inline(always)]
pub(super) fn run_pursuits<T: Scalar, L: Lanes<T::Real>>(
    lanes: L,
    gram: &Gram<T>,
    pursuits: &mut [Pursuit<T>],
) {
    let mut arg_maxes = [ArgMax::<T, L>::new(lanes); INTERLEAVED_SIGNALS];
    // Each phase has a loop of its own, so that the signals' dependency chains are adjacent.
    loop {
        let mut is_any_active = false;
        for pursuit in pursuits.iter_mut() {
            pursuit.needs_atom = pursuit.needs_atom && pursuit.select_atom::<L>();
            is_any_active |= pursuit.needs_atom;
        }
        if !is_any_active {
            return;
        }
        for (pursuit, arg_max) in pursuits.iter_mut().zip(&mut arg_maxes) {
            if pursuit.needs_atom {
                *arg_max = pursuit.update_correlations(lanes, gram);
            }
        }
        let mut first_indices = [0; INTERLEAVED_SIGNALS];
        for (first_index, arg_max) in first_indices.iter_mut().zip(&arg_maxes) {
            *first_index = arg_max.find_first_candidate();
        }
        for (pursuit, first_index) in pursuits.iter_mut().zip(first_indices) {
            pursuit.next_atom = select_candidate::<T, L>(&pursuit.correlations, first_index);
        }
    }
}

/// Returns a probabilistic bound on the relative error of a sum of `term_count` terms, or of 64
/// terms if that is more.
#[inline(always)]
pub(super) fn compute_rounding_bound<T: Real>(term_count: usize) -> T {
    T::from_double((term_count as f64).sqrt().max(MIN_ROUNDING_EPSILONS)) * T::epsilon()
}

impl<R: Real, T: Scalar<Real = R>> Pursuit<T> {
    /// Resets the state for a signal of squared norm `energy`. `limit_energy` is the squared
    /// residual limit.
    #[inline(always)]
    pub(super) fn start_signal<L: Lanes<R>>(
        &mut self,
        lanes: L,
        gram: &Gram<T>,
        correlations: &[T],
        energy: R,
        limit_energy: R,
        rounding_bound: R,
    ) {
        for ((value, &original), &scale) in
            self.correlations.iter_mut().zip(correlations).zip(&gram.inverse_norms)
        {
            *value = original * scale;
        }
        self.signal_energy = energy;
        self.residual_energy = energy;
        self.last_decrease = R::zero();
        self.needs_atom = true;
        self.limit_energy = limit_energy;
        self.stop_energy = match limit_energy > R::zero() {
            true => limit_energy + rounding_bound * (energy + energy),
            false => R::neg_infinity(),
        };
        self.rounding_bound = rounding_bound;
        self.correlation_floor = energy.sqrt() * rounding_bound;
        self.min_pivot = R::one();
        self.min_correlation = R::infinity();
        let mut arg_max = ArgMax::<T, L>::new(lanes);
        for (group, atom_indices) in
            as_groups::<T, L>(&self.correlations).iter().zip(as_groups::<R, L>(&gram.atom_indices))
        {
            arg_max.update_maximum(group, atom_indices);
        }
        self.next_atom =
            select_candidate::<T, L>(&self.correlations, arg_max.find_first_candidate());
        self.code.clear();
    }

    /// Adds `next_atom` to the code unless it is negligible or dependent. Returns true if another
    /// atom is needed.
    #[inline(always)]
    fn select_atom<L: Lanes<R>>(&mut self) -> bool {
        let atom = self.next_atom;
        let position = self.code.len();
        let correlation = self.correlations[atom];
        let group_len = GROUP_LEN * L::WIDTH / count_parts::<T>();
        let components =
            &as_groups::<T, L>(&self.orthogonal)[atom / group_len * self.max_atoms..][..position];
        let row = &mut self.cholesky[position * self.max_atoms..][..position];
        let mut pivot = R::one();
        for ((overlap, component), &inverse_pivot) in
            row.iter_mut().zip(components).zip(&self.inverse_pivots)
        {
            let product = bytemuck::cast_slice::<_, T>(component)[atom % group_len];
            *overlap = product.conjugate() * inverse_pivot;
            pivot -= (*overlap * product).to_complex().re;
        }
        // Stop if the residual is rounding error, or the atom is in the span of the support.
        let modulus = compute_modulus(correlation);
        if modulus <= self.correlation_floor
            || pivot <= R::from_double(DEPENDENT_PIVOT) * self.rounding_bound
        {
            return false;
        }
        let inverse_pivot = pivot.recip();
        self.inverse_pivots[position] = inverse_pivot;
        let weight = correlation * inverse_pivot;
        self.code.push((atom, weight));
        self.min_pivot = self.min_pivot.min(pivot);
        self.min_correlation = self.min_correlation.min(modulus);
        self.last_decrease = (weight * correlation.conjugate()).to_complex().re;
        self.residual_energy -= self.last_decrease;
        self.residual_energy > self.stop_energy && position + 1 < self.max_atoms
    }

    /// Subtracts the projection on the last selected atom from the correlations, and finds the
    /// largest remaining one.
    #[inline(always)]
    fn update_correlations<L: Lanes<R>>(&mut self, lanes: L, gram: &Gram<T>) -> ArgMax<T, L> {
        let position = self.code.len() - 1;
        let (atom, weight) = self.code[position];
        let overlaps = &self.cholesky[position * self.max_atoms..][..position];
        let weight = splat_scalar(lanes, -weight);
        let orthogonal = as_groups_mut::<T, L>(&mut self.orthogonal);
        let row = as_groups::<T, L>(&gram.rows[atom * gram.stride..][..gram.stride]);
        let correlations = as_groups_mut::<T, L>(&mut self.correlations)
            .iter_mut()
            .zip(as_groups::<R, L>(&gram.atom_indices));
        let mut arg_max = ArgMax::<T, L>::new(lanes);
        for (index, (&(mut component), (correlations, atom_indices))) in
            row.iter().zip(correlations).enumerate()
        {
            let components = &mut orthogonal[index * self.max_atoms..][..=position];
            for (&overlap, earlier) in overlaps.iter().zip(&components[..position]) {
                let overlap = splat_scalar(lanes, -overlap);
                for vector in 0..GROUP_LEN {
                    component[vector] =
                        add_product::<T, L>(lanes, overlap, earlier[vector], component[vector]);
                }
            }
            // A local copy stays in registers, where `correlations` would be loaded again.
            let mut updated = *correlations;
            for vector in 0..GROUP_LEN {
                components[position][vector] = component[vector];
                updated[vector] =
                    add_product::<T, L>(lanes, weight, component[vector], updated[vector]);
                correlations[vector] = updated[vector];
            }
            arg_max.update_maximum(&updated, atom_indices);
        }
        arg_max
    }

    /// Converts the weights of the orthogonal components to coefficients of the unnormalized
    /// atoms by back substitution, and classifies the code.
    #[inline(always)]
    pub(super) fn solve_coefficients(&mut self, gram: &Gram<T>) -> Verdict {
        // Rounding errors grow with the coefficients, which cancel if the support is ill-conditioned.
        let mut error_scale = self.signal_energy;
        for last in (0..self.code.len()).rev() {
            let row = &self.cholesky[last * self.max_atoms..][..last];
            let (atom, coefficient) = self.code[last];
            for ((_, weight), &overlap) in self.code[..last].iter_mut().zip(row) {
                *weight -= overlap * coefficient;
            }
            self.code[last].1 = coefficient * gram.inverse_norms[atom];
            error_scale += coefficient.modulus_squared();
        }

        let energy_error = self.rounding_bound * error_scale;
        let min_correlation = R::from_double(MIN_CORRELATION_TO_ERROR) * self.rounding_bound;
        let is_well_conditioned = self.min_pivot >= R::from_double(MIN_PIVOT) * R::epsilon().sqrt()
            && self.min_correlation.powi(2) >= min_correlation.powi(2) * error_scale;
        let has_limit = self.limit_energy > R::zero();
        let min_energy = self.residual_energy - energy_error;
        let max_energy = self.residual_energy + energy_error;
        let is_last_atom_needed = !has_limit || min_energy + self.last_decrease > self.limit_energy;
        let is_at_atom_limit =
            self.code.len() == self.max_atoms && (!has_limit || min_energy > self.limit_energy);
        if !(is_well_conditioned && is_last_atom_needed) {
            Verdict::Rejected
        } else if is_at_atom_limit || (has_limit && max_energy <= self.limit_energy) {
            Verdict::Accepted { max_energy: max_energy.to_double() }
        } else {
            Verdict::Unverified
        }
    }
}

/// A running argmax: for each lane, the largest absolute value so far, and the index of that lane's
/// first atom in the group that contained it.
#[derive(Clone, Copy)]
// Vector types have only the alignment of their lanes, and a store across cache lines is slow.
#[repr(align(64))]
struct ArgMax<T: Scalar, L: Lanes<T::Real>> {
    lanes: L,
    max_abs: L::Vector,
    atom_index: L::Vector,
}

impl<R: Real, T: Scalar<Real = R>, L: Lanes<R>> ArgMax<T, L> {
    #[inline(always)]
    fn new(lanes: L) -> Self {
        Self { lanes, max_abs: lanes.splat(R::zero()), atom_index: lanes.splat(R::zero()) }
    }

    #[inline(always)]
    fn update_maximum(
        &mut self,
        values: &[L::Vector; GROUP_LEN],
        atom_indices: &[L::Vector; GROUP_LEN],
    ) {
        let lanes = self.lanes;
        for (&[a, b, c, d], &first_index) in values
            .as_chunks::<ARG_MAX_GROUP_LEN>()
            .0
            .iter()
            .zip(atom_indices.iter().step_by(ARG_MAX_GROUP_LEN))
        {
            let max_abs = lanes.max(
                lanes.max(self.measure_lanes(a), self.measure_lanes(b)),
                lanes.max(self.measure_lanes(c), self.measure_lanes(d)),
            );
            self.atom_index =
                lanes.if_greater([max_abs, self.max_abs], [first_index, self.atom_index]);
            self.max_abs = lanes.max(max_abs, self.max_abs);
        }
    }

    /// Returns the absolute values, or for complex ones their squares in the real lanes.
    #[inline(always)]
    fn measure_lanes(&self, values: L::Vector) -> L::Vector {
        let lanes = self.lanes;
        if !T::IS_COMPLEX {
            return lanes.abs(values);
        }
        let signs = splat_scalar(lanes, Complex::new(R::one(), -R::one()));
        lanes.complex_mul_add(values, lanes.mul(values, signs), lanes.splat(R::zero()))
    }

    /// Returns the first of the [`ARG_MAX_GROUP_LEN`] indices, a vector apart, that can hold the
    /// largest absolute value.
    #[inline(always)]
    fn find_first_candidate(&self) -> usize {
        let lanes = self.lanes;
        let maximum = lanes.splat(lanes.reduce_max(self.max_abs));
        let negated_indices = lanes.sub(lanes.splat(R::zero()), self.atom_index);
        let lane_candidates = lanes
            .if_greater([maximum, self.max_abs], [lanes.splat(R::min_value()), negated_indices]);
        // Adding 2⁵² moves an integer into the low bits, with less latency than a saturating cast.
        let shifted_index = (1u64 << 52) as f64 - lanes.reduce_max(lane_candidates).to_double();
        shifted_index.to_bits() as u32 as usize
    }
}

/// Returns the index of the largest absolute value among the candidates from `first_index` on.
#[inline(always)]
fn select_candidate<T: Scalar, L: Lanes<T::Real>>(correlations: &[T], first_index: usize) -> usize {
    let width = L::WIDTH / count_parts::<T>();
    let measure_value =
        |value: T| if T::IS_COMPLEX { value.modulus_squared() } else { value.modulus() };
    let candidates = &correlations[first_index..][..=(ARG_MAX_GROUP_LEN - 1) * width];
    let mut best = (0, measure_value(candidates[0]));
    for vector in 1..ARG_MAX_GROUP_LEN {
        let candidate = (vector * width, measure_value(candidates[vector * width]));
        best = std::hint::select_unpredictable(candidate.1 > best.1, candidate, best);
    }
    first_index + best.0
}

/// Returns a vector that repeats `value`.
#[inline(always)]
fn splat_scalar<T: Scalar, L: Lanes<T::Real>>(lanes: L, value: T) -> L::Vector {
    let Complex { re, im } = value.to_complex();
    if T::IS_COMPLEX { lanes.zip(lanes.splat(re), lanes.splat(im))[0] } else { lanes.splat(re) }
}

#[inline(always)]
fn as_groups<T: Scalar, L: Lanes<T::Real>>(values: &[T]) -> &[[L::Vector; GROUP_LEN]] {
    bytemuck::cast_slice(values)
}

#[inline(always)]
fn as_groups_mut<T: Scalar, L: Lanes<T::Real>>(values: &mut [T]) -> &mut [[L::Vector; GROUP_LEN]] {
    bytemuck::cast_slice_mut(values)
}
