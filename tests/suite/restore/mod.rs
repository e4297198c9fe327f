//! Denoising and low-rank recovery.

#[cfg(feature = "io")]
pub mod arrays;
mod complex;
pub mod compression;
pub mod denoise;
pub mod dynamic_range;
pub mod imputation;
mod inverse;
pub mod low_rank;
mod robust_pca;
