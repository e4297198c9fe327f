//! Encoding and inpainting with a stored model.

use super::input::{ArrangedSignals, SignalInput};
use super::model::ChannelMode;
use crate::convolutional::EncodeOptions;
use crate::convolutional::runtime::{
    CowArray, CustomTerms, EncodeInput, EncodeOutput, GroupPenalty, has_nan_part,
};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{
    Array, Axes, Data, ElementType, Precision, StoredCodes, StoredModel, Warning, select_scalar,
};
use crate::solver::{Observer, Report};
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::memory;
use crate::tensor::copy::broadcast_mask;
use crate::{Error, Result, Scalar};

/// The settings of [`encode_signals`] and [`inpaint_signals`].
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct EncodeSettings {
    /// The options that a [`Coder`](crate::convolutional::Coder) has too.
    #[cfg_attr(feature = "cli", command(flatten))]
    pub options: EncodeOptions,
    /// Multiplies λ. It has one weight for each filter, one for each position of the signals, or
    /// the codes' axes with length 1 where it does not vary.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub weights: Option<Array>,
    /// The axes of `[filters, signals, extent...]` along which codes form a
    /// [group](crate::convolutional::Coder::groups). See [`Axes::find_code_axes`].
    #[cfg_attr(feature = "cli", arg(skip))]
    pub group_axes: Vec<usize>,
    /// The regularization weight of the group norms.
    #[cfg_attr(feature = "cli", arg(long, value_name = "M"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub group_lambda: Option<f64>,
    /// Codes to warm-start from, of the result's shape.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub start: Option<StoredCodes>,
    /// The [blur](crate::convolutional::Coder::psf) of the input, with its extents in their order.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub psf: Option<Data>,
    /// Split or stack the model's channels.
    #[cfg_attr(feature = "cli", arg(long, value_name = "MODE"))]
    pub channels: Option<ChannelMode>,
    /// The default is that of the filters and the signals.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub precision: Option<Precision>,
    /// Returns an error before solving if the codes would not fit in memory as a dense array.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub requires_dense_codes: bool,
}

/// The result of [`encode_signals`], and the codes of [`inpaint_signals`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EncodeResult {
    /// The codes, with the input's form and the model's checksum.
    pub codes: StoredCodes,
    /// The λ that was used.
    pub lambda: f64,
    /// The threshold that was used, if the loss is Huber's.
    pub huber_threshold: Option<f64>,
    /// The norm of the residual divided by the norm of the preprocessed signals.
    pub relative_error: f64,
    /// The number of samples that inpainting filled. It is `None` for encoding.
    pub missing_count: Option<usize>,
    /// The objective, and why the solver stopped.
    pub report: Report,
    /// [`Warning::NothingMissing`] and [`Warning::NotConverged`], where they apply.
    pub warnings: Vec<Warning>,
}

/// [`Coder::encode`](crate::convolutional::Coder::encode) at any order.
///
/// ```
/// use tubal::dynamic::{EncodeSettings, encode_signals};
/// use tubal::io::{Data, StoredModel};
/// use tubal::prelude::*;
///
/// let filters = Tensor::<f32, 3>::random([2, 4, 9], 0);
/// let model = StoredModel::new(filters.into(), Default::default())?;
/// let recording = Data::from(Tensor::<f32, 2>::random([300, 2], 1)).with_axes("tc")?;
/// let mut settings = EncodeSettings::default();
/// settings.options.sparsity = Some(0.9);
/// let encoded = encode_signals(&model, recording.into(), &settings, None)?;
/// assert_eq!(encoded.codes.sparse().shape(), [4, 1, 300]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// As for that method and [`StoredModel::regroup_channels`]. Also if the input has no
/// axis labels or has another order than the filters, or if the shape of the weights is ambiguous.
#[doc(alias = "conv_sparse_encode", alias = "transform")]
pub fn encode_signals(
    model: &StoredModel,
    input: SignalInput,
    settings: &EncodeSettings,
    observer: Option<&dyn Observer>,
) -> Result<EncodeResult> {
    let channel_count = model.filters.shape().first().copied().unwrap_or(0);
    let signals = input.promote_channels(channel_count)?.arrange(false)?;
    Ok(EncodeRequest { model, settings, observer, is_inpainting: false }.run(signals)?.1)
}

