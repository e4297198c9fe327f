//! Y4M video, tested against streams that are constructed here from raw planes.

use std::fs;

use proptest::prelude::*;
use tempfile::tempdir;
use tubal::FileError;
use tubal::io::{self, Array, Data, ElementType, Output};
use tubal::prelude::*;

use super::{assert_file_error, contains_all};
use crate::support::check_property;

fn make_y4m(parameters: &str, frames: &[&[u8]]) -> Vec<u8> {
    let frames = frames.iter().flat_map(|planes| [b"FRAME\n", *planes].concat());
    format!("YUV4MPEG2 {parameters}\n").bytes().chain(frames).collect()
}

fn write_y4m(data: Data) -> Vec<u8> {
    let directory = tempdir().unwrap();
    Output::new(directory.path().join("a.y4m")).unwrap().write(data).unwrap();
    fs::read(directory.path().join("a.y4m")).unwrap()
}

#[test]
fn colours_follow_bt_601_in_either_range() {
    let read = |range, planes| {
        let bytes = make_y4m(&format!("W3 H1 C444{range}"), &[planes]);
        io::read_bytes(&bytes).unwrap().array.as_bytes().to_vec()
    };
    // Black, white, and the nearest 8-bit approximation of red.
    let expected = [0, 0, 0, 255, 255, 255, 254, 0, 0];
    assert_eq!(read("", &[16, 235, 81, 128, 128, 90, 128, 128, 240]), expected);
    assert_eq!(read(" XCOLORRANGE=FULL", &[0, 255, 76, 128, 128, 85, 128, 128, 255]), expected);
}

#[test]
fn round_trip_preserves_subsampling_and_frame_rate() {
    let samplings = vec![("420mpeg2", [2, 2]), ("422", [1, 2]), ("411", [1, 4]), ("444", [1, 1])];
    let cases = (prop::array::uniform2(1..10usize), prop::sample::select(samplings));
    check_property(48, cases, &|(
        [height, width],
        (name, [vertical_factor, horizontal_factor]),
    )| {
        let sample_count = height * width
            + 2 * height.div_ceil(vertical_factor) * width.div_ceil(horizontal_factor);
        let planes = Vec::from_iter((0..sample_count).map(|offset| 108 + (offset * 7 % 40) as u8));
        let bytes =
            make_y4m(&format!("W{width} H{height} F30000:1001 C{name}"), &[&planes, &planes]);
        let data = io::read_bytes(&bytes).unwrap();
        assert_eq!(data.array.shape(), [2, height, width, 3]);
        assert_eq!(write_y4m(data), bytes);
    });
}

#[test]
fn round_trip_preserves_bit_depth_and_alpha() {
    let ten_bit = make_y4m("W2 H1 Cmono10", &[&[1, 0, 0xff, 3]]);
    let data = io::read_bytes(&ten_bit).unwrap();
    assert_eq!(data.array.clone().into_tensor::<f32, 4>().unwrap().as_slice(), [1.0, 1023.0]);
    assert_eq!(write_y4m(data), ten_bit);

    let with_alpha = make_y4m("W1 H1 C444alpha", &[&[100, 128, 128, 33]]);
    let data = io::read_bytes(&with_alpha).unwrap();
    assert_eq!(data.form.alpha.as_ref().unwrap().as_bytes(), [33]);
    assert_eq!(write_y4m(data), with_alpha);

    let levels = Tensor::from_fn([2, 3, 4, 1], |[t, y, x, _]| (30_000 * t + 999 * y + x) as f32);
    let levels = Array::from(levels).cast(ElementType::U16).unwrap();
    assert_eq!(io::read_bytes(&write_y4m(levels.clone().into())).unwrap().array, levels);
}

#[test]
fn truncated_video_or_invalid_header_is_rejected() {
    let bytes = make_y4m("W2 H2 Cmono", &[&[0; 4], &[0; 4]]);
    for removed_len in 1..10 {
        assert_file_error!(
            io::read_bytes(&bytes[..bytes.len() - removed_len]),
            FileError::Truncated { .. }
        );
    }
    assert_file_error!(
        io::read_bytes(&make_y4m("W99999 H99999", &[&[0]])),
        FileError::Truncated { reason } if contains_all(reason, &["frame 1", "declares"])
    );
    assert_file_error!(
        io::read_bytes(&make_y4m("W2 H0", &[])),
        FileError::Malformed { reason } if reason.contains("height")
    );
    assert_file_error!(
        io::read_bytes(&make_y4m("W2 H2", &[])),
        FileError::Malformed { reason } if reason.contains("no frames")
    );
    assert_file_error!(
        io::read_bytes(&make_y4m("W2 H2 C410", &[])),
        FileError::Unsupported { feature, conversion }
            if feature.contains("410") && conversion.contains("-pix_fmt")
    );
}

