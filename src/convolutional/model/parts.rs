//! Models and codes with run-time shapes, their validation, and decoding.

use std::borrow::Cow;

use super::calibration::Calibration;
use super::fingerprint::hash_filters;
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::{Boundary, crop_array};
use crate::convolutional::objective::{CustomTerms, Objective};
use crate::convolutional::options::{LossKind, SolverOptions};
use crate::convolutional::solvers::complex::{
    embed_filters, merge_parts, split_codes, to_real_shape,
};
use crate::convolutional::solvers::descent::decode;
use crate::convolutional::solvers::prior::Prior;
use crate::convolutional::validation::{validate_filter_shape, validate_signal_shape};
use crate::scalar::precompiled;
use crate::signal::{Preprocess, restore_signals};
use crate::support::error::{ensure, ensure_not_negative, ensure_positive};
use crate::tensor::{Entries, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The fields of a model other than its filters: its defaults for encoding.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelSettings {
    /// See [`with_lambda`](super::TcscModel::with_lambda).
    pub lambda: Option<f64>,
    /// See [`with_preprocess`](super::TcscModel::with_preprocess).
    pub preprocess: Preprocess,
    /// See [`with_peak`](super::TcscModel::with_peak).
    pub peak: Option<f64>,
    /// See [`with_ridge`](super::TcscModel::with_ridge).
    pub ridge: f64,
    /// See [`with_non_negative`](super::TcscModel::with_non_negative).
    pub non_negative: bool,
    /// See [`with_boundary`](super::TcscModel::with_boundary).
    pub boundary: Option<Boundary>,
    /// See [`loss`](super::TcscModel::loss).
    pub loss: LossKind,
    /// The [Huber threshold](crate::convolutional::Tcsc::huber_threshold), if learning was given one.
    pub huber_threshold: Option<f64>,
    /// See [`rank1`](super::TcscModel::rank1).
    pub rank1: bool,
    /// See [`calibration`](super::TcscModel::calibration).
    pub calibration: Option<Calibration>,
}

/// The settings of filters that were supplied without any: no preprocessing and no λ.
impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            lambda: None,
            preprocess: Preprocess::None,
            peak: None,
            ridge: 0.0,
            non_negative: false,
            boundary: None,
            loss: LossKind::Squared,
            huber_threshold: None,
            rank1: false,
            calibration: None,
        }
    }
}

impl ModelSettings {
    /// Returns the objective of `options` and `terms`, with these settings as its defaults.
    pub(in crate::convolutional) fn build_objective<'a>(
        &self,
        options: &SolverOptions,
        terms: CustomTerms<'a>,
        is_complex: bool,
    ) -> Result<Objective<'a>> {
        let requested = options.loss.or(options.huber_threshold.and(Some(LossKind::Huber)));
        if let Some(threshold) = options.huber_threshold {
            ensure_positive("huber_threshold", threshold)?;
            ensure!(
                requested == Some(LossKind::Huber),
                Error::invalid_parameter("huber_threshold", threshold, "requires the huber `loss`")
            );
        }
        if let Some(loss) = requested.filter(|_| terms.loss.is_some()) {
            let requirement = "must not be set together with `custom_loss`";
            return Err(Error::invalid_parameter("loss", loss.name(), requirement));
        }
        let loss = requested.or(terms.loss.and(Some(LossKind::Squared))).unwrap_or(self.loss);
        let huber_threshold =
            options.huber_threshold.or(self.huber_threshold).filter(|_| loss == LossKind::Huber);
        Ok(Objective { loss, huber_threshold, terms, is_complex })
    }

    /// Returns λ if it has the units that `loss` needs. Those under the ℓ1 loss differ from the others.
    pub(in crate::convolutional) fn select_lambda(&self, loss: LossKind) -> Option<f64> {
        self.lambda.filter(|_| (loss == LossKind::L1) == (self.loss == LossKind::L1))
    }

    /// Returns the regularizer of `options`, with these settings as its defaults and without λ.
    pub(in crate::convolutional) fn build_prior<'a, T: Real>(
        &self,
        options: &SolverOptions,
    ) -> Prior<'a, T> {
        Prior {
            ridge: options.ridge.unwrap_or(self.ridge),
            non_negative: options.non_negative.unwrap_or(self.non_negative),
            ..Prior::ZERO
        }
    }

    /// Returns these settings for `filter_count` filters that repeat or truncate the present ones.
    pub(super) fn resize_filters(&self, filter_count: usize) -> Self {
        let calibration =
            self.calibration.clone().map(|calibration| calibration.resize_filters(filter_count));
        Self { calibration, ..*self }
    }

    pub(super) fn validate(self, filter_shape: &[usize]) -> Result<Self> {
        self.calibration.iter().try_for_each(|calibration| calibration.validate(filter_shape))?;
        ensure_not_negative("ridge", self.ridge)?;
        self.lambda.map_or(Ok(()), |lambda| ensure_not_negative("lambda", lambda))?;
        self.huber_threshold.map_or(Ok(()), |value| ensure_positive("huber_threshold", value))?;
        self.peak.map_or(Ok(()), |peak| ensure_positive("peak", peak))?;
        Ok(self)
    }
}

