//! Table 1: PSNR against the number of filters.

use tubal::prelude::*;

use crate::setup::{Metrics, Setup, compute_metrics};
use crate::study::{Line, Plot, Result, Study, Summary};

/// The paper's PSNR for 20, 40, 60, 80 and 100 filters.
const PUBLISHED_PSNR: [f64; 5] = [70.63, 94.45, 98.35, 104.43, 104.70];

/// The paper's λ of 1, in this library's units.
const LAMBDA: f64 = 0.01;

pub fn run_experiment(study: &Study, setup: &Setup) -> Result<()> {
    let names = ["learned, 99%", "random, 99%"];
    let mut lines = names.map(|name| Line { name: name.into(), points: Vec::new() });
    // The paper does not state the peak value of its PSNR. Adding this offset gives the PSNR
    // relative to each image's maximum.
    let compute_peak_db =
        |index| Ok(20.0 * f64::from(setup.singles.at(1, index)?.norm_max()).log10());
    let peak_offset = Summary::from_values(
        (0..setup.singles.shape()[1]).map(compute_peak_db).collect::<Result<Vec<_>>>()?,
    )
    .mean;
    let mut rows = Vec::new();
    let mut lambda_guess = 1e-5;
    for (fifths, published) in (1..=5).zip(PUBLISHED_PSNR) {
        let filter_count = setup.filter_count * fifths / 5;
        study.log_progress(format_args!("learning and testing {filter_count} filters"));
        let learner =
            setup.make_learner(filter_count).lambda(LAMBDA).iterations(3 * setup.iterations);
        let learned = learner.fit(&setup.fruit)?.model;
        let models = [&learned, &make_random_model(&learned)?];

        let published = if study.quick { String::new() } else { format!("{published:.2}") };
        let mut row = format!("{filter_count},{published}");
        for model in models {
            append_cells(&mut row, &evaluate_with_admm(model, setup, &mut lambda_guess)?);
        }
        for (model, line) in models.into_iter().zip(&mut lines) {
            let encoded = model.coder().sparsity(0.99).encode(&setup.singles)?;
            let psnr =
                append_cells(&mut row, &compute_metrics(model, setup.singles.view(), &encoded)?);
            line.points.push((filter_count as f64, psnr));
        }
        rows.push(format!("{row},{peak_offset:.2}"));
    }
    let header = "filters,published_psnr,psnr_64,sparsity_64,random_psnr_64,random_sparsity_64,\
                  psnr_99,sparsity_99,random_psnr_99,random_sparsity_99,own_peak";
    study.write_table("tcsc-filters", header, rows)?;
    let title = "Converged, at 99% sparsity";
    study.write_plot("tcsc-filters", Plot { title, x_label: "filters", lines: lines.into() })
}

/// Appends the mean PSNR and sparsity to `row`, and returns the mean and deviation of the PSNR.
fn append_cells(row: &mut String, image_metrics: &[Metrics]) -> Summary {
    let psnr = Summary::from_values(image_metrics.iter().map(|metrics| metrics.psnr));
    let sparsity = Summary::from_values(image_metrics.iter().map(|metrics| metrics.sparsity));
    *row += &format!(",{:.2},{:.2}", psnr.mean, sparsity.mean);
    psnr
}

/// Returns the baseline: random unit-norm filters with the shape of `model`'s.
fn make_random_model(model: &TcscModel<f32, 4>) -> Result<TcscModel<f32, 4>> {
    let mut filters = Tensor::<f32, 4>::random(model.filters().shape(), 1);
    for index in 0..filters.shape()[1] {
        let mut filter = filters.slice_mut(1, index..=index)?;
        filter /= filter.norm();
    }
    Ok(TcscModel::new(filters)?)
}

/// The paper's test: 150 iterations of ADMM, at the λ that ends them at 64% sparsity.
fn evaluate_with_admm(
    model: &TcscModel<f32, 4>,
    setup: &Setup,
    lambda_guess: &mut f64,
) -> Result<Vec<Metrics>> {
    let coder = model.coder().admm_schedule(1e-3, 0.1, 100.0).iterations(150).tolerance(1e-9);
    // Each trial of λ is a full ADMM run, so the search uses one image.
    *lambda_guess =
        coder.lambda(*lambda_guess).sparsity(0.64).encode(&setup.singles.at(1, 0)?)?.lambda;
    compute_metrics(
        model,
        setup.singles.view(),
        &coder.lambda(*lambda_guess).encode(&setup.singles)?,
    )
}
