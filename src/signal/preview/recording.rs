//! The panel of a filter with one extent: curves, and for many channels a heat map.

use std::ops::Range;

use super::canvas::{BLACK, CHARACTER_WIDTH, Canvas, Colour, TEXT_HEIGHT, measure_text};
use super::{MARGIN, TITLE_HEIGHT};

/// More channels than this are overlaid, above a heat map. Stacked curves would be too flat.
const MAX_STACKED_COUNT: usize = 8;

/// Sizes in pixels.
const PLOT_WIDTH: usize = 320;
const OVERLAY_HEIGHT: usize = 128;
const MIN_CURVE_HEIGHT: usize = 48;
const MIN_HEAT_MAP_HEIGHT: usize = 240;
const TICK_LEN: usize = 4;
const MIN_TICK_DISTANCE: usize = 2 * TEXT_HEIGHT;

const BACKGROUND: Colour = [0.95; 3];
const ZERO_LINE: Colour = [0.75; 3];
const WEAK_CURVE: Colour = [0.55, 0.62, 0.7];
/// The ends of the heat map's scale. They stay distinct under colour blindness.
const POSITIVE: Colour = [0.7, 0.05, 0.1];
const NEGATIVE: Colour = [0.05, 0.3, 0.65];

/// Draws channels of `length` `values` from -1 to 1, all on one scale, over an axis named
/// `axis_name`. Returns the panel, and the left edge of its plot.
pub(super) fn render_panel(values: &[f32], length: usize, axis_name: &str) -> (Canvas, usize) {
    let channels = Vec::from_iter(values.chunks(length));
    let channel_count = channels.len();
    let is_stacked = channel_count <= MAX_STACKED_COUNT;
    let (rows_top, row_height) = match is_stacked {
        true => (TITLE_HEIGHT, (OVERLAY_HEIGHT / channel_count).max(MIN_CURVE_HEIGHT)),
        false => {
            (TITLE_HEIGHT + OVERLAY_HEIGHT + MARGIN, MIN_HEAT_MAP_HEIGHT.div_ceil(channel_count))
        }
    };
    let bottom = rows_top + channel_count * row_height;
    let left = 2 * MARGIN + measure_text(&format_channel(channel_count - 1));
    let mut canvas =
        Canvas::new(bottom + 2 * (TEXT_HEIGHT + MARGIN) + MARGIN, left + PLOT_WIDTH + 3 * MARGIN);
    let mut plot = Plot { canvas: &mut canvas, left };

    let get_rows =
        |channel: usize| rows_top + channel * row_height..rows_top + (channel + 1) * row_height;
    if is_stacked {
        for (channel, values) in channels.iter().enumerate() {
            let rows = get_rows(channel).start..get_rows(channel).end - 2;
            plot.draw_background(rows.clone());
            plot.draw_curve(rows, values, BLACK, 2);
        }
    } else {
        let rows = TITLE_HEIGHT..TITLE_HEIGHT + OVERLAY_HEIGHT;
        plot.draw_background(rows.clone());
        for (channel, values) in channels.iter().enumerate() {
            plot.draw_curve(rows.clone(), values, WEAK_CURVE, 1);
            plot.draw_heat_row(get_rows(channel), values);
        }
        let compute_energy =
            |channel: usize| channels[channel].iter().map(|value| value * value).sum::<f32>();
        let strongest = (0..channel_count)
            .rev()
            .max_by(|&a, &b| compute_energy(a).total_cmp(&compute_energy(b)))
            .unwrap_or(0);
        plot.draw_curve(rows.clone(), channels[strongest], BLACK, 2);
        plot.label_channel(rows, strongest);
    }
    for channel in
        (0..channel_count).step_by(select_tick_step(MIN_TICK_DISTANCE.div_ceil(row_height)))
    {
        plot.label_channel(get_rows(channel), channel);
    }
    plot.draw_axis(bottom, length, axis_name);
    (canvas, left)
}

fn format_channel(channel: usize) -> String {
    format!("ch{channel}")
}

/// Returns the smallest of 1, 2, 5, 10, 20... that is at least `min_step`.
fn select_tick_step(min_step: usize) -> usize {
    let power = 10usize.pow(min_step.max(1).ilog10());
    [1, 2, 5]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&step| step >= min_step)
        .unwrap_or(10 * power)
}

