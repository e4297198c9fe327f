//! Salt-and-pepper noise, and impulses of any value.

use super::Image;
use crate::Real;
use crate::signal::{detect_clipping, estimate_center_and_step, select_quantile};
use crate::support::memory;

/// The density of an extreme value is the `DENSITY_QUANTILE` of its fractions in segments of
/// `DENSITY_SEGMENT_LEN` values, so that saturated regions do not count.
const DENSITY_SEGMENT_LEN: usize = 256;
const DENSITY_QUANTILE: f64 = 0.3;
/// The maximum density of salt, and of pepper. A more common value is the background.
const MAX_DENSITY: f64 = 0.45;
/// The minimum number of isolated extreme values, as a fraction of that for independent pixels.
/// Line art has almost none. Saturated regions inflate the density, so the fraction is low.
const MIN_ISOLATED_FRACTION: f64 = 0.1;
/// The radii of the window in which an extreme value is examined, for an image and for a single row.
const WINDOW_RADII: [[usize; 2]; 2] = [[3, 3], [0, 12]];
/// It belongs to a saturated region if its count there is this many standard deviations too high.
const MAX_COUNT_SCORE: f64 = 4.5;
/// It is clipped noise if it is within this many standard deviations of the other values' median.
const MAX_CLIPPED_DISTANCE: f64 = 2.5;

/// The radii of the neighbourhood of an impulse, for an image and for a single row.
const NEIGHBOUR_RADII: [[usize; 2]; 2] = [[1, 1], [0, 3]];
/// The minimum number of known neighbours.
const MIN_NEIGHBOUR_COUNT: usize = 4;
/// An impulse exceeds its neighbours by this many standard deviations of the noise, plus their own
/// range. If all are known, the extreme ones do not count: a line or a corner has two similar
/// neighbours, so a single one is an impulse too.
const MIN_IMPULSE_SCORE: f64 = 3.0;
/// A peak is not an impulse if each adjacent pixel has this fraction of its height. For a centred
/// Gaussian, that holds from a standard deviation of 0.52 pixels.
const MIN_ADJACENT_FRACTION: f64 = 0.15;
/// Highlights and fine texture pass those tests too. A distinct impulse also exceeds its neighbours
/// by `MIN_SPREAD_RATIO` times the `SPREAD_QUANTILE` of the deviations in its window, and by
/// `MIN_STEP_RATIO` times the plane's median step, and hardly raises the adjacent pixels. That
/// lowered the RMS change of 17 clean photographs from about 1 to under 0.1.
const MIN_SPREAD_RATIO: f64 = 3.0;
const SPREAD_QUANTILE: f64 = 0.8;
const MIN_STEP_RATIO: f64 = 4.0;
const MAX_MEAN_ADJACENT_FRACTION: f64 = 0.1;
/// Above this density of distinct impulses, the other candidates are more likely impulses than not.
const MIN_IMPULSE_DENSITY: f64 = 0.002;
/// Each pass uncovers the impulses that those of the last one hid.
const PASS_COUNT: usize = 3;

/// Returns the pixels within `radii` of `[row, column]`, except that pixel.
fn list_window(
    image: Image,
    [row, column]: [usize; 2],
    radii: &[[usize; 2]; 2],
) -> impl Iterator<Item = [usize; 2]> + use<> {
    let [height, width] = image.shape;
    let [row_radius, column_radius] = radii[usize::from(height == 1)];
    let rows = row.saturating_sub(row_radius)..height.min(row + row_radius + 1);
    let columns = column.saturating_sub(column_radius)..width.min(column + column_radius + 1);
    rows.flat_map(move |row| columns.clone().map(move |column| [row, column]))
        .filter(move |&pixel| pixel != [row, column])
}

fn read_pixel<T: Real>(plane: &[T], image: Image, [row, column]: [usize; 2]) -> f64 {
    plane[image.get_offset(row, column)].to_double()
}

/// Writes the known values within `radii` of `pixel`, except its own, to `values`.
fn read_window<T: Real>(
    plane: &[T],
    image: Image,
    pixel: [usize; 2],
    radii: &[[usize; 2]; 2],
    values: &mut Vec<f64>,
) {
    values.clear();
    list_window(image, pixel, radii)
        .map(|other| read_pixel(plane, image, other))
        .filter(|value| !value.is_nan())
        .for_each(|value| values.push(value));
}

