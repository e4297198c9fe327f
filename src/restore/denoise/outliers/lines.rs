//! Dead columns and stripes. Rows are the columns of the transposed image.
//!
//! The lines of a grid or a table belong to the scene. They differ from dead lines by their even
//! spacing along both axes, and from stripes by offsets that do not add up where they cross.

use std::ops::Range;

use super::{Image, estimate_median_and_sigma};
use crate::Real;
use crate::signal::select_quantile;

/// The maximum number of adjacent dead columns. A wider constant region is padding.
const MAX_DEAD_WIDTH: usize = 8;
/// One in this many values of a dead column may differ, where other defects cross it.
const CROSSING_DIVISOR: usize = 10;
/// The minimum fraction of the columns beside them that differs from their value.
const MIN_DIFFERING_FRACTION: f64 = 0.75;

/// A column is divided into this many segments, in each of which a stripe must have at least
/// `MIN_SEGMENT_FRACTION` of its mean offset. A line of the scene rarely spans the whole image.
const SEGMENT_COUNT: usize = 4;
const MIN_SEGMENT_FRACTION: f64 = 0.25;
/// The maximum distance of a segment from that mean, in its standard errors.
const MAX_SEGMENT_SCORE: f64 = 3.0;
/// The minimum offset of a stripe, in standard errors.
const MIN_STRIPE_SCORE: f64 = 4.0;
/// The ratio of the standard errors of a median and a mean.
const MEDIAN_ERROR_RATIO: f64 = 1.25;
/// A stripe is measured against the median of the columns within this distance, which preserves
/// steps and ramps.
const PROFILE_RADIUS: usize = 3;

/// A grid has at least this many lines along each axis, and this fraction of them evenly spaced.
const MIN_GRID_LINE_COUNT: usize = 3;
const MIN_GRID_FRACTION: f64 = 0.7;
/// From this period, rounding may change a grid's spacing by one pixel.
const MIN_ROUNDED_PERIOD: usize = 8;
/// Two lines are compared at their crossing if the second has this fraction of the first's offset.
const MIN_CROSSING_FRACTION: f64 = 0.5;
/// The minimum offset for that comparison, in its standard errors.
const MIN_CROSSING_SCORE: f64 = 4.0;
/// The scene's contrast inflates that error, so it also suffices that all crossings of a grid line
/// have under this fraction of its offset.
const MAX_UNANIMOUS_FRACTION: f64 = 0.2;

/// Sets the dead lines of both `orientations` of an image to NaN, unless they form a grid.
pub(super) fn mark_dead_lines<T: Real>(plane: &mut [T], orientations: [Image; 2]) {
    let mut lines = orientations.map(|image| find_dead_columns(plane, image));
    if let [Some(columns), Some(rows)] = lines.each_ref().map(|lines| remove_periodic_lines(lines))
    {
        lines = [columns, rows];
    }
    for (image, lines) in orientations.into_iter().zip(lines) {
        for column in lines.into_iter().flatten() {
            (0..image.shape[0]).for_each(|row| plane[image.get_offset(row, column)] = T::nan());
        }
    }
}

/// Returns the sorted `lines` without the evenly spaced ones, or `None` unless those are most of them.
fn remove_periodic_lines(lines: &[Range<usize>]) -> Option<Vec<Range<usize>>> {
    let mut gaps = Vec::from_iter(lines.array_windows().map(|[a, b]| (b.start - a.start) as f64));
    let period = select_quantile(&mut gaps, 0.5)? as usize;
    let tolerance = usize::from(period >= MIN_ROUNDED_PERIOD);
    let is_periodic = |line: &Range<usize>| {
        lines.iter().any(|other| line.start.abs_diff(other.start).abs_diff(period) <= tolerance)
    };
    let others = Vec::from_iter(lines.iter().filter(|line| !is_periodic(line)).cloned());
    let periodic_count = lines.len() - others.len();
    let even_count = gaps.iter().filter(|&&gap| period.abs_diff(gap as usize) <= tolerance).count();
    (periodic_count >= MIN_GRID_LINE_COUNT
        && even_count as f64 >= MIN_GRID_FRACTION * (periodic_count - 1) as f64
        && periodic_count as f64 >= MIN_GRID_FRACTION * lines.len() as f64)
        .then_some(others)
}

