//! Files of patch dictionaries.

use super::impl_readers;
use crate::dynamic::StoredDictionary;
use crate::dynamic::{Array, ElementType};
use crate::io::input::Contents;
use crate::io::{Archive, Members, Output};
use crate::{FileError, Result};

const KIND: &str = "patch-dictionary";

impl_readers!(
    /// Reads a model, or a plain matrix whose columns are atoms for patches of one mode.
    StoredDictionary
);

impl StoredDictionary {
    fn decode(contents: Contents<'_>) -> Result<Self> {
        let mut archive = match contents {
            Contents::Archive(archive) if archive.has_header() => archive,
            plain_array => {
                return Ok(Self::from_matrix(plain_array.into_data()?.array));
            }
        };
        archive.with_path_context(|archive| {
            archive.validate_header(KIND)?;
            let patch = archive.array("patch")?.into_vec::<i64>(ElementType::I64)?;
            let lengths = patch.iter().map(|&length| usize::try_from(length).ok());
            let patch: Vec<usize> = (lengths.collect::<Option<_>>()).ok_or_else(|| {
                FileError::malformed(format!("its patch shape {patch:?} has a negative length"))
            })?;
            let factor_count = if archive.contains("factor0") { patch.len() } else { 0 };
            let factors = (0..factor_count).map(|mode| archive.array(&format!("factor{mode}")));
            Ok(Self {
                factors: factors.collect::<Result<_>>()?,
                matrix: archive.array("dictionary")?,
                scale: archive.read_optional("scale", Archive::array)?,
                patch: Some(patch),
            })
        })
    }

    /// Writes the model to an NPZ file.
    ///
    /// # Errors
    ///
    /// If `output` has another format, or the write fails.
    pub fn write(self, output: &Output) -> Result<()> {
        let patch = Vec::from_iter(self.patch().iter().map(|&length| length as i64));
        let mut members = Members::default()
            .with_header(KIND)
            .array("patch", Array::new(&[patch.len()], ElementType::I64, patch))
            .array("dictionary", self.matrix)
            .array("scale", self.scale);
        for (mode, factor) in self.factors.into_iter().enumerate() {
            members = members.array(&format!("factor{mode}"), factor);
        }
        output.write_archive("a model", &members)
    }
}
