//! Images and image directories, tested against the codecs' own encoders and decoders.

use std::fs;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{
    ColorType, DynamicImage, ExtendedColorType, GrayImage, ImageBuffer, ImageEncoder, Rgba,
};
use tempfile::tempdir;
use tubal::io::{self, Array, ElementType, Output};
use tubal::prelude::*;
use tubal::{Error, FileError};

use super::{assert_file_error, contains_all};
use crate::support::assert_error;

fn write_constant_png(path: &Path, width: u32, level: u8) {
    let image = GrayImage::from_pixel(width, 2, [level].into());
    image.save_with_format(path, image::ImageFormat::Png).unwrap();
}

#[test]
fn every_bit_depth_and_colour_type_round_trips() {
    let directory = tempdir().unwrap();
    let input = directory.path().join("in.png");
    let output = directory.path().join("out.png");
    let make_pixel = |x: u32, y: u32| Rgba([x, y, x + y, 6 - x].map(|level| level as u16 * 7001));
    let rgba16 = DynamicImage::from(ImageBuffer::from_fn(5, 3, make_pixel));
    let images: [DynamicImage; 8] = [
        rgba16.to_luma8().into(),
        rgba16.to_luma16().into(),
        rgba16.to_luma_alpha8().into(),
        rgba16.to_luma_alpha16().into(),
        rgba16.to_rgb8().into(),
        rgba16.to_rgb16().into(),
        rgba16.to_rgba8().into(),
        rgba16,
    ];
    for image in images {
        image.save(&input).unwrap();
        assert_file_error!(
            io::read_bytes(&fs::read(&input).unwrap()[..50]),
            FileError::Truncated { .. }
        );
        let mut data = io::read(&input).unwrap();
        assert_eq!(data.array.shape(), &[3, 5, 3][..2 + usize::from(image.color().has_color())]);
        assert_eq!(data.form.alpha.is_some(), image.color().has_alpha());
        data.array = data.array.cast(ElementType::F32).unwrap();
        if image.color() == ColorType::Rgba16 {
            assert_eq!(data.array.clone().into_tensor::<f32, 3>().unwrap()[[1, 4, 2]], 35005.0);
        }
        Output::new(&output).unwrap().write(data).unwrap();
        assert_eq!(image::open(&output).unwrap(), image);
    }
}

#[test]
fn jpeg_orientation_is_applied_and_truncation_is_rejected() {
    let bright_left = GrayImage::from_fn(32, 16, |x, _| [if x < 16 { 255 } else { 0 }].into());
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    // One EXIF entry: orientation 6, a rotation by 90° clockwise.
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    encoder.write_image(&bright_left, 32, 16, ExtendedColorType::L8).unwrap();

    let rotated = io::read_bytes(&bytes).unwrap().array.into_tensor::<f32, 2>().unwrap();
    assert_eq!(rotated.shape(), [32, 16]);
    assert!(rotated[[4, 8]] > 250.0 && rotated[[28, 8]] < 5.0);
    assert_file_error!(io::read_bytes(&bytes[..bytes.len() - 10]), FileError::Truncated { .. });
}

#[test]
fn directory_is_read_in_natural_order_and_round_trips() {
    let directory = tempdir().unwrap();
    for (name, level) in [("f10.png", 3), ("F2.PNG", 2), ("f1.png", 1), (".hidden.png", 9)] {
        write_constant_png(&directory.path().join(name), 4, level);
    }
    fs::write(directory.path().join("notes.txt"), "not a picture").unwrap();
    let data = io::read(directory.path()).unwrap();
    assert_eq!(data.array.as_bytes(), [[1; 8], [2; 8], [3; 8]].concat());
    assert_eq!(data.clone().into_signals().unwrap().0.shape(), [1, 3, 2, 4]);
    let video = data.clone().into_frames().unwrap();
    assert_eq!(video.clone().into_signals().unwrap().0.shape(), [1, 1, 3, 2, 4]);

    let copy = directory.path().join("copy");
    Output::new(&copy).unwrap().write(video).unwrap();
    assert_eq!(io::read(&copy).unwrap(), data);
    assert_file_error!(
        Output::new(&copy),
        FileError::InvalidOutput { reason } if reason.contains("new or empty")
    );

    write_constant_png(&directory.path().join("f11.png"), 5, 4);
    assert_file_error!(
        io::read(directory.path()),
        FileError::InvalidInput { reason } if reason.contains("f11.png is uint8 [2, 5]")
    );
    let shapes =
        io::list_pictures(directory.path()).unwrap().into_iter().map(|picture| picture.shape);
    assert!(shapes.eq([[2, 4, 1], [2, 4, 1], [2, 4, 1], [2, 5, 1]]));
}

