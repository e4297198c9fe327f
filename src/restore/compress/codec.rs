//! Compression and decompression of an array with a run-time shape.

use super::coding::stream::{self, Header};
use super::plan::{Goal, Plan, Planner};
use super::quantized::{Quantized, ValueRange};
use super::search::search_position;
use super::source::Source;
use super::transforms::basis::Basis;
use super::transforms::layout::{Geometry, Layout, Tubes};
use super::transforms::tubes::TubeTransform;
use super::{Compression, CompressionTarget, Decomposition, validate_integer_range};
use crate::restore::low_rank::samples::SampleReader;
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result};

/// The peak number of `f64` copies of the array.
const WORKSPACE_COPIES: f64 = 4.0;
/// Gram matrices resolve the singular vectors that matter down to this relative error.
const MIN_GRAM_ERROR: f64 = 1e-6;
/// The variance of a Gaussian error that rounding to integers almost always removes.
const LOSSLESS_VARIANCE: f64 = 0.011;

/// The first step of the iterative fill, as a multiple of the difference of adjacent values.
const INITIAL_FILL_STEP: f64 = 4.0;
/// The ratio of consecutive steps. A faster decrease codes the fill's errors instead of removing them.
const FILL_STEP_RATIO: f64 = 0.7;
const MAX_FILL_ROUNDS: usize = 48;
/// The decomposition is searched for at this interval of rounds, and refitted in the others. From 1
/// to 6, sizes differed by under 0.2%.
const FILL_SEARCH_INTERVAL: usize = 4;
/// The fill is over-relaxed by the inverse of the valid fraction, up to this factor. It diverges at 2.
const MAX_FILL_RELAXATION: f64 = 1.7;

/// A compressed array, without its shape.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoded {
    pub(crate) words: Vec<u32>,
    pub(crate) triplet_count: usize,
    pub(crate) error: f64,
}

impl Encoded {
    pub(crate) fn count_bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}

/// An array's shape, and how it is decompressed.
#[derive(Clone, Copy)]
pub(crate) struct ArrayFormat<'a> {
    pub(crate) shape: &'a [usize],
    /// The transform of a t-SVD of `[rows, columns, tubes...]` that the caller requires.
    pub(crate) transform: Option<&'a dyn TubeTransform>,
    /// Whether the result is `f32`.
    pub(crate) is_single: bool,
}

/// Compresses the row-major values that `read` supplies. A ratio refers to the size of the result
/// of decompression.
pub(crate) fn compress_array(
    settings: &Compression,
    format: ArrayFormat,
    read: SampleReader<f64>,
) -> Result<(Encoded, Decomposition)> {
    let shape = format.shape;
    let count = memory::count_elements::<f64>(shape)?;
    ensure!(
        count > 0 && !shape.is_empty(),
        Error::invalid_shape(
            "tensor",
            shape,
            "compression requires at least one axis and one value"
        )
    );
    let target = settings.resolve_target(count * if format.is_single { 4 } else { 8 })?;
    validate_integer_range(settings.integer_range)?;
    memory::ensure_copies_fit::<f64>(shape, WORKSPACE_COPIES)?;
    memory::ensure_address_space(shape, WORKSPACE_COPIES * 8.0 * count as f64)?;
    let mut source = Source::new(shape, read, settings.integer_range)?;
    ensure_representable(source.range, format.is_single)?;
    let mask_words = match source.missing.is_empty() {
        true => Vec::new(),
        false => stream::encode_mask(&mut source.missing, shape),
    };
    let mut job = Job { format, source, mask_words };
    let constant = job.encode_mean()?;
    match target {
        CompressionTarget::Error(error) if constant.0.error <= error => Ok(constant),
        CompressionTarget::Error(error) => job.compress_to_error(error),
        CompressionTarget::Bytes(bytes) => job.compress_to_size(bytes, constant),
    }
}

/// Returns the row-major values of `words`, which may be corrupt.
pub(crate) fn decompress_array(words: &[u32], format: ArrayFormat) -> Result<Vec<f64>> {
    memory::ensure_copies_fit::<f64>(format.shape, 2.0)?;
    let (header, geometry, quantized) = stream::decode(words, format.shape, format.transform)?;
    ensure_representable(header.range, format.is_single)?;
    let missing = stream::decode_mask(&header.mask_words, format.shape)?;
    let mut values = quantized.reconstruct(&header.layout.bases, &geometry)?;
    header.range.finish_values(&mut values, format.is_single);
    values
        .iter_mut()
        .zip(missing)
        .filter(|(_, is_missing)| *is_missing)
        .for_each(|(value, _)| *value = f64::NAN);
    Ok(values)
}

fn ensure_representable(
    ValueRange { bounds: [low, high], .. }: ValueRange,
    is_single: bool,
) -> Result<()> {
    let magnitude = high.max(-low);
    let rounded = magnitude as f32;
    ensure!(
        !is_single || (rounded.is_finite() && (rounded != 0.0 || magnitude == 0.0)),
        Error::invalid_data(
            "tensor",
            format_args!("values near {magnitude:.0e} are out of the range of float32")
        )
    );
    Ok(())
}

