//! The operations that depend on a transform: products, factorizations and solves.

use pyo3::prelude::*;
use tubal::dynamic::linalg;
use tubal::io::Array;
use tubal::prelude::{Sketch, TEigen, TQr, TSvd};

use super::add_functions;
use super::arguments::{Argument, to_real, to_shape, to_unsigned};
use super::operands::{Operands, Output, count_elements};

type SvdFactors = (Output, Output, Output);

pub fn convert_tensor<'py>(
    tensor: Argument<'_, 'py>,
    transform: Argument,
) -> PyResult<Operands<'py, 1>> {
    Operands::new([(tensor, "tensor")])?.under(transform)
}

fn convert_svd(TSvd { u, s, v }: TSvd<Array>) -> SvdFactors {
    (Output(u), Output(s), Output(v))
}

#[pyfunction]
fn t_product<'py>(
    left: Argument<'_, 'py>,
    right: Argument<'_, 'py>,
    transform: Argument,
) -> PyResult<Output> {
    Operands::new([(left, "left"), (right, "right")])?
        .under(transform)?
        .compute_array(|[left, right], options| linalg::t_product(left, right, options))
}

#[pyfunction]
fn t_transpose(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_transpose(tensor, options))
}

/// `prototype` is an array of the requested dtype.
#[pyfunction]
fn identity(shape: Argument, prototype: Argument, transform: Argument) -> PyResult<Output> {
    let shape = to_shape(shape)?;
    Operands::new([(prototype, "dtype")])?
        .scale_cost(count_elements(&shape))
        .under(transform)?
        .compute_array(move |[prototype], options| {
            linalg::identity(&shape, prototype.element(), options)
        })
}

#[pyfunction]
fn t_svd(tensor: Argument, rank: Argument, transform: Argument) -> PyResult<SvdFactors> {
    let rank = to_unsigned(rank, "rank")?;
    convert_tensor(tensor, transform)?
        .run(move |[tensor], options| linalg::t_svd(tensor, rank, options))
        .map(convert_svd)
}

#[pyfunction]
fn t_svd_retaining(
    tensor: Argument,
    energy: Argument,
    transform: Argument,
) -> PyResult<(SvdFactors, Output)> {
    let energy = to_real(energy, "energy")?;
    let (svd, ranks) = convert_tensor(tensor, transform)?
        .run(move |[tensor], options| linalg::t_svd_retaining(tensor, energy, options))?;
    Ok((convert_svd(svd), Output(ranks)))
}

#[pyfunction]
fn t_svd_randomized(
    tensor: Argument,
    rank: Argument,
    oversampling: Argument,
    power_steps: Argument,
    random_state: Argument,
    transform: Argument,
) -> PyResult<SvdFactors> {
    let power_steps: Option<usize> = to_unsigned(power_steps, "power_steps")?;
    let oversampling: Option<usize> = to_unsigned(oversampling, "oversampling")?;
    let seed: Option<u64> = to_unsigned(random_state, "random_state")?;
    let mut sketch = Sketch::new(to_unsigned(rank, "rank")?);
    sketch = oversampling.map_or(sketch, |count| sketch.oversampling(count));
    sketch = power_steps.map_or(sketch, |count| sketch.power_steps(count));
    sketch = seed.map_or(sketch, |seed| sketch.seed(seed));
    convert_tensor(tensor, transform)?
        .scale_cost(power_steps.unwrap_or(0).max(1))
        .run(move |[tensor], options| linalg::t_svd_randomized(tensor, sketch, options))
        .map(convert_svd)
}

#[pyfunction]
fn t_singular_values(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_singular_values(tensor, options))
}

#[pyfunction]
fn t_spectral_norm(tensor: Argument, transform: Argument) -> PyResult<f64> {
    convert_tensor(tensor, transform)?
        .run(|[tensor], options| linalg::t_spectral_norm(tensor, options))
}

#[pyfunction]
fn t_nuclear_norm(tensor: Argument, transform: Argument) -> PyResult<f64> {
    convert_tensor(tensor, transform)?
        .run(|[tensor], options| linalg::t_nuclear_norm(tensor, options))
}

#[pyfunction]
fn multi_rank(tensor: Argument, tolerance: Argument, transform: Argument) -> PyResult<Output> {
    let tolerance = to_real(tolerance, "tolerance")?;
    convert_tensor(tensor, transform)?
        .compute_array(move |[tensor], options| linalg::multi_rank(tensor, tolerance, options))
}

#[pyfunction]
fn tubal_rank(tensor: Argument, tolerance: Argument, transform: Argument) -> PyResult<usize> {
    let tolerance = to_real(tolerance, "tolerance")?;
    convert_tensor(tensor, transform)?
        .run(move |[tensor], options| linalg::tubal_rank(tensor, tolerance, options))
}

#[pyfunction]
fn t_threshold(tensor: Argument, threshold: Argument, transform: Argument) -> PyResult<Output> {
    let threshold = to_real(threshold, "threshold")?;
    convert_tensor(tensor, transform)?
        .compute_array(move |[tensor], options| linalg::t_threshold(tensor, threshold, options))
}

#[pyfunction]
fn t_qr(tensor: Argument, transform: Argument) -> PyResult<(Output, Output)> {
    let TQr { q, r } = convert_tensor(tensor, transform)?
        .run(|[tensor], options| linalg::t_qr(tensor, options))?;
    Ok((Output(q), Output(r)))
}

#[pyfunction]
fn t_cholesky(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_cholesky(tensor, options))
}

#[pyfunction]
fn t_eigen(tensor: Argument, transform: Argument) -> PyResult<(Output, Output)> {
    let TEigen { vectors, values } = convert_tensor(tensor, transform)?
        .run(|[tensor], options| linalg::t_eigen(tensor, options))?;
    Ok((Output(values), Output(vectors)))
}

#[pyfunction]
fn t_inverse(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_inverse(tensor, options))
}

#[pyfunction]
fn t_pseudo_inverse(
    tensor: Argument,
    tolerance: Argument,
    transform: Argument,
) -> PyResult<Output> {
    let tolerance = to_real(tolerance, "tolerance")?;
    convert_tensor(tensor, transform)?.compute_array(move |[tensor], options| {
        linalg::t_pseudo_inverse(tensor, tolerance, options)
    })
}

#[pyfunction]
fn t_solve<'py>(
    tensor: Argument<'_, 'py>,
    rhs: Argument<'_, 'py>,
    transform: Argument,
) -> PyResult<Output> {
    Operands::new([(tensor, "tensor"), (rhs, "rhs")])?
        .under(transform)?
        .compute_array(|[tensor, rhs], options| linalg::t_solve(tensor, rhs, options))
}

#[pyfunction]
fn t_least_squares<'py>(
    tensor: Argument<'_, 'py>,
    rhs: Argument<'_, 'py>,
    tolerance: Argument,
    transform: Argument,
) -> PyResult<Output> {
    let tolerance = to_real(tolerance, "tolerance")?;
    Operands::new([(tensor, "tensor"), (rhs, "rhs")])?.under(transform)?.compute_array(
        move |[tensor, rhs], options| linalg::t_least_squares(tensor, rhs, tolerance, options),
    )
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(
        module,
        [
            t_product,
            t_transpose,
            identity,
            t_svd,
            t_svd_retaining,
            t_svd_randomized,
            t_singular_values,
            t_spectral_norm,
            t_nuclear_norm,
            multi_rank,
            tubal_rank,
            t_threshold,
            t_qr,
            t_cholesky,
            t_eigen,
            t_inverse,
            t_pseudo_inverse,
            t_solve,
            t_least_squares
        ]
    )
}
