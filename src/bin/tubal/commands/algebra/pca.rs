//! `tubal pca`.

use std::path::PathBuf;

use tubal::algebra::TensorPca;
use tubal::dynamic::linalg::{PcaProjection, TransformKind, fit_pca};
use tubal::io::{Array, ElementType, Members};
use tubal::tensor::Tensor;

use super::add_transform_matrices;
use crate::failure::{Result, WithPathContext};
use crate::input::layout::read_operand;
use crate::options::Options;
use crate::output::factors::FactorOutput;
use crate::summary::Summary;

/// Find the principal components of samples that are matrices or tensors, by tensor PCA (TCAM)
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal pca subjects.npy --components 4 -o pca.npz")]
pub struct Pca {
    /// [samples, features, tubes...], such as [subjects, species, visits]
    #[arg(value_name = "X")]
    input: PathBuf,
    /// Keep at most this many components [default: all]
    #[arg(long, value_name = "K")]
    components: Option<usize>,
    /// Keep the fewest components that explain more than this fraction of the variance
    #[arg(long, value_name = "FRACTION")]
    variance: Option<f64>,
    /// The transform along the tubes. Under dft the results are complex
    #[arg(long, default_value = "dct")]
    transform: TransformKind,
    /// The arrays scores, loadings, slice_indices, explained_variance, explained_variance_ratio and
    /// mean, in a .npz or .mat file. Under pca it also gets the matrices transform0, transform1...
    /// OUT.csv gives OUT-scores.csv and so on
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
}

impl Pca {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.input];
        let names = [
            "scores",
            "loadings",
            "explained_variance",
            "explained_variance_ratio",
            "mean",
            "slice_indices",
        ];
        let output = FactorOutput::new(&self.output, names, &inputs)?;
        let (samples, form) = read_operand(&self.input)?;
        let samples = samples.into_shared();
        let mut pca = TensorPca::new();
        pca = self.components.map_or(pca, |count| pca.components(count));
        pca = self.variance.map_or(pca, |fraction| pca.variance(fraction));

        let mut summary = Summary::default();
        summary.add("shape", samples.shape());
        let fit = summary.measure_time(|| {
            let mut options = options.to_algebra_options();
            options.transform = self.transform.resolve_centred(&samples, options.precision)?;
            fit_pca(samples, &pca, &options)
        });
        let fit = fit.with_paths(&inputs)?;
        let PcaProjection { transform, mean, loadings, slice_indices } = fit.projection;
        summary.add("type", loadings.element().to_string());
        summary.add("components", slice_indices.len());
        summary.add("explained_variance_ratio", fit.explained_variance_ratio.iter().sum::<f64>());
        let to_array = |values: Vec<f64>| Tensor::from_vec([values.len()], values).map(Array::from);
        let slice_indices =
            to_array(slice_indices.into_iter().map(|index| index as f64).collect())?;
        let slice_indices = slice_indices.cast(ElementType::I64)?;
        let variances = to_array(fit.explained_variance)?;
        let ratios = to_array(fit.explained_variance_ratio)?;
        let add_members = |members: Members| add_transform_matrices(members, transform);
        output.write(
            [fit.scores, loadings, variances, ratios, mean, slice_indices],
            add_members,
            &form,
            &mut summary,
        )?;
        Ok(summary)
    }
}
