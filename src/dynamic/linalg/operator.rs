//! Linear operators whose scalar type is known only at run time.

use std::any::Any;
use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use super::kronecker::{build_kronecker_sum, select_factor_scalar};
use super::operands::{ensure_tensor_order, to_array};
use super::options::{AlgebraOptions, dispatch_transform};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, ElementType, Precision, select_scalar};
use crate::solver::{LinearOperator, ProductOperator};
use crate::support::memory;
use crate::tensor::DynTensor;
use crate::transform::DynSpectrum;
use crate::{Result, Scalar};

type BoxedOperator<T> = Box<dyn LinearOperator<T> + Send>;

/// A [`LinearOperator`] on [`Array`]s. It converts its operands to its own [`element`](Self::element)
/// type, and reads them in row-major order whatever their shape.
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// let operator = Operator::t_product(a, 2, &AlgebraOptions::default())?;
/// let output = operator.apply(Tensor::<f64, 1>::random([30], 1).into())?;
/// assert_eq!(operator.apply_adjoint(output)?.shape(), [3, 2, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone)]
pub struct Operator {
    element: ElementType,
    input_shape: Vec<usize>,
    output_shape: Vec<usize>,
    /// A [`BoxedOperator`] of the scalar type `element`.
    operator: Arc<dyn Any + Send + Sync>,
}

impl Operator {
    /// The t-product of `tensor` with tensors of `columns` columns: [`ProductOperator::new`].
    ///
    /// # Errors
    /// Those of the typed method, and the [common errors](super#common-errors).
    pub fn t_product(tensor: Array, columns: usize, options: &AlgebraOptions) -> Result<Self> {
        ensure_tensor_order("tensor", tensor.shape())?;
        dispatch_transform!(options, &[tensor.element()], |T, transform| {
            let tensor = tensor.into_scalar::<T>()?;
            let spectrum = DynSpectrum::new(tensor.shape(), tensor.as_slice::<T>(), transform)?;
            Ok(Self::new::<T>(Box::new(ProductOperator::from_spectrum(spectrum, columns)?)))
        })
    }

    /// Circular convolution: [`ProductOperator::convolution`].
    ///
    /// # Errors
    /// Those of the typed method, and the [common errors](super#common-errors).
    pub fn convolution(
        filters: Array,
        signal_shape: &[usize],
        precision: Option<Precision>,
    ) -> Result<Self> {
        fn build_operator<T: Scalar>(filters: Array, signal_shape: &[usize]) -> Result<Operator> {
            let filters = filters.into_scalar::<T>()?;
            let operator = ProductOperator::<T>::from_filters(
                filters.shape(),
                filters.as_slice(),
                signal_shape,
            )?;
            Ok(Operator::new(Box::new(operator)))
        }
        ensure_tensor_order("filters", filters.shape())?;
        dispatch!(
            Scalar,
            select_scalar(precision, &[filters.element()]),
            build_operator(filters, signal_shape)
        )
    }

    /// The sum of Kronecker products whose matrix is [`kronecker_sum`](super::kronecker_sum).
    ///
    /// # Errors
    /// As for that function.
    pub fn kronecker_sum(factors: Vec<Array>, precision: Option<Precision>) -> Result<Self> {
        fn build_operator<T: Scalar>(factors: Vec<Array>) -> Result<Operator> {
            Ok(Operator::new(Box::new(build_kronecker_sum::<T>(factors)?)))
        }
        dispatch!(Scalar, select_factor_scalar(&factors, &[], precision), build_operator(factors))
    }

    fn new<T: Scalar>(operator: BoxedOperator<T>) -> Self {
        Self {
            element: ElementType::of::<T>(),
            input_shape: operator.input_shape(),
            output_shape: operator.output_shape(),
            operator: Arc::new(operator),
        }
    }

    /// The scalar type that it computes in.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// [`LinearOperator::input_shape`].
    pub fn input_shape(&self) -> &[usize] {
        &self.input_shape
    }

    /// [`LinearOperator::output_shape`].
    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// The typed operator, if `T` is its [`element`](Self::element) type.
    pub fn downcast<T: Scalar>(&self) -> Option<&dyn LinearOperator<T>> {
        self.operator.downcast_ref::<BoxedOperator<T>>().map(|operator| &**operator as _)
    }

    /// [`LinearOperator::apply`].
    ///
    /// # Errors
    /// Those of the typed method, and of [`Array::into_tensor`] for a failed conversion.
    pub fn apply(&self, input: Array) -> Result<Array> {
        dispatch!(Scalar, self.element, apply_operator(self, input, false))
    }

    /// [`LinearOperator::apply_adjoint`].
    ///
    /// # Errors
    /// As for [`apply`](Self::apply).
    pub fn apply_adjoint(&self, output: Array) -> Result<Array> {
        dispatch!(Scalar, self.element, apply_operator(self, output, true))
    }
}

fn apply_operator<T: Scalar>(
    operator: &Operator,
    operand: Array,
    is_adjoint: bool,
) -> Result<Array> {
    let operand = operand.into_scalar::<T>()?;
    let shape = if is_adjoint { &operator.input_shape } else { &operator.output_shape };
    let mut values = memory::zeroed(shape)?;
    let typed = operator.downcast::<T>().expect("`T` is the element type");
    match is_adjoint {
        true => typed.apply_adjoint(operand.as_slice(), &mut values)?,
        false => typed.apply(operand.as_slice(), &mut values)?,
    }
    Ok(to_array(DynTensor { shape: shape.clone(), values }))
}

impl Debug for Operator {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Self { element, input_shape, output_shape, .. } = self;
        write!(formatter, "{element} operator from shape {input_shape:?} to {output_shape:?}")
    }
}
