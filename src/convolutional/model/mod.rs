//! The model (filters and encoding settings), its codes, and decoding.

mod calibration;
mod channels;
mod factors;
mod fingerprint;
mod mosaic;
mod operator;
mod parts;

use std::borrow::Cow;

pub use self::calibration::Calibration;
pub use self::parts::ModelSettings;
pub(crate) use self::parts::{CodeParts, ModelParts};
use super::array::CowArray;
use super::batch::Boundary;
use super::options::LossKind;
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::signal::{Preprocess, Removed};
use crate::tensor::{SparseTensor, Tensor};
use crate::{Result, Scalar};

/// Filters `[channels, filters, support...]`, with the preprocessing and the regularization that
/// they were learned with.
///
/// [`Tcsc::fit`](super::Tcsc::fit) learns a model, and [`new`](Self::new) wraps existing filters.
#[derive(Clone, Debug, PartialEq)]
pub struct TcscModel<T: Scalar, const N: usize> {
    filters: Tensor<T, N>,
    pub(crate) settings: ModelSettings,
}

/// Sparse codes, with the offset and gain that preprocessing removed from their signals.
///
/// Codes from encoding carry a fingerprint of the filters, also through `save` and `load`, and
/// [`decode`](TcscModel::decode) rejects them under other filters. Codes built from a
/// [`SparseTensor`] have none. Comparisons ignore it.
#[derive(Clone, Debug, PartialEq)]
pub struct Codes<T: Scalar, const N: usize> {
    /// `[filters, signals, extent...]`. A code places its filter's first element at its position.
    pub sparse: SparseTensor<T, N>,
    /// The offset and gain that decoding restores.
    pub removed: Removed<T, N>,
    /// The boundary condition used for encoding.
    pub boundary: Boundary,
}

impl<T: Scalar, const N: usize> From<SparseTensor<T, N>> for Codes<T, N> {
    fn from(sparse: SparseTensor<T, N>) -> Self {
        Self { sparse, removed: Removed::default(), boundary: Boundary::Circular }
            .without_fingerprint()
    }
}

impl<T: Scalar, const N: usize> Codes<T, N> {
    /// Removes the filters' fingerprint, so that the codes can be decoded with other filters, such
    /// as edited ones.
    pub fn without_fingerprint(mut self) -> Self {
        self.sparse.fingerprint = None;
        self
    }

