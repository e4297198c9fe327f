//! A noise level that varies over an array, smoothly or in a step.

use super::NoiseEstimator;
use super::sampling::{find_min_max, select_quantile};
use super::statistics::{
    PatchStats, average_flattest, average_stats, compute_ramp, is_pooled_noise, is_variation_noise,
};
use crate::Real;
use crate::signal::{SmoothingKernel, smooth_axis};
use crate::support::parallel::for_each_parallel;
use crate::tensor::strided::{CHUNK_LEN, compute_row_major_strides, unravel_index};

/// The minimum side of a cell, in which the level is then measured to about 7%.
const MIN_CELL_SIDE: usize = 16;
/// The maximum number of cells.
const MAX_CELL_COUNT: f64 = 256.0;
/// The minimum number of patches in a measured cell.
const MIN_PATCHES_PER_CELL: usize = 8;
/// The fraction of a cell's patches, flattest first, that gives its level.
const CELL_FLAT_FRACTION: f64 = 0.25;
/// The minimum fraction of the cells that have the spectrum of noise.
const MIN_MEASURED_FRACTION: f64 = 0.35;
/// The maximum fraction of clipped patches. Clipping lowers the level where it occurs.
const MAX_CLIPPED_FRACTION: f64 = 0.1;
/// The minimum ratio of the levels at `1 - TAIL_FRACTION` and `TAIL_FRACTION` of the cells. It was up
/// to 1.25 for white noise on photographs.
const MIN_LEVEL_SPREAD: f64 = 1.4;
const TAIL_FRACTION: f64 = 0.05;
/// A larger ratio between adjacent cells is a step, or the edge of a white texture such as text.
const MAX_ADJACENT_RATIO: f64 = 2.0;
/// A cell's level is limited to this multiple of its neighbours', which removes small such regions.
const MAX_SLOPE_RATIO: f64 = 1.45;

/// The minimum fraction of the cells that show the higher level of a step.
const MIN_STEP_FRACTION: f64 = 0.1;
/// In most of them, this bounds two ratios: of the mean trailing power to that of the flattest patches,
/// and of the third quarter's power to the last's. Under noise they were 1 to 1.24, and for a lawn the
/// second was 1.35 to 1.43.
const MAX_CELL_POWER_RATIO: f64 = 1.25;
/// The minimum range of their means, in multiples of their level. Noise alone gives up to 0.3.
const MIN_SCENE_RANGE: f64 = 0.5;
/// If no cell shows the lower level, it is this fraction of the finest texture.
const TEXTURED_LEVEL_FRACTION: f64 = 0.3;
/// A node has the higher level if its patches have this fraction of the additional variance.
const MIN_HIGH_FRACTION: f64 = 0.4;
/// The patches of other nodes count with these weights. A node has about two of its own.
const VOTE_KERNEL: SmoothingKernel = SmoothingKernel::Exponential { decay: 0.4 };

/// The position of a [`LevelMap`]'s nodes along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LevelAxis {
    pub(crate) node_count: usize,
    /// The length of the axis that the nodes divide into equal cells, at whose centres they lie.
    pub(crate) full_length: usize,
    /// The part of that axis to which the map applies.
    pub(crate) start: usize,
    pub(crate) length: usize,
}

impl LevelAxis {
    /// Returns the two nodes around `index`, with their weights in a linear interpolation.
    fn locate_nodes(&self, index: usize) -> [(usize, f64); 2] {
        let position = ((self.start + index) as f64 + 0.5) / self.full_length as f64;
        let last_node = self.node_count - 1;
        let node = (position * self.node_count as f64 - 0.5).clamp(0.0, last_node as f64);
        [(node as usize, 1.0 - node.fract()), (last_node.min(node as usize + 1), node.fract())]
    }
}

/// The noise's standard deviation relative to its RMS, on a coarse grid.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LevelMap {
    pub(crate) axes: Vec<LevelAxis>,
    /// Row-major and positive.
    pub(crate) levels: Vec<f64>,
}

impl LevelMap {
    /// Creates a map of `extent` with `levels` on a grid of `shape`.
    fn new(shape: &[usize], extent: &[usize], levels: Vec<f64>) -> Self {
        let make_axis = |(&node_count, &length)| LevelAxis {
            node_count,
            full_length: length,
            start: 0,
            length,
        };
        Self { axes: shape.iter().zip(extent).map(make_axis).collect(), levels }
    }

