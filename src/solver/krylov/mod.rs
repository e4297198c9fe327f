//! Krylov solvers for any [`LinearOperator`](super::LinearOperator).
//!
//! All of their coefficients are real, so a complex system is solved as its interleaved real and
//! imaginary parts, and each solver is compiled only for `f32` and `f64`.

mod conjugate_gradient;
mod lsqr;
mod system;

pub use conjugate_gradient::ConjugateGradient;
pub use lsqr::Lsqr;
pub use system::Solution;
