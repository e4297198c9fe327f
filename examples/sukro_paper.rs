//! The experiments of Dantas, Gribonval, Lopes and da Costa, *Learning Dictionaries as Sums of
//! Kronecker Products*. docs/papers.md has the results.
//!
//! ```sh
//! cargo run --release --features cli --example sukro_paper -- DATA
//! cargo run --release --features cli --example sukro_paper -- --quick
//! ```

mod study;

use std::time::Instant;

use study::{Images, Line, Plot, Result, Study, Summary};
use tubal::prelude::*;
use tubal::restore::{Method, Protocol};
use tubal::signal::psnr;

const METHODS: [(&str, Method); 5] = [
    ("SuKro", Method::SuKro),
    ("SuKro, ADMM", Method::SuKroAdmm),
    ("K-SVD", Method::KSvd),
    ("SeDiL", Method::SeDiL),
    ("ODCT", Method::Odct),
];

/// The results of one dictionary type at one noise level.
struct Trial {
    name: &'static str,
    /// The number of Kronecker terms, or 0 for a dense dictionary.
    terms: usize,
    /// The PSNR of each image.
    psnr: Vec<f64>,
    /// The time to correlate one patch with all atoms.
    nanoseconds: f64,
}

impl Trial {
    /// Counts the multiplications and additions in that correlation, for 8×8 patches and 16×16
    /// atoms.
    fn count_operations(&self) -> f64 {
        let dense = 2 * 64 * 256;
        let term = 2 * (8 * 8 * 16 + 8 * 16 * 16);
        (if self.terms == 0 { dense } else { self.terms * term }) as f64
    }
}

fn main() -> std::process::ExitCode {
    Study::run_experiments(|study| {
        let named_images =
            study.load_images("classic")?.into_iter().step_by(if study.quick { 2 } else { 1 });
        let (names, images): (Vec<_>, Vec<_>) = named_images.unzip();
        let images = images.iter().map(convert_to_grey).collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        for sigma in [20.0, 50.0] {
            let trials = run_trials(study, &images, sigma)?;
            rows.extend(trials.iter().map(|trial| format_row(trial, sigma)));
            let title = &format!("Mean of {} pictures, σ = {sigma}", images.len());
            let write_plot = |name, x_label, lines| {
                study.write_plot(&format!("sukro-{name}-{sigma}"), Plot { title, x_label, lines })
            };
            write_plot("terms", "Kronecker terms", make_term_lines(&trials))?;
            write_plot(
                "operations",
                "operations a patch",
                make_lines(&trials, Trial::count_operations),
            )?;
            write_plot(
                "time",
                "nanoseconds a patch",
                make_lines(&trials, |trial| trial.nanoseconds),
            )?;
        }
        let names = Vec::from_iter(names.iter().map(|name| name.replace('"', "\"\"")));
        let names = names.join(" psnr\",\"");
        let header = format!("sigma,method,terms,operations,nanoseconds,psnr,\"{names} psnr\"");
        study.write_table("sukro", &header, rows)
    })
}

fn convert_to_grey(image: &Images) -> Result<Images> {
    let channels = image.shape()[0];
    Ok(image.mode_product(0, &Tensor::from_fn([1, channels], |_| 1.0 / channels as f32))?)
}

fn run_trials(study: &Study, images: &[Images], sigma: f64) -> Result<Vec<Trial>> {
    let sukro_term_counts = if study.quick { &[1, 4][..] } else { &[1, 2, 3, 5, 8, 12, 20][..] };
    let patch_count = if study.quick { 1000 } else { 40_000 };
    let settings =
        Denoise::new().sigma(sigma).protocol(Protocol::Paper).training_patches(patch_count);
    let mut trials = Vec::new();
    for (name, method) in METHODS {
        let term_counts = match method {
            Method::SuKro | Method::SuKroAdmm => sukro_term_counts,
            Method::KSvd => &[0],
            _ => &[1],
        };
        for &terms in term_counts {
            let mut settings = settings.clone().method(method);
            if term_counts.len() > 1 {
                settings = settings.terms(terms);
            }
            let mut trial = Trial { name, terms, psnr: Vec::new(), nanoseconds: f64::INFINITY };
            for (seed, clean) in (0..).zip(images) {
                let noisy = Images::random(clean.shape(), seed) * sigma as f32 + clean;
                let denoised = settings.run(&noisy)?;
                trial.psnr.push(psnr(&denoised.signals, clean, 255.0)?);
                trial.nanoseconds = trial.nanoseconds.min(match denoised.model.structure() {
                    Some(structure) => time_correlation(structure),
                    None => time_correlation(denoised.model.matrix()),
                });
            }
            let mean = Summary::from_values(trial.psnr.clone()).mean;
            study.log_progress(format_args!("σ = {sigma}, {name}, {terms} terms: {mean:.2} dB"));
            trials.push(trial);
        }
    }
    Ok(trials)
}

/// Measures the minimum time per patch, in nanoseconds, to correlate a batch on one thread.
fn time_correlation(dictionary: &impl Dictionary<f32>) -> f64 {
    const BATCH_LEN: usize = 256;
    let [length, atoms] = dictionary.shape();
    let patches = Tensor::<f32, 2>::random([BATCH_LEN, length], 0);
    let mut correlations = vec![0.0; BATCH_LEN * atoms];
    let time_batch = |_| {
        let start_time = Instant::now();
        dictionary
            .correlate(patches.as_slice(), std::hint::black_box(&mut correlations))
            .expect("the lengths follow from the shape");
        start_time.elapsed().as_secs_f64() * 1e9 / BATCH_LEN as f64
    };
    (0..20).map(time_batch).fold(f64::INFINITY, f64::min)
}

fn format_row(trial: &Trial, sigma: f64) -> String {
    let Trial { name, terms, psnr, nanoseconds } = trial;
    let mean = Summary::from_values(psnr.clone()).mean;
    let operations = trial.count_operations();
    let psnr_columns = String::from_iter(psnr.iter().map(|psnr| format!(",{psnr:.3}")));
    format!("{sigma},\"{name}\",{terms},{operations},{nanoseconds:.0},{mean:.3}{psnr_columns}")
}

fn make_lines(trials: &[Trial], get_x: fn(&Trial) -> f64) -> Vec<Line> {
    // The variance between images is far larger than between methods, so only the table shows it.
    let to_point = |trial| {
        (get_x(trial), Summary { deviation: 0.0, ..Summary::from_values(trial.psnr.clone()) })
    };
    let methods = trials.chunk_by(|left, right| left.name == right.name);
    methods
        .map(|method_trials| Line {
            name: method_trials[0].name.into(),
            points: method_trials.iter().map(to_point).collect(),
        })
        .collect()
}

/// Returns lines of PSNR against the term count. Methods with a fixed term count get a horizontal
/// line.
fn make_term_lines(trials: &[Trial]) -> Vec<Line> {
    let max_terms = trials.iter().map(|trial| trial.terms).max().unwrap_or(1) as f64;
    let mut lines = make_lines(trials, |trial| trial.terms as f64);
    for line in &mut lines {
        if let [(_, summary)] = line.points[..] {
            line.points = vec![(1.0, summary), (max_terms, summary)];
        }
    }
    lines
}