/// Returns the ranges of columns that are constant although those beside them are not.
fn find_dead_columns<T: Real>(plane: &[T], image: Image) -> Vec<Range<usize>> {
    let [height, width] = image.shape;
    let read_column = |column: usize| {
        let values = (0..height).map(move |row| image.get_offset(row, column));
        values.map(|offset| plane[offset]).filter(|value| !value.is_nan())
    };
    let constants = Vec::from_iter((0..width).map(|column| {
        let count = read_column(column).count();
        let is_constant = |&constant: &T| {
            let mut differing = read_column(column).filter(|&value| value != constant);
            differing.nth(count / CROSSING_DIVISOR).is_none()
        };
        read_column(column).step_by(count / 3 + 1).find(is_constant)
    }));
    let mut dead_columns = Vec::new();
    let mut start = 0;
    for run in constants.chunk_by(|a, b| a == b) {
        let columns = start..start + run.len();
        start = columns.end;
        let Some(constant) = run[0].filter(|_| run.len() <= MAX_DEAD_WIDTH) else { continue };
        let is_live = |column: usize| {
            let differing_count = read_column(column).filter(|&value| value != constant).count();
            constants[column].is_none()
                && differing_count as f64
                    > MIN_DIFFERING_FRACTION * read_column(column).count() as f64
        };
        let sides =
            [columns.start.checked_sub(1), Some(columns.end).filter(|&column| column < width)];
        if sides.into_iter().flatten().all(is_live) {
            dead_columns.push(columns);
        }
    }
    dead_columns
}

/// The medians of a column's segments, and the standard error of their mean.
#[derive(Clone, Copy)]
struct ColumnLevel {
    medians: [f64; SEGMENT_COUNT],
    error: f64,
}

impl ColumnLevel {
    /// Measures the values `read_row(0..height)`. Returns `None` if a segment is all NaN.
    fn measure(height: usize, read_row: impl Fn(usize) -> f64) -> Option<Self> {
        let mut level = Self { medians: [0.0; SEGMENT_COUNT], error: 0.0 };
        for (segment, median) in level.medians.iter_mut().enumerate() {
            let rows = segment * height / SEGMENT_COUNT..(segment + 1) * height / SEGMENT_COUNT;
            let mut values = Vec::from_iter(rows.map(&read_row).filter(|value| value.is_finite()));
            let (center, sigma) = estimate_median_and_sigma(&mut values)?;
            *median = center;
            level.error = level.error.hypot(
                MEDIAN_ERROR_RATIO * sigma / (values.len() as f64).sqrt() / SEGMENT_COUNT as f64,
            );
        }
        Some(level)
    }

    /// Returns the mean offset, if it is significant.
    fn get_offset(&self) -> Option<f64> {
        let mean = self.medians.iter().sum::<f64>() / SEGMENT_COUNT as f64;
        (mean.abs() > MIN_STRIPE_SCORE * self.error).then_some(mean)
    }

    /// Returns the mean offset, if it is significant and all segments have it.
    fn get_stripe_offset(&self) -> Option<f64> {
        let mean = self.get_offset()?;
        let tolerance = MAX_SEGMENT_SCORE * self.error * (SEGMENT_COUNT as f64).sqrt();
        let is_consistent = self.medians.iter().all(|median| {
            median / mean > MIN_SEGMENT_FRACTION && (median - mean).abs() <= tolerance
        });
        is_consistent.then_some(mean)
    }
}

/// Returns the columns in which the residual at each offset, which may be NaN, is not centred on
/// zero, with their offsets.
pub(super) fn find_column_offsets(
    image: Image,
    get_residual: &dyn Fn(usize) -> f64,
) -> Vec<(usize, f64)> {
    let [height, width] = image.shape;
    let find_offset = |column: usize| {
        let level =
            ColumnLevel::measure(height, |row| get_residual(image.get_offset(row, column)))?;
        Some((column, level.get_stripe_offset()?))
    };
    (0..width).filter_map(find_offset).collect()
}

