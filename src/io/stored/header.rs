//! The header of a stored model, codes or compressed tensor: its kind, its format version, and the
//! form of its source data.

use crate::FileError;
use crate::dynamic::array::data::validate_sample_rate;
use crate::dynamic::{Array, ElementType, Form, Length};
use crate::io::{Archive, Members};

/// The version of a file, unless readers of this version would misread it. Each kind of file counts
/// later versions on its own.
const FORMAT_VERSION: i64 = 1;

impl Members {
    pub(in crate::io) fn with_header(self, kind: &str) -> Self {
        self.with_versioned_header(kind, FORMAT_VERSION)
    }

    pub(in crate::io) fn with_versioned_header(self, kind: &str, version: i64) -> Self {
        let version = Array::new(&[], ElementType::I64, vec![version]);
        self.array("format_version", version).text("kind", kind)
    }

    pub(in crate::io) fn with_form(self, form: Option<Form>) -> Self {
        let Some(form) = form else { return self };
        let Form { axes, element, alpha, video, pixel_size, sample_rate, channel_names, .. } = form;
        let mut members = self.text("element", element).array("alpha", alpha);
        members = members.array("sample_rate", sample_rate.map(Array::from));
        if !channel_names.is_empty() {
            let lines = channel_names.iter().map(|name| name.replace('\n', " "));
            members = members.text("channel_names", Vec::from_iter(lines).join("\n"));
        }
        if !pixel_size.is_empty() {
            let (values, units): (Vec<_>, Vec<_>) =
                pixel_size.into_iter().map(|length| (length.value, length.unit)).unzip();
            let values = Array::new(&[values.len()], ElementType::F64, values);
            members = members.array("pixel_size", values).text("pixel_units", units.join("\n"));
        }
        let members = axes.into_iter().fold(members, |members, axes| members.text("axes", axes));
        video.into_iter().fold(members, |members, video| members.text("video", video))
    }
}

impl Archive<'_> {
    pub(in crate::io) fn has_header(&self) -> bool {
        self.contains("format_version")
    }

    pub(in crate::io) fn validate_header(&mut self, kind: &str) -> Result<(), FileError> {
        self.validate_versioned_header(kind, FORMAT_VERSION)
    }

    pub(in crate::io) fn validate_versioned_header(
        &mut self,
        kind: &str,
        max_version: i64,
    ) -> Result<(), FileError> {
        let version = self.number("format_version")?;
        if version > max_version as f64 {
            return Err(FileError::UnsupportedVersion {
                version: version.ceil() as u64,
                max_version: max_version as u64,
            });
        }
        match self.text("kind")? {
            actual if actual == kind => Ok(()),
            actual => Err(FileError::KindMismatch { expected: kind.into(), actual }),
        }
    }

    pub(in crate::io) fn read_form(&mut self) -> Result<Option<Form>, FileError> {
        let Some(name) = self.read_optional("element", Self::text)? else { return Ok(None) };
        let element = ElementType::ALL.iter().find(|element| element.to_string() == name);
        let element = *element.ok_or_else(|| {
            FileError::malformed(format!("the element type {name:?} is not known"))
        })?;
        Ok(Some(Form {
            axes: self.read_optional("axes", |archive, name| archive.text(name)?.parse())?,
            alpha: self.read_optional("alpha", Self::array)?,
            video: self.read_optional("video", Self::text)?,
            pixel_size: self
                .read_optional("pixel_size", Self::read_pixel_size)?
                .unwrap_or_default(),
            sample_rate: self.read_optional("sample_rate", |archive, name| {
                validate_sample_rate(archive.number(name)?)
            })?,
            channel_names: self
                .read_optional("channel_names", Self::text)?
                .map_or(Vec::new(), |lines| lines.split('\n').map(String::from).collect()),
            ..Form::new(element)
        }))
    }

    fn read_pixel_size(&mut self, name: &str) -> crate::Result<Vec<Length>> {
        let values: Vec<f64> = self.array(name)?.into_vec(ElementType::F64)?;
        let units = self.text("pixel_units")?;
        let lengths = values.into_iter().zip(units.split('\n'));
        Ok(lengths.map(|(value, unit)| Length { value, unit: unit.into() }).collect())
    }

    /// Reads the member `name` with `read`, or returns `None` if it is absent.
    pub(in crate::io) fn read_optional<T>(
        &mut self,
        name: &str,
        read: fn(&mut Self, &str) -> crate::Result<T>,
    ) -> crate::Result<Option<T>> {
        self.contains(name).then(|| read(self, name)).transpose()
    }
}
