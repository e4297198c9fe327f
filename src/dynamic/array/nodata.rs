//! Missing samples that a file marks with a no-data value, as TIFF's tag GDAL_NODATA does.
//!
//! The reader replaces them with NaN and records the value in the [`Array`], so code that ignores
//! the record still cannot mistake them for measurements.

#[cfg(feature = "images")]
use crate::FileError;
use crate::dynamic::Array;
#[cfg(feature = "images")]
use crate::dynamic::ElementType;
#[cfg(feature = "images")]
use crate::support::error::ensure;
use crate::{Error, Result};

impl Array {
    /// The value that marked missing samples in the file, if any occurred. They are NaN here.
    ///
    /// [`Arranged::complete`](crate::io::Arranged::complete) fills them, a TIFF output marks them
    /// with the same value, and an array output stores NaN. Conversions to a tensor or to integers
    /// return an error: see [`clear_nodata`](Self::clear_nodata).
    pub fn nodata(&self) -> Option<f64> {
        self.nodata
    }

    /// Discards the [`nodata`](Self::nodata) value and keeps the NaNs, so that the array converts
    /// to a tensor for a method that treats NaN as missing.
    pub fn clear_nodata(mut self) -> Self {
        self.nodata = None;
        self
    }

    pub(crate) fn ensure_no_nodata(&self) -> Result<()> {
        let Some(value) = self.nodata else { return Ok(()) };
        Err(Error::invalid_data(
            "array",
            format_args!(
                "GDAL_NODATA ({value:?}) marks some samples as missing, and this operation needs all \
             of them: complete the data first"
            ),
        ))
    }
}

#[cfg(feature = "images")]
impl Array {
    /// Returns true if a sample equals `value`, rounded to the precision of a float element type.
    pub(crate) fn contains_nodata(&self, value: f64) -> bool {
        self.contains_value(make_matcher(value, self.element()))
    }

    /// Replaces the samples that equal `value` with NaN, in a float type that holds the others
    /// exactly. An array without such samples is unchanged.
    pub(crate) fn mark_nodata(self, value: f64) -> Result<Self, FileError> {
        use ElementType::*;
        if !self.contains_nodata(value) {
            return Ok(self);
        }
        let element = self.element();
        ensure!(
            !matches!(element, U64 | I64),
            FileError::unsupported(
                format!("GDAL_NODATA ({value:?}) with {element} samples"),
                "gdal_translate -ot Float64 IN out.tif"
            )
        );
        let is_missing = make_matcher(value, element);
        let mut array = self.cast(if element.needs_double() { F64 } else { F32 })?;
        array.map_values(|sample| if is_missing(sample) { f64::NAN } else { sample });
        array.nodata = Some(value);
        Ok(array)
    }

    /// The inverse of [`mark_nodata`](Self::mark_nodata), except for the element type.
    pub(crate) fn restore_nodata(mut self) -> Self {
        if let Some(value) = self.nodata.take() {
            self.map_values(|sample| if sample.is_nan() { value } else { sample });
        }
        self
    }
}

/// The tag is decimal text, so `-9999.9` must match the nearest value of a float type. GIS
/// programs print a type's largest magnitude with as few as six digits, as in `-3.40282e+38`.
#[cfg(feature = "images")]
fn make_matcher(value: f64, element: ElementType) -> impl Fn(f64) -> bool + Sync {
    let rounded = match element {
        ElementType::F16 => half::f16::from_f64(value).to_f64(),
        ElementType::F32 => f64::from(value as f32),
        _ => value,
    };
    /// The relative error of a number that is printed with six digits.
    const PRINTED_PRECISION: f64 = 5e-6;
    let max_value = if element == ElementType::F32 { f32::MAX.into() } else { f64::MAX };
    let is_near_limit =
        move |number: f64| (number / max_value.copysign(value) - 1.0).abs() < PRINTED_PRECISION;
    let marks_limit = is_near_limit(value);
    move |sample| {
        sample == rounded
            || marks_limit && is_near_limit(sample)
            || sample.is_nan() && rounded.is_nan()
    }
}
