//! The alternating direction method of multipliers, for `minimize f(x) + g(z)` with `x = z`
//! (Boyd et al., 2011).

use crate::scalar::to_complex_f64;
use crate::support::simd::auto_vectorize;
use crate::tensor::Tensor;
use crate::{Real, Result, Scalar};

/// A problem as its two proximal maps: each gives the minimizer of its term plus
/// `penalty / 2 * ‖· − point‖²`.
pub(crate) trait Splitting<T: Real, const N: usize> {
    /// The proximal map of the data term `f`.
    fn apply_data_prox(&mut self, point: Tensor<T, N>, penalty: f64) -> Result<Tensor<T, N>>;

    /// The proximal map of the regularizer `g`.
    fn apply_regularizer_prox(&mut self, point: Tensor<T, N>, penalty: f64)
    -> Result<Tensor<T, N>>;
}

/// The penalty ρ, which each step multiplies by `1 + growth` until it is `max`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PenaltySchedule {
    pub(crate) value: f64,
    pub(crate) growth: f64,
    pub(crate) max: f64,
}

/// The state between steps. Keeping it for a changed problem is a warm start.
pub(crate) struct Admm<T, const N: usize> {
    /// `z`, which satisfies the regularizer's constraints exactly.
    pub(crate) solution: Tensor<T, N>,
    /// The scaled dual variable: the multiplier divided by the penalty.
    dual: Tensor<T, N>,
    penalty: PenaltySchedule,
}

impl<T: Real, const N: usize> Admm<T, N> {
    pub(crate) fn new(start: Tensor<T, N>, penalty: PenaltySchedule) -> Result<Self> {
        Ok(Self { dual: Tensor::try_zeros(start.shape())?, solution: start, penalty })
    }

    /// Changes the penalty, and keeps the multiplier.
    pub(crate) fn set_penalty(&mut self, penalty: PenaltySchedule) {
        if penalty.value != self.penalty.value {
            self.dual *= T::from_double(self.penalty.value / penalty.value);
        }
        self.penalty = penalty;
    }

    /// Takes one step, and returns the primal residual `‖x − z‖`.
    pub(crate) fn step(&mut self, problem: &mut impl Splitting<T, N>) -> Result<f64> {
        let PenaltySchedule { value, growth, max } = self.penalty;
        let fitted = problem.apply_data_prox(&self.solution - &self.dual, value)?;
        self.solution = problem.apply_regularizer_prox(&fitted + &self.dual, value)?;
        let primal_residual = fitted - &self.solution;
        self.dual += &primal_residual;
        self.set_penalty(PenaltySchedule { value: max.min(value * (1.0 + growth)), growth, max });
        Ok(primal_residual.norm().to_double())
    }
}

/// ADMM in Douglas-Rachford form, for a separable `f` where memory bandwidth dominates. Its only
/// state is the point `z + u`, where `u` is the scaled dual variable. The caller applies the
/// proximal map of `g` to that point, and the remaining updates take one pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EntrywiseAdmm {
    /// The reciprocal of the penalty, for both proximal maps of the next step.
    pub(crate) step_size: f64,
    /// The ratio of `step_size` to that of the last step.
    step_ratio: f64,
    relaxation: f64,
}

impl EntrywiseAdmm {
    /// The over-relaxation factor, which saves about a fifth of the steps.
    const RELAXATION: f64 = 1.4;

    /// For a point and a `z` that are zero.
    pub(crate) fn new(step_size: f64) -> Self {
        Self { step_size, step_ratio: 1.0, relaxation: 1.0 }
    }

    /// The argument of the proximal map of `f`.
    #[inline(always)]
    pub(crate) fn reflect_point<T: Scalar>(&self, point: T, solution: T) -> T {
        solution - (point - solution) * T::Real::from_double(self.step_ratio)
    }

    /// Updates a segment of `points`, and copies it to `solution`, which holds `z`. `apply_data_prox` is the
    /// proximal map of `f` and `cost` its value, given an entry and its datum. Returns the squared
    /// norms of `x − z` and of the scaled dual variable, and the cost of `z`.
    #[inline]
    pub(crate) fn step<T: Scalar>(
        &self,
        [points, solution]: [&mut [T]; 2],
        data: &[T],
        apply_data_prox: impl Fn(T, T) -> T,
        cost: impl Fn(T, T) -> T::Real,
    ) -> [f64; 3] {
        // Independent accumulators allow auto-vectorization.
        const LANE_COUNT: usize = 16;
        let method = *self;
        let square = |value: T| match to_complex_f64(value) {
            value if T::IS_COMPLEX => value.norm_sqr(),
            value => value.re * value.re,
        };
        let relaxation = T::Real::from_double(self.relaxation);
        auto_vectorize(
            #[inline(always)]
            move || {
                let mut sums = [[0.0; LANE_COUNT]; 3];
                let mut update_point = {
                    #[inline(always)]
                    |lane: usize, point: T, entry: T, datum: T| {
                        let reflected = method.reflect_point(point, entry);
                        let (primal_residual, dual) =
                            (apply_data_prox(reflected, datum) - entry, entry - reflected);
                        sums[0][lane] += square(primal_residual);
                        sums[1][lane] += square(dual);
                        sums[2][lane] += cost(entry, datum).to_double();
                        entry + dual + primal_residual * relaxation
                    }
                };
                let (blocks, remainder) = points.as_chunks_mut::<LANE_COUNT>();
                let remainder_start = blocks.len() * LANE_COUNT;
                let inputs = solution
                    .as_chunks::<LANE_COUNT>()
                    .0
                    .iter()
                    .zip(data.as_chunks::<LANE_COUNT>().0);
                for (points, (&entries, &data)) in blocks.iter_mut().zip(inputs) {
                    for lane in 0..LANE_COUNT {
                        points[lane] = update_point(lane, points[lane], entries[lane], data[lane]);
                    }
                }
                for (point, index) in remainder.iter_mut().zip(remainder_start..) {
                    *point = update_point(0, *point, solution[index], data[index]);
                }
                solution.copy_from_slice(points);
                sums.map(|sums| sums.iter().sum())
            },
        )
    }

    /// Sets the next penalty, from the norms that the last step found. Their ratio is the fraction by
    /// which the subgradients of `f` and `g` fail to cancel. A penalty that grows while that is
    /// above `max_ratio` would stall `z` before the optimum.
    pub(crate) fn update_step_size(&mut self, primal_residual: f64, dual: f64, max_ratio: f64) {
        self.step_ratio = if primal_residual < max_ratio * dual {
            (primal_residual / (max_ratio * dual)).max(0.5)
        } else {
            1.0
        };
        self.step_size *= self.step_ratio;
        self.relaxation = Self::RELAXATION;
    }
}
