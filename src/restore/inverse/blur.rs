//! The data term of a convolution whose result is known only in part.
//!
//! The unknown is larger than the image, so that no boundary condition is assumed (Almeida and
//! Figueiredo, 2013). With `H` the circular convolution on that domain and `r = y − H prior`, the
//! proximal map is `prior + Hᵀ (H Hᵀ + penalty)⁻¹ r`. Where `y` is unknown or has extra
//! noise, a correction `u` of some precision is subtracted from it. It minimizes
//! `penalty (r − u)ᵀ (H Hᵀ + penalty)⁻¹ (r − u) + Σ precision u²`. A saturated value is unknown
//! above its level, which an active set enforces.

use std::sync::Arc;

use rayon::prelude::*;

use super::splitting::DataTerm;
use crate::solver::{ConjugateGradient, LinearOperator};
use crate::support::buffer_pool::BufferPool;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::{compute_row_major_strides, increment_index};
use crate::transform::{Dft, Transform, TubePlan};
use crate::{Complex, Real, Result};

/// A frequency holds only noise if the blur's gain is below this.
const STOPBAND_GAIN: f64 = 0.003;
/// The minimum fraction of such frequencies from which the noise is measured. The filter for a
/// narrower band is long, and spreads the errors of the padding.
const MIN_STOPBAND_FRACTION: f64 = 0.2;

/// The limits of conjugate gradients for the corrections, which start from the last step's.
/// Three times as many iterations gain 0.03 dB.
const MAX_INNER_ITERATIONS: usize = 10;
const INNER_TOLERANCE: f64 = 0.05;

/// Circular filters that are functions of a PSF's frequency response.
pub(super) struct Blur<T: Real> {
    plan: Arc<dyn TubePlan<T, Complex<T>>>,
    response: Vec<Complex<T>>,
    /// Each holds a spectrum, and then the plan's scratch.
    workspaces: BufferPool<Vec<Complex<T>>>,
}

impl<T: Real> Blur<T> {
    /// Plans the convolution with `psf`, centred at index `psf_shape / 2`, on planes of `extent`.
    pub(super) fn new(psf_shape: &[usize], psf: &[f64], extent: &[usize]) -> Result<Self> {
        let mut kernel = memory::zeroed(extent)?;
        let strides = compute_row_major_strides(extent);
        let mut index = vec![0; extent.len()];
        for &value in psf {
            let get_offset = |axis: usize| {
                (index[axis] + extent[axis] - psf_shape[axis] / 2) % extent[axis] * strides[axis]
            };
            kernel[(0..extent.len()).map(get_offset).sum::<usize>()] = T::from_double(value);
            increment_index(&mut index, psf_shape);
        }
        let plan = Transform::<T>::plan(&Dft, extent)?;
        let mut response = memory::zeroed(&[plan.slices()])?;
        plan.forward(&kernel, &mut response, &mut memory::zeroed(&[plan.scratch_len(1)])?);
        Ok(Self { plan, response, workspaces: BufferPool::new() })
    }

    /// Returns the root mean square of the white noise in `plane` where it is not `missing`,
    /// from the frequencies that the blur removes. Returns 0 if they are too few.
    pub(super) fn measure_noise(&self, plane: &[T], missing: &[bool]) -> Result<f64> {
        let is_removed = |gain: Complex<T>| gain.norm_sqr().to_double() < STOPBAND_GAIN.powi(2);
        let removed_count = self.response.iter().filter(|&&gain| is_removed(gain)).count();
        let fraction = removed_count as f64 / self.response.len() as f64;
        if fraction < MIN_STOPBAND_FRACTION {
            return Ok(0.0);
        }
        let mut noise = memory::copy_to_vec(plane);
        self.filter_plane(&mut noise, |gain| T::from_double(is_removed(gain).into()).into())?;
        let known = noise.iter().zip(missing).filter(|(_, is_missing)| !**is_missing);
        let squares = known.map(|(value, _)| value.to_double().powi(2));
        Ok((squares.clone().sum::<f64>() / (squares.count() as f64 * fraction)).sqrt())
    }

    /// Multiplies the spectrum of `plane` by `compute_gain` of the frequency response.
    pub(super) fn filter_plane(
        &self,
        plane: &mut [T],
        compute_gain: impl Fn(Complex<T>) -> Complex<T>,
    ) -> Result<()> {
        let allocate = || memory::zeroed(&[self.response.len() + self.plan.scratch_len(1)]);
        self.workspaces.with_buffer(allocate, |workspace| {
            let (spectrum, scratch) = workspace.split_at_mut(self.response.len());
            self.plan.forward(plane, spectrum, scratch);
            let pairs = spectrum.iter_mut().zip(&self.response);
            pairs.for_each(|(value, &response)| *value *= compute_gain(response));
            self.plan.inverse(spectrum, plane, scratch);
            Ok(())
        })
    }
}

/// The rows and columns of `penalty (H Hᵀ + penalty)⁻¹` at the uncertain values of a plane, plus
/// their precisions.
struct CorrectionSystem<'a, T: Real> {
    blur: &'a Blur<T>,
    uncertain: &'a [UncertainValue<T>],
    plane_len: usize,
    penalty: T,
}

