//! Linear operators with their Krylov solvers, and what all iterative methods share: the iteration
//! loop, stopping rules, observers and proximal maps.

mod progress;

mod admm;
mod control;
mod convergence;
mod krylov;
mod momentum;
mod operator;
mod optimality;
mod product_operator;
mod proximal;

pub(crate) use admm::{Admm, EntrywiseAdmm, PenaltySchedule, Splitting};
pub(crate) use control::Control;
pub(crate) use convergence::{Convergence, Status, Trend};
pub use krylov::{ConjugateGradient, Lsqr, Solution};
pub(crate) use momentum::Momentum;
pub use operator::LinearOperator;
pub(crate) use optimality::{Evaluation, KktResidual};
pub use product_operator::ProductOperator;
pub use progress::{Fit, Observer, Report, Step, Stop};
pub use proximal::{Loss, Penalty};
pub(crate) use proximal::{compute_modulus, soft_threshold};
