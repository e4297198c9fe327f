//! `tubal learn`.

use std::path::PathBuf;

use tubal::convolutional::LearnOptions;
use tubal::dynamic::{self, FilterBank, LearnResult, LearnSettings};
use tubal::io::{self, Checkpoint, Format, StoredModel};
use tubal::solver::Stop;

use crate::failure::{Failure, Result, WithPathContext};
use crate::input::layout::InputLayout;
use crate::input::training_set::read_training_set;
use crate::options::Options;
use crate::output::destination::create_output_with_format;
use crate::output::mosaic::{create_mosaic_output, write_mosaic};
use crate::process::signals;
use crate::progress::ProgressObserver;
use crate::summary::Summary;

/// Learn convolutional filters from images, video or recordings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal learn photos/ --filters 100 --size 11x11 -o model.npz
  tubal learn ecg.npy --axes ct --filters 8 --size 200 -o beats.npz
  tubal learn meg.npy --axes ct --filters 4 --size 64 --rank1 -o sources.npz")]
#[command(mut_arg("per_channel", |option| option.requires("filters")))]
pub struct Learn {
    /// Arrays, images or directories of images; their sizes may differ
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,
    /// The number of filters, or one number for each size, as in 32,16
    #[arg(long, value_name = "K", value_delimiter = ',', required_unless_present = "start")]
    filters: Vec<usize>,
    /// A filter's length along each extent, in the input's order, as in 11x11 or 8x8,16x16
    #[arg(long, value_name = "SIZE", value_delimiter = ',', value_parser = parse_size, requires = "filters")]
    size: Vec<FilterSize>,
    /// Warm-start from a model or a checkpoint, with its lambda, loss, ridge, non-negativity of codes and
    /// preprocessing
    #[arg(long, value_name = "MODEL")]
    start: Option<PathBuf>,
    /// The model. An image of its filters is written next to it, as MODEL-filters.png
    #[arg(long, short, value_name = "MODEL.npz")]
    output: PathBuf,
    #[command(flatten)]
    layout: InputLayout,
    #[command(flatten)]
    options: LearnOptions,
    /// An image or array that is non-zero at the input samples to ignore
    #[arg(long, value_name = "MASK")]
    missing: Option<PathBuf>,
    /// The point spread function that blurred the inputs. The filters are those of the sharp signals
    #[arg(long, value_name = "PSF")]
    psf: Option<PathBuf>,
}

#[derive(Clone)]
struct FilterSize(Vec<usize>);

fn parse_size(text: &str) -> Result<FilterSize, &'static str> {
    let lengths = text.split('x').map(|length| length.parse().ok());
    lengths.collect::<Option<_>>().map(FilterSize).ok_or("expected lengths as in 11x11")
}

impl Learn {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = Vec::from_iter(self.inputs.iter().chain(&self.missing).chain(&self.psf));
        let output =
            create_output_with_format(&self.output, &[Format::Npz], "a model needs a .npz file")?;
        let output = output.sparing(&inputs)?.sparing(self.start.as_slice())?;
        let mosaic_output = create_mosaic_output(&self.output, "filters")?.sparing(&inputs)?;
        let checkpoint = Checkpoint::new(&self.output, &inputs)?;
        signals::enable_graceful_stop();

        let mut settings = LearnSettings::default();
        settings.options = self.options;
        settings.options.seed = options.seed;
        settings.precision = options.precision;
        settings.start = self.start.as_ref().map(StoredModel::read).transpose()?;
        settings.psf = self.psf.as_ref().map(io::read).transpose()?;
        settings.filters = self.build_filter_banks()?;
        let extent_count = match (settings.filters.first(), &settings.start) {
            (Some(bank), _) => bank.support.len(),
            (None, Some(start)) => start.filters().shape().len().saturating_sub(2),
            (None, None) => unreachable!("clap requires --filters or --start"),
        };
        let training_set =
            read_training_set(&self.inputs, &self.layout, self.missing.as_deref(), extent_count)?;

        let mut summary = Summary::default();
        summary.add("signals", training_set.signal_count());
        let learned = summary.measure_time(|| {
            let progress = ProgressObserver::new("learning", options);
            let save_if_due = |model| checkpoint.save_if_due(model);
            dynamic::learn_filters(&training_set, &settings, Some(&progress), Some(&save_if_due))
        });
        let LearnResult { model, report, warnings, .. } = learned.with_paths(&inputs)?;
        if report.stop == Stop::Cancelled {
            model.write(checkpoint.output())?;
            return Err(Failure::Run(format!(
                "interrupted after {} iterations: to resume, add --start {}",
                report.iterations,
                checkpoint.output().path().display()
            )));
        }
        let mosaic = summary.measure_time(|| model.preview())?;

        summary.add_array(model.filters());
        summary.add("lambda", model.settings().lambda);
        summary.add("unused_filters", model.find_unused_filters()?);
        summary.add_report_metrics(report);
        summary.print_warnings(&warnings);
        model.write(&output)?;
        checkpoint.remove_file();
        summary.add_file("output", &output);
        summary.add_file("picture", &mosaic_output);
        write_mosaic(&mosaic, mosaic_output)?;
        Ok(summary)
    }

    /// Pairs the entries of `--filters` with those of `--size`.
    fn build_filter_banks(&self) -> Result<Vec<FilterBank>> {
        let make_bank = |(index, &count): (usize, &usize)| {
            let support = self.size.get(index).map_or(Vec::new(), |size| size.0.clone());
            FilterBank { count, support }
        };
        let banks = Vec::from_iter(self.filters.iter().enumerate().map(make_bank));
        let is_consistent = self.size.len() <= banks.len()
            && banks.iter().all(|bank| bank.support.len() == banks[0].support.len());
        let message =
            "--filters and --size must have equal entry counts, and all sizes equal orders";
        if is_consistent { Ok(banks) } else { Err(Failure::Usage(message.into())) }
    }
}
