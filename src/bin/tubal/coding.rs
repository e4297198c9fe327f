//! The options of convolutional sparse coding, for `encode` and `complete`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::Args;
use tubal::dynamic::{self, EncodeResult, EncodeSettings, Mask, SignalInput};
use tubal::io::{self, Array, Data, StoredCodes, StoredModel};

use crate::failure::{Failure, Result, WithPathContext};
use crate::input::layout::{make_signal_input, require_axes};
use crate::input::masks::read_mask;
use crate::options::Options;
use crate::progress::ProgressObserver;
use crate::summary::Summary;

#[derive(Args)]
#[group(id = "Coding")]
#[command(mut_arg("group_lambda", |option| option.requires("groups")))]
pub struct CodingOptions {
    #[command(flatten)]
    pub settings: EncodeSettings,
    /// An image or array that is non-zero at the input samples to ignore
    #[arg(long, value_name = "MASK")]
    pub missing: Option<PathBuf>,
    /// An array that multiplies lambda: per filter, per position, or with the codes' axes
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// The point spread function that blurred the input. The codes then decode to the sharp signals
    #[arg(long, value_name = "PSF")]
    psf: Option<PathBuf>,
    /// Also penalize the norms of groups of codes along these axes: f filter, n signal, or extents
    #[arg(long, value_name = "LETTERS", requires = "group_lambda")]
    groups: Option<String>,
    /// Warm-start from existing codes, such as those for a larger lambda
    #[arg(long, value_name = "CODES.npz")]
    start: Option<PathBuf>,
    #[arg(skip)]
    option_files: OnceLock<OptionFiles>,
}

/// The contents of the files that the options name. They may be streams, so they are read once for
/// all images of a directory.
struct OptionFiles {
    mask: Option<Mask>,
    weights: Option<Array>,
    psf: Option<Data>,
    start: Option<StoredCodes>,
}

/// An input, and the model to encode it with.
pub struct EncodeRequest<'a> {
    pub model: &'a StoredModel,
    pub data: Data,
    pub path: &'a Path,
    pub is_image: bool,
}

impl CodingOptions {
    /// Returns the paths given to `--weights`, `--psf`, `--start` and `--missing`.
    pub fn option_paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.weights, &self.psf, &self.start, &self.missing].into_iter().flatten()
    }

    /// Encodes the input of `request`, and adds the metrics to `summary`. `is_dense` is whether the
    /// codes will be written as a dense array.
    pub fn encode_input(
        &self,
        request: EncodeRequest<'_>,
        is_dense: bool,
        options: &Options,
        summary: &mut Summary,
    ) -> Result<StoredCodes> {
        let EncodeRequest { model, path, .. } = request;
        let (input, mut settings) = self.prepare_input(request, options)?;
        settings.requires_dense_codes = is_dense;
        let progress = ProgressObserver::new("encoding", options);
        let result = summary
            .measure_time(|| dynamic::encode_signals(model, input, &settings, Some(&progress)))
            .with_paths(&self.list_paths(path))?;
        add_metrics(summary, &result);
        Ok(result.codes)
    }

    /// Fills the masked and NaN samples of the input of `request`, and adds the metrics to
    /// `summary`.
    pub fn inpaint_input(
        &self,
        request: EncodeRequest<'_>,
        options: &Options,
        summary: &mut Summary,
    ) -> Result<Data> {
        let EncodeRequest { model, path, .. } = request;
        let (input, settings) = self.prepare_input(request, options)?;
        let progress = ProgressObserver::new("encoding", options);
        let (filled, result) = summary
            .measure_time(|| dynamic::inpaint_signals(model, input, &settings, Some(&progress)))
            .with_paths(&self.list_paths(path))?;
        add_metrics(summary, &result);
        Ok(filled)
    }

    fn prepare_input(
        &self,
        EncodeRequest { data, path, is_image, .. }: EncodeRequest<'_>,
        options: &Options,
    ) -> Result<(SignalInput, EncodeSettings)> {
        let group_axes = require_axes(&data, path)?
            .find_code_axes(self.groups.as_deref().unwrap_or_default())
            .map_err(|error| Failure::Usage(format!("--groups: {error}")))?;
        let OptionFiles { mask, weights, psf, start } = self.load_option_files()?;
        let mut settings = self.settings.clone();
        settings.weights = weights.clone();
        settings.psf = psf.clone();
        settings.group_axes = group_axes;
        settings.start = start.clone();
        settings.precision = options.precision;
        Ok((make_signal_input(data, is_image, mask.clone()), settings))
    }

    fn load_option_files(&self) -> Result<&OptionFiles> {
        if let Some(files) = self.option_files.get() {
            return Ok(files);
        }
        let weights = self.weights.as_ref().map(io::read).transpose()?;
        let files = OptionFiles {
            weights: weights.map(|data| data.array.into_shared()),
            mask: self.missing.as_deref().map(read_mask).transpose()?,
            psf: self.psf.as_ref().map(io::read).transpose()?,
            start: self.start.as_ref().map(StoredCodes::read).transpose()?,
        };
        Ok(self.option_files.get_or_init(|| files))
    }

    fn list_paths<'a>(&'a self, input: &'a Path) -> Vec<&'a Path> {
        [input].into_iter().chain(self.option_paths().map(PathBuf::as_path)).collect()
    }
}

fn add_metrics(summary: &mut Summary, result: &EncodeResult) {
    let sparse = result.codes.sparse();
    summary.add("shape", sparse.shape());
    summary.add("lambda", result.lambda);
    if let Some(threshold) = result.huber_threshold {
        summary.add("huber_threshold", threshold);
    }
    summary.add("non_zeros", sparse.non_zeros());
    summary.add("sparsity", sparse.sparsity());
    summary.add("relative_error", result.relative_error);
    if let Some(count) = result.missing_count {
        summary.add("missing", count);
    }
    summary.add_report_metrics(result.report);
    summary.print_warnings(&result.warnings);
}
