//! The folds of a crop of the data, and a candidate's errors on them.

use super::censoring::MissingSample;
use super::holdout::select_hidden_values;
use super::lattice::Lattice;
use super::matching::{Neighborhood, estimate_matched_ratio, has_too_few_gaps};
use crate::restore::complete::candidates::{
    Candidate, MAX_SAMPLE_LEN, MEDIUM_TRIAL_LEN, SMALL_TRIAL_LEN,
};
use crate::restore::complete::method::{Effort, FillMethod};
use crate::restore::complete::region::{AxisStride, Region, flag_missing};
use crate::restore::complete::standardization::Standardization;
use crate::restore::complete::structure::{AxisKind, Structure};
use crate::support::memory;
use crate::{Real, Result};

/// The nonlocal method works on about this many times as many values as are missing.
const NONLOCAL_AREA_RATIO: f64 = 4.0;

/// Small data is validated in several folds, until they have this many runs of hidden values.
const MIN_TOTAL_RUN_COUNT: usize = 400;
const MAX_FOLD_COUNT: usize = 4;

/// The most hidden values whose neighborhoods are compared with those of the missing ones.
const MAX_MATCHED_COUNT: usize = 4096;

/// A crop of the data around a missing value.
#[derive(Clone)]
pub(in crate::restore::complete) struct Sample<T> {
    pub(in crate::restore::complete) values: Vec<T>,
    pub(in crate::restore::complete) shape: Vec<usize>,
}

impl<T: Real> Sample<T> {
    /// Crops `values` at the edge of a gap, so that the crop has known and missing values. The
    /// channels, or else the usual tubes, stay whole.
    pub(in crate::restore::complete) fn crop(
        values: &[T],
        shape: &[usize],
        kinds: &[AxisKind],
    ) -> Result<Self> {
        let middle = shape.iter().fold(0, |offset, length| offset * length + length / 2);
        let is_edge = |&offset: &usize| values[offset - 1].is_nan() != values[offset].is_nan();
        let center = (middle.max(1)..values.len()).chain((1..middle).rev()).find(is_edge);
        let whole_axes = Vec::from_iter((0..shape.len()).filter(|&axis| match kinds[axis] {
            AxisKind::Unknown => axis >= 2,
            kind => matches!(kind, AxisKind::Channel | AxisKind::Parts),
        }));
        let region = Region::new(shape, center.unwrap_or(middle), MAX_SAMPLE_LEN, &whole_axes);
        Ok(Self { values: region.read_values(values)?, shape: region.shape })
    }
}

/// The root mean square of errors.
#[derive(Clone, Copy)]
pub(in crate::restore::complete) struct ErrorNorms {
    /// In the data's units.
    pub(in crate::restore::complete) absolute: f64,
    /// In standard deviations of the data, or of each variable if their units differ.
    pub(in crate::restore::complete) relative: f64,
}

/// The sample with some known values hidden.
pub(super) struct Fold<T> {
    pub(super) values: Vec<T>,
    hidden: Vec<usize>,
}

impl<T: Real> Fold<T> {
    fn new(values: &[T], hidden: Vec<usize>) -> Self {
        let mut values = memory::copy_to_vec(values);
        hidden.iter().for_each(|&offset| values[offset] = T::nan());
        Self { values, hidden }
    }

    fn count_runs(&self) -> usize {
        self.hidden.chunk_by(|a, b| a + 1 == *b).count()
    }
}

/// The folds on which all candidates are compared.
pub(super) struct Validation<'a, T> {
    pub(super) sample: Sample<T>,
    pub(super) structure: &'a Structure<'a>,
    units: Standardization,
    pub(super) folds: Vec<Fold<T>>,
    /// [`Lattice::subsampling`], if `sample` is a lattice.
    pub(super) subsampling: Option<usize>,
}

/// A candidate's result.
pub(super) struct Trial {
    /// The relative error at each hidden value, or NaN where there is no prediction.
    pub(super) errors: Vec<f64>,
    pub(super) is_cropped: bool,
}

