//! A model of the rate and the distortion of quantized values, from their magnitudes alone.

use std::sync::LazyLock;

use rayon::prelude::*;

use crate::restore::compress::transforms::rotation::Region;
use crate::support::fork_join::EraseJoins;

/// A bin is an exponent and the leading 3 bits of the mantissa.
const BIN_SHIFT: u32 = 49;
/// The bins cover magnitudes from `2^-80` to `2^48`. The array's are at most 2.
const FIRST_BIN: u64 = (1023 - 80) * 8;
const BIN_COUNT: usize = 128 * 8;
/// Magnitudes below this many steps become zero.
const DEAD_ZONE: f64 = 0.68;
/// The bits for a level of 1, with its sign and position. Each doubling takes one more.
const UNIT_LEVEL_BITS: f64 = 4.0;
/// The bits that a squared error of one squared step is worth at high rate: `6 / ln 2`.
const BITS_PER_SQUARED_STEP: f64 = 8.656;
/// The number of values that one task counts.
const TASK_LEN: usize = 1 << 17;

/// The binary logarithm of each bin's centre.
static LOG_CENTRES: LazyLock<[f64; BIN_COUNT]> =
    LazyLock::new(|| std::array::from_fn(|bin| get_bin_centre(bin).log2()));

/// The constraint on the estimate.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    /// The maximum sum of squared errors.
    Distortion(f64),
    Bits(f64),
    /// The step itself. The Lagrangian cost is then minimized.
    Step(f64),
}

impl Goal {
    /// Returns the goal for a sample of this `fraction` of the values.
    pub(super) fn scale(self, fraction: f64) -> Self {
        match self {
            Self::Distortion(distortion) => Self::Distortion(distortion * fraction),
            Self::Bits(bits) => Self::Bits(bits * fraction),
            Self::Step(_) => self,
        }
    }
}

/// The step that meets a [`Goal`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub(super) step: f64,
    pub(super) bits: f64,
    pub(super) distortion: f64,
}

impl Estimate {
    /// The Lagrangian cost, in bits.
    pub(super) fn compute_cost(&self) -> f64 {
        self.bits + BITS_PER_SQUARED_STEP * self.distortion / (self.step * self.step)
    }

    /// Returns true if `goal` needs a finer step, or can afford one.
    pub(super) fn is_too_coarse(&self, goal: Goal) -> bool {
        match goal {
            Goal::Distortion(distortion) => self.distortion > distortion,
            Goal::Bits(bits) => self.bits < bits,
            Goal::Step(step) => self.step > step,
        }
    }

    /// Returns true if the quantity that `goal` leaves free is below `fraction` of that of `other`.
    pub(super) fn is_below(&self, fraction: f64, other: &Self, goal: Goal) -> bool {
        match goal {
            Goal::Distortion(_) => self.bits < fraction * other.bits,
            // Without loss, both distortions are rounding errors.
            Goal::Bits(_) if self.step < 1e-13 && other.step < 1e-13 => {
                self.bits < fraction * other.bits
            }
            Goal::Bits(_) => self.distortion < fraction * other.distortion,
            Goal::Step(_) => self.compute_cost() < fraction * other.compute_cost(),
        }
    }
}

#[inline(always)]
fn find_bin(value: f64) -> usize {
    ((value.abs().to_bits() >> BIN_SHIFT).saturating_sub(FIRST_BIN) as usize).min(BIN_COUNT - 1)
}

fn get_bin_start(bin: usize) -> f64 {
    f64::from_bits((bin as u64 + FIRST_BIN) << BIN_SHIFT)
}

fn get_bin_centre(bin: usize) -> f64 {
    (get_bin_start(bin) + get_bin_start(bin + 1)) / 2.0
}

/// Returns `[bits, distortion]` for a value in `bin`. The dead zone may cover a part of the bin.
/// `log_step` is the binary logarithm of `step`.
#[inline(always)]
fn estimate_bin(bin: usize, step: f64, log_step: f64) -> [f64; 2] {
    let [start, end] = [bin, bin + 1].map(get_bin_start);
    let centre = get_bin_centre(bin);
    let kept_fraction = ((end - DEAD_ZONE * step) / (end - start)).clamp(0.0, 1.0);
    [
        kept_fraction * (UNIT_LEVEL_BITS + LOG_CENTRES[bin] - log_step),
        kept_fraction * step * step / 12.0 + (1.0 - kept_fraction) * centre * centre,
    ]
}

