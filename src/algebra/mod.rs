#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/algebra.md")]

pub(crate) mod components;
pub(crate) mod deferred;
pub(crate) mod explicit;
mod factors;
mod functions;
mod least_squares;
pub(crate) mod mode;
mod operand;
mod operations;
pub(crate) mod plan;
pub(crate) mod product;
pub(crate) mod scaled;
mod triplets;
mod under;

pub use components::{Hosvd, HosvdOptions, PcaFit, PcaModel, TensorPca};
pub use explicit::BlockMatrices;
pub use factors::{TEigen, TLu, TQr, TSvd};
pub use functions::TFunctions;
pub use operations::TAlgebra;
pub use plan::ProductPlan;
pub use under::Under;

pub use crate::linalg::Sketch;
