//! Reading a file of any supported format.

#[cfg(feature = "images")]
pub(super) mod directory;
#[cfg(feature = "images")]
pub(super) mod listing;
#[cfg(feature = "images")]
pub(super) mod mask;
#[cfg(feature = "images")]
mod training_set;

use std::path::Path;

use crate::dynamic::{Array, Data};
#[cfg(feature = "hdf5")]
use crate::io::formats::hdf5;
use crate::io::formats::source::{OpenedInput, get_display_name};
use crate::io::formats::{mat, npy};
#[cfg(feature = "images")]
use crate::io::formats::{png_jpeg, tiff, y4m};
#[cfg(feature = "recordings")]
use crate::io::formats::{table, wav};
use crate::io::{Archive, Format, IN_MEMORY_PATH, with_path_context};
use crate::{FileError, Result};

/// Reads a file of any [`Format`], or standard input if the path is `-`.
///
/// `file.npz:name`, `file.mat:name` and `file.h5:group/name` select one array of several,
/// `file.mat:EEG.data` a field of a struct, and `file.csv:Fz,Cz` columns of a table. A table or a WAV
/// file is `[samples, channels]`. A sparse array is converted to dense. An image is `[H, W]` or `[H, W, C]`, with its
/// EXIF orientation applied and its alpha in the [`Form`](crate::io::Form). A TIFF stack has more
/// leading axes, and a video is `[frames, H, W, C]`. The images of a directory must have the same
/// shape and type, and are stacked along a first axis `n`. See the [module](crate::io) for an
/// example.
///
/// A video whose RGB values leave the range from 0 to white is `int16`, or `int32` above 8 bits, so
/// that nothing is clipped on the way back to Y4M. `Data::into_gamut` clips it.
///
/// # Errors
///
/// [`Error::File`](crate::Error::File) if `path` cannot be read, is malformed, has an unsupported
/// format or does not fit in memory, or if it has several arrays and none is selected.
#[doc(alias("load", "loadmat", "imread"))]
pub fn read(path: impl AsRef<Path>) -> Result<Data> {
    Contents::open(path.as_ref())?.into_data()
}

/// [`read`], from the bytes of a file.
///
/// ```
/// use tubal::{Error, FileError};
///
/// let error = tubal::io::read_bytes(b"GIF89a\x01\0").unwrap_err();
/// assert!(matches!(error, Error::File { source: FileError::Unsupported { .. }, .. }));
/// ```
///
/// # Errors
///
/// As for [`read`].
pub fn read_bytes(bytes: &[u8]) -> Result<Data> {
    Contents::from_bytes(bytes)?.into_data()
}

/// The contents of an input. It is opened only once, because a stream cannot be reopened for
/// another reader.
#[allow(clippy::large_enum_variant, reason = "there is one for each input, and it is short-lived")]
pub(in crate::io) enum Contents<'a> {
    /// An NPZ file of which no member was selected.
    Archive(Archive<'a>),
    Data(Data),
}

impl<'a> Contents<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, decode)
    }

    /// [`open`](Self::open), with `decoder` applied to the file, or to each file of a directory.
    pub fn open_with(path: &Path, decoder: Decoder) -> Result<Self> {
        let (path, variable) = split_variable(path);
        let name = get_display_name(path);
        with_path_context(name, || {
            #[cfg(feature = "images")]
            if path.is_dir() && path != Path::new(crate::io::formats::source::STANDARD_INPUT_PATH) {
                let read_file = |path: &Path| Contents::open_with(path, decoder)?.into_data();
                return directory::read_directory(path, &read_file).map(Self::Data);
            }
            decoder(OpenedInput::open(path)?, name, variable)
        })
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let path = Path::new(IN_MEMORY_PATH);
        with_path_context(path, || decode(OpenedInput::from_bytes(bytes)?, path, None))
    }

    /// Returns the data. An archive must hold exactly one array, dense or sparse.
    pub fn into_data(self) -> Result<Data> {
        match self {
            Self::Archive(mut archive) => {
                archive.with_path_context(read_single_array).map(Data::from)
            }
            Self::Data(data) => Ok(data),
        }
    }
}

/// The signature of [`decode`].
type Decoder = for<'a> fn(OpenedInput<'a>, &Path, Option<&str>) -> Result<Contents<'a>, FileError>;

/// Splits `file:variable` into its parts, unless a file with the whole name exists.
pub(in crate::io) fn split_variable(path: &Path) -> (&Path, Option<&str>) {
    let text = path.to_str().filter(|text| text.contains(':') && !path.exists()).unwrap_or("");
    // Both the file's name and the variable's may contain a colon.
    let mut splits =
        text.rmatch_indices(':').map(|(index, _)| (&text[..index], &text[index + 1..]));
    match splits.find(|(file, _)| Path::new(file).is_file()) {
        Some((file, name)) => (Path::new(file), Some(name)),
        None => (path, None),
    }
}

/// Decodes `input`, or its array `variable`. Errors of an archive will name `path`.
pub(in crate::io) fn decode<'a>(
    input: OpenedInput<'a>,
    path: &Path,
    variable: Option<&str>,
) -> Result<Contents<'a>, FileError> {
    match input.format {
        Format::Mat => return mat::read_data(input, variable).map(Contents::Data),
        #[cfg(feature = "hdf5")]
        Format::Hdf5 => return hdf5::read_data(input, variable).map(Contents::Data),
        #[cfg(feature = "recordings")]
        Format::Csv => return table::read_table(input, variable).map(Contents::Data),
        _ => {}
    }
    let OpenedInput { mut source, length, format, .. } = input;
    Ok(Contents::Data(match (format, variable) {
        (Format::Npz, None) => return Ok(Contents::Archive(Archive::new(source, path)?)),
        (Format::Npz, Some(name)) => Archive::new(source, path)?.array(name)?.into(),
        (_, Some(name)) => {
            Err(FileError::MissingMember { name: name.into(), available: Vec::new() })?
        }
        #[cfg(feature = "images")]
        (Format::Png | Format::Jpeg, _) => png_jpeg::read_image(&mut *source, length, format)?,
        #[cfg(feature = "images")]
        (Format::Tiff, _) => tiff::read_image(&mut *source, length)?,
        #[cfg(feature = "images")]
        (Format::Y4m, _) => y4m::read_video(&mut *source, length)?,
        #[cfg(feature = "recordings")]
        (Format::Wav, _) => wav::read_recording(&mut *source, length)?,
        _ => npy::read_array(&mut source, length)?.into(),
    }))
}

fn read_single_array(archive: &mut Archive<'_>) -> Result<Array, FileError> {
    Ok(match &archive.names()[..] {
        [name] => archive.array(name)?,
        [] => Err(FileError::invalid_input(
            "it is a ZIP archive with no NumPy arrays: use numpy.savez, or save a workbook as CSV",
        ))?,
        _ if archive.is_sparse() => archive.sparse()?.to_dense()?,
        names => Err(FileError::AmbiguousMember { available: names.to_vec(), extension: "npz" })?,
    })
}
