//! Model and code files. The fixtures in `tests/files` have the format version in their names, and every later
//! release must read them: add fixtures for a new format version, and never rewrite these.

use proptest::prelude::*;
use tempfile::tempdir;
use tubal::io::{Array, Members, Output, StoredCodes, StoredDictionary, StoredModel};
use tubal::prelude::*;
use tubal::{Error, FileError};

use super::assert_file_error;
use crate::support::{assert_error, assert_within, check_property};

fn write_npz_bytes(write: impl FnOnce(&Output) -> tubal::Result<()>) -> Vec<u8> {
    let directory = tempdir().unwrap();
    write(&Output::new(directory.path().join("a.npz")).unwrap()).unwrap();
    std::fs::read(directory.path().join("a.npz")).unwrap()
}

#[test]
fn model_metadata_round_trips() {
    let preprocess_modes = [Preprocess::None, Preprocess::HighPass, Preprocess::Contrast];
    let make_optional_number = || prop::option::of((-40.0..40.0).prop_map(f64::exp2));
    let cases = (
        prop::array::uniform4(1..4usize),
        0..3usize,
        make_optional_number(),
        make_optional_number(),
    );
    check_property(32, cases, &|(shape, mode_index, lambda, peak)| {
        let model = TcscModel::new(Tensor::<f32, 4>::random(shape, 0)).unwrap();
        let model = model.with_preprocess(preprocess_modes[mode_index]);
        let model = lambda.into_iter().try_fold(model, TcscModel::with_lambda).unwrap();
        let model = peak.into_iter().try_fold(model, TcscModel::with_peak).unwrap();
        let model = model.with_non_negative(shape[0] == 2).with_ridge(mode_index as f64).unwrap();
        let bytes = write_npz_bytes(|output| StoredModel::from(&model).write(output));
        assert_eq!(StoredModel::from_bytes(&bytes).unwrap().into_model().unwrap(), model);
    });
}

#[test]
fn save_and_load_round_trip() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("saved.npz");
    let signal = Tensor::<f64, 3>::random([2, 3, 40], 1);

    let model = Tcsc::new([2, 4, 5]).iterations(2).fit(&signal).unwrap().model;
    assert_error!(
        model.save(path.with_extension("mat")),
        Error::File { path, source: FileError::InvalidOutput { reason } }
            if path.ends_with("saved.mat") && reason.contains("needs a .npz")
    );
    model.save(&path).unwrap();
    assert_eq!(TcscModel::load(&path).unwrap(), model);
    assert_error!(
        TcscModel::<f64, 4>::load(&path),
        Error::File { path, source: FileError::Content(error) }
            if path.ends_with("saved.npz")
                && matches!(&**error, Error::InvalidShape { shape, .. } if shape == &[2, 4, 5])
    );

    let codes = model.encode(&signal).unwrap().codes;
    codes.save(&path).unwrap();
    assert_eq!(tubal::convolutional::Codes::load(&path).unwrap(), codes);

    let dictionary = Odct::new([(3, 4), (2, 3)]).model::<f64>().unwrap();
    dictionary.save(&path).unwrap();
    assert_within(PatchModel::load(&path).unwrap().matrix(), dictionary.matrix(), 1e-12);

    let compressed = Compression::to_error(0.3).run(signal.under(&Dct)).unwrap();
    compressed.save(&path).unwrap();
    let stored = tubal::io::StoredCompressed::read(&path).unwrap().decompress::<f64>().unwrap();
    assert_eq!(stored.into_tensor().unwrap(), compressed.decompress().unwrap());

    tubal::io::write(&path, signal.clone()).unwrap();
    let data = tubal::io::read(&path).unwrap();
    assert_error!(
        data.clone().with_axes("tc"),
        Error::InvalidShape { shape, requirement, .. }
            if shape == &[2, 3, 40] && requirement.contains("tc")
    );
    let signals = data.with_axes("nct").unwrap().into_signal_tensor::<f64, 3>().unwrap();
    assert_eq!(signals, signal.permute([1, 0, 2]).unwrap());
}

#[test]
fn newer_version_or_wrong_kind_is_rejected() {
    let make_header = |version: f64, kind| {
        let members = Members::default().array("format_version", Array::from(version));
        write_npz_bytes(|output| output.write_members(&members.text("kind", kind)))
    };

    assert_file_error!(
        StoredModel::from_bytes(&make_header(5.0, "tcsc")),
        FileError::UnsupportedVersion { version: 5, max_version: 4 }
    );
    assert_file_error!(
        StoredCodes::from_bytes(&make_header(3.0, "tcsc-codes")),
        FileError::UnsupportedVersion { version: 3, max_version: 2 }
    );
    assert_file_error!(
        StoredDictionary::from_bytes(&make_header(2.0, "patch-dictionary")),
        FileError::UnsupportedVersion { version: 2, max_version: 1 }
    );
    assert_file_error!(
        StoredModel::from_bytes(&make_header(1.0, "tcsc-codes")),
        FileError::KindMismatch { actual, .. } if actual == "tcsc-codes"
    );
    assert_file_error!(
        StoredModel::from_bytes(&make_header(1.0, "tcsc")),
        FileError::MissingMember { name, .. } if name == "preprocess"
    );
}

