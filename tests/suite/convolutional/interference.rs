//! Tests of events in recordings with stimuli, varying waveforms, and noise that is not uniform.

use tubal::convolutional::Event;
use tubal::io::{Output, StoredModel};
use tubal::prelude::*;
use tubal::tensor::indices;

use super::recordings::{
    LEN, SUPPORT, assert_events_match, find_events, make_atoms, make_recording,
};
use crate::convolutional::support::{compute_recovery_score, make_smooth_noise};

fn compute_pulse(time: f64, centre: f64, width: f64) -> f64 {
    (-((time - centre) / width).powi(2)).exp()
}

/// Learns with 4 filters, asserts that only the two atoms are found, and returns the model.
fn fit_two_atoms(recording: &Tensor<f64, 3>) -> TcscModel<f64, 3> {
    let model = Tcsc::new([recording.shape()[0], 4, SUPPORT]).fit(recording).unwrap().model;
    assert_eq!(model.find_unused_filters(), [2, 3]);
    model
}

/// Returns one channel of unit noise with `compute_waveform` of the time since each of `onsets`.
fn make_train(onsets: &[f64], compute_waveform: impl Fn(f64) -> f64) -> Tensor<f64, 3> {
    let mut recording = Tensor::random([1, 1, LEN], 1);
    for &onset in onsets {
        for time in onset as usize - 60..onset as usize + 120 {
            recording[[0, 0, time]] += compute_waveform(time as f64 - onset);
        }
    }
    recording
}

/// Returns irregular times at least 170 apart, which are not whole numbers.
fn list_onsets() -> Vec<f64> {
    (0..55)
        .map(|index| 100.0 + 210.0 * f64::from(index) + f64::from(index * index) * 6.18 % 40.0)
        .collect()
}

fn assert_one_event_each(events: &[Event<f64>], onsets: &[f64]) {
    assert_eq!(events.len(), onsets.len());
    for (event, onset) in events.iter().zip(onsets) {
        assert!((event.position as f64 - onset).abs() < 6.0, "{event:?} for {onset}");
    }
}

#[test]
fn large_recurring_artifact_does_not_suppress_weak_waveforms() {
    let mut recording = make_recording(&make_atoms(4));
    let centres = [1000_usize, 4100, 6000, 9100, 11_000];
    for centre in centres {
        for [channel, time] in indices([4, SUPPORT]) {
            let phase = (time as f64 - 12.0) / 4.0;
            recording[[channel, 0, centre - 12 + time]] +=
                2000.0 * compute_pulse(phase, 0.0, 1.0) * (3.0 * phase).cos();
        }
    }
    let model = Tcsc::new([4, 4, SUPPORT]).fit(&recording).unwrap().model;
    assert_eq!(model.find_unused_filters(), [3]);
    // Filter 0 has the largest gain, so it is the artifact.
    let mut events = find_events(&model, &recording);
    let artifacts = events.extract_if(.., |event| event.filter == 0);
    assert_eq!(Vec::from_iter(artifacts.map(|event| event.position)), centres);
    events.iter_mut().for_each(|event| event.filter -= 1);
    assert_events_match(&events, |time| {
        centres.iter().any(|centre| centre.abs_diff(time) < SUPPORT)
    });
}

#[test]
fn response_to_stimulus_keeps_its_own_events() {
    let onsets = list_onsets();
    let recording = make_train(&onsets, |time| {
        2000.0 * compute_pulse(time, 0.0, 4.0)
            + 10.0 * compute_pulse(time, 50.0, 4.0) * (1.5 * (time - 50.0)).cos()
    });
    let model = Tcsc::new([1, 4, SUPPORT]).fit(&recording).unwrap().model;
    let expected = Vec::from_iter(onsets.iter().flat_map(|&onset| [onset, onset + 50.0]));
    assert_one_event_each(&find_events(&model, &recording), &expected);
}

#[test]
fn sub_sample_jitter_gives_one_event_each() {
    let onsets = list_onsets();
    // Near the Nyquist frequency, the two phases of the sampling may get a filter each.
    for (frequency, min_unused_count) in [(1.2, 3), (2.2, 2), (2.8, 1)] {
        let recording = make_train(&onsets, |time| {
            500.0 * compute_pulse(time, 0.0, 4.0) * (frequency * time).cos()
        });
        let model = Tcsc::new([1, 4, SUPPORT]).fit(&recording).unwrap().model;
        assert!(model.find_unused_filters().len() >= min_unused_count);
        assert_one_event_each(&find_events(&model, &recording), &onsets);
    }
}

