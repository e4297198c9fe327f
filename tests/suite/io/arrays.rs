//! NPY and NPZ files, tested against bytes that are constructed here from the format specification.

use std::fs;
use std::io::Write;

use proptest::prelude::*;
use tempfile::tempdir;
use tubal::io::{self, Archive, Array, Axes, ElementType, Members, Output, SparseArray};
use tubal::prelude::*;
use tubal::{Error, FileError};

use super::assert_file_error;
use crate::support::{assert_error, check_property};

fn make_npy(description: &str, is_fortran_order: bool, shape: &[usize], values: &[u8]) -> Vec<u8> {
    let order = if is_fortran_order { "True" } else { "False" };
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let header =
        format!("{{'descr': {description}, 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values]
        .concat()
}

fn to_f64_vec(array: Array) -> Vec<f64> {
    array.into_tensor::<f64, 1>().unwrap().into_vec()
}

#[test]
fn every_element_type_round_trips_from_either_byte_order() {
    let directory = tempdir().unwrap();
    let make_real = |value: f64| Complex::new(value, 0.0);
    let cases: [(_, &[&[u8]], _); 14] = [
        ("b1", &[&[1]], make_real(1.0)),
        ("u1", &[&[200]], make_real(200.0)),
        ("i1", &[&(-3i8).to_le_bytes()], make_real(-3.0)),
        ("u2", &[&60_000u16.to_le_bytes()], make_real(6e4)),
        ("i2", &[&(-300i16).to_le_bytes()], make_real(-300.0)),
        ("u4", &[&4_000_000_000u32.to_le_bytes()], make_real(4e9)),
        ("i4", &[&(-70_000i32).to_le_bytes()], make_real(-7e4)),
        ("u8", &[&10_000_000_000u64.to_le_bytes()], make_real(1e10)),
        ("i8", &[&(-10_000_000_000i64).to_le_bytes()], make_real(-1e10)),
        ("f2", &[&[0x00, 0xbe]], make_real(-1.5)),
        ("f4", &[&0.25f32.to_le_bytes()], make_real(0.25)),
        ("f8", &[&0.1f64.to_le_bytes()], make_real(0.1)),
        ("c8", &[&1f32.to_le_bytes(), &2f32.to_le_bytes()], Complex::new(1.0, 2.0)),
        ("c16", &[&0.1f64.to_le_bytes(), &3f64.to_le_bytes()], Complex::new(0.1, 3.0)),
    ];
    for (code, parts, value) in cases {
        let big_endian = Vec::from_iter(parts.iter().flat_map(|part| part.iter().rev().copied()));
        for (order, bytes) in [('<', parts.concat()), ('>', big_endian)] {
            let data =
                io::read_bytes(&make_npy(&format!("'{order}{code}'"), false, &[], &bytes)).unwrap();
            for name in ["a.npy", "a.npz"] {
                let path = directory.path().join(name);
                Output::new(&path).unwrap().write(data.clone()).unwrap();
                assert_eq!(io::read(&path).unwrap(), data, "{code} in {name}");
            }
            assert_eq!(
                data.array.into_tensor::<Complex<f64>, 0>().unwrap()[[]],
                value,
                "{order}{code}"
            );
        }
    }
}

#[test]
fn fortran_order_is_read_as_column_major() {
    check_property(48, prop::array::uniform3(0..12usize), &|shape| {
        let count = shape.iter().product::<usize>() as i16;
        let bytes = Vec::from_iter((0..count).flat_map(i16::to_le_bytes));
        let array = io::read_bytes(&make_npy("'<i2'", true, &shape, &bytes)).unwrap().array;
        let expected =
            Tensor::from_fn(shape, |[i, j, k]| (i + shape[0] * (j + shape[1] * k)) as f32);
        assert_eq!(array.into_tensor::<f32, 3>().unwrap(), expected);
    });
}

#[test]
fn axes_round_trip_through_signal_order() {
    let letters = Just(vec!['c', 'n', 'y', 't']).prop_shuffle();
    check_property(48, (letters, prop::array::uniform4(1..5usize)), &|(letters, shape)| {
        let tensor = Tensor::<f32, 4>::random(shape, 1);
        let mut order = [0, 1, 2, 3];
        order.sort_by_key(|&axis| "cn".find(letters[axis]).unwrap_or(2));
        let axes: Axes = String::from_iter(letters).parse().unwrap();
        let signals = axes.arrange(tensor.clone().into(), &axes.of_signals()).unwrap();
        assert_eq!(signals, tensor.permute(order).unwrap().to_tensor().into());
        assert_eq!(axes.of_signals().arrange(signals, &axes).unwrap(), tensor.into());
    });
}

#[test]
fn sparse_matrices_round_trip_as_coo_and_csc() {
    check_property(48, (prop::array::uniform2(0..7usize), any::<u64>()), &|(shape, seed)| {
        let dense = Tensor::<f32, 2>::random(shape, seed).map(|value| value.max(0.0));
        let sparse = SparseTensor::from_dense(&dense);
        let array = SparseArray::from(&sparse);
        let directory = tempdir().unwrap();
        let path = directory.path().join("sparse.npz");
        for members in [array.clone().into_coo(), array.into_csc().unwrap()] {
            Output::new(&path).unwrap().write_members(&members).unwrap();
            let actual = Archive::open(&path).unwrap().sparse().unwrap();
            assert_eq!(actual.into_tensor::<f32, 2>().unwrap(), sparse);
            assert_eq!(io::read(&path).unwrap().array, dense.clone().into());
        }
    });
}

#[test]
fn python_2_header_is_read_in_each_format_version() {
    let header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (2L,), }\n";
    let length = (header.len() as u32).to_le_bytes();
    for (version, length) in [(1, &length[..2]), (2, &length), (3, &length)] {
        let bytes = [&b"\x93NUMPY"[..], &[version, 0], length, header, &[7, 9]].concat();
        assert_eq!(to_f64_vec(io::read_bytes(&bytes).unwrap().array), [7.0, 9.0]);
    }
}

