//! WAV files, including RF64. The waveadapter crate reads and writes the chunks.
//!
//! Samples keep the values that `scipy.io.wavfile` gives them: integers are not scaled, and those
//! of 24 bits fill the upper bytes of an `int32`.

use std::io::{Seek, SeekFrom, Write};

use audio_codec_algorithms::{decode_alaw, decode_ulaw};
use waveadapter::header::read_wav_header;
use waveadapter::{FmtChunk, SampleFormat, WavError, WavSpec, WavWriterBuilder};

use super::raw;
use super::source::Source;
use super::unsupported::AUDIO_HINT;
use crate::FileError;
use crate::dynamic::{Array, Data, ElementType};

const PCM_CODE: u16 = 1;
const FLOAT_CODE: u16 = 3;
const A_LAW_CODE: u16 = 6;
const MU_LAW_CODE: u16 = 7;

/// Larger data is written as RF64. 4 KB of the 32-bit size is reserved for the header.
const MAX_RIFF_DATA_LEN: usize = u32::MAX as usize - (1 << 12);

/// The number of samples that are expanded at a time.
const BLOCK_LEN: usize = 1 << 14;

#[doc(hidden)]
impl From<WavError> for FileError {
    fn from(error: WavError) -> Self {
        match error {
            WavError::Io(error) => error.into(),
            WavError::InvalidSpec(reason) => Self::invalid_output(reason),
            error => Self::corrupt(error),
        }
    }
}

/// Reads `[samples]` for one channel, and otherwise `[samples, channels]`.
pub(in crate::io) fn read_recording(
    source: &mut dyn Source,
    length: u64,
) -> Result<Data, FileError> {
    let header = read_wav_header(&mut *source)?;
    let available_len = length.saturating_sub(header.data_offset);
    // A writer that cannot seek leaves a placeholder, and the data then extends to the file's end.
    let is_streamed =
        header.length_is_unknown() || header.data_length == 0 && header.chunks_after.is_empty();
    let data_len = if is_streamed { available_len } else { header.data_length };
    let channel_count = header.channels();
    let frame_len = u64::from(header.fmt.block_align);
    let sample_len = frame_len as usize / channel_count;
    let format_code = get_format_code(&header.fmt);
    let element = select_element(&header.fmt, format_code, sample_len)?;
    // One byte may pad the data to an even length, and ffmpeg counts it in RF64.
    if data_len > available_len || data_len % frame_len > u64::from(data_len % 2 == 0) {
        return Err(FileError::truncated(format!(
            "its header declares {data_len} bytes in frames of {frame_len}, and {available_len} are available"
        )));
    }

    let frame_count = usize::try_from(data_len / frame_len)?;
    let shape = &[frame_count, channel_count][..channel_count.min(2)];
    source.seek(SeekFrom::Start(header.data_offset))?;
    let array = match (format_code, sample_len) {
        (A_LAW_CODE, _) => read_expanded(source, shape, element, |[byte]| decode_alaw(byte)),
        (MU_LAW_CODE, _) => read_expanded(source, shape, element, |[byte]| decode_ulaw(byte)),
        (_, 3) => read_expanded(source, shape, element, |[low, middle, high]| {
            i32::from_le_bytes([0, low, middle, high])
        }),
        _ => raw::read_row_major(source, shape, element, cfg!(target_endian = "big")),
    };
    let mut data = Data::from(array?).with_axes(&"tc"[..shape.len()])?;
    data.form.sample_rate = Some(f64::from(header.fmt.sample_rate)).filter(|&rate| rate > 0.0);
    Ok(data)
}

/// Returns the code of the encoding, which an extensible header has at the start of a GUID.
fn get_format_code(format: &FmtChunk) -> u16 {
    format
        .sub_format()
        .map_or(format.format_code, |[low, high, ..]| u16::from_le_bytes([low, high]))
}

