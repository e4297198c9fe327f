//! NPZ files: ZIP archives of named NPY files.

use std::io::{Cursor, ErrorKind, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::source::{OpenedInput, Source, get_display_name};
use super::{mat, npy};
use crate::dynamic::{Array, ElementType};
use crate::io::{IN_MEMORY_PATH, with_path_context};
use crate::{FileError, Result};

/// An NPZ file, stored or deflated, from which members are read by name.
///
/// ```
/// use tubal::io::{Archive, Array, Members, Output};
///
/// # let directory = tempfile::tempdir().unwrap();
/// let path = directory.path().join("run.npz");
/// let members = Members::default().array("sigma", Array::from(2.5)).text("method", "ksvd");
/// Output::new(&path)?.write_members(&members)?;
///
/// let mut archive = Archive::open(&path)?;
/// assert_eq!((archive.number("sigma")?, archive.text("method")?), (2.5, "ksvd".into()));
/// # Ok::<(), tubal::Error>(())
/// ```
pub struct Archive<'a> {
    zip: ZipArchive<Box<dyn Source + 'a>>,
    path: PathBuf,
}

impl<'a> Archive<'a> {
    /// Opens a file, or standard input if `path` is `-`. A stream is read into memory.
    ///
    /// # Errors
    ///
    /// If `path` cannot be read, or is not an NPZ file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = get_display_name(path);
        with_path_context(name, || Self::new(OpenedInput::open(path)?.source, name))
    }

    /// Opens an NPZ file from its `bytes`.
    ///
    /// # Errors
    ///
    /// If `bytes` is not a complete ZIP archive.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let path = Path::new(IN_MEMORY_PATH);
        with_path_context(path, || Self::new(Box::new(Cursor::new(bytes)), path))
    }

    pub(in crate::io) fn new(source: Box<dyn Source + 'a>, path: &Path) -> Result<Self, FileError> {
        let zip = ZipArchive::new(source).map_err(|error| match error {
            ZipError::Io(error) if error.kind() != ErrorKind::InvalidInput => error.into(),
            error => FileError::corrupt(format!("not an NPZ file, or a truncated one ({error})")),
        })?;
        Ok(Self { zip, path: path.into() })
    }

    /// The names of the members.
    pub fn names(&self) -> Vec<String> {
        let files = self.zip.file_names().flatten();
        files.filter_map(|file| file.strip_suffix(".npy").map(String::from)).collect()
    }

    /// Whether there is a member of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// Reads the numeric array `name`.
    ///
    /// # Errors
    ///
    /// If the member is absent or malformed, has an unsupported element type, or does not fit in
    /// memory.
    pub fn array(&mut self, name: &str) -> Result<Array> {
        self.read_member(name, npy::read_array)
    }

    /// Reads the real scalar `name`.
    ///
    /// # Errors
    ///
    /// As for [`array`](Self::array), and if the member is complex or does not have exactly one
    /// element.
    pub fn number(&mut self, name: &str) -> Result<f64> {
        self.read_member(name, |source, length| {
            let array = npy::read_array(source, length)?;
            if array.element().is_complex() || array.shape().iter().any(|&length| length != 1) {
                return Err(FileError::malformed(format!(
                    "expected a real scalar, but found {array:?}"
                )));
            }
            Ok(array.into_vec(ElementType::F64)?[0])
        })
    }

    /// Reads the byte string `name`.
    ///
    /// # Errors
    ///
    /// If the member is absent or malformed, or is not a byte string in UTF-8.
    pub fn text(&mut self, name: &str) -> Result<String> {
        self.read_member(name, npy::read_text)
    }

    /// Runs `operation`, and adds this file's path to its error.
    pub(in crate::io) fn with_path_context<T>(
        &mut self,
        operation: impl FnOnce(&mut Self) -> Result<T, FileError>,
    ) -> Result<T> {
        with_path_context(&self.path.clone(), || operation(self))
    }

    fn read_member<T>(
        &mut self,
        name: &str,
        read: fn(&mut dyn Read, u64) -> Result<T, FileError>,
    ) -> Result<T> {
        self.with_path_context(|archive| {
            if !archive.contains(name) {
                return Err(FileError::MissingMember {
                    name: name.into(),
                    available: archive.names(),
                });
            }
            let mut file = archive.zip.by_name(&format!("{name}.npy"))?;
            let length = file.size();
            let result = read(&mut file, length).and_then(|value| {
                // The checksum is compared only when the end is reached.
                std::io::copy(&mut file, &mut std::io::sink())?;
                Ok(value)
            });
            result.map_err(|error| error.with_location(format_args!("array {name:?}")))
        })
    }
}

/// The members of an NPZ or a MAT file that is to be written. See [`Archive`] for an example.
#[derive(Clone, Debug, Default)]
pub struct Members {
    arrays: Vec<(String, Array)>,
    texts: Vec<(String, String)>,
}

impl Members {
    /// Adds an array, unless it is `None`.
    pub fn array(mut self, name: &str, array: impl Into<Option<Array>>) -> Self {
        self.arrays.extend(array.into().map(|array| (name.into(), array)));
        self
    }

    /// Adds a string, which NumPy reads as bytes.
    pub fn text(mut self, name: &str, text: impl ToString) -> Self {
        self.texts.push((name.into(), text.to_string()));
        self
    }

    pub(in crate::io) fn write_mat(&self, target: &mut impl Write) -> Result<(), FileError> {
        if !self.texts.is_empty() {
            return Err(FileError::invalid_output("models, codes and strings need a .npz file"));
        }
        mat::write_variables(target, &self.arrays)
    }

    pub(in crate::io) fn write_npz(&self, target: impl Write + Seek) -> Result<(), FileError> {
        // If it were dropped after a failure, `ZipWriter` would try to finish the archive and print
        // an error.
        let mut zip = ManuallyDrop::new(ZipWriter::new(target));
        // As in NumPy, every member gets the ZIP64 fields that one over 4 GB needs.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        for (name, text) in &self.texts {
            zip.start_file(format!("{name}.npy"), options)?;
            npy::write_text(&mut *zip, text)?;
        }
        for (name, array) in &self.arrays {
            zip.start_file(format!("{name}.npy"), options)?;
            npy::write_array(&mut *zip, array)?;
        }
        ManuallyDrop::into_inner(zip).finish()?;
        Ok(())
    }
}
