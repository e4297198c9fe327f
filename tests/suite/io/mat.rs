//! MAT files, tested against bytes that are constructed here from MathWorks' format specification.

use std::fs;
use std::io::Write;

use flate2::write::ZlibEncoder;
use proptest::prelude::*;
use tempfile::tempdir;
use tubal::io::{self, Array, ElementType, Members, Output};
use tubal::prelude::*;
use tubal::{Error, FileError};

use super::{assert_file_error, contains_all};
use crate::support::check_property;

const DOUBLE_CLASS: u32 = 6;

/// Encodes the elements of a MAT file in one byte order.
#[derive(Clone, Copy)]
struct MatEncoder {
    is_big_endian: bool,
}

const LITTLE_ENDIAN: MatEncoder = MatEncoder { is_big_endian: false };

impl MatEncoder {
    fn encode_words(self, words: &[u32]) -> Vec<u8> {
        let to_bytes = if self.is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        words.iter().flat_map(|&word| to_bytes(word)).collect()
    }

    fn encode_element(self, tag: u32, bytes: &[u8]) -> Vec<u8> {
        let mut encoded = match bytes.len() as u32 {
            length @ 1..=4 => self.encode_words(&[length << 16 | tag]),
            length => self.encode_words(&[tag, length]),
        };
        encoded.extend(bytes);
        encoded.resize(encoded.len().next_multiple_of(8), 0);
        encoded
    }

    fn encode_matrix(self, name: &str, class: u32, shape: &[u32], body: &[Vec<u8>]) -> Vec<u8> {
        let flags = self.encode_element(6, &self.encode_words(&[class, 0]));
        let shape = self.encode_element(5, &self.encode_words(shape));
        let name = self.encode_element(1, name.as_bytes());
        self.encode_element(14, &[flags, shape, name, body.concat()].concat())
    }

    /// Encodes a double that is stored as a byte, as MATLAB does with small integers.
    fn encode_scalar(self, name: &str, value: u8) -> Vec<u8> {
        self.encode_matrix(name, DOUBLE_CLASS, &[1, 1], &[self.encode_element(2, &[value])])
    }

    fn encode_struct_array(self, name: &str, fields: &[&str], values: &[Vec<u8>]) -> Vec<u8> {
        let names = String::from_iter(fields.iter().map(|field| format!("{field:\0<32}")));
        let header = [
            self.encode_element(5, &self.encode_words(&[32])),
            self.encode_element(1, names.as_bytes()),
        ];
        self.encode_matrix(
            name,
            2,
            &[1, (values.len() / fields.len()) as u32],
            &[&header, values].concat(),
        )
    }

    fn encode_compressed(self, matrix: &[u8]) -> Vec<u8> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(matrix).unwrap();
        let bytes = encoder.finish().unwrap();
        [self.encode_words(&[15, bytes.len() as u32]), bytes].concat()
    }

    fn encode_file(self, variables: &[Vec<u8>]) -> Vec<u8> {
        let version_and_endianness = if self.is_big_endian { "\x01\x00MI" } else { "\x00\x01IM" };
        [
            format!("{:124}{version_and_endianness}", "Any text may stand here").into_bytes(),
            variables.concat(),
        ]
        .concat()
    }
}

fn read_variable(bytes: &[u8], name: &str) -> tubal::Result<Array> {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("a.mat"), bytes).unwrap();
    Ok(io::read(directory.path().join(format!("a.mat:{name}")))?.array)
}

#[test]
fn column_major_data_is_read_in_any_byte_order_and_compression() {
    check_property(48, (prop::array::uniform3(0..7u32), any::<[bool; 2]>()), &|(
        shape,
        [is_big_endian, is_compressed],
    )| {
        let mat = MatEncoder { is_big_endian };
        let values = mat.encode_words(&Vec::from_iter(0..shape.iter().product()));
        let matrix =
            mat.encode_matrix("a", DOUBLE_CLASS, &shape, &[mat.encode_element(5, &values)]);
        let file =
            mat.encode_file(&[if is_compressed { mat.encode_compressed(&matrix) } else { matrix }]);
        let shape = shape.map(|length| length as usize);
        let expected =
            Tensor::from_fn(shape, |[i, j, k]| (i + shape[0] * (j + shape[1] * k)) as f64);
        assert_eq!(io::read_bytes(&file).unwrap().array, expected.into());
    });
}