#[test]
fn multi_block_cast_rounds_and_saturates() {
    let values = &Tensor::<f64, 1>::random([200_003], 2) * 100.0;
    let cast = Array::from(values.clone()).cast(ElementType::I8).unwrap();
    assert_eq!(to_f64_vec(cast), values.map(|value| value.round().clamp(-128.0, 127.0)).into_vec());
    let complex = Array::from(Tensor::<Complex<f32>, 1>::zeros([1]));
    assert_error!(
        complex.into_tensor::<f32, 1>(),
        Error::InvalidData { name: "array", reason } if reason.contains("complex64")
    );
}

#[test]
fn csc_has_the_members_that_scipy_reads() {
    let matrix = SparseTensor::from_entries([3, 4], [([2, 0], 5.0), ([0, 2], 6.0), ([1, 2], 7.0)]);
    let directory = tempdir().unwrap();
    let path = directory.path().join("csc.npz");
    let members = SparseArray::from(&matrix.unwrap()).into_csc().unwrap();
    Output::new(&path).unwrap().write_members(&members).unwrap();
    let mut archive = Archive::open(&path).unwrap();
    assert_eq!(archive.text("format").unwrap(), "csc");
    assert_eq!(archive.number("_is_array").unwrap(), 1.0);
    assert_eq!(to_f64_vec(archive.array("indptr").unwrap()), [0.0, 1.0, 1.0, 3.0, 3.0]);
    assert_eq!(to_f64_vec(archive.array("indices").unwrap()), [2.0, 0.0, 1.0]);
    assert_eq!(to_f64_vec(archive.array("data").unwrap()), [5.0, 6.0, 7.0]);
}

#[test]
fn out_of_bounds_sparse_index_is_rejected() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("coo.npz");
    let make_singleton = |value: f64| Array::from(Tensor::from_fn([1], |_| value));
    let members = Members::default().text("format", "coo").array("shape", make_singleton(3.0));
    let members = members.array("data", make_singleton(1.0)).array("coords", make_singleton(3.0));
    Output::new(&path).unwrap().write_members(&members).unwrap();
    assert_file_error!(
        io::read(&path),
        FileError::Malformed { reason } if reason.contains("3 is outside")
    );
}

#[test]
fn selector_reads_a_member_of_a_deflated_archive() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("two.npz");
    let mut zip = zip::ZipWriter::new(fs::File::create(&path).unwrap());
    for (name, value) in [("first.npy", 1), ("second.npy", 2)] {
        let options = zip::write::SimpleFileOptions::default();
        zip.start_file(name, options.compression_method(zip::CompressionMethod::Deflated)).unwrap();
        zip.write_all(&make_npy("'|u1'", false, &[100], &[value; 100])).unwrap();
    }
    zip.finish().unwrap();
    let read = |suffix: &str| io::read(format!("{}{suffix}", path.display()));
    assert_eq!(to_f64_vec(read(":second").unwrap().array), [2.0; 100]);
    assert_file_error!(
        read(""),
        FileError::AmbiguousMember { available, .. } if available.contains(&"second".into())
    );
    assert_error!(
        read(":third"),
        Error::File { path, source: FileError::MissingMember { name, available } }
            if path.ends_with("two.npz") && name == "third" && available.contains(&"second".into())
    );
}

