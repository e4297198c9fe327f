//! End-to-end tests of `rpca` and low-rank `complete`.

use std::fs;

use tubal::io::{Array, ElementType};
use tubal::prelude::*;

use crate::cli::fixture::{CliFixture, CliOutput};
use crate::restore::low_rank::{make_low_rank, make_missing_mask, make_outliers, mask_with_nan};
use crate::support::assert_within;

pub fn load_test_image() -> image::RgbImage {
    let full_size = image::load_from_memory(include_bytes!("../../../assets/coffee.jpg")).unwrap();
    full_size.thumbnail_exact(64, 48).into_rgb8()
}

pub fn read_tensor<const N: usize>(fixture: &CliFixture, name: &str) -> Tensor<f64, N> {
    fixture.read_array(name).into_tensor().unwrap()
}

#[test]
fn rpca_separates_moving_block_from_background() {
    // 70 frames need two windows.
    for frame_count in [14, 70] {
        let fixture = CliFixture::new();
        fs::create_dir(fixture.path("frames")).unwrap();
        for frame in 0..frame_count {
            let mut pixels = load_test_image();
            (0..64).for_each(|offset| {
                pixels.put_pixel(frame % 14 * 4 + offset % 8, 20 + offset / 8, [0; 3].into())
            });
            pixels.save(fixture.path(&format!("frames/{frame}.png"))).unwrap();
        }
        load_test_image().save(fixture.path("still.png")).unwrap();
        let metrics = fixture.run("rpca frames -o background/ --sparse moving/");
        assert_eq!(metrics["shape"], serde_json::json!([48 * 64, frame_count, 3]));
        assert_eq!(metrics["stop"], "converged");

        let [video, background, foreground] =
            ["frames", "background", "moving"].map(|name| read_tensor::<4>(&fixture, name));
        let static_image = read_tensor::<3>(&fixture, "still.png");
        let static_image =
            Tensor::from_fn(video.shape(), |[_, y, x, channel]| static_image[[y, x, channel]]);
        assert!((background - &static_image).norm_max() <= 1.0);
        assert!((foreground - (static_image - video)).norm_max() <= 1.0);
    }
}

#[test]
fn axes_and_transform_options_are_applied() {
    let fixture = CliFixture::new();
    let clean = make_low_rank([40, 50, 6], 2, &Dct);
    let reverse_axes =
        |tensor: &Tensor<f64, 3>| tensor.permute([2, 1, 0]).unwrap().map(|value| value);
    fixture.write_array("x.npy", reverse_axes(&(&clean + &make_outliers(clean.shape()))));
    let metrics =
        fixture.run("rpca x.npy --rows 2 --columns 1 --transform dct -o low.npy --sparse s.npy");
    assert_eq!(metrics["rank"], 2);
    assert_within(&read_tensor(&fixture, "low.npy"), &reverse_axes(&clean), 1e-5);
    assert_within(
        &read_tensor(&fixture, "s.npy"),
        &reverse_axes(&make_outliers(clean.shape())),
        1e-5,
    );

    fixture.write_array("gaps.npy", reverse_axes(&mask_with_nan(&clean)));
    fixture.write_array("mask.npy", reverse_axes(&make_missing_mask(clean.shape()).map(f64::from)));
    fixture.write_array(
        "junk.npy",
        reverse_axes(&mask_with_nan(&clean).map(|value| if value.is_nan() { 9.0 } else { value })),
    );
    fixture.run("complete gaps.npy --axes cxy --transform dct -o a.npy");
    fixture
        .run("complete junk.npy --missing mask.npy --rows 2 --columns 1 --transform dct -o b.npy");
    assert_within(&read_tensor(&fixture, "a.npy"), &reverse_axes(&clean), 1e-5);
    assert_eq!(fixture.read_array("a.npy"), fixture.read_array("b.npy"));
}

#[test]
fn complete_broadcasts_2d_mask_over_channels() {
    let fixture = CliFixture::new();
    let mask = make_missing_mask([48, 64]);
    let mut pixels = load_test_image();
    pixels.save(fixture.path("clean.png")).unwrap();
    let is_missing = |x, y| mask[[y as usize, x as usize]];
    pixels
        .enumerate_pixels_mut()
        .filter(|(x, y, _)| is_missing(*x, *y))
        .for_each(|(.., pixel)| pixel.0 = [0; 3]);
    pixels.save(fixture.path("holes.png")).unwrap();
    image::GrayImage::from_fn(64, 48, |x, y| [u8::from(is_missing(x, y))].into())
        .save(fixture.path("mask.png"))
        .unwrap();

    fixture.run("complete holes.png --missing mask.png --method low-rank -o filled.png");
    let [clean, masked, filled] =
        ["clean.png", "holes.png", "filled.png"].map(|name| read_tensor::<3>(&fixture, name));
    assert!((&filled - &clean).norm() < 0.25 * (&masked - &clean).norm());
    let known =
        Tensor::from_fn(
            masked.shape(),
            |[y, x, channel]| if mask[[y, x]] { 0.0 } else { filled[[y, x, channel]] },
        );
    assert_eq!(known, masked);
}