    pub(crate) fn extent(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    pub(crate) fn range(&self) -> [f64; 2] {
        find_min_max(&self.levels)
    }

    /// Replaces each value of `plane`, which has the map's extent, with `combine(value, level)`.
    pub(crate) fn apply<T: Real>(&self, plane: &mut [T], combine: fn(f64, f64) -> f64) {
        let Some((last_axis, outer_axes)) = self.axes.split_last() else { return };
        let outer_extent = Vec::from_iter(outer_axes.iter().map(|axis| axis.length));
        let columns =
            Vec::from_iter((0..last_axis.length).map(|index| last_axis.locate_nodes(index)));
        let rows_per_chunk = CHUNK_LEN.div_ceil(last_axis.length);
        let chunks = plane.chunks_mut(rows_per_chunk * last_axis.length).enumerate();
        for_each_parallel(chunks, |(chunk_index, chunk)| {
            for (row, row_index) in
                chunk.chunks_mut(last_axis.length).zip(chunk_index * rows_per_chunk..)
            {
                let mut levels = self.levels.clone();
                for (axis, index) in outer_axes.iter().zip(unravel_index(row_index, &outer_extent))
                {
                    let inner_len = levels.len() / axis.node_count;
                    let nodes = axis.locate_nodes(index);
                    let interpolate = |inner: usize| {
                        nodes
                            .iter()
                            .map(|(node, weight)| weight * levels[node * inner_len + inner])
                            .sum()
                    };
                    levels = (0..inner_len).map(interpolate).collect();
                }
                for (value, nodes) in row.iter_mut().zip(&columns) {
                    let level = nodes.iter().map(|&(node, weight)| weight * levels[node]).sum();
                    *value = T::from_double(combine(value.to_double(), level));
                }
            }
        });
    }
}

impl NoiseEstimator {
    /// Fits a level map to an array of `extent`. Returns `None` unless the level clearly varies,
    /// smoothly or in a step. Along a single axis, bursts of noise are usually the signal.
    pub(crate) fn fit_level_map(&self, extent: &[usize]) -> Option<LevelMap> {
        let divided_count = extent.iter().filter(|&&length| length >= 2 * MIN_CELL_SIDE).count();
        if divided_count < 2 || self.clipped_fraction > MAX_CLIPPED_FRACTION {
            return None;
        }
        let max_node_count = MAX_CELL_COUNT.powf(1.0 / divided_count as f64).round() as usize;
        let shape = Vec::from_iter(
            extent.iter().map(|length| (length / MIN_CELL_SIDE).clamp(1, max_node_count)),
        );
        let grid = CellGrid::new(&self.patch_stats, extent, shape);
        let (shape, mut levels) = match grid.find_step_threshold() {
            Some(threshold) => grid.fit_step(threshold, if divided_count == 2 { 4 } else { 2 })?,
            None => (grid.shape.clone(), grid.fit_smooth_levels()?),
        };
        let rms =
            (levels.iter().map(|level| level * level).sum::<f64>() / levels.len() as f64).sqrt();
        levels.iter_mut().for_each(|level| *level /= rms);
        Some(LevelMap::new(&shape, extent, levels))
    }
}

/// The patches of an array, divided into cells.
struct CellGrid<'a> {
    extent: &'a [usize],
    shape: Vec<usize>,
    neighbours: Vec<Vec<usize>>,
    cells: Vec<Vec<PatchStats>>,
    /// The mean of each cell's flattest patches, if it has enough.
    flattest: Vec<Option<PatchStats>>,
}

impl<'a> CellGrid<'a> {
    fn new(patch_stats: &[PatchStats], extent: &'a [usize], shape: Vec<usize>) -> Self {
        let mut cells = vec![Vec::new(); shape.iter().product()];
        for stats in patch_stats {
            cells[locate_cell(stats.offset, extent, &shape)].push(*stats);
        }
        let measure_cell = |cell: &mut Vec<PatchStats>| {
            (cell.len() >= MIN_PATCHES_PER_CELL)
                .then(|| average_flattest(cell, CELL_FLAT_FRACTION))
                .filter(|stats| stats.noise_power > 0.0)
        };
        let flattest = cells.iter_mut().map(measure_cell).collect();
        Self { extent, neighbours: list_neighbours(&shape), shape, cells, flattest }
    }

    /// Returns an upper bound on the level of `cell`, which includes its texture.
    fn get_max_level(&self, cell: usize) -> Option<f64> {
        self.flattest[cell].map(|stats| stats.noise_power.sqrt())
    }

