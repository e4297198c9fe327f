//! Convolutional coding on stored models, compared bit for bit with the typed API.

use std::assert_matches;
use std::sync::Mutex;

use tubal::Error;
use tubal::convolutional::EncodeOptions;
use tubal::dynamic::{
    ChannelMode, EncodeSettings, FilterBank, LearnSettings, Mask, SignalInput, TrainingSet,
    Warning, decode_signals, encode_signals, find_events, inpaint_signals, learn_filters,
};
use tubal::io::{Array, Data, ElementType, SparseArray, StoredCodes, StoredModel};
use tubal::prelude::*;

const FILTER_SHAPE: [usize; 7] = [2, 3, 2, 1, 2, 1, 3];
const SIGNAL_SHAPE: [usize; 7] = [2, 2, 3, 2, 4, 1, 5];

fn make_model<const N: usize>(shape: [usize; N]) -> TcscModel<f32, N> {
    TcscModel::new(Tensor::random(shape, 0)).unwrap().with_preprocess(Preprocess::Contrast)
}

fn make_input<const N: usize>(signals: &Tensor<f32, N>) -> SignalInput {
    Array::from(signals.clone()).into()
}

#[test]
fn encode_and_decode_match_typed_api_at_order_7() {
    let model = make_model(FILTER_SHAPE);
    let stored = StoredModel::from(&model);
    let signals = Tensor::random(SIGNAL_SHAPE, 1);
    let weights = Tensor::from_vec([3, 1, 1, 1, 1, 1, 1], vec![1.0, 2.0, 0.5]).unwrap();
    for solver in [Solver::Descent, Solver::Admm] {
        let coder = model.coder().solver(solver).boundary(Boundary::Open).iterations(3);
        let expected = coder.weights(&weights).groups(&[0], 0.1).encode(&signals).unwrap();
        let mut settings = EncodeSettings::default();
        settings.options.solver_options.solver = solver;
        settings.options.solver_options.boundary = Some(Boundary::Open);
        settings.options.solver_options.iterations = Some(3);
        settings.weights = Some(Array::from(weights.clone()).reshape(&[3]).unwrap());
        settings.group_axes = vec![0];
        settings.group_lambda = Some(0.1);
        let actual = encode_signals(&stored, make_input(&signals), &settings, None).unwrap();
        assert!(actual.codes.sparse().non_zeros() > 0);
        assert_eq!(actual.report, expected.report);
        assert_eq!(actual.warnings, [Warning::NotConverged { iterations: 3 }]);
        assert_eq!(actual.codes.clone().into_codes().unwrap(), expected.codes);
        let decoded = decode_signals(&stored, actual.codes, None, None).unwrap();
        assert_eq!(decoded.data.array, model.decode(&expected.codes).unwrap().into());
        assert_eq!(decoded.warnings, []);
    }
}

#[test]
fn inpainting_fills_nan_and_masked_samples_as_typed_api_does() {
    let model = make_model(FILTER_SHAPE);
    let mut signals = Tensor::random(SIGNAL_SHAPE, 1);
    signals[[0; 7]] = f32::NAN;
    let missing = Tensor::from_fn(SIGNAL_SHAPE, |index| index[6] == 2 || index == [0; 7]);
    let (expected, _) = model.coder().iterations(5).missing(&missing).inpaint(&signals).unwrap();

    let mask = Tensor::from_fn([1, 1, 1, 1, 1, 1, 5], |index| f32::from(index[6] == 2));
    let input = SignalInput::Signals { values: signals.into(), missing: Some(mask.into()) };
    let mut settings = EncodeSettings::default();
    settings.options.solver_options.iterations = Some(5);
    let (actual, encoded) = inpaint_signals(&(&model).into(), input, &settings, None).unwrap();
    assert_eq!(encoded.missing_count, Some(missing.len() / 5 + 1));
    assert_eq!(actual.array, expected.into());
}

#[test]
fn learning_and_warm_starts_match_typed_api_at_order_7() {
    let batches = [1, 2].map(|seed| Tensor::<f32, 7>::random(SIGNAL_SHAPE, seed));
    let mut training_set = TrainingSet::default();
    training_set.push("first", make_input(&batches[0])).unwrap();
    let second = make_input(&batches[1]);
    training_set.push_lazy("second", [2, 2], ElementType::F32, false, move || Ok(second.clone()));
    for solver in [Solver::Descent, Solver::Admm] {
        let learner = Tcsc::new(FILTER_SHAPE).and_filters([2, 1, 1, 1, 2, 1, 2]);
        let learner = learner.solver(solver).iterations(2);
        let expected = learner.fit(&batches).unwrap();
        let mut settings = LearnSettings::default();
        settings.filters = vec![
            FilterBank { count: 3, support: FILTER_SHAPE[2..].to_vec() },
            FilterBank { count: 1, support: vec![1, 1, 2, 1, 2] },
        ];
        settings.options.solver_options.solver = solver;
        settings.options.solver_options.iterations = Some(2);
        let checkpoints = Mutex::new(Vec::new());
        let save_model = |model| {
            checkpoints.lock().unwrap().push(model);
            Ok(())
        };
        let actual = learn_filters(&training_set, &settings, None, Some(&save_model)).unwrap();
        assert_eq!(actual.model, (&expected.model).into());
        assert_eq!(actual.model.mosaic().unwrap(), expected.model.mosaic());
        assert_eq!(actual.objectives[1..], [expected.report.objective]);
        assert_eq!(checkpoints.into_inner().unwrap().len(), 2);

        settings.start = Some(actual.model);
        let expected = learner.start(&expected.model).fit(&batches).unwrap();
        let actual = learn_filters(&training_set, &settings, None, None).unwrap();
        assert_eq!(actual.model, (&expected.model).into());
    }
}

