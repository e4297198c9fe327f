//! Files of noise models. Each signal has its own members, whose names end in its index.

use std::io::Cursor;
use std::path::Path;

use super::impl_readers;
use crate::dynamic::{Array, ElementType};
use crate::io::input::Contents;
use crate::io::{Archive, IN_MEMORY_PATH, Members, Output, with_path_context};
use crate::restore::NoiseModel;
use crate::restore::denoise::noise::{ChannelNoise, ComponentNoise, SignalNoise};
use crate::signal::{LevelAxis, LevelMap, PoissonGaussianModel, SpeckleModel, VarianceModel};
use crate::support::error::ensure;
use crate::tensor::Tensor;
use crate::{Error, FileError, Result};

const KIND: &str = "noise-model";

impl_readers!(
    /// Reads a noise model.
    NoiseModel
);

impl NoiseModel {
    fn decode(contents: Contents<'_>) -> Result<Self> {
        let Contents::Archive(mut archive) = contents else {
            return Err(Error::invalid_data(
                "noise_model",
                "the file is a plain array, not a saved noise model",
            ));
        };
        archive.with_path_context(|archive| {
            archive.validate_header(KIND)?;
            let mut signals = vec![read_signal(archive, 0)?];
            while archive.contains(&format!("channels{}", signals.len())) {
                signals.push(read_signal(archive, signals.len())?);
            }
            let has_same_channels =
                signals.iter().all(|signal| signal.channels.len() == signals[0].channels.len());
            ensure!(
                has_same_channels,
                FileError::malformed("its signals have different channel counts")
            );
            Ok(Self { signals })
        })
    }

    /// Writes the model to an NPZ file.
    ///
    /// ```
    /// use tubal::io::Output;
    /// use tubal::prelude::*;
    /// use tubal::restore::NoiseModel;
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// let path = directory.path().join("noise.npz");
    /// let model = Denoise::new().estimate_noise(&Tensor::<f32, 4>::random([3, 1, 32, 32], 0))?;
    /// model.write(&Output::new(&path)?)?;
    /// assert_eq!(NoiseModel::read(&path)?, model);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `output` has another format, or the write fails.
    pub fn write(&self, output: &Output) -> Result<()> {
        output.write_archive("a noise model", &self.to_members())
    }

    /// Returns the bytes of the file that [`write`](Self::write) writes.
    ///
    /// # Errors
    ///
    /// If serialization fails.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut file = Cursor::new(Vec::new());
        with_path_context(Path::new(IN_MEMORY_PATH), || self.to_members().write_npz(&mut file))?;
        Ok(file.into_inner())
    }

    fn to_members(&self) -> Members {
        let mut members = Members::default().with_header(KIND);
        for (index, signal) in self.signals.iter().enumerate() {
            for (name, shape, values) in list_arrays(signal) {
                members = members
                    .array(&format!("{name}{index}"), Array::new(&shape, ElementType::F64, values));
            }
        }
        members
    }
}

/// Returns the name, shape and values of each member. NaN marks an absent value.
fn list_arrays(signal: &SignalNoise) -> Vec<(&'static str, Vec<usize>, Vec<f64>)> {
    let encode_channel = |channel: &ChannelNoise| {
        // `floor` is the model's `min_count` or `min_intensity`.
        let [gain, contrast, offset, floor] = match channel.variance {
            Some(VarianceModel::Photons(model)) => {
                [model.gain, f64::NAN, model.offset, model.min_count]
            }
            Some(VarianceModel::Speckle(model)) => {
                [f64::NAN, model.contrast, model.offset, model.min_intensity]
            }
            None => [f64::NAN; 4],
        };
        let [low, high] = channel.clip_levels.map(|level| level.unwrap_or(f64::NAN));
        [channel.center, channel.sigma, gain, contrast, offset, floor, low, high]
    };
    let components = &signal.components;
    let mut arrays = vec![
        (
            "channels",
            vec![signal.channels.len(), 8],
            signal.channels.iter().flat_map(encode_channel).collect(),
        ),
        ("basis", signal.basis.shape().to_vec(), signal.basis.as_slice().to_vec()),
        (
            "components",
            vec![components.len(), 2],
            components.iter().flat_map(|part| [part.mean, part.sigma]).collect(),
        ),
        ("leading_variance", Vec::new(), vec![signal.leading_variance]),
    ];
    if !signal.lag_shape.is_empty() {
        let lag_count = signal.lag_shape.iter().product();
        let mut values = vec![f64::NAN; components.len() * lag_count];
        for (row, component) in values.chunks_mut(lag_count).zip(components) {
            row[..component.autocorrelation.len()].copy_from_slice(&component.autocorrelation);
        }
        arrays.push((
            "autocorrelation",
            [&[components.len()], &signal.lag_shape[..]].concat(),
            values,
        ));
    }
    if let Some(LevelMap { axes, levels }) = &signal.levels {
        let ranges = axes.iter().flat_map(|axis| [axis.full_length, axis.start, axis.length]);
        arrays.push(("levels", axes.iter().map(|axis| axis.node_count).collect(), levels.clone()));
        arrays.push((
            "level_axes",
            vec![axes.len(), 3],
            ranges.map(|value| value as f64).collect(),
        ));
    }
    arrays
}

