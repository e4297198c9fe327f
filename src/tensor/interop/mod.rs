//! Implementations of other crates' traits and conversions, each behind that crate's feature.

#[cfg(feature = "approx")]
mod approx;
#[cfg(feature = "ndarray")]
mod ndarray;