/// The counts of magnitudes in logarithmic bins.
#[derive(Clone)]
pub(super) struct Histogram(Vec<u64>);

impl Histogram {
    pub(super) fn new(values: &[f64]) -> Self {
        let count_chunk = |chunk: &[f64]| {
            let mut histogram = Self(vec![0; BIN_COUNT]);
            histogram.add_scaled(chunk, 1.0);
            histogram
        };
        let mut total = vec![0; BIN_COUNT];
        for Self(counts) in
            values.par_chunks(TASK_LEN).erase_joins().map(count_chunk).collect::<Vec<_>>()
        {
            total.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
        Self(total)
    }

    pub(super) fn add_scaled(&mut self, values: &[f64], factor: f64) {
        let counts = &mut self.0[..BIN_COUNT];
        values.iter().for_each(|value| counts[find_bin(value * factor)] += 1);
    }

    /// An upper bound on the magnitudes.
    pub(super) fn max_magnitude(&self) -> f64 {
        get_bin_start(self.0.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1))
    }

    /// Finds the step that meets `goal`, by bisection.
    pub(super) fn solve(&self, goal: Goal) -> Estimate {
        // For each occupied bin, the sums over the bins before it: of the counts, of the binary
        // logarithms of the values, and of their squares.
        let mut totals = [0.0; 3];
        let bins = self.0.iter().enumerate().filter(|(_, count)| **count > 0);
        let bins = Vec::from_iter(bins.map(|(bin, &count)| {
            let sums = totals;
            let terms = [1.0, LOG_CENTRES[bin], get_bin_centre(bin).powi(2)];
            totals = std::array::from_fn(|index| sums[index] + count as f64 * terms[index]);
            (bin, sums)
        }));
        let get_sums = |bin: usize| {
            bins.get(bins.partition_point(|entry| entry.0 < bin)).map_or(totals, |entry| entry.1)
        };
        let estimate = |step: f64| {
            // Lower bins are quantized to zero, and higher ones are kept.
            let edge_bin = find_bin(DEAD_ZONE * step);
            let [.., zeroed_energy] = get_sums(edge_bin);
            let [count, log_sum, _] = get_sums(edge_bin + 1);
            let kept_count = totals[0] - count;
            let log_step = step.log2();
            let [bits, distortion] =
                estimate_bin(edge_bin, step, log_step).map(|term| self.0[edge_bin] as f64 * term);
            Estimate {
                step,
                bits: bits + kept_count * (UNIT_LEVEL_BITS - log_step) + (totals[1] - log_sum),
                distortion: distortion + zeroed_energy + kept_count * step * step / 12.0,
            }
        };
        if let Goal::Step(step) = goal {
            return estimate(step);
        }
        let mut high = 2.0 * self.max_magnitude();
        let mut low = high * f64::EPSILON / 2.0;
        for _ in 0..18 {
            let estimate = estimate((low * high).sqrt());
            *if estimate.is_too_coarse(goal) { &mut high } else { &mut low } = estimate.step;
        }
        estimate(low)
    }
}

/// The Lagrangian cost in bits of a value, for one step.
pub(super) struct CostTable {
    pub(super) step: f64,
    costs: [f64; BIN_COUNT],
}

impl CostTable {
    pub(super) fn new(step: f64) -> Self {
        let log_step = step.log2();
        let compute_cost = |bin| {
            let [bits, distortion] = estimate_bin(bin, step, log_step);
            Estimate { step, bits, distortion }.compute_cost()
        };
        Self { step, costs: std::array::from_fn(compute_cost) }
    }

    /// Returns the cost of `values` times `factor`.
    pub(super) fn sum_costs(&self, values: &[f64], factor: f64) -> f64 {
        values.iter().map(|value| self.costs[find_bin(value * factor)]).sum()
    }

    /// Returns the costs `[coded, zeroed]` of each row of the unfolding of `region`'s `values`.
    pub(super) fn compute_row_costs(&self, values: &[f64], region: Region) -> Vec<[f64; 2]> {
        let weight = BITS_PER_SQUARED_STEP / (self.step * self.step);
        let mut rows = vec![[0.0; 2]; region.len];
        for block in values.chunks(region.len * region.stride) {
            for (row, segment) in rows.iter_mut().zip(block.chunks(region.stride)) {
                *row = segment.iter().fold(*row, |[coded, zeroed], &value| {
                    [coded + self.costs[find_bin(value)], zeroed + weight * value * value]
                });
            }
        }
        rows
    }
}
