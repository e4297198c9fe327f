//! The CLI's inputs: streams, and directories that also hold outputs.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;
use tubal::io::{Array, ElementType};
use tubal::prelude::*;

use crate::cli::fixture::CliFixture;

/// Creates two images in `images/`, and `model.npz` learned from them.
fn create_fixture() -> CliFixture {
    let fixture = CliFixture::new();
    fs::create_dir(fixture.path("images")).unwrap();
    for seed in [1, 2] {
        let pixels = Tensor::<f32, 2>::random([20, 24], seed).map(|value| 128.0 + 30.0 * value);
        fixture.write_array(
            &format!("images/{seed}.png"),
            Array::from(pixels).cast(ElementType::U8).unwrap(),
        );
    }
    fixture.run("learn images --filters 4 --size 3x3 --iterations 2 -o model.npz");
    fixture
}

/// Runs `line`, with the file `input` piped to standard input.
fn run_piped(fixture: &CliFixture, line: &str, input: &str) {
    cargo_bin_cmd!("tubal")
        .current_dir(fixture.path(""))
        .args(line.split(' '))
        .write_stdin(fs::read(fixture.path(input)).unwrap())
        .assert()
        .success();
}

#[test]
fn stored_files_are_read_from_streams() {
    let fixture = create_fixture();
    fixture.run("encode model.npz images/1.png -o codes.npz");
    fixture.run("compress images/1.png --error 0.1 -o compressed.npz");
    fixture.run("denoise images/1.png --method odct --save patches.npz -o denoised.npy");
    let streams = if cfg!(unix) { &["-", "/dev/stdin"][..] } else { &["-"] };
    for (line, input) in [
        ("decode model.npz codes.npz", "codes.npz"),
        ("encode model.npz images/1.png", "model.npz"),
        ("decompress compressed.npz", "compressed.npz"),
        ("denoise images/1.png --model patches.npz", "patches.npz"),
    ] {
        fixture.run(&format!("{line} -o expected.npy"));
        for stream in streams {
            run_piped(&fixture, &format!("{} -o actual.npy", line.replace(input, stream)), input);
            assert_eq!(
                fixture.read_array("actual.npy"),
                fixture.read_array("expected.npy"),
                "{line}"
            );
        }
    }
}

#[test]
fn mask_on_standard_input_applies_to_every_image() {
    let fixture = create_fixture();
    fixture.write_array("mask.npy", Tensor::from_fn([20, 24], |[y, x]| f32::from(y == x)));
    for (line, output, member) in [
        ("encode model.npz images", "", "/2.png.npz:data"),
        (
            "learn images/1.png images/2.png --filters 2 --size 3x3 --iterations 2",
            ".npz",
            ":filters",
        ),
    ] {
        fixture.run(&format!("{line} --missing mask.npy -o expected{output}"));
        run_piped(&fixture, &format!("{line} --missing - -o actual{output}"), "mask.npy");
        let [actual, expected] = ["actual", "expected"]
            .map(|name| fixture.read_array(&format!("{name}{output}{member}")));
        assert_eq!(actual, expected, "{line}");
    }
}

#[test]
fn learn_does_not_train_on_previews() {
    let fixture = create_fixture();
    fixture.run("denoise images/1.png --method odct --save images/patches.npz -o denoised.npy");
    for name in ["first", "first", "second"] {
        let line =
            format!("learn images --filters 4 --size 3x3 --iterations 2 -o images/{name}.npz");
        assert_eq!(fixture.run(&line)["signals"], 2);
    }
    // Without a model of that name, it is an ordinary image.
    fs::copy(fixture.path("images/1.png"), fixture.path("images/coffee-filters.png")).unwrap();
    assert_eq!(tubal::io::list_pictures(fixture.path("images")).unwrap().len(), 3);
}

#[test]
fn decode_fails_only_with_the_filters_of_another_model() {
    let fixture = CliFixture::new();
    fixture.write_array("y.npy", Tensor::<f64, 2>::random([2, 60], 0));
    let learn = "learn y.npy --axes ct --filters 2 --size 5 --iterations 2 --per-channel";
    fixture.run(&format!("{learn} -o model.npz"));
    fixture.run(&format!("{learn} --seed 1 -o other.npz"));
    for channels in ["", " --channels split", " --channels stacked"] {
        for [first, second] in [["f32", "f64"], ["f64", "f32"]] {
            fixture.run(&format!(
                "encode model.npz y.npy --axes ct --precision {first}{channels} -o x.npz"
            ));
            fixture.run(&format!("decode model.npz x.npz --precision {second}{channels} -o a.npy"));
            fixture.assert_fails(
                &format!("decode other.npz x.npz{channels}"),
                1,
                &["other filters"],
            );
        }
    }
}
