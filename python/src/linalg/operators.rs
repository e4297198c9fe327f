//! Linear operators, which `tubal.linalg` wraps as SciPy's.

use pyo3::prelude::*;
use tubal::dynamic::linalg;
use tubal::io::Array;

use super::add_functions;
use super::arguments::{Argument, to_shape, to_unsigned};
use super::explicit::run_on_factors;
use super::operands::{Operands, Output, count_elements};

#[pyclass(frozen, module = "tubal._native")]
struct Operator {
    operator: linalg::Operator,
    /// The size of the operand that defines it, which decides whether it runs on a thread pool.
    element_count: usize,
}

#[pymethods]
impl Operator {
    #[getter]
    fn input_shape(&self) -> Vec<usize> {
        self.operator.input_shape().to_vec()
    }

    #[getter]
    fn output_shape(&self) -> Vec<usize> {
        self.operator.output_shape().to_vec()
    }

    #[getter]
    fn dtype(&self) -> String {
        self.operator.element().to_string()
    }

    fn apply(&self, x: Argument, is_adjoint: bool) -> PyResult<Output> {
        let operator = self.operator.clone();
        Operands::new([(x, "x")])?.add_cost(self.element_count).compute_array(move |[x], _| {
            match is_adjoint {
                true => operator.apply_adjoint(x),
                false => operator.apply(x),
            }
        })
    }
}

impl Operator {
    fn new(operator: linalg::Operator, operand_len: usize) -> Self {
        let element_count = [operator.input_shape(), operator.output_shape()]
            .map(count_elements)
            .into_iter()
            .fold(operand_len, usize::max);
        Self { operator, element_count }
    }
}

#[pyfunction]
fn t_product_operator(
    tensor: Argument,
    columns: Argument,
    transform: Argument,
) -> PyResult<Operator> {
    let columns = to_unsigned(columns, "columns")?;
    Operands::new([(tensor, "tensor")])?.under(transform)?.run(move |[tensor], options| {
        let element_count = count_elements(tensor.shape());
        Ok(Operator::new(linalg::Operator::t_product(tensor, columns, options)?, element_count))
    })
}

#[pyfunction]
fn convolution_operator(filters: Argument, signal_shape: Argument) -> PyResult<Operator> {
    let signal_shape = to_shape(signal_shape)?;
    Operands::new([(filters, "components")])?.scale_cost(count_elements(&signal_shape)).run(
        move |[filters], _| {
            Ok(Operator::new(linalg::Operator::convolution(filters, &signal_shape, None)?, 0))
        },
    )
}

#[pyfunction]
fn kronecker_operator(factors: Argument) -> PyResult<Operator> {
    run_on_factors(factors, |factors: Vec<Array>| {
        let element_count = factors.iter().map(|factor| count_elements(factor.shape())).sum();
        Ok(Operator::new(linalg::Operator::kronecker_sum(factors, None)?, element_count))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Operator>()?;
    add_functions!(module, [t_product_operator, convolution_operator, kronecker_operator])
}