#[test]
fn ringing_beyond_support_gives_one_event_each() {
    let onsets = list_onsets();
    let recording = make_train(&onsets, |time| {
        if time > 0.0 { 60.0 * (-time / 14.0).exp() * (1.1 * time).sin() } else { 0.0 }
    });
    let model = Tcsc::new([1, 4, SUPPORT]).fit(&recording).unwrap().model;
    assert_one_event_each(&find_events(&model, &recording), &onsets);
}

#[test]
fn heartbeat_beyond_support_gives_one_event_also_in_single_trial() {
    let onsets = list_onsets();
    let recording = make_train(&onsets, |time| {
        let complex = compute_pulse(time, 0.0, 2.0) - 0.3 * compute_pulse(time, 4.0, 2.0);
        let wave = compute_pulse(time, 45.0, 4.0) * (1.2 * (time - 45.0)).sin();
        100.0 * complex + 20.0 * wave
    });
    let model = Tcsc::new([1, 4, SUPPORT]).fit(&recording).unwrap().model;
    assert!(model.calibration().unwrap().companion_radii[1] > 45.0);
    assert_one_event_each(&find_events(&model, &recording), &onsets);
    let trial = Tensor::from_fn([1, 1, 200], |index| recording[index]);
    assert_one_event_each(&find_events(&model, &trial), &onsets[..1]);
}

#[test]
fn common_noise_is_whitened_and_stored() {
    // With 16 channels, encoding also projects them.
    for channel_count in [6, 16] {
        let mut atoms = make_atoms(channel_count);
        let shape = atoms.shape();
        indices(shape).filter(|index| index[0] % 2 == 1).for_each(|index| atoms[index] *= -1.0);
        let clean = make_recording(&atoms);
        let common = Tensor::<f64, 3>::random([1, 1, LEN], 8);
        let recording = Tensor::from_fn(clean.shape(), |index @ [channel, _, time]| {
            let is_missing = channel == 2 && (2000..3000).contains(&time);
            let gain = (20.0 + 0.3 * channel as f64) / (channel_count as f64).sqrt();
            if is_missing { f64::NAN } else { clean[index] + gain * common[[0, 0, time]] }
        });
        let model = fit_two_atoms(&recording);
        assert!(compute_recovery_score(&atoms, model.filters()) > 0.9);
        assert_events_match(&find_events(&model, &recording), |_| false);

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("model.npz");
        StoredModel::from(&model).write(&Output::new(&path).unwrap()).unwrap();
        assert_eq!(TcscModel::load(&path).unwrap(), model);
    }
}

#[test]
fn rising_noise_gives_no_false_events_and_loses_none() {
    let noise = Tensor::<f64, 3>::random([4, 1, LEN], 3);
    let spikes = &make_recording(&make_atoms(4)) - &noise;
    let ramp = |time: usize| 1.0 + 2.0 * time as f64 / LEN as f64;
    let step = |time: usize| if time < 8000 { 1.0 } else { 2.5 };
    for compute_level in [ramp, step] {
        let recording = Tensor::from_fn(noise.shape(), |index| {
            1.5 * spikes[index] + compute_level(index[2]) * noise[index]
        });
        assert_events_match(&find_events(&fit_two_atoms(&recording), &recording), |_| false);
    }
}

#[test]
fn long_gap_in_one_channel_does_not_split_waveform() {
    let clean = make_recording(&make_atoms(4));
    for gap_len in [4800, 7200] {
        let recording = Tensor::from_fn(clean.shape(), |index| {
            if index[0] == 1 && index[2] < gap_len { f64::NAN } else { clean[index] }
        });
        assert_events_match(&find_events(&fit_two_atoms(&recording), &recording), |_| false);
    }
}

#[test]
fn plateaus_give_no_filters_and_no_events() {
    let clean = make_recording(&make_atoms(4));
    for starts in [&[5000][..], &[1000, 3500, 7000, 10_000]] {
        let is_near = |time: usize, margin: usize| {
            starts.iter().any(|start| (start - margin..start + 150 + margin).contains(&time))
        };
        let recording = Tensor::from_fn(clean.shape(), |index| {
            clean[index] + 50.0 * f64::from(is_near(index[2], 0))
        });
        let events = find_events(&fit_two_atoms(&recording), &recording);
        assert_events_match(&events, |time| is_near(time, SUPPORT));
        assert!(events.iter().all(|event| !is_near(event.position, 0)));
    }
}

/// Returns the occurrences times `amplitude` in noise. `get_factors` of the channel and the time gives
/// the factors on the waveforms and on the noise.
fn make_unsteady_recording(
    channel_count: usize,
    amplitude: f64,
    get_factors: impl Fn(usize, usize) -> [f64; 2],
) -> Tensor<f64, 3> {
    let noise = Tensor::<f64, 3>::random([channel_count, 1, LEN], 3);
    let spikes = &make_recording(&make_atoms(channel_count)) - &noise;
    Tensor::from_fn(noise.shape(), |index| {
        let [gain, level] = get_factors(index[0], index[2]);
        gain * amplitude * spikes[index] + level * noise[index]
    })
}

