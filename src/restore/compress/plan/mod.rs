//! The choice of a decomposition: a greedy search on an estimate of the rate and the distortion.

mod estimate;
mod sampling;
mod spectrum;
mod trial;

pub(super) use self::estimate::Goal;
use self::estimate::{CostTable, Estimate, Histogram};
use self::sampling::{sample_lines, sample_t_svd_cost};
use self::spectrum::Spectrum;
use self::trial::{TrialFactor, evaluate_trial};
use super::source::Source;
use super::transforms::basis::{Basis, Direction};
use super::transforms::layout::{Geometry, Layout, Tubes};
use super::transforms::lines::{get_line_shape, into_permuted};
use super::transforms::tubes::TubeTransform;
use crate::Result;

use crate::support::memory;
use crate::tensor::strided::permute_values;

/// A further transform must lower the estimate to this fraction, which is beyond its noise.
const MAX_ACCEPTED_FRACTION: f64 = 0.99;
/// A t-SVD is evaluated in full if a sample of its slices lowers the cost to this fraction.
const MAX_SAMPLED_FRACTION: f64 = 0.95;

/// The rows and the columns of a t-SVD are the first two axes, or two of this many longest ones.
const T_SVD_AXIS_COUNT: usize = 4;
/// The minimum number of rows and of columns of a t-SVD.
const MIN_T_SVD_SIDE: usize = 6;
/// The DCT is not tried on longer axes, for which its plan takes many times the array's memory.
const MAX_DCT_LEN: usize = 1 << 20;
/// Under a size limit, better transforms lower the step. Vectors are kept for this fraction of it.
const MIN_STEP_FRACTION: f64 = 1e-4;

/// A decomposition, before quantization.
pub(super) struct Plan {
    pub(super) layout: Layout,
    /// The singular vectors and the rank of each region that has a factor.
    pub(super) spectra: Vec<Option<(Spectrum, usize)>>,
    estimate: Estimate,
    /// An upper bound on the magnitudes in the core.
    pub(super) max_magnitude: f64,
}

impl Plan {
    /// The step that is estimated to meet the goal.
    pub(super) fn step(&self) -> f64 {
        self.estimate.step
    }

    pub(super) fn is_better(&self, other: &Self, goal: Goal) -> bool {
        self.estimate.is_below(MAX_ACCEPTED_FRACTION, &other.estimate, goal)
    }

    /// Returns true if `goal` needs a finer step, or can afford one.
    pub(super) fn is_too_coarse(&self, goal: Goal) -> bool {
        self.estimate.is_too_coarse(goal)
    }
}

pub(super) struct Planner<'a> {
    pub(super) source: &'a Source<'a>,
    pub(super) goal: Goal,
    /// Whether the error may be so small that Gram matrices are too inaccurate.
    pub(super) is_precise: bool,
}

