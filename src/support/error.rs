//! The library's error type.

use std::fmt::{Debug, Display};
use std::path::PathBuf;

use super::file_error::FileError;

/// The result of anything that the caller's data can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// Match on the variant and its fields. A `name` is that of the parameter or setter at fault, and a
/// `requirement` or `reason` is text for the message.
///
/// ```
/// use tubal::{Error, prelude::*};
///
/// let dictionary = Tensor::<f32, 2>::random([4, 6], 0);
/// let error = Omp::new().residual(-1.0).prepare(&dictionary).err();
/// assert!(matches!(error, Some(Error::InvalidParameter { name: "residual", .. })));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An array whose shape does not suit the operation.
    #[error("`{name}` has shape {shape:?}, but {requirement}")]
    InvalidShape {
        /// The name of the array.
        name: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// What the shape must satisfy.
        requirement: String,
    },

    /// Two arrays whose shapes do not match.
    #[error(
        "{}, but {requirement}", format_shapes((name, shape), (other_name, other_shape))
    )]
    ShapeMismatch {
        /// The name of the first array.
        name: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The name of the second array.
        other_name: &'static str,
        /// Its shape.
        other_shape: Vec<usize>,
        /// What the shapes must satisfy.
        requirement: String,
    },

    /// A setting, an axis or an index outside its range.
    #[error("`{name}` is {value}, but {requirement}")]
    InvalidParameter {
        /// The name of the parameter.
        name: &'static str,
        /// Its value, as printed.
        value: String,
        /// What the value must satisfy.
        requirement: String,
    },

    /// An array whose values do not suit the operation.
    #[error("invalid `{name}`: {reason}")]
    InvalidData {
        /// The name of the array.
        name: &'static str,
        /// What is wrong with its values.
        reason: String,
    },

    /// A result that is not representable, although the inputs are finite.
    #[error("{what}, of shape {shape:?}, overflows {scalar}")]
    Overflow {
        /// Which result overflows.
        what: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The name of its scalar type.
        scalar: &'static str,
    },

    /// A target, such as a sparsity or an error, that no solution meets.
    #[error("the `{name}` target {target:?} cannot be met: the nearest is {nearest:.4e}")]
    UnreachableTarget {
        /// The name of the parameter.
        name: &'static str,
        /// The requested value.
        target: f64,
        /// The nearest value that can be met.
        nearest: f64,
    },

    /// A matrix, or a frontal slice of a tensor, that is singular to working precision.
    #[error("{} is singular: {reason}", format_slice(what, shape, slice_index))]
    Singular {
        /// The matrix or tensor at fault.
        what: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The tube index of the frontal slice at fault. It is empty for a matrix.
        slice_index: Vec<usize>,
        /// How the singularity was detected.
        reason: String,
    },

    /// A matrix, or a frontal slice of a tensor, whose Cholesky factorization fails.
    #[error("{} is not positive definite", format_slice(what, shape, slice_index))]
    NotPositiveDefinite {
        /// The matrix or tensor at fault.
        what: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The tube index of the frontal slice at fault. It is empty for a matrix.
        slice_index: Vec<usize>,
    },

    /// A matrix, or a frontal slice of a tensor, that differs from its conjugate transpose.
    #[error(
        "{requirement}, but {} is not Hermitian: entry {entry:?} is {}, and entry {:?} is {}",
        format_slice(what, shape, slice_index), values[0], [entry[1], entry[0]], values[1]
    )]
    NotHermitian {
        /// The matrix or tensor at fault.
        what: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The tube index of the frontal slice at fault. It is empty for a matrix.
        slice_index: Vec<usize>,
        /// The `[row, column]` of the first entry that is not the conjugate of `[column, row]`.
        entry: [usize; 2],
        /// The values at `[row, column]` and at `[column, row]`, as printed.
        values: Box<[String; 2]>,
        /// What the operand must satisfy.
        requirement: &'static str,
    },

    /// A matrix, or a frontal slice of a tensor, that has no logarithm, square root or
    /// eigendecomposition in its scalar type.
    #[error("{} has no {function}: {reason}", format_slice(what, shape, slice_index))]
    Undefined {
        /// The result that does not exist, such as `"real principal logarithm"`.
        function: &'static str,
        /// The matrix or tensor at fault.
        what: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The tube index of the frontal slice at fault. It is empty for a matrix.
        slice_index: Vec<usize>,
        /// The eigenvalue that prevents the result.
        reason: String,
    },

    /// An iterative factorization of a matrix, or of a frontal slice, that did not converge.
    #[error("the {method} of {} did not converge", format_slice(what, shape, slice_index))]
    NoConvergence {
        /// The method, such as `"SVD"` or `"eigendecomposition"`.
        method: &'static str,
        /// The matrix or tensor at fault.
        what: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// The tube index of the frontal slice at fault. It is empty for a matrix.
        slice_index: Vec<usize>,
    },

    /// A transform that differs between two operands, or is not orthogonal where it must be.
    #[error("invalid transform for {operation} on tubes of shape {tube_shape:?}: {reason}")]
    InvalidTransform {
        /// The operation that rejects the transform.
        operation: &'static str,
        /// The tube shape of the first operand.
        tube_shape: Vec<usize>,
        /// What is wrong with the transform.
        reason: &'static str,
    },

    /// NaN or infinity where a number is needed.
    #[error("{what} must be finite, but found {value} at {index:?}")]
    NotFinite {
        /// The name of the input that holds the value.
        what: String,
        /// The value, as printed.
        value: String,
        /// The index of the first such value.
        index: Vec<usize>,
    },

    /// More memory than is available.
    #[error("work on an array of shape {shape:?} needs {}, which is more memory than is available", format_gigabytes(*bytes))]
    TooLarge {
        /// The requested shape.
        shape: Vec<usize>,
        /// The memory that it needs, as a float because it may overflow any integer.
        bytes: f64,
    },

    /// A file that cannot be read or written.
    #[error("{}: {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: FileError,
    },
}

