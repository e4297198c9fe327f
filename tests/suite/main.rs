//! Every test of the public interface, in one binary so that it links once.

mod algebra;
#[cfg(feature = "cli")]
mod cli;
mod convolutional;
mod dictionary;
#[cfg(feature = "io")]
mod dynamic;
#[cfg(feature = "io")]
mod io;
mod kronecker;
mod linalg;
mod manual;
mod memory_limits;
mod operators;
mod pursuit;
mod restore;
mod support;
mod tensor;
mod tensor_axes;
