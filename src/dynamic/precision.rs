//! The choice of the scalar type to compute in, and the dispatch on it.

use super::ElementType;
use crate::support::names::impl_names;

/// The floating-point precision to compute in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Precision {
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

impl_names!(Precision, "precision", { F32: "f32", F64: "f64" });

/// Returns the scalar type to compute in, for inputs of `input_types`. It is complex if any input
/// is. Without a `precision`, it is double if any input [needs that](ElementType::needs_double).
///
/// ```
/// use tubal::dynamic::select_scalar;
/// use tubal::io::ElementType::{ComplexF32, ComplexF64, F32, I32, U16};
///
/// assert_eq!(select_scalar(None, &[U16]), F32);
/// assert_eq!(select_scalar(None, &[ComplexF32, I32]), ComplexF64);
/// ```
pub fn select_scalar(precision: Option<Precision>, input_types: &[ElementType]) -> ElementType {
    let is_double = match precision {
        Some(precision) => precision == Precision::F64,
        None => input_types.iter().any(|element| element.needs_double()),
    };
    match (input_types.iter().any(|element| element.is_complex()), is_double) {
        (false, false) => ElementType::F32,
        (false, true) => ElementType::F64,
        (true, false) => ElementType::ComplexF32,
        (true, true) => ElementType::ComplexF64,
    }
}

/// `dispatch!(Real, scalar, kernel(arguments))` is `kernel::<T>(arguments)` for the result `scalar`
/// of [`select_scalar`], or an error if that is complex. With `Scalar` it takes complex types too.
macro_rules! dispatch {
    (Real, $($call:tt)+) => {
        $crate::dynamic::precision::dispatch!([F32: f32, F64: f64], $($call)+)
    };
    (Scalar, $($call:tt)+) => {
        $crate::dynamic::precision::dispatch!(
            [F32: f32, F64: f64, ComplexF32: $crate::Complex<f32>, ComplexF64: $crate::Complex<f64>],
            $($call)+
        )
    };
    ([$($variant:ident: $type:ty),+], $scalar:expr, $kernel:ident $arguments:tt) => {
        match $scalar {
            $($crate::dynamic::ElementType::$variant => $kernel::<$type> $arguments,)+
            scalar => Err($crate::Error::invalid_data(
                "array",
                format_args!("the values are {scalar}, but must be real"),
            )),
        }
    };
}
pub(super) use dispatch;
