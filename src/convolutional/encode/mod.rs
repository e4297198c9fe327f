//! Encoding: sparse codes of signals under fixed filters.

mod artifacts;
mod blur;
mod clipping;
mod coder;
mod conditioning;
mod inpaint;
mod pipeline;
mod projection;
mod target;
mod weights;

pub use coder::{Coder, Encoded};
#[cfg(feature = "io")]
pub(crate) use pipeline::{EncodeInput, EncodeOutput};
