//! File input and output for arrays, images, models and codes.
//!
//! A file can have any order and element type, so [`read`] returns [`Data`] with an [`Array`],
//! which converts to a [`Tensor`](crate::tensor::Tensor). The feature `io` enables NPY, NPZ and
//! MAT; `images` adds PNG, JPEG, TIFF, directories of them and Y4M video; `recordings` CSV, TSV and
//! WAV; and `hdf5` reading of HDF5 and MAT 7.3. Every write is atomic: a failure leaves an existing file unchanged.
//!
//! ```
//! use tubal::{io, prelude::*};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! let path = directory.path().join("a.npy");
//! let a = Tensor::<f64, 3>::random([2, 3, 4], 0);
//! io::write(&path, a.clone())?;
//! assert_eq!(io::read(&path)?.into_tensor()?, a);
//! # Ok::<(), tubal::Error>(())
//! ```

mod error;
mod formats;
mod input;
mod output;
mod stored;

use std::path::Path;

pub use formats::format::Format;
pub use formats::npz::{Archive, Members};
#[cfg(feature = "images")]
pub use input::directory::{Picture, holds_pictures, list_pictures};
#[cfg(feature = "images")]
pub use input::mask::read_mask;
pub use input::{read, read_bytes};
pub use output::temporary::remove_temporary_files;
pub use output::{Output, write};
pub use stored::checkpoint::Checkpoint;
pub use stored::compressed::compress;

pub use crate::dynamic::arranged::Arranged;
pub use crate::dynamic::array::axes::Axes;
pub use crate::dynamic::array::data::{Data, Form, Length};
pub use crate::dynamic::array::dense::Array;
pub use crate::dynamic::array::element::ElementType;
pub use crate::dynamic::array::roles::Roles;
pub use crate::dynamic::array::sparse::SparseArray;
pub use crate::dynamic::stored::codes::StoredCodes;
pub use crate::dynamic::stored::compressed::StoredCompressed;
pub use crate::dynamic::stored::dictionary::StoredDictionary;
pub use crate::dynamic::stored::model::StoredModel;
use crate::{Error, FileError};

/// The path that errors report for a file that is read from memory.
const IN_MEMORY_PATH: &str = "(bytes in memory)";

/// Runs `operation`, and wraps its error in [`Error::File`] with `path` unless it already is one.
fn with_path_context<T>(
    path: &Path,
    operation: impl FnOnce() -> Result<T, FileError>,
) -> crate::Result<T> {
    operation().map_err(|source| match source {
        FileError::Content(error) if matches!(*error, Error::File { .. }) => *error,
        source => Error::File { path: path.into(), source },
    })
}