#[test]
fn selector_reads_a_variable_field_or_cell() {
    let mat = LITTLE_ENDIAN;
    let text = mat.encode_matrix("", 4, &[1, 2], &[mat.encode_element(16, b"hi")]);
    let events = mat.encode_struct_array(
        "",
        &["time"],
        &[mat.encode_scalar("", 2), mat.encode_scalar("", 3)],
    );
    let cells =
        mat.encode_matrix("", 1, &[1, 2], &[mat.encode_element(14, &[]), mat.encode_scalar("", 4)]);
    let fields = [text, events, cells, mat.encode_scalar("", 5)];
    let eeg = mat.encode_struct_array("EEG", &["name", "event", "trials", "data"], &fields);
    let file = mat.encode_file(&[mat.encode_compressed(&eeg), mat.encode_scalar("rate", 1)]);
    for (name, value) in
        [("rate", 1.0), ("EEG.event(2).time", 3.0), ("EEG.trials{2}", 4.0), ("EEG.data", 5.0)]
    {
        assert_eq!(read_variable(&file, name).unwrap(), Tensor::from_fn([1, 1], |_| value).into());
    }
    assert_file_error!(
        io::read_bytes(&file),
        FileError::AmbiguousMember { available, .. }
            if contains_all(&available.concat(), &["EEG", "rate"])
    );
    assert_file_error!(
        read_variable(&file, "eeg"),
        FileError::MissingMember { name, available }
            if name == "eeg" && available.contains(&"EEG".into())
    );
    assert_file_error!(
        read_variable(&file, "EEG"),
        FileError::InvalidInput { reason } if contains_all(reason, &["struct", "data"])
    );
    assert_file_error!(
        read_variable(&file, "EEG.name"),
        FileError::InvalidInput { reason } if reason.contains("EEG.name is text")
    );
    assert_file_error!(
        read_variable(&file, "EEG.event(3).time"),
        FileError::InvalidInput { reason } if reason.contains("2 structs")
    );
    assert_file_error!(
        read_variable(&file, "EEG.trials{1}"),
        FileError::InvalidInput { reason } if reason.contains("empty")
    );
    assert_file_error!(
        read_variable(&file, "rate.x"),
        FileError::InvalidInput { reason } if reason.contains("not a struct")
    );
}

#[test]
fn sparse_matrix_is_read_as_dense() {
    let mat = LITTLE_ENDIAN;
    let [rows, column_offsets] = [&[1, 0, 0][..], &[0, 1, 1, 2]]
        .map(|indices| mat.encode_element(5, &mat.encode_words(indices)));
    let file = mat.encode_file(&[mat.encode_matrix(
        "s",
        5,
        &[2, 3],
        &[rows, column_offsets, mat.encode_element(2, &[7, 8, 0])],
    )]);
    let expected = Tensor::from_vec([2, 3], vec![0.0, 0.0, 8.0, 7.0, 0.0, 0.0]).unwrap();
    assert_eq!(io::read_bytes(&file).unwrap().array, expected.into());
}

#[test]
fn each_element_type_round_trips() {
    use ElementType::*;
    let types = vec![Bool, U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, ComplexF32, ComplexF64];
    check_property(64, (prop::array::uniform3(0..6usize), prop::sample::select(types)), &|(
        shape,
        element,
    )| {
        let array = match element.is_complex() {
            true => Array::from(Tensor::<Complex<f64>, 3>::random(shape, 0)),
            false => Array::from(Tensor::<f64, 3>::random(shape, 0) * 50.0),
        };
        let array = array.cast(element).unwrap();
        let directory = tempdir().unwrap();
        let members =
            Members::default().array("x", Array::from(1.0)).array("second", array.clone());
        Output::new(directory.path().join("a.mat")).unwrap().write_members(&members).unwrap();
        assert_eq!(io::read(directory.path().join("a.mat:second")).unwrap().array, array);
    });
}

