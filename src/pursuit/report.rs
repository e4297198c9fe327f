//! Residual statistics of OMP's codes.

/// The residuals of a call to [`OmpCoder::encode_with_report`](super::OmpCoder::encode_with_report).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OmpReport {
    /// The largest `‖signal − dictionary · code‖` of any signal.
    pub max_residual: f64,
    /// The number of signals that miss a positive residual limit only because of the scalar type's
    /// precision. If that type is `f32`, code them in `f64`.
    pub precision_limited_count: usize,
    /// Whether any of those residuals also exceeds the rounding error of its signal.
    pub(super) is_ill_conditioned: bool,
}

impl OmpReport {
    /// Merges `other`, the report for a disjoint set of signals, into this one.
    pub(super) fn merge(&mut self, other: Self) {
        self.max_residual = self.max_residual.max(other.max_residual);
        self.precision_limited_count += other.precision_limited_count;
        self.is_ill_conditioned |= other.is_ill_conditioned;
    }
}
