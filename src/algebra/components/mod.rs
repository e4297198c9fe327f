//! Decompositions into principal components: the HOSVD and tensor PCA.

pub(crate) mod hosvd;
mod pca;
pub(crate) mod pca_parts;
mod selection;

pub use hosvd::{Hosvd, HosvdOptions};
pub use pca::{PcaFit, PcaModel, TensorPca};