#[test]
fn version_1_model_and_codes_reconstruct_their_signal() {
    let model = StoredModel::from_bytes(include_bytes!("../../files/model-1.npz")).unwrap();
    let model = model.into_model::<f64, 3>().unwrap();
    assert_eq!((model.filters().shape(), model.lambda()), ([2, 3, 5], Some(0.01)));
    assert_eq!((model.preprocess(), model.peak()), (Preprocess::Contrast, Some(10.0)));
    assert_eq!((model.ridge(), model.non_negative()), (0.5, true));

    let codes = StoredCodes::from_bytes(include_bytes!("../../files/codes-1.npz")).unwrap();
    assert_eq!(codes.form.clone().unwrap().axes.unwrap().as_str(), "ct");
    let signal = Tensor::from_fn([2, 1, 24], |[c, _, t]| ((c + 2) * t * t % 11) as f64);
    assert_within(&model.decode(&codes.into_codes().unwrap()).unwrap(), &signal, 0.02);
}

#[test]
fn complex_model_and_codes_reconstruct_their_signal() {
    let model = StoredModel::from_bytes(include_bytes!("../../files/model-4.npz")).unwrap();
    assert_eq!(model.settings().huber_threshold, Some(0.5));
    let model = model.into_model::<Complex<f64>, 3>().unwrap();
    assert_eq!(model.loss(), tubal::convolutional::LossKind::Huber);

    let codes = StoredCodes::from_bytes(include_bytes!("../../files/codes-2.npz")).unwrap();
    let signal = Tensor::from_fn([2, 1, 24], |[c, _, t]| {
        Complex::from_polar(1.0, ((c + 1) * t * t) as f64 / 4.0)
    });
    assert_within(&model.decode(&codes.into_codes().unwrap()).unwrap(), &signal, 0.02);
}

#[test]
fn version_1_patch_model_is_read() {
    let stored = StoredDictionary::from_bytes(include_bytes!("../../files/patches-1.npz")).unwrap();
    assert!(stored.is_structured() && stored.patch() == [2, 3]);
    let matrix = stored.matrix().clone().into_tensor::<f64, 2>().unwrap();
    assert_within(stored.into_model::<f64>().unwrap().matrix(), &matrix, 1e-12);
}

#[test]
fn saved_codes_identify_their_filters_in_either_precision() {
    let model = TcscModel::new(Tensor::<f64, 3>::random([2, 3, 5], 0)).unwrap();
    let codes = model.encode(&Tensor::random([2, 1, 40], 1)).unwrap().codes;
    let expected = model.decode(&codes).unwrap();
    let bytes = write_npz_bytes(|output| StoredCodes::from(codes).write(output));
    let codes = StoredCodes::from_bytes(&bytes).unwrap().into_codes::<f32, 3>().unwrap();

    let rounded_model = StoredModel::from(&model).into_model::<f32, 3>().unwrap();
    assert_within(&rounded_model.decode(&codes).unwrap().cast(), &expected, 1e-5);
    let other_model = TcscModel::new(Tensor::random([2, 3, 5], 2)).unwrap();
    assert_error!(
        other_model.decode(&codes),
        Error::InvalidData { name: "codes", reason } if reason.contains("other filters")
    );
}

#[test]
fn codes_without_a_fingerprint_are_verified_by_checksum() {
    fn make_model<T: Real>(seed: u64) -> StoredModel {
        (&TcscModel::new(Tensor::<f32, 3>::random([1, 2, 3], seed).cast::<T>()).unwrap()).into()
    }
    let sparse = SparseTensor::from_entries([2, 1, 8], [([0, 0, 1], 1.0f64)]).unwrap();
    let mut codes = StoredCodes::from(tubal::convolutional::Codes::from(sparse));
    for checksum in [make_model::<f32>(0).checksum(), make_model::<f64>(0).checksum()] {
        codes.checksum = Some(checksum);
        assert!(codes.verify_checksum(&make_model::<f32>(0)).unwrap());
        assert!(codes.verify_checksum(&make_model::<f64>(0)).unwrap());
        assert!(!codes.verify_checksum(&make_model::<f32>(1)).unwrap());
        assert_error!(
            codes.verify_checksum(&make_model::<f64>(1)),
            Error::InvalidData { name: "codes", reason } if reason.contains("other filters")
        );
    }
}
