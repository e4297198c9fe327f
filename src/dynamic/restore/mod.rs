//! Denoising, robust PCA, completion and compression.

mod channel_axis;
mod missing;
pub(super) mod options;

pub(super) mod complete;
pub(super) mod compress;
pub(super) mod deconvolve;
pub(super) mod denoise;
pub(super) mod low_rank;