#[test]
fn gain_change_in_one_channel_does_not_split_waveform() {
    for gain in [0.2, 5.0] {
        let recording = make_unsteady_recording(4, 2.0, |channel, time| {
            [if channel == 1 && time > 7000 { gain } else { 1.0 }; 2]
        });
        fit_two_atoms(&recording);
    }
}

#[test]
fn large_gain_change_in_all_channels_loses_no_events() {
    let recording =
        make_unsteady_recording(4, 1.0, |_, time| [if time > 7000 { 10.0 } else { 1.0 }; 2]);
    assert_events_match(&find_events(&fit_two_atoms(&recording), &recording), |_| false);
}

#[test]
fn bursts_with_pattern_of_waveform_give_no_filters() {
    let atoms = make_atoms(4);
    let clean = make_recording(&atoms);
    let bursts = make_smooth_noise([1, 1, LEN], 3, 5).cast::<f64>();
    let scale = 5.0 * (LEN as f64).sqrt() / bursts.norm();
    let is_burst = |time: usize| (1000..1300).contains(&(time % 3000));
    let recording = Tensor::from_fn(clean.shape(), |index @ [channel, _, time]| {
        clean[index]
            + f64::from(is_burst(time)) * scale * atoms[[channel, 0, 9]] * bursts[[0, 0, time]]
    });
    let events = find_events(&fit_two_atoms(&recording), &recording);
    assert_events_match(&events, |time| is_burst(time + SUPPORT) || is_burst(time - SUPPORT));
}

#[test]
fn waveform_with_pattern_of_slow_common_noise_is_found() {
    let onsets = list_onsets();
    let innovations = Tensor::<f64, 3>::random([1, 1, LEN], 8);
    let mut common = vec![0.0; LEN];
    (1..LEN).for_each(|time| common[time] = 0.95 * common[time - 1] + innovations[[0, 0, time]]);
    let source =
        make_train(&onsets, |time| 7.0 * compute_pulse(time, 0.0, 4.0) * (1.2 * time).cos());
    let source = &source - &Tensor::random([1, 1, LEN], 1);
    let noise = Tensor::<f64, 3>::random([12, 1, LEN], 2);
    let recording = Tensor::from_fn(noise.shape(), |index| {
        noise[index] + common[index[2]] + source[[0, 0, index[2]]]
    });
    let model = Tcsc::new([12, 3, 36]).fit(&recording).unwrap().model;
    assert_one_event_each(&find_events(&model, &recording), &onsets);
}

#[test]
fn small_peak_near_threshold_is_no_event_beside_large_occurrences() {
    let onsets = list_onsets();
    let compute_spike = |time: f64| compute_pulse(time, 0.0, 3.0);
    let mut recording = make_train(&onsets, |time| 40.0 * compute_spike(time));
    let model = Tcsc::new([1, 2, SUPPORT]).fit(&recording).unwrap().model;
    (0..24)
        .for_each(|time| recording[[0, 0, 200 + time]] += 4.0 * compute_spike(time as f64 - 12.0));
    assert_one_event_each(&find_events(&model, &recording), &onsets);
}

#[test]
fn gain_and_noise_changes_in_single_channels_lose_no_events() {
    let step: fn(usize) -> f64 = |time| if time > 7000 { 12.0 } else { 1.0 };
    let drop: fn(usize) -> f64 = |time| if time > 4000 { 0.2 } else { 1.0 };
    let ramp: fn(usize) -> f64 = |time| 1.0 + 5.0 * time as f64 / LEN as f64;
    let bursts: fn(usize) -> f64 = |time| if time % 2000 > 1600 { 20.0 } else { 1.0 };
    // With 16 channels, encoding also projects them.
    let cases =
        [(4, step, true), (4, drop, true), (4, ramp, false), (4, bursts, false), (16, step, false)];
    for (channel_count, compute_level, is_gain) in cases {
        let recording = make_unsteady_recording(channel_count, 1.0, |channel, time| {
            let level = if channel % 8 == 1 { compute_level(time) } else { 1.0 };
            [if is_gain { level } else { 1.0 }, level]
        });
        assert_events_match(&find_events(&fit_two_atoms(&recording), &recording), |_| false);
    }
}

#[test]
fn quiet_stretch_does_not_raise_the_threshold_elsewhere() {
    let model = fit_two_atoms(&make_unsteady_recording(4, 1.0, |_, _| [1.0; 2]));
    let recording =
        make_unsteady_recording(4, 1.0, |_, time| [1.0, if time < LEN / 4 { 0.02 } else { 1.0 }]);
    assert_events_match(&find_events(&model, &recording), |_| false);
}
