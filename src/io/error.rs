//! Constructors of [`FileError`], and its conversions from the errors of codec crates.

use std::fmt::Display;
use std::io;

use crate::FileError;
use crate::support::file_error::RECOPY_HINT;

impl FileError {
    pub(in crate::io) fn truncated(reason: impl Into<String>) -> Self {
        Self::Truncated { reason: reason.into() }
    }

    /// [`Malformed`](Self::Malformed), with the advice to copy the file again.
    pub(in crate::io) fn corrupt(reason: impl Display) -> Self {
        Self::malformed(format!("{reason}: {RECOPY_HINT}"))
    }

    pub(in crate::io) fn invalid_input(reason: impl Into<String>) -> Self {
        Self::InvalidInput { reason: reason.into() }
    }

    pub(in crate::io) fn invalid_output(reason: impl Into<String>) -> Self {
        Self::InvalidOutput { reason: reason.into() }
    }

    /// An I/O error of `kind` with a custom `message`.
    pub(in crate::io) fn io(kind: io::ErrorKind, message: impl Into<String>) -> Self {
        Self::Io(io::Error::new(kind, message.into()))
    }

    /// Wraps a codec's `error`, or keeps the kind of an I/O error among its sources.
    pub(in crate::io) fn from_codec(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        let mut sources = std::iter::successors(error.source(), |source| source.source());
        match sources.find_map(|source| source.downcast_ref().map(io::Error::kind)) {
            Some(kind) => io::Error::new(kind, error).into(),
            None => Self::Codec(Box::new(error)),
        }
    }

    /// Prefixes the message with `location`, such as a member or a frame. Variants without a
    /// free-form message are unchanged.
    pub(in crate::io) fn with_location(mut self, location: impl Display) -> Self {
        match &mut self {
            Self::Io(error) => return Self::io(error.kind(), format!("{location}: {error}")),
            Self::Truncated { reason: text }
            | Self::Malformed { reason: text }
            | Self::Unsupported { feature: text, .. } => *text = format!("{location}: {text}"),
            _ => {}
        }
        self
    }
}

/// Implements `From<$type>`. `$io_variant` is the variant of `$type` that wraps an [`io::Error`].
macro_rules! impl_from_codec_error {
    ($type:ty $(, $io_variant:path)?) => {
        #[doc(hidden)]
        impl From<$type> for FileError {
            fn from(error: $type) -> Self {
                $(if let $io_variant(error) = error {
                    return error.into();
                })?
                Self::from_codec(error)
            }
        }
    };
}

impl_from_codec_error!(std::num::TryFromIntError);
impl_from_codec_error!(zip::result::ZipError, zip::result::ZipError::Io);
#[cfg(feature = "recordings")]
#[doc(hidden)]
impl From<csv::Error> for FileError {
    fn from(error: csv::Error) -> Self {
        match error.kind() {
            csv::ErrorKind::Io(source) => io::Error::new(source.kind(), error).into(),
            _ => Self::from_codec(error),
        }
    }
}
#[cfg(feature = "images")]
impl_from_codec_error!(image::ImageError, image::ImageError::IoError);
#[cfg(feature = "images")]
impl_from_codec_error!(tiff::TiffError, tiff::TiffError::IoError);
