//! Lines with error bars, as SVG.

use std::ops::Range;
use std::path::Path;

use plotters::prelude::*;

use super::Result;

/// The Okabe-Ito palette, whose colours are distinguishable with colour blindness.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(90, 90, 90),
];

/// A mean and a standard deviation.
#[derive(Clone, Copy)]
pub struct Summary {
    pub mean: f64,
    pub deviation: f64,
}

impl Summary {
    pub fn from_values(values: impl IntoIterator<Item = f64>) -> Self {
        let values = Vec::from_iter(values);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, deviation: (squares / (values.len() - 1).max(1) as f64).sqrt() }
    }

    fn bounds(self) -> [f64; 2] {
        [self.mean - self.deviation, self.mean + self.deviation]
    }
}

pub struct Line {
    pub name: String,
    pub points: Vec<(f64, Summary)>,
}

/// A plot of PSNR against the quantity that `x_label` names.
pub struct Plot<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub lines: Vec<Line>,
}

impl Plot<'_> {
    pub fn write_svg(&self, path: &Path) -> Result<()> {
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let x_range = compute_axis_range(points().map(|point| point.0));
        let y_range = compute_axis_range(points().flat_map(|point| point.1.bounds()));
        let root_area = SVGBackend::new(path, (680, 400)).into_drawing_area();
        root_area.fill(&WHITE)?;
        let (chart_area, legend_area) = root_area.split_horizontally(540);
        let mut chart = ChartBuilder::on(&chart_area)
            .caption(self.title, ("sans-serif", 19))
            .margin(10)
            .x_label_area_size(42)
            .y_label_area_size(66)
            .build_cartesian_2d(x_range, y_range)?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.x_label).y_desc("PSNR (dB)").label_style(("sans-serif", 15));
        mesh.x_label_formatter(&|value| format!("{}", (value * 1e3).round() / 1e3));
        mesh.x_labels(8).max_light_lines(0).bold_line_style(BLACK.mix(0.1)).draw()?;

        for (index, (line, colour)) in (0..).zip(self.lines.iter().zip(COLOURS)) {
            // Later lines are thinner, so that they do not cover earlier ones.
            let width = if index < 2 { 4 } else { 2 };
            let legend_y = 50 + 22 * index;
            let means = line.points.iter().map(|(x, summary)| (*x, summary.mean));
            chart.draw_series(LineSeries::new(means, colour.stroke_width(width)))?;
            chart.draw_series(line.points.iter().map(|&(x, summary)| {
                let [low, high] = summary.bounds();
                ErrorBar::new_vertical(x, low, summary.mean, high, colour.filled(), 7)
            }))?;
            legend_area.draw(&Circle::new((8, legend_y + 5), 5, colour.filled()))?;
            legend_area.draw(&Text::new(line.name.as_str(), (20, legend_y), ("sans-serif", 15)))?;
        }
        Ok(root_area.present()?)
    }
}

/// Returns a range that contains all `values`, with a margin.
fn compute_axis_range(values: impl Iterator<Item = f64>) -> Range<f64> {
    let extend_range = |(low, high): (f64, f64), value| (low.min(value), high.max(value));
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), extend_range);
    let margin = (0.04 * (high - low)).max(1e-3);
    low - margin..high + margin
}
