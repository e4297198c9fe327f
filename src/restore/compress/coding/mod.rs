//! Entropy coding of quantized values. All models are in integer arithmetic, so every machine
//! decodes the same levels.

pub(super) mod entropy;
pub(super) mod levels;
pub(super) mod stream;
