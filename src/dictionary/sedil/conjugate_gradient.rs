//! Riemannian conjugate gradients, with each atom on the unit sphere and the codes in Euclidean
//! space.

use rayon::prelude::*;

use super::objective::Objective;
use crate::support::fork_join::EraseJoins;
use crate::support::simd::{add_multiple, dot};
use crate::{Real, Result};

/// The fraction of the linearly predicted decrease that a step must achieve (Armijo condition).
const ARMIJO_FRACTION: f64 = 1e-4;

/// The maximum factor by which one line search trial changes the step size.
const MAX_STEP_RATIO: f64 = 4.0;

/// The number of line search trials after which any remaining decrease is rounding error.
const MAX_LINE_SEARCH_TRIALS: usize = 20;

/// The step size of the first line search trial.
const INITIAL_STEP_SIZE: f64 = 0.1;

/// The number of values in one parallel task.
const CHUNK_LEN: usize = 1 << 14;

pub(super) struct ConjugateGradient<'a, T> {
    objective: &'a Objective<T>,
    value: f64,
    /// The size of the last step, as a multiple of its direction.
    step_size: f64,
    /// The derivative along `direction`.
    slope: f64,
    point: Vec<T>,
    gradient: Vec<T>,
    direction: Vec<T>,
    trial: Vec<T>,
    trial_gradient: Vec<T>,
}

impl<'a, T: Real> ConjugateGradient<'a, T> {
    pub(super) fn new(objective: &'a Objective<T>, point: Vec<T>) -> Result<Self> {
        let mut gradient = objective.allocate_point()?;
        let mut direction = objective.allocate_point()?;
        let value = objective.compute_value(&point, &mut gradient, true);
        project_to_tangent(objective, &point, &mut gradient);
        add_multiple(&mut direction, -T::one(), &gradient);
        let [slope] = compute_inner_products([[&gradient, &direction]]);
        let trial = objective.allocate_point()?;
        let trial_gradient = objective.allocate_point()?;
        let step_size = INITIAL_STEP_SIZE;
        Ok(Self {
            objective,
            value,
            step_size,
            slope,
            point,
            gradient,
            direction,
            trial,
            trial_gradient,
        })
    }

    pub(super) fn point(&self) -> &[T] {
        &self.point
    }

    /// Takes one step. Returns the objective, and true if the line search found no decrease.
    pub(super) fn take_step(&mut self) -> (f64, bool) {
        let Some(value) = self.search_line() else { return (self.value, true) };
        project_to_tangent(self.objective, &self.trial, &mut self.trial_gradient);
        for tangent in [&mut self.gradient, &mut self.direction] {
            transport_tangent(self.objective, [&self.point, &self.trial], tangent);
        }
        let old_gradient = &self.gradient[..];
        let new_gradient = &self.trial_gradient[..];
        let direction = &self.direction[..];
        let [squared_norm, gradient_product, new_slope] = compute_inner_products([
            [new_gradient, new_gradient],
            [new_gradient, old_gradient],
            [new_gradient, direction],
        ]);
        // `beta` is the minimum of the Hestenes-Stiefel and Dai-Yuan parameters, or 0 if that is
        // negative or does not give a descent direction.
        let beta = squared_norm.min(squared_norm - gradient_product) / (new_slope - self.slope);
        let beta = if beta > 0.0 && beta * new_slope < squared_norm { beta } else { 0.0 };
        let direction_weight = T::from_double(beta);
        update_elements(
            &mut self.direction,
            [new_gradient, new_gradient],
            |old_gradient, [new_gradient, _]| direction_weight * old_gradient - new_gradient,
        );
        self.value = value;
        self.slope = beta * new_slope - squared_norm;
        std::mem::swap(&mut self.point, &mut self.trial);
        std::mem::swap(&mut self.gradient, &mut self.trial_gradient);
        (value, false)
    }

    /// Stores a point that satisfies the Armijo condition in `trial`, and returns its objective.
    /// Each step size is found by quadratic interpolation of the previous trial.
    fn search_line(&mut self) -> Option<f64> {
        for attempt in 0..MAX_LINE_SEARCH_TRIALS {
            self.compute_trial_point();
            let value =
                self.objective.compute_value(&self.trial, &mut self.trial_gradient, attempt > 0);
            let predicted_decrease = -self.slope * self.step_size;
            if attempt > 0 && value < self.value - ARMIJO_FRACTION * predicted_decrease {
                return Some(value);
            }
            let step_ratio =
                0.5 * predicted_decrease / (value - self.value + predicted_decrease).max(0.0);
            self.step_size *= if step_ratio.is_nan() {
                1.0 / MAX_STEP_RATIO
            } else {
                step_ratio.clamp(1.0 / MAX_STEP_RATIO, MAX_STEP_RATIO)
            };
        }
        None
    }