impl Trial {
    /// Returns true if its mean absolute error is below that of `other`, where both predict.
    pub(super) fn has_lower_magnitudes(&self, other: &Self) -> bool {
        let differences = self.errors.iter().zip(&other.errors).map(|(a, b)| a.abs() - b.abs());
        differences.filter(|difference| !difference.is_nan()).sum::<f64>() < 0.0
    }
}

impl<'a, T: Real> Validation<'a, T> {
    pub(super) fn new(sample: Sample<T>, structure: &'a Structure) -> Result<Self> {
        if let Some(validation) = Self::from_lattice(&sample.values, &sample.shape, structure)? {
            return Ok(validation);
        }
        let missing = flag_missing(&sample.values)?;
        let variable_axes = structure.list_axes(|axis| structure.holds_variables(axis));
        let fold_count = (SMALL_TRIAL_LEN / missing.len()).clamp(1, MAX_FOLD_COUNT);
        let mut folds: Vec<Fold<T>> = Vec::new();
        while folds.len() < fold_count
            && folds.iter().map(Fold::count_runs).sum::<usize>() < MIN_TOTAL_RUN_COUNT
        {
            let seed = folds.len() as u64;
            let hidden = select_hidden_values(&missing, &sample.shape, &variable_axes, seed);
            folds.push(Fold::new(&sample.values, hidden));
        }
        let units = Standardization::measure(&sample.values, &sample.shape, structure.units_axis);
        Ok(Self { sample, structure, units, folds, subsampling: None })
    }

    pub(super) fn from_lattice(
        values: &[T],
        shape: &[usize],
        structure: &'a Structure,
    ) -> Result<Option<Self>> {
        let lattice =
            Lattice::find(values, shape, &structure.list_axes(|axis| structure.is_ordered(axis)))?;
        Ok(lattice.map(|Lattice { values, shape, hidden, subsampling }| Self {
            structure,
            units: Standardization::measure(&values, &shape, structure.units_axis),
            folds: vec![Fold::new(&values, hidden)],
            sample: Sample { values, shape },
            subsampling: Some(subsampling),
        }))
    }

    /// Returns the factor from the hidden `errors` of `method` to those at the `missing` values of
    /// the whole array `values`, or `None` if they are not comparable.
    pub(super) fn estimate_matched_ratio(
        &self,
        method: &FillMethod,
        errors: &[f64],
        values: &[T],
        missing: &MissingSample<T>,
    ) -> Option<f64> {
        let Structure { shape, units_axis, .. } = *self.structure;
        let measure_units = || Standardization::measure(values, shape, units_axis);
        let whole_units = (units_axis.is_some() && self.sample.shape != shape).then(measure_units);
        let measure = |values: &[T], shape: &[usize], units: &Standardization, offset: usize| {
            let axes = self.structure.list_ordered_strides(shape, units_axis);
            let variable = AxisStride::new_or_whole(shape, units_axis).get_index(offset);
            let neighborhood =
                Neighborhood::measure(values, &axes, offset, units.deviations[variable])?;
            Some(if method.is_low_rank() { neighborhood.without_gap_len() } else { neighborhood })
        };
        let units = whole_units.as_ref().unwrap_or(&self.units);
        let weight = missing.weight;
        let missing = missing.offsets.iter().filter_map(|&at| measure(values, shape, units, at));
        let hidden =
            self.folds.iter().flat_map(|fold| fold.hidden.iter().map(move |&at| (fold, at)));
        let hidden = hidden.zip(errors).step_by(errors.len().div_ceil(MAX_MATCHED_COUNT) | 1);
        let hidden =
            hidden.filter(|(_, error)| !error.is_nan()).filter_map(|((fold, at), &error)| {
                Some((measure(&fold.values, &self.sample.shape, &self.units, at)?, error))
            });
        let missing = Vec::from_iter(missing);
        let hidden = Vec::from_iter(hidden);
        let axis_count = self.structure.list_ordered_strides(shape, units_axis).len();
        estimate_matched_ratio(&missing, &hidden)
            .filter(|_| !has_too_few_gaps(&missing, weight, axis_count, &hidden))
    }

