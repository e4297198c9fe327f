//! Denoising, deconvolution, robust PCA, completion and compression.
//!
//! ```
//! use tubal::prelude::*;
//!
//! let clean = Tensor::from_fn([1, 1, 64, 64], |[_, _, y, x]| if x + y < 70 { 50.0 } else { 200.0 });
//! let noisy = Tensor::<f32, 4>::random(clean.shape(), 0) * 20.0 + &clean;
//!
//! let denoised = Denoise::new().run(&noisy)?;
//! assert!((denoised.noise[[0, 0]] - 20.0).abs() < 2.0);
//! assert!((denoised.signals - &clean).norm() < 0.3 * (noisy - &clean).norm());
//! # Ok::<(), tubal::Error>(())
//! ```
#![doc = ""]
#![doc = include_str!("../guide/links.md")]
#![doc = include_str!("../../docs/denoising.md")]
#![doc = ""]
#![doc = include_str!("../../docs/deconvolution.md")]
#![doc = ""]
#![doc = include_str!("../../docs/recovery.md")]

pub(crate) mod nonlocal;

pub(crate) mod denoise;
pub(crate) mod inverse;
pub(crate) mod low_rank;

pub(crate) mod complete;
pub(crate) mod compress;

pub use complete::{
    Completed, Completion, CompletionOptions, FillMethod, FillStep, Imputation, Imputed,
};
pub use compress::{Compressed, Compression, Decomposition};
pub use denoise::{Denoise, DenoiseOptions, Denoised, Method, NoiseModel, Protocol};
pub use inverse::{PlugAndPlay, PlugAndPlayOptions, Reconstructed};
pub use low_rank::{RobustPca, RobustPcaOptions, Separated};
