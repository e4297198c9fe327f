//! Files of convolutional models.

use super::impl_readers;
use crate::convolutional::{Calibration, LossKind, ModelSettings};
use crate::dynamic::StoredModel;
use crate::dynamic::{Array, ElementType};
use crate::io::input::Contents;
use crate::io::{Archive, Members, Output};
use crate::{FileError, Result};

const KIND: &str = "tcsc";

/// The format version of a model with a calibration, which readers of version 1 would ignore.
const CALIBRATED_VERSION: i64 = 2;

/// The format version of a model with noise patterns, without which its λ is far too small.
const COMMON_NOISE_VERSION: i64 = 3;

/// The format version of a model with complex filters or a robust loss, which gives λ other units.
const OBJECTIVE_VERSION: i64 = 4;

impl_readers!(
    /// Reads a model, or a plain array of filters, which has no preprocessing and no λ.
    StoredModel
);

impl StoredModel {
    fn decode(contents: Contents<'_>) -> Result<Self> {
        let mut archive = match contents {
            Contents::Archive(archive) if archive.has_header() => archive,
            plain_array => {
                return Ok(Self {
                    filters: plain_array.into_data()?.array,
                    settings: ModelSettings::default(),
                });
            }
        };
        archive.with_path_context(|archive| {
            archive.validate_versioned_header(KIND, OBJECTIVE_VERSION)?;
            let name = archive.text("preprocess")?;
            let settings = ModelSettings {
                lambda: archive.read_optional("lambda", Archive::number)?,
                preprocess: name.parse().map_err(|_| {
                    FileError::malformed(format!("the preprocessing {name:?} is not known"))
                })?,
                peak: archive.read_optional("peak", Archive::number)?,
                ridge: archive.read_optional("ridge", Archive::number)?.unwrap_or(0.0),
                non_negative: archive
                    .read_optional("non_negative", Archive::number)?
                    .is_some_and(|flag| flag != 0.0),
                boundary: archive
                    .read_optional("boundary", |archive, name| archive.text(name)?.parse())?,
                loss: archive
                    .read_optional("loss", |archive, name| archive.text(name)?.parse())?
                    .unwrap_or_default(),
                huber_threshold: archive.read_optional("huber_threshold", Archive::number)?,
                rank1: archive.contains("patterns"),
                calibration: archive
                    .read_optional("whitening", |archive, _| read_calibration(archive))?,
            };
            Ok(Self { filters: archive.array("filters")?, settings })
        })
    }

    /// Writes the model to an NPZ file.
    ///
    /// # Errors
    ///
    /// If `output` has another format, or the write fails.
    pub fn write(self, output: &Output) -> Result<()> {
        let factors = self.settings.rank1.then(|| self.factorize_filters()).transpose()?;
        let ModelSettings {
            lambda,
            preprocess,
            peak,
            ridge,
            non_negative,
            boundary,
            loss,
            huber_threshold,
            calibration,
            ..
        } = self.settings;
        let version = match &calibration {
            _ if loss != LossKind::Squared || self.filters.element().is_complex() => {
                OBJECTIVE_VERSION
            }
            Some(calibration) if calibration.noise_patterns.is_empty() => CALIBRATED_VERSION,
            Some(_) => COMMON_NOISE_VERSION,
            None => 1,
        };
        let mut members = Members::default()
            .with_versioned_header(KIND, version)
            .text("preprocess", preprocess.name())
            .array("filters", self.filters)
            .array("lambda", lambda.map(Array::from))
            .array("peak", peak.map(Array::from))
            .array("huber_threshold", huber_threshold.map(Array::from))
            .array("ridge", Array::from(ridge))
            .array("non_negative", Array::from(f64::from(non_negative)).cast(ElementType::Bool)?);
        if let Some(boundary) = boundary {
            members = members.text("boundary", boundary.name());
        }
        if loss != LossKind::Squared {
            members = members.text("loss", loss.name());
        }
        if let Some((patterns, waveforms)) = factors {
            members = members.array("patterns", patterns).array("waveforms", waveforms);
        }
        if let Some(calibration) = calibration {
            let Calibration {
                channel_scales,
                whitening,
                lambda_weights,
                noise_patterns,
                companion_radii,
            } = calibration;
            let to_array = |values: Vec<f64>| Array::new(&[values.len()], ElementType::F64, values);
            let to_optional = |values: Vec<f64>| (!values.is_empty()).then(|| to_array(values));
            members = members
                .array("noise_patterns", to_optional(noise_patterns))
                .array("companion_radii", to_optional(companion_radii))
                .array("channel_scales", to_array(channel_scales))
                .array("whitening", to_array(whitening))
                .array("lambda_weights", to_array(lambda_weights));
        }
        output.write_archive("a model", &members)
    }
}

fn read_calibration(archive: &mut Archive<'_>) -> Result<Calibration> {
    let read_vector =
        |archive: &mut Archive<'_>, name: &str| archive.array(name)?.into_vec(ElementType::F64);
    Ok(Calibration {
        channel_scales: read_vector(archive, "channel_scales")?,
        whitening: read_vector(archive, "whitening")?,
        lambda_weights: read_vector(archive, "lambda_weights")?,
        noise_patterns: archive.read_optional("noise_patterns", read_vector)?.unwrap_or_default(),
        companion_radii: archive.read_optional("companion_radii", read_vector)?.unwrap_or_default(),
    })
}
