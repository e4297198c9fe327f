//! Tensor PCA of longitudinal data, after TCAM (Mor et al. 2022).
//!
//! The data is `[subjects, species, visits]`. In the treated half of the subjects, three species
//! drift over time, by less than subjects differ from each other. One component isolates that drift,
//! and it classifies subjects that the fit has not seen.
//!
//! `cargo run --release --example longitudinal_pca`

use tubal::prelude::*;

const SPECIES_COUNT: usize = 50;
const VISIT_COUNT: usize = 12;
const RESPONSIVE_SPECIES: [usize; 3] = [7, 21, 40];

fn is_treated(subject: usize) -> bool {
    subject % 2 == 1
}

/// Log abundances: a baseline for each subject, noise at each visit, and the treatment's drift.
fn simulate_cohort(subject_count: usize, seed: u64) -> tubal::Result<Tensor<f64, 3>> {
    let shape = [subject_count, SPECIES_COUNT, VISIT_COUNT];
    let baselines = Tensor::random([subject_count, SPECIES_COUNT, 1], seed);
    let drift = Tensor::from_fn(shape, |[subject, species, visit]| {
        let responds = is_treated(subject) && RESPONSIVE_SPECIES.contains(&species);
        if responds { 2.0 * visit as f64 / VISIT_COUNT as f64 } else { 0.0 }
    });
    Ok(drift + baselines.view().broadcast(shape)? + 0.3 * Tensor::<f64, 3>::random(shape, seed + 1))
}

fn main() -> tubal::Result<()> {
    let model = TensorPca::new().variance(0.95).fit(&simulate_cohort(40, 0)?, &Dct)?.model;
    println!("{} components explain 95% of the variance", model.slice_indices().len());

    // Slice 0 of the DCT is the mean over the visits, and slice 1 is the trend.
    let trend =
        model.slice_indices().iter().position(|&slice| slice == 1).expect("a trend is selected");
    let weights = model.loadings().at(0, trend)?;
    let species = Vec::from_iter((0..SPECIES_COUNT).filter(|&species| weights[[0, species]] > 0.3));
    let percent = 100.0 * model.explained_variance_ratio()[trend];
    println!("component {trend} ({percent:.1}%) is a trend in species {species:?}");

    // The trend's basis vector falls over time, so a rise has a negative score.
    let scores = model.project(&simulate_cohort(100, 2)?)?;
    let is_correct = |&subject: &usize| (scores[[subject, trend]] < 0.0) == is_treated(subject);
    println!("its sign classifies {} of 100 new subjects", (0..100).filter(is_correct).count());
    Ok(())
}
