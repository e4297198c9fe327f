//! WAV files.

use tubal::FileError;
use tubal::io::{self, Array, Data, ElementType};
use tubal::prelude::*;

use super::assert_file_error;

/// Returns a file at 8 kHz with a chunk of odd length before its data.
fn encode_file(format_code: u16, channel_count: u16, bit_count: u16, samples: &[u8]) -> Vec<u8> {
    let frame_len = channel_count * bit_count / 8;
    let body = [
        &b"WAVEfmt \x10\0\0\0"[..],
        &format_code.to_le_bytes(),
        &channel_count.to_le_bytes(),
        &8000u32.to_le_bytes(),
        &(8000 * u32::from(frame_len)).to_le_bytes(),
        &frame_len.to_le_bytes(),
        &bit_count.to_le_bytes(),
        b"note\x01\0\0\0x\0data",
        &(samples.len() as u32).to_le_bytes(),
        samples,
    ]
    .concat();
    [&b"RIFF"[..], &(body.len() as u32).to_le_bytes(), &body].concat()
}

fn make_array<const N: usize>(shape: [usize; N], values: &[f64], element: ElementType) -> Array {
    Array::from(Tensor::from_vec(shape, values.to_vec()).unwrap()).cast(element).unwrap()
}

#[test]
fn samples_are_rows_in_the_units_of_the_file() {
    use ElementType::*;
    for (file, expected) in [
        (encode_file(1, 1, 8, &[0, 255]), make_array([2], &[0.0, 255.0], U8)),
        (encode_file(1, 2, 16, &[1, 0, 254, 255]), make_array([1, 2], &[1.0, -2.0], I16)),
        (encode_file(1, 1, 24, &[1, 0, 0, 255, 255, 255]), make_array([2], &[256.0, -256.0], I32)),
        (encode_file(3, 1, 64, &0.1f64.to_le_bytes()), make_array([1], &[0.1], F64)),
        (encode_file(7, 1, 8, &[0, 255]), make_array([2], &[-32124.0, 0.0], I16)),
    ] {
        let Data { array, form } = io::read_bytes(&file).unwrap();
        assert_eq!(form.axes.unwrap().as_str(), &"tc"[..expected.shape().len()]);
        assert_eq!((array, form.sample_rate), (expected, Some(8000.0)));
    }
}

#[test]
fn streamed_data_extends_to_the_end_of_the_file() {
    for placeholder in [0, 255] {
        let mut file = encode_file(1, 1, 16, &[1, 0, 2, 0]);
        let length_offset = file.len() - 8;
        file[length_offset..][..4].fill(placeholder);
        assert_eq!(io::read_bytes(&file).unwrap().array.shape(), [2]);
    }
}

#[test]
fn truncated_and_compressed_files_are_rejected() {
    let file = encode_file(1, 2, 16, &[0; 8]);
    assert_file_error!(io::read_bytes(&file[..file.len() - 4]), FileError::Truncated { .. });
    assert_file_error!(
        io::read_bytes(&encode_file(0x11, 1, 4, &[0; 8])),
        FileError::Unsupported { conversion, .. } if conversion.contains("ffmpeg")
    );
}

#[test]
fn writing_keeps_the_depth_and_needs_an_integer_rate() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("sound.wav");
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    for element in [ElementType::U8, ElementType::I16, ElementType::I32, ElementType::F32] {
        let data = Data::from(make_array([3, 2], &values, element)).with_axes("ct").unwrap();
        for invalid in [data.clone(), data.clone().with_sample_rate(99.5).unwrap()] {
            assert_file_error!(io::write(&path, invalid), FileError::InvalidOutput { .. });
        }
        io::write(&path, data.with_sample_rate(360.0).unwrap()).unwrap();
        let Data { array, form } = io::read(&path).unwrap();
        let expected = make_array([2, 3], &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0], element);
        assert_eq!((array, form.sample_rate), (expected, Some(360.0)));
    }
}
