//! Nesterov's momentum, with adaptive restart whenever the objective increases (O'Donoghue and
//! Candès, 2015).

pub(crate) struct Momentum {
    objective: f64,
    /// The number of steps since the last restart.
    step_count: f64,
    /// The number of steps after which the momentum is one half.
    half_step_count: f64,
}

impl Momentum {
    pub(crate) fn new(objective: f64) -> Self {
        Self { objective, step_count: 0.0, half_step_count: 2.0 }
    }

    /// Makes the momentum `k / (k + 1)` after `k` steps, instead of `k / (k + 2)`. Encoding restarts
    /// every few sweeps, and then takes about a tenth fewer rounds. Groups can take more.
    pub(crate) fn with_fast_growth(self) -> Self {
        Self { half_step_count: 1.0, ..self }
    }

    /// Makes the next [`record`](Self::record) restart, whatever its objective.
    pub(crate) fn force_restart(&mut self) {
        self.objective = f64::NEG_INFINITY;
    }

    /// Keeps the next [`record`](Self::record) from restarting, for an objective that has changed.
    pub(crate) fn reset_objective(&mut self) {
        self.objective = f64::INFINITY;
    }

    /// The fraction of the last step by which to extrapolate.
    pub(crate) fn value(&self) -> f64 {
        self.step_count / (self.step_count + self.half_step_count)
    }

    /// Partially restarts: keeps `fraction` of the steps that determine the momentum.
    pub(crate) fn damp(&mut self, fraction: f64) {
        self.step_count *= fraction;
    }

    /// Takes the objective after a step, and returns whether it increased.
    pub(crate) fn record(&mut self, objective: f64) -> bool {
        let has_increased = objective > std::mem::replace(&mut self.objective, objective);
        self.step_count = if has_increased { 0.0 } else { self.step_count + 1.0 };
        has_increased
    }
}

#[cfg(test)]
mod tests;