impl<T: Real> CorrectionSystem<'_, T> {
    /// Filters `plane`, and copies its uncertain values to `output`.
    fn filter_and_gather(&self, mut plane: Vec<T>, output: &mut [T]) -> Result<()> {
        let penalty = self.penalty;
        self.blur
            .filter_plane(&mut plane, |gain| (penalty / (gain.norm_sqr() + penalty)).into())?;
        output
            .iter_mut()
            .zip(self.uncertain)
            .for_each(|(value, entry)| *value = plane[entry.offset]);
        Ok(())
    }
}

impl<T: Real> LinearOperator<T> for CorrectionSystem<'_, T> {
    fn input_shape(&self) -> Vec<usize> {
        vec![self.uncertain.len()]
    }

    fn output_shape(&self) -> Vec<usize> {
        self.input_shape()
    }

    fn apply(&self, input: &[T], output: &mut [T]) -> Result<()> {
        let mut plane = memory::zeroed(&[self.plane_len])?;
        input.iter().zip(self.uncertain).for_each(|(&value, entry)| plane[entry.offset] = value);
        self.filter_and_gather(plane, output)?;
        for ((sum, &value), entry) in output.iter_mut().zip(input).zip(self.uncertain) {
            *sum += entry.precision * value;
        }
        Ok(())
    }

    fn apply_adjoint(&self, output: &[T], input: &mut [T]) -> Result<()> {
        self.apply(output, input)
    }
}

/// One channel of the blurred image.
pub(super) struct ObservedPlane<T> {
    /// The values less their corrections.
    pub(super) values: Vec<T>,
    pub(super) uncertain: Vec<UncertainValue<T>>,
}

/// A value whose noise has a variance above 1.
#[derive(Clone, Copy)]
pub(super) struct UncertainValue<T> {
    offset: usize,
    /// The reciprocal of the extra variance, which is 0 for an unknown value.
    precision: T,
    correction: T,
    /// The least corrected value.
    lower_bound: T,
}

impl<T: Real> UncertainValue<T> {
    pub(super) fn new(offset: usize, variance: f64) -> Self {
        let precision = T::from_double((variance - 1.0).recip());
        Self { offset, precision, correction: T::zero(), lower_bound: T::neg_infinity() }
    }

    /// A value that is only known to be at least `level`.
    pub(super) fn saturated(offset: usize, level: T) -> Self {
        Self { lower_bound: level, ..Self::new(offset, f64::INFINITY) }
    }
}

pub(super) struct BlurTerm<'a, T: Real> {
    pub(super) blur: &'a Blur<T>,
    pub(super) planes: Vec<ObservedPlane<T>>,
}

impl<T: Real> DataTerm<T> for BlurTerm<'_, T> {
    fn apply_prox(&mut self, prior: &[T], penalty: f64, x: &mut [T]) -> Result<()> {
        let blur = self.blur;
        let plane_len = x.len() / self.planes.len();
        let penalty = T::from_double(penalty);
        let solve_plane = |(plane, (prior, x)): (&mut ObservedPlane<T>, (&[T], &mut [T]))| {
            let ObservedPlane { values, uncertain } = plane;
            x.copy_from_slice(prior);
            blur.filter_plane(x, |gain| gain)?;
            let residual = x;
            residual
                .iter_mut()
                .zip(&*values)
                .for_each(|(blurred, &value)| *blurred = value - *blurred);

            let system = CorrectionSystem { blur, uncertain, plane_len, penalty };
            let mut gradient = memory::zeroed(&[uncertain.len()])?;
            system.filter_and_gather(memory::copy_to_vec(residual), &mut gradient)?;
            for (gradient, entry) in gradient.iter_mut().zip(&*uncertain) {
                *gradient -= entry.precision * entry.correction;
            }
            let is_free = |&index: &usize| {
                gradient[index] < T::zero()
                    || values[uncertain[index].offset] > uncertain[index].lower_bound
            };
            let free_indices = Vec::from_iter((0..uncertain.len()).filter(is_free));
            let (free_values, gradient): (Vec<_>, Vec<_>) =
                free_indices.iter().map(|&index| (uncertain[index], gradient[index])).unzip();
            let system = CorrectionSystem { uncertain: &free_values, ..system };
            let mut step = memory::zeroed(&[free_values.len()])?;
            let solver = ConjugateGradient::new()
                .iterations(MAX_INNER_ITERATIONS)
                .tolerance(INNER_TOLERANCE);
            solver.solve_in_place(&system, &gradient, &mut step)?;
            for (index, step) in free_indices.into_iter().zip(step) {
                let entry = &mut uncertain[index];
                let corrected = (values[entry.offset] - step).max(entry.lower_bound);
                let step = std::mem::replace(&mut values[entry.offset], corrected) - corrected;
                entry.correction += step;
                residual[entry.offset] -= step;
            }

            blur.filter_plane(residual, |gain| gain.conj() / (gain.norm_sqr() + penalty))?;
            residual.iter_mut().zip(prior).for_each(|(value, &prior)| *value += prior);
            Ok(())
        };
        let estimates = prior.par_chunks(plane_len).zip(x.par_chunks_mut(plane_len));
        self.planes.par_iter_mut().zip(estimates).erase_joins().try_for_each(solve_plane)
    }
}

#[cfg(test)]
mod tests;