#[test]
fn floats_require_a_range_and_failed_write_preserves_the_file() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.png");
    let output = Output::new(&path).unwrap();
    let make_row =
        |values: Vec<f64>| Array::from(Tensor::from_vec([1, values.len()], values).unwrap());
    let output_with_range = output.clone().range(-1.0, 1.0).unwrap();
    output_with_range.write(make_row(vec![-2.0, -0.6, 1.0]).into()).unwrap();

    assert_file_error!(
        output.write(make_row(vec![0.5]).into()),
        FileError::InvalidOutput { reason } if reason.contains("range")
    );
    assert_file_error!(
        output_with_range.write(make_row(vec![f64::NAN]).into()),
        FileError::Content(error) if matches!(**error, Error::NotFinite { .. })
    );
    assert_eq!(image::open(&path).unwrap().as_bytes(), [0, 51, 255]);
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

fn encode_jpeg(image: impl Into<DynamicImage>, quality: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.into().write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, quality)).unwrap();
    bytes
}

#[test]
fn jpeg_with_a_gap_in_its_scan_is_an_error() {
    let make_pixel =
        |x: u32, y: u32| image::Rgb([x * y, x * x + y, x ^ y].map(|value| value as u8));
    let bytes = encode_jpeg(ImageBuffer::from_fn(128, 128, make_pixel), 90);
    let expected = image::load_from_memory(&bytes).unwrap();
    assert_eq!(io::read_bytes(&bytes).unwrap().array.as_bytes(), expected.as_bytes());
    for (start, length) in [(1000, 500), (bytes.len() / 2, 2000), (bytes.len() - 1500, 1000)] {
        let damaged = [&bytes[..start], &bytes[start + length..]].concat();
        assert_file_error!(
            io::read_bytes(&damaged),
            FileError::Malformed { reason } if reason.contains("corrupt")
        );
    }
    // Padding after the 20 bytes of SOI and APP0, and data after EOI, do not affect the pixels.
    let padded = [&bytes[..20], &[0; 8], &bytes[20..], b"trailer"].concat();
    assert_eq!(io::read_bytes(&padded).unwrap().array.as_bytes(), expected.as_bytes());
}

/// Returns a greyscale progressive JPEG of 32 blocks. Its three scans have `dc_len` bytes for the DC
/// coefficients, `ac_len` for the first AC coefficient without its last bit, and `refinement_len`
/// for that bit.
fn make_progressive_jpeg(dc_len: usize, ac_len: usize, refinement_len: usize) -> Vec<u8> {
    let make_segment =
        |marker: u8, body: &[u8]| [&[0xff, marker, 0, body.len() as u8 + 2], body].concat();
    // The only code is a zero bit.
    let make_table =
        |selector, symbol| make_segment(0xc4, &[&[selector, 1][..], &[0; 15], &[symbol]].concat());
    let make_scan =
        |index, approximation| make_segment(0xda, &[1, 1, 0, index, index, approximation]);
    // One byte for each block: the code, and a value of 7 bits with alternating sign.
    let make_values = |length| Vec::from_iter([0x40, 0x3f].into_iter().cycle().take(length));
    [
        vec![0xff, 0xd8],
        make_segment(0xdb, &[&[0][..], &[1; 64]].concat()),
        make_segment(0xc2, &[8, 0, 32, 0, 64, 1, 1, 0x11, 0]),
        [make_table(0x00, 7), make_scan(0, 0x00), make_values(dc_len)].concat(),
        [make_table(0x10, 7), make_scan(1, 0x01), make_values(ac_len)].concat(),
        // Two bits for each block: end of band, and a correction.
        [make_table(0x10, 0), make_scan(1, 0x10), vec![0x55; refinement_len]].concat(),
        vec![0xff, 0xd9],
    ]
    .concat()
}

