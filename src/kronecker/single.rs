//! Applying a Kronecker sum to fewer signals than fill a SIMD vector, by one matrix product for
//! each term and factor.
//!
//! Each product contracts the first axis of a row-major array and appends the result's axis, so no
//! array is transposed (de Boor, "Efficient computer manipulation of tensor products", 1979).

use super::plan::KroneckerPlan;
use crate::linalg::{Matrix, MatrixMut, multiply_in_parallel};
use crate::support::memory::{self, CACHE_LINE};
use crate::tensor::Tensor;
use crate::tensor::copy::gather;
use crate::{Result, Scalar};

/// Returns true if matrix products are faster for `signal_count` signals than `plan`, whose lanes
/// would be half empty, but which chooses the cheapest order of the factors.
pub(super) fn prefers_matrix_products<T: Scalar>(
    plan: &KroneckerPlan<T>,
    factors: &[Tensor<T, 3>],
    is_adjoint: bool,
    signal_count: usize,
) -> bool {
    let input_axis = if is_adjoint { 1 } else { 2 };
    let mut length: f64 = factors.iter().map(|factor| factor.shape()[input_axis] as f64).product();
    let mut multiplication_count = 0.0;
    for shape in factors.iter().map(Tensor::shape) {
        let output_len = shape[3 - input_axis] as f64;
        multiplication_count += shape[0] as f64 * length * output_len;
        length *= output_len / shape[input_axis] as f64;
    }
    let lane_count = CACHE_LINE / size_of::<T>();
    2.0 * multiplication_count * signal_count as f64
        <= lane_count as f64 * plan.count_multiplications() as f64
}

/// Applies the sum of `factors`, or its adjoint, to the `signal_count` columns of `signals`.
pub(super) fn apply_by_matrix_products<T: Scalar>(
    factors: &[Tensor<T, 3>],
    is_adjoint: bool,
    signal_count: usize,
    signals: &[T],
    output: &mut [T],
) -> Result<()> {
    let mut rows = memory::zeroed(&[if signal_count > 1 { output.len() } else { 0 }])?;
    let sum = if signal_count > 1 { &mut rows[..] } else { &mut *output };
    let mut source_buffer = Vec::new();
    let mut target_buffer = Vec::new();
    for term in 0..factors[0].shape()[0] {
        let mut source_len = signals.len();
        for (mode, factor) in factors.iter().enumerate() {
            let [_, factor_rows, factor_columns] = factor.shape();
            let matrix = Matrix::new(
                &factor.as_slice()[term * factor_rows * factor_columns..],
                [factor_rows, factor_columns],
            );
            let matrix = if is_adjoint { matrix.adjoint() } else { matrix };
            let output_len = if is_adjoint { factor_columns } else { factor_rows };
            let input_len = if is_adjoint { factor_rows } else { factor_columns };
            let shape = [source_len / input_len, output_len];
            let source = Matrix::new(
                if mode == 0 { signals } else { &source_buffer },
                [input_len, shape[0]],
            );
            source_len = memory::count_elements::<T>(&shape)?;
            let target = if mode + 1 < factors.len() {
                if target_buffer.len() < source_len {
                    target_buffer = memory::zeroed(&shape)?;
                }
                MatrixMut::new(&mut target_buffer, shape)
            } else if term == 0 {
                MatrixMut::new(sum, shape)
            } else {
                MatrixMut::new(sum, shape).with_accumulation(T::one())
            };
            multiply_in_parallel(target, source.transpose(), matrix.transpose());
            std::mem::swap(&mut source_buffer, &mut target_buffer);
        }
    }
    if signal_count > 1 {
        let signal_len = output.len() / signal_count;
        gather(&rows, &[signal_len, signal_count], &[1, signal_len], output);
    }
    Ok(())
}
