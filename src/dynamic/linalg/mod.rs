//! The t-product algebra, explicit matrices and Kronecker products on [`Array`]s of any order.
//!
//! Tensors are `[rows, columns, tubes...]`. Each function gives the bits of the typed method that it
//! links to. Functions that compute convert their operands to the scalar type that
//! [`select_scalar`](super::select_scalar) selects. Those that only move elements keep their type.
//!
//! ```
//! use tubal::dynamic::linalg::{AlgebraOptions, t_product, t_solve};
//! use tubal::io::Array;
//! use tubal::prelude::*;
//!
//! let mut options = AlgebraOptions::default();
//! options.transform = "dct".parse()?;
//! let a = Array::from(Tensor::<f64, 4>::random([3, 3, 4, 2], 0));
//! let x = Tensor::<f64, 4>::random([3, 1, 4, 2], 1);
//! let y = t_product(a.clone(), x.clone().into(), &options)?;
//! assert!((t_solve(a, y, &options)?.into_tensor::<f64, 4>()? - x).norm() < 1e-9);
//! # Ok::<(), tubal::Error>(())
//! ```
//!
//! # Common errors
//! Besides the errors of the typed method, a function returns:
//!
//! - [`Error::InvalidShape`] if a tensor has fewer than 2 axes, or a matrix does not have 2.
//! - The errors of [`Array::into_tensor`], for missing samples or a failed conversion, if it computes.
//! - [`Error::TooLarge`] if an estimate of its working set exceeds the available memory.
//! - The errors of [`Matrices::new`](crate::transform::Matrices::new), under
//!   [`TubeTransform::Matrices`].

mod components;
mod explicit;
mod factorizations;
mod functions;
mod kronecker;
mod operands;
mod operator;
mod options;
mod product;
mod solve;
mod working_set;

pub use components::{FittedPca, PcaProjection, TransformKind, fit_pca, hosvd, pca_transform};
pub use explicit::{
    block_diagonal, circulant, circular_shifts, fold, fold_mode, mat_vec, mat_vec_along, unfold,
};
pub use factorizations::{
    multi_rank, t_cholesky, t_eigen, t_nuclear_norm, t_qr, t_singular_values, t_spectral_norm,
    t_svd, t_svd_randomized, t_svd_retaining, t_threshold, tubal_rank,
};
pub use functions::{t_determinant, t_eigen_general, t_exp, t_log, t_lu, t_sqrt, t_trace};
pub use kronecker::{
    NearestKroneckerSum, khatri_rao, kronecker, kronecker_least_squares, kronecker_sum,
    nearest_kronecker_sum, rearrange, unrearrange,
};
pub use operator::Operator;
pub use options::{AlgebraOptions, TubeTransform};
pub use product::{identity, mode_product, t_product, t_transpose};
pub use solve::{t_inverse, t_least_squares, t_pseudo_inverse, t_solve};

#[cfg(doc)]
use super::Array;
#[cfg(doc)]
use crate::Error;