    pub(super) fn as_parts(&self) -> CodeParts<'_, T> {
        CodeParts {
            shape: self.sparse.shape().to_vec(),
            entries: Cow::Borrowed(self.sparse.entries()),
            offset: self.removed.offset.as_ref().map(CowArray::from_tensor),
            gain: self.removed.gain.as_ref().map(CowArray::from_tensor),
            boundary: self.boundary,
            fingerprint: self.sparse.fingerprint,
        }
    }

    /// Converts `parts`, whose order must be `N`.
    pub(super) fn from_parts(parts: CodeParts<'_, T>) -> Self {
        let CodeParts { shape, entries, offset, gain, boundary, fingerprint } = parts;
        let shape = std::array::from_fn(|axis| shape[axis]);
        let mut sparse = SparseTensor::new(shape, entries.into_owned());
        sparse.fingerprint = fingerprint;
        let offset = offset.map(CowArray::into_tensor);
        let gain = gain.map(CowArray::into_tensor);
        Self { sparse, removed: Removed { offset, gain }, boundary }
    }
}

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// Creates a model from `filters` without normalizing them, with no preprocessing and no
    /// default λ.
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `filters` is empty, has more than 2²⁰
    ///   filters, or has more than 2²⁴ values per filter.
    /// - [`NotFinite`](crate::Error::NotFinite) if a value is NaN or infinite.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let edge = Tensor::from_vec([1, 1, 2], vec![1.0, -1.0])?;
    /// assert_eq!(TcscModel::new(edge)?.lambda(), None);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn new(filters: Tensor<T, N>) -> Result<Self> {
        const { assert!(N >= 2, "filters have the axes [channels, filters, support...]") };
        let settings = ModelSettings::default();
        ModelParts::new(CowArray::from_tensor(&filters), settings.clone())?;
        Ok(Self { filters, settings })
    }

    /// Sets the default λ for encoding.
    ///
    /// # Errors
    ///
    /// [`InvalidParameter`](crate::Error::InvalidParameter) if `lambda` is negative or not finite.
    pub fn with_lambda(self, lambda: f64) -> Result<Self> {
        let settings = ModelSettings { lambda: Some(lambda), ..self.settings.clone() };
        self.with_settings(settings)
    }

    /// Sets the default [ridge](super::Coder::ridge) weight for encoding.
    ///
    /// # Errors
    ///
    /// [`InvalidParameter`](crate::Error::InvalidParameter) if `ridge` is negative or not finite.
    pub fn with_ridge(self, ridge: f64) -> Result<Self> {
        let settings = ModelSettings { ridge, ..self.settings.clone() };
        self.with_settings(settings)
    }

    /// Sets whether encoding gives only [non-negative](super::Coder::non_negative) codes.
    pub fn with_non_negative(self, non_negative: bool) -> Self {
        Self { settings: ModelSettings { non_negative, ..self.settings }, ..self }
    }

    /// Sets the preprocessing that is applied to signals before encoding.
    pub fn with_preprocess(self, preprocess: Preprocess) -> Self {
        Self { settings: ModelSettings { preprocess, ..self.settings }, ..self }
    }

    /// Sets the default boundary condition for encoding. A learned model has that of its training.
    pub fn with_boundary(self, boundary: Boundary) -> Self {
        Self { settings: ModelSettings { boundary: Some(boundary), ..self.settings }, ..self }
    }

    /// Sets the magnitude of the signals that the model's λ was chosen for: the 85th percentile of
    /// their non-zero absolute values, after whitening if the model is calibrated. Encoding with
    /// that λ then returns an error for signals on a very different scale, such as 16-bit images
    /// after 8-bit ones.
    ///
    /// # Errors
    ///
    /// [`InvalidParameter`](crate::Error::InvalidParameter) if `peak` is not positive and finite.
    pub fn with_peak(self, peak: f64) -> Result<Self> {
        let settings = ModelSettings { peak: Some(peak), ..self.settings.clone() };
        self.with_settings(settings)
    }

    /// Converts the filters to the type `U`. A real one drops their imaginary parts.
    pub(super) fn cast<U: Scalar>(&self) -> TcscModel<U, N> {
        TcscModel {
            filters: self.filters.map(|tap| from_complex_f64(to_complex_f64(tap))),
            settings: self.settings.clone(),
        }
    }

    /// Validates `settings`, and replaces the model's with them.
    pub(crate) fn with_settings(self, settings: ModelSettings) -> Result<Self> {
        Ok(Self { settings: settings.validate(&self.filters.shape())?, ..self })
    }

    pub(super) fn as_parts(&self) -> ModelParts<'_, T> {
        ModelParts {
            filters: CowArray::from_tensor(&self.filters),
            settings: self.settings.clone(),
        }
    }

    /// Converts `parts`, whose order must be `N`.
    pub(super) fn from_parts(parts: ModelParts<'_, T>) -> Self {
        Self { filters: parts.filters.into_tensor(), settings: parts.settings }
    }

    /// The filters, `[channels, filters, support...]`.
    pub fn filters(&self) -> &Tensor<T, N> {
        &self.filters
    }

    /// See [`with_lambda`](Self::with_lambda).
    pub fn lambda(&self) -> Option<f64> {
        self.settings.lambda
    }

    /// See [`with_ridge`](Self::with_ridge).
    pub fn ridge(&self) -> f64 {
        self.settings.ridge
    }

    /// See [`with_non_negative`](Self::with_non_negative).
    pub fn non_negative(&self) -> bool {
        self.settings.non_negative
    }

    /// See [`with_preprocess`](Self::with_preprocess).
    pub fn preprocess(&self) -> Preprocess {
        self.settings.preprocess
    }

    /// See [`with_peak`](Self::with_peak).
    pub fn peak(&self) -> Option<f64> {
        self.settings.peak
    }

    /// See [`with_boundary`](Self::with_boundary).
    pub fn boundary(&self) -> Boundary {
        self.settings.boundary.unwrap_or_default()
    }

    /// The default data term for encoding. A learned model has that of its training.
    pub fn loss(&self) -> LossKind {
        self.settings.loss
    }

    /// Whether the filters were learned as [rank-1](super::Tcsc::rank1).
    pub fn rank1(&self) -> bool {
        self.settings.rank1
    }

    /// The noise model, if the filters were learned from recordings without a given λ.
    pub fn calibration(&self) -> Option<&Calibration> {
        self.settings.calibration.as_ref()
    }

    /// Reconstructs the signals `[channels, signals, extent...]` from `codes`, and inverts the
    /// preprocessing.
    ///
    /// # Errors
    ///
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if the shape of `codes` does not match the
    ///   filters.
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `codes` has no signals.
    /// - [`NotFinite`](crate::Error::NotFinite) if a code is NaN or infinite.
    /// - [`InvalidData`](crate::Error::InvalidData) if `codes` were encoded with other filters. The
    ///   same filters in another precision are accepted.
    /// - [`TooLarge`](crate::Error::TooLarge) if the signals do not fit in memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::from_vec([1, 1, 2], vec![1.0, -1.0])?)?;
    /// let codes = SparseTensor::from_entries([1, 1, 4], [([0, 0, 1], 3.0)])?;
    /// assert_eq!(model.decode(&codes.into())?.as_slice(), [0.0, 3.0, -3.0, 0.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "inverse_transform", alias = "reconstruct")]
    pub fn decode(&self, codes: &Codes<T, N>) -> Result<Tensor<T, N>> {
        Ok(self.as_parts().decode(&codes.as_parts())?.into_tensor())
    }
}
