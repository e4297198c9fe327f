//! The NPZ layouts of models, codes, dictionaries and compressed tensors.

pub(super) mod checkpoint;
mod codes;
pub(super) mod compressed;
mod compressed_v1;
mod dictionary;
mod header;
mod model;
mod noise;
mod save;

/// Implements `read` and `from_bytes` for a type with `fn decode(Contents) -> Result<Self>`.
macro_rules! impl_readers {
    ($(#[$summary:meta])* $stored:ident) => {
        impl $stored {
            $(#[$summary])*
            ///
            /// # Errors
            ///
            /// [`File`](crate::Error::File) if `path` cannot be read, is malformed, or has another
            /// kind or a newer format version.
            pub fn read(path: impl AsRef<std::path::Path>) -> crate::Result<Self> {
                Self::decode(crate::io::input::Contents::open(path.as_ref())?)
            }

            /// [`read`](Self::read), from the bytes of a file.
            ///
            /// # Errors
            ///
            /// As for [`read`](Self::read).
            pub fn from_bytes(bytes: &[u8]) -> crate::Result<Self> {
                Self::decode(crate::io::input::Contents::from_bytes(bytes)?)
            }
        }
    };
}
use impl_readers;