struct Job<'a> {
    format: ArrayFormat<'a>,
    source: Source<'a>,
    mask_words: Vec<u32>,
}

/// A plan, and the array in its fixed bases.
struct Prepared<'a> {
    plan: Plan,
    header: Header,
    geometry: Geometry<'a>,
    coefficients: Vec<f64>,
}

impl Prepared<'_> {
    fn quantize(&self, step: f64) -> Quantized {
        Quantized::new(&self.coefficients, &self.plan, &self.geometry, step)
    }

    /// The binary logarithms of the finest step, and of one at which every level is zero.
    fn get_step_bounds(&self) -> [f64; 2] {
        let exponent = self.plan.max_magnitude.log2();
        [exponent - 52.0, exponent + 1.0]
    }
}

impl<'a> Job<'a> {
    /// Returns the compressed array whose values all equal the mean.
    fn encode_mean(&self) -> Result<(Encoded, Decomposition)> {
        let ArrayFormat { shape, is_single, .. } = self.format;
        let mut mean = [self.source.mean];
        self.source.range.finish_values(&mut mean, is_single);
        let layout = Layout {
            order: (0..shape.len()).collect(),
            tubes: None,
            bases: vec![Basis::Identity; shape.len()],
        };
        let geometry = Geometry::new(&layout, shape, None)?;
        let range = ValueRange { bounds: [mean[0]; 2], ..self.source.range };
        let header = Header { layout, range, mask_words: self.mask_words.clone() };
        let mut quantized = Quantized {
            step: 1.0,
            factors: vec![Vec::new(); shape.len()],
            levels: memory::zeroed(shape)?,
        };
        let words = stream::encode(&header, &geometry, &mut quantized)?;
        let error = self.source.measure_error(|_| mean[0]);
        Ok((Encoded { words, triplet_count: 0, error }, describe(&header.layout, &quantized)))
    }

