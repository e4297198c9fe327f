//! Why a file cannot be read or written.

use std::io;
use std::path::PathBuf;

use super::error::Error;

/// The advice in errors about a truncated or corrupt file.
pub(crate) const RECOPY_HINT: &str = "copy or save it again";

/// The cause in an [`Error::File`].
///
/// Match on the variant. A `reason`, `feature` or `conversion` is text for the message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// An I/O error, such as a missing file or a full disk, with its original
    /// [`kind`](io::Error::kind).
    #[error(transparent)]
    Io(io::Error),

    /// The file ends before its contents do.
    #[error("the file is truncated ({reason}): {RECOPY_HINT}")]
    Truncated {
        /// What is missing.
        reason: String,
    },

    /// The contents violate the file's format.
    #[error("{reason}")]
    Malformed {
        /// Which part is invalid.
        reason: String,
    },

    /// The first bytes match no known format.
    #[error("the file format is unknown: tubal reads {supported}")]
    UnknownFormat {
        /// The extensions of the supported formats.
        supported: String,
    },

    /// A known format, or a feature of one, that cannot be read.
    #[error("{feature} is not supported. To convert it: {conversion}")]
    Unsupported {
        /// The format or the feature.
        feature: String,
        /// How to convert the file to a supported one.
        conversion: String,
    },

    /// A model, codes or a compressed tensor that a newer release wrote.
    #[error(
        "its format version is {version}, but this tubal reads up to version {max_version}: upgrade it"
    )]
    UnsupportedVersion {
        /// The format version of the file.
        version: u64,
        /// The newest supported version.
        max_version: u64,
    },

    /// A stored object of another kind, such as codes instead of a model.
    #[error("its kind is {actual:?}, but must be {expected:?}")]
    KindMismatch {
        /// The kind that the operation reads.
        expected: String,
        /// The kind in the file.
        actual: String,
    },

    /// The file has no array of the requested name.
    #[error("it has no array {name:?}; its named arrays are {available:?}")]
    MissingMember {
        /// The requested name.
        name: String,
        /// The names in the file.
        available: Vec<String>,
    },

    /// The file has several arrays, and none is selected.
    #[error("it has the arrays {available:?}: select one, as in file.{extension}:name")]
    AmbiguousMember {
        /// The names in the file.
        available: Vec<String>,
        /// The extension of the file's format.
        extension: &'static str,
    },

    /// A well-formed input that does not suit the operation, such as a directory of images of
    /// different sizes, or a MAT selector that names no numeric array.
    #[error("{reason}")]
    InvalidInput {
        /// Which requirement is not met.
        reason: String,
    },

    /// An output whose path is invalid, or whose format cannot represent the data.
    #[error("{reason}")]
    InvalidOutput {
        /// Which requirement is not met.
        reason: String,
    },

    /// Writing the output would overwrite an input.
    #[error("it would overwrite the input {}", input.display())]
    OverwritesInput {
        /// The path of the input, as it was given.
        input: PathBuf,
    },

    /// The contents are invalid for the operation, or do not fit in memory.
    #[error(transparent)]
    Content(Box<Error>),

    /// Any other error of a decoder or an encoder.
    #[error(transparent)]
    Codec(Box<dyn std::error::Error + Send + Sync>),
}

/// An unexpected end of file becomes [`FileError::Truncated`].
impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            kind @ io::ErrorKind::UnexpectedEof => Self::Truncated { reason: kind.to_string() },
            _ => Self::Io(error),
        }
    }
}

impl From<Error> for FileError {
    fn from(error: Error) -> Self {
        Self::Content(Box::new(error))
    }
}

#[cfg(feature = "io")]
impl FileError {
    pub(crate) fn malformed(reason: impl Into<String>) -> Self {
        Self::Malformed { reason: reason.into() }
    }

    /// `feature` must be a singular noun phrase.
    pub(crate) fn unsupported(feature: impl Into<String>, conversion: &str) -> Self {
        Self::Unsupported { feature: feature.into(), conversion: conversion.into() }
    }
}
