//! End-to-end tests of `learn`, `encode`, `decode` and `demo`, and of their model and code files.

use std::fs;

use image::{DynamicImage, RgbaImage};
use tubal::convolutional::LossKind;
use tubal::io::{self, Array, ElementType, Members, Output, StoredCodes, StoredModel};
use tubal::prelude::*;
use tubal::signal::{Psf, psnr};

use crate::cli::fixture::{CliFixture, CliOutput};

/// Returns an RGBA image of stripes, whose alpha decreases with `x`.
fn make_stripes(width: u32, height: u32, slope: u32) -> DynamicImage {
    let get_level = |x, y, period: u32| if (x + slope * y) % period < 3 { 200 } else { 60 };
    let make_pixel = |x, y| [get_level(x, y, 6), get_level(x, y, 8), 120, 255 - x as u8].into();
    RgbaImage::from_fn(width, height, make_pixel).into()
}

fn create_fixture_with_model(options: &str) -> CliFixture {
    let fixture = CliFixture::new();
    fs::create_dir(fixture.path("photos")).unwrap();
    make_stripes(24, 20, 1).save(fixture.path("photos/1.png")).unwrap();
    make_stripes(20, 28, 0).save(fixture.path("photos/2.png")).unwrap();
    make_stripes(30, 18, 1).save(fixture.path("new.png")).unwrap();
    fixture
        .run(&format!("learn photos --filters 8 --size 5x4 --iterations 15 -o model.npz{options}"));
    fixture
}

#[test]
fn image_round_trips_under_each_preprocessing() {
    for preprocess in ["highpass", "contrast", "none"] {
        let fixture =
            create_fixture_with_model(&format!(" --preprocess {preprocess} --lambda-ratio 0.01"));
        assert_eq!(fixture.read_array("model.npz:filters").shape(), [3, 8, 5, 4]);
        assert_eq!(fixture.read_array("model-filters.png").shape()[2], 3);
        let metrics = fixture.run("encode model.npz new.png -o codes.npz");
        assert_eq!(
            Array::from(metrics["lambda"].as_f64().unwrap()),
            fixture.read_array("model.npz:lambda")
        );
        assert_eq!(metrics["non_zeros"], fixture.read_array("codes.npz:data").shape()[0]);

        fixture.run("decode model.npz codes.npz -o again.png");
        let [original, decoded] =
            ["new.png", "again.png"].map(|name| io::read(fixture.path(name)).unwrap());
        assert_eq!(decoded.form, original.form);
        let [original, decoded] =
            [original, decoded].map(|data| data.array.into_tensor::<f32, 3>().unwrap());
        assert!(psnr(&decoded, &original, 255.0).unwrap() > 25.0, "{preprocess}");
    }
}

#[test]
fn complex_robust_model_through_a_blur_matches_library() {
    let fixture = CliFixture::new();
    let signals = Tensor::<Complex<f32>, 3>::random([2, 1, 40], 0);
    let taps = Tensor::from_vec([2], vec![1.0, 3.0]).unwrap();
    let psf = &Psf::new(&taps).unwrap();
    fixture.write_array("y.npy", signals.clone());
    fixture.write_array("psf.npy", taps);
    let input = "y.npy --axes cnt --psf psf.npy";
    fixture
        .run(&format!("learn {input} --filters 3 --size 5 --loss huber --iterations 4 -o m.npz"));
    let learner = Tcsc::new([2, 3, 5]).loss(LossKind::Huber).psf(psf).iterations(4);
    let model = learner.fit(&signals).unwrap().model;
    assert_eq!(TcscModel::load(fixture.path("m.npz")).unwrap(), model);

    let metrics = fixture.run(&format!("encode m.npz {input} -o codes.npz"));
    let expected = model.coder().psf(psf).encode(&signals).unwrap();
    assert_eq!(
        metrics["huber_threshold"].as_f64().map(|value| value as f32),
        expected.huber_threshold.map(|value| value as f32)
    );
    fixture.run("decode m.npz codes.npz -o sharp.npy");
    assert_eq!(fixture.read_array("sharp.npy"), model.decode(&expected.codes).unwrap().into());
    for (name, version) in [("m.npz", 4.0), ("codes.npz", 2.0)] {
        let actual = fixture.read_array(&format!("{name}:format_version"));
        assert_eq!(actual.cast(ElementType::F64).unwrap(), Array::from(version));
    }
    fixture.assert_fails(&format!("encode m.npz {input} -o events.csv"), 2, &["real filters"]);
}