/// The `PLOT_WIDTH` columns of a panel from `left`. Each sample takes an equal part of them.
struct Plot<'a> {
    canvas: &'a mut Canvas,
    left: usize,
}

impl Plot<'_> {
    fn draw_background(&mut self, rows: Range<usize>) {
        let columns = self.left..self.left + PLOT_WIDTH;
        let middle = (rows.start + rows.end) / 2;
        self.canvas.fill_rectangle(rows, columns.clone(), BACKGROUND);
        self.canvas.fill_rectangle(middle..middle + 1, columns, ZERO_LINE);
    }

    fn draw_curve(&mut self, rows: Range<usize>, values: &[f32], colour: Colour, thickness: usize) {
        let last_index = values.len() - 1;
        let to_position = |x: usize| {
            (x as f64 * values.len() as f64 / PLOT_WIDTH as f64 - 0.5).clamp(0.0, last_index as f64)
        };
        let interpolate = |position: f64| {
            let previous = values[position as usize];
            previous + position.fract() as f32 * (values[position.ceil() as usize] - previous)
        };
        let to_row = |value: f32| {
            rows.start + ((0.5 - 0.5 * value) * (rows.len() - thickness) as f32).round() as usize
        };
        for x in 0..PLOT_WIDTH {
            // A pixel column covers the range of all its samples, so downsampling drops no spike.
            let ends = [x, x + 1].map(to_position);
            let samples = &values[ends[0].ceil() as usize..ends[1] as usize + 1];
            let covered = samples.iter().copied().chain(ends.map(interpolate)).map(to_row);
            let (top, bottom) =
                covered.fold((usize::MAX, 0), |(top, bottom), y| (top.min(y), bottom.max(y)));
            self.canvas.fill_rectangle(
                top..bottom + thickness,
                self.left + x..self.left + x + thickness,
                colour,
            );
        }
    }

    fn draw_heat_row(&mut self, rows: Range<usize>, values: &[f32]) {
        for x in 0..PLOT_WIDTH {
            let first = x * values.len() / PLOT_WIDTH;
            let samples = &values[first..((x + 1) * values.len() / PLOT_WIDTH).max(first + 1)];
            let extreme = samples.iter().fold(0.0f32, |extreme, &value| {
                if value.abs() > extreme.abs() { value } else { extreme }
            });
            let end_colour = if extreme > 0.0 { POSITIVE } else { NEGATIVE };
            let colour = [0, 1, 2].map(|index| {
                BACKGROUND[index] + extreme.abs() * (end_colour[index] - BACKGROUND[index])
            });
            self.canvas.fill_rectangle(rows.clone(), self.left + x..self.left + x + 1, colour);
        }
    }

    fn label_channel(&mut self, rows: Range<usize>, channel: usize) {
        let label = format_channel(channel);
        let middle = (rows.start + rows.end) / 2;
        self.canvas.fill_rectangle(middle..middle + 1, self.left - TICK_LEN..self.left, BLACK);
        self.canvas.draw_text(
            middle - TEXT_HEIGHT / 2,
            self.left - MARGIN - measure_text(&label),
            &label,
        );
    }

    /// Draws the ticks of `length` samples from the row `top`, and `name` below them.
    fn draw_axis(&mut self, top: usize, length: usize, name: &str) {
        let label_width = measure_text(&length.to_string()) + 2 * CHARACTER_WIDTH;
        for sample in
            (0..length).step_by(select_tick_step((length * label_width).div_ceil(PLOT_WIDTH)))
        {
            let x = self.left + (2 * sample + 1) * PLOT_WIDTH / (2 * length);
            let label = sample.to_string();
            self.canvas.fill_rectangle(top..top + TICK_LEN, x..x + 1, BLACK);
            self.canvas.draw_text(top + MARGIN, x + 1 - measure_text(&label) / 2, &label);
        }
        let name_left = self.left + (PLOT_WIDTH - measure_text(name)) / 2;
        self.canvas.draw_text(top + TEXT_HEIGHT + 2 * MARGIN, name_left, name);
    }
}
