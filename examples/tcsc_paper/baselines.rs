//! Figures 5 and 6: TCSC against encoding each channel separately.

use tubal::prelude::*;

use crate::setup::{Metrics, Setup, compute_metrics, learn_at_sparsity};
use crate::study::{Images, Line, Plot, Result, Study, Summary};

/// The fraction of non-zero coefficients, times the number of filters: with 100 filters, 0.6 is a
/// sparsity of 99.4%. A converged lasso on one channel cannot exceed 1.
const TRAINING_DENSITIES: [(&str, f64); 2] = [("low", 0.6), ("high", 0.15)];
const TEST_DENSITIES: [f64; 7] = [0.05, 0.1, 0.2, 0.4, 0.6, 1.2, 1.8];

/// The maximum tested number of non-zeros per image value.
const MAX_NON_ZEROS_PER_VALUE: f64 = 0.61;

/// The results of one method.
struct Curve {
    name: &'static str,
    /// For each sparsity, the metrics of each image.
    points: Vec<Vec<Metrics>>,
}

pub fn run_experiment(study: &Study, setup: &Setup) -> Result<()> {
    let test_images = Tensor::concatenate(1, &[setup.singles.view(), setup.fruit.view()])?;
    let mut training_rows = Vec::new();
    let mut rows = Vec::new();
    for (level, density) in TRAINING_DENSITIES {
        let sparsity = 1.0 - density / setup.filter_count as f64;
        let mut learn_model = |name, learner| {
            study
                .log_progress(format_args!("learning {name} at {:.2}% sparsity", 100.0 * sparsity));
            let (model, actual_sparsity) = learn_at_sparsity(learner, &setup.city, sparsity)?;
            let lambda = model.lambda().unwrap_or_default();
            training_rows
                .push(format!("{level},{name},{lambda:.5},{:.3}", 100.0 * actual_sparsity));
            Result::<_>::Ok(model)
        };
        let joint = learn_model("TCSC", setup.make_learner(setup.filter_count))?;
        let per_channel =
            learn_model("SCSC", setup.make_learner(setup.filter_count).per_channel())?;
        let split = joint.split_channels()?;
        let stacked = per_channel.stack_channels()?;

        let mut curves: Vec<Curve> = Vec::new();
        for (name, model) in
            [("TCSC", joint), ("SCSC", per_channel), ("TDSC", split), ("SDTC", stacked)]
        {
            study.log_progress(format_args!("testing {name}"));
            curves.push(Curve {
                name,
                points: evaluate_model(&model, &test_images, setup.filter_count)?,
            });
        }
        rows.extend(curves.iter().flat_map(|curve| format_rows(level, curve)));
        let title = &format!("Trained at {:.2}% sparsity", 100.0 * sparsity);
        let x_label = "sparsity (%)";
        let lines = make_lines(&curves, |metrics| metrics.sparsity);
        study.write_plot(&format!("tcsc-sparsity-{level}"), Plot { title, x_label, lines })?;
        let x_label = "non-zero codes in a picture";
        let lines = make_lines(&curves, |metrics| metrics.non_zeros);
        study.write_plot(&format!("tcsc-non-zeros-{level}"), Plot { title, x_label, lines })?;
    }
    study.write_table("tcsc-training", "training,method,lambda,sparsity", training_rows)?;
    let header = "training,method,sparsity,non_zeros,psnr,psnr_deviation";
    study.write_table("tcsc-baselines", header, rows)
}

/// Encodes each image separately at each sparsity, warm-started from its previous, sparser codes.
fn evaluate_model(
    model: &TcscModel<f32, 4>,
    images: &Images,
    filter_count: usize,
) -> Result<Vec<Vec<Metrics>>> {
    let codes_per_value = model.filters().shape()[1] as f64 / 3.0;
    let fractions = TEST_DENSITIES.iter().map(|density| density / filter_count as f64);
    let fractions = Vec::from_iter(
        fractions.filter(|fraction| fraction * codes_per_value <= MAX_NON_ZEROS_PER_VALUE),
    );
    let mut curve = vec![Vec::new(); fractions.len()];
    for image_index in 0..images.shape()[1] {
        let image = images.at(1, image_index)?;
        let mut encoded = model.encode(&image)?;
        for (fraction, point) in fractions.iter().zip(&mut curve) {
            let coder = model.coder().start(&encoded.codes).lambda(encoded.lambda);
            encoded = coder.sparsity(1.0 - fraction).encode(&image)?;
            point.extend(compute_metrics(model, image, &encoded)?);
        }
    }
    Ok(curve)
}

fn format_rows(level: &str, Curve { name, points }: &Curve) -> Vec<String> {
    let format_row = |point: &Vec<Metrics>| {
        let summarize =
            |get_metric: fn(&Metrics) -> f64| Summary::from_values(point.iter().map(get_metric));
        let sparsity = summarize(|metrics| metrics.sparsity);
        let non_zeros = summarize(|metrics| metrics.non_zeros);
        let Summary { mean, deviation } = summarize(|metrics| metrics.psnr);
        format!(
            "{level},{name},{:.3},{:.0},{mean:.2},{deviation:.2}",
            sparsity.mean, non_zeros.mean
        )
    };
    points.iter().map(format_row).collect()
}

fn make_lines(curves: &[Curve], get_x: fn(&Metrics) -> f64) -> Vec<Line> {
    let to_point = |image_metrics: &Vec<Metrics>| {
        let psnr = Summary::from_values(image_metrics.iter().map(|metrics| metrics.psnr));
        (Summary::from_values(image_metrics.iter().map(get_x)).mean, psnr)
    };
    let to_line = |Curve { name, points }: &Curve| Line {
        name: name.to_string(),
        points: points.iter().map(to_point).collect(),
    };
    curves.iter().map(to_line).collect()
}
