//! Files of convolutional codes.

use super::impl_readers;
use crate::convolutional::Boundary;
use crate::dynamic::StoredCodes;
use crate::dynamic::{Array, ElementType, SparseArray};
use crate::io::input::Contents;
use crate::io::{Archive, Format, Output};
use crate::{FileError, Result};

const KIND: &str = "tcsc-codes";

/// The format version of complex codes, which readers of version 1 cannot decode.
const COMPLEX_VERSION: i64 = 2;

impl_readers!(
    /// Reads a file of codes, or a plain dense or sparse array of them.
    StoredCodes
);

impl StoredCodes {
    fn decode(contents: Contents<'_>) -> Result<Self> {
        let mut archive = match contents {
            Contents::Archive(archive) if archive.has_header() || archive.is_sparse() => archive,
            plain_array => {
                let sparse = SparseArray::from_dense(&plain_array.into_data()?.array)?;
                return Ok(Self::new(sparse, Boundary::Circular));
            }
        };
        archive.with_path_context(|archive| {
            if archive.has_header() {
                archive.validate_versioned_header(KIND, COMPLEX_VERSION)?;
            }
            let boundary = match archive.read_optional("boundary", Archive::text)?.as_deref() {
                None => Boundary::Circular,
                Some("open") => Boundary::Open,
                Some(name) => {
                    Err(FileError::malformed(format!("the boundary {name:?} is not known")))?
                }
            };
            Ok(Self {
                boundary,
                fingerprint: archive
                    .read_optional("fingerprint", Archive::number)?
                    .map(|hash| hash as u32),
                sparse: archive.sparse()?,
                offset: archive.read_optional("offset", Archive::array)?,
                gain: archive.read_optional("gain", Archive::array)?,
                form: archive.read_form()?,
                checksum: archive.read_optional("checksum", Archive::number)?.map(|sum| sum as u32),
            })
        })
    }

    /// Writes the codes and their metadata to an NPZ file, or only the dense codes to an NPY file.
    ///
    /// # Errors
    ///
    /// If `output` has another format, the dense codes do not fit in memory, or the write fails.
    pub fn write(self, output: &Output) -> Result<()> {
        if output.format() == Format::Npy {
            return output.write(self.sparse.to_dense()?.into());
        }
        let version = if self.sparse.values.element().is_complex() { COMPLEX_VERSION } else { 1 };
        let members = self.sparse.into_coo().with_versioned_header(KIND, version);
        let mut members = members.array("offset", self.offset).array("gain", self.gain);
        for (name, hash) in [("checksum", self.checksum), ("fingerprint", self.fingerprint)] {
            members =
                members.array(name, hash.map(|hash| Array::new(&[], ElementType::U32, vec![hash])));
        }
        if self.boundary == Boundary::Open {
            members = members.text("boundary", "open");
        }
        output.write_archive("a set of sparse codes", &members.with_form(self.form))
    }
}