impl Planner<'_> {
    /// Returns the t-SVD under `given`, or else the best HOSVD or t-SVD.
    pub(super) fn make_plan(&self, given: Option<&dyn TubeTransform>) -> Result<Plan> {
        if given.is_some() {
            return self
                .plan_t_svd(make_t_svd_layout(self.source.shape, [0, 1], Tubes::Given), given);
        }
        let hosvd = self.plan_hosvd()?;
        let table = CostTable::new(hosvd.step());
        let mut best_cost = MAX_SAMPLED_FRACTION * hosvd.estimate.compute_cost();
        let mut best_layout = None;
        let shape = self.source.shape;
        for sides in self.list_t_svd_sides() {
            let layouts =
                [Tubes::Dft, Tubes::Dct].map(|tubes| make_t_svd_layout(shape, sides, tubes));
            let tubes = into_permuted(self.source.load()?, shape, &layouts[0].order)?;
            for layout in layouts {
                let geometry = Geometry::new(&layout, shape, None)?;
                let cost = sample_t_svd_cost(&tubes, &geometry, &table, self.is_precise)?;
                if cost < best_cost {
                    best_cost = cost;
                    best_layout = Some(layout);
                }
            }
        }
        let t_svd = best_layout.map(|layout| self.plan_t_svd(layout, None)).transpose()?;
        Ok(t_svd.filter(|t_svd| t_svd.is_better(&hosvd, self.goal)).unwrap_or(hosvd))
    }

    fn is_better(&self, estimate: &Estimate, other: &Estimate) -> bool {
        estimate.is_below(MAX_ACCEPTED_FRACTION, other, self.goal)
    }

    /// Returns the axes by increasing length.
    fn sort_axes(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter(0..self.source.shape.len());
        axes.sort_by_key(|&axis| self.source.shape[axis]);
        axes
    }

    /// Returns the step at which a spectrum is truncated, if the estimate has `step` so far.
    fn get_truncation_step(&self, step: f64) -> f64 {
        if matches!(self.goal, Goal::Bits(_)) { step * MIN_STEP_FRACTION } else { step }
    }

    /// Applies the best fixed basis to each axis of `core` from `first_axis`, in turn.
    fn select_bases(
        &self,
        core: &mut [f64],
        shape: &[usize],
        first_axis: usize,
    ) -> Result<Vec<Basis>> {
        let mut bases = vec![Basis::Identity; shape.len()];
        for axis in (first_axis..shape.len()).filter(|&axis| shape[axis] > 1) {
            let len = shape[axis];
            let lines = sample_lines(core, get_line_shape(shape, axis));
            let goal = self.goal.scale(lines.len() as f64 / core.len() as f64);
            let mut best = Histogram::new(&lines).solve(goal);
            for basis in [Basis::Wavelet, Basis::Dct] {
                if basis == Basis::Dct && len > MAX_DCT_LEN {
                    continue;
                }
                let mut trial = memory::copy_to_vec(&lines);
                basis.apply(&mut trial, &[lines.len() / len, len], 1, Direction::Forward)?;
                let estimate = Histogram::new(&trial).solve(goal);
                if self.is_better(&estimate, &best) {
                    best = estimate;
                    bases[axis] = basis;
                }
            }
            bases[axis].apply(core, shape, axis, Direction::Forward)?;
        }
        Ok(bases)
    }

    fn plan_hosvd(&self) -> Result<Plan> {
        let layout = Layout { order: self.sort_axes(), tubes: None, bases: Vec::new() };
        let geometry = Geometry::new(&layout, self.source.shape, None)?;
        let shape = &geometry.core_shape;
        let mut core = geometry.arrange(self.source.load()?)?;
        let bases = self.select_bases(&mut core, shape, 0)?;
        let mut best = Histogram::new(&core).solve(self.goal);

        // The shorter side of a matrix suffices, because the core holds the longer vectors.
        let is_matrix = shape.iter().filter(|&&len| len > 1).count() <= 2;
        let mut candidates = Vec::new();
        for axis in (0..shape.len() - usize::from(is_matrix)).filter(|&axis| shape[axis] > 1) {
            let mut spectrum = Spectrum::new(&core, geometry.regions[axis], self.is_precise)?;
            let saved_bits = spectrum.truncate(self.get_truncation_step(best.step));
            candidates.push((saved_bits, axis, spectrum));
        }
        candidates.retain(|(saved_bits, ..)| *saved_bits > 0.0);
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut factors: Vec<TrialFactor> = Vec::new();
        let mut factored_axes = Vec::new();
        let mut trial = memory::zeroed(shape)?;
        for (_, axis, mut spectrum) in candidates {
            let ranks = Vec::from_iter(factors.iter().map(|factor| factor.rank));
            spectrum.truncate(self.get_truncation_step(best.step));
            trial.copy_from_slice(&core);
            factors.push(TrialFactor::apply(spectrum, &mut trial));
            let estimate = evaluate_trial(&trial, &mut factors, self.goal, best.step);
            if self.is_better(&estimate, &best) {
                best = estimate;
                factored_axes.push(axis);
                std::mem::swap(&mut core, &mut trial);
            } else {
                factors.pop();
                factors.iter_mut().zip(ranks).for_each(|(factor, rank)| factor.rank = rank);
            }
        }

        // Axes with factors come first, so that the context of a level is within one component.
        let other_axes = (0..shape.len()).filter(|axis| !factored_axes.contains(axis));
        let (unit_axes, other_axes): (Vec<_>, Vec<_>) =
            other_axes.partition(|&axis| shape[axis] == 1);
        let mut spectra = Vec::from_iter(unit_axes.iter().map(|_| None));
        spectra.extend(factors.into_iter().map(TrialFactor::into_plan));
        spectra.resize_with(shape.len(), || None);
        let axes = [unit_axes, factored_axes, other_axes].concat();
        let layout = Layout {
            order: permute_values(&layout.order, &axes),
            tubes: None,
            bases: axes.iter().map(|&axis| bases[axis]).collect(),
        };
        Ok(Plan {
            layout,
            spectra,
            estimate: best,
            max_magnitude: Histogram::new(&core).max_magnitude(),
        })
    }

    /// Returns the pairs of axes to try as the rows and the columns.
    fn list_t_svd_sides(&self) -> Vec<[usize; 2]> {
        let shape = self.source.shape;
        let longest_axes =
            Vec::from_iter(self.sort_axes().into_iter().rev().take(T_SVD_AXIS_COUNT));
        let is_candidate = |sides: &[usize; 2]| {
            (*sides == [0, 1] || sides.iter().all(|axis| longest_axes.contains(axis)))
                && sides.iter().all(|&axis| shape[axis] >= MIN_T_SVD_SIDE)
                && shape[sides[0]] * shape[sides[1]] < shape.iter().product()
        };
        let pairs =
            (0..shape.len()).flat_map(|columns| (0..columns).map(move |rows| [rows, columns]));
        pairs.filter(is_candidate).collect()
    }

    fn plan_t_svd(&self, mut layout: Layout, given: Option<&dyn TubeTransform>) -> Result<Plan> {
        let geometry = Geometry::new(&layout, self.source.shape, given)?;
        let mut core = geometry.arrange(self.source.load()?)?;
        layout.bases = self.select_bases(&mut core, &geometry.core_shape, 1)?;
        self.fit_factors(layout, &geometry, core, &|_| true)
    }

    /// Returns a plan with the layout and the factored axes of `previous`, which is much cheaper than
    /// a search. `core` is the array in its fixed bases.
    pub(super) fn refit_plan(
        &self,
        previous: &Plan,
        geometry: &Geometry,
        core: Vec<f64>,
    ) -> Result<Plan> {
        let is_factored =
            |region: usize| geometry.has_slices() || previous.spectra[region].is_some();
        self.fit_factors(previous.layout.clone(), geometry, core, &is_factored)
    }

    /// Returns the plan with a factor for each region that `is_factored`, or with none if that is better.
    fn fit_factors(
        &self,
        layout: Layout,
        geometry: &Geometry,
        mut core: Vec<f64>,
        is_factored: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Plan> {
        let histogram = Histogram::new(&core);
        let unrotated = histogram.solve(self.goal);
        let factors = geometry.map_regions(&mut core, &|index, values| {
            is_factored(index).then(|| {
                let mut spectrum = Spectrum::new(values, geometry.regions[index], self.is_precise)?;
                spectrum.truncate(self.get_truncation_step(unrotated.step));
                Ok(TrialFactor::apply(spectrum, values))
            })
        });
        let mut factors: Vec<_> = factors.into_iter().flatten().collect::<Result<_>>()?;
        let estimate = match factors.is_empty() {
            true => unrotated,
            false => evaluate_trial(&core, &mut factors, self.goal, unrotated.step),
        };
        if !estimate.is_below(1.0, &unrotated, self.goal) {
            let spectra = geometry.regions.iter().map(|_| None).collect();
            return Ok(Plan {
                layout,
                spectra,
                estimate: unrotated,
                max_magnitude: histogram.max_magnitude(),
            });
        }
        let mut factors = factors.into_iter();
        let get_spectrum = |index| is_factored(index).then(|| factors.next()?.into_plan())?;
        let spectra = (0..geometry.regions.len()).map(get_spectrum).collect();
        Ok(Plan { layout, spectra, estimate, max_magnitude: Histogram::new(&core).max_magnitude() })
    }
}

/// Returns the layout whose rows are the shorter of the axes `sides`, and whose columns are the other.
fn make_t_svd_layout(shape: &[usize], mut sides: [usize; 2], tubes: Tubes) -> Layout {
    sides.sort_by_key(|&axis| (shape[axis], axis));
    let tube_axes = (0..shape.len()).filter(|axis| !sides.contains(axis));
    Layout {
        order: sides.into_iter().chain(tube_axes).collect(),
        tubes: Some(tubes),
        bases: Vec::new(),
    }
}
