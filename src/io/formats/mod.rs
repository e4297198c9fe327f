//! One module for each file format, and the format detection, byte layouts and pixel conversions
//! that they share.

pub(super) mod format;
#[cfg(feature = "hdf5")]
pub(super) mod hdf5;
#[cfg(feature = "images")]
mod jpeg;
pub(super) mod mat;
pub(super) mod npy;
pub(super) mod npz;
#[cfg(feature = "images")]
pub(super) mod pixels;
#[cfg(feature = "images")]
pub(super) mod png_jpeg;
pub(super) mod raw;
mod sample_rate;
mod scipy_sparse;
pub(super) mod source;
#[cfg(feature = "recordings")]
pub(super) mod table;
#[cfg(feature = "images")]
pub(super) mod tiff;
pub(super) mod unsupported;
#[cfg(feature = "recordings")]
pub(super) mod wav;
#[cfg(feature = "images")]
pub(super) mod y4m;
