//! Functions and factorizations of one general (not Hermitian) matrix: `exp(A)`, `log(A)`, `√A`,
//! `A V = V Λ`, `A = P L U` and `det(A)`.
//!
//! All four scalar types share one instance of each kernel, in `Complex<f64>`. faer 0.24 does not
//! export its Schur decomposition, so `schur` implements it.

mod balance;
mod eigenvectors;
mod exponential;
mod job;
mod lu;
mod roots;
mod schur;
mod square;
mod uncertainty;

pub(crate) use job::{FunctionJob, SliceFunction};

type Complex64 = crate::Complex<f64>;

/// Why a kernel has no result.
enum Failure {
    NoConvergence,
    Singular,
    /// The fields of [`Error::Undefined`](crate::Error::Undefined).
    Undefined {
        function: &'static str,
        reason: String,
    },
}