#[test]
fn interlaced_420_keeps_its_fields_separate() {
    for (field_order, height) in
        ["It", "Ib"].into_iter().flat_map(|order| (3..12usize).map(move |height| (order, height)))
    {
        // The top field is bluish and the bottom field is reddish.
        let make_plane = |levels: [u8; 2]| (0..height.div_ceil(2)).map(move |row| levels[row % 2]);
        let chroma = make_plane([160, 100]).chain(make_plane([100, 160]));
        let planes = Vec::from_iter(std::iter::repeat_n(126, 2 * height).chain(chroma));
        let bytes = make_y4m(&format!("W2 H{height} {field_order} C420mpeg2"), &[&planes]);
        let data = io::read_bytes(&bytes).unwrap();
        for (y, row) in data.array.as_bytes().chunks(6).enumerate() {
            assert_eq!(row[2] > row[0], y % 2 == 0, "row {y} of {height}");
        }
        assert_eq!(write_y4m(data), bytes);
    }
    let two_rows = make_y4m("W2 H2 It C420", &[&[126, 126, 126, 126, 160, 100]]);
    assert_eq!(write_y4m(io::read_bytes(&two_rows).unwrap()), two_rows);
    assert_file_error!(
        io::read_bytes(&make_y4m("W2 H2 Im C420", &[&[0; 6]])),
        FileError::Unsupported { feature, .. } if feature.contains("mixed interlacing")
    );
}

/// BT.709's green, red and cyan, then a superwhite and a superblack, as Y′, Cb and Cr planes.
const SATURATED_PLANES: [u8; 15] =
    [173, 63, 188, 250, 4, 42, 102, 154, 128, 128, 26, 240, 16, 128, 128];

#[test]
fn colours_outside_the_rgb_gamut_round_trip() {
    let ten_bit_planes = Vec::from_iter(
        SATURATED_PLANES.iter().flat_map(|&level| (4 * u16::from(level)).to_le_bytes()),
    );
    for (format, planes, white) in [
        ("444", &SATURATED_PLANES[..], 255.0),
        ("444p10", &ten_bit_planes, 1023.0),
        ("mono XCOLORRANGE=LIMITED", &SATURATED_PLANES[..5], 255.0),
    ] {
        // The first frame is inside the gamut.
        let grey = if white == 255.0 { vec![128; planes.len()] } else { [0, 2].repeat(15) };
        let bytes = make_y4m(&format!("W5 H1 C{format}"), &[&grey, planes]);
        let data = io::read_bytes(&bytes).unwrap();
        assert_eq!(write_y4m(data.clone()), bytes, "{format}");
        let floats = data.array.clone().cast(ElementType::F32).unwrap();
        assert_eq!(write_y4m(Data { array: floats, ..data.clone() }), bytes, "{format}");

        let clipped = data.clone().into_gamut().unwrap().array;
        assert_eq!(clipped.element(), data.form.element);
        let expected = data.into_tensor::<f32, 4>().unwrap().map(|value| value.clamp(0.0, white));
        assert_eq!(clipped.into_tensor::<f32, 4>().unwrap(), expected);
    }
}

#[cfg(feature = "cli")]
#[test]
fn every_command_keeps_saturated_colours_from_y4m_to_y4m() {
    let fixture = crate::cli::fixture::CliFixture::new();
    // Constant BT.709 green, which each method should return unchanged.
    let planes = [[173; 144], [42; 144], [26; 144]].concat();
    let expected = make_y4m("W12 H12 C444", &[&planes[..]; 8]);
    fs::write(fixture.path("in.y4m"), &expected).unwrap();
    fixture.write_array(
        "mask.npy",
        Tensor::from_fn([8, 12, 12], |index| f32::from(index == [3, 4, 5])),
    );
    fixture.write_array("noise.npy", Tensor::<f32, 4>::random([8, 12, 12, 3], 0) * 50.0);
    fixture.run("learn noise.npy --axes tyxc --filters 2 --size 2x3x3 --iterations 1 -o model.npz");
    fixture.run("encode model.npz in.y4m -o codes.npz");
    fixture.run("compress in.y4m --error 0.001 -o compressed.npz");
    for line in [
        "convert in.y4m",
        "denoise in.y4m --sigma 1 --method odct",
        "rpca in.y4m",
        "complete in.y4m --missing mask.npy",
        "complete in.y4m --missing mask.npy --model model.npz",
        "decode model.npz codes.npz",
        "decompress compressed.npz",
    ] {
        fixture.run(&format!("{line} -o out.y4m"));
        let actual = fs::read(fixture.path("out.y4m")).unwrap();
        let max_change = actual.iter().zip(&expected).map(|(a, b)| a.abs_diff(*b)).max();
        assert_eq!((actual.len(), max_change), (expected.len(), Some(0)), "{line}");
    }
    for line in ["convert in.y4m", "decompress compressed.npz"] {
        fixture.run(&format!("{line} -o out.npy"));
        assert_eq!(fixture.read_array("out.npy").as_bytes()[..3], [20, 255, 9], "{line}");
    }
}
