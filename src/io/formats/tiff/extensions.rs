//! Tags outside baseline TIFF that change the interpretation of a page.

use tiff::tags::Tag;

use super::decoder::Decoder;
use super::{REWRITE_COMMAND, is_auxiliary, read_tag_text};
use crate::FileError;

const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
const METAMORPH_UIC1: Tag = Tag::Unknown(33628);
/// Its count is the number of planes.
const METAMORPH_UIC2: Tag = Tag::Unknown(33629);
const FLUOVIEW_STAMP: Tag = Tag::Unknown(34362);
const ZEISS_LSM_INFO: Tag = Tag::Unknown(34412);

/// Returns an error if the current page has planes besides the one that baseline TIFF locates.
pub(super) fn ensure_single_plane(decoder: &mut Decoder<'_>) -> Result<(), FileError> {
    if let Some(depth @ 2..) = decoder.find_tag_unsigned::<u64>(IMAGE_DEPTH)? {
        Err(FileError::unsupported(
            format!("a volume in one page (ImageDepth {depth})"),
            REWRITE_COMMAND,
        ))?;
    }
    let uic2 = decoder.image_ifd().find_entry(METAMORPH_UIC2);
    if let Some(plane_count @ 2..) = uic2.map(|entry| entry.count()) {
        Err(FileError::unsupported(
            format!("a MetaMorph stack ({plane_count} planes)"),
            REWRITE_COMMAND,
        ))?;
    }
    let Some(pointers) = decoder.find_tag(Tag::SubIfd)? else { return Ok(()) };
    let (width, _) = decoder.dimensions()?;
    for pointer in pointers.into_ifd_vec()?.into_iter().filter(|pointer| pointer.0 != 0) {
        let directory = decoder.read_directory(pointer)?;
        let mut tags = decoder.read_directory_tags(&directory);
        // Pyramid levels are narrower than their page, even if they are not flagged as reduced.
        if !is_auxiliary(&mut tags)? && tags.find_tag_unsigned(Tag::ImageWidth)? >= Some(width) {
            Err(FileError::unsupported(
                "a second series in a SubIFD",
                super::SELECT_SERIES_COMMAND,
            ))?;
        }
    }
    Ok(())
}

/// Returns true if the current page has the metadata of a microscope's acquisition software.
pub(super) fn is_from_microscope(decoder: &mut Decoder<'_>) -> bool {
    let tags = [METAMORPH_UIC1, FLUOVIEW_STAMP, ZEISS_LSM_INFO];
    tags.into_iter().any(|tag| decoder.image_ifd().find_entry(tag).is_some())
}

/// Reads the current page's GDAL_NODATA value.
pub(super) fn read_nodata(decoder: &mut Decoder<'_>) -> Result<Option<f64>, FileError> {
    let text = read_tag_text(decoder, Tag::GdalNodata)?;
    // Some writers format it in their locale, with a decimal comma.
    let value = (!text.is_empty()).then(|| text.replace(',', ".").parse()).transpose();
    value.map_err(|_| {
        FileError::malformed(format!(
            "its GDAL_NODATA tag {text:?} is not a number. To convert it: {REWRITE_COMMAND}"
        ))
    })
}