/// Subtracts the offsets of the stripes in both `orientations` of an image.
pub(super) fn remove_stripes<T: Real>(plane: &mut [T], orientations: [Image; 2]) {
    let lines = orientations.map(|image| find_offset_columns(plane, image));
    let stripes = [0, 1].map(|axis| {
        let select_stripe = |&(column, level): &(usize, ColumnLevel)| {
            let offset = level.get_stripe_offset()?;
            let is_scene = is_drawn(plane, orientations[axis], (column, level), &lines[1 - axis]);
            (!is_scene).then_some((column, T::from_double(offset)))
        };
        Vec::from_iter(lines[axis].iter().filter_map(select_stripe))
    });
    for (image, stripes) in orientations.into_iter().zip(stripes) {
        for (column, offset) in stripes {
            (0..image.shape[0]).for_each(|row| plane[image.get_offset(row, column)] -= offset);
        }
    }
}

/// Returns true if `column` lacks its offset where it crosses the `rows` with a similar one.
fn is_drawn<T: Real>(
    plane: &[T],
    image: Image,
    (column, level): (usize, ColumnLevel),
    rows: &[(usize, ColumnLevel)],
) -> bool {
    let [height, width] = image.shape;
    let Some(offset) = level.get_offset() else { return false };
    let sides = [column.saturating_sub(PROFILE_RADIUS), (column + PROFILE_RADIUS).min(width - 1)];
    let measure_crossing = |&(row, row_level): &(usize, ColumnLevel)| {
        let read_value = |column: usize| plane[image.get_offset(row, column)].to_double();
        let step = read_value(column) - read_value(sides[0]).midpoint(read_value(sides[1]));
        let is_similar = row_level.get_offset()? / offset > MIN_CROSSING_FRACTION;
        (is_similar && step.is_finite()).then_some(step / offset)
    };
    let mut fractions = Vec::from_iter(rows.iter().filter_map(measure_crossing));
    let error = level.error * (height as f64 / fractions.len() as f64).sqrt();
    let is_unanimous = fractions.len() >= MIN_GRID_LINE_COUNT
        && fractions.iter().all(|fraction| fraction.abs() < MAX_UNANIMOUS_FRACTION);
    let is_significant = is_unanimous || offset.abs() > MIN_CROSSING_SCORE * error;
    is_significant && select_quantile(&mut fractions, 0.5).is_some_and(|fraction| fraction < 0.5)
}

/// Returns the columns with a significant offset from the columns around them, and their levels.
fn find_offset_columns<T: Real>(plane: &[T], image: Image) -> Vec<(usize, ColumnLevel)> {
    let [height, width] = image.shape;
    // The profile across the columns is the running sum of the median steps between them.
    let mut profile: Vec<(usize, ColumnLevel)> = Vec::new();
    for column in 0..width {
        let previous = profile.last().copied();
        let read_value =
            |row: usize, column: usize| plane[image.get_offset(row, column)].to_double();
        let read_step = |row: usize| {
            read_value(row, column) - read_value(row, previous.map_or(column, |pair| pair.0))
        };
        let Some(mut level) = ColumnLevel::measure(height, read_step) else { continue };
        if let Some((_, previous)) = previous {
            level.medians.iter_mut().zip(previous.medians).for_each(|(sum, term)| *sum += term);
        }
        profile.push((column, level));
    }
    let mut columns = Vec::new();
    for (index, &(column, mut level)) in profile.iter().enumerate() {
        let radius = PROFILE_RADIUS.min(index).min(profile.len() - 1 - index);
        let window = &profile[index - radius..=index + radius];
        for (segment, median) in level.medians.iter_mut().enumerate() {
            let mut neighbours = Vec::from_iter(window.iter().map(|pair| pair.1.medians[segment]));
            *median -= select_quantile(&mut neighbours, 0.5).unwrap_or(*median);
        }
        columns.extend(level.get_offset().map(|_| (column, level)));
    }
    columns
}