#[test]
fn encode_with_plain_filters_matches_library() {
    let fixture = CliFixture::new();
    let filters = Tensor::<f64, 3>::random([2, 4, 5], 1);
    let samples = Tensor::random([40, 2], 2);
    fixture.write_array("d.npy", filters.clone());
    fixture.write_array("y.npy", samples.clone());
    let signals = samples.permute([1, 0]).unwrap().to_tensor().reshape([2, 1, 40]).unwrap();
    let model = TcscModel::new(filters).unwrap();
    let expected = model.coder().lambda(0.5).encode(&signals).unwrap();
    let reconstructed = model.decode(&expected.codes).unwrap();

    for codes in ["x.npz", "x.npy"] {
        let metrics = fixture.run(&format!("encode d.npy y.npy --axes tc --lambda 0.5 -o {codes}"));
        assert_eq!(metrics["objective"], expected.report.objective);
        assert_eq!(metrics["relative_error"], expected.relative_error);
        assert_eq!(metrics["sparsity"], expected.codes.sparse.sparsity());
        assert_eq!(metrics["stop"], "converged");
        let stored = StoredCodes::from_bytes(&fs::read(fixture.path(codes)).unwrap()).unwrap();
        assert_eq!(stored.into_codes().unwrap(), expected.codes);
    }
    fixture.run("decode d.npy x.npy -o plain.npy");
    assert_eq!(fixture.read_array("plain.npy"), reconstructed.clone().into());
    fixture.run("decode d.npy x.npz -o laid-out.npy");
    let in_input_layout =
        reconstructed.reshape([2, 40]).unwrap().permute([1, 0]).unwrap().to_tensor();
    assert_eq!(fixture.read_array("laid-out.npy"), in_input_layout.into());

    let line = "encode d.npy y.npy --axes tc --lambda 0.01 --iterations 1 -o x.npz";
    let CliOutput { exit_code, stdout, stderr } = fixture.run_unchecked(line);
    assert!(exit_code == 0 && stdout.contains("iteration limit") && stderr.starts_with("warning"));
}

#[test]
fn frame_directory_round_trips_as_one_video() {
    let fixture = CliFixture::new();
    fs::create_dir(fixture.path("clip")).unwrap();
    for frame in 0..4 {
        make_stripes(12, 10, frame).save(fixture.path(&format!("clip/{frame}.png"))).unwrap();
    }
    fixture.run("learn clip --frames --filters 4 --size 2x3x3 --iterations 3 -o model.npz");
    let metrics = fixture.run("encode model.npz clip --frames -o codes.npz");
    assert_eq!(metrics["shape"], serde_json::json!([4, 1, 5, 12, 14]));
    fixture.run("decode model.npz codes.npz -o again");
    let [clip, decoded] = ["clip", "again"].map(|name| io::read(fixture.path(name)).unwrap());
    assert_eq!((decoded.array.shape(), decoded.form), (clip.array.shape(), clip.form));
    fixture.assert_fails("encode model.npz clip", 1, &["extents"]);
    fixture.assert_fails("decode model.npz codes.npz -o one.png", 1, &["4 images"]);
    fixture.assert_fails("convert clip -o clip/2.png", 1, &["overwrite"]);
}

#[test]
fn model_depends_on_seed_but_not_thread_count() {
    let learn_model = |options| {
        StoredModel::from_bytes(
            &fs::read(create_fixture_with_model(options).path("model.npz")).unwrap(),
        )
    };
    assert_eq!(learn_model(" --threads 1").unwrap(), learn_model(" --threads 3").unwrap());
    assert_ne!(learn_model(" --seed 1").unwrap(), learn_model(" --seed 2").unwrap());
}

#[test]
fn decode_detects_model_mismatch_and_greyscale_is_promoted() {
    let fixture = create_fixture_with_model("");
    make_stripes(20, 20, 1).to_luma8().save(fixture.path("grey.png")).unwrap();
    fixture.run("encode model.npz grey.png -o codes.npz");
    let run_decode = || fixture.run_unchecked("decode model.npz codes.npz -o again.png").stderr;
    assert_eq!((&*run_decode(), fixture.read_array("again.png").shape()), ("", &[20, 20, 3][..]));
    fixture.run("learn photos --filters 8 --size 5x4 --iterations 2 -o model.npz");
    assert!(run_decode().contains("other filters"));
    fixture.run("learn photos --filters 8 --size 3x3 --iterations 2 -o model.npz");
    assert!(run_decode().contains("from another model"));
    fixture.run("encode model.npz new.png --channels split -o codes.npz");
    assert!(run_decode().contains("split or stack"));
}

