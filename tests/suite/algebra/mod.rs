//! The t-product and its factorizations.

mod components;
mod domain;
pub mod factorization_cases;
pub mod factorizations;
mod functions;
pub mod product;
pub mod range;
mod reentrancy;
