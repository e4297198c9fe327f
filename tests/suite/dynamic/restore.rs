//! Restoration of dynamic arrays, compared bit for bit with the typed API.

use std::ops::ControlFlow;

use tubal::Error;
use tubal::dynamic::CompletionMethod::LowRank;
use tubal::dynamic::{self, LowRankOptions, SignalOptions, SparseFormat, Warning};
use tubal::io::{self, Array, Data, ElementType, Output, StoredDictionary};
use tubal::prelude::*;
use tubal::restore::{CompletionOptions, DenoiseOptions, RobustPcaOptions};
use tubal::solver::Step;

use crate::support::assert_error;

const ORDER_7_SHAPE: [usize; 7] = [6, 5, 2, 1, 2, 3, 2];

fn make_signal_options(channel_axis: isize) -> SignalOptions {
    let mut options = SignalOptions::default();
    options.channel_axis = Some(channel_axis);
    options
}

#[test]
fn denoise_matches_typed_result_at_order_7() {
    let signals = Tensor::<f32, 8>::random([3, 1, 20, 1, 1, 24, 1, 1], 0);
    let move_channel_axis = |signals: &Tensor<f32, 8>| {
        let permuted = signals.permute([1, 2, 3, 4, 5, 0, 6, 7]).unwrap().to_tensor();
        Data::from(permuted.reshape([20, 1, 1, 24, 3, 1, 1]).unwrap())
    };
    let mut solver_options = DenoiseOptions::default();
    solver_options.training_patches = Some(50);
    solver_options.method = "ksvd".parse().unwrap();
    let expected = Denoise::from(solver_options.clone()).run(&signals).unwrap();
    let data = move_channel_axis(&signals);
    let options = make_signal_options(-3);

    let actual = dynamic::denoise(data.clone(), None, &solver_options, &options, None).unwrap();
    assert_eq!(actual.data, move_channel_axis(&expected.signals));
    assert_eq!(actual.sigma, expected.noise.batched_adjoint());
    assert_eq!(actual.model, StoredDictionary::from(&expected.model));
    assert_eq!(actual.model.mosaic().unwrap(), expected.model.mosaic());
    assert_eq!(dynamic::estimate_sigma(data.clone(), &options).unwrap(), actual.sigma);

    let with_model =
        dynamic::denoise(data, Some(actual.model), &Default::default(), &options, None);
    assert_eq!(with_model.unwrap().data, actual.data);
}

#[test]
fn denoise_errors_use_input_axes() {
    let image = Data::from(Tensor::<f32, 3>::random([9, 8, 3], 0));
    let estimate = |data, axis| dynamic::estimate_sigma(data, &make_signal_options(axis));
    for axis in [3, -4] {
        assert_error!(
            estimate(image.clone(), axis),
            Error::InvalidParameter { name: "channel_axis", .. }
        );
    }
    assert_error!(
        estimate(image.with_axes("yxc").unwrap(), 2),
        Error::InvalidParameter { name: "channel_axis", .. }
    );
    for input_shape in [[0, 3], [2, 3]] {
        assert_error!(
            estimate(Tensor::<f32, 2>::random(input_shape, 0).into(), 1),
            Error::InvalidShape { shape, .. } if shape == &input_shape
        );
    }
}

#[test]
fn robust_pca_matches_typed_result_at_order_7() {
    let tensor = Tensor::<f64, 7>::random(ORDER_7_SHAPE, 0);
    let mut solver_options = RobustPcaOptions::default();
    solver_options.iterations = Some(5);
    let expected = RobustPca::new().iterations(5).run(tensor.under(&Dct)).unwrap();
    let mut options = LowRankOptions::default();
    options.transform = Some("dct".parse().unwrap());
    let separate = |format| {
        dynamic::robust_pca(tensor.clone().into(), None, &solver_options, &options, format, None)
            .unwrap()
    };

    let actual = separate(SparseFormat::Signed);
    assert_eq!(actual.low_rank, expected.low_rank.into());
    assert_eq!(actual.sparse, Some(expected.sparse.clone().into()));
    assert_eq!(actual.warnings, [Warning::NotConverged { iterations: 5 }]);
    let actual = separate(SparseFormat::Magnitudes);
    assert_eq!(actual.sparse, Some(expected.sparse.map(f64::abs).into()));
    assert_eq!(actual.max_magnitude, Some(expected.sparse.norm_max()));
    assert_eq!(separate(SparseFormat::Omitted).sparse, None);
}

