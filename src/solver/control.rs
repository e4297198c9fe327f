//! The loop that every iterative method runs in.

use super::{Observer, Report, Step, Stop};
use crate::support::error::ensure;
use crate::{Error, Result};

/// The iteration limit, tolerance and observer of an iterative method.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Control<'a> {
    pub(crate) limit: usize,
    pub(crate) tolerance: f64,
    pub(crate) observer: Option<&'a dyn Observer>,
}

impl Control<'_> {
    pub(crate) fn validate(&self) -> Result<()> {
        let tolerance = self.tolerance;
        ensure!(
            self.limit > 0,
            Error::invalid_parameter("iterations", self.limit, "must be at least 1")
        );
        ensure!(
            (0.0..1.0).contains(&tolerance),
            Error::invalid_parameter("tolerance", tolerance, "must be from 0 to below 1")
        );
        Ok(())
    }

    /// Calls `step` with 0, 1, 2... It returns the objective, and whether it has converged.
    pub(crate) fn iterate(
        &self,
        mut step: impl FnMut(usize) -> Result<(f64, bool)>,
    ) -> Result<Report> {
        let mut iterations = 0;
        loop {
            let (objective, has_converged) = step(iterations)?;
            iterations += 1;
            let state = Step { iteration: iterations, limit: self.limit, objective };
            let is_cancelled =
                self.observer.is_some_and(|observer| observer.observe(state).is_break());
            let stop = match () {
                () if has_converged => Stop::Converged,
                () if is_cancelled => Stop::Cancelled,
                () if iterations >= self.limit => Stop::IterationLimit,
                () => continue,
            };
            return Ok(Report { objective, iterations, stop });
        }
    }
}
