//! Filling from neighbors: along one axis by polynomials, and along several by the nonlocal module.

use super::region::{AxisStride, flag_missing, list_other_axes, to_finite, with_permuted_axes};
use super::structure::{MAX_COLOR_COUNT, Structure};
use crate::restore::nonlocal::Layout;
use crate::{Real, Result};

/// A variable with fewer known values may be an arithmetic progression by chance.
const MIN_PROGRESSION_LEN: usize = 6;

/// Fills NaN by the polynomial through `side_count` known values on each side along `axis`, or
/// through fewer near the ends. Beyond the last known value it repeats that. Empty lines stay NaN.
pub(super) fn interpolate_lines<T: Real>(
    values: &mut [T],
    shape: &[usize],
    axis: usize,
    side_count: usize,
) -> Result<()> {
    let axis = AxisStride::new(shape, axis);
    axis.for_each_missing(&flag_missing(values)?, |start, known, position, index| {
        let nodes = match side_count.min(position).min(known.len() - position) {
            0 => &known[position.saturating_sub(1)..][..1],
            count => &known[position - count..position + count],
        };
        let get_value = |node: usize| values[start + node * axis.stride].to_double();
        // Lagrange's form, relative to one value so that a constant stays exact.
        let origin = get_value(nodes[0]);
        let compute_term = |&node: &usize| {
            let others = nodes.iter().filter(|&&other| other != node).map(|&other| other as f64);
            let [numerator, denominator] = others.fold([1.0; 2], |[above, below], other| {
                [above * (index as f64 - other), below * (node as f64 - other)]
            });
            numerator / denominator * (0.5 * get_value(node) - 0.5 * origin)
        };
        let half_change: f64 = nodes[1..].iter().map(compute_term).sum();
        values[start + index * axis.stride] = to_finite(origin + half_change + half_change);
    });
    Ok(())
}

/// Fills NaN by the mean of the known values of their line along `axis`. Empty lines stay NaN.
pub(super) fn fill_by_means<T: Real>(values: &mut [T], shape: &[usize], axis: usize) -> Result<()> {
    let axis = AxisStride::new(shape, axis);
    let (mut line_start, mut mean) = (usize::MAX, 0.0);
    axis.for_each_missing(&flag_missing(values)?, |start, known, _, index| {
        if line_start != start {
            let terms = known.iter().map(|at| values[start + at * axis.stride].to_double());
            (line_start, mean) = (start, terms.map(|term| term / known.len() as f64).sum());
        }
        values[start + index * axis.stride] = to_finite(mean);
    });
    Ok(())
}

/// Fills the variables of a matrix that are arithmetic progressions, such as evenly spaced times.
/// Returns the axis of the samples if it filled a value. Empty samples without an order stay NaN.
pub(super) fn fill_progressions<T: Real>(values: &mut [T], structure: &Structure) -> Option<usize> {
    let variable_axis = structure.find_variable_axis().filter(|_| structure.shape.len() == 2)?;
    let [variables, samples] =
        [variable_axis, 1 - variable_axis].map(|axis| AxisStride::new(structure.shape, axis));
    let is_ordered = structure.is_ordered(1 - variable_axis);
    let is_fillable = samples.flag_slices(values, |value| is_ordered || !value.is_nan());
    let mut has_filled = false;
    for variable in 0..variables.length {
        let get_offset = |index: usize| variable * variables.stride + index * samples.stride;
        let points = (0..samples.length).map(|at| (at as f64, values[get_offset(at)].to_double()));
        let known = points.filter(|point| !point.1.is_nan());
        let (Some(first), Some(last)) = (known.clone().next(), known.clone().next_back()) else {
            continue;
        };
        let slope = (last.1 - first.1) / (last.0 - first.0);
        let predict = |index: f64| first.1 + slope * (index - first.0);
        let tolerance = 4.0 * T::epsilon().to_double() * first.1.abs().max(last.1.abs());
        if slope.abs() > tolerance
            && known.clone().all(|(index, value)| (predict(index) - value).abs() <= tolerance)
            && known.count() >= MIN_PROGRESSION_LEN
        {
            for index in (0..samples.length).filter(|&index| is_fillable[index]) {
                if values[get_offset(index)].is_nan() {
                    values[get_offset(index)] = to_finite(predict(index as f64));
                    has_filled = true;
                }
            }
        }
    }
    has_filled.then_some(1 - variable_axis)
}

/// Overwrites planes where their mask is true.
type PlaneFiller<'a, T> = &'a dyn Fn(&mut [T], &[bool], Layout) -> Result<()>;

/// Applies `fill_planes` to the planes that span `axes`, and leaves the empty ones NaN. The
/// planes of one color axis are passed together.
pub(super) fn fill_along_axes<T: Real>(
    values: &mut [T],
    shape: &[usize],
    axes: &[usize],
    time_axis: Option<usize>,
    fill_planes: PlaneFiller<T>,
) -> Result<()> {
    let mut channel_axes = list_other_axes(shape.len(), axes);
    channel_axes.sort_by_key(|&axis| (2..=MAX_COLOR_COUNT).contains(&shape[axis]));
    let color_count = channel_axes.last().map(|&axis| shape[axis]);
    let color_count = color_count.filter(|length| (2..=MAX_COLOR_COUNT).contains(length));
    let frame_axis = axes.iter().position(|&axis| Some(axis) == time_axis);
    with_permuted_axes(values, shape, &[&channel_axes, axes].concat(), |values, shape| {
        let extent = &shape[channel_axes.len()..];
        let plane_len: usize = extent.iter().product();
        for planes in values.chunks_mut(color_count.map_or(usize::MAX, |count| count * plane_len)) {
            let missing = flag_missing(planes)?;
            let is_empty =
                Vec::from_iter(missing.chunks(plane_len).map(|flags| !flags.contains(&false)));
            let mut start = 0;
            for run in is_empty.chunk_by(bool::eq) {
                let range = start..start + run.len() * plane_len;
                start = range.end;
                if !run[0] && missing[range.clone()].contains(&true) {
                    let layout = Layout { channel_count: run.len(), extent, frame_axis };
                    fill_planes(&mut planes[range.clone()], &missing[range], layout)?;
                }
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests;
