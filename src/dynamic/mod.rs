//! Every operation on arrays whose element type and order are known only at run time (feature `io`).
//!
//! This layer holds the decisions that front ends share: the precision to compute in, the meaning of
//! axes, the alignment of masks, and defaults that depend on the kind of data. Each operation
//! dispatches once, on the element type, and gives the bits that the typed API gives.
//!
//! Its arrays and models are those of [`io`](crate::io), such as [`Array`] and [`StoredModel`].
//! [`Array::from_shared`] borrows memory that something else owns, without a copy.

pub(crate) mod array;
mod mask;
mod precision;
pub(crate) mod stored;
mod warning;

pub(crate) mod arranged;

pub(crate) use array::axes::Axes;
pub(crate) use array::data::{Data, Form, Length};
pub(crate) use array::dense::Array;
pub(crate) use array::element::ElementType;
pub(crate) use array::roles::Roles;
pub(crate) use array::sparse::SparseArray;
pub use mask::Mask;
pub use precision::{Precision, select_scalar};
pub(crate) use stored::codes::StoredCodes;
pub(crate) use stored::compressed::StoredCompressed;
pub(crate) use stored::dictionary::StoredDictionary;
pub(crate) use stored::model::StoredModel;
pub use warning::Warning;

// The algebra.
pub mod linalg;

// Convolutional coding.
mod convolutional;
pub use convolutional::distributed;
pub use convolutional::{
    ChannelMode, CheckpointCallback, DecodeResult, EncodeResult, EncodeSettings, FilterBank,
    LearnResult, LearnSettings, SignalInput, TrainingSet, decode_signals, encode_signals,
    find_events, inpaint_signals, learn_filters,
};

// Patch dictionaries and restoration.
mod patches;
mod restore;

pub use patches::encode::{
    SparseCodes, SparseEncodeOptions, compute_coding_objective, sparse_encode,
};
pub use patches::learn::{LearnedDictionary, learn_ksvd, learn_sukro};
pub use restore::complete::{CompletedData, CompletionMethod, complete};
pub(crate) use restore::compress::compress_data;
pub use restore::compress::{CompressedData, decompress};
pub use restore::deconvolve::deconvolve;
pub use restore::denoise::{DenoisedData, SignalOptions, denoise, estimate_noise, estimate_sigma};
pub use restore::low_rank::{SeparatedData, SparseFormat, robust_pca};
pub use restore::options::{LowRankOptions, LowRankTransform};
