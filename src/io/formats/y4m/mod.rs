//! Y4M video: a header line of parameters, then for each frame a line `FRAME` and its planes.
//!
//! The y4m crate cannot preserve an image's bit depth and alpha: see `docs/architecture.md`.

mod planes;
mod sampling;

use std::io::{BufRead, Read, SeekFrom, Write};

pub(in crate::io) use sampling::Sampling;

use super::raw;
use super::source::Source;
use crate::dynamic::{Array, Data, ElementType, Form};
use crate::support::memory;
use crate::{Error, FileError};

/// The maximum length in bytes of the stream header or a frame header.
const MAX_LINE_LEN: u64 = 1024;

/// Samples of more than 8 bits are little-endian.
const IS_BYTE_SWAPPED: bool = cfg!(target_endian = "big");

pub(in crate::io) fn read_video(source: &mut dyn Source, length: u64) -> Result<Data, FileError> {
    let header = read_line(source)?;
    let (size_parameters, other_parameters): (Vec<_>, Vec<_>) =
        header.split_whitespace().skip(1).partition(|parameter| parameter.starts_with(['W', 'H']));
    let size = ['H', 'W'].map(|key| {
        size_parameters.iter().find_map(|parameter| parameter.strip_prefix(key)?.parse().ok())
    });
    let [Some(height @ 1..), Some(width @ 1..)] = size else {
        return Err(FileError::corrupt(format!("its header {header:?} lacks a height or a width")));
    };
    let sampling = other_parameters.join(" ").parse::<Sampling>()?;
    let size = [height, width];
    if sampling.has_mixed_chroma_rows() {
        return Err(FileError::unsupported(
            "4:2:0 with mixed interlacing (Im)",
            "export it as 4:4:4",
        ));
    }
    // No frame has more than four planes of two bytes, so nothing below overflows.
    memory::count_elements::<[u16; 4]>(&size)?;
    let element = sampling.element();
    let sample_count = sampling.count_frame_samples(size);

    let frame_offsets = find_frames(source, length, sample_count * element.size())?;
    let shape = [frame_offsets.len(), height, width, sampling.channels()];
    let mut array = Array::zeros(&shape, element)?;
    let alpha = sampling.has_alpha().then(|| Array::zeros(&shape[..3], element));
    let mut alpha = alpha.transpose()?;
    let plane_len = height * width * element.size();
    for (index, offset) in frame_offsets.into_iter().enumerate() {
        source.seek(SeekFrom::Start(offset))?;
        let planes = raw::read_row_major(source, &[sample_count], element, IS_BYTE_SWAPPED)?;
        let decode_frame = |array: &mut Array| {
            let element = array.element();
            let frame_len = array.as_bytes().len() / shape[0];
            let pixels = &mut array.as_bytes_mut()[index * frame_len..][..frame_len];
            planes::decode_frame(planes.as_bytes(), size, &sampling, element, pixels)
        };
        // Y′CbCr covers more than the RGB cube: BT.709's saturated colours, for example.
        if !decode_frame(&mut array) {
            array = array.cast(sampling.extended_element())?;
            decode_frame(&mut array);
        }
        if let Some(alpha) = &mut alpha {
            let alpha_plane = &planes.as_bytes()[planes.as_bytes().len() - plane_len..];
            alpha.as_bytes_mut()[index * plane_len..][..plane_len].copy_from_slice(alpha_plane);
        }
    }
    let axes = Some("tyxc".parse()?);
    let video = Some(sampling.to_string());
    Ok(Data { array, form: Form { axes, alpha, video, ..Form::new(element) } })
}

impl Data {
    /// Clips the RGB values of a video to the range from 0 to white, in the file's element type.
    ///
    /// [`read`](crate::io::read) gives a video with values outside that range as `int16`, or as
    /// `int32` above 8 bits, so that writing it to Y4M restores them. Other data is returned
    /// unchanged.
    ///
    /// # Errors
    ///
    /// If the form's `video` is not a valid header, or the result does not fit in memory.
    pub fn into_gamut(self) -> crate::Result<Self> {
        let Some(header) = &self.form.video else { return Ok(self) };
        let sampling: Sampling =
            header.parse().map_err(|error| Error::invalid_data("form", error))?;
        if self.array.element() != sampling.extended_element() {
            return Ok(self);
        }
        let mut array = self.array.cast(sampling.element())?;
        if array.element() == ElementType::U16 {
            let values = bytemuck::cast_slice_mut::<u8, u16>(array.as_bytes_mut());
            let white = sampling.white() as u16;
            values.iter_mut().for_each(|value| *value = white.min(*value));
        }
        Ok(Self { array, ..self })
    }
}

/// Returns the file offset of each frame's planes. A frame with fewer than `frame_len` bytes is an
/// error.
fn find_frames(
    source: &mut dyn Source,
    length: u64,
    frame_len: usize,
) -> Result<Vec<u64>, FileError> {
    let mut offsets = Vec::new();
    while !source.fill_buf()?.is_empty() {
        let frame_number = offsets.len() + 1;
        if read_line(source)?.split(' ').next() != Some("FRAME") {
            return Err(FileError::corrupt(format!(
                "frame {frame_number} does not start at the offset that the header implies"
            )));
        }
        let offset = source.stream_position()?;
        raw::ensure_bytes_available(&[frame_len], ElementType::U8, length.saturating_sub(offset))
            .map_err(|error| error.with_location(format_args!("frame {frame_number}")))?;
        source.seek(SeekFrom::Start(offset + frame_len as u64))?;
        offsets.push(offset);
    }
    if offsets.is_empty() {
        Err(FileError::malformed("the video has no frames"))
    } else {
        Ok(offsets)
    }
}

fn read_line(source: &mut dyn Source) -> Result<String, FileError> {
    let mut line = Vec::new();
    source.take(MAX_LINE_LEN).read_until(b'\n', &mut line)?;
    match line.pop() {
        Some(b'\n') => Ok(String::from_utf8_lossy(&line).into()),
        _ if line.len() as u64 + 1 < MAX_LINE_LEN => {
            Err(FileError::truncated("a header line has no newline"))
        }
        _ => Err(FileError::corrupt(format!("a header line exceeds {MAX_LINE_LEN} bytes"))),
    }
}

/// Writes frames of pixels `[H, W, samples]`. `element` is `sampling.element()` or
/// `sampling.extended_element()`.
pub(in crate::io) fn write_video(
    target: &mut dyn Write,
    pixels: &[u8],
    element: ElementType,
    page_shape @ [height, width, samples]: [usize; 3],
    sampling: &Sampling,
) -> Result<(), FileError> {
    writeln!(target, "YUV4MPEG2 W{width} H{height} {sampling}")?;
    let mut planes =
        Array::zeros(&[sampling.count_frame_samples([height, width])], sampling.element())?;
    for frame in pixels.chunks(height * width * samples * element.size()) {
        planes::encode_frame(frame, element, page_shape, sampling, planes.as_bytes_mut());
        if IS_BYTE_SWAPPED {
            raw::swap_byte_order(&mut planes);
        }
        target.write_all(b"FRAME\n")?;
        target.write_all(planes.as_bytes())?;
    }
    Ok(())
}
