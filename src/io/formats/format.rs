//! The file formats, and how each is recognized.

use std::path::Path;

/// A file format. An input's is detected from its magic bytes, and an output's from its extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One NumPy array.
    Npy,
    /// A ZIP archive of named NumPy arrays.
    Npz,
    /// MATLAB's named arrays, in versions 5 to 7. The feature `hdf5` adds reading of version 7.3.
    Mat,
    /// A text table: CSV or TSV. Without the feature `recordings`, only events and lines of text
    /// can be written to it.
    Csv,
    /// Uncompressed audio.
    #[cfg(feature = "recordings")]
    Wav,
    /// HDF5 datasets. They can be read, but not written.
    #[cfg(feature = "hdf5")]
    Hdf5,
    /// A PNG image.
    #[cfg(feature = "images")]
    Png,
    /// A JPEG image.
    #[cfg(feature = "images")]
    Jpeg,
    /// A TIFF image or stack.
    #[cfg(feature = "images")]
    Tiff,
    /// Uncompressed video, as ffmpeg reads and writes it.
    #[cfg(feature = "images")]
    Y4m,
    /// A directory of images.
    #[cfg(feature = "images")]
    Folder,
}

/// How a single-file format is recognized.
struct FormatEntry {
    format: Format,
    /// The alternatives for the first bytes of a file. Empty if other bytes identify the format.
    magic_bytes: &'static [&'static [u8]],
    /// In lower case. Messages list the first.
    extensions: &'static [&'static str],
}

#[cfg(feature = "hdf5")]
const HDF5_MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";

/// All readable single-file formats.
const FILE_FORMATS: &[FormatEntry] = &[
    FormatEntry { format: Format::Npy, magic_bytes: &[b"\x93NUMPY"], extensions: &["npy"] },
    FormatEntry {
        format: Format::Npz,
        magic_bytes: &[b"PK\x03\x04", b"PK\x05\x06"],
        extensions: &["npz"],
    },
    FormatEntry { format: Format::Mat, magic_bytes: &[b"MATLAB "], extensions: &["mat"] },
    #[cfg(feature = "hdf5")]
    FormatEntry { format: Format::Hdf5, magic_bytes: &[HDF5_MAGIC], extensions: &["h5", "hdf5"] },
    #[cfg(feature = "recordings")]
    FormatEntry { format: Format::Csv, magic_bytes: &[], extensions: &["csv", "tsv"] },
    #[cfg(feature = "recordings")]
    FormatEntry { format: Format::Wav, magic_bytes: &[], extensions: &["wav"] },
    #[cfg(feature = "images")]
    FormatEntry { format: Format::Png, magic_bytes: &[b"\x89PNG"], extensions: &["png"] },
    #[cfg(feature = "images")]
    FormatEntry {
        format: Format::Jpeg,
        magic_bytes: &[b"\xff\xd8\xff"],
        extensions: &["jpg", "jpeg"],
    },
    #[cfg(feature = "images")]
    FormatEntry {
        format: Format::Tiff,
        magic_bytes: &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"],
        extensions: &["tif", "tiff"],
    },
    #[cfg(feature = "images")]
    FormatEntry { format: Format::Y4m, magic_bytes: &[b"YUV4MPEG2 "], extensions: &["y4m"] },
];

impl Format {
    pub(in crate::io) fn from_signature(prefix: &[u8]) -> Option<Self> {
        let matches_any =
            |alternatives: &[&[u8]]| alternatives.iter().any(|magic| prefix.starts_with(magic));
        // A MAT file may start with any text. Its version and byte order follow that.
        let is_mat =
            matches!(prefix.get(124..128), Some([0, 1 | 2, b'I', b'M'] | [1 | 2, 0, b'M', b'I']));
        let entry = FILE_FORMATS.iter().find(|entry| matches_any(entry.magic_bytes));
        if entry.is_some() || is_mat {
            return Some(entry.map_or(Self::Mat, |entry| entry.format));
        }
        // A user block, whose length is a power of two from 512, may precede the superblock.
        #[cfg(feature = "hdf5")]
        if (9..).map_while(|bits| prefix.get(1 << bits..)).any(|rest| rest.starts_with(HDF5_MAGIC))
        {
            return Some(Self::Hdf5);
        }
        #[cfg(feature = "recordings")]
        if let Some((b"RIFF" | b"RF64" | b"BW64", [_, _, _, _, b'W', b'A', b'V', b'E', ..])) =
            prefix.split_first_chunk::<4>()
        {
            return Some(Self::Wav);
        }
        #[cfg(feature = "recordings")]
        if super::unsupported::is_plain_text(prefix) {
            return Some(Self::Csv);
        }
        None
    }

    pub(in crate::io) fn from_extension(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_lowercase();
        FILE_FORMATS
            .iter()
            .find(|entry| entry.extensions.contains(&&*extension))
            .map(|entry| entry.format)
    }

    /// The extensions of the formats that satisfy `predicate`, for messages.
    pub(in crate::io) fn list_extensions(predicate: fn(Self) -> bool) -> String {
        let entries = FILE_FORMATS.iter().filter(|entry| predicate(entry.format));
        Vec::from_iter(entries.map(|entry| format!(".{}", entry.extensions[0]))).join(", ")
    }

    pub(in crate::io) fn is_writable(self) -> bool {
        match self {
            #[cfg(feature = "hdf5")]
            Self::Hdf5 => false,
            _ => true,
        }
    }

    /// Whether the format holds pixels rather than arrays of any kind.
    pub fn is_picture(self) -> bool {
        match self {
            #[cfg(feature = "images")]
            Self::Png | Self::Jpeg | Self::Tiff | Self::Y4m | Self::Folder => true,
            _ => false,
        }
    }
}