fn read_signal(archive: &mut Archive<'_>, index: usize) -> Result<SignalNoise, FileError> {
    let has_autocorrelation = archive.contains(&format!("autocorrelation{index}"));
    let has_levels = archive.contains(&format!("levels{index}"));
    let mut read_member = |name: &str, is_valid: &dyn Fn(&[usize], &[f64]) -> bool| {
        let array = archive.array(&format!("{name}{index}"))?;
        let shape = array.shape().to_vec();
        let values = array.into_vec::<f64>(ElementType::F64)?;
        ensure!(
            !values.is_empty() && is_valid(&shape, &values),
            FileError::malformed(format!(
                "`{name}{index}` of shape {shape:?} has a wrong shape or an invalid value"
            ))
        );
        Ok::<_, FileError>((shape, values))
    };
    let is_bounded = |values: &[f64]| values.iter().all(|value| value.abs() <= 1.0 + 1e-6);
    let is_level = |value: f64| value >= 0.0 && value.is_finite();

    let is_channel = |&[center, sigma, gain, contrast, offset, floor, low, high]: &[f64; 8]| {
        let is_positive = |value: f64| value > 0.0 && value.is_finite();
        let is_model = match [gain, contrast].map(f64::is_nan) {
            [true, true] => true,
            [false, true] => {
                is_positive(gain) && (0.1..=16.0).contains(&floor) && offset.is_finite()
            }
            [true, false] => is_positive(contrast) && is_positive(floor) && offset.is_finite(),
            [false, false] => false,
        };
        center.is_finite()
            && is_level(sigma)
            && is_model
            && !low.is_infinite()
            && !high.is_infinite()
    };
    let decode_channel =
        |&[center, sigma, gain, contrast, offset, floor, low, high]: &[f64; 8]| ChannelNoise {
            center,
            sigma,
            variance: match [gain, contrast].map(f64::is_nan) {
                [false, _] => Some(VarianceModel::Photons(PoissonGaussianModel {
                    gain,
                    offset,
                    min_count: floor,
                })),
                [_, false] => Some(VarianceModel::Speckle(SpeckleModel {
                    contrast,
                    offset,
                    min_intensity: floor,
                })),
                _ => None,
            },
            clip_levels: [low, high].map(|level| (!level.is_nan()).then_some(level)),
        };
    let (_, values) = read_member("channels", &|shape, values| {
        matches!(shape, [_, 8]) && values.as_chunks().0.iter().all(is_channel)
    })?;
    let channels = Vec::from_iter(values.as_chunks().0.iter().map(decode_channel));

    let (_, values) = read_member("components", &|shape, values| {
        matches!(shape, &[count, 2] if count <= channels.len())
            && values
                .as_chunks()
                .0
                .iter()
                .all(|&[mean, sigma]: &[f64; 2]| mean.is_finite() && is_level(sigma))
    })?;
    let decode_component =
        |&[mean, sigma]: &[f64; 2]| ComponentNoise { mean, sigma, autocorrelation: Vec::new() };
    let mut components = Vec::from_iter(values.as_chunks().0.iter().map(decode_component));
    let basis_shape = [channels.len(), components.len()];
    let (_, basis) =
        read_member("basis", &|shape, values| shape == basis_shape && is_bounded(values))?;
    let leading_variance = read_member("leading_variance", &|_, values| is_level(values[0]))?.1[0];

    let mut lag_shape = Vec::new();
    if has_autocorrelation {
        let (shape, values) = read_member("autocorrelation", &|shape, values| {
            shape.len() > 1
                && shape[0] == basis_shape[1]
                && shape[1..].iter().all(|length| length % 2 == 1)
                && values
                    .chunks(values.len() / shape[0])
                    .all(|row| row[0].is_nan() || is_bounded(row))
        })?;
        for (component, row) in components.iter_mut().zip(values.chunks(values.len() / shape[0])) {
            component.autocorrelation = if row[0].is_nan() { Vec::new() } else { row.to_vec() };
        }
        lag_shape = shape[1..].to_vec();
    }

    let mut levels = None;
    if has_levels {
        let (node_counts, values) = read_member("levels", &|_, values| {
            values.iter().all(|&level| level > 0.0 && is_level(level))
        })?;
        let is_range = |&[full_length, start, length]: &[f64; 3]| {
            (1.0..=1e15).contains(&full_length)
                && start >= 0.0
                && length >= 0.0
                && start + length <= full_length
        };
        let (_, ranges) = read_member("level_axes", &|shape, values| {
            shape == [node_counts.len(), 3] && values.as_chunks().0.iter().all(is_range)
        })?;
        let decode_axis = |(range, &node_count): (&[f64; 3], &usize)| {
            let [full_length, start, length] = range.map(|value| value as usize);
            LevelAxis { node_count, full_length, start, length }
        };
        levels = Some(LevelMap {
            axes: ranges.as_chunks().0.iter().zip(&node_counts).map(decode_axis).collect(),
            levels: values,
        });
    }
    let basis = Tensor::from_row_major(basis_shape, basis);
    Ok(SignalNoise { channels, basis, components, levels, lag_shape, leading_variance })
}
