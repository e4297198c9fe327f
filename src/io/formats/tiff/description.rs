//! The stack axes (frames, slices and channels) in the first page's `ImageDescription`.

use super::imagej::ImageJ;
use crate::FileError;
use crate::dynamic::Axes;
use crate::io::formats::pixels::StackAxis;

/// The prefix of tifffile's description of an array.
pub(super) const TIFFFILE_PREFIX: &str = "{\"shape\": [";

/// Returns the axes that the pages span, the slowest first, from ImageJ's or tifffile's
/// `description`.
///
/// Either may list more images than `page_count`, the number of pages of shape `[H, W, samples]`. A
/// description that lists fewer, or none, is assumed to be stale metadata from another file, and
/// the pages are then slices.
pub(super) fn parse_stack_axes(
    description: &str,
    page_count: usize,
    page_shape: [usize; 3],
) -> Result<Vec<StackAxis>, FileError> {
    let axes = if let Some(imagej) = ImageJ::new(description) {
        Some(imagej.parse_axes()?).filter(|axes| count_images(axes) >= page_count)
    } else {
        let is_truncated = description.contains("\"truncated\": true");
        parse_tifffile_axes(description, page_shape).filter(|axes| {
            count_images(axes) == page_count || is_truncated && count_images(axes) > page_count
        })
    };
    Ok(axes.unwrap_or(vec![StackAxis { label: 'z', length: page_count }]))
}

/// Returns the saturating product of the lengths of `axes`.
pub(super) fn count_images(axes: &[StackAxis]) -> usize {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.length))
}

/// Parses the array shape in tifffile's `description`.
pub(super) fn parse_array_shape(description: &str) -> Option<Vec<usize>> {
    let lengths = description.strip_prefix(TIFFFILE_PREFIX)?.split_once(']')?.0.split(',');
    lengths.map(|text| text.trim().parse().ok()).collect()
}

/// Parses the axes that precede those of a page in `{"shape": [4, 2, 90, 80], "axes": "ZCYX"}`. The
/// key `axes` is optional.
fn parse_tifffile_axes(description: &str, page_shape: [usize; 3]) -> Option<Vec<StackAxis>> {
    let mut lengths = parse_array_shape(description)?;
    let mut remaining_len = page_shape.into_iter().try_fold(1, usize::checked_mul)?;
    while remaining_len > 1 {
        let length = lengths.pop().filter(|&length| remaining_len.is_multiple_of(length))?;
        remaining_len /= length;
    }
    let names = description.split_once("\"axes\": \"").map_or("", |(_, rest)| rest).to_lowercase();
    let named_letters: String = (names.chars().zip(&lengths))
        .filter_map(|(letter, &length)| (length != 1).then_some(letter))
        .collect();
    lengths.retain(|&length| length != 1);
    let is_stack_axis =
        |letter| letter == 't' || letter == 'z' || letter == 'c' && page_shape[2] == 1;
    let is_usable =
        |letters: &&str| letters.chars().all(is_stack_axis) && letters.parse::<Axes>().is_ok();
    let default_letters = if lengths.len() == 1 { "z" } else { "tzc" };
    let candidates = [&named_letters, default_letters].map(|letters| letters.get(..lengths.len()));
    Some(match candidates.into_iter().flatten().find(is_usable) {
        Some(letters) => letters
            .chars()
            .zip(lengths)
            .map(|(label, length)| StackAxis { label, length })
            .collect(),
        None => {
            let length = lengths.into_iter().fold(1, usize::saturating_mul);
            vec![StackAxis { label: 'z', length }]
        }
    })
}
