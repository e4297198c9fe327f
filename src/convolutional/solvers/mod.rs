//! The two solvers, and the problem definitions that they share.

pub(super) mod complex;
pub(super) mod constraint;
pub(super) mod loss;
pub(super) mod prior;
pub(super) mod problem;

pub(super) mod admm;
pub(super) mod descent;
