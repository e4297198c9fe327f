//! Kronecker products, and sums of them as matrix-free operators.
//!
//! Factors are in the order of `numpy.kron`: the indices of the last factor vary fastest. A sum
//! therefore acts on a row-major array, with one factor along each axis.
//!
//! ```
//! use tubal::prelude::*;
//!
//! let (b, c) = (Tensor::<f64, 2>::random([3, 4], 0), Tensor::random([5, 2], 1));
//! let matrix = b.kronecker(&c)?;
//! let sum = KroneckerSum::nearest(&matrix, &[(3, 4), (5, 2)], 1)?;
//! let signals = Tensor::random([8, 100], 2);
//! assert!((sum.apply(&signals)? - matrix.batched_product(&signals)?).norm() < 1e-10);
//! # Ok::<(), tubal::Error>(())
//! ```

mod contract;
mod khatri_rao;
pub(crate) mod layout;
mod nearest;
mod operator;
mod plan;
pub(crate) mod product;
mod single;
mod sum;
mod transpose;

pub(crate) use khatri_rao::{TermAxis, compute_khatri_rao};
pub use product::{Kronecker, Rearranged};
pub use sum::KroneckerSum;