/// [`Coder::inpaint`](crate::convolutional::Coder::inpaint) at any order, for the samples that are
/// masked, NaN or [no-data](Array::nodata). Returns the filled input in its own axis order, and the
/// codes. A greyscale image is not converted to colour.
///
/// ```
/// use tubal::dynamic::{EncodeSettings, inpaint_signals};
/// use tubal::io::{Array, StoredModel};
/// use tubal::prelude::*;
///
/// let filters = Tensor::from_vec([1, 1, 3], vec![1.0, 2.0, 3.0])?;
/// let model = StoredModel::new(filters.into(), Default::default())?;
/// let signal = Array::from(Tensor::from_vec([1, 1, 5], vec![0.0, 1.0, f64::NAN, 3.0, 0.0])?);
/// let (filled, encoded) = inpaint_signals(&model, signal.into(), &EncodeSettings::default(), None)?;
/// assert_eq!(encoded.missing_count, Some(1));
/// assert!(filled.into_tensor::<f64, 3>()?[[0, 0, 2]].is_finite());
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// As for [`encode_signals`].
pub fn inpaint_signals(
    model: &StoredModel,
    input: SignalInput,
    settings: &EncodeSettings,
    observer: Option<&dyn Observer>,
) -> Result<(Data, EncodeResult)> {
    let request = EncodeRequest { model, settings, observer, is_inpainting: true };
    let (Some(filled), result) = request.run(input.arrange(true)?)? else {
        unreachable!("inpainting returns the filled signals")
    };
    let data = match result.codes.form.clone() {
        Some(form) => Data::from_signals(filled, form)?,
        None => filled.into(),
    };
    Ok((data, result))
}

#[derive(Clone, Copy)]
struct EncodeRequest<'a> {
    model: &'a StoredModel,
    settings: &'a EncodeSettings,
    observer: Option<&'a dyn Observer>,
    is_inpainting: bool,
}

impl EncodeRequest<'_> {
    /// Returns the filled signals if `is_inpainting`, and the codes.
    fn run(self, signals: ArrangedSignals) -> Result<(Option<Array>, EncodeResult)> {
        let element_types = [self.model.filters.element(), signals.layout.element];
        let scalar = select_scalar(self.settings.precision, &element_types);
        dispatch!(Scalar, scalar, encode_as(self, signals))
    }
}

