//! The metrics of a run, printed as text or JSON.

use std::io::Write;
use std::time::Instant;

use serde_json::{Map, Value};
use tubal::dynamic::Warning;
use tubal::io::{Array, Output};
use tubal::solver::Report;

use crate::failure::{Failure, Result, print_warning};
use crate::options::Options;

#[derive(Default)]
pub struct Summary {
    metrics: Vec<(&'static str, Value)>,
    seconds: f64,
}

impl Summary {
    pub fn add(&mut self, name: &'static str, value: impl Into<Value>) {
        self.metrics.push((name, value.into()));
    }

    pub fn add_array(&mut self, array: &Array) {
        self.add("shape", array.shape());
        self.add("type", array.element().to_string());
    }

    pub fn add_file(&mut self, name: &'static str, output: &Output) {
        self.add(name, output.path().to_string_lossy());
    }

    /// Adds the objective, iteration count and stop reason.
    pub fn add_report_metrics(&mut self, report: Report) {
        self.add("objective", report.objective);
        self.add("iterations", report.iterations);
        self.add("stop", report.stop.to_string());
    }

    /// Prints each of `warnings` to standard error, with the flags that address it.
    pub fn print_warnings(&self, warnings: &[Warning]) {
        warnings.iter().map(format_warning).for_each(print_warning);
    }

    /// Appends the metrics of one of several runs. Each metric becomes a list with one value per
    /// run.
    pub fn append_run(&mut self, run: Self) {
        self.seconds += run.seconds;
        for (index, (name, value)) in run.metrics.into_iter().enumerate() {
            match self.metrics.get_mut(index) {
                Some((_, Value::Array(values))) => values.push(value),
                _ => self.add(name, vec![value]),
            }
        }
    }

    /// Runs `compute`, and adds its elapsed time to the `seconds` metric.
    pub fn measure_time<T>(&mut self, compute: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = compute();
        self.seconds += start.elapsed().as_secs_f64();
        result
    }

    pub fn print(mut self, options: &Options) -> Result<()> {
        self.add("seconds", self.seconds);
        let metrics = self.metrics.into_iter();
        let text = if options.json {
            let object = Map::from_iter(metrics.map(|(name, value)| (name.into(), value)));
            format!("{}\n", Value::from(object))
        } else if options.quiet {
            return Ok(());
        } else {
            let format_line = |(name, value): (&str, _)| {
                format!("{:<15} {}\n", name.replace('_', " "), format_value(&value))
            };
            metrics.filter(|(_, value)| !value.is_null()).map(format_line).collect()
        };
        let write_result = std::io::stdout().write_all(text.as_bytes());
        write_result.map_err(|error| Failure::Run(format!("cannot print the metrics: {error}")))
    }
}

fn format_warning(warning: &Warning) -> String {
    match warning {
        Warning::NotConverged { .. } => format!("{warning}: increase --iterations"),
        Warning::NotSeparable { .. } => {
            format!("{warning}: give --sigma for dense noise, or check --rows and --columns")
        }
        Warning::NoWaveforms => {
            format!(
                "{warning}: check --size and --axes, or fit all of the data with --lambda-ratio"
            )
        }
        Warning::NothingMissing => {
            "nothing to fill: no value is NaN, or marked in a --missing mask".into()
        }
        Warning::ResidualLimitMissed { limit, max_residual } => format!(
            "the dictionary cannot meet --residual {limit}: the largest residual is {max_residual:.5e}"
        ),
        _ => warning.to_string(),
    }
}

fn format_value(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => text.clone(),
        (Value::Array(items), _) => {
            format!("[{}]", Vec::from_iter(items.iter().map(format_value)).join(", "))
        }
        (_, Some(number)) if value.is_f64() => format_significant(number),
        _ => value.to_string(),
    }
}

/// Formats `number` with five significant digits, in scientific notation if its magnitude is
/// non-zero and outside `[1e-4, 1e5)`.
pub fn format_significant(number: f64) -> String {
    let scientific = format!("{number:.4e}");
    match scientific.parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || (1e-4..1e5).contains(&rounded.abs()) => {
            rounded.to_string()
        }
        _ => scientific,
    }
}
