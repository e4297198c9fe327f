//! The CLI on inputs with alpha, missing samples or other metadata.

use std::fs;

use tiff::tags::Tag;
use tubal::io::{self, Array, Data, ElementType};
use tubal::prelude::*;

use crate::cli::fixture::CliFixture;
use crate::io::tiff_metadata::{encode_with_text, make_array, make_ramp};

#[test]
fn convert_appends_alpha_to_an_array_and_never_drops_it() {
    let fixture = CliFixture::new();
    let write_grey = |alpha: &[f64]| {
        let mut data = Data::from(make_array(&[1, 2], ElementType::U8, &[10.0, 20.0]));
        data.form.alpha = Some(make_array(&[1, 2], ElementType::U8, alpha));
        io::write(fixture.path("a.png"), data).unwrap();
    };
    write_grey(&[255.0, 7.0]);
    let expected = make_array(&[1, 2, 2], ElementType::U8, &[10.0, 255.0, 20.0, 7.0]);
    fixture.run("convert a.png -o a.tif");
    for (input, output) in [("a.png", "b.npy"), ("a.png", "b.mat"), ("a.tif", "b.npz")] {
        fixture.run(&format!("convert {input} -o {output}"));
        assert_eq!(fixture.read_array(output), expected);
    }
    fixture.run("convert a.png --precision f32 -o b.npy");
    assert_eq!(fixture.read_array("b.npy"), expected.cast(ElementType::F32).unwrap());
    for output in ["b.jpg", "b.y4m"] {
        fixture.assert_fails(&format!("convert a.png -o {output}"), 1, &[output, "alpha"]);
    }
    write_grey(&[255.0, 255.0]);
    fixture.run("convert a.png -o b.jpg");
}

#[test]
fn each_command_handles_nodata_or_reports_it() {
    let fixture = CliFixture::new();
    let expected = Tensor::from_fn([16, 16], |[y, x]| ((y + 10) * (x + 10)) as f64);
    let mut stored = expected.clone();
    stored[[5, 6]] = -9999.0;
    let stored = make_array(&[1, 16, 16], ElementType::I16, stored.as_slice());
    fs::write(fixture.path("a.tif"), encode_with_text(&stored, Tag::GdalNodata, "-9999")).unwrap();
    fixture.write_array("filters.npy", Tensor::<f32, 4>::random([1, 2, 3, 3], 0));
    fixture.write_array("atoms.npy", Tensor::<f32, 2>::random([16, 20], 0));

    for command in [
        "svd a.tif",
        "product a.tif a.tif",
        "kron a.tif --factors 4x4,4x4",
        "omp atoms.npy a.tif --atoms 2",
        "learn a.tif --filters 2 --size 3x3",
        "encode filters.npy a.tif --lambda 0.1",
        "convert a.tif --range 0:999 -o b.png",
    ] {
        fixture.assert_fails(command, 1, &["GDAL_NODATA"]);
    }

    assert_eq!(fixture.run("complete a.tif -o b.tif")["missing"], 1);
    let actual = fixture.read_array("b.tif").into_tensor::<f64, 2>().unwrap();
    assert!((&actual - &expected).norm_max() < 0.5, "{}", actual[[5, 6]]);
    fixture.run("rpca a.tif -o b.tif");
    let actual = fixture.read_array("b.tif").into_tensor::<f64, 2>().unwrap();
    assert!((actual[[5, 6]] - expected[[5, 6]]).abs() < 0.5, "{}", actual[[5, 6]]);
    assert_eq!(fixture.run("complete a.tif --model filters.npy -o b.npy")["missing"], 1);
    fixture.read_array("b.npy").ensure_finite("the result").unwrap();

    let find_missing = |array: Array| {
        let values = array.clear_nodata().into_tensor::<f64, 2>().unwrap();
        Vec::from_iter((0..256).filter(|&offset| values.as_slice()[offset].is_nan()))
    };
    for (options, output) in [("-o", "c.npy"), ("-o", "c.tif"), ("--precision f64 -o", "d.tif")] {
        fixture.run(&format!("convert a.tif {options} {output}"));
        assert_eq!(fixture.read_array(output).nodata().is_some(), output.ends_with(".tif"));
        assert_eq!(find_missing(fixture.read_array(output)), [5 * 16 + 6]);
        fixture.run(&format!("denoise a.tif --sigma 3 {options} {output}"));
        assert_eq!(fixture.read_array(output).nodata().is_some(), output.ends_with(".tif"));
        assert_eq!(find_missing(fixture.read_array(output)), [5 * 16 + 6]);
    }
}

#[test]
fn z_stack_is_written_with_imagej_description() {
    let fixture = CliFixture::new();
    fixture.write_array("a.npy", make_ramp(&[5, 2, 3], ElementType::U16));
    fixture.run("convert a.npy --axes zyx -o a.tif");
    let file = fs::File::open(fixture.path("a.tif")).unwrap();
    let mut decoder = tiff::decoder::Decoder::new(file).unwrap();
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap();
    assert!(description.starts_with("ImageJ=") && description.contains("slices=5\n"));
}

#[test]
fn tifffile_shape_description_is_preserved() {
    let fixture = CliFixture::new();
    let pages = make_ramp(&[2, 3, 4], ElementType::F32);
    let write_described = |name, shape: &[usize]| {
        let description = format!(r#"{{"shape": {shape:?}}}"#);
        let file = encode_with_text(&pages, Tag::ImageDescription, &description);
        fs::write(fixture.path(name), file).unwrap();
    };
    write_described("a.tif", &[2, 1, 3, 4]);
    write_described("b.tif", &[1, 2, 3, 4]);
    fixture.run("convert a.tif -o a.npy");
    assert_eq!(fixture.read_array("a.npy"), pages.clone().reshape(&[2, 1, 3, 4]).unwrap());
    assert_eq!(fixture.run("svd b.tif -o b.npz")["shape"], serde_json::json!([1, 2, 3, 4]));
    fixture.run("product a.tif b.tif -o c.npy");
    assert_eq!(fixture.read_array("c.npy").shape(), [2, 2, 3, 4]);
}

#[test]
fn outputs_preserve_the_pixel_size() {
    let fixture = CliFixture::new();
    let mut data = Data::from(make_ramp(&[3, 8, 8], ElementType::U16)).with_axes("zyx").unwrap();
    let expected = [0.325, 0.25, 2.0].map(|value| io::Length { value, unit: "µm".into() });
    data.form.pixel_size = expected.to_vec();
    io::write(fixture.path("a.tif"), data).unwrap();
    fixture.run("compress a.tif --error 0.1 -o a.npz");
    for command in ["convert a.tif", "rpca a.tif", "decompress a.npz"] {
        fixture.run(&format!("{command} -o b.tif"));
        assert_eq!(io::read(fixture.path("b.tif")).unwrap().form.pixel_size, expected, "{command}");
    }
}
