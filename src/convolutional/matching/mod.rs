//! Template matching in recordings: convolutional matching pursuit, the noise level that each
//! template sees, and the detection of artifacts.
//!
//! Learning uses it to find waveforms, and encoding to mask artifacts. It works in `f32`, on
//! whitened data whose noise has a deviation near 1.

mod recording;
mod threshold;

mod bank;
mod bursts;
mod levels;
mod weighting;

mod pursuit;

mod decomposition;
mod shape;

pub(super) use bank::{PairTable, TemplateBank, compute_envelope, correlate_at_lag};
pub(super) use decomposition::Decomposition;
pub(super) use levels::{divide_by_levels, estimate_noise_levels};
pub(super) use pursuit::{MISMATCH_RATIO, MatchRules, REFRACTORY_DIVISOR, STRICT_MISMATCH_RATIO};
pub(super) use recording::{Match, Recording, WindowSums};
pub(super) use shape::{
    compute_fractional_coherence, estimate_continuations, find_peak_index, is_sustained,
};
pub(super) use threshold::{compute_threshold_factor, estimate_correlation_deviation};
