//! Matrix functions of each slice of a spectrum, and the equilibrated solve.

use super::conjugates::enforce_conjugate_symmetry;
use super::{DynSpectrum, SliceSymmetry, classify_slice};
use crate::linalg::range::{compute_exponent, shift_result};
use crate::linalg::{
    Equilibration, FunctionJob, LinearSolver, SliceFunction, SliceMap, compute_tube_magnitudes,
    ensure_rhs_shape, ensure_square, map_slices,
};
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Tensor, compute_max_abs_part, ensure_finite};
use crate::{Complex, Error, Result, Scalar};

/// A matrix function takes about `COST_FACTOR * size³ + SLICE_OVERHEAD` multiplications.
const COST_FACTOR: usize = 20;
const SLICE_OVERHEAD: usize = 10_000;

impl<T: Scalar, V: Scalar<Real = T::Real>> DynSpectrum<T, V> {
    /// Evaluates `function` on each slice. `self` is the operand times `2^shift`, with the relative
    /// rounding error `tolerance` in each tube.
    pub(crate) fn evaluate_function(
        &self,
        function: SliceFunction,
        tolerance: f64,
        shift: i32,
    ) -> Result<Vec<Self>> {
        let [rows, columns, slice_count] = self.slices.shape();
        if function != SliceFunction::Lu {
            ensure_square("tensor", &self.shape, function.name())?;
        }
        ensure_finite("the spectrum", &self.slices.shape(), self.slices.as_slice())?;
        let result_shapes = function.get_result_shapes([rows, columns]);
        if slice_count == 0 || (rows == 0 && function != SliceFunction::Determinant) {
            return self.map_distinct_slices(&result_shapes, &|_, _, _| Ok(()));
        }
        let result_len: f64 = result_shapes.iter().map(|&[a, b]| a as f64 * b as f64).sum();
        let working_len =
            function.count_working_copies() * (rows * columns) as f64 + 2.0 * result_len;
        let thread_count = slice_count.min(rayon::current_num_threads());
        let bytes = result_len * (slice_count * size_of::<V>()) as f64
            + working_len * (thread_count * size_of::<Complex<f64>>()) as f64;
        memory::ensure_memory_available(&self.shape, bytes)?;

        let magnitudes = compute_tube_magnitudes(self.slices.as_slice(), slice_count);
        let job = FunctionJob::new(
            function,
            [rows, columns],
            &magnitudes,
            tolerance,
            shift,
            !T::IS_COMPLEX,
        );
        let locate_slice = self.make_slice_locator();
        self.map_distinct_slices(&result_shapes, &|index, slice, target| {
            let is_self_conjugate = classify_slice(&*self.plan, index) == SliceSymmetry::Real;
            let slice = slice.iter().copied().map(to_complex_f64).collect();
            let results = job.evaluate(slice, is_self_conjugate, &|| locate_slice(index))?;
            target
                .iter_mut()
                .zip(results)
                .for_each(|(target, value)| *target = from_complex_f64(value));
            ensure!(
                compute_max_abs_part(target).is_finite(),
                Error::overflow::<T::Real>(function.name(), &self.shape)
            );
            Ok(())
        })
    }

    /// Applies `function`, whose results have `result_shapes`, to each slice that is not the
    /// conjugate of an earlier one. Those get conjugate results, and real slices get the real parts.
    pub(super) fn map_distinct_slices(
        &self,
        result_shapes: &[[usize; 2]],
        function: SliceMap<V>,
    ) -> Result<Vec<Self>> {
        let [rows, columns, slice_count] = self.slices.shape();
        let mut results = Vec::new();
        for &[rows, columns] in result_shapes {
            results.push(Tensor::try_zeros([rows, columns, slice_count])?);
        }
        let cost = (rows * columns)
            .saturating_mul(COST_FACTOR * rows.min(columns))
            .saturating_add(SLICE_OVERHEAD);
        let outputs = results.iter_mut().map(Tensor::as_mut_slice).collect();
        map_slices(self.slices.as_slice(), outputs, slice_count, cost, &|index, slice, target| {
            match classify_slice(&*self.plan, index) {
                SliceSymmetry::Mirror { .. } => Ok(()),
                _ => function(index, slice, target),
            }
        })?;
        let wrap_result = |mut slices: Tensor<V, 3>| {
            enforce_conjugate_symmetry(&*self.plan, slices.as_mut_slice());
            self.with_slices(slices)
        };
        Ok(results.into_iter().map(wrap_result).collect())
    }

