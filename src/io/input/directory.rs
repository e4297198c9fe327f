//! Directories of images.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::listing::{has_image_extension, list_images};
use crate::dynamic::{Array, Data, ElementType, Form};
use crate::io::formats::pixels::{ImageHeader, get_full_scale};
use crate::io::formats::source::OpenedInput;
use crate::io::formats::{png_jpeg, tiff};
use crate::io::{Format, with_path_context};
use crate::support::fork_join::EraseJoins;
use crate::{FileError, Result};

/// The metadata in an image file's header.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Picture {
    /// The path of the file.
    pub path: PathBuf,
    /// The height and width after applying the EXIF orientation, and the number of channels.
    pub shape: [usize; 3],
    /// The element type of a sample.
    pub element: ElementType,
    /// The frame and slice counts of a TIFF stack. Empty for a single image.
    pub stack: Vec<usize>,
}

/// Returns true if `path` is a directory, or has a PNG, JPEG or TIFF extension.
pub fn holds_pictures(path: impl AsRef<Path>) -> bool {
    path.as_ref().is_dir() || has_image_extension(path.as_ref())
}

/// Reads the headers of the images in the directory `path`, in natural sort order, or of the single
/// image at `path`. No pixels are decoded.
///
/// # Errors
///
/// If a header cannot be read, or the directory has no images or has one in an unsupported format.
pub fn list_pictures(path: impl AsRef<Path>) -> Result<Vec<Picture>> {
    let path = path.as_ref();
    let paths = if path.is_dir() {
        with_path_context(path, || list_sorted_images(path))?
    } else {
        vec![path.into()]
    };
    paths.iter().map(|path| with_path_context(path, || read_image_header(path))).collect()
}

fn read_image_header(path: &Path) -> Result<Picture, FileError> {
    let OpenedInput { mut source, length, format, .. } = OpenedInput::open(path)?;
    let ImageHeader { shape, element, stack } = match format {
        Format::Tiff => tiff::read_header(&mut *source, length)?,
        Format::Png | Format::Jpeg => png_jpeg::read_header(&mut *source, format)?,
        _ => Err(FileError::invalid_input("it has an image extension, but is not an image"))?,
    };
    Ok(Picture { path: path.into(), shape, element, stack })
}

fn list_sorted_images(directory: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut paths = list_images(directory)?;
    if paths.is_empty() {
        return Err(FileError::invalid_input("the directory has no PNG, JPEG or TIFF images"));
    }
    paths.sort_by_cached_key(|path| (make_natural_sort_key(&get_file_name(path)), path.clone()));
    Ok(paths)
}

/// Stacks the images of `directory` along a new first axis, in natural sort order. Each is decoded
/// in parallel and copied to its layer.
pub(in crate::io) fn read_directory(
    directory: &Path,
    read_file: &(dyn Fn(&Path) -> Result<Data> + Sync),
) -> Result<Data, FileError> {
    let paths = list_sorted_images(directory)?;
    let first = read_file(&paths[0])?;
    let axes = first.form.axes.as_ref().ok_or_else(|| {
        FileError::invalid_input("the directory has array files with image extensions")
    })?;
    let axes = Some(format!("n{axes}").parse()?);
    let element = first.form.element;
    let mut array = Array::zeros(&[&[paths.len()], first.array.shape()].concat(), element)?;

    let read_layer = |(path, layer): (&PathBuf, &mut [u8])| -> Result<Layer, FileError> {
        let decoded = (*path != paths[0]).then(|| read_file(path)).transpose()?;
        let Data { array, form } = decoded.as_ref().unwrap_or(&first);
        let difference = match form.element == element {
            true if (array.shape(), &form.axes) == (first.array.shape(), &first.form.axes) => {
                let is_promoted = array.element() != element;
                if !is_promoted {
                    layer.copy_from_slice(array.as_bytes());
                }
                let promoted = is_promoted.then(|| array.clone());
                return Ok(Layer { alpha: form.alpha.clone(), nodata: array.nodata(), promoted });
            }
            true => "size or channels",
            false => "depth",
        };
        let first = format!("{} is {:?}", get_file_name(&paths[0]), first.array);
        Err(FileError::invalid_input(format!(
            "the images differ in {difference}: {first}, but {} is {array:?}",
            get_file_name(path)
        )))?
    };
    let layer_len = first.array.shape().iter().product::<usize>();
    let layers = array.as_bytes_mut().par_chunks_mut(layer_len * element.size());
    // Collect every result, so that the first invalid file is reported for any thread count.
    let layers: Vec<_> = paths.par_iter().zip(layers).erase_joins().map(read_layer).collect();
    let mut alphas = Vec::new();
    let mut common_nodata = None;
    for (index, layer) in layers.into_iter().enumerate() {
        let Layer { alpha, nodata, promoted } = layer?;
        alphas.push(alpha);
        if let Some(value) = nodata {
            let is_common = common_nodata.is_none_or(|common| common == value);
            common_nodata = Some(if is_common { value } else { f64::NAN });
        }
        if let Some(promoted) = promoted {
            array = array.cast(promoted.element())?;
            let bytes = promoted.as_bytes();
            array.as_bytes_mut()[index * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
        }
    }
    array.nodata = common_nodata;
    let alpha = stack_alphas(&alphas)?;
    let pixel_size = first.form.pixel_size;
    Ok(Data { array, form: Form { axes, alpha, pixel_size, ..Form::new(element) } })
}

/// The parts of one image that are not yet in the stacked array.
struct Layer {
    alpha: Option<Array>,
    nodata: Option<f64>,
    /// The values, if missing samples promoted them to a wider float type than the file's.
    promoted: Option<Array>,
}

/// Stacks `alphas` along a new first axis. If any image has alpha, those without it are opaque.
fn stack_alphas(alphas: &[Option<Array>]) -> Result<Option<Array>> {
    let Some(first_alpha) = alphas.iter().flatten().next() else { return Ok(None) };
    let element = first_alpha.element();
    let opaque = Array::zeros(first_alpha.shape(), element)?.rescaled(
        -1.0,
        get_full_scale(element),
        element,
    )?;
    let mut stacked = Array::zeros(&[&[alphas.len()], first_alpha.shape()].concat(), element)?;
    for (layer, alpha) in
        stacked.as_bytes_mut().chunks_mut(first_alpha.as_bytes().len()).zip(alphas)
    {
        layer.copy_from_slice(alpha.as_ref().unwrap_or(&opaque).as_bytes());
    }
    Ok(Some(stacked))
}

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Returns the key for natural sort order: case-insensitive, with digit runs zero-padded so that 2
/// precedes 10.
fn make_natural_sort_key(name: &str) -> Vec<u8> {
    const PADDED_DIGIT_COUNT: usize = 32;
    let mut key = Vec::new();
    for segment in
        name.to_lowercase().as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if segment[0].is_ascii_digit() {
            key.resize(key.len() + PADDED_DIGIT_COUNT.saturating_sub(segment.len()), b'0');
        }
        key.extend(segment);
    }
    key
}
