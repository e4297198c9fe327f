#![doc = include_str!("guide/links.md")]
#![doc = include_str!("../README.md")]

mod support;

mod scalar;

pub mod tensor;

pub mod linalg;

pub mod transform;

pub mod algebra;

pub mod solver;

pub mod kronecker;

pub mod signal;

pub mod convolutional;

pub mod pursuit;

pub mod dictionary;
pub mod restore;

#[cfg(feature = "io")]
pub mod dynamic;

#[cfg(feature = "io")]
pub mod io;

#[cfg(feature = "proptest")]
pub mod strategies;

#[cfg(any(doc, doctest))]
pub mod guide;

// The crates whose types and traits appear in public signatures, at the versions that tubal uses.
#[cfg(feature = "approx")]
pub use approx;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use {faer, num_traits};

pub use num_complex::Complex;
pub use scalar::{Real, Scalar};
pub use support::address_space::available_address_space;
pub use support::error::{Error, Result};
pub use support::file_error::FileError;
pub use support::memory::available_memory;

/// What most programs need: `use tubal::prelude::*;`.
pub mod prelude {
    pub use crate::algebra::{
        BlockMatrices, HosvdOptions, ProductPlan, Sketch, TAlgebra, TEigen, TFunctions, TLu, TQr,
        TSvd, TensorPca, Under,
    };
    pub use crate::convolutional::{Boundary, Solver, Tcsc, TcscModel};
    pub use crate::dictionary::{KSvd, Odct, PatchModel, SeDiL, SuKro, SuKroSolver};
    pub use crate::kronecker::{Kronecker, KroneckerSum, Rearranged};
    pub use crate::pursuit::{Dictionary, Omp};
    pub use crate::restore::{
        Completion, Compression, Denoise, Imputation, PlugAndPlay, RobustPca,
    };
    pub use crate::signal::{Patches, Preprocess, Signals};
    pub use crate::solver::{ConjugateGradient, LinearOperator, Lsqr, ProductOperator, Stop};
    pub use crate::tensor::{SparseTensor, Tensor, TensorView};
    pub use crate::transform::{Dct, Dft, Matrices, Spectrum, Transform};
    pub use crate::{Complex, Real, Scalar};
}
