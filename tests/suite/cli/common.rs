//! End-to-end tests of the behaviour that all commands share, and of `convert` and `product`.

use assert_cmd::cargo::cargo_bin_cmd;
use tubal::io::{Array, ElementType};
use tubal::prelude::*;

use crate::cli::fixture::CliFixture;

fn assert_product_matches_library<T: Scalar, const N: usize>() {
    let make_shape =
        |rows, columns| std::array::from_fn(|axis| [rows, columns, 4, 3, 1, 2, 3][axis]);
    let a = Tensor::<T, N>::random(make_shape(2, 3), 1);
    let b = Tensor::<T, N>::random(make_shape(3, 5), 2);
    let fixture = CliFixture::new();
    let expected = a.t_product(&b).unwrap();
    fixture.write_array("a.npy", a);
    fixture.write_array("b.npy", b);
    assert!(
        fixture.run("product a.npy b.npy -o c.npy --threads 1")["seconds"].as_f64().unwrap() > 0.0
    );
    assert_eq!(fixture.read_array("c.npy"), expected.into());
}

#[test]
fn product_supports_each_order_and_scalar() {
    assert_product_matches_library::<f64, 2>();
    assert_product_matches_library::<f32, 3>();
    assert_product_matches_library::<Complex<f64>, 4>();
    assert_product_matches_library::<Complex<f32>, 5>();
    assert_product_matches_library::<f64, 7>();
}

#[test]
fn svd_supports_order_seven() {
    let a = Tensor::<f64, 7>::random([4, 3, 2, 3, 1, 2, 2], 0);
    let expected = a.t_svd_truncated(2).unwrap();
    let fixture = CliFixture::new();
    fixture.write_array("a.npy", a);
    fixture.run("svd a.npy --rank 2 -o usv.npz");
    for (name, factor) in [("u", expected.u), ("s", expected.s), ("v", expected.v)] {
        assert_eq!(fixture.read_array(&format!("usv.npz:{name}")), factor.into());
    }
}

#[test]
fn precision_is_inferred_unless_specified() {
    use ElementType::*;
    let fixture = CliFixture::new();
    let cases = [
        (U8, I16, "", F32),
        (F16, I32, "", F64),
        (ComplexF32, F64, "", ComplexF64),
        (F64, F64, " --precision f32", F32),
    ];
    for (left, right, option, expected) in cases {
        for (name, element) in [("a.npy", left), ("b.npy", right)] {
            fixture.write_array(
                name,
                Array::from(Tensor::from_fn([1, 1], |_| 3.0)).cast(element).unwrap(),
            );
        }
        fixture.run(&format!("product a.npy b.npy -o c.npy{option}"));
        let product = Array::from(Tensor::from_fn([1, 1], |_| 9.0));
        assert_eq!(fixture.read_array("c.npy"), product.cast(expected).unwrap());
    }
}

#[test]
fn convert_round_trips_arrays_and_images() {
    let fixture = CliFixture::new();
    let planes = Tensor::from_fn([3, 4, 5], |[c, y, x]| (50 * c + 5 * y + x) as f64);
    fixture.write_array("planes.npy", &planes * 0.5);
    fixture.assert_fails("convert planes.npy --axes cyx -o a.png", 1, &["a.png", "--range"]);
    fixture.run("convert planes.npy --axes cyx --range 0:127.5 -o a.png");
    let output = fixture.run_unchecked("convert a.png -o a.npz --quiet");
    assert_eq!((output.exit_code, &*output.stdout, &*output.stderr), (0, "", ""));
    let pixels = Array::from(planes.permute([1, 2, 0]).unwrap().to_tensor());
    assert_eq!(fixture.read_array("a.npz:array"), pixels.cast(ElementType::U8).unwrap());

    fixture.run("convert a.npz -o a.jpg");
    let read_tensor = |name| fixture.read_array(name).into_tensor::<f32, 3>().unwrap();
    assert!((&read_tensor("a.jpg") - &read_tensor("a.png")).norm_max() < 4.0);
}

#[test]
fn convert_writes_frames_of_video_on_stdin() {
    let fixture = CliFixture::new();
    let frames = [1, 2].map(|level| [&b"FRAME\n"[..], &[level; 6000]].concat());
    let video = [b"YUV4MPEG2 W100 H60 Cmono\n".to_vec(), frames.concat()].concat();
    let mut command = cargo_bin_cmd!("tubal");
    command.current_dir(fixture.path("")).args(["convert", "-", "-o", "frames"]).write_stdin(video);
    command.assert().success();
    assert_eq!(fixture.read_array("frames/0002.png").as_bytes(), [2; 6000]);
    fixture.assert_fails("convert frames -o frames/0001.png", 1, &["overwrite"]);
    fixture.assert_fails("denoise frames -o one.png", 1, &["one.png", "2 images"]);
}

#[test]
fn errors_name_the_invalid_argument() {
    let fixture = CliFixture::new();
    fixture.write_array("a.npz", Tensor::<f64, 3>::zeros([2, 3, 4]));
    fixture.write_array("nan.npy", Tensor::from_fn([3, 2, 4], |_| f64::NAN));
    fixture.write_array("line.npy", Tensor::<f64, 1>::zeros([2]));
    fixture.assert_fails("product a.npz a.npz", 1, &["a.npz", "[2, 3, 4]"]);
    fixture.assert_fails("product a.npz nan.npy", 1, &["nan.npy", "NaN"]);
    fixture.assert_fails("product line.npy line.npy", 1, &["order 1"]);
    fixture.assert_fails("product a.npz", 2, &["<B>"]);
    fixture.assert_fails("convert absent.png", 1, &["absent.png"]);
    fixture.assert_fails("convert a.npz --axes yx", 1, &["a.npz", "2 axes", "[2, 3, 4]"]);
    fixture.assert_fails("convert a.npz:array -o ./a.npz", 1, &["overwrite"]);
    // The output is checked first, before any input is opened.
    fixture.assert_fails("convert absent.png -o nowhere/a.npy", 1, &["nowhere"]);
    fixture.assert_fails("convert absent.png -o a.doc", 1, &["a.doc", ".npy"]);
}

#[test]
fn help_of_each_command_has_an_example() {
    let fixture = CliFixture::new();
    let overview = fixture.run_unchecked("--help").stdout;
    let lines = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.map_while(|line| line.split_whitespace().next());
    let commands = Vec::from_iter(names.filter(|name| *name != "help"));
    assert!(commands.contains(&"product"));
    for command in commands {
        let help = fixture.run_unchecked(&format!("{command} --help")).stdout;
        assert!(help.contains(&format!("\n  tubal {command}")), "{help}");
    }
}

#[test]
fn three_channel_array_is_one_image_in_any_format() {
    let fixture = CliFixture::new();
    fixture.write_array(
        "a.npy",
        Array::from(Tensor::<f32, 3>::zeros([8, 6, 3])).cast(ElementType::U8).unwrap(),
    );
    for name in ["a.y4m", "folder"] {
        fixture.run(&format!("convert a.npy -o {name}"));
        assert_eq!(fixture.read_array(name).shape(), [1, 8, 6, 3]);
    }
}
