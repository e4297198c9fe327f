//! The result of a singular value decomposition.

use faer::Mat;

/// The thin SVD `u * diag(values) * vᴴ`, with `values` in descending order.
pub(crate) struct SvdFactors<T> {
    pub(crate) u: Mat<T>,
    pub(crate) values: Vec<f64>,
    pub(crate) v: Mat<T>,
}
