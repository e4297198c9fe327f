//! Signal processing for sparse models: training sources, preprocessing, patches, noise estimation
//! and quality metrics.

mod cosine;
mod mosaic;
mod noise;
mod patches;
mod preprocess;
#[cfg(feature = "io")]
mod preview;
mod psf;
mod quality;
pub(crate) mod recording;
mod smooth;
mod source;
mod tiles;
mod window_norms;

pub(crate) use cosine::make_cosine_basis;
pub(crate) use mosaic::mosaic;
#[cfg(feature = "io")]
pub(crate) use noise::LevelAxis;
pub(crate) use noise::{
    LevelMap, NoiseEstimator, NoiseSpectrum, Plane, PoissonGaussianModel, SpeckleModel,
    VarianceModel, detect_clipping, estimate_center_and_step, select_image_axes, select_quantile,
    stabilize_count,
};
pub use patches::Patches;
pub(crate) use patches::{PatchGrid, ensure_patch_fits, fit_patch_size};
pub(crate) use preprocess::restore_signals;
pub use preprocess::{Preprocess, Removed};
#[cfg(feature = "io")]
pub(crate) use preview::render_preview;
pub use psf::Psf;
pub(crate) use psf::remap_axes;
pub use quality::psnr;
pub(crate) use smooth::{SmoothingKernel, smooth_axis};
pub use source::{Masked, Signals};
pub(crate) use tiles::{Stencil, Tile, Tiling, WeightedSums};
pub(crate) use window_norms::{compute_window_energies, compute_window_norm_quantile};
