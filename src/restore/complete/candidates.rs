//! The methods that suit an array's axes, and how much of the data each one's trial may take.

use super::method::FillMethod;
use super::region::list_other_axes;
use super::structure::{AxisKind, MAX_COLOR_COUNT, Structure};

/// The most values in the sample, and so in any trial.
pub(super) const MAX_SAMPLE_LEN: usize = 1 << 20;
/// The most values in the trial of a method that is not a first guess.
pub(super) const MEDIUM_TRIAL_LEN: usize = 1 << 18;
/// No trial is cropped below this.
pub(super) const SMALL_TRIAL_LEN: usize = 1 << 14;

/// A nonlocal trial takes this fraction of the data, within the two lengths above.
const NONLOCAL_TRIAL_FRACTION: f64 = 0.1;
/// Fewer values than this hold no group of patches.
pub(super) const MIN_NONLOCAL_PLANE_LEN: usize = 256;

/// An autoregressive model needs lines of this length.
const MIN_AUTOREGRESSIVE_LEN: usize = 64;

/// Variables are warped only above this kurtosis. Normal ones have 3, and lost nothing by it.
const MIN_WARPED_KURTOSIS: f64 = 4.0;

/// A method, and the crop of the sample that it is tried on.
pub(super) struct Candidate {
    pub(super) method: FillMethod,
    pub(super) max_trial_len: usize,
    /// The axes that the crop shortens last.
    pub(super) whole_axes: Vec<usize>,
}

/// Returns the methods that suit `structure`, with the cheap and the likely ones first.
pub(super) fn list_candidates(structure: &Structure) -> Vec<Candidate> {
    let mut candidates = list_interpolations(structure);
    let mut low_rank = list_factor_analyses(structure);
    low_rank.extend(list_nuclear_norms(structure));
    low_rank.sort_by_key(|candidate| candidate.max_trial_len < MAX_SAMPLE_LEN);
    candidates.extend(low_rank);

    // Ordered bands can be channels, or one more axis of a volume.
    let mut axis_sets =
        vec![structure.list_extent_axes(), structure.list_axes(|axis| structure.is_ordered(axis))];
    axis_sets.dedup();
    axis_sets.retain(|axes| count_values(structure, axes) >= MIN_NONLOCAL_PLANE_LEN);
    candidates.extend(axis_sets.into_iter().map(|axes| make_nonlocal(structure, axes)));
    candidates
}

/// Returns the nonlocal method alone. If no axis has an order, it spans all but the variables.
pub(super) fn list_nonlocal_candidate(structure: &Structure) -> Vec<Candidate> {
    let mut axes = structure.list_extent_axes();
    if axes.is_empty() {
        axes = structure.list_axes(|axis| !structure.holds_variables(axis));
    }
    Vec::from_iter((!axes.is_empty()).then(|| make_nonlocal(structure, axes)))
}

fn count_values(structure: &Structure, axes: &[usize]) -> usize {
    axes.iter().map(|&axis| structure.shape[axis]).product()
}

fn make_nonlocal(structure: &Structure, axes: Vec<usize>) -> Candidate {
    let length = NONLOCAL_TRIAL_FRACTION * structure.shape.iter().product::<usize>() as f64;
    let max_trial_len = (length as usize).clamp(SMALL_TRIAL_LEN, MEDIUM_TRIAL_LEN);
    Candidate { method: FillMethod::Nonlocal { axes }, max_trial_len, whole_axes: Vec::new() }
}

fn list_interpolations(structure: &Structure) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    let mut max_trial_len = MAX_SAMPLE_LEN;
    let axes = structure.list_extent_axes();
    if axes.len() > 1 {
        let method = FillMethod::Harmonic { axes };
        candidates.push(Candidate { method, max_trial_len, whole_axes: Vec::new() });
        max_trial_len = MEDIUM_TRIAL_LEN;
    }
    for axis in structure.list_axes(|axis| structure.is_ordered(axis)) {
        for method in [FillMethod::Linear { axis }, FillMethod::Cubic { axis }] {
            candidates.push(Candidate { method, max_trial_len, whole_axes: vec![axis] });
        }
    }
    if let [axis] = structure.list_extent_axes()[..] {
        let method = FillMethod::Mean { axis };
        candidates.push(Candidate { method, max_trial_len, whole_axes: vec![axis] });
        if structure.shape[axis] >= MIN_AUTOREGRESSIVE_LEN {
            let method = FillMethod::Autoregressive { axis };
            let max_trial_len = MEDIUM_TRIAL_LEN;
            candidates.push(Candidate { method, max_trial_len, whole_axes: vec![axis] });
        }
    }
    candidates
}