#[test]
fn unsupported_versions_and_invalid_sizes_are_rejected() {
    let mut version_7_3 = LITTLE_ENDIAN.encode_file(&[]);
    version_7_3[125] = 2;
    #[cfg(feature = "hdf5")]
    assert_file_error!(
        io::read_bytes(&version_7_3),
        FileError::Malformed { reason } if reason.contains("HDF5")
    );
    #[cfg(not(feature = "hdf5"))]
    assert_file_error!(
        io::read_bytes(&version_7_3),
        FileError::Unsupported { feature, conversion }
            if feature.contains("7.3") && conversion.contains("-v7")
    );
    let version_4 =
        [LITTLE_ENDIAN.encode_words(&[0, 1, 1, 0, 2]), b"a\0".to_vec(), vec![0; 8]].concat();
    assert_file_error!(
        io::read_bytes(&version_4),
        FileError::Unsupported { feature, conversion }
            if feature.contains("version 4") && conversion.contains("-v7")
    );
    let oversized = LITTLE_ENDIAN.encode_matrix(
        "a",
        DOUBLE_CLASS,
        &[100_000; 2],
        &[LITTLE_ENDIAN.encode_element(9, &[0; 8])],
    );
    assert_file_error!(
        io::read_bytes(&LITTLE_ENDIAN.encode_file(&[oversized])),
        FileError::Malformed { reason } if contains_all(reason, &["declares", "[100000, 100000]"])
    );
}

#[test]
fn truncation_is_rejected_and_corruption_never_panics() {
    let mat = LITTLE_ENDIAN;
    let matrix = mat.encode_struct_array(
        "s",
        &["a", "b"],
        &[mat.encode_scalar("", 1), mat.encode_scalar("", 2)],
    );
    for file in [mat.encode_file(&[mat.encode_compressed(&matrix)]), mat.encode_file(&[matrix])] {
        for offset in 128..file.len() {
            assert!(read_variable(&file[..offset], "s.b").is_err(), "cut at {offset}");
            let mut corrupted = file.clone();
            corrupted[offset] ^= 0xff;
            if let Err(error) = read_variable(&corrupted, "s.b") {
                std::assert_matches!(&error, Error::File { path, .. } if path.ends_with("a.mat"));
            }
        }
    }
}

#[test]
fn logical_sparse_matrix_keeps_a_stored_false() {
    const LOGICAL_SPARSE: u32 = 0x0200 | 5;
    let mat = LITTLE_ENDIAN;
    let doubles = Vec::from_iter([1.0f64, 0.0, 1.0].into_iter().flat_map(f64::to_le_bytes));
    // Bytes, bytes tagged as doubles, and doubles.
    for values in [
        mat.encode_element(2, &[1, 0, 1]),
        mat.encode_element(9, &[1, 0, 1]),
        mat.encode_element(9, &doubles),
    ] {
        let [rows, column_offsets] = [&[0, 1, 0][..], &[0, 1, 3]]
            .map(|indices| mat.encode_element(5, &mat.encode_words(indices)));
        let file = mat.encode_file(&[mat.encode_matrix(
            "s",
            LOGICAL_SPARSE,
            &[2, 2],
            &[rows, column_offsets, values],
        )]);
        let actual = io::read_bytes(&file).unwrap().array;
        assert_eq!((actual.element(), actual.as_bytes()), (ElementType::Bool, &[1, 1, 0, 0][..]));
    }
}

#[test]
fn sparse_int64_matrix_is_exact() {
    let mat = LITTLE_ENDIAN;
    let expected = (1i64 << 53) + 1;
    let [rows, column_offsets] =
        [&[0][..], &[0, 1]].map(|indices| mat.encode_element(5, &mat.encode_words(indices)));
    let values = mat.encode_element(12, &expected.to_le_bytes());
    let file =
        mat.encode_file(&[mat.encode_matrix("s", 5, &[1, 1], &[rows, column_offsets, values])]);
    assert_eq!(io::read_bytes(&file).unwrap().array.as_bytes(), expected.to_ne_bytes());
}

#[test]
fn variable_saved_twice_has_its_last_value() {
    let file = LITTLE_ENDIAN
        .encode_file(&[LITTLE_ENDIAN.encode_scalar("a", 1), LITTLE_ENDIAN.encode_scalar("a", 2)]);
    let expected = Array::from(Tensor::from_fn([1, 1], |_| 2.0));
    assert_eq!(read_variable(&file, "a").unwrap(), expected);
    assert_eq!(io::read_bytes(&file).unwrap().array, expected);
}