#[test]
fn complete_converges_with_few_observed_values() {
    let fixture = CliFixture::new();
    let pixels = load_test_image();
    let random_values = Tensor::<f64, 3>::random([48, 64, 3], 0);
    fixture.write_array(
        "few.npy",
        Tensor::from_fn(random_values.shape(), |index @ [y, x, channel]| {
            match random_values[index] > 1.5 {
                true => f64::from(pixels[(x as u32, y as u32)][channel]),
                false => f64::NAN,
            }
        }),
    );
    let [loose, tight] = ["--tolerance 1e-4", "--iterations 5000"].map(|options| {
        fixture.run(&format!("complete few.npy {options} -o filled.npy"));
        read_tensor::<3>(&fixture, "filled.npy")
    });
    assert_within(&loose, &tight, 0.02);
}

#[test]
fn rpca_treats_stack_pages_as_frames() {
    let fixture = CliFixture::new();
    let static_image = Tensor::<f32, 2>::random([20, 24], 0);
    let impulses =
        Tensor::from_fn(
            [12, 20, 24],
            |[page, y, x]| if [y, x] == [page, 2 * page] { 7.5 } else { 0.0 },
        );
    fixture.write_array(
        "stack.tif",
        Tensor::from_fn(impulses.shape(), |index @ [_, y, x]| {
            static_image[[y, x]] - impulses[index]
        }),
    );
    fixture.run("rpca stack.tif -o low.tif --sparse sparse.tif");
    assert_within(&read_tensor(&fixture, "sparse.tif"), &impulses.cast(), 1e-3);
}

#[test]
fn rpca_normalizes_signed_outliers_in_images() {
    let fixture = CliFixture::new();
    let get_impulse =
        |[page, y, x]: [usize; 3]| if [y, x] == [page, 2 * page] { 300.0 } else { 0.0 };
    let stack = Tensor::from_fn([12, 20, 24], |index| 9.0 * index[1] as f64 - get_impulse(index));
    fixture.write_array("stack.npy", Array::from(stack).cast(ElementType::I16).unwrap());
    fixture.run("rpca stack.npy --axes tyx -o low.tif --sparse moving/");
    let expected = Tensor::from_fn([12, 20, 24], |index| get_impulse(index) / 300.0 * 255.0);
    assert_eq!(read_tensor::<3>(&fixture, "moving"), expected);
}

#[test]
fn low_rank_commands_report_errors_and_warnings() {
    let fixture = CliFixture::new();
    let data = Tensor::<f64, 3>::random([6, 5, 3], 0);
    fixture.write_array("x.npy", data.clone());
    fixture.write_array("nan.npy", data.map(|_| f64::NAN));
    fixture.write_array("inf.npy", data.map(|value| value / 0.0));
    fixture.write_array("mask.npy", Tensor::<f64, 2>::zeros([5, 6]));
    fixture.write_array("row.npy", Tensor::from_fn([6, 1, 1], |[row, ..]| f64::from(row == 2)));
    fixture.assert_fails("complete nan.npy", 1, &["nan.npy", "no entry is observed"]);
    fixture.assert_fails("complete inf.npy", 1, &["inf.npy", "inf", "[0, 0, 0]"]);
    let get_corrupted_value = |index| if index == [4, 2, 1] { f64::INFINITY } else { data[index] };
    fixture.write_array("one.npy", Tensor::from_fn(data.shape(), get_corrupted_value));
    fixture.write_array("d.npy", Tensor::<f64, 4>::random([3, 2, 2, 2], 0));
    fixture.assert_fails("complete one.npy --rows 2,0 --columns 1", 1, &["inf at [4, 2, 1]"]);
    fixture.assert_fails("complete one.npy --axes yxc --model d.npy", 1, &["inf at [4, 2, 1]"]);
    fixture.assert_fails(
        "complete x.npy --missing mask.npy",
        1,
        &["mask.npy", "[5, 6]", "[6, 5, 3]"],
    );
    for option in ["--method low-rank", "--iterations 9"] {
        let line = format!("complete x.npy --missing row.npy {option}");
        fixture.assert_fails(&line, 1, &["15 missing values", "row 2 and column 0", "auto"]);
    }
    fixture.assert_fails("complete x.npy --lambda 1", 2, &["--model"]);
    fixture.assert_fails("complete x.npy --sigma 1 --lambda 1", 2, &["--sigma", "--lambda"]);
    fixture.assert_fails("complete x.npy --sigma 1 --model x.npy", 2, &["--sigma", "--model"]);
    fixture.assert_fails("rpca nan.npy", 1, &["nan.npy", "NaN"]);
    fixture.assert_fails("rpca x.npy --rows 0 --columns 0", 1, &["different axes"]);
    fixture.write_array("line.npy", Tensor::<f64, 1>::random([9], 0));
    fixture.assert_fails("rpca line.npy", 1, &["line.npy", "two axes", "[9]"]);
    fixture.assert_fails("rpca x.npy --rows y --columns x", 2, &["--axes"]);
    fixture.assert_fails("rpca x.npy --sparse ./new.npy -o new.npy", 2, &["same"]);
    fixture.assert_fails("compress x.npy --bytes 100", 1, &["100 bytes"]);
    fixture.assert_fails("compress x.npy", 2, &["--error"]);

    for (line, warning) in [
        ("rpca x.npy --iterations 2", "not converged"),
        ("complete x.npy", "nothing to fill"),
        ("complete x.npy --axes yxc --model d.npy", "nothing to fill"),
        ("compress x.npy --error 0.1", "larger"),
    ] {
        let CliOutput { exit_code, stderr, .. } =
            fixture.run_unchecked(&format!("{line} -o out.npz"));
        assert!(exit_code == 0 && stderr.contains(warning), "{line}: {stderr}");
    }
}