    /// Plans for `goal`, with the fill of missing values that is cheaper to code: the interpolation, or
    /// its refinement by iterative thresholding, which repeatedly takes the reconstruction for a
    /// decreasing step.
    fn fill_and_prepare(&mut self, goal: Goal, is_precise: bool) -> Result<Prepared<'a>> {
        let interpolated_plan = self.make_plan(goal, is_precise)?;
        if self.source.roughness == 0.0 {
            return self.prepare(interpolated_plan);
        }
        let interpolated_values = memory::copy_to_vec(&self.source.fill_values);
        let relaxation = (self.source.missing.len() as f64 / self.source.valid_count as f64)
            .min(MAX_FILL_RELAXATION);
        let mut step =
            (INITIAL_FILL_STEP * self.source.roughness).max(2.0 * interpolated_plan.step());
        let mut previous_plan = None;
        for round in 0..MAX_FILL_ROUNDS {
            let prepared = match previous_plan.filter(|_| round % FILL_SEARCH_INTERVAL > 0) {
                None => self.prepare(self.make_plan(Goal::Step(step), is_precise)?)?,
                Some(plan) => {
                    let mut prepared = self.prepare(plan)?;
                    let planner =
                        Planner { source: &self.source, goal: Goal::Step(step), is_precise };
                    let core = memory::copy_to_vec(&prepared.coefficients);
                    prepared.plan = planner.refit_plan(&prepared.plan, &prepared.geometry, core)?;
                    prepared
                }
            };
            let values = prepared
                .quantize(step)
                .reconstruct(&prepared.plan.layout.bases, &prepared.geometry)?;
            self.source.move_fill_values(&values, relaxation);
            if !prepared.plan.is_too_coarse(goal) {
                break;
            }
            previous_plan = Some(prepared.plan);
            step *= FILL_STEP_RATIO;
        }
        let refined_plan = self.make_plan(goal, is_precise)?;
        if refined_plan.is_better(&interpolated_plan, goal) {
            return self.prepare(refined_plan);
        }
        self.source.fill_values = interpolated_values;
        self.prepare(interpolated_plan)
    }

    fn make_plan(&self, goal: Goal, is_precise: bool) -> Result<Plan> {
        Planner { source: &self.source, goal, is_precise }.make_plan(self.format.transform)
    }

    fn prepare(&self, plan: Plan) -> Result<Prepared<'a>> {
        let ArrayFormat { shape, transform, .. } = self.format;
        let geometry = Geometry::new(&plan.layout, shape, transform)?;
        let coefficients = geometry.apply_bases(self.source.load()?, &plan.layout.bases)?;
        let header = Header {
            layout: plan.layout.clone(),
            range: self.source.range,
            mask_words: self.mask_words.clone(),
        };
        Ok(Prepared { plan, header, geometry, coefficients })
    }

    /// Returns the relative error of what [`decompress_array`] makes of `quantized`.
    fn measure_error(&self, prepared: &Prepared, quantized: Quantized) -> Result<f64> {
        let mut values =
            quantized.reconstruct(&prepared.header.layout.bases, &prepared.geometry)?;
        self.source.range.finish_values(&mut values, self.format.is_single);
        Ok(self.source.measure_error(|offset| values[offset]))
    }

    /// Returns the sum of squared errors before rounding that gives a relative `error` after it.
    fn to_distortion(&self, error: f64) -> f64 {
        let Source { shape, range, valid_count, energy, .. } = self.source;
        let mut variance = error * error * energy / valid_count as f64;
        if range.is_integer {
            let unit = range.scale * range.scale;
            variance = (variance - unit / 12.0).max(LOSSLESS_VARIANCE * unit + variance / 2.0);
        }
        variance * shape.iter().product::<usize>() as f64
    }

    fn compress_to_error(&mut self, target: f64) -> Result<(Encoded, Decomposition)> {
        let prepared = self.fill_and_prepare(
            Goal::Distortion(self.to_distortion(target)),
            target < MIN_GRAM_ERROR,
        )?;
        self.encode_to_error(&prepared, target)
    }

    fn encode_to_error(
        &self,
        prepared: &Prepared,
        target: f64,
    ) -> Result<(Encoded, Decomposition)> {
        let mut measure =
            |position: f64| self.measure_error(prepared, prepared.quantize(position.exp2()));
        let sample = search_position(
            prepared.plan.step().log2(),
            prepared.get_step_bounds(),
            target,
            &mut measure,
        )?;
        let error = sample.measure;
        ensure!(
            error <= target,
            Error::UnreachableTarget { name: "error", target, nearest: error }
        );
        let mut quantized = prepared.quantize(sample.position.exp2());
        let words = stream::encode(&prepared.header, &prepared.geometry, &mut quantized)?;
        let triplet_count = quantized.count_triplets(&prepared.geometry);
        Ok((Encoded { words, triplet_count, error }, describe(&prepared.header.layout, &quantized)))
    }

    /// `constant` is the result of [`encode_mean`](Self::encode_mean).
    fn compress_to_size(
        &mut self,
        max_bytes: usize,
        constant: (Encoded, Decomposition),
    ) -> Result<(Encoded, Decomposition)> {
        let min_bytes = constant.0.count_bytes();
        ensure!(
            min_bytes <= max_bytes,
            Error::invalid_parameter(
                "bytes",
                max_bytes,
                format_args!(
                    "the coded values of shape {:?} take at least {min_bytes} bytes, and only {max_bytes} bytes are available for them",
                    self.format.shape
                )
            )
        );
        if constant.0.error == 0.0 {
            return Ok(constant);
        }
        let is_precise = !self.format.is_single && !self.source.range.is_integer;
        let prepared = self.fill_and_prepare(
            Goal::Bits(8.0 * (max_bytes - min_bytes).max(1) as f64),
            is_precise,
        )?;
        let encode = |quantized: &mut Quantized| {
            stream::encode(&prepared.header, &prepared.geometry, quantized)
        };
        // The size increases with the negated logarithm of the step.
        let [finest, coarsest] = prepared.get_step_bounds();
        let mut measure = |position: f64| {
            Ok(4.0 * encode(&mut prepared.quantize((-position).exp2()))?.len() as f64)
        };
        let sample = search_position(
            -prepared.plan.step().log2(),
            [-coarsest, -finest],
            max_bytes as f64,
            &mut measure,
        )?;
        let mut quantized = prepared.quantize((-sample.position).exp2());
        let words = encode(&mut quantized)?;
        let triplet_count = quantized.count_triplets(&prepared.geometry);
        let decomposition = describe(&prepared.header.layout, &quantized);
        let encoded =
            Encoded { words, triplet_count, error: self.measure_error(&prepared, quantized)? };
        if encoded.count_bytes() > max_bytes || encoded.error >= constant.0.error {
            return Ok(constant);
        }
        // An exact result may not need all of the bytes.
        let exact =
            (encoded.error == 0.0).then(|| self.encode_to_error(&prepared, 0.0).ok()).flatten();
        Ok(exact
            .filter(|(exact, _)| exact.words.len() < encoded.words.len())
            .unwrap_or((encoded, decomposition)))
    }
}

fn describe(Layout { order, tubes, .. }: &Layout, quantized: &Quantized) -> Decomposition {
    let Some(tubes) = tubes else {
        let mut ranks = vec![0; order.len()];
        order.iter().zip(&quantized.factors).for_each(|(&axis, factor)| ranks[axis] = factor.len());
        return Decomposition::Hosvd { ranks };
    };
    let [rows, columns] = [order[0].min(order[1]), order[0].max(order[1])];
    match tubes {
        Tubes::Given => Decomposition::Requested,
        _ => Decomposition::TSvd { rows, columns, is_dct: *tubes == Tubes::Dct },
    }
}

#[cfg(test)]
mod tests;
