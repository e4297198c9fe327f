//! Search for the quantization step that meets a limit, in few evaluations.

use crate::Result;

/// A result is accepted if it is within this fraction of the limit.
const TOLERANCE: f64 = 0.004;
/// The search stops at a bracket of this many octaves, in which the measure is discontinuous.
const MIN_BRACKET: f64 = 0.004;
/// The same for a limit of 0, where each evaluation yields only one bit.
const MIN_EXACT_BRACKET: f64 = 0.07;
/// The search stops after this many evaluations, if one of them met the limit.
const MAX_EVALUATION_COUNT: usize = 12;
/// The typical change in the logarithm of the error or the size, for each octave of the step.
const INITIAL_SLOPE: f64 = 0.5;

/// One evaluation.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) position: f64,
    pub(super) measure: f64,
}

/// Finds about the largest position in `bounds` at which the increasing function `measure` is at
/// most `limit`, by a safeguarded secant method on its logarithm. Positions are in octaves. If there
/// is none, returns the sample at the lower bound.
pub(super) fn search_position(
    start: f64,
    [min, max]: [f64; 2],
    limit: f64,
    measure: &mut dyn FnMut(f64) -> Result<f64>,
) -> Result<Sample> {
    let compute_excess = |sample: Sample| (sample.measure / limit).ln() + TOLERANCE / 2.0;
    let min_bracket = if limit > 0.0 { MIN_BRACKET } else { MIN_EXACT_BRACKET };
    let mut feasible: Option<Sample> = None;
    let mut infeasible: Option<Sample> = None;
    let mut previous: Option<Sample> = None;
    let mut position = start.clamp(min, max);
    let mut max_move = 0.5;
    for count in 1.. {
        let sample = Sample { position, measure: measure(position)? };
        let is_feasible = sample.measure <= limit;
        let excess = compute_excess(sample);
        if (is_feasible && (excess > -TOLERANCE / 2.0 || position >= max))
            || (!is_feasible && position <= min)
        {
            return Ok(sample);
        }
        *if is_feasible { &mut feasible } else { &mut infeasible } = Some(sample);
        let slope = previous.map_or(INITIAL_SLOPE, |previous| {
            (excess - compute_excess(previous)) / (position - previous.position)
        });
        let secant = Some(position - excess / slope)
            .filter(|next| slope > 0.0 && slope.is_finite() && next.is_finite());
        previous = Some(sample);
        position = match (feasible, infeasible) {
            (Some(_), _) if count >= MAX_EVALUATION_COUNT => break,
            (Some(low), Some(high)) if high.position - low.position < min_bracket => break,
            (Some(Sample { position: low, .. }), Some(Sample { position: high, .. })) => {
                secant.filter(|&next| low < next && next < high).unwrap_or((low + high) / 2.0)
            }
            _ => {
                let distance = secant.map_or(max_move, |next| {
                    (next - position).abs().clamp(max_move / 1024.0, 4.0 * max_move)
                });
                max_move *= 2.0;
                (position + if is_feasible { distance } else { -distance }).clamp(min, max)
            }
        };
    }
    Ok(feasible.expect("the loop ends only after a feasible sample"))
}
