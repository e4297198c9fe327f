//! Tests of the waveform search, and of encoding recordings to events.

use std::f64::consts::TAU;

use tubal::Error;
use tubal::convolutional::Event;
use tubal::io::{Output, StoredModel};
use tubal::prelude::*;

use crate::convolutional::support::{compute_recovery_score, make_smooth_noise};
use crate::support::{assert_close, assert_error};

pub(super) const SUPPORT: usize = 24;
pub(super) const LEN: usize = 12_000;
const PEAK_INDEX: usize = 9;

/// Returns two rank-1 spikes of norm 1 that differ only across channels.
pub(super) fn make_atoms(channel_count: usize) -> Tensor<f64, 3> {
    let mut atoms = Tensor::from_fn([channel_count, 2, SUPPORT], |[channel, atom, time]| {
        let compute_pulse =
            |centre: usize, width: f64| (-(time.abs_diff(centre) as f64 / width).powi(2)).exp();
        let distance = channel as f64 / (channel_count - 1) as f64 - atom as f64;
        (-2.0 * distance.powi(2)).exp()
            * (0.4 * compute_pulse(14, 3.0) - compute_pulse(PEAK_INDEX, 1.5))
    });
    atoms /= atoms.norm() / 2f64.sqrt();
    atoms
}

/// Returns the atom and the start of each occurrence. The two periods make some overlap.
fn list_occurrences() -> Vec<(usize, usize)> {
    let list_starts = |atom: usize| (50 + 90 * atom..LEN - 50).step_by([211, 263][atom]);
    (0..2).flat_map(|atom| list_starts(atom).map(move |start| (atom, start))).collect()
}

/// Returns the occurrences at 20 deviations of white noise.
pub(super) fn make_recording(atoms: &Tensor<f64, 3>) -> Tensor<f64, 3> {
    let mut recording = Tensor::random([atoms.shape()[0], 1, LEN], 3);
    for (atom, start) in list_occurrences() {
        for [channel, time] in tubal::tensor::indices([atoms.shape()[0], SUPPORT]) {
            recording[[channel, 0, start + time]] += 20.0 * atoms[[channel, atom, time]];
        }
    }
    recording
}

pub(super) fn find_events(
    model: &TcscModel<f64, 3>,
    recording: &Tensor<f64, 3>,
) -> Vec<Event<f64>> {
    model.events(&model.encode(recording).unwrap().codes).unwrap()
}

/// Asserts that `events` are the occurrences, with one filter for each atom, apart from up to two
/// errors and the times that are `is_excluded`.
pub(super) fn assert_events_match(events: &[Event<f64>], is_excluded: impl Fn(usize) -> bool) {
    let mut occurrences = list_occurrences();
    occurrences.retain(|&(_, start)| !is_excluded(start + PEAK_INDEX));
    let count_hits = |first_filter: usize| {
        let is_hit = |&&(atom, start): &&(usize, usize)| {
            events.iter().any(|event| {
                event.filter == atom ^ first_filter
                    && event.position.abs_diff(start + PEAK_INDEX) <= 1
            })
        };
        occurrences.iter().filter(is_hit).count()
    };
    let hit_count = count_hits(0).max(count_hits(1));
    let event_count = events.iter().filter(|event| !is_excluded(event.position)).count();
    assert!(
        occurrences.len() + event_count - 2 * hit_count <= 2,
        "{hit_count} of {event_count} events match {} occurrences",
        occurrences.len()
    );
}

#[test]
fn search_finds_each_waveform_from_any_seed_and_leaves_surplus_unused() {
    let atoms = make_atoms(4);
    let recording = make_recording(&atoms);
    for seed in 0..3 {
        let fit = Tcsc::new([4, 5, SUPPORT]).seed(seed).fit(&recording).unwrap();
        assert_eq!(fit.report.stop, Stop::Converged);
        assert_eq!(fit.model.find_unused_filters(), [2, 3, 4]);
        assert!(compute_recovery_score(&atoms, fit.model.filters()) > 0.99);
        assert_events_match(&find_events(&fit.model, &recording), |_| false);
    }
}

#[test]
fn white_and_coloured_noise_give_no_filters_and_no_codes() {
    let true_model = TcscModel::new(make_atoms(4)).unwrap();
    for width in [1, 8] {
        let noise = make_smooth_noise([4, 1, LEN], width, 1).cast::<f64>();
        let model = Tcsc::new([4, 2, SUPPORT]).fit(&noise).unwrap().model;
        assert_eq!(model.find_unused_filters(), [0, 1]);
        assert!(find_events(&model, &noise).is_empty());
        assert!(find_events(&true_model, &noise).len() <= 1);
    }
}

