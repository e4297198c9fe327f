//! Tensor functions, and the factorizations of slices that need not be Hermitian.

use pyo3::prelude::*;
use tubal::dynamic::linalg;
use tubal::prelude::{TEigen, TLu};

use super::add_functions;
use super::algebra::convert_tensor;
use super::arguments::Argument;
use super::operands::{Operands, Output};

#[pyfunction]
fn t_exp(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_exp(tensor, options))
}

#[pyfunction]
fn t_log(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_log(tensor, options))
}

#[pyfunction]
fn t_sqrt(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_sqrt(tensor, options))
}

#[pyfunction]
fn t_determinant(tensor: Argument, transform: Argument) -> PyResult<Output> {
    convert_tensor(tensor, transform)?
        .compute_array(|[tensor], options| linalg::t_determinant(tensor, options))
}

#[pyfunction]
fn t_trace(tensor: Argument) -> PyResult<Output> {
    Operands::new([(tensor, "tensor")])?.compute_array(|[tensor], _| linalg::t_trace(tensor, None))
}

#[pyfunction]
fn t_lu(tensor: Argument, transform: Argument) -> PyResult<(Output, Output, Output)> {
    let TLu { p, l, u } = convert_tensor(tensor, transform)?
        .run(|[tensor], options| linalg::t_lu(tensor, options))?;
    Ok((Output(p), Output(l), Output(u)))
}

#[pyfunction]
fn t_eigen_general(tensor: Argument, transform: Argument) -> PyResult<(Output, Output)> {
    let TEigen { vectors, values } = convert_tensor(tensor, transform)?
        .run(|[tensor], options| linalg::t_eigen_general(tensor, options))?;
    Ok((Output(values), Output(vectors)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, [t_exp, t_log, t_sqrt, t_determinant, t_trace, t_lu, t_eigen_general])
}
