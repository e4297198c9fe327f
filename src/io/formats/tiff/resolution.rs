//! The physical size of a pixel, in TIFF's resolution tags and ImageJ's description.

use std::io::{Seek, Write};

use num_rational::Ratio;
use tiff::decoder::ifd::Value;
use tiff::encoder::{DirectoryEncoder, Rational, TiffKind};
use tiff::tags::Tag;

use super::decoder::Decoder;
use super::imagej::ImageJ;
use crate::FileError;
use crate::dynamic::Length;

/// The unit for each value of `ResolutionUnit`, from 1. The last two are DNG's and tifffile's.
const UNITS: [&str; 5] = ["", "inch", "cm", "mm", "µm"];
const BASELINE_UNIT_COUNT: usize = 3;

/// ImageJ's keys for the units of x, y and z. The first is the default for the others.
const UNIT_KEYS: [&str; 3] = ["unit", "yunit", "zunit"];

/// Reads the current page's pixel size. Absent or invalid tags give an empty vector and no error,
/// since the samples do not depend on them.
pub(super) fn read_pixel_size(
    decoder: &mut Decoder<'_>,
    imagej: Option<ImageJ<'_>>,
) -> Vec<Length> {
    const INCH: usize = 2;
    let [width, height] =
        [Tag::XResolution, Tag::YResolution].map(|tag| match decoder.find_tag(tag) {
            Ok(Some(Value::Rational(pixels @ 1.., units @ 1..))) => {
                Some(f64::from(units) / f64::from(pixels))
            }
            _ => None,
        });
    let code = decoder.find_tag_unsigned(Tag::ResolutionUnit).ok().flatten().unwrap_or(INCH);
    let tag_unit = width.and(UNITS.get(code.wrapping_sub(1))).copied().unwrap_or("");
    let spacing = imagej.and_then(|imagej| imagej.parse_number::<f64>("spacing").ok()?);
    let get_unit = |key| imagej?.get_text(key);
    let unit = get_unit("unit").unwrap_or(tag_unit);
    // ImageJ converts tags in centimetres when the description is in "um", and in no other case.
    let scale = if (tag_unit, unit) == ("cm", "um") { 1e4 } else { 1.0 };
    let sizes = [width, height.or(width)].map(|size| size.map_or(1.0, |size| size * scale));
    if (sizes, unit, spacing) == ([1.0; 2], "", None) {
        return Vec::new();
    }
    let values = sizes.into_iter().chain(spacing.map(f64::abs));
    let make_length = |(value, key)| Length {
        value,
        unit: get_unit(key).unwrap_or(unit).replace("\\u00B5", "µ"),
    };
    values.zip(UNIT_KEYS).map(make_length).collect()
}

/// The lines of ImageJ's description for `pixel_size`.
pub(super) fn format_entries(pixel_size: &[Length]) -> String {
    let mut text = String::new();
    for (index, Length { unit, .. }) in pixel_size.iter().enumerate().take(UNIT_KEYS.len()) {
        if !unit.is_empty() && (index == 0 || *unit != pixel_size[0].unit) {
            // The description is a Java properties file, in ASCII.
            let escaped = String::from_iter(unit.encode_utf16().map(|code| match code {
                0x20..0x7f => char::from(code as u8).to_string(),
                _ => format!("\\u{code:04X}"),
            }));
            text += &format!("{}={escaped}\n", UNIT_KEYS[index]);
        }
    }
    text + &pixel_size.get(2).map_or(String::new(), |depth| format!("spacing={:?}\n", depth.value))
}

/// Returns true if [`write_tags`] alone cannot represent `pixel_size`.
pub(super) fn needs_description(pixel_size: &[Length]) -> bool {
    let is_baseline = |length: &Length| {
        length.unit == pixel_size[0].unit && UNITS[..BASELINE_UNIT_COUNT].contains(&&*length.unit)
    };
    pixel_size.len() > 2 || !pixel_size.iter().all(is_baseline)
}

pub(super) fn write_tags<K: TiffKind>(
    page: &mut DirectoryEncoder<'_, impl Write + Seek, K>,
    pixel_size: &[Length],
) -> Result<(), FileError> {
    for (index, tag) in [Tag::XResolution, Tag::YResolution].into_iter().enumerate() {
        let size = pixel_size.get(index).map_or(1.0, |length| length.value);
        let ratio = Ratio::<u32>::approximate_float_unsigned(size.recip());
        let Some((n @ 1.., d)) = ratio.map(Ratio::into_raw) else {
            Err(FileError::invalid_output(format!(
                "a pixel size of {size:?} does not fit TIFF's 32-bit resolution"
            )))?
        };
        page.write_tag(tag, Rational { n, d })?;
    }
    let unit = pixel_size.first().map_or("", |length| &length.unit);
    let index = UNITS[..BASELINE_UNIT_COUNT].iter().position(|&name| name == unit);
    Ok(page.write_tag(Tag::ResolutionUnit, index.unwrap_or(0) as u16 + 1)?)
}
