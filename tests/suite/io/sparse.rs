//! SciPy's sparse NPZ files.

use tempfile::tempdir;
use tubal::io::{self, Array, ElementType, Members, Output};
use tubal::prelude::*;
use tubal::{Error, FileError};

use super::{assert_file_error, contains_all};

/// Returns a vector of `values`, through an NPY file so that none is rounded.
fn make_int64_array(values: &[i64]) -> Array {
    let header =
        format!("{{'descr': '<i8', 'fortran_order': False, 'shape': ({},)}}\n", values.len());
    let mut bytes = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    io::read_bytes(&bytes).unwrap().array
}

/// Reads a one-dimensional CSR array of length 4.
fn read_csr_vector(indices: &[i64], values: Array) -> tubal::Result<Array> {
    let members = Members::default()
        .text("format", "csr")
        .array("shape", make_int64_array(&[4]))
        .array("indptr", make_int64_array(&[0, indices.len() as i64]))
        .array("indices", make_int64_array(indices))
        .array("data", values);
    let directory = tempdir().unwrap();
    let path = directory.path().join("a.npz");
    Output::new(&path)?.write_members(&members)?;
    Ok(io::read(&path)?.array)
}

#[test]
fn one_dimensional_csr_array_is_read() {
    let values = Tensor::from_vec([2], vec![1.5, -2.0]).unwrap();
    let expected = Tensor::from_vec([4], vec![0.0, 1.5, 0.0, -2.0]).unwrap();
    assert_eq!(read_csr_vector(&[1, 3], values.into()).unwrap(), expected.into());
}

#[test]
fn int64_values_and_their_sums_are_exact() {
    let values = make_int64_array(&[i64::MIN + 1, 1 << 53, 1]);
    let expected = make_int64_array(&[i64::MIN + 1, 0, (1 << 53) + 1, 0]);
    assert_eq!(read_csr_vector(&[0, 2, 2], values).unwrap(), expected);
}

#[test]
fn overflowing_sum_of_duplicates_is_an_error() {
    let bytes = make_int64_array(&[200, 100]).cast(ElementType::U8).unwrap();
    assert_file_error!(
        read_csr_vector(&[2, 2], bytes),
        FileError::Content(error)
            if matches!(&**error, Error::InvalidData { reason, .. } if contains_all(reason, &["[2]", "overflows uint8"]))
    );
    assert_file_error!(
        read_csr_vector(&[1, 1], make_int64_array(&[i64::MAX, 1])),
        FileError::Content(error)
            if matches!(&**error, Error::InvalidData { reason, .. } if reason.contains("overflows int64"))
    );
}