/// The number of neighbours of an interior pixel.
fn count_neighbours(image: Image) -> usize {
    let radii = NEIGHBOUR_RADII[usize::from(image.shape[0] == 1)];
    radii.iter().map(|radius| 2 * radius + 1).product::<usize>() - 1
}

/// Returns true if enough pixels of value `level` are isolated for independent draws of `density`.
fn is_scattered<T: Real>(plane: &[T], images: &[Image], level: f64, density: f64) -> bool {
    let count_isolated = |&image: &Image| {
        let has_level = |pixel: [usize; 2]| read_pixel(plane, image, pixel) == level;
        list_pixels(image)
            .filter(|&pixel| {
                has_level(pixel) && !list_window(image, pixel, &NEIGHBOUR_RADII).any(has_level)
            })
            .count()
    };
    let expected_count =
        plane.len() as f64 * density * (1.0 - density).powi(count_neighbours(images[0]) as i32);
    images.iter().map(count_isolated).sum::<usize>() as f64
        >= MIN_ISOLATED_FRACTION * expected_count
}

/// Returns true if a neighbour of `pixel` is within `tolerance` of it, and of a third pixel.
fn is_line_end<T: Real>(plane: &[T], image: Image, pixel: [usize; 2], tolerance: f64) -> bool {
    let list_similar = |center: [usize; 2]| {
        let value = read_pixel(plane, image, center);
        list_window(image, center, &NEIGHBOUR_RADII)
            .filter(move |&other| (read_pixel(plane, image, other) - value).abs() <= tolerance)
    };
    list_similar(pixel).any(|neighbour| list_similar(neighbour).any(|other| other != pixel))
}

/// Returns the heights above the background of the pixels adjacent to `pixel`, relative to its own.
/// A point spread function raises them. They are NaN for missing pixels.
fn measure_adjacent_fractions<T: Real>(
    plane: &[T],
    image: Image,
    pixel: [usize; 2],
) -> impl Iterator<Item = f64> {
    let mut window = Vec::new();
    read_window(plane, image, pixel, &WINDOW_RADII, &mut window);
    let background = select_quantile(&mut window, 0.5).unwrap_or(f64::NAN);
    let read_height = move |other: [usize; 2]| read_pixel(plane, image, other) - background;
    list_window(image, pixel, &[[1, 1], [0, 1]])
        .filter(move |other| other[0] == pixel[0] || other[1] == pixel[1])
        .map(move |other| read_height(other) / read_height(pixel))
}

fn list_pixels(image: Image) -> impl Iterator<Item = [usize; 2]> {
    (0..image.shape[0]).flat_map(move |row| (0..image.shape[1]).map(move |column| [row, column]))
}

/// Sets the values to NaN that equal an extreme which is scattered over the whole `plane`.
pub(super) fn mark_salt_and_pepper<T: Real>(
    plane: &mut [T],
    images: &[Image],
    measure_sigma: &dyn Fn(&[T]) -> f64,
) {
    let measure_density = |level: f64| {
        let compute_fraction = |segment: &[T]| {
            segment.iter().filter(|value| value.to_double() == level).count() as f64
                / segment.len() as f64
        };
        let mut fractions = Vec::from_iter(plane.chunks(DENSITY_SEGMENT_LEN).map(compute_fraction));
        let density = select_quantile(&mut fractions, DENSITY_QUANTILE)?;
        (density > 0.0 && density < MAX_DENSITY && is_scattered(plane, images, level, density))
            .then_some((level, density))
    };
    let extremes =
        Vec::from_iter(detect_clipping(plane).into_iter().flatten().filter_map(measure_density));
    if extremes.is_empty() {
        return;
    }
    let find_extreme = |value: f64| extremes.iter().find(|extreme| extreme.0 == value);
    let mut marked = memory::copy_to_vec(plane);
    marked
        .iter_mut()
        .filter(|value| find_extreme(value.to_double()).is_some())
        .for_each(|value| *value = T::nan());
    let max_distance = MAX_CLIPPED_DISTANCE * measure_sigma(&marked);
    let mut window = Vec::new();
    for (image, pixel) in
        images.iter().flat_map(|&image| list_pixels(image).map(move |pixel| (image, pixel)))
    {
        let offset = image.get_offset(pixel[0], pixel[1]);
        let Some(&(level, density)) = find_extreme(plane[offset].to_double()) else { continue };
        read_window(plane, image, pixel, &WINDOW_RADII, &mut window);
        let expected_count = density * window.len() as f64;
        let max_count =
            expected_count + MAX_COUNT_SCORE * (expected_count * (1.0 - density)).sqrt() + 1.0;
        let is_saturated =
            window.iter().filter(|&&value| value == level).count() as f64 > max_count;
        window.retain(|&value| find_extreme(value).is_none());
        let median = select_quantile(&mut window, 0.5);
        if is_saturated || median.is_some_and(|median| (median - level).abs() <= max_distance) {
            marked[offset] = plane[offset];
        }
    }
    plane.copy_from_slice(&marked);
}

