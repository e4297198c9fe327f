//! End-to-end tests of `compress` and `decompress`, and their stored files.

use std::fs;

use tiff::tags::Tag;
use tubal::io::{self, Archive, Array, ElementType, Members, Output, StoredCompressed};
use tubal::prelude::*;

use crate::cli::fixture::CliFixture;
use crate::cli::low_rank::{load_test_image, read_tensor};
use crate::io::tiff_metadata::{encode_with_text, make_array};
use crate::support::assert_within;

const VERSION_1_FILE: &[u8] = include_bytes!("../../files/compressed-1.npz");
const HOSVD_FILE: &[u8] = include_bytes!("../../files/compressed-2-hosvd.npz");
const T_SVD_FILE: &[u8] = include_bytes!("../../files/compressed-2-t-svd.npz");

/// Returns `file` with the member `name` replaced by `value`.
fn replace_member(file: &[u8], name: &str, value: &Array) -> Members {
    let mut archive = Archive::from_bytes(file).unwrap();
    let mut members = Members::default();
    for member in archive.names() {
        members = match archive.array(&member) {
            Ok(array) => members.array(&member, if member == name { value.clone() } else { array }),
            Err(_) => members.text(&member, archive.text(&member).unwrap()),
        };
    }
    members
}

fn decompress_file(file: &[u8]) -> tubal::Result<Tensor<f64, 3>> {
    StoredCompressed::from_bytes(file)?.decompress::<f64>()?.array.into_tensor()
}

#[test]
fn compressed_file_of_version_1_is_read() {
    let stored = StoredCompressed::from_bytes(VERSION_1_FILE).unwrap();
    assert_eq!(
        StoredCompressed::from_bytes(&stored.clone().into_bytes().unwrap()).unwrap(),
        stored
    );
    let expected =
        Tensor::from_fn([4, 6, 3, 5], |[a, b, c, d]| 1.0 / (1 + a + 2 * b + c * d) as f64);
    assert_within(
        &stored.decompress::<f64>().unwrap().array.into_tensor().unwrap(),
        &expected,
        1e-7,
    );
}

#[test]
fn compress_reports_actual_size_and_error() {
    let fixture = CliFixture::new();
    let cube = Tensor::from_fn([30, 40, 50], |[y, x, band]| {
        900.0 * (1.1 + ((y * x * band) as f64 / 4e3).sin())
    });
    fixture.write_array("floats.npy", cube.clone());
    fixture.write_array("counts.npy", Array::from(cube).cast(ElementType::U16).unwrap());
    load_test_image().save(fixture.path("photo.png")).unwrap();
    for (name, options, metric, range) in [
        ("floats.npy", "--error 1e-6 --transform dct", "relative_error", 5e-7..=1e-6),
        ("counts.npy", "--ratio 40 --rows 0,1 --columns 2", "ratio", 40.0..=41.0),
        ("counts.npy", "--error 0.003", "relative_error", 0.0028..=0.003),
        ("photo.png", "--bytes 3000", "bytes", 2950.0..=3000.0),
    ] {
        let metrics = fixture.run(&format!("compress {name} {options} -o small.npz"));
        assert!(range.contains(&metrics[metric].as_f64().unwrap()), "{metrics}");
        assert_eq!(metrics["bytes"], fs::metadata(fixture.path("small.npz")).unwrap().len());
        let output_name = format!("again-{name}");
        fixture.run(&format!("decompress small.npz -o {output_name}"));
        assert_eq!(fixture.read_array(&output_name).element(), fixture.read_array(name).element());
        let [original, decompressed] =
            [name, &output_name].map(|name| read_tensor::<3>(&fixture, name));
        let error = (decompressed - &original).norm() / original.norm();
        assert!((metrics["relative_error"].as_f64().unwrap() / error - 1.0).abs() < 1e-6);
    }
}

#[test]
fn compress_round_trips_order_7() {
    let fixture = CliFixture::new();
    let data = Tensor::<f64, 7>::random([4, 3, 2, 2, 2, 2, 2], 0);
    fixture.write_array("x.npy", data.clone());
    fixture.run("compress x.npy --error 0.1 -o small.npz");
    fixture.run("decompress small.npz -o again.npy");
    assert_within(&read_tensor(&fixture, "again.npy"), &data, 0.1);
}