fn encode_as<T: Scalar>(
    EncodeRequest { model: stored_model, settings, observer, is_inpainting }: EncodeRequest<'_>,
    ArrangedSignals { values, layout }: ArrangedSignals,
) -> Result<(Option<Array>, EncodeResult)> {
    let model = &stored_model.to_regrouped_parts::<T>(settings.channels)?;
    let filter_count = model.filters.shape[1];
    let values = values.into_scalar::<T>()?;
    let shape = &values.shape().to_vec()[..];
    // The preprocessed signals and two residuals. The size of the codes is not known yet.
    memory::ensure_address_space(shape, 3.0 * values.as_bytes().len() as f64)?;
    // A calibrated model overwrites the signals with their offset, so it needs no second copy.
    let signals = match model.settings.calibration {
        Some(_) => CowArray::new(shape, values.into_vec::<T>(ElementType::of::<T>())?),
        None => CowArray::new(shape, values.as_slice::<T>()),
    };
    let mut mask = layout.to_mask();
    let mut missing_count = None;
    if is_inpainting {
        let flags = flag_missing_samples(&signals, mask)?;
        missing_count = Some(flags.iter().filter(|&&is_missing| is_missing).count());
        mask = Some(CowArray::new(shape, flags));
    }
    let batch = layout.build_batch(&model.filters.shape, signals, mask)?;
    if settings.requires_dense_codes {
        // Zeroed pages that are never written use no physical memory.
        memory::zeroed::<f32>(&[&[filter_count], &shape[1..]].concat())?;
    }

    let mut weights = settings.weights.as_ref().map(Array::to_cow::<T::Real>).transpose()?;
    if let Some(weights) = &mut weights {
        weights.shape = infer_weight_shape(&weights.shape, filter_count, &shape[2..])?;
    }
    let start = settings.start.as_ref().map(|codes| &codes.sparse);
    let start_entries = start.map(|sparse| sparse.to_entries::<T>()).transpose()?;
    let mut options = settings.options;
    options.solver_options.apply_default_boundary(layout.is_image);
    let psf = settings.psf.clone().map(Data::into_psf).transpose()?;
    let input = EncodeInput {
        model,
        options,
        weights: weights.as_ref().map(CowArray::as_parts),
        terms: CustomTerms { psf: psf.as_ref(), ..CustomTerms::default() },
        groups: settings
            .group_lambda
            .map(|weight| GroupPenalty { axes: &settings.group_axes, weight }),
        start: start.map(|sparse| sparse.shape()).zip(start_entries.as_ref()),
        schedule: None,
        observer,
        is_inpainting,
    };
    let (filled, EncodeOutput { codes, lambda, huber_threshold, relative_error, report }) =
        if is_inpainting {
            input.inpaint(&batch).map(|(filled, output)| (Some(Array::from_cow(filled)), output))?
        } else {
            (None, input.encode(batch)?)
        };

    let mut codes = StoredCodes::from_parts(codes);
    codes.form = layout.form;
    codes.checksum = Some(stored_model.checksum());
    let missing_warning = (missing_count == Some(0)).then_some(Warning::NothingMissing);
    let warnings = missing_warning.into_iter().chain(Warning::from_report(report)).collect();
    Ok((
        filled,
        EncodeResult {
            codes,
            lambda,
            huber_threshold,
            relative_error,
            missing_count,
            report,
            warnings,
        },
    ))
}

/// Returns true for each sample of `signals` that is NaN or is set in `mask`.
fn flag_missing_samples<T: Scalar>(
    signals: &CowArray<'_, T>,
    mask: Option<CowArray<'_, bool>>,
) -> Result<Vec<bool>> {
    let mut flags = match mask {
        Some(mask) => broadcast_mask(&mask.values, &mask.shape, &signals.shape)?,
        None => memory::zeroed(&signals.shape)?,
    };
    flags
        .iter_mut()
        .zip(&signals.values[..])
        .for_each(|(flag, value)| *flag |= has_nan_part(*value));
    Ok(flags)
}

/// Returns the shape `[filters, signals, extent...]` of weights that have those axes, one weight
/// per filter, or one weight per position.
fn infer_weight_shape(
    shape: &[usize],
    filter_count: usize,
    extent: &[usize],
) -> Result<Vec<usize>> {
    match (shape == [filter_count], shape == extent) {
        (true, false) => Ok([&[filter_count, 1], &vec![1; extent.len()][..]].concat()),
        (false, true) => Ok([&[1, 1], extent].concat()),
        _ if shape.len() == extent.len() + 2 => Ok(shape.to_vec()),
        _ => Err(Error::invalid_shape(
            "weights",
            shape,
            format_args!(
                "that is not clearly for each filter, [{filter_count}], or for each position, {extent:?}: \
                 give them the axes [filters, signals, extent...], with length 1 where they do not vary"
            ),
        )),
    }
}

impl Axes {
    /// Returns the axes of `[filters, signals, extent...]` that `letters` name, for the codes of
    /// data with these axes: `f` for the filters, `n` for the signals, and the extents' own.
    ///
    /// ```
    /// let axes: tubal::io::Axes = "yxc".parse()?;
    /// assert_eq!(axes.find_code_axes("fx")?, [0, 3]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidParameter`] for any other letter.
    pub fn find_code_axes(&self, letters: &str) -> Result<Vec<usize>> {
        let code_letters = self.of_signals().as_str().replace('c', "f");
        let find_axis = |letter| {
            code_letters.find(letter).ok_or_else(|| {
                let requirement = format!("the codes have the axes {code_letters}, not {letter}");
                Error::invalid_parameter("groups", letters, requirement)
            })
        };
        letters.chars().map(find_axis).collect()
    }
}