#[test]
fn mask_channels_are_reduced_by_logical_or() {
    let fixture = CliFixture::new();
    fixture.write_array(
        "ones.npy",
        Tensor::from_fn([8, 8], |index| if index == [3, 4] { 9.0 } else { 1.0 }),
    );
    for channel_count in [2, 5] {
        let mask = Tensor::from_fn([8, 8, channel_count], |index| {
            f32::from(index == [3, 4, channel_count - 1])
        });
        fixture.write_array("mask.npy", mask);
        fixture.run("convert mask.npy --axes yxc -o mask.tif");
        fixture.run("complete ones.npy --axes yx --missing mask.tif -o filled.npy");
        let filled = fixture.read_array("filled.npy").into_tensor::<f64, 2>().unwrap();
        assert!(
            (filled[[3, 4]] - 1.0).abs() < 1e-3,
            "{channel_count} channels: {}",
            filled[[3, 4]]
        );
    }
}

#[test]
fn video_accepts_mask_in_any_format() {
    let fixture = CliFixture::new();
    let shape @ [frame_count, height, width, _] = [6, 8, 9, 3];
    let is_missing = |[t, y, x]: [usize; 3]| [y, x] == [t, t + 2];
    let write_u8 =
        |name, tensor: Array| fixture.write_array(name, tensor.cast(ElementType::U8).unwrap());
    write_u8(
        "video.npy",
        Tensor::from_fn(shape, |[t, y, x, _]| 90.0 * f32::from(!is_missing([t, y, x]))).into(),
    );
    write_u8(
        "red.npy",
        Tensor::from_fn(shape, |[t, y, x, c]| f32::from(c == 0 && is_missing([t, y, x]))).into(),
    );
    write_u8(
        "plain.npy",
        Tensor::from_fn([frame_count, height, width], |index| f32::from(is_missing(index))).into(),
    );
    fixture.run("convert video.npy --axes tyxc -o video/");
    fixture.run("convert red.npy --axes tyxc -o red/");
    fixture.run("convert plain.npy --axes zyx -o stack.tif");
    for input in ["video", "video --frames", "video.npy --axes tyxc"] {
        for mask in ["red", "stack.tif", "plain.npy"] {
            let metrics = fixture.run(&format!("complete {input} --missing {mask} -o filled.npy"));
            assert_eq!(metrics["missing"], 3 * frame_count, "{input} with {mask}");
            assert_within(
                &read_tensor(&fixture, "filled.npy"),
                &Tensor::from_fn(shape, |_| 90.0),
                1e-3,
            );
        }
    }
}

#[test]
fn alpha_only_mask_is_rejected() {
    let fixture = CliFixture::new();
    load_test_image().save(fixture.path("photo.png")).unwrap();
    let alpha_mask =
        image::RgbaImage::from_fn(64, 48, |x, y| [0, 0, 0, 255 * u8::from(x == y)].into());
    alpha_mask.save(fixture.path("layer.png")).unwrap();
    fixture.assert_fails(
        "complete photo.png --missing layer.png",
        1,
        &["layer.png", "transparency"],
    );
}

#[test]
fn f32_precision_rejects_out_of_range_values() {
    let fixture = CliFixture::new();
    for scale in [1e-60, 1e60] {
        fixture.write_array("x.npy", Tensor::<f64, 3>::random([6, 5, 3], 0) * scale);
        fixture.run("compress x.npy --error 0.1 -o small.npz");
        fixture.assert_fails("decompress small.npz --precision f32", 1, &["small.npz", "float32"]);
    }
    fixture.assert_fails("convert x.npy --precision f32", 1, &["x.npy", "float32"]);
}
