//! The subcommands, one per file.

mod algebra;
mod complete;
mod compress;
mod convert;
mod decode;
mod decompress;
mod deconvolve;
mod demo;
mod denoise;
mod encode;
mod learn;
mod omp;
mod rpca;

use clap::Subcommand;

use crate::failure::Result;
use crate::options::Options;
use crate::summary::Summary;

#[derive(Subcommand)]
pub enum Command {
    Demo(demo::Demo),
    Product(algebra::product::Product),
    Svd(algebra::svd::Svd),
    Pca(algebra::pca::Pca),
    Kron(algebra::kron::Kron),
    Learn(learn::Learn),
    Encode(encode::Encode),
    Decode(decode::Decode),
    Complete(complete::Complete),
    Rpca(rpca::Rpca),
    Compress(compress::Compress),
    Decompress(decompress::Decompress),
    Omp(omp::Pursuit),
    Denoise(denoise::Command),
    Deconvolve(deconvolve::Deconvolve),
    Convert(convert::Convert),
}

impl Command {
    pub fn run(self, options: &Options) -> Result<Summary> {
        match self {
            Self::Demo(command) => command.run(options),
            Self::Product(command) => command.run(options),
            Self::Svd(command) => command.run(options),
            Self::Pca(command) => command.run(options),
            Self::Kron(command) => command.run(options),
            Self::Learn(command) => command.run(options),
            Self::Encode(command) => command.run(options),
            Self::Decode(command) => command.run(options),
            Self::Complete(command) => command.run(options),
            Self::Rpca(command) => command.run(options),
            Self::Compress(command) => command.run(options),
            Self::Decompress(command) => command.run(options),
            Self::Omp(command) => command.run(options),
            Self::Denoise(command) => command.run(options),
            Self::Deconvolve(command) => command.run(options),
            Self::Convert(command) => command.run(options),
        }
    }
}
