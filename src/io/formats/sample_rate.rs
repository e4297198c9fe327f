//! The conventions by which MAT and HDF5 files state a sample rate.

use crate::dynamic::array::data::validate_sample_rate;
use crate::dynamic::{Array, ElementType};

/// The names of a variable or an attribute that holds the rate in Hz. `srate` is EEGLAB's, `fsample`
/// FieldTrip's and `sfreq` MNE's.
const RATE_NAMES: [&str; 8] =
    ["fs", "Fs", "srate", "fsample", "sfreq", "sample_rate", "sampling_rate", "sampling_frequency"];

/// Returns the first valid rate that `read_value` gives for one of the conventional names.
pub(super) fn find_sample_rate(read_value: impl FnMut(&str) -> Option<Array>) -> Option<f64> {
    RATE_NAMES.into_iter().filter_map(read_value).find_map(to_sample_rate)
}

/// Returns the only element of `array`, if it is a valid rate.
pub(super) fn to_sample_rate(array: Array) -> Option<f64> {
    let scalar = array.reshape(&[]).ok()?;
    validate_sample_rate(scalar.into_vec(ElementType::F64).ok()?[0]).ok()
}