#[test]
fn coding_errors_name_the_invalid_input() {
    let fixture = create_fixture_with_model("");
    fixture.write_array("two.npy", Tensor::<f32, 3>::random([9, 9, 2], 0) * 60.0);
    make_stripes(20, 20, 1).to_rgb16().save(fixture.path("deep.png")).unwrap();
    make_stripes(3, 20, 1).save(fixture.path("thin.png")).unwrap();
    fixture.write_array(
        "nan.npy",
        Tensor::from_fn([9, 9, 3], |[y, ..]| if y == 4 { f32::NAN } else { 1.0 }),
    );
    fixture.assert_fails("encode model.npz two.npy --axes yxc", 1, &["two.npy", "3 channels"]);
    fixture.assert_fails("decode model.npz photos", 2, &["photos", "one file"]);
    fixture.assert_fails("encode model.npz thin.png", 1, &["thin.png", "larger than the signal"]);
    fixture.assert_fails("encode model.npz deep.png", 1, &["deep.png", "scale"]);
    fixture.assert_fails(
        "encode model.npz nan.npy --axes yxc",
        1,
        &["nan.npy", "NaN", "[4, 0, 0]"],
    );
    fixture.assert_fails("encode model.npz nan.npy", 2, &["nan.npy", "--axes"]);
    fixture.assert_fails("encode model.npz new.png --lambda -1", 2, &["--lambda", "negative"]);
    fixture.assert_fails("encode model.npz new.png -o codes.png", 2, &["codes.png", ".npz"]);
    fixture.assert_fails("encode model.npz new.png -o model.npz", 1, &["overwrite"]);
    fixture.assert_fails("decode model.npz model.npz", 1, &["model.npz", "kind"]);
    fixture.assert_fails("learn new.png --filters 2 --size 3x3x3", 2, &["new.png", "--size"]);
    fixture.assert_fails("learn new.png --filters 2 --size 19x3", 1, &["larger than the signal"]);
    fixture.assert_fails(
        "learn new.png deep.png --filters 2 --size 3x3",
        1,
        &["deep.png", "depth"],
    );

    let version = Array::from(5.0).cast(ElementType::I64).unwrap();
    let newer = Members::default().array("format_version", version);
    Output::new(fixture.path("newer.npz")).unwrap().write_members(&newer).unwrap();
    fixture.assert_fails("encode newer.npz new.png", 1, &["newer.npz", "format version is 5"]);
}

#[test]
fn demo_reconstructs_test_image_from_sparse_codes() {
    let fixture = CliFixture::new();
    let metrics = fixture.run("demo");
    assert!(metrics["sparsity"].as_f64().unwrap() > 0.95);
    let read_image = |name| {
        fixture.read_array(&format!("tubal-demo/{name}.png")).into_tensor::<f32, 3>().unwrap()
    };
    let compute_psnr = |name| psnr(&read_image(name), &read_image("original"), 255.0).unwrap();
    assert!((compute_psnr("rebuilt") - metrics["rebuilt_psnr"].as_f64().unwrap()).abs() < 0.2);
    assert!(compute_psnr("rebuilt") > compute_psnr("low-pass") + 3.0);
    assert!(read_image("filters").shape()[0] > 500);
}

#[test]
fn learn_and_encode_accept_directory_of_mixed_images() {
    let fixture = create_fixture_with_model("");
    make_stripes(22, 22, 1).to_luma8().save(fixture.path("photos/3.png")).unwrap();
    let metrics = fixture
        .run("learn photos --filters 3,2 --size 5x4,2x2 --zero-mean --iterations 3 -o sizes.npz");
    assert_eq!(
        (&metrics["signals"], &metrics["shape"]),
        (&3.into(), &serde_json::json!([3, 5, 5, 4]))
    );
    // These filters have no blue component, which is one of the greyscale image's three channels.
    let metrics = fixture.run("encode model.npz photos --error 0.7 -o codes");
    assert!(
        metrics["relative_error"]
            .as_array()
            .unwrap()
            .iter()
            .all(|error| error.as_f64().unwrap() <= 0.7)
    );
    fixture.run("encode model.npz photos --channels split --non-negative --debias -o all.npz");
    for (codes, shape) in
        [("codes/3.png.npz", [22, 22, 3]), ("all-2.png.npz --channels split", [28, 20, 3])]
    {
        fixture.run(&format!("decode model.npz {codes} -o again.png"));
        assert_eq!(fixture.read_array("again.png").shape(), shape);
    }
}