    /// Returns the level of `cell`, if it has the spectrum of noise.
    fn get_level(&self, cell: usize) -> Option<f64> {
        self.get_max_level(cell).filter(|_| self.flattest[cell].is_some_and(|cell| cell.is_noise()))
    }

    /// Returns a level for each cell from `get_level`, or `None` if that gives none at all.
    fn interpolate_levels(&self, get_level: &dyn Fn(usize) -> Option<f64>) -> Option<Vec<f64>> {
        let neighbours = &self.neighbours;
        let cells = 0..neighbours.len();
        cells.clone().find_map(get_level)?;
        // A textured cell takes the least level of its neighbours.
        let mut levels = Vec::from_iter(cells.map(|cell| get_level(cell).unwrap_or(f64::INFINITY)));
        while levels.iter().any(|level| level.is_infinite()) {
            levels = combine_neighbours(&levels, neighbours, |level, min| {
                if level.is_finite() { level } else { min }
            });
        }
        levels =
            combine_neighbours(&levels, neighbours, |level, min| level.min(MAX_SLOPE_RATIO * min));
        let smooth_cell = |(level, others): (&f64, &Vec<usize>)| {
            let mean = others.iter().map(|&other| levels[other]).sum::<f64>() / others.len() as f64;
            (level + mean) / 2.0
        };
        Some(levels.iter().zip(neighbours).map(smooth_cell).collect())
    }

    /// Returns the level of each cell, if most show noise and their levels differ.
    fn fit_smooth_levels(&self) -> Option<Vec<f64>> {
        let noise_cells =
            Vec::from_iter(self.flattest.iter().flatten().copied().filter(PatchStats::is_noise));
        let levels = self.interpolate_levels(&|cell| self.get_level(cell))?;
        let [low, high] = select_tails(levels.clone())?;
        let is_varying = noise_cells.len() as f64 >= MIN_MEASURED_FRACTION * levels.len() as f64
            && is_variation_noise(&noise_cells)
            && high > MIN_LEVEL_SPREAD * low;
        is_varying.then_some(levels)
    }

    /// Returns a level between those on both sides of a step, if there is one.
    fn find_step_threshold(&self) -> Option<f64> {
        // A cell across a step may not look like noise, so its own neighbours count too.
        let get_low_level = |cell: usize| {
            let adjacent = self.neighbours[cell].iter().chain([&cell]);
            let levels = adjacent.filter_map(|&other| self.get_max_level(other));
            self.get_level(cell).or_else(|| levels.reduce(f64::min))
        };
        let mut thresholds = Vec::new();
        for (cell, others) in self.neighbours.iter().enumerate() {
            let pairs =
                others.iter().filter_map(|&other| self.get_level(cell).zip(get_low_level(other)));
            let steps = pairs.filter(|&(high, low)| high > MAX_ADJACENT_RATIO * low);
            thresholds.extend(steps.map(|(high, low)| (high * low).sqrt()));
        }
        select_quantile(&mut thresholds, 0.5)
    }

    /// Returns true if `cells` hold stationary white noise on a scene. Text is not stationary, grass
    /// is not white, and a white region without a scene may as well be the signal.
    fn has_noise_on_scene(&self, cells: &[usize]) -> Option<bool> {
        let flattest = Vec::from_iter(cells.iter().filter_map(|&cell| self.flattest[cell]));
        let means = Vec::from_iter(cells.iter().map(|&cell| average_stats(&self.cells[cell])));
        let compute_spread =
            |(mean, flat): (&PatchStats, &PatchStats)| mean.noise_power / flat.noise_power;
        let compute_fall = |mean: &PatchStats| mean.quarter_powers[1] / mean.quarter_powers[2];
        let mut spreads = Vec::from_iter(means.iter().zip(&flattest).map(compute_spread));
        let mut falls = Vec::from_iter(means.iter().map(compute_fall));
        let [darkest, brightest] = select_tails(flattest.iter().map(|flat| flat.mean).collect())?;
        Some(
            select_quantile(&mut spreads, 0.5)? < MAX_CELL_POWER_RATIO
                && select_quantile(&mut falls, 0.5)? < MAX_CELL_POWER_RATIO
                && brightest - darkest
                    > MIN_SCENE_RANGE * average_stats(&flattest).noise_power.sqrt()
                && is_pooled_noise(flattest.iter()),
        )
    }

