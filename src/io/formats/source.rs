//! Opening an input: a file, a stream or bytes in memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read, Seek};
use std::path::Path;

use super::unsupported;
use crate::FileError;
use crate::io::Format;
use crate::support::error::format_gigabytes;
use crate::support::memory;

/// The size in bytes of the first read from a stream, from which its format is detected.
const INITIAL_READ_LEN: usize = 1 << 12;

/// The maximum number of bytes that decide the format, so that a file and a stream get the same.
const MAX_PREFIX_LEN: usize = 1 << 13;

/// The path that denotes standard input.
pub(in crate::io) const STANDARD_INPUT_PATH: &str = "-";

/// Returns the name by which errors refer to the input at `path`.
pub(in crate::io) fn get_display_name(path: &Path) -> &Path {
    if path == Path::new(STANDARD_INPUT_PATH) { Path::new("(standard input)") } else { path }
}

/// An open file, or bytes in memory.
pub(in crate::io) trait Source: BufRead + Seek {}
impl<S: BufRead + Seek> Source for S {}

/// An input with a known format and length in bytes, positioned at its start.
pub(in crate::io) struct OpenedInput<'a> {
    pub source: Box<dyn Source + 'a>,
    pub length: u64,
    pub format: Format,
    /// A second handle of the input, if it is a regular file.
    #[cfg_attr(not(feature = "hdf5"), expect(dead_code, reason = "only HDF5 uses it"))]
    pub file: Option<File>,
}

impl<'a> OpenedInput<'a> {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        if path == Path::new(STANDARD_INPUT_PATH) {
            if io::stdin().is_terminal() {
                return Err(FileError::invalid_input(
                    "standard input is a terminal: pipe a file or a video into it",
                ));
            }
            return Self::from_bytes(read_stream(&mut io::stdin().lock())?);
        }
        let mut file = File::open(path)?;
        match file.metadata()? {
            metadata if metadata.is_file() => {
                let source = BufReader::new(file.try_clone()?);
                Ok(Self { file: Some(file), ..Self::new(source, metadata.len())? })
            }
            _ => Self::from_bytes(read_stream(&mut file)?),
        }
    }

    pub fn from_bytes(bytes: impl AsRef<[u8]> + 'a) -> Result<Self, FileError> {
        let length = bytes.as_ref().len() as u64;
        Self::new(Cursor::new(bytes), length)
    }

    /// Returns all bytes of the input, whatever the position of `source`.
    #[cfg(any(feature = "hdf5", feature = "recordings"))]
    pub fn read_all(&mut self) -> Result<Vec<u8>, FileError> {
        let mut bytes = memory::zeroed(&[self.length.try_into()?])?;
        self.source.rewind()?;
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn new(mut source: impl Source + 'a, length: u64) -> Result<Self, FileError> {
        let prefix = source.fill_buf()?;
        let format = detect_format(&prefix[..prefix.len().min(MAX_PREFIX_LEN)])?;
        Ok(Self { format, source: Box::new(source), length, file: None })
    }
}

fn detect_format(prefix: &[u8]) -> Result<Format, FileError> {
    Format::from_signature(prefix).ok_or_else(|| unsupported::make_format_error(prefix))
}

/// Reads `stream` to its end. Fails early if the format is unknown or the buffer would not fit in
/// memory.
fn read_stream(stream: &mut dyn Read) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    let mut read_len = INITIAL_READ_LEN;
    while stream.take(read_len as u64).read_to_end(&mut bytes)? == read_len {
        detect_format(&bytes[..bytes.len().min(MAX_PREFIX_LEN)])?;
        read_len = bytes.len() / 2;
        if memory::ensure_array_fits::<u8>(&[read_len]).is_err()
            || bytes.try_reserve_exact(read_len).is_err()
        {
            let size = format_gigabytes(bytes.len() as f64);
            let advice = "as with ffmpeg's -t or -vf scale";
            Err(FileError::io(
                io::ErrorKind::OutOfMemory,
                format!("out of memory after reading {size} from the stream: send less, {advice}"),
            ))?;
        }
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}