#[test]
fn inpainting_broadcasts_2d_mask_over_channels() {
    let fixture = create_fixture_with_model("");
    let mut scratched = make_stripes(30, 18, 1).to_rgb8();
    let mask = image::GrayImage::from_fn(30, 18, |_, y| [if y == 9 { 255 } else { 0 }].into());
    (0..30).for_each(|x| scratched.put_pixel(x, 9, [255; 3].into()));
    scratched.save(fixture.path("scratched.png")).unwrap();
    mask.save(fixture.path("mask.png")).unwrap();
    fixture.run("complete scratched.png --missing mask.png --model model.npz -o mended.png");
    let [clean, scratched, inpainted] = ["new.png", "scratched.png", "mended.png"]
        .map(|name| fixture.read_array(name).into_tensor::<f32, 3>().unwrap());
    assert_eq!(inpainted.slice(0, ..9).unwrap(), clean.slice(0, ..9).unwrap());
    assert!((inpainted - &clean).norm() < 0.3 * (scratched - &clean).norm());

    fixture.assert_fails(
        "complete photos/1.png --missing mask.png --model model.npz",
        1,
        &["mask.png", "`missing`"],
    );
    fixture.write_array("weights.npy", Tensor::<f32, 1>::zeros([7]));
    fixture.assert_fails(
        "encode model.npz new.png --weights weights.npy",
        1,
        &["weights.npy", "[7]", "[8]"],
    );
    fixture.assert_fails(
        "encode model.npz new.png --groups t --group-lambda 1",
        2,
        &["--groups", "fnyx"],
    );
}

#[test]
fn encode_detects_an_event_for_each_beat() {
    let fixture = CliFixture::new();
    let beats = Vec::from_iter((0..40).map(|beat| 150 + 300 * beat + beat * 37 % 90));
    let sum_pulses = |time: usize| {
        beats
            .iter()
            .map(|&beat| 900.0 * (-(time.abs_diff(beat) as f32 / 6.0).powi(2)).exp())
            .sum::<f32>()
    };
    let mut recording = Tensor::<f32, 2>::random([2, 12_400], 0) * 10.0
        + Tensor::from_fn([2, 12_400], |[lead, time]| {
            20_000.0 + sum_pulses(time) / (1 + lead) as f32
        });
    recording[[1, 3000]] = -32768.0;
    fixture.write_array("ecg.npy", recording);
    fixture.assert_fails(
        "learn ecg.npy --axes tc --filters 4 --size 60",
        1,
        &["swapped", "--axes"],
    );
    fixture.run("learn ecg.npy --axes ct --filters 4 --size 60 -o model.npz");
    fixture.run("encode model.npz ecg.npy --axes ct -o events.csv");
    let csv = fs::read_to_string(fixture.path("events.csv")).unwrap();
    assert!(csv.starts_with("signal,filter,position,amplitude\n"));
    let rows = csv
        .lines()
        .skip(1)
        .map(|line| Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap())));
    let strong_positions = Vec::from_iter(rows.map(|row| row[2] as usize));
    assert!(
        beats
            .iter()
            .all(|&beat| strong_positions.iter().any(|position| position.abs_diff(beat) <= 5)),
        "{strong_positions:?}"
    );
}

#[test]
fn non_negative_flag_overrides_the_model_at_order_7() {
    let fixture = CliFixture::new();
    fixture.write_array("y.npy", Tensor::<f64, 5>::random([3, 2, 4, 2, 5], 0));
    let input = "y.npy --axes 01234";
    let learn = format!("learn {input} --filters 2 --size 2x1x2x1x2 --iterations 2");
    fixture.run(&format!("{learn} --non-negative -o model.npz"));
    for (flag, expected) in [("", false), (" --non-negative=false", true)] {
        fixture.run(&format!("encode model.npz {input}{flag} -o codes.npz"));
        let values = fixture.read_array("codes.npz:data").into_tensor::<f64, 1>().unwrap();
        assert_eq!(values.iter().any(|value| value < 0.0), expected);
    }
    fixture.run("decode model.npz codes.npz -o decoded.npy");
    assert_eq!(fixture.read_array("decoded.npy").shape(), [3, 2, 4, 2, 5]);
    fixture.assert_fails(&format!("encode model.npz {input} --group-lambda 1"), 2, &["--groups"]);
    fixture.assert_fails(
        &format!("learn {input} --start model.npz --per-channel"),
        2,
        &["--filters"],
    );
}