    /// Solves `self.t_product(x) == rhs` by LU factorization. All slices share one equilibration,
    /// after which a pivot within the rounding error of the largest slice is an error.
    pub(crate) fn t_solve(&self, rhs: &Self) -> Result<Self> {
        ensure_square("tensor", &self.shape, "a solve")?;
        ensure_rhs_shape(&self.shape, &rhs.shape)?;
        let [size, _, slice_count] = self.slices.shape();
        let largest = compute_max_abs_part(self.slices.as_slice());
        let solve_unscaled = || self.solve_with(LinearSolver::Lu { magnitude: Some(largest) }, rhs);
        if self.slices.is_empty() || !largest.is_finite() {
            return solve_unscaled();
        }
        let magnitudes = compute_tube_magnitudes(self.slices.as_slice(), slice_count);
        let equilibration = Equilibration::new(&magnitudes, size);
        let result = match equilibration.is_negligible() {
            true => solve_unscaled(),
            false => self.solve_equilibrated(&equilibration, rhs),
        };
        match result {
            Err(error @ Error::Singular { .. }) => {
                self.solve_equilibrated(&equilibration.refine_by_matching().ok_or(error)?, rhs)
            }
            result => result,
        }
    }

    fn solve_equilibrated(&self, equilibration: &Equilibration, rhs: &Self) -> Result<Self> {
        let Equilibration { row_shifts, column_shifts, .. } = equilibration;
        let [_, rhs_columns, slice_count] = rhs.slices.shape();
        ensure_finite("the right side of a solve", &rhs.slices.shape(), rhs.slices.as_slice())?;
        memory::ensure_array_fits::<V>(&[self.slices.len() + 2 * rhs.slices.len()])?;
        // Each right-hand side is scaled too, so that the scaled solution is in range.
        let mut rhs_exponents = vec![None; rhs_columns];
        let rhs_magnitudes = compute_tube_magnitudes(rhs.slices.as_slice(), slice_count);
        for (offset, &magnitude) in rhs_magnitudes.iter().enumerate() {
            let exponent = compute_exponent(magnitude) + row_shifts[offset / rhs_columns];
            let largest = &mut rhs_exponents[offset % rhs_columns];
            *largest = (magnitude > 0.0).then_some(exponent).max(*largest);
        }
        let rhs_shifts =
            Vec::from_iter(rhs_exponents.iter().map(|exponent| -exponent.unwrap_or(0)));
        let matrix = self.clone().shift_tubes(row_shifts, column_shifts)?;
        let magnitude = Some(compute_max_abs_part(matrix.slices.as_slice()));
        let rhs = rhs.clone().shift_tubes(row_shifts, &rhs_shifts)?;
        let solution = matrix.solve_with(LinearSolver::Lu { magnitude }, &rhs)?;
        solution.shift_tubes(column_shifts, &Vec::from_iter(rhs_shifts.iter().map(|shift| -shift)))
    }

    /// Multiplies the tube at `[i, j]` by `2^(row_shifts[i] + column_shifts[j])`.
    fn shift_tubes(mut self, row_shifts: &[i32], column_shifts: &[i32]) -> Result<Self> {
        let [_, columns, slice_count] = self.slices.shape();
        for (offset, tube) in self.slices.as_mut_slice().chunks_mut(slice_count).enumerate() {
            let shift = row_shifts[offset / columns] + column_shifts[offset % columns];
            shift_result(tube, &self.shape, shift)?;
        }
        Ok(self)
    }
}
