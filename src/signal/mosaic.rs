//! Rendering of filters or atoms as one image.

use crate::tensor::Tensor;

/// The height in pixels of the panel for one channel's curve.
const CURVE_HEIGHT: usize = 33;
/// The width in pixels of that panel.
const CURVE_WIDTH: usize = 128;
/// The gray level of a panel's zero line.
const AXIS_INTENSITY: f32 = 0.8;
/// The gray level of a panel's background.
const BACKGROUND_INTENSITY: f32 = 0.95;

/// Renders `atoms` of `shape` `[channels, atoms, support...]` as an image `[height, width, 1 or 3]`
/// with values from 0 to 1.
pub(crate) fn mosaic(shape: &[usize], atoms: &[f32]) -> Tensor<f32, 3> {
    let channels = shape[0];
    let atom_count = shape[1];
    let length = atoms.len() / (channels * atom_count);
    let support: Vec<usize> = shape[2..].iter().copied().filter(|&length| length > 1).collect();
    let render_atom = |atom: usize| {
        let values = atoms.chunks(length).skip(atom).step_by(atom_count).flatten();
        let peak = values.clone().fold(f32::MIN_POSITIVE, |peak, value| peak.max(value.abs()));
        let values: Vec<f32> = values.map(|value| 0.5 + 0.5 * (value / peak)).collect();
        match support[..] {
            [] => render_curves(&values, channels),
            [length] => render_curves(&values, length),
            _ => render_planes(&values, channels, &support),
        }
    };
    arrange_grid(&(0..atom_count).map(render_atom).collect::<Vec<_>>())
}

/// Renders one atom: three channels as RGB, any other number stacked vertically, and the planes
/// along further axes side by side.
pub(super) fn render_planes(values: &[f32], channels: usize, support: &[usize]) -> Tensor<f32, 3> {
    // The image plane is the pair of adjacent axes with the largest area.
    let row_axis =
        (0..support.len() - 1).max_by_key(|&axis| support[axis] * support[axis + 1]).unwrap_or(0);
    let height = support[row_axis];
    let width = support[row_axis + 1];
    let inner_len: usize = support[row_axis + 2..].iter().product();
    let frame_count = support.iter().product::<usize>() / (height * width);
    let color_count = if channels == 3 { 3 } else { 1 };
    Tensor::from_fn(
        [channels / color_count * height, frame_count * width, color_count],
        |[y, x, color]| {
            let channel = y / height + color;
            let frame = x / width;
            let plane = channel * frame_count / inner_len + frame / inner_len;
            values[((plane * height + y % height) * width + x % width) * inner_len
                + frame % inner_len]
        },
    )
}

/// Plots each chunk of `length` values as a black curve, in vertically stacked panels.
fn render_curves(values: &[f32], length: usize) -> Tensor<f32, 3> {
    let interpolate = |curve: usize, x: usize| {
        let position = (x * (length - 1)) as f32 / CURVE_WIDTH as f32;
        let get_sample = |index: usize| values[curve * length + index.min(length - 1)];
        get_sample(position as usize)
            + position.fract() * (get_sample(position as usize + 1) - get_sample(position as usize))
    };
    let to_row = |level: f32| ((1.0 - level) * (CURVE_HEIGHT - 1) as f32).round() as usize;
    let mut image =
        Tensor::from_fn([values.len() / length * CURVE_HEIGHT, CURVE_WIDTH, 1], |[y, ..]| {
            if y % CURVE_HEIGHT == to_row(0.5) { AXIS_INTENSITY } else { BACKGROUND_INTENSITY }
        });
    for [curve, x] in crate::tensor::indices([values.len() / length, CURVE_WIDTH]) {
        // A pixel column covers the range of all its samples, so downsampling drops no spike.
        let first_sample = (x * (length - 1)).div_ceil(CURVE_WIDTH);
        let column_samples = values[curve * length..]
            [first_sample..(x + 1) * (length - 1) / CURVE_WIDTH + 1]
            .iter()
            .copied();
        let rows =
            column_samples.chain([interpolate(curve, x), interpolate(curve, x + 1)]).map(to_row);
        let (top, bottom) =
            rows.fold((usize::MAX, 0), |(top, bottom), y| (top.min(y), bottom.max(y)));
        (top..=bottom).for_each(|y| image[[curve * CURVE_HEIGHT + y, x, 0]] = 0.0);
    }
    image
}

/// Arranges `tiles` of equal shape in an approximately square grid with white separators.
pub(super) fn arrange_grid(tiles: &[Tensor<f32, 3>]) -> Tensor<f32, 3> {
    let [height, width, color_count] = tiles[0].shape();
    let height = height + 1;
    let width = width + 1;
    let columns =
        ((tiles.len() * height) as f64 / width as f64).sqrt().ceil().min(tiles.len() as f64)
            as usize;
    let shape = [tiles.len().div_ceil(columns) * height + 1, columns * width + 1, color_count];
    Tensor::from_fn(shape, |[y, x, color]| match (y % height, x % width) {
        (0, _) | (_, 0) => 1.0,
        (row, column) => tiles
            .get(y / height * columns + x / width)
            .map_or(1.0, |tile| tile[[row - 1, column - 1, color]]),
    })
}