#[test]
fn progressive_jpeg_with_a_scan_of_the_wrong_length_is_an_error() {
    let bytes = make_progressive_jpeg(32, 32, 8);
    let expected = image::load_from_memory(&bytes).unwrap();
    assert_eq!(io::read_bytes(&bytes).unwrap().array.as_bytes(), expected.as_bytes());
    for (dc_len, ac_len, refinement_len) in [(20, 32, 8), (32, 20, 8), (32, 32, 7), (32, 40, 8)] {
        let damaged = make_progressive_jpeg(dc_len, ac_len, refinement_len);
        assert_file_error!(
            io::read_bytes(&damaged),
            FileError::Malformed { reason } if reason.contains("corrupt")
        );
    }
}

#[test]
fn jpeg_mask_marks_only_its_drawn_pixels() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("mask.jpg");
    let is_marked = |x: u32, y: u32| x == y || x == 20 || (y / 5, x / 9) == (7, 1);
    let write_mask = |color: [u8; 3]| {
        let make_pixel = |x, y| image::Rgb(if is_marked(x, y) { color } else { [0; 3] });
        fs::write(&path, encode_jpeg(ImageBuffer::from_fn(48, 48, make_pixel), 85)).unwrap();
    };
    let expected = Vec::from_iter(
        (0..48 * 48).flat_map(|offset| [u8::from(is_marked(offset % 48, offset / 48)); 3]),
    );
    for color in [[255; 3], [100; 3], [255, 0, 0]] {
        write_mask(color);
        assert_eq!(io::read_mask(&path).unwrap().array.as_bytes(), expected, "{color:?}");
        assert_eq!(io::read_mask(directory.path()).unwrap().array.as_bytes(), expected);
    }
    write_mask([3; 3]);
    assert_error!(
        io::read_mask(&path),
        Error::File { path, source: FileError::InvalidInput { reason } }
            if path.ends_with("mask.jpg") && reason.contains("too dark")
    );
}

#[test]
fn lossless_mask_keeps_small_labels() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("mask.png");
    GrayImage::from_raw(3, 1, vec![0, 1, 255]).unwrap().save(&path).unwrap();
    assert_eq!(io::read_mask(&path).unwrap().array.as_bytes(), [0, 1, 255]);
}

#[test]
fn unsupported_frame_in_a_directory_is_an_error() {
    let directory = tempdir().unwrap();
    let get_path = |name: &str| directory.path().join(name);
    write_constant_png(&get_path("f1.png"), 4, 1);
    for name in ["f1.bmp", "f7.json", "mean.npy", "Thumbs.db"] {
        fs::write(get_path(name), "BM is not a signature here").unwrap();
    }
    assert_eq!(io::read(directory.path()).unwrap().array.shape(), [1, 2, 4]);

    let png = fs::read(get_path("f1.png")).unwrap();
    for (name, bytes) in
        [("f2.BMP", &b"BM"[..]), ("f2.npy", b""), ("f2", &png), ("f2.dat", b"GIF89a")]
    {
        fs::write(get_path(name), bytes).unwrap();
        assert_file_error!(
            io::read(directory.path()),
            FileError::InvalidInput { reason } if contains_all(reason, &[name, "move it out"])
        );
        assert_file_error!(
            io::list_pictures(directory.path()),
            FileError::InvalidInput { reason } if contains_all(reason, &[name, "move it out"])
        );
        fs::remove_file(get_path(name)).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn fifo_in_a_directory_is_never_opened() {
    let directory = tempdir().unwrap();
    let make_fifo = |name: &str| {
        let status = std::process::Command::new("mkfifo").arg(directory.path().join(name)).status();
        assert!(status.unwrap().success());
    };
    write_constant_png(&directory.path().join("1.png"), 4, 1);
    make_fifo("log");
    assert_eq!(io::list_pictures(directory.path()).unwrap().len(), 1);
    make_fifo("2.png");
    assert_file_error!(
        io::read(directory.path()),
        FileError::InvalidInput { reason } if contains_all(reason, &["2.png", "not a regular file"])
    );
}
