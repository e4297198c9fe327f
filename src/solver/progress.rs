//! Progress and final reports of iterative methods.

use std::fmt;
use std::ops::ControlFlow;

/// Why an iterative method stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stop {
    /// It met its tolerance.
    Converged,
    /// It ran the iterations asked for on fresh samples of the data, whose objectives cannot
    /// be compared with a tolerance.
    Finished,
    /// It used all the iterations that it was allowed.
    IterationLimit,
    /// An [`Observer`] cancelled it.
    Cancelled,
}

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Converged => "converged",
            Self::Finished => "finished",
            Self::IterationLimit => "iteration limit",
            Self::Cancelled => "cancelled",
        })
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The objective at the result.
    pub objective: f64,
    /// The number of iterations that ran.
    pub iterations: usize,
    /// Why the run stopped.
    pub stop: Stop,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { objective, iterations, stop } = self;
        write!(out, "objective {objective:.4e} at iteration {iterations} ({stop})")
    }
}

/// A learned model, with the report of the run that learned it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit<Model> {
    /// The learned model.
    pub model: Model,
    /// How the run ended.
    pub report: Report,
}

/// The state of a run after one iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The iterations done so far, from 1.
    pub iteration: usize,
    /// The iteration limit.
    pub limit: usize,
    /// The current objective.
    pub objective: f64,
}

/// Receives each step of a run, and may cancel it: the run then returns its result so far. Any
/// closure of the right signature is one.
///
/// ```
/// use std::ops::ControlFlow;
/// use tubal::solver::{Observer, Step};
///
/// let until_small = |step: Step| {
///     if step.objective < 1.0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
/// };
/// let observer: &dyn Observer = &until_small;
/// ```
pub trait Observer: Send + Sync {
    /// Called after each iteration. `Break` cancels the run.
    fn observe(&self, step: Step) -> ControlFlow<()>;
}

impl<F: Fn(Step) -> ControlFlow<()> + Send + Sync> Observer for F {
    fn observe(&self, step: Step) -> ControlFlow<()> {
        self(step)
    }
}

impl fmt::Debug for dyn Observer + '_ {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Observer")
    }
}