#[test]
fn compressed_files_of_version_2_are_read() {
    // This one has factors, a wavelet, the DCT and missing values.
    let mut expected = Tensor::from_fn([9, 33, 40], |[band, y, x]| {
        let edge = if y < 13 { 1.0 } else { -0.5 };
        edge * (band * band % 7) as f64
            + (0.45 * x as f64 + (y * y) as f64 / 60.0).cos() * (band % 4) as f64
    });
    let mut actual = decompress_file(HOSVD_FILE).unwrap();
    for index in [[0, 0, 0], [4, 20, 39]] {
        assert!(actual[index].is_nan());
        expected[index] = 0.0;
        actual[index] = 0.0;
    }
    assert_within(&actual, &expected, 0.01);

    // This one has real and complex slices.
    let left = Tensor::from_fn([14, 1, 6], |[row, _, tube]| {
        ((row * row + 3 * tube * tube + row * tube) % 11) as f64 - 5.0
    });
    let right = Tensor::from_fn([1, 12, 6], |[_, column, tube]| {
        ((column * column * tube + 5 * column + tube) % 13) as f64 - 6.0
    });
    assert_within(&decompress_file(T_SVD_FILE).unwrap(), &left.t_product(&right).unwrap(), 1e-4);
}

#[test]
fn headers_of_a_plain_array_take_under_a_kilobyte() {
    let fixture = CliFixture::new();
    fixture.write_array("x.npy", Tensor::from_fn([500], |_| 0.1));
    let metrics = fixture.run("compress x.npy --error 0.1 -o small.npz");
    assert!(metrics["bytes"].as_u64().unwrap() < 1000, "{metrics}");
    fixture.run("decompress small.npz -o again.npy");
    assert_within(&read_tensor::<1>(&fixture, "again.npy"), &read_tensor(&fixture, "x.npy"), 1e-13);
}

#[test]
fn no_data_samples_are_restored() {
    let fixture = CliFixture::new();
    let get_value =
        |[y, x]: [usize; 2]| if y + x < 9 { -9999.0 } else { (200 + y * x % 50) as f64 };
    let expected = Tensor::from_fn([24, 20], get_value);
    let stored = make_array(&[1, 24, 20], ElementType::I16, expected.as_slice());
    fs::write(fixture.path("a.tif"), encode_with_text(&stored, Tag::GdalNodata, "-9999")).unwrap();
    for options in ["", " --transform dct"] {
        fixture.run(&format!("compress a.tif --error 0.02{options} -o small.npz"));
        fixture.run("decompress small.npz -o b.tif");
        let data = io::read(fixture.path("b.tif")).unwrap();
        assert_eq!((data.form.element, data.array.nodata()), (ElementType::I16, Some(-9999.0)));
        let actual = data.array.clear_nodata().into_tensor::<f64, 2>().unwrap();
        assert_eq!(actual.map(f64::is_nan), expected.map(|value| value == -9999.0));
        assert_within(
            &actual.map(|value| value.max(0.0)),
            &expected.map(|value| value.max(0.0)),
            0.02,
        );
    }
}

#[test]
fn decompress_rejects_newer_or_invalid_files() {
    let fixture = CliFixture::new();
    let make_vector =
        |values: &[f64]| Array::from(Tensor::from_vec([values.len()], values.to_vec()).unwrap());
    let words = Archive::from_bytes(HOSVD_FILE)
        .unwrap()
        .array("data")
        .unwrap()
        .into_tensor::<f64, 1>()
        .unwrap()
        .into_vec();
    let mut huge_shape = words.clone();
    huge_shape[11] = 1e4;
    for (file, member, value, substrings) in [
        (HOSVD_FILE, "format_version", Array::from(3.0), &["format version is 3", "upgrade"][..]),
        (HOSVD_FILE, "data", make_vector(&words[..9]), &["header"]),
        (HOSVD_FILE, "data", make_vector(&words[..words.len() - 1]), &["truncated"]),
        (HOSVD_FILE, "data", make_vector(&huge_shape), &["than is available"]),
        (VERSION_1_FILE, "vectors0", make_vector(&[1.0]), &["vectors"]),
        (VERSION_1_FILE, "weights", make_vector(&[1.0]), &["differ in length"]),
        (VERSION_1_FILE, "shape", make_vector(&[4.0, 6.0, 3.0, 1e14]), &["than is available"]),
        (VERSION_1_FILE, "rows", make_vector(&[7.0]), &["rows [7]"]),
    ] {
        let members = replace_member(file, member, &value);
        Output::new(fixture.path("changed.npz")).unwrap().write_members(&members).unwrap();
        fixture.assert_fails("decompress changed.npz", 1, &[substrings, &["changed.npz"]].concat());
    }
    fixture.write_array("plain.npz", Tensor::<f64, 2>::zeros([2, 2]));
    fixture.assert_fails("decompress plain.npz", 1, &["plain.npz", "not a compressed tensor"]);
}
