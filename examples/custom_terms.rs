//! User-defined terms of the objective: a penalty that makes the filters at a position compete, and a
//! loss for a sensor that saturates. Each is a value and a proximal map, and ADMM does the rest.
//!
//! `cargo run --release --example custom_terms`

use std::ops::ControlFlow;

use tubal::prelude::*;
use tubal::solver::{Loss, Penalty, Step};

/// Non-negative codes whose sum over the filters is at most 1 at each position, with their ℓ1 norm.
struct Simplex;

impl Penalty for Simplex {
    fn evaluate(&self, _: &[usize], codes: &[f64]) -> f64 {
        codes.iter().sum()
    }

    fn apply_prox(&self, shape: &[usize], codes: &mut [f64], step: f64) {
        let position_count = codes.len() / shape[0];
        for position in 0..position_count {
            let mut sorted =
                Vec::from_iter(codes[position..].iter().step_by(position_count).copied());
            sorted.sort_by(|a, b| b.total_cmp(a));
            // The threshold is `step`, or the larger one that brings the sum down to 1.
            let mut sum = 0.0;
            let mut threshold = step;
            for (count, code) in (1..).zip(sorted) {
                sum += code;
                threshold = threshold.max((sum - 1.0) / f64::from(count));
            }
            for code in codes[position..].iter_mut().step_by(position_count) {
                *code = (*code - threshold).max(0.0);
            }
        }
    }
}

/// Least squares, except that a saturated sample only bounds the magnitude of the signal from below.
struct Saturation {
    level: f64,
}

impl Saturation {
    fn is_consistent(&self, residual: f64, sample: f64) -> bool {
        sample.abs() >= self.level && residual * sample <= 0.0
    }
}

impl Loss for Saturation {
    fn evaluate(&self, residual: f64, sample: f64) -> f64 {
        if self.is_consistent(residual, sample) { 0.0 } else { residual * residual / 2.0 }
    }

    fn apply_prox(&self, residual: f64, sample: f64, step: f64) -> f64 {
        if self.is_consistent(residual, sample) { residual } else { residual / (1.0 + step) }
    }
}

fn main() -> tubal::Result<()> {
    let model = TcscModel::new(Tensor::<f64, 3>::random([1, 3, 24], 0))?;
    let events = (0..30).map(|event| ([event % 3, 0, 17 * event], 1.0));
    let clean = model.decode(&SparseTensor::from_entries([3, 1, 512], events)?.into())?;
    let loss = Saturation { level: 0.8 };
    let recorded = clean.map(|sample| sample.clamp(-loss.level, loss.level));

    let print_progress = |step: Step| {
        if step.iteration.is_multiple_of(50) {
            println!("  iteration {}: objective {:.4}", step.iteration, step.objective);
        }
        ControlFlow::Continue(())
    };
    let plain = model.coder().lambda(0.2);
    let custom = plain.custom_penalty(&Simplex).custom_loss(&loss).observer(&print_progress);
    for (name, coder) in [("built-in terms", plain), ("custom terms", custom)] {
        let encoded = coder.encode(&recorded)?;
        let error = (model.decode(&encoded.codes)? - &clean).norm() / clean.norm();
        println!("{name}: relative error {error:.3}, {}", encoded.report);
    }
    Ok(())
}