#[test]
fn models_and_codes_are_rebuilt_from_their_parts() {
    let model = make_model([2, 3, 5]).with_lambda(0.5).unwrap();
    let stored = StoredModel::from(&model);
    assert_eq!(StoredModel::new(stored.filters().clone(), stored.settings()).unwrap(), stored);
    let split = model.split_channels().unwrap();
    assert_eq!(stored.regroup_channels(ChannelMode::Split).unwrap(), (&split).into());

    let coder = split.coder().boundary(Boundary::Open);
    let typed_codes = coder.encode(&Tensor::random([2, 2, 40], 1)).unwrap().codes;
    let codes = StoredCodes::from(typed_codes.clone());
    let sparse = codes.sparse();
    let rebuild =
        |shape| SparseArray::new(shape, sparse.coordinates().to_vec(), sparse.values().clone());
    let rebuilt = StoredCodes::new(rebuild(sparse.shape()).unwrap(), codes.boundary())
        .with_removed(codes.offset().cloned(), codes.gain().cloned())
        .with_fingerprint(codes.fingerprint());
    assert_eq!(rebuilt, codes);
    assert_matches!(rebuild(&[6, 1, 44]), Err(Error::InvalidData { name: "coordinates", .. }));

    let events = find_events(&stored, &rebuilt, Some(ChannelMode::Split)).unwrap();
    let expected = split.events(&typed_codes).unwrap();
    assert!(!events.is_empty());
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| (event.signal, event.filter))),
        Vec::from_iter(expected.iter().map(|event| (event.signal, event.filter)))
    );
}

#[test]
fn errors_report_the_shapes_and_indices_of_the_input() {
    let stored = StoredModel::from(&make_model([2, 3, 5]));
    let settings = EncodeSettings::default();
    let mut samples = Tensor::<f32, 2>::random([30, 2], 1);
    samples[[7, 1]] = f32::INFINITY;
    let data = Data::from(samples).with_axes("tc").unwrap();
    let mask = Mask::new(Tensor::from_fn([30], |[time]| f32::from(time == 3)).into()).unwrap();
    for missing in [None, Some(mask)] {
        let input = SignalInput::Data { data: data.clone(), missing };
        let result = encode_signals(&stored, input, &settings, None);
        assert_matches!(result, Err(Error::NotFinite { index, .. }) if index == [7, 1]);
    }
    let result = encode_signals(&stored, make_input(&Tensor::zeros([2, 9])), &settings, None);
    assert_matches!(result, Err(Error::ShapeMismatch { other_shape, .. }) if other_shape == [2, 9]);
    let result = StoredModel::new(Tensor::<f32, 1>::zeros([4]).into(), stored.settings());
    assert_matches!(result, Err(Error::InvalidShape { name: "filters", .. }));
    let result = learn_filters(&TrainingSet::default(), &LearnSettings::default(), None, None);
    assert_matches!(result, Err(Error::InvalidParameter { name: "filters", .. }));
}

#[test]
fn lambda_is_the_initial_guess_in_either_order_of_setters() {
    let model = make_model([1, 4, 6]);
    let signals = Tensor::random([1, 1, 300], 1);
    let first = model.coder().lambda(3.0).sparsity(0.95).encode(&signals).unwrap();
    let second = model.coder().sparsity(0.95).lambda(3.0).encode(&signals).unwrap();
    assert!(second.codes.sparse.sparsity() >= 0.95 && second.lambda != 3.0);
    assert_eq!((first.lambda, first.codes), (second.lambda, second.codes));
    let path = model.coder().sparsity(0.95).path(&signals, &[2.0, 1.0]).unwrap();
    assert_eq!([path[0].lambda, path[1].lambda], [2.0, 1.0]);

    let mut options = EncodeOptions::default();
    options.sparsity = Some(0.95);
    options.error = Some(0.5);
    let result = model.coder().options(options).encode(&signals);
    assert_matches!(result, Err(Error::InvalidParameter { name: "error", .. }));
}

#[test]
fn non_negativity_of_a_model_can_be_switched_off() {
    let model = make_model([1, 4, 6]).with_lambda(0.2).unwrap().with_non_negative(true);
    let signals = Tensor::random([1, 1, 300], 1);
    for (coder, expected) in [(model.coder(), false), (model.coder().allow_negative(), true)] {
        let codes = coder.encode(&signals).unwrap().codes.sparse;
        assert_eq!(codes.values().iter().any(|&value| value < 0.0), expected);
    }
    let learner = Tcsc::new([1, 4, 6]).iterations(1).allow_negative().start(&model);
    assert!(!learner.fit(&signals).unwrap().model.non_negative());
}

#[test]
fn decode_warns_of_a_missing_offset_only_if_preprocessing_removes_one() {
    for (support, expected) in [(1, vec![]), (3, vec![Warning::MissingPreprocessing])] {
        let model = StoredModel::from(&make_model([1, 2, support]));
        let sparse = SparseTensor::from_entries([2, 1, 9], [([0, 0, 4], 1.0_f32)]).unwrap();
        let codes = StoredCodes::new((&sparse).into(), Boundary::Circular);
        assert_eq!(decode_signals(&model, codes, None, None).unwrap().warnings, expected);
    }
}
