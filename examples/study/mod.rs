//! Shared code of the programs that reproduce the papers: options, images, progress and tables.
#![allow(clippy::print_stderr, reason = "progress is written to a terminal")]

mod plot;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use tubal::io::{self, Data, Output};
use tubal::prelude::*;

pub use plot::{Line, Plot, Summary};

pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// `[channels, signals, y, x]`.
pub type Images = Tensor<f32, 4>;

/// Repeats a paper's experiments. docs/papers.md says where to get the data.
#[derive(Parser)]
pub struct Study {
    /// The folder that holds the paper's sets of pictures
    #[arg(required_unless_present = "quick", conflicts_with = "quick")]
    data: Option<PathBuf>,
    /// Run small versions of the experiments on embedded photographs
    #[arg(long)]
    pub quick: bool,
    /// The folder for tables and plots
    #[arg(long, short, default_value = "results")]
    output: PathBuf,
    #[arg(skip = Instant::now())]
    start_time: Instant,
}

impl Study {
    /// Runs `experiments` with the program's options, and prints their error if they fail.
    pub fn run_experiments(
        experiments: impl FnOnce(&Self) -> Result<()>,
    ) -> std::process::ExitCode {
        let study = Self::parse();
        let created = std::fs::create_dir_all(&study.output);
        let created =
            created.map_err(|error| format!("{}: {error}", study.output.display()).into());
        if let Err(error) = created.and_then(|()| experiments(&study)) {
            eprintln!("error: {error}");
            return std::process::ExitCode::FAILURE;
        }
        study.log_progress(format_args!("wrote {}", study.output.display()));
        std::process::ExitCode::SUCCESS
    }

    pub fn log_progress(&self, progress: std::fmt::Arguments<'_>) {
        eprintln!("{:4} s  {progress}", self.start_time.elapsed().as_secs());
    }

    /// Loads the images of `dataset` with their names, or the embedded photographs if `quick` is
    /// set.
    pub fn load_images(&self, dataset: &str) -> Result<Vec<(String, Images)>> {
        const EMBEDDED: [(&str, &[u8]); 4] = [
            ("astronaut", include_bytes!("../../assets/astronaut.jpg")),
            ("chelsea", include_bytes!("../../assets/chelsea.jpg")),
            ("coffee", include_bytes!("../../assets/coffee.jpg")),
            ("rocket", include_bytes!("../../assets/rocket.jpg")),
        ];
        let make_named_image =
            |name: &str, data: Data| Ok((name.to_owned(), data.into_signal_tensor()?));
        let Some(data_directory) = &self.data else {
            return EMBEDDED
                .iter()
                .map(|(name, file)| make_named_image(name, io::read_bytes(file)?))
                .collect();
        };
        let read_image = |io::Picture { path, .. }| {
            make_named_image(
                &path.file_stem().unwrap_or_default().to_string_lossy(),
                io::read(&path)?,
            )
        };
        io::list_pictures(data_directory.join(dataset))?.into_iter().map(read_image).collect()
    }

    /// Writes `name`.csv.
    pub fn write_table(&self, name: &str, header: &str, rows: Vec<String>) -> Result<()> {
        let lines = [vec![header.to_owned()], rows].concat();
        Ok(Output::table(self.output.join(name).with_extension("csv"))?.write_lines(&lines)?)
    }

    /// Writes `name`.svg.
    pub fn write_plot(&self, name: &str, plot: Plot<'_>) -> Result<()> {
        plot.write_svg(&self.output.join(name).with_extension("svg"))
    }
}