#[test]
fn defaults_resist_units_drift_line_noise_artifacts_and_gaps() {
    let atoms = make_atoms(8);
    let clean = make_recording(&atoms);
    let bursts = Tensor::<f64, 3>::random(clean.shape(), 4);
    let get_unit = |channel: usize| if channel.is_multiple_of(2) { 1e-12 } else { 1e-5 };
    let recording = Tensor::from_fn(clean.shape(), |index @ [channel, _, time]| {
        let drift = 500.0 + 30.0 * (TAU * time as f64 / 2500.0).sin();
        let line_noise = 8.0 * (TAU * 0.0731 * time as f64 + channel as f64).sin();
        let burst = if (3000..4200).contains(&time) { 40.0 * bursts[index] } else { 0.0 };
        let is_missing = (7000..7300).contains(&time) || (channel == 3 && time > 11_000);
        if is_missing {
            f64::NAN
        } else {
            get_unit(channel) * (clean[index] + drift + line_noise + burst)
        }
    });
    let model = Tcsc::new([8, 3, SUPPORT]).rank1().fit(&recording).unwrap().model;
    assert_eq!(model.find_unused_filters(), [2]);
    let events = find_events(&model, &recording);
    assert_events_match(&events, |time| {
        (2970..4230).contains(&time) || (6980..7320).contains(&time)
    });
    assert!(events.iter().all(|event| !(3020..4180).contains(&event.position)));

    // Decoding restores the drift and the line noise, in each channel's unit.
    let decoded = model.decode(&model.encode(&recording).unwrap().codes).unwrap();
    for channel in [0, 1] {
        let error =
            (&decoded - &recording).at(0, channel).unwrap().slice(2, ..2900).unwrap().norm();
        assert!(error / get_unit(channel) < 1.2 * 2900f64.sqrt());
    }
}

#[test]
fn constant_runs_count_as_missing() {
    let clean = make_recording(&make_atoms(4));
    // Saturation, a dropout under an offset, and padding in most of the recording.
    for (run, value) in [(3000..3200, 800.0), (3000..3020, 0.0), (5000..LEN, 300.0)] {
        let recording = Tensor::from_fn(clean.shape(), |index| {
            if run.contains(&index[2]) { value } else { 300.0 + clean[index] }
        });
        let model = Tcsc::new([4, 4, SUPPORT]).fit(&recording).unwrap().model;
        assert_eq!(model.find_unused_filters(), [2, 3], "{run:?}");
        assert_events_match(&find_events(&model, &recording), |time| {
            (run.start - SUPPORT..run.end + SUPPORT).contains(&time)
        });
    }
}

#[test]
fn noise_below_quantization_step_gives_no_events() {
    let noise = Tensor::<f64, 3>::random([4, 1, LEN], 3);
    let spikes = &make_recording(&make_atoms(4)) - &noise;
    for deviation in [0.2_f64, 0.3] {
        let recording = Tensor::from_fn(noise.shape(), |index| {
            0.195 * (0.5 * spikes[index] + deviation * noise[index]).round()
        });
        let model = Tcsc::new([4, 4, SUPPORT]).fit(&recording).unwrap().model;
        assert_eq!(model.find_unused_filters(), [2, 3], "deviation {deviation}");
        assert_events_match(&find_events(&model, &recording), |_| false);
    }
}

#[test]
fn lambda_ignores_artifacts_and_rises_with_noise() {
    let recording = make_recording(&make_atoms(4));
    let learner = Tcsc::new([4, 2, SUPPORT]);
    let model = learner.fit(&recording).unwrap().model;
    let lambda = model.lambda().unwrap();
    let corrupted = Tensor::from_fn(recording.shape(), |index| {
        recording[index] * if index[2] < LEN / 10 { 300.0 } else { 1.0 }
    });
    assert!((learner.fit(&corrupted).unwrap().model.lambda().unwrap() / lambda - 1.0).abs() < 0.15);

    let louder_noise = Tensor::random(recording.shape(), 9) * 3.0;
    let encoded = model.encode(&louder_noise).unwrap();
    assert!(encoded.lambda > 2.5 * lambda && encoded.codes.sparse.non_zeros() <= 2);
}

#[test]
fn scale_check_ignores_outlier_and_rejects_small_signals() {
    let recording = make_recording(&make_atoms(4));
    let learner = Tcsc::new([4, 2, SUPPORT]);
    for learner in [learner.clone(), learner.lambda(8.0).iterations(5)] {
        let model = learner.fit(&recording).unwrap().model;
        let mut with_outlier = recording.clone();
        with_outlier[[0, 0, 100]] = 1e4;
        assert!(model.encode(&with_outlier).unwrap().codes.sparse.non_zeros() > 50);
        assert_error!(
            model.encode(&(&recording * 0.01)),
            Error::InvalidData { name: "signals", .. }
        );
    }
}