fn select_element(
    format: &FmtChunk,
    format_code: u16,
    sample_len: usize,
) -> Result<ElementType, FileError> {
    use ElementType::*;
    let FmtChunk { bits_per_sample, block_align, channels, .. } = *format;
    let is_consistent =
        block_align % channels == 0 && usize::from(bits_per_sample.div_ceil(8)) == sample_len;
    match (format_code, sample_len) {
        (PCM_CODE, 1) if is_consistent => Ok(U8),
        (PCM_CODE, 2) | (A_LAW_CODE | MU_LAW_CODE, 1) if is_consistent => Ok(I16),
        (PCM_CODE, 3 | 4) if is_consistent => Ok(I32),
        (PCM_CODE, 8) if is_consistent => Ok(I64),
        (FLOAT_CODE, 4) if is_consistent => Ok(F32),
        (FLOAT_CODE, 8) if is_consistent => Ok(F64),
        _ => Err(FileError::unsupported(
            format!(
                "the WAV encoding {format_code:#06x} with {bits_per_sample} bits per sample, and \
                 {channels} channels in {block_align} bytes,"
            ),
            AUDIO_HINT,
        )),
    }
}

/// Reads samples of `LEN` bytes, which `expand` converts to the Rust type of `element`.
fn read_expanded<const LEN: usize, T: bytemuck::Pod>(
    source: &mut dyn Source,
    shape: &[usize],
    element: ElementType,
    expand: impl Fn([u8; LEN]) -> T,
) -> Result<Array, FileError> {
    let mut array = Array::zeros(shape, element)?;
    let mut buffer = vec![[0; LEN]; BLOCK_LEN];
    for block in bytemuck::cast_slice_mut::<_, T>(array.as_bytes_mut()).chunks_mut(BLOCK_LEN) {
        source.read_exact(buffer[..block.len()].as_flattened_mut())?;
        block.iter_mut().zip(&buffer).for_each(|(sample, &bytes)| *sample = expand(bytes));
    }
    Ok(array)
}

/// Returns the header for `data`, and the type that its samples are converted to.
pub(in crate::io) fn make_spec(data: &Data) -> Result<(WavSpec, ElementType), FileError> {
    let Data { array, form } = data;
    let channels = match *array.shape() {
        [_] => 1,
        [channel_count, _] if is_channel_major(data) => channel_count,
        [_, channel_count] => channel_count,
        _ => 0,
    };
    if channels == 0 || array.element().is_complex() {
        return Err(FileError::invalid_output(format!(
            "a WAV file holds real [samples, channels], but the array is {array:?}: use .npy"
        )));
    }
    // A WAV header holds an integer. Rounding one that is further off would shift later samples.
    let sample_rate = match form.sample_rate {
        Some(rate) if rate >= 1.0 && (rate - rate.round()).abs() <= 1e-6 * rate => rate.round(),
        rate => {
            let rate = rate.map_or("unknown".into(), |rate| rate.to_string());
            Err(FileError::invalid_output(format!(
                "a WAV file needs an integer sample rate, but it is {rate}: use .npy, or set the \
                 rate, as in `tubal convert IN --rate HZ -o out.wav`"
            )))?
        }
    };
    let (sample_format, element) = match form.element {
        ElementType::U8 => (SampleFormat::U8, ElementType::U8),
        ElementType::I16 => (SampleFormat::I16, ElementType::I16),
        ElementType::I32 => (SampleFormat::I32, ElementType::I32),
        element if element.needs_double() => (SampleFormat::F64, ElementType::F64),
        _ => (SampleFormat::F32, ElementType::F32),
    };
    let spec =
        WavSpec { channels, sample_rate: sample_rate as usize, sample_format, channel_mask: None };
    FmtChunk::for_spec(&spec)?;
    Ok((spec, element))
}

fn is_channel_major(data: &Data) -> bool {
    data.array.shape().len() == 2
        && data.form.axes.as_ref().is_some_and(|axes| axes.as_str().starts_with('c'))
}

pub(in crate::io) fn write_recording(
    target: &mut (impl Write + Seek),
    data: Data,
) -> Result<(), FileError> {
    let (spec, element) = make_spec(&data)?;
    if !element.is_float() {
        data.array.ensure_finite("the samples")?;
    }
    let is_channel_major = is_channel_major(&data);
    let mut array = data.array.cast(element)?;
    if is_channel_major {
        array = array.permute_axes(&[1, 0])?;
    }
    if cfg!(target_endian = "big") {
        raw::swap_byte_order(&mut array);
    }
    let builder = WavWriterBuilder::new(spec)?;
    let mut writer = match array.as_bytes().len() {
        ..=MAX_RIFF_DATA_LEN => builder.open(target)?,
        _ => builder.rf64().open(target)?,
    };
    writer.write_raw_interleaved(array.as_bytes())?;
    writer.finalize()?;
    Ok(())
}
