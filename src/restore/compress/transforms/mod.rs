//! The orthogonal transforms that precede quantization. All work on row-major `f64` arrays.

pub(super) mod basis;
pub(super) mod layout;
pub(super) mod lines;
pub(super) mod rotation;
pub(crate) mod tubes;
