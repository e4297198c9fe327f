//! The principal-component transform, the HOSVD and tensor PCA.

use pyo3::prelude::*;
use pyo3::types::PyString;
use tubal::algebra::{HosvdOptions, TensorPca};
use tubal::dynamic::linalg::{self, AlgebraOptions, PcaProjection, TransformKind, TubeTransform};
use tubal::io::Array;

use super::add_functions;
use super::arguments::{Argument, extract_argument, to_real};
use super::operands::{Operands, Output};
use crate::errors::{ParameterNames, convert_error};

const PCA_NAMES: ParameterNames = &[
    ("samples", "X"),
    ("scores", "X"),
    ("components", "n_components"),
    ("variance", "n_components"),
    ("mean", "mean_"),
    ("loadings", "loadings_"),
    ("transform", "tube_transform"),
    ("matrices", "tube_transform"),
];

fn to_outputs(arrays: Vec<Array>) -> Vec<Output> {
    arrays.into_iter().map(Output).collect()
}

#[pyfunction]
fn pca_transform(tensor: Argument) -> PyResult<Vec<Output>> {
    Operands::new([(tensor, "tensor")])?
        .run(|[tensor], _| linalg::pca_transform(tensor, None))
        .map(to_outputs)
}

#[pyfunction]
fn hosvd(tensor: Argument, ranks: Argument, error: Argument) -> PyResult<(Output, Vec<Output>)> {
    let mut options = HosvdOptions::default();
    options.ranks = extract_argument(ranks, "ranks", "a sequence of non-negative integers")?;
    options.error = to_real(error, "error")?;
    let (core, factors) = Operands::new([(tensor, "tensor")])?
        .run(move |[tensor], _| linalg::hosvd(tensor, &options, None))?;
    Ok((Output(core), to_outputs(factors)))
}

/// The scores, the transform's matrices if it has any, the mean, the loadings, the slice indices,
/// the variances and their ratios.
type PcaFields = (Output, Option<Vec<Output>>, Output, Output, Vec<usize>, Vec<f64>, Vec<f64>);

#[pyfunction]
fn fit_pca(
    samples: Argument,
    components: Option<usize>,
    variance: Option<f64>,
    transform: Argument,
) -> PyResult<PcaFields> {
    let mut pca = TensorPca::new();
    pca = components.map_or(pca, |count| pca.components(count));
    pca = variance.map_or(pca, |fraction| pca.variance(fraction));
    let mut operands = Operands::new([(samples, "X")])?.with_names(PCA_NAMES);
    let mut kind = None;
    match transform.cast::<PyString>() {
        Ok(name) => {
            let parsed = name.to_str()?.parse::<TransformKind>();
            kind = Some(parsed.map_err(|error| convert_error(transform.py(), error, PCA_NAMES))?);
        }
        Err(_) => operands = operands.under(transform)?,
    }
    let fit = operands.run(move |[samples], options| {
        let mut options = AlgebraOptions::clone(options);
        if let Some(kind) = kind {
            options.transform = kind.resolve_centred(&samples, None)?;
        }
        let mut fit = linalg::fit_pca(samples, &pca, &options)?;
        if let TubeTransform::Matrices(matrices) = &mut fit.projection.transform {
            *matrices = matrices.drain(..).map(Array::into_owned).collect::<tubal::Result<_>>()?;
        }
        Ok(fit)
    })?;
    let PcaProjection { transform, mean, loadings, slice_indices } = fit.projection;
    let matrices = match transform {
        TubeTransform::Matrices(matrices) => Some(to_outputs(matrices)),
        _ => None,
    };
    Ok((
        Output(fit.scores),
        matrices,
        Output(mean),
        Output(loadings),
        slice_indices,
        fit.explained_variance,
        fit.explained_variance_ratio,
    ))
}

/// Projects the samples `operand`, or if `is_inverse` reconstructs samples from those scores.
#[pyfunction]
fn apply_pca<'py>(
    operand: Argument<'_, 'py>,
    mean: Argument<'_, 'py>,
    loadings: Argument<'_, 'py>,
    slice_indices: Vec<usize>,
    transform: Argument,
    is_inverse: bool,
) -> PyResult<Output> {
    Operands::new([(operand, "X"), (mean, "mean_"), (loadings, "loadings_")])?
        .with_names(PCA_NAMES)
        .under(transform)?
        .compute_array(move |[operand, mean, loadings], options| {
            let transform = options.transform.clone();
            let projection = PcaProjection { transform, mean, loadings, slice_indices };
            if is_inverse { projection.reconstruct(operand) } else { projection.project(operand) }
        })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, [pca_transform, hosvd, fit_pca, apply_pca])
}
