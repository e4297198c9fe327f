//! The operations without a transform: unfoldings, block matrices, mode and Kronecker products.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tubal::dynamic::linalg;
use tubal::io::Array;

use super::add_functions;
use super::arguments::{Argument, to_axis, to_factor_shapes, to_shape, to_unsigned};
use super::operands::{Operands, Output, count_elements};
use crate::arrays::to_array;
use crate::runtime::run_direct;

#[pyfunction]
fn mode_product<'py>(
    tensor: Argument<'_, 'py>,
    mode: Argument,
    matrix: Argument<'_, 'py>,
) -> PyResult<Output> {
    let operands = Operands::new([(tensor, "tensor"), (matrix, "matrix")])?;
    let mode = to_axis(mode, "mode", operands.arrays[0].shape().len())?;
    operands
        .compute_array(move |[tensor, matrix], _| linalg::mode_product(tensor, mode, matrix, None))
}

#[pyfunction]
fn unfold(tensor: Argument, mode: Argument) -> PyResult<Output> {
    let operands = Operands::new([(tensor, "tensor")])?;
    let mode = to_axis(mode, "mode", operands.arrays[0].shape().len())?;
    operands.compute_array(move |[tensor], _| linalg::unfold(tensor, mode))
}

#[pyfunction]
fn fold_mode(matrix: Argument, mode: Argument, shape: Argument) -> PyResult<Output> {
    let shape = to_shape(shape)?;
    let mode = to_axis(mode, "mode", shape.len())?;
    Operands::new([(matrix, "matrix")])?
        .compute_array(move |[matrix], _| linalg::fold_mode(matrix, mode, &shape))
}

#[pyfunction]
fn mat_vec(tensor: Argument) -> PyResult<Output> {
    Operands::new([(tensor, "tensor")])?.compute_array(|[tensor], _| linalg::mat_vec(tensor))
}

#[pyfunction]
fn mat_vec_along(tensor: Argument, axis: Argument) -> PyResult<Output> {
    let operands = Operands::new([(tensor, "tensor")])?;
    let axis = to_axis(axis, "axis", operands.arrays[0].shape().len())?;
    operands.compute_array(move |[tensor], _| linalg::mat_vec_along(tensor, axis))
}

#[pyfunction]
fn fold(matrix: Argument, shape: Argument) -> PyResult<Output> {
    let shape = to_shape(shape)?;
    Operands::new([(matrix, "matrix")])?
        .compute_array(move |[matrix], _| linalg::fold(matrix, &shape))
}

#[pyfunction]
fn circular_shifts(tensor: Argument, blocks: Argument) -> PyResult<Output> {
    let blocks = to_unsigned(blocks, "blocks")?;
    Operands::new([(tensor, "tensor")])?
        .scale_cost(blocks)
        .compute_array(move |[tensor], _| linalg::circular_shifts(tensor, blocks))
}

#[pyfunction]
fn circulant(tensor: Argument) -> PyResult<Output> {
    let operands = Operands::new([(tensor, "tensor")])?;
    let tube_len = count_elements(operands.arrays[0].shape().get(2..).unwrap_or_default());
    operands.scale_cost(tube_len).compute_array(|[tensor], _| linalg::circulant(tensor))
}

#[pyfunction]
fn block_diagonal(tensor: Argument, blocks: Argument) -> PyResult<Output> {
    let blocks = to_unsigned(blocks, "blocks")?;
    Operands::new([(tensor, "tensor")])?
        .scale_cost(blocks)
        .compute_array(move |[tensor], _| linalg::block_diagonal(tensor, blocks))
}

#[pyfunction]
fn kronecker<'py>(left: Argument<'_, 'py>, right: Argument<'_, 'py>) -> PyResult<Output> {
    let operands = Operands::new([(left, "left"), (right, "right")])?;
    let [left_len, right_len] =
        operands.arrays.each_ref().map(|array| count_elements(array.shape()));
    operands
        .scale_cost(left_len.min(right_len))
        .compute_array(|[left, right], _| linalg::kronecker(left, right, None))
}

#[pyfunction]
fn khatri_rao<'py>(left: Argument<'_, 'py>, right: Argument<'_, 'py>) -> PyResult<Output> {
    Operands::new([(left, "left"), (right, "right")])?
        .compute_array(|[left, right], _| linalg::khatri_rao(left, right, None))
}

#[pyfunction]
fn kronecker_sum(factors: Argument) -> PyResult<Output> {
    run_on_factors(factors, |factors| linalg::kronecker_sum(factors, None)).map(Output)
}

#[pyfunction]
fn kronecker_least_squares(factors: Argument, rhs: Argument) -> PyResult<Output> {
    let rhs = to_array(rhs, "rhs")?;
    run_on_factors(factors, |factors| linalg::kronecker_least_squares(factors, rhs, None))
        .map(Output)
}

/// Runs `operation` on the sequence `factors` of a Kronecker sum.
pub fn run_on_factors<R: Send + 'static>(
    factors: Argument,
    operation: impl FnOnce(Vec<Array>) -> tubal::Result<R> + Send + 'static,
) -> PyResult<R> {
    let py = factors.py();
    let items = factors.try_iter().map_err(|_| {
        PyTypeError::new_err(format!("`factors` is {factors:?}, but must be a sequence of arrays"))
    })?;
    let factors = items.map(|item| to_array(&item?, "factors")).collect::<PyResult<Vec<_>>>()?;
    let factor_lens = Vec::from_iter(factors.iter().map(|factor| count_elements(factor.shape())));
    let job = move || {
        for (index, factor) in factors.iter().enumerate() {
            factor.ensure_finite(&format!("`factors[{index}]`"))?;
        }
        operation(factors)
    };
    run_direct(py, count_elements(&factor_lens), &[], job)
}

#[pyfunction]
fn rearrange(matrix: Argument, shapes: Argument) -> PyResult<Output> {
    let shapes = to_factor_shapes(shapes)?;
    Operands::new([(matrix, "matrix")])?
        .compute_array(move |[matrix], _| linalg::rearrange(matrix, &shapes))
}

#[pyfunction]
fn unrearrange(tensor: Argument, shapes: Argument) -> PyResult<Output> {
    let shapes = to_factor_shapes(shapes)?;
    Operands::new([(tensor, "tensor")])?
        .compute_array(move |[tensor], _| linalg::unrearrange(tensor, &shapes))
}

#[pyfunction]
fn nearest_kronecker_sum(
    matrix: Argument,
    shapes: Argument,
    terms: Argument,
) -> PyResult<(Vec<Output>, f64)> {
    let shapes = to_factor_shapes(shapes)?;
    let terms = to_unsigned(terms, "terms")?;
    // More than two factors need an iterative method, which can take seconds on a small matrix.
    let cost_factor = if shapes.len() > 2 { usize::MAX } else { terms };
    let sum = Operands::new([(matrix, "matrix")])?
        .scale_cost(cost_factor)
        .run(move |[matrix], _| linalg::nearest_kronecker_sum(matrix, &shapes, terms, None))?;
    Ok((sum.factors.into_iter().map(Output).collect(), sum.relative_error))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(
        module,
        [
            mode_product,
            unfold,
            fold_mode,
            mat_vec,
            mat_vec_along,
            fold,
            circular_shifts,
            circulant,
            block_diagonal,
            kronecker,
            khatri_rao,
            kronecker_sum,
            kronecker_least_squares,
            rearrange,
            unrearrange,
            nearest_kronecker_sum
        ]
    )
}
