//! Dictionaries for patches, and the methods that learn them.
//!
//! A patch has any number of modes, and is flattened in row-major order. Each method takes one pair
//! `(patch length, atom count)` for each mode, and returns a [`PatchModel`] for sparse coding.
//!
//! | Method | Dictionary |
//! |---|---|
//! | [`Odct`] | one Kronecker product of cosines; not learned |
//! | [`SeDiL`] | one learned Kronecker product, for two modes |
//! | [`SuKro`] | a sum of a few Kronecker products |
//! | [`KSvd`] | no structure |
//!
//! ```
//! use tubal::prelude::*;
//!
//! let patches = Tensor::<f32, 2>::random([16, 500], 0);
//! let fit = SuKro::new([(4, 8), (4, 8)]).terms(3).iterations(5).fit(&patches)?;
//! let codes = Omp::new().atoms(4).prepare(&fit.model)?.encode(&patches)?;
//! assert_eq!(codes.shape(), [64, 500]);
//! # Ok::<(), tubal::Error>(())
//! ```

mod alternation;
mod batch;
mod contraction;
mod ksvd;
mod least_squares;
mod model;
mod modes;
mod nuclear;
mod odct;
mod operator;
mod sedil;
mod statistics;
mod sukro;

pub use alternation::make_default_pursuit;
pub use ksvd::{KSvd, KSvdOptions};
pub use model::PatchModel;
pub use modes::infer_modes;
pub(crate) use modes::make_default_modes;
pub use odct::Odct;
pub use sedil::{SeDiL, SeDiLOptions};
pub use sukro::{SuKro, SuKroOptions, SuKroSolver};