#[test]
fn read_errors_report_their_cause() {
    let read_npy = |dtype, shape: &[usize], bytes: &[u8]| {
        io::read_bytes(&make_npy(dtype, false, shape, bytes))
    };
    assert_file_error!(read_npy("'<f8'", &[4], &[0; 31]), FileError::Truncated { .. });
    assert_file_error!(
        read_npy("'<f8'", &[1_000_000; 3], &[]),
        FileError::Truncated { reason } if reason.contains("header declares")
    );
    assert_file_error!(
        io::read_bytes(&make_npy("'<f8'", false, &[4], &[])[..20]),
        FileError::Truncated { reason } if reason.contains("NPY header")
    );
    assert_file_error!(
        read_npy("[('a', '<f8')]", &[1], &[0; 8]),
        FileError::Unsupported { feature, .. } if feature.contains("record")
    );
    assert_file_error!(
        read_npy("'|O'", &[1], &[0; 8]),
        FileError::Unsupported { feature, .. } if feature.contains("pickle")
    );
    assert_file_error!(
        read_npy("'<U2'", &[1], &[0; 8]),
        FileError::Unsupported { feature, .. } if feature.contains("<U2")
    );
    assert_file_error!(
        io::read_bytes(b"PK\x03\x04"),
        FileError::Malformed { .. } | FileError::Truncated { .. }
    );
    assert_file_error!(
        read_npy("'<f8'", &[10_000_000; 3], &[]),
        FileError::Content(error)
            if matches!(&**error, Error::TooLarge { shape, .. } if shape == &[10_000_000; 3])
    );
    assert_file_error!(
        io::read_bytes(b""),
        FileError::Malformed { reason } if reason.contains("empty")
    );
    assert_file_error!(
        io::read_bytes(b"0       X X X X"),
        FileError::Unsupported { feature, .. } if feature.contains("EDF recording")
    );
    assert_file_error!(
        io::read_bytes(b"\x80\x04\x95"),
        FileError::Unsupported { feature, conversion }
            if feature.contains("pickle") && conversion.contains("pickle.load")
    );
    #[cfg(not(feature = "recordings"))]
    assert_file_error!(
        io::read_bytes(b"\xef\xbb\xbftime;level\r\n0;1,5\r\n"),
        FileError::Unsupported { feature, .. } if feature.contains("CSV")
    );
    assert_file_error!(
        io::read_bytes(b"\0\0\0\x20ftypisom"),
        FileError::Unsupported { feature, conversion }
            if feature.contains("MP4") && conversion.contains("ffmpeg")
    );
    assert_error!(
        "yxq".parse::<Axes>(),
        Error::InvalidParameter { name: "axes", requirement, .. } if requirement.contains("'q'")
    );
    assert_error!(
        "yxy".parse::<Axes>(),
        Error::InvalidParameter { name: "axes", requirement, .. } if requirement.contains("repeat")
    );
}

#[test]
fn corrupted_archive_fails_its_checksum() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.npz");
    Output::new(&path).unwrap().write(Array::from(Tensor::<f64, 1>::zeros([999])).into()).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[4000] = 1;
    assert_file_error!(
        io::read_bytes(&bytes),
        FileError::Io(error) if error.to_string().contains("checksum")
    );
}

#[cfg(unix)]
#[test]
fn output_has_default_permissions_and_follows_symlinks() {
    let directory = tempdir().unwrap();
    let [plain, output, link] =
        ["plain", "a.npy", "link.npy"].map(|name| directory.path().join(name));
    fs::write(&plain, "").unwrap();
    Output::new(&output).unwrap().write(Array::from(1.0).into()).unwrap();
    let get_permissions = |path| fs::metadata(path).unwrap().permissions();
    assert_eq!(get_permissions(&output), get_permissions(&plain));

    std::os::unix::fs::symlink(&output, &link).unwrap();
    Output::new(&link).unwrap().write(Array::from(2.0).into()).unwrap();
    assert_eq!(io::read(&output).unwrap().array, Array::from(2.0));
    assert!(Output::new(&link).unwrap().sparing(&[&output]).is_err());
    assert_eq!(directory.path().read_dir().unwrap().count(), 3);
}

#[test]
fn missing_input_or_output_directory_keeps_io_error_kind() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("absent/a.npy");
    for result in [io::read(&path).map(drop), Output::new(&path).map(drop)] {
        assert_file_error!(
            result,
            FileError::Io(error) if error.kind() == std::io::ErrorKind::NotFound
        );
    }
}

#[test]
fn output_that_overwrites_an_input_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.npy");
    io::write(&path, Array::from(1.0)).unwrap();
    let result = Output::new(&path).unwrap().sparing(&[&path]);
    assert_file_error!(result, FileError::OverwritesInput { input } if *input == path);
}