// Every `Result` is at least as large as `Error`.
const _: () = assert!(size_of::<Error>() < 128);

impl Error {
    #[cold]
    pub(crate) fn invalid_shape(
        name: &'static str,
        shape: &[usize],
        requirement: impl Display,
    ) -> Self {
        Self::InvalidShape { name, shape: shape.to_vec(), requirement: requirement.to_string() }
    }

    #[cold]
    pub(crate) fn shape_mismatch(
        (name, shape): (&'static str, &[usize]),
        (other_name, other_shape): (&'static str, &[usize]),
        requirement: impl Display,
    ) -> Self {
        Self::ShapeMismatch {
            name,
            shape: shape.to_vec(),
            other_name,
            other_shape: other_shape.to_vec(),
            requirement: requirement.to_string(),
        }
    }

    #[cold]
    pub(crate) fn invalid_parameter(
        name: &'static str,
        value: impl Debug,
        requirement: impl Display,
    ) -> Self {
        Self::InvalidParameter {
            name,
            value: format!("{value:?}"),
            requirement: requirement.to_string(),
        }
    }

    #[cold]
    pub(crate) fn invalid_data(name: &'static str, reason: impl Display) -> Self {
        Self::InvalidData { name, reason: reason.to_string() }
    }

    /// An overflow of the scalar type `T`.
    #[cold]
    pub(crate) fn overflow<T>(what: &'static str, shape: &[usize]) -> Self {
        Self::Overflow { what, shape: shape.to_vec(), scalar: std::any::type_name::<T>() }
    }

    /// `slice_index` is `&[]` for a matrix.
    #[cold]
    pub(crate) fn singular(
        what: &'static str,
        shape: &[usize],
        slice_index: &[usize],
        reason: impl Display,
    ) -> Self {
        Self::Singular {
            what,
            shape: shape.to_vec(),
            slice_index: slice_index.to_vec(),
            reason: reason.to_string(),
        }
    }

    /// `slice_index` is `&[]` for a matrix.
    #[cold]
    pub(crate) fn not_positive_definite(
        what: &'static str,
        shape: &[usize],
        slice_index: &[usize],
    ) -> Self {
        Self::NotPositiveDefinite { what, shape: shape.to_vec(), slice_index: slice_index.to_vec() }
    }

    /// `slice_index` is `&[]` for a matrix.
    #[cold]
    pub(crate) fn no_convergence(
        method: &'static str,
        what: &'static str,
        shape: &[usize],
        slice_index: &[usize],
    ) -> Self {
        Self::NoConvergence {
            method,
            what,
            shape: shape.to_vec(),
            slice_index: slice_index.to_vec(),
        }
    }

    #[cold]
    pub(crate) fn non_orthogonal_transform(operation: &'static str, tube_shape: &[usize]) -> Self {
        let reason = "it is not orthogonal";
        Self::InvalidTransform { operation, tube_shape: tube_shape.to_vec(), reason }
    }

    #[cold]
    pub(crate) fn transform_mismatch(operation: &'static str, tube_shape: &[usize]) -> Self {
        let reason = "the operands have different transforms";
        Self::InvalidTransform { operation, tube_shape: tube_shape.to_vec(), reason }
    }

    /// Replaces the shape of an [`Overflow`](Self::Overflow) that was detected in an internal
    /// layout with `result_shape`. Other variants are returned unchanged.
    #[cold]
    pub(crate) fn with_overflow_shape(mut self, result_shape: &[usize]) -> Self {
        if let Self::Overflow { shape, .. } = &mut self {
            *shape = result_shape.to_vec();
        }
        self
    }
}

/// Formats the slice `slice_index` of `what` for an error message, or `what` itself if
/// `slice_index` is empty.
fn format_slice(what: &str, shape: &[usize], slice_index: &[usize]) -> String {
    match slice_index {
        [] => format!("{what} of shape {shape:?}"),
        _ => format!("slice {slice_index:?} of {what} of shape {shape:?}"),
    }
}

/// Formats `bytes` for an error message.
pub(crate) fn format_gigabytes(bytes: f64) -> String {
    let size = bytes / 1e9;
    if size < 1e6 { format!("{size:.2} GB") } else { format!("{size:.2e} GB") }
}

/// Describes two named shapes, which may belong to items of the same parameter.
fn format_shapes(
    (name, shape): (&str, &[usize]),
    (other_name, other_shape): (&str, &[usize]),
) -> String {
    if name == other_name {
        format!("the arrays have shapes {shape:?} and {other_shape:?}")
    } else {
        format!("`{name}` has shape {shape:?} and `{other_name}` has shape {other_shape:?}")
    }
}

/// Returns the error unless the condition holds.
/// A comparison with NaN does not hold, so `ensure!(value >= 0.0, ..)` rejects NaN too.
macro_rules! ensure {
    ($condition:expr, $error:expr $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            return Err($error.into());
        }
    };
}
pub(crate) use ensure;

/// Returns an error if `value` is negative, infinite or NaN.
pub(crate) fn ensure_not_negative(name: &'static str, value: f64) -> Result<()> {
    let is_valid = value >= 0.0 && value.is_finite();
    ensure!(is_valid, Error::invalid_parameter(name, value, "must be finite and not negative"));
    Ok(())
}

/// [`ensure_not_negative`], which rejects zero too.
pub(crate) fn ensure_positive(name: &'static str, value: f64) -> Result<()> {
    let is_valid = value > 0.0 && value.is_finite();
    ensure!(is_valid, Error::invalid_parameter(name, value, "must be finite and positive"));
    Ok(())
}
