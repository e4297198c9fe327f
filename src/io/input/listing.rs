//! Classifies the entries of a directory as images, ignored entries or errors.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::FileError;
use crate::io::formats::unsupported::{self, IMAGE_HINT};
use crate::io::{Archive, Format};

/// Extensions of image formats that are not supported.
const UNSUPPORTED_EXTENSIONS: &str = "apng arw avif bmp cr2 cr3 czi dcm dds dib dng dpx exr fit fits \
    fts gif heic heif j2k jp2 jpx jxl nd2 nef orf pam pbm pcx pfm pgm pnm ppm psd qoi raf raw rw2 tga webp";

/// The suffixes after a model's file stem in the name of its preview image.
const PREVIEW_SUFFIXES: [&str; 2] = ["-filters.png", "-atoms.png"];

/// Bytes read to identify a format. DICOM's signature, the last that matters here, ends at 132.
const SIGNATURE_LEN: u64 = 132;

/// Returns the images of `directory`, unsorted. An entry that is a frame but cannot be read as one
/// is an error, because skipping it would shift every later frame.
pub(in crate::io) fn list_images(directory: &Path) -> Result<Vec<PathBuf>, FileError> {
    let entries = directory.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !is_ignored(path));
    // Sorted, so that an error names the same entry on every file system.
    paths.sort();
    let (images, other_paths): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| has_image_extension(path));

    // Opening a FIFO would block until it has a writer.
    if let Some(path) = images.iter().find(|path| !path.is_file()) {
        return Err(FileError::invalid_input(format!("{} is not a regular file", path.display())));
    }
    let stems: HashSet<_> = images.iter().map(|path| path.file_stem()).collect();
    let patterns: HashSet<_> =
        images.iter().filter_map(|path| get_sequence_pattern(path)).collect();
    // A file with the stem of an image is its sidecar, or the original that it was converted from.
    for path in other_paths.iter().filter(|path| !stems.contains(&path.file_stem())) {
        let is_array_frame =
            matches!(Format::from_extension(path), Some(Format::Npy | Format::Mat))
                && get_sequence_pattern(path).is_some_and(|pattern| patterns.contains(&pattern));
        if is_array_frame || has_unsupported_extension(path) || has_image_signature(path) {
            return Err(FileError::invalid_input(format!(
                "{} is an image or a frame, but only .png, .jpg and .tif files are read from a \
                 directory: move it out, or convert it under the same stem, as in {IMAGE_HINT}",
                path.display()
            )));
        }
    }
    Ok(images)
}

/// Returns true if reading the parent directory of `path` would read it as an image.
pub(in crate::io) fn is_listed_image(path: &Path) -> bool {
    has_image_extension(path) && !is_ignored(path)
}

pub(in crate::io) fn has_image_extension(path: &Path) -> bool {
    is_image_format(Format::from_extension(path))
}

fn is_image_format(format: Option<Format>) -> bool {
    matches!(format, Some(Format::Png | Format::Jpeg | Format::Tiff))
}

/// Returns true for hidden files, subdirectories, and the preview of a model in the same directory.
fn is_ignored(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_preview = |model_stem| {
        let model_path = path.with_file_name(format!("{model_stem}.npz"));
        model_path.is_file() && Archive::open(model_path).is_ok_and(|model| model.has_header())
    };
    name.starts_with('.')
        || path.is_dir()
        || PREVIEW_SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix)).any(is_preview)
}

/// Returns the file stem without its digits, or `None` if it has none.
fn get_sequence_pattern(path: &Path) -> Option<String> {
    let stem = path.file_stem()?.to_string_lossy();
    let pattern = stem.replace(|letter: char| letter.is_ascii_digit(), "");
    (pattern != stem).then_some(pattern)
}

fn has_unsupported_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    UNSUPPORTED_EXTENSIONS.split(' ').any(|name| extension.eq_ignore_ascii_case(name))
}

/// Returns true if `path` is a readable regular file that starts like an image of a known format.
fn has_image_signature(path: &Path) -> bool {
    let mut signature = Vec::new();
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(SIGNATURE_LEN).read_to_end(&mut signature))
            .is_ok()
        && (is_image_format(Format::from_signature(&signature))
            || unsupported::is_image(&signature))
}