fn list_factor_analyses(structure: &Structure) -> Vec<Candidate> {
    let Structure { shape, kinds, ref is_smooth, .. } = *structure;
    let order = structure.list_axes(|_| true).len();
    let mut axes = structure.list_axes(|axis| {
        // The longer axis of a matrix gives the same model, with more noise levels to estimate.
        let is_short = shape[axis].saturating_mul(shape[axis]) <= shape.iter().product();
        let is_plausible = is_short || order > 2 || structure.holds_variables(axis);
        order > 1 && is_plausible && kinds[axis] != AxisKind::Space
    });
    axes.sort_by_key(|&axis| (!structure.holds_variables(axis), is_smooth[axis]));
    let mut candidates = Vec::new();
    for (index, axis) in axes.into_iter().enumerate() {
        let is_first_guess =
            index == 0 && (structure.holds_variables(axis) || order == 2 && !is_smooth[axis]);
        let max_trial_len = if is_first_guess { MAX_SAMPLE_LEN } else { MEDIUM_TRIAL_LEN };
        let mut add_variant = |is_warped: bool, is_standardized: bool| {
            let method = FillMethod::FactorAnalysis { axis, is_warped, is_standardized };
            candidates.push(Candidate { method, max_trial_len, whole_axes: vec![axis] });
        };
        let has_other_units = structure.units_axis.is_some_and(|other| other != axis);
        add_variant(false, has_other_units);
        if structure.kurtosis > MIN_WARPED_KURTOSIS
            && structure.find_variable_axis().map_or(index == 0, |it| it == axis)
        {
            // Symmetric heavy tails pass for mixed units of the samples, and need no warping.
            add_variant(!has_other_units, false);
        }
    }
    candidates
}

fn list_nuclear_norms(structure: &Structure) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (index, axes) in list_matrix_axes(structure).into_iter().enumerate() {
        let tube_axes = list_other_axes(structure.shape.len(), &axes);
        let tube_size = count_values(structure, &tube_axes);
        let is_image = axes.iter().all(|&axis| structure.is_smooth[axis]);
        // A periodic mask can share a symmetry with the transform, which makes the optimum zero at
        // the missing values but not at the hidden ones.
        if structure.has_periodic_mask && tube_size > 1 || is_image && index > 0 {
            continue;
        }
        let mut add_variant = |is_dct: bool, is_standardized: bool| {
            let max_trial_len = match index == 0 && !is_dct && !is_standardized {
                _ if is_image => (SMALL_TRIAL_LEN * tube_size.isqrt()).min(MEDIUM_TRIAL_LEN),
                true => MAX_SAMPLE_LEN,
                false => MEDIUM_TRIAL_LEN,
            };
            let method = FillMethod::NuclearNorm { axes, is_dct, is_standardized };
            candidates.push(Candidate { method, max_trial_len, whole_axes: tube_axes.clone() });
        };
        add_variant(false, false);
        // The two transforms of two values are the same.
        if tube_size > if is_image { MAX_COLOR_COUNT } else { 2 } {
            add_variant(true, false);
        }
        if structure.units_axis.is_some() && !is_image {
            add_variant(false, true);
        }
    }
    candidates
}

/// Returns the choices of rows and columns, with the usual one first. Colors are always tubes.
fn list_matrix_axes(structure: &Structure) -> Vec<[usize; 2]> {
    let mut axes = structure.list_axes(|axis| structure.shape[axis] > MAX_COLOR_COUNT);
    if axes.len() < 2 {
        axes = structure.list_axes(|_| true);
    }
    axes.sort_by_key(|&axis| structure.kinds[axis] != AxisKind::Space);
    match axes[..] {
        [first, second, third] => vec![[first, second], [second, third], [first, third]],
        [first, second, ..] => vec![[first, second]],
        _ => Vec::new(),
    }
}
