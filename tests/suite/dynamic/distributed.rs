//! The steps of learning across processes, compared with their definitions and with one process.

use std::assert_matches;

use tubal::Error;
use tubal::dynamic::distributed::{
    FilterStatistics, LearningState, LocalCodes, refine_codes, update_filters,
};
use tubal::dynamic::{LearnSettings, TrainingSet};
use tubal::io::{Array, StoredModel};
use tubal::prelude::*;

const LAMBDA: f64 = 1.0;

fn make_training_set(signals: &[Tensor<f64, 4>]) -> TrainingSet {
    let mut training_set = TrainingSet::default();
    for batch in signals {
        training_set.push("signals", Array::from(batch.clone()).into()).unwrap();
    }
    training_set
}

fn make_settings(model: &TcscModel<f64, 4>) -> LearnSettings {
    let mut settings = LearnSettings::default();
    settings.start = Some(StoredModel::from(model));
    settings.options.solver_options.iterations = Some(100);
    settings
}

fn train_briefly(signals: &Tensor<f64, 4>) -> TcscModel<f64, 4> {
    let learner = Tcsc::new([2, 3, 3, 2]).lambda(LAMBDA).preprocess(Preprocess::None);
    learner.iterations(1).fit(signals).unwrap().model
}

#[test]
fn statistics_of_parts_sum_to_those_of_the_whole() {
    let parts = [Tensor::random([2, 1, 12, 10], 0), Tensor::random([2, 2, 12, 10], 1) * 8.0];
    let settings = make_settings(&train_briefly(&parts[0]));
    let compute_statistics = |state: &LearningState, signals| {
        let codes = &mut LocalCodes::default();
        refine_codes(&settings, state, &make_training_set(signals), codes).unwrap()
    };
    let mut state = LearningState::default();
    let initial_statistics = compute_statistics(&state, &parts);
    update_filters(&settings, &mut state, &initial_statistics, 0).unwrap();
    let [whole, first, second] = [&parts[..], &parts[..1], &parts[1..]].map(|signals| {
        let FilterStatistics { objective, curvature, energies, negative_gradient, .. } =
            compute_statistics(&state, signals);
        [vec![objective, curvature], energies, negative_gradient].concat()
    });
    for ((expected, first), second) in whole.into_iter().zip(first).zip(second) {
        assert!((first + second - expected).abs() < 1e-9 * expected.abs());
    }
}

#[test]
fn iterations_reach_the_objective_of_one_process() {
    let signals = [Tensor::random([2, 2, 14, 11], 2)];
    let start = train_briefly(&signals[0]);
    let settings = make_settings(&start);
    let training_set = make_training_set(&signals);
    let mut state = LearningState::default();
    let mut codes = LocalCodes::default();
    loop {
        let statistics = refine_codes(&settings, &state, &training_set, &mut codes).unwrap();
        if update_filters(&settings, &mut state, &statistics, 0).unwrap().is_some() {
            break;
        }
    }
    let compute_objective = |filters| {
        let model = TcscModel::new(filters).unwrap();
        model.coder().lambda(LAMBDA).encode(&signals[0]).unwrap().report.objective
    };
    let expected = tubal::dynamic::learn_filters(&training_set, &settings, None, None).unwrap();
    let expected = compute_objective(expected.model.filters().clone().into_tensor().unwrap());
    let actual = compute_objective(Tensor::from_vec([2, 3, 3, 2], state.filters).unwrap());
    assert!(actual < 1.01 * expected, "{actual} and {expected}");
    assert!(compute_objective(start.filters().clone()) > 1.01 * expected);
}

#[test]
fn update_rejects_state_and_statistics_of_other_filters() {
    let settings = make_settings(&train_briefly(&Tensor::random([2, 1, 12, 10], 0)));
    let statistics = FilterStatistics::default();
    let mut state = LearningState { filters: vec![1.0], ..LearningState::default() };
    let result = update_filters(&settings, &mut state, &statistics, 0);
    assert_matches!(result, Err(Error::InvalidData { name: "state", .. }));
    let result = update_filters(&settings, &mut LearningState::default(), &statistics, 0);
    assert_matches!(result, Err(Error::InvalidData { name: "statistics", .. }));
}
