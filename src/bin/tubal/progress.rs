//! Progress reporting and cancellation for iterative solvers.

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tubal::solver::{Observer, Step};

use crate::options::Options;
use crate::process::signals;
use crate::summary::format_significant;

/// Draws a progress bar if standard error is a terminal, and cancels the solver on a stop request.
pub struct ProgressObserver(ProgressBar);

impl ProgressObserver {
    pub fn new(task: &'static str, options: &Options) -> Self {
        signals::mark_solver_started();
        let template = "{prefix} {bar:30} {pos}/{len} {elapsed} {msg}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = if options.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Self(bar.with_style(style).with_prefix(task).with_finish(ProgressFinish::AndClear))
    }
}

impl Observer for ProgressObserver {
    fn observe(&self, step: Step) -> ControlFlow<()> {
        self.0.set_length(step.limit as u64);
        self.0.set_position(step.iteration as u64);
        self.0.set_message(format!("objective {}", format_significant(step.objective)));
        if signals::is_stop_requested() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
