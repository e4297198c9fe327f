//! The transform and the precision of an operation, and the dispatch on them.

use std::str::FromStr;

use super::operands::get_matrix_shape;
use crate::dynamic::{Array, ElementType, Precision, select_scalar};
use crate::transform::Matrices;
use crate::{Error, Result, Scalar};

/// The transform along the tubes that defines the t-product. It parses from `"dft"` and `"dct"`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum TubeTransform {
    /// The [`Dft`](crate::transform::Dft).
    #[default]
    Dft,
    /// The [`Dct`](crate::transform::Dct).
    Dct,
    /// One invertible matrix for each tube axis, as for [`Matrices`]. Each operation validates and
    /// inverts them. A complex matrix makes the results complex, but none affects the precision.
    Matrices(Vec<Array>),
}

impl FromStr for TubeTransform {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "dft" => Ok(Self::Dft),
            "dct" => Ok(Self::Dct),
            _ => Err(Error::invalid_parameter("transform", name, r#"must be "dft" or "dct""#)),
        }
    }
}

/// The options of an operation of the t-product algebra.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AlgebraOptions {
    /// The transform. The default is the DFT.
    pub transform: TubeTransform,
    /// The precision to compute in. By default it follows from the types of the operands.
    pub precision: Option<Precision>,
}

impl AlgebraOptions {
    /// Returns the scalar type in which operands of `input_types` are computed and returned.
    pub fn select_scalar(&self, input_types: &[ElementType]) -> ElementType {
        let scalar = select_scalar(self.precision, input_types);
        match &self.transform {
            TubeTransform::Matrices(matrices)
                if matrices.iter().any(|matrix| matrix.element().is_complex()) =>
            {
                select_scalar(None, &[scalar, ElementType::ComplexF32])
            }
            _ => scalar,
        }
    }
}

/// Converts `matrices` to a transform of tubes of `T`.
pub(super) fn build_matrices<T: Scalar>(matrices: &[Array]) -> Result<Matrices<T>> {
    let convert_matrix = |matrix: &Array| {
        get_matrix_shape("transform", matrix)?;
        matrix.clone().into_tensor()
    };
    Matrices::new(matrices.iter().map(convert_matrix).collect::<Result<Vec<_>>>()?)
}

/// `dispatch_transform!(options, input_types, |T, transform| body)` evaluates `body` with the scalar
/// type `T` and a reference to the typed transform that `options` selects.
macro_rules! dispatch_transform {
    ($options:ident, $input_types:expr, $($closure:tt)+) => {{
        use $crate::Complex;
        use $crate::dynamic::ElementType;
        match $options.select_scalar($input_types) {
            ElementType::F32 => dispatch_transform!(@f32, $options, $($closure)+),
            ElementType::F64 => dispatch_transform!(@f64, $options, $($closure)+),
            ElementType::ComplexF32 => dispatch_transform!(@Complex<f32>, $options, $($closure)+),
            _ => dispatch_transform!(@Complex<f64>, $options, $($closure)+),
        }
    }};
    (@$scalar:ty, $options:ident, |$T:ident, $transform:ident| $body:expr) => {{
        use $crate::dynamic::linalg::options::{TubeTransform, build_matrices};
        type $T = $scalar;
        match &$options.transform {
            TubeTransform::Dft => {
                let $transform = &$crate::transform::Dft;
                $body
            }
            TubeTransform::Dct => {
                let $transform = &$crate::transform::Dct;
                $body
            }
            TubeTransform::Matrices(matrices) => {
                let $transform = &build_matrices::<$T>(matrices)?;
                $body
            }
        }
    }};
}
pub(super) use dispatch_transform;