    /// Fits smooth levels below and above `threshold`. Each cell is divided into `subdivision_count`
    /// nodes along each axis, whose patches select one of the two. Returns their shape and levels.
    fn fit_step(&self, threshold: f64, subdivision_count: usize) -> Option<(Vec<usize>, Vec<f64>)> {
        let get_high_level = |cell| self.get_level(cell).filter(|&level| level > threshold);
        let is_high = |cell: &usize| get_high_level(*cell).is_some();
        let high_cells = (0..self.cells.len()).filter(is_high);
        // Cells that are adjacent to the step have patches from both sides.
        let is_below =
            |&cell: &usize| self.get_max_level(cell).is_some_and(|level| level <= threshold);
        let is_inner = |&cell: &usize| !self.neighbours[cell].iter().any(is_below);
        let inner_cells = Vec::from_iter(high_cells.clone().filter(is_inner));
        if (high_cells.count() as f64) < MIN_STEP_FRACTION * self.cells.len() as f64
            || !self.has_noise_on_scene(&inner_cells)?
        {
            return None;
        }
        let is_low = |level: &f64| *level <= threshold;
        let low_levels =
            self.interpolate_levels(&|cell| self.get_level(cell).filter(is_low)).or_else(|| {
                let levels = (0..self.cells.len()).filter_map(|cell| self.get_max_level(cell));
                Some(vec![TEXTURED_LEVEL_FRACTION * levels.reduce(f64::min)?; self.cells.len()])
            })?;
        let shape = Vec::from_iter(
            self.shape.iter().map(|&count| if count > 1 { subdivision_count * count } else { 1 }),
        );
        let [mut levels, high_levels] = [low_levels, self.interpolate_levels(&get_high_level)?]
            .map(|levels| {
                let mut fine_levels = vec![0.0f64; shape.iter().product()];
                LevelMap::new(&self.shape, &shape, levels)
                    .apply(&mut fine_levels, |_, level| level);
                fine_levels
            });
        let mut votes = vec![0.0f64; levels.len()];
        for (cell, patch_stats) in self.cells.iter().enumerate() {
            let may_be_high = is_high(&cell) || self.neighbours[cell].iter().any(is_high);
            for stats in patch_stats {
                let node = locate_cell(stats.offset, self.extent, &shape);
                let variances = [levels[node], high_levels[node]].map(|level| level * level);
                let high_fraction = compute_ramp(stats.noise_power, variances);
                votes[node] += if may_be_high { high_fraction } else { 0.0 } - MIN_HIGH_FRACTION;
            }
        }
        for axis in 0..shape.len() {
            smooth_axis(&mut votes, &shape, axis, VOTE_KERNEL);
        }
        for ((level, high_level), vote) in levels.iter_mut().zip(high_levels).zip(votes) {
            *level = if vote > 0.0 { high_level } else { *level };
        }
        Some((shape, levels))
    }
}

/// Returns the quantiles of `values` at `TAIL_FRACTION` from each end.
fn select_tails(mut values: Vec<f64>) -> Option<[f64; 2]> {
    let low = select_quantile(&mut values, TAIL_FRACTION)?;
    Some([low, select_quantile(&mut values, 1.0 - TAIL_FRACTION)?])
}

/// Returns the cell, in a grid of `shape`, that holds the value at `offset` in an array of `extent`.
fn locate_cell(offset: usize, extent: &[usize], shape: &[usize]) -> usize {
    let index = unravel_index(offset, extent);
    (0..extent.len())
        .fold(0, |cell, axis| cell * shape[axis] + index[axis] * shape[axis] / extent[axis])
}

/// Returns the adjacent cells of each cell in a grid of `shape`.
fn list_neighbours(shape: &[usize]) -> Vec<Vec<usize>> {
    let strides = compute_row_major_strides(shape);
    let list_adjacent = |cell: usize| {
        let mut adjacent = Vec::new();
        for (axis, index) in unravel_index(cell, shape).into_iter().enumerate() {
            adjacent.extend((index > 0).then(|| cell - strides[axis]));
            adjacent.extend((index + 1 < shape[axis]).then(|| cell + strides[axis]));
        }
        adjacent
    };
    (0..shape.iter().product()).map(list_adjacent).collect()
}

/// Returns `combine(level, least adjacent level)` for each cell.
fn combine_neighbours(
    levels: &[f64],
    neighbours: &[Vec<usize>],
    combine: fn(f64, f64) -> f64,
) -> Vec<f64> {
    let find_min = |others: &Vec<usize>| {
        others.iter().map(|&other| levels[other]).fold(f64::INFINITY, f64::min)
    };
    levels.iter().zip(neighbours).map(|(&level, others)| combine(level, find_min(others))).collect()
}