/// Returns the distance by which `pixel` exceeds its neighbours, if it is an impulse candidate in
/// noise of `sigma`. `neighbours` is scratch space.
fn measure_impulse<T: Real>(
    plane: &[T],
    image: Image,
    pixel: [usize; 2],
    sigma: f64,
    neighbours: &mut Vec<f64>,
) -> Option<f64> {
    let value = read_pixel(plane, image, pixel);
    read_window(plane, image, pixel, &NEIGHBOUR_RADII, neighbours);
    let min_distance = MIN_IMPULSE_SCORE * sigma;
    let near_count =
        neighbours.iter().filter(|&&other| (other - value).abs() <= min_distance).count();
    if near_count > 1 || neighbours.len() < MIN_NEIGHBOUR_COUNT {
        return None;
    }
    neighbours.sort_unstable_by(f64::total_cmp);
    let trimmed_count = usize::from(neighbours.len() == count_neighbours(image));
    let low = neighbours[trimmed_count];
    let high = neighbours[neighbours.len() - 1 - trimmed_count];
    let excess = (value - high).max(low - value);
    let is_candidate = excess > min_distance + high - low
        && !is_line_end(plane, image, pixel, min_distance)
        && measure_adjacent_fractions(plane, image, pixel)
            .any(|fraction| fraction.is_nan() || fraction <= MIN_ADJACENT_FRACTION);
    is_candidate.then_some(excess)
}

/// Returns true if the scene cannot explain a candidate at `pixel` that exceeds its neighbours by
/// `excess`: it is far above the texture around it, and is not blurred as a highlight would be.
fn is_distinct<T: Real>(plane: &[T], image: Image, pixel: [usize; 2], excess: f64) -> bool {
    let mut window = Vec::new();
    read_window(plane, image, pixel, &WINDOW_RADII, &mut window);
    let median = select_quantile(&mut window, 0.5).unwrap_or(0.0);
    window.iter_mut().for_each(|value| *value = (*value - median).abs());
    let spread = select_quantile(&mut window, SPREAD_QUANTILE).unwrap_or(0.0);
    let fractions = Vec::from_iter(
        measure_adjacent_fractions(plane, image, pixel).filter(|fraction| !fraction.is_nan()),
    );
    excess > MIN_SPREAD_RATIO * spread
        && fractions.iter().sum::<f64>() <= MAX_MEAN_ADJACENT_FRACTION * fractions.len() as f64
}

/// Sets the values of `plane` to NaN that stand out from their neighbours, in noise of `sigma`.
pub(super) fn mark_impulses<T: Real>(plane: &mut [T], images: &[Image], sigma: f64) {
    let min_excess = MIN_STEP_RATIO * estimate_center_and_step(plane).1;
    let mut neighbours = Vec::new();
    for &image in images {
        let mut has_impulse_noise = false;
        for _ in 0..PASS_COUNT {
            let mut candidates = Vec::from_iter(list_pixels(image).filter_map(|pixel| {
                let excess = measure_impulse(plane, image, pixel, sigma, &mut neighbours)?;
                Some((pixel, excess > min_excess && is_distinct(plane, image, pixel, excess)))
            }));
            let distinct_count = candidates.iter().filter(|candidate| candidate.1).count();
            let pixel_count = image.shape[0] * image.shape[1];
            has_impulse_noise |= distinct_count as f64 > MIN_IMPULSE_DENSITY * pixel_count as f64;
            candidates.retain(|candidate| has_impulse_noise || candidate.1);
            if candidates.is_empty() {
                break;
            }
            for ([row, column], _) in candidates {
                plane[image.get_offset(row, column)] = T::nan();
            }
        }
    }
}
