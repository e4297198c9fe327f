//! Whether a TIFF file is compressed with loss.

use tiff::decoder::Decoder;
use tiff::tags::{CompressionMethod, Tag};

use crate::FileError;
use crate::io::formats::source::Source;

/// Returns true if the first page of `source` is JPEG-compressed, and rewinds `source`. A header
/// that cannot be parsed gives false, so that the reader reports its cause.
pub(in crate::io) fn is_jpeg_compressed(source: &mut dyn Source) -> Result<bool, FileError> {
    let compression = Decoder::new(&mut *source)
        .and_then(|mut decoder| decoder.get_tag_unsigned::<u16>(Tag::Compression));
    source.rewind()?;
    Ok(compression.is_ok_and(|code| code == CompressionMethod::ModernJPEG.to_u16()))
}
