//! HDF5 and MAT 7.3 files, as `tests/files/make_hdf5_files.py` wrote them with h5py and hdf5storage.

use tubal::io::{self, Array, Data, ElementType, Output};
use tubal::prelude::*;
use tubal::{Complex, FileError};

use super::{assert_file_error, contains_all};

const HDF5_NAMES: [&str; 2] = ["earliest.h5", "latest.h5"];

fn read_fixture(name: &str, selector: &str) -> tubal::Result<Data> {
    io::read(format!("{}/tests/files/{name}:{selector}", env!("CARGO_MANIFEST_DIR")))
}

/// Returns `function` of 0 to 23 in row-major order, with shape `[2, 3, 4]`.
fn make_ramp<T: Scalar>(element: ElementType, function: fn(f64) -> T) -> Array {
    let ramp = Tensor::from_fn([2, 3, 4], |[i, j, k]| function((12 * i + 4 * j + k) as f64));
    Array::from(ramp).cast(element).unwrap()
}

fn to_complex(value: f64) -> Complex<f64> {
    Complex::new(value, 0.0) * Complex::new(1.0, -2.0)
}

fn to_flag(value: f64) -> f64 {
    f64::from(value % 3.0 == 0.0)
}

#[test]
fn datasets_keep_their_values_and_types() {
    for name in HDF5_NAMES {
        let read_array = |path| read_fixture(name, path).unwrap().array;
        assert_eq!(read_array("big_endian"), make_ramp(ElementType::F64, f64::from));
        assert_eq!(read_array("complex"), make_ramp(ElementType::ComplexF32, to_complex));
        assert_eq!(read_array("mask"), make_ramp(ElementType::Bool, to_flag));
        assert_eq!(read_array("/run/1/gzip"), make_ramp(ElementType::I16, f64::from));
        let tiled = Tensor::from_fn([2, 3, 80], |[i, j, k]| (12 * i + 4 * j + k % 4) as f64);
        assert_eq!(read_array("run/1/lzf"), Array::from(tiled).cast(ElementType::U32).unwrap());
    }
}

#[test]
fn attributes_give_the_sample_rate_and_unpack_values() {
    for name in HDF5_NAMES {
        let rates = ["big_endian", "run/1/gzip", "mask"]
            .map(|path| read_fixture(name, path).unwrap().form.sample_rate);
        assert_eq!(rates, [Some(250.0), Some(0.5), None]);
        let unpacked: Tensor<f64, 1> = read_fixture(name, "packed").unwrap().into_tensor().unwrap();
        assert_eq!(format!("{:?}", unpacked.as_slice()), "[11.0, NaN, 12.0]");
    }
}

#[test]
fn errors_list_the_numeric_datasets_and_name_unsupported_ones() {
    let bytes = include_bytes!("../../files/earliest.h5");
    assert_file_error!(
        io::read_bytes(bytes),
        FileError::AmbiguousMember { available, .. }
            if available.len() == 8 && available.contains(&"run/1/lzf".into())
    );
    assert_file_error!(io::read_bytes(&bytes[..bytes.len() - 1]), FileError::Truncated { .. });
    for path in ["absent", "run", "absent/gzip"] {
        assert_file_error!(read_fixture("latest.h5", path), FileError::MissingMember { .. });
    }
    for (path, cause) in
        [("text", "of text"), ("growable", "maximum shape"), ("twelve_bits", "bit layout")]
    {
        assert_file_error!(
            read_fixture("latest.h5", path),
            FileError::Unsupported { feature, .. } if contains_all(feature, &[path, cause])
        );
    }
    assert_file_error!(Output::new("result.h5"), FileError::InvalidOutput { .. });
}

#[test]
fn mat_7_3_has_the_axes_and_the_subscripts_of_matlab() {
    let read_data = |selector| read_fixture("version-7.3.mat", selector);
    let read_array = |selector| read_data(selector).unwrap().array;
    assert_eq!(read_array("EEG.data"), make_ramp(ElementType::F64, f64::from));
    assert_eq!(read_data("EEG.data").unwrap().form.sample_rate, Some(128.0));
    assert_eq!(read_array("complex"), make_ramp(ElementType::ComplexF64, to_complex));
    assert_eq!(read_array("mask"), make_ramp(ElementType::Bool, to_flag));
    assert_eq!(read_array("trials{2}"), make_ramp(ElementType::U8, f64::from));
    assert_eq!(read_array("runs(2).x"), make_ramp(ElementType::F32, f64::from));
    assert_eq!(read_array("empty").shape(), [0, 3]);
    let sparse = Tensor::from_vec([3, 2], vec![0.0, 7.0, 0.0, 0.0, 5.0, 0.0]).unwrap();
    assert_eq!(read_array("sparse"), Array::from(sparse));
    for (selector, cause) in
        [("trials{3}", "is text"), ("trials", "4 cells"), ("runs.x", "2 structs"), ("EEG", "srate")]
    {
        assert_file_error!(
            read_data(selector),
            FileError::InvalidInput { reason } if reason.contains(cause)
        );
    }
}
