//! Completion.

use super::channel_axis::resolve_channel_axis;
use super::missing::{align_mask, mark_missing};
use super::options::{LowRankOptions, get_default_tolerance, get_default_window};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Axes, Data, ElementType, Warning};
use crate::restore::complete::imputation::impute_values;
use crate::restore::complete::structure::AxisKind;
use crate::restore::{Completed, Completion, CompletionOptions, FillStep, Imputation, Imputed};
use crate::scalar::{as_real_parts_mut, count_parts};
use crate::solver::{Observer, Report};
use crate::support::error::ensure;
use crate::support::names::impl_names;
use crate::{Error, Result, Scalar};

/// How [`complete`] fills missing values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum CompletionMethod {
    /// The method that predicts hidden known values best, or low-rank if one of its options is set.
    #[default]
    Auto,
    /// The least tensor nuclear norm, of the data as it is given.
    LowRank,
    /// Regression on similar patches nearby, for images, volumes, video and signals.
    Nonlocal,
}

impl_names!(CompletionMethod, "method", { Auto: "auto", LowRank: "low-rank", Nonlocal: "nonlocal" });

/// The result of [`complete`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompletedData {
    /// The completed array, with the input's axes and form.
    pub data: Data,
    /// The [name](crate::restore::FillMethod::name) of the method that filled the most values, or
    /// `none` if cross-validation had nothing to fill.
    pub method: &'static str,
    /// The methods that cross-validation chose. It is empty for [`CompletionMethod::LowRank`].
    pub steps: Vec<FillStep>,
    /// As [`Imputed::expected_error`].
    pub expected_error: Option<f64>,
    /// As [`Imputed::expected_relative_error`].
    pub expected_relative_error: Option<f64>,
    /// The input's shape as `[rows, columns, tubes...]`, if it has two axes or more.
    pub tensor_shape: Vec<usize>,
    /// The rank of the model, if `method` has one.
    pub rank: Option<usize>,
    /// The number of values that were NaN or masked.
    pub missing: usize,
    /// The solver's stop reason, iteration count and objective, if `method` has a low-rank solver.
    pub report: Option<Report>,
    /// Those of [`Warning::NothingMissing`] and [`Warning::NotConverged`] that apply.
    pub warnings: Vec<Warning>,
}

/// Fills the values of `data` that are NaN, no-data or non-zero in `mask`.
///
/// By default it is [`Imputation::run`], with the axes that the labels declare. The low-rank method
/// is [`Completion::run`], with the defaults of [`robust_pca`](crate::dynamic::robust_pca). Any of
/// `solver_options`, and `rows`, `columns` or `transform` in `options`, selects it.
///
/// If `data` has axis labels, `mask` is aligned with them as a [`Mask`](crate::dynamic::Mask). Otherwise it must have the
/// axes of `data`, with or without the [`channel_axis`](LowRankOptions::channel_axis). Its axes of
/// length 1 are broadcast.
///
/// ```
/// use tubal::dynamic::{CompletionMethod::Auto, complete};
/// use tubal::prelude::*;
///
/// let mut table = Tensor::from_fn([20, 30], |[row, column]| (row * column) as f64);
/// table[[3, 4]] = f64::NAN;
/// let completed = complete(table.into(), None, Auto, &Default::default(), &Default::default(), None)?;
/// assert!((completed.data.into_tensor::<f64, 2>()?[[3, 4]] - 12.0).abs() < 0.1);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// If `method` is nonlocal with a low-rank option, or the low-rank method leaves
/// values [undetermined](Completed::unreached), and the errors of
/// [`LowRankOptions::resolve_roles`], [`Mask`](crate::dynamic::Mask), [`Imputation::run`] and
/// [`Arranged::complete`](crate::io::Arranged::complete).
#[doc(alias = "inpaint", alias = "impute")]
pub fn complete(
    data: Data,
    mask: Option<Data>,
    method: CompletionMethod,
    solver_options: &CompletionOptions,
    options: &LowRankOptions,
    observer: Option<&dyn Observer>,
) -> Result<CompletedData> {
    let has_low_rank_option = *solver_options != CompletionOptions::default()
        || options.rows.is_some()
        || options.columns.is_some()
        || options.transform.is_some();
    ensure!(
        method != CompletionMethod::Nonlocal || !has_low_rank_option,
        Error::invalid_parameter("method", method.name(), "takes none of the low-rank options")
    );
    let mask = mask.map(|mask| align_mask(mask, &data, options.channel_axis)).transpose()?;
    let mut completed = match method == CompletionMethod::LowRank || has_low_rank_option {
        true => complete_low_rank(data, mask, solver_options, options, observer),
        false => impute_data(data, mask, method == CompletionMethod::Nonlocal, options, observer),
    }?;
    let warnings = [
        (completed.missing == 0).then_some(Warning::NothingMissing),
        completed.report.and_then(Warning::from_report),
    ];
    completed.warnings.extend(warnings.into_iter().flatten());
    Ok(completed)
}