#[test]
fn defaults_for_8_bit_video_set_window_and_tolerance() {
    let frames = Tensor::<f32, 2>::random([70, 12], 0).map(|value| (100.0 + 9.0 * value).round());
    let expected =
        RobustPca::new().window(64).tolerance(1e-4).run(&frames.batched_adjoint()).unwrap();
    let video = Array::from(frames).cast(ElementType::U8).unwrap().reshape(&[70, 3, 4]).unwrap();
    let video = Data::from(video).with_axes("tyx").unwrap();
    let format = SparseFormat::Omitted;
    let actual =
        dynamic::robust_pca(video, None, &Default::default(), &Default::default(), format, None);
    assert_eq!(actual.unwrap().report, expected.report);
}

#[test]
fn complete_skips_channel_axis_at_order_7() {
    let tensor = Tensor::<f32, 7>::random(ORDER_7_SHAPE, 0);
    let mask = Tensor::from_fn([6, 5, 1, 1, 1, 1, 1], |[y, x, ..]| y == x);
    let expected = Completion::new().missing(&mask).run(&tensor).unwrap();
    let move_channel_axis = |tensor: &Tensor<f32, 7>| {
        Data::from(tensor.permute([2, 0, 1, 3, 4, 5, 6]).unwrap().to_tensor())
    };
    let mask = Data::from(mask.map(f32::from).reshape([6, 5, 1, 1, 1, 1]).unwrap());
    let mut options = LowRankOptions::default();
    options.channel_axis = Some(0);
    let data = move_channel_axis(&tensor);
    let actual =
        dynamic::complete(data, Some(mask), LowRank, &CompletionOptions::default(), &options, None)
            .unwrap();
    assert_eq!(actual.data, move_channel_axis(&expected.tensor));
    assert_eq!(actual.missing, expected.missing);
}

#[test]
fn observer_cancels_completion() {
    let data = Tensor::<f32, 7>::random(ORDER_7_SHAPE, 0).into();
    let cancel = |_: Step| ControlFlow::Break(());
    let completed = dynamic::complete(
        data,
        None,
        LowRank,
        &Default::default(),
        &Default::default(),
        Some(&cancel),
    )
    .unwrap();
    assert_eq!(completed.report.unwrap().stop, Stop::Cancelled);
    assert_eq!(completed.warnings, [Warning::NothingMissing]);
}

#[test]
fn compress_matches_typed_result_and_counts_headers() {
    let tensor = Tensor::<f64, 7>::random(ORDER_7_SHAPE, 0);
    let compress = |target| io::compress(tensor.clone().into(), &target, &Default::default());
    let expected = Compression::to_error(0.2).run_auto(&tensor).unwrap().decompress().unwrap();
    let actual = compress(Compression::to_error(0.2)).unwrap();
    assert_eq!(dynamic::decompress(actual.stored, None).unwrap(), expected.into());

    let mut target = Compression::default();
    assert_error!(compress(target), Error::InvalidParameter { name: "error", .. });
    target.ratio = Some(1.1);
    let compressed = compress(target).unwrap();
    assert!((1.1..1.2).contains(&compressed.ratio), "{}", compressed.ratio);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("compressed.npz");
    compressed.stored.write(&Output::new(&path).unwrap()).unwrap();
    assert_eq!(path.metadata().unwrap().len(), compressed.file_bytes as u64);
    assert_error!(
        compress(Compression::to_bytes(100)),
        Error::InvalidParameter { name: "bytes", .. }
    );
    target.ratio = Some(1e6);
    assert_error!(compress(target), Error::InvalidParameter { name: "ratio", .. });
}
