//! `tubal complete`.

use std::path::{Path, PathBuf};

use clap::{Arg, Args, Command};
use tubal::Error;
use tubal::dynamic::{self, CompletedData, CompletionMethod, LowRankOptions};
use tubal::io::{self, Output, StoredModel};
use tubal::restore::{CompletionOptions, FillStep};
use tubal::solver::Stop;

use crate::coding::{CodingOptions, EncodeRequest};
use crate::failure::{Failure, Result, WithPathContext};
use crate::input::layout::InputLayout;
use crate::low_rank::read_low_rank_input;
use crate::options::Options;
use crate::output::destination::Destination;
use crate::progress::ProgressObserver;
use crate::summary::Summary;

/// Fill in NaN, no-data or masked values, by the method that predicts known ones best, or from a
/// model's filters
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal complete gaps.npy -o whole.npy
  tubal complete scratched.png --missing scratch.png -o mended.png
  tubal complete cube.npy --method low-rank --transform dct -o whole.npy
  tubal complete scratched.png --missing scratch.png --model model.npz -o mended.png")]
#[command(mut_args = restrict_to_method)]
pub struct Complete {
    /// An array, an image, a video, or a directory of images of the same size
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// How to fill the values. Any low-rank option, --iterations or --tolerance selects low-rank
    #[arg(long, value_name = "NAME", value_enum, default_value_t, conflicts_with = "model")]
    method: CompletionMethod,
    /// A learned model, or a plain array of filters, to use instead of --method
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    layout: InputLayout,
    #[command(flatten)]
    completion: CompletionOptions,
    #[command(flatten)]
    low_rank: LowRankOptions,
    #[command(flatten)]
    coding: CodingOptions,
}

/// Makes an `option` of one method conflict with the other method, which would ignore it, and lists
/// it under its method's help heading.
fn restrict_to_method(option: Arg) -> Arg {
    const LOW_RANK_OPTIONS: [&str; 5] = ["sigma", "window", "rows", "columns", "transform"];
    let coding_command = CodingOptions::augment_args(Command::new(""));
    match option.get_id().as_str() {
        "missing" | "iterations" => option,
        "tolerance" => option.help(
            "Stop when the fit (by low rank) or the objective (with a model) has converged \
             to within this relative tolerance",
        ),
        name if LOW_RANK_OPTIONS.contains(&name) => {
            option.conflicts_with("model").help_heading("By low rank")
        }
        name if coding_command.get_arguments().any(|argument| argument.get_id() == name) => option
            .requires("model")
            .conflicts_with_all(LOW_RANK_OPTIONS)
            .conflicts_with("method")
            .help_heading("With a model"),
        _ => option,
    }
}

impl Complete {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.input].into_iter().chain(&self.model).chain(self.coding.option_paths());
        let inputs = Vec::from_iter(inputs);
        let output = self.destination.create_output(&inputs)?;
        let mut summary = Summary::default();
        match &self.model {
            Some(model) => self.complete_with_model(model, &output, options, &mut summary)?,
            None => self.complete_by_method(&inputs, &output, options, &mut summary)?,
        }
        summary.add_file("output", &output);
        Ok(summary)
    }

    fn complete_with_model(
        &self,
        model: &Path,
        output: &Output,
        options: &Options,
        summary: &mut Summary,
    ) -> Result<()> {
        let model = StoredModel::read(model)?;
        let (data, is_image) = self.layout.read_with_image_flag(&self.input)?;
        output.accepts(&data)?;
        let request = EncodeRequest { model: &model, data, path: &self.input, is_image };
        Ok(output.write(self.coding.inpaint_input(request, options, summary)?)?)
    }

    fn complete_by_method(
        &self,
        inputs: &[&PathBuf],
        output: &Output,
        options: &Options,
        summary: &mut Summary,
    ) -> Result<()> {
        let data = read_low_rank_input(&self.input, &self.layout, &self.low_rank)?;
        output.accepts(&data)?;
        let solver_options = &self.coding.settings.options.solver_options;
        let mask = self.coding.missing.as_ref().map(io::read_mask).transpose()?;
        let mut completion = self.completion;
        completion.iterations = solver_options.iterations;
        completion.tolerance = solver_options.tolerance;
        let mut low_rank = self.low_rank.clone();
        low_rank.precision = options.precision;
        low_rank.element = output.rounds_to(&data);

        let progress = ProgressObserver::new("completing", options);
        let result = summary.measure_time(|| {
            dynamic::complete(data, mask, self.method, &completion, &low_rank, Some(&progress))
        });
        let is_undetermined = matches!(result, Err(Error::InvalidData { name: "tensor", .. }));
        let completed = result.with_paths(inputs).map_err(|failure| match is_undetermined {
            true => Failure::Run(format!("{failure}: see --axes and --missing")),
            false => failure,
        })?;
        add_completion_metrics(&completed, summary);
        summary.print_warnings(&completed.warnings);
        Ok(output.write(completed.data)?)
    }
}

/// Adds the same keys for every method. Those that do not apply are null.
fn add_completion_metrics(completed: &CompletedData, summary: &mut Summary) {
    let format_step = |step: &FillStep| format!("{} by {}", step.count, step.method);
    let report = completed.report;
    summary.add("method", completed.method);
    let steps = Vec::from_iter(completed.steps.iter().map(format_step));
    summary.add("steps", Some(steps).filter(|steps| !steps.is_empty()));
    summary.add("expected_error", completed.expected_error);
    summary.add("expected_relative_error", completed.expected_relative_error);
    summary.add("shape", &completed.tensor_shape[..]);
    summary.add("rank", completed.rank);
    summary.add("missing", completed.missing);
    // Undetermined values are an error, but scripts may read this key.
    summary.add("unreached", 0_usize);
    let is_nuclear_norm = completed.method == CompletionMethod::LowRank.name();
    summary.add("objective", report.filter(|_| is_nuclear_norm).map(|report| report.objective));
    summary.add("iterations", report.map(|report| report.iterations));
    summary.add("stop", report.map_or(Stop::Finished, |report| report.stop).to_string());
}