fn complete_low_rank(
    data: Data,
    mask: Option<Array>,
    solver_options: &CompletionOptions,
    options: &LowRankOptions,
    observer: Option<&dyn Observer>,
) -> Result<CompletedData> {
    let roles = options.resolve_roles(&data)?;
    let mut settings = Completion::from(CompletionOptions {
        window: solver_options.window.or(get_default_window(&data, &roles)),
        tolerance: solver_options.tolerance.or(get_default_tolerance(&data.form)),
        ..*solver_options
    });
    settings.observer = observer;
    let Data { array, form } = data;
    let tensor_shape = roles.tensor_shape();
    let element = options.element.unwrap_or(options.select_scalar(&form));
    let Completed { tensor: array, rank, missing, unreached, unreached_index, report } =
        options.arrange_array(array, &form, roles)?.complete(&settings, mask, element)?;
    if let Some([row, column]) = unreached_index {
        let reason = format_args!(
            "that does not determine {unreached} missing values, such as in row {row} and column \
             {column} of the shape {tensor_shape:?}: their row or column is empty, or the mask is \
             regular. The method auto, with no low-rank option, fills them from their neighbors"
        );
        return Err(Error::invalid_parameter("method", CompletionMethod::LowRank.name(), reason));
    }
    Ok(CompletedData {
        data: Data { array, form },
        method: CompletionMethod::LowRank.name(),
        steps: Vec::new(),
        expected_error: None,
        expected_relative_error: None,
        tensor_shape,
        rank: Some(rank),
        missing,
        report: Some(report),
        warnings: Vec::new(),
    })
}

fn impute_data(
    data: Data,
    mask: Option<Array>,
    is_nonlocal: bool,
    options: &LowRankOptions,
    observer: Option<&dyn Observer>,
) -> Result<CompletedData> {
    let mut settings = Imputation::new().nonlocal(is_nonlocal);
    settings.axis_kinds = list_axis_kinds(&data, options.channel_axis)?;
    settings.observer = observer;
    let tensor_shape = match data.array.shape() {
        shape @ ([] | [_]) => shape.to_vec(),
        _ => options.resolve_roles(&data)?.tensor_shape(),
    };
    let Data { array, form } = data;
    let scalar = options.select_scalar(&form);
    let Imputed { tensor: array, missing, steps, expected_error, expected_relative_error } =
        dispatch!(Scalar, scalar, impute_array(&settings, array, mask))?;
    let main_step = steps.iter().max_by_key(|step| step.count);
    Ok(CompletedData {
        data: Data { array: array.cast(options.element.unwrap_or(scalar))?, form },
        method: main_step.map_or("none", |step| step.method.name()),
        rank: main_step.and_then(|step| step.rank),
        report: main_step.and_then(|step| step.report),
        steps,
        expected_error,
        expected_relative_error,
        tensor_shape,
        missing,
        warnings: Vec::new(),
    })
}

fn impute_array<T: Scalar>(
    settings: &Imputation,
    array: Array,
    mask: Option<Array>,
) -> Result<Imputed<Array>> {
    let shape = array.shape().to_vec();
    let mut values: Vec<T> = mark_missing::<T>(array, mask)?.into_vec(ElementType::of::<T>())?;
    let parts = as_real_parts_mut(&mut values);
    let imputed = impute_values(settings, &shape, count_parts::<T>(), parts)?;
    Ok(imputed.with_tensor(Array::new(&shape, ElementType::of::<T>(), values)))
}

/// Returns what the labels of `data`, or `channel_axis`, say about each axis.
fn list_axis_kinds(data: &Data, channel_axis: Option<isize>) -> Result<Vec<(usize, AxisKind)>> {
    if let Some(axis) = resolve_channel_axis(data, channel_axis)? {
        return Ok(vec![(axis, AxisKind::Channel)]);
    }
    let labels = data.form.axes.as_ref().map_or("", Axes::as_str);
    // Every table's rows are labelled as time, and a stack's pages may be slices or frames.
    let may_be_unordered = data.form.table.is_some() && data.form.sample_rate.is_none();
    let get_kind = |label| match label {
        'c' => AxisKind::Channel,
        't' if !may_be_unordered => AxisKind::Time,
        'z' if !labels.contains('t') => AxisKind::Time,
        'x' | 'y' | 'z' => AxisKind::Space,
        _ => AxisKind::Unknown,
    };
    Ok(labels.chars().map(get_kind).enumerate().collect())
}
