//! The serialized form of a quantized decomposition: range-coded streams of 32-bit words, each
//! preceded by its length. The first holds the header and the factors, and the others the core.

use rayon::prelude::*;

use super::entropy::{Coder, Decoder, Encoder};
use super::levels::{LineModel, Neighbours, code_array, code_mask, is_occupied};
use crate::restore::compress::quantized::{Quantized, ValueRange};
use crate::restore::compress::transforms::basis::Basis;
use crate::restore::compress::transforms::layout::{Geometry, Layout, Tubes};
use crate::restore::compress::transforms::rotation::Factor;
use crate::restore::compress::transforms::tubes::TubeTransform;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::{Error, Result};

/// The core is cut into about this many independent streams, which threads code concurrently.
const TARGET_STREAM_COUNT: usize = 16;
/// The minimum number of levels in a stream of the core, over which its models' learning amortizes.
const MIN_STREAM_LEN: usize = 1 << 20;

pub(crate) fn make_corrupt_error(part: &str) -> Error {
    Error::invalid_data("compressed", format_args!("the coded {part} is corrupt or truncated"))
}

/// The parts of a compressed array that do not depend on the quantization step.
pub(crate) struct Header {
    pub(crate) layout: Layout,
    pub(crate) range: ValueRange,
    /// The stream of [`encode_mask`], or no words if no value is missing.
    pub(crate) mask_words: Vec<u32>,
}

/// Returns the stream for the flags `missing` of an array of `shape`.
pub(crate) fn encode_mask(missing: &mut [bool], shape: &[usize]) -> Vec<u32> {
    let mut encoder = Encoder::default();
    code_mask(&mut encoder, missing, shape);
    encoder.into_words()
}

/// The inverse of [`encode_mask`]. The result is empty if `words` is.
pub(crate) fn decode_mask(words: &[u32], shape: &[usize]) -> Result<Vec<bool>> {
    if words.is_empty() {
        return Ok(Vec::new());
    }
    let mut missing = memory::zeroed(shape)?;
    let mut decoder = Decoder::new(words);
    code_mask(&mut decoder, &mut missing, shape);
    ensure!(decoder.is_complete(), make_corrupt_error("mask"));
    Ok(missing)
}

/// Returns the words of a compressed array. `quantized` is unchanged.
pub(crate) fn encode(
    header: &Header,
    geometry: &Geometry,
    quantized: &mut Quantized,
) -> Result<Vec<u32>> {
    let mut encoder = Encoder::default();
    code_layout(&mut encoder, &header.layout);
    code_range(&mut encoder, header.range);
    encoder.code_float(quantized.step);
    code_factors(&mut encoder, &mut quantized.factors, geometry)?;
    let mut streams = vec![encoder.into_words(), header.mask_words.clone()];
    let shape = &geometry.core_shape;
    let [line_count, stream_len] = compute_stream_size(shape);
    let encode_stream = |(index, levels): (usize, &mut [i64])| {
        let mut encoder = Encoder::default();
        if is_occupied(levels) {
            code_array(&mut encoder, levels, shape, index * line_count);
        }
        encoder.into_words()
    };
    let chunks = quantized.levels.par_chunks_mut(stream_len).enumerate();
    streams.extend(chunks.erase_joins().map(encode_stream).collect::<Vec<_>>());
    let mut words = memory::with_capacity(streams.iter().map(|stream| stream.len() + 1).sum());
    for stream in streams {
        let too_large =
            |_| Error::TooLarge { shape: shape.clone(), bytes: 4.0 * stream.len() as f64 };
        words.push(u32::try_from(stream.len()).map_err(too_large)?);
        words.extend(stream);
    }
    Ok(words)
}