    /// Sets `trial` to the point at `step_size` on the geodesic from `point` along `direction`.
    fn compute_trial_point(&mut self) {
        let objective = self.objective;
        let step_size = T::from_double(self.step_size);
        update_elements(
            &mut self.trial,
            [&self.point, &self.direction],
            |_, [origin, direction]| origin + step_size * direction,
        );
        for_each_atom(
            objective,
            [&self.point, &self.direction],
            &mut self.trial,
            &|[atom, direction], endpoint| {
                let direction_norm = dot(direction, direction).sqrt().max(T::min_positive_value());
                let (sine, cosine) = (direction_norm * step_size).sin_cos();
                endpoint.fill(T::zero());
                add_multiple(endpoint, cosine, atom);
                add_multiple(endpoint, sine / direction_norm, direction);
                // Renormalize, so that rounding errors do not accumulate over the steps.
                let norm = dot(endpoint, endpoint).sqrt();
                endpoint.iter_mut().for_each(|value| *value /= norm);
            },
        );
    }
}

/// Projects `vector` onto the tangent space of the spheres at `point`.
fn project_to_tangent<T: Real>(objective: &Objective<T>, point: &[T], vector: &mut [T]) {
    for_each_atom(objective, [point, point], vector, &|[atom, _], vector| {
        add_multiple(vector, -dot(atom, vector), atom);
    });
}

/// Parallel-transports `tangent` along the geodesic between `endpoints`.
fn transport_tangent<T: Real>(objective: &Objective<T>, endpoints: [&[T]; 2], tangent: &mut [T]) {
    for_each_atom(objective, endpoints, tangent, &|[from, to], tangent| {
        let correction = -dot(to, tangent) / (T::one() + dot(from, to)).max(T::epsilon());
        add_multiple(tangent, correction, from);
        add_multiple(tangent, correction, to);
    });
}

type AtomOperation<'a, T> = &'a dyn Fn([&[T]; 2], &mut [T]);

/// Calls `operation` for each atom, with that atom's range of `sources` and of `target`.
fn for_each_atom<T: Real>(
    objective: &Objective<T>,
    sources: [&[T]; 2],
    target: &mut [T],
    operation: AtomOperation<T>,
) {
    let mut start = 0;
    for (atom_len, atom_count) in objective.modes {
        for _ in 0..atom_count {
            operation(
                sources.map(|source| &source[start..][..atom_len]),
                &mut target[start..][..atom_len],
            );
            start += atom_len;
        }
    }
}

/// Sets each element of `target` to `operation` of itself and the elements of `sources`, in
/// parallel.
fn update_elements<T: Real>(
    target: &mut [T],
    sources: [&[T]; 2],
    operation: impl Fn(T, [T; 2]) -> T + Sync,
) {
    target.par_chunks_mut(CHUNK_LEN).enumerate().erase_joins().for_each(|(chunk, target)| {
        let [first, second] = sources.map(|source| &source[chunk * CHUNK_LEN..]);
        for ((value, &first), &second) in target.iter_mut().zip(first).zip(second) {
            *value = operation(*value, [first, second]);
        }
    });
}

/// Computes the inner products of `pairs` in one pass over memory.
fn compute_inner_products<T: Real, const N: usize>(pairs: [[&[T]; 2]; N]) -> [f64; N] {
    let length = pairs[0][0].len();
    let chunk_sums = (0..length.div_ceil(CHUNK_LEN)).into_par_iter().erase_joins().map(|chunk| {
        let range = chunk * CHUNK_LEN..length.min((chunk + 1) * CHUNK_LEN);
        pairs.map(|[left, right]| dot(&left[range.clone()], &right[range.clone()]))
    });
    let chunk_sums: Vec<_> = chunk_sums.collect();
    std::array::from_fn(|pair| chunk_sums.iter().map(|sums| sums[pair].to_double()).sum())
}
