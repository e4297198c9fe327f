//! Rendering of filters as one figure, with their indices, scales and axes.

mod canvas;
mod recording;

use super::mosaic::{arrange_grid, mosaic, render_planes};
use crate::tensor::{Tensor, indices};
use canvas::{Canvas, TEXT_HEIGHT, measure_text};

/// A larger figure would take seconds to compress, and its labels would be too small on a screen.
const MAX_PIXEL_COUNT: usize = 16_000_000;
/// The space in pixels around the parts of a panel.
const MARGIN: usize = 8;
/// The height in pixels above a panel's plot.
const TITLE_HEIGHT: usize = TEXT_HEIGHT + 2 * MARGIN;
/// An image filter is enlarged until it is about as wide as the title `99: ±0.25`.
const MIN_IMAGE_WIDTH: usize = 104;
/// A filter with several channels or frames is enlarged until its pixels have this side.
const MIN_ZOOM: usize = 3;

/// Renders `filters` of `shape` `[channels, filters, support...]` as an image `[height, width, 3]`
/// with values from 0 to 1, or as their [`mosaic`] if that image would be too large.
pub(crate) fn render_preview(shape: &[usize], filters: &[f32]) -> Tensor<f32, 3> {
    let channel_count = shape[0];
    let filter_count = shape[1];
    let support = Vec::from_iter(shape[2..].iter().copied().filter(|&length| length > 1));
    let support_len: usize = support.iter().product();
    let get_values =
        |filter| filters.chunks(support_len).skip(filter).step_by(filter_count).flatten();
    let peaks = Vec::from_iter(
        (0..filter_count)
            .map(|filter| get_values(filter).fold(0.0f32, |peak, value| peak.max(value.abs()))),
    );
    let titles =
        Vec::from_iter(peaks.iter().enumerate().map(|(filter, &peak)| format_title(filter, peak)));
    let title_width = titles.iter().map(|title| measure_text(title)).max().unwrap_or(0);
    let render_panel = |filter: usize| {
        let scale = peaks[filter].max(f32::MIN_POSITIVE);
        let values = Vec::from_iter(get_values(filter).map(|value| value / scale));
        let (mut canvas, title_left) = match support[..] {
            // A filter of one sample is a spectrum over the channels.
            [] => recording::render_panel(&values, channel_count, "channel"),
            [length] => recording::render_panel(&values, length, "sample"),
            _ => (render_image_panel(&values, channel_count, &support, title_width), MARGIN),
        };
        canvas.draw_text(MARGIN, title_left, &titles[filter]);
        canvas.0
    };
    let first_panel = render_panel(0);
    let [height, width, _] = first_panel.shape();
    if filter_count * height * width > MAX_PIXEL_COUNT {
        return mosaic(shape, filters);
    }
    arrange_grid(&Vec::from_iter(
        [first_panel].into_iter().chain((1..filter_count).map(render_panel)),
    ))
}

/// Returns the index of a filter and its `peak`, with two significant digits.
fn format_title(filter: usize, peak: f32) -> String {
    let scientific = format!("{peak:.1e}");
    match scientific.parse::<f32>() {
        Ok(0.0) => format!("{filter}: unused"),
        Ok(rounded) if (0.01..1e4).contains(&rounded) => format!("{filter}: ±{rounded}"),
        _ => format!("{filter}: ±{scientific}"),
    }
}

/// Draws `values` from -1 to 1 with zero as middle grey. Three channels are colours, and any other
/// number form a grid in row-major order.
fn render_image_panel(
    values: &[f32],
    channel_count: usize,
    support: &[usize],
    title_width: usize,
) -> Canvas {
    let levels = Vec::from_iter(values.iter().map(|value| 0.5 + 0.5 * value));
    let image = match channel_count {
        1 | 3 => render_planes(&levels, channel_count, support),
        _ => {
            let channels = levels.chunks(levels.len() / channel_count);
            arrange_grid(&Vec::from_iter(
                channels.map(|channel| render_planes(channel, 1, support)),
            ))
        }
    };
    let [height, width, colour_count] = image.shape();
    let zoom = (MIN_IMAGE_WIDTH / width.max(height)).max(MIN_ZOOM);
    let mut canvas =
        Canvas::new(TITLE_HEIGHT + zoom * height, (zoom * width).max(title_width) + 2 * MARGIN);
    for [y, x] in indices([height, width]) {
        let top = TITLE_HEIGHT + zoom * y;
        let left = MARGIN + zoom * x;
        let colour = [0, 1, 2].map(|channel| image[[y, x, channel % colour_count]]);
        canvas.fill_rectangle(top..top + zoom, left..left + zoom, colour);
    }
    canvas
}

#[cfg(test)]
mod tests;