/// The inverse of [`encode`], for an array of `shape`. `given` is the transform of [`Tubes::Given`].
pub(crate) fn decode<'a>(
    mut words: &[u32],
    shape: &[usize],
    given: Option<&'a dyn TubeTransform>,
) -> Result<(Header, Geometry<'a>, Quantized)> {
    let mut read_stream = || {
        let len = words.split_off_first().map(|&len| len as usize);
        len.and_then(|len| words.split_off(..len)).ok_or_else(|| make_corrupt_error("data"))
    };
    let mut decoder = Decoder::new(read_stream()?);
    let placeholder = Layout { order: vec![0; shape.len()], tubes: None, bases: Vec::new() };
    let layout = code_layout(&mut decoder, &placeholder);
    let range = code_range(&mut decoder, ValueRange::default());
    let step = decoder.code_float(0.0);
    ensure!(
        layout.is_valid(given.is_some()) && range.is_valid() && step.is_normal(),
        make_corrupt_error("header")
    );
    let geometry = Geometry::new(&layout, shape, given)?;
    let mut factors = vec![Factor::default(); geometry.regions.len()];
    code_factors(&mut decoder, &mut factors, &geometry)?;
    ensure!(decoder.is_complete(), make_corrupt_error("header"));
    let mask_words = read_stream()?.to_vec();

    let core_shape = &geometry.core_shape;
    let [line_count, stream_len] = compute_stream_size(core_shape);
    let stream_count = core_shape.iter().product::<usize>().div_ceil(stream_len);
    let streams: Vec<_> = (0..stream_count).map(|_| read_stream()).collect::<Result<_>>()?;
    ensure!(words.is_empty(), make_corrupt_error("data"));
    let mut levels: Vec<i64> = memory::zeroed(core_shape)?;
    let decode_stream = |(index, levels): (usize, &mut [i64])| {
        let mut decoder = Decoder::new(streams[index]);
        if !streams[index].is_empty() {
            code_array(&mut decoder, levels, core_shape, index * line_count);
        }
        decoder.is_complete()
    };
    let is_complete =
        levels.par_chunks_mut(stream_len).enumerate().erase_joins().all(decode_stream);
    ensure!(is_complete, make_corrupt_error("core"));
    Ok((Header { layout, range, mask_words }, geometry, Quantized { step, factors, levels }))
}

/// Returns the number of lines and of levels in each stream of a core of `shape`.
fn compute_stream_size(shape: &[usize]) -> [usize; 2] {
    let line_len = shape[shape.len() - 1];
    let target_len = (shape.iter().product::<usize>() / TARGET_STREAM_COUNT).max(MIN_STREAM_LEN);
    let line_count = target_len.div_ceil(line_len);
    [line_count, line_count * line_len]
}

/// Codes one of `options`, of which there are four.
fn code_option<T: Copy + PartialEq>(coder: &mut impl Coder, options: [T; 4], value: T) -> T {
    let index = options.iter().position(|&option| option == value).unwrap_or(0);
    options[coder.code_bits(index as u64, 2) as usize]
}

fn code_layout(coder: &mut impl Coder, layout: &Layout) -> Layout {
    let axis_bits = layout.order.len().next_power_of_two().ilog2();
    let order = Vec::from_iter(
        layout.order.iter().map(|&axis| coder.code_bits(axis as u64, axis_bits) as usize),
    );
    let tubes = code_option(
        coder,
        [None, Some(Tubes::Dft), Some(Tubes::Dct), Some(Tubes::Given)],
        layout.tubes,
    );
    let code_basis = |axis| {
        let basis = layout.bases.get(axis).copied().unwrap_or_default();
        code_option(coder, [Basis::Identity, Basis::Dct, Basis::Wavelet, Basis::Identity], basis)
    };
    let bases = (0..if tubes.is_some() { 3 } else { order.len() }).map(code_basis).collect();
    Layout { order, tubes, bases }
}

fn code_range(coder: &mut impl Coder, range: ValueRange) -> ValueRange {
    ValueRange {
        scale: f64::from_bits(coder.code_bits(range.scale.to_bits() >> 52, 11) << 52),
        bounds: range.bounds.map(|bound| coder.code_float(bound)),
        is_integer: coder.code_bits(range.is_integer.into(), 1) == 1,
    }
}

/// Codes the ranks, and then each vector with the previous ones as its context.
fn code_factors(coder: &mut impl Coder, factors: &mut [Factor], geometry: &Geometry) -> Result<()> {
    let mut ranks = Vec::from_iter(factors.iter().map(|factor| factor.len() as i64));
    LineModel::new().code_line(coder, &mut ranks, Neighbours::default());
    let mut model = LineModel::new();
    // The first vector of the previous slice.
    let mut first_vector: Option<&[i64]> = None;
    for ((factor, rank), region) in factors.iter_mut().zip(ranks).zip(&geometry.regions) {
        ensure!((0..=region.max_rank() as i64).contains(&rank), make_corrupt_error("rank"));
        let part_count = region.part_count;
        factor.resize(rank as usize, Vec::new());
        for index in 0..factor.len() {
            let (coded, remaining) = factor.split_at_mut(index);
            if remaining[0].is_empty() {
                remaining[0] = memory::zeroed(&[region.len - index, part_count])?;
            }
            // Each vector starts one entry later than the previous one.
            let get_vector = |distance: usize| &coded[index - distance][distance * part_count..];
            let above = match index {
                0 => first_vector.map(|vector| [vector; 2]),
                _ => Some([get_vector(1), get_vector(index.min(2))]),
            };
            model.code_line(coder, &mut remaining[0], Neighbours { above, behind: None });
        }
        first_vector = factor.first().map(Vec::as_slice).filter(|_| geometry.has_slices());
    }
    Ok(())
}
