//! Conditions that a user should know of, although the operation succeeded.

use crate::solver::{Report, Stop};

/// A caveat of a result. Its message names no remedy, since that depends on the front end.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// A solver stopped at its iteration limit.
    #[error("not converged at the iteration limit, {iterations}")]
    NotConverged {
        /// The number of iterations that ran.
        iterations: usize,
    },

    /// Robust PCA's low-rank part has full rank, or its sparse part is dense.
    #[error(
        "the data is not low-rank plus sparse: the low-rank part has rank {rank}, and {:.0}% of the sparse part is non-zero",
        100.0 * density
    )]
    NotSeparable {
        /// The tubal rank of the low-rank part.
        rank: usize,
        /// The fraction of non-zeros in the sparse part.
        density: f64,
    },

    /// Robust PCA left missing values in the low-rank part, such as those of an empty row.
    #[error(
        "no known value determines {count} missing values, so the low-rank part has NaN there (0 in integers)"
    )]
    UndeterminedValues {
        /// The number of such values.
        count: usize,
    },

    /// Learning from recordings found nothing but noise.
    #[error("no waveform recurs above the noise, so every filter is zero")]
    NoWaveforms,

    /// Completion or inpainting found no missing value.
    #[error("nothing to fill: no value is NaN or masked")]
    NothingMissing,

    /// A compressed file is larger than the values that it holds.
    #[error("the file is larger than the input's {raw_bytes} raw bytes")]
    NoSizeReduction {
        /// The size of the input's values.
        raw_bytes: usize,
    },

    /// The checksum of codes without a fingerprint neither confirms nor excludes their model.
    #[error("the codes were encoded with other filters, or with these in a higher precision")]
    UnverifiedModel,

    /// Codes do not hold what their model's preprocessing removed.
    #[error(
        "the codes lack the offset and gain that preprocessing removed, and so will the result"
    )]
    MissingPreprocessing,

    /// A dictionary does not span some signal to within the residual limit.
    #[error(
        "the dictionary cannot meet the residual limit {limit}: the largest residual is {max_residual:.5e}"
    )]
    ResidualLimitMissed {
        /// The requested limit.
        limit: f64,
        /// The largest residual norm of any signal.
        max_residual: f64,
    },
}

impl Warning {
    /// Returns [`NotConverged`](Self::NotConverged) if the run stopped at its iteration limit.
    pub(super) fn from_report(Report { stop, iterations, .. }: Report) -> Option<Self> {
        (stop == Stop::IterationLimit).then_some(Self::NotConverged { iterations })
    }
}