/// A valid [`TcscModel`](super::TcscModel) of any order.
pub(crate) struct ModelParts<'a, T: Scalar> {
    pub(crate) filters: CowArray<'a, T>,
    pub(crate) settings: ModelSettings,
}

/// [`Codes`](super::Codes) of any order.
pub(crate) struct CodeParts<'a, T: Scalar> {
    pub(crate) shape: Vec<usize>,
    pub(crate) entries: Cow<'a, Entries<T>>,
    pub(crate) offset: Option<CowArray<'a, T>>,
    pub(crate) gain: Option<CowArray<'a, T>>,
    pub(crate) boundary: Boundary,
    pub(crate) fingerprint: Option<u32>,
}

impl<'a, T: Scalar> ModelParts<'a, T> {
    /// Validates `filters` and `settings`.
    pub(crate) fn new(filters: CowArray<'a, T>, settings: ModelSettings) -> Result<Self> {
        validate_filter_shape(&filters.shape)?;
        ensure_finite("the filters", &filters.shape, &filters.values)?;
        Ok(Self { settings: settings.validate(&filters.shape)?, filters })
    }

    /// Returns the [real form](crate::convolutional::solvers::complex).
    pub(in crate::convolutional) fn to_real(&self) -> ModelParts<'_, T::Real> {
        let (shape, values) = self.filters.as_parts();
        let filters = CowArray::new(&to_real_shape::<T>(shape, 2), embed_filters(shape, values));
        ModelParts { filters, settings: self.settings.clone() }
    }

    pub(in crate::convolutional) fn compute_fingerprint(&self) -> u32 {
        let (shape, values) = self.filters.as_parts();
        precompiled!(T: Scalar, hash_filters(shape: &[usize], values: &[T]) -> u32)
    }

    /// See [`TcscModel::decode`](super::TcscModel::decode).
    pub(crate) fn decode(&self, codes: &CodeParts<'_, T>) -> Result<CowArray<'static, T>> {
        let filter_shape = &self.filters.shape;
        let shape = self.infer_signal_shape(codes)?;
        if let Some(CowArray { shape: encoded_shape, .. }) = &codes.offset {
            ensure!(
                *encoded_shape == shape,
                Error::shape_mismatch(
                    ("codes", &codes.shape),
                    ("filters", filter_shape),
                    format_args!(
                        "they decode to shape {shape:?} and the encoded signals had shape {encoded_shape:?}: the codes are from another model"
                    )
                )
            );
        }
        let model = self;
        let entries = &*codes.entries;
        let extended_shape = &codes.boundary.extend_shape(&shape, filter_shape)[..];
        let mut values = precompiled!(T: Scalar,
            convolve_codes(model: &ModelParts<'_, T>, entries: &Entries<T>, extended_shape: &[usize]) -> Result<Vec<T>>)?;
        if extended_shape != shape {
            values = crop_array(&values, extended_shape, &vec![0; shape.len()], &shape);
        }
        let offset = codes.offset.as_ref().map(CowArray::as_parts);
        let gain = codes.gain.as_ref().map(CowArray::as_parts);
        restore_signals(&shape, &mut values, offset, gain)?;
        Ok(CowArray::new(&shape, values))
    }

    /// Validates `codes` against this model, and returns the shape of the decoded signals.
    pub(in crate::convolutional) fn infer_signal_shape(
        &self,
        codes: &CodeParts<'_, T>,
    ) -> Result<Vec<usize>> {
        let filter_shape = &self.filters.shape;
        let mut shape = codes.shape.clone();
        ensure!(
            shape.len() == filter_shape.len(),
            Error::shape_mismatch(
                ("codes", &shape),
                ("filters", filter_shape),
                "they must have the same number of axes"
            )
        );
        let expected = filter_shape[1];
        let actual = shape[0];
        let is_regrouped =
            actual == expected * filter_shape[0] || expected == actual * filter_shape[0];
        let hint = if is_regrouped { ": split or stack its channels as for encoding" } else { "" };
        ensure!(
            expected == actual,
            Error::shape_mismatch(
                ("codes", &shape),
                ("filters", filter_shape),
                format_args!(
                    "the codes must be for the model's {expected} filters, not {actual}{hint}"
                )
            )
        );
        let values = &codes.entries.values;
        ensure_finite("the codes' non-zeros", &[values.len()], values)?;
        shape[0] = filter_shape[0];
        for (length, &support) in shape.iter_mut().zip(filter_shape).skip(2) {
            *length = length.saturating_sub(codes.boundary.compute_margin(support));
        }
        ensure!(
            codes.fingerprint.is_none_or(|expected| expected == self.compute_fingerprint()),
            Error::invalid_data(
                "codes",
                format_args!(
                    "they are from another model, and were encoded with other filters than these of shape {filter_shape:?}"
                )
            )
        );
        validate_signal_shape(filter_shape, &shape)?;
        Ok(shape)
    }
}

/// Returns the circular convolution of `codes` with the filters, which has `signal_shape`.
fn convolve_codes<T: Scalar>(
    model: &ModelParts<'_, T>,
    codes: &Entries<T>,
    signal_shape: &[usize],
) -> Result<Vec<T>> {
    let real_shape = to_real_shape::<T>(signal_shape, 1);
    let parts = decode(model.to_real().filters.as_array(), &split_codes(codes), &real_shape)?;
    Ok(merge_parts(parts, signal_shape[0]))
}