#[test]
fn robust_preprocessing_keeps_periodic_events() {
    let pulses = Tensor::from_fn([1, 1, 8000], |[.., time]| if time % 40 < 3 { 20.0 } else { 0.0 });
    let recording = &pulses + Tensor::<f64, 3>::random(pulses.shape(), 0);
    let (cleaned, removed) = Preprocess::Robust.apply(&recording, [1, 1, 32]).unwrap();
    assert!(removed.offset.as_ref().unwrap().norm_max() < 1.0);
    assert_close(&removed.restore(cleaned).unwrap(), &recording);
    assert_error!(
        Preprocess::Robust.apply(&Tensor::<f64, 4>::zeros([1, 1, 9, 9]), [1, 1, 3, 3]),
        Error::InvalidParameter { name: "preprocess", .. }
    );
}

#[test]
fn waveform_cut_by_edge_does_not_wrap_around() {
    let atoms = make_atoms(4);
    let model = Tcsc::new([4, 2, SUPPORT]).fit(&make_recording(&atoms)).unwrap().model;
    let mut recording = Tensor::random([4, 1, 600], 5);
    for [channel, time] in tubal::tensor::indices([4, 12]) {
        recording[[channel, 0, 588 + time]] += 100.0 * atoms[[channel, 0, time]];
    }
    let positions =
        Vec::from_iter(find_events(&model, &recording).iter().map(|event| event.position));
    assert_eq!(positions, [588 + PEAK_INDEX]);
}

#[test]
fn events_merge_shifted_copies_and_keep_distinct_overlaps() {
    let atoms = make_atoms(4);
    // Filter 2 is filter 0, two samples earlier.
    let filters = Tensor::from_fn([4, 3, SUPPORT], |[channel, filter, time]| {
        atoms.get([channel, filter % 2, time + filter / 2 * 2]).copied().unwrap_or(0.0)
    });
    let entries = [([0, 0, 20], 5.0), ([2, 0, 22], 4.0), ([0, 0, 60], 5.0), ([1, 0, 61], 4.0)];
    let codes = SparseTensor::from_entries([3, 1, 100], entries).unwrap().into();
    let events = TcscModel::new(filters).unwrap().events(&codes).unwrap();
    let actual = Vec::from_iter(
        events.iter().map(|event| (event.filter, event.position, event.amplitude.round())),
    );
    assert_eq!(actual, [(0, 29, 9.0), (0, 69, 5.0), (1, 70, 4.0)]);
}

#[test]
fn rank1_filters_factorize_and_projection_keeps_objective_at_any_order() {
    let signals = Tensor::<f64, 4>::random([12, 2, 9, 10], 0);
    let missing =
        Tensor::from_fn(signals.shape(), |[channel, _, y, x]| y == 4 || (channel == 1 && x == 2));
    let learner = Tcsc::new([12, 2, 3, 2]).rank1().zero_mean().lambda(2.0).iterations(5);
    let model = learner.preprocess(Preprocess::None).fit(&signals).unwrap().model;
    let (patterns, waveforms) = model.factorize_filters();
    let products = Tensor::from_fn([12, 2, 3, 2], |[channel, filter, y, x]| {
        patterns[[channel, filter]] * waveforms[[0, filter, y, x]]
    });
    assert_close(&products, model.filters());

    let plain_model = TcscModel::new(model.filters().clone()).unwrap();
    let [actual, expected] = [&model, &plain_model].map(|model| {
        model.coder().lambda(1.0).tolerance(1e-9).missing(&missing).encode(&signals).unwrap()
    });
    assert!(expected.codes.sparse.non_zeros() > 10);
    assert!((actual.report.objective / expected.report.objective - 1.0).abs() < 1e-8);
    assert!((actual.relative_error - expected.relative_error).abs() < 1e-4);
}

#[test]
fn model_file_keeps_calibration_and_warm_start_keeps_filters() {
    let recording = make_recording(&make_atoms(4));
    let learner = Tcsc::new([4, 3, SUPPORT]).rank1();
    let model = learner.fit(&recording).unwrap().model;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.npz");
    StoredModel::from(&model).write(&Output::new(&path).unwrap()).unwrap();
    let loaded: TcscModel<f64, 3> = TcscModel::load(&path).unwrap();
    assert_eq!(loaded, model);
    assert!(
        loaded.rank1() && loaded.boundary() == Boundary::Open && loaded.calibration().is_some()
    );

    for data in [Tensor::random(recording.shape(), 7), recording] {
        let resumed = learner.clone().start(&model).fit(&data).unwrap().model;
        assert!((resumed.filters() - model.filters()).norm() < 0.1);
    }
}