    fn iter_hidden(&self) -> impl Iterator<Item = usize> {
        self.folds.iter().flat_map(|fold| fold.hidden.iter().copied())
    }

    /// Returns the offset of a hidden value, drawn in proportion to its squared error in `trial`.
    /// The errors that matter lie in such regions.
    pub(super) fn select_center(&self, trial: Option<&Trial>) -> usize {
        let get_weight =
            |index: usize| trial.map_or(1.0, |trial| trial.errors[index].powi(2).max(0.0));
        let mut remaining = 0.5 * (0..self.iter_hidden().count()).map(get_weight).sum::<f64>();
        let median = self.iter_hidden().enumerate().find(|&(index, _)| {
            remaining -= get_weight(index);
            remaining <= 0.0
        });
        median.map_or(0, |(_, offset)| offset)
    }

    /// Returns the crop for `candidate`, enlarged until its hidden values leave enough known ones.
    fn select_region(
        &self,
        candidate: &Candidate,
        fold: &Fold<T>,
        center: usize,
    ) -> Result<Region> {
        let mut max_len = candidate.max_trial_len;
        loop {
            let region = Region::new(&self.sample.shape, center, max_len, &candidate.whole_axes);
            if region.is_whole() || self.subsampling.is_some() {
                return Ok(region);
            }
            let values = region.read_values(&fold.values)?;
            let known_count = values.iter().filter(|value| !value.is_nan()).count();
            let hidden = fold.hidden.iter().filter_map(|&offset| region.to_local_offset(offset));
            let work = NONLOCAL_AREA_RATIO * (values.len() - known_count) as f64;
            let is_cheap = matches!(candidate.method, FillMethod::Nonlocal { .. })
                && 2.0 * work < candidate.max_trial_len as f64
                && max_len < MEDIUM_TRIAL_LEN;
            if 2 * hidden.count() <= known_count && !is_cheap {
                return Ok(region);
            }
            max_len *= 2;
        }
    }

    /// Returns `None` if `candidate` fills none of the values that are really missing in its crop.
    pub(super) fn run_trial(&self, candidate: &Candidate, center: usize) -> Result<Option<Trial>> {
        let mut trial = Trial { errors: Vec::new(), is_cropped: false };
        let mut is_useful = false;
        for fold in &self.folds {
            let region = self.select_region(candidate, fold, center)?;
            let mut values = region.read_values(&fold.values)?;
            candidate.method.fill_values(
                &mut values,
                &region.shape,
                self.structure,
                Effort { is_trial: true, observer: None },
            )?;
            let original = region.read_values(&self.sample.values)?;
            let mut gaps = original.iter().zip(&values).filter(|pair| pair.0.is_nan()).peekable();
            is_useful |= gaps.peek().is_none() || gaps.any(|(_, value)| !value.is_nan());
            trial.is_cropped = !region.is_whole();
            trial.errors.extend(fold.hidden.iter().map(|&offset| {
                let normalize =
                    |value| self.units.normalize(self.units.axis.get_index(offset), value);
                let local_offset = region.to_local_offset(offset);
                local_offset.map_or(f64::NAN, |at| normalize(values[at]) - normalize(original[at]))
            }));
        }
        Ok(is_useful.then_some(trial))
    }

    /// Returns the norms of the errors of `trial`, where `other` has a prediction too.
    pub(super) fn measure_errors(&self, trial: &Trial, other: &Trial) -> Option<ErrorNorms> {
        let Standardization { axis, deviations, .. } = &self.units;
        let max_deviation = deviations.iter().fold(0.0, |a: f64, &b| a.max(b));
        let [mut count, mut relative, mut absolute] = [0.0; 3];
        for ((error, other), offset) in
            trial.errors.iter().zip(&other.errors).zip(self.iter_hidden())
        {
            if !error.is_nan() && !other.is_nan() {
                count += 1.0;
                relative += error * error;
                absolute += (error * (deviations[axis.get_index(offset)] / max_deviation)).powi(2);
            }
        }
        (count > 0.0).then(|| ErrorNorms {
            absolute: f64::sqrt(absolute / count) * max_deviation,
            relative: f64::sqrt(relative / count),
        })
    }
}
