//! Convolutional models whose order and precision are known only at run time.

use crate::convolutional::runtime::ModelParts;
use crate::convolutional::{ModelSettings, TcscModel};
use crate::dynamic::Array;
use crate::dynamic::precision::dispatch;
use crate::signal::Preprocess;
use crate::{Result, Scalar};

/// The stored form of a [`TcscModel`] of any order and precision.
///
/// ```
/// use tubal::io::{Output, StoredModel};
/// use tubal::prelude::*;
///
/// # let directory = tempfile::tempdir().unwrap();
/// let path = directory.path().join("model.npz");
/// let model = TcscModel::new(Tensor::<f32, 4>::random([3, 8, 5, 5], 0))?.with_lambda(0.1)?;
/// StoredModel::from(&model).write(&Output::new(&path)?)?;
/// assert_eq!(StoredModel::read(&path)?.into_model::<f32, 4>()?, model);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct StoredModel {
    pub(crate) filters: Array,
    pub(crate) settings: ModelSettings,
}

impl StoredModel {
    /// Creates a model from `filters`, `[channels, filters, support...]`, without normalizing them.
    ///
    /// # Errors
    ///
    /// If `filters` has fewer than two axes, or [`TcscModel`] rejects it or a setting.
    pub fn new(filters: Array, settings: ModelSettings) -> Result<Self> {
        fn validate<T: Scalar>(model: &StoredModel) -> Result<()> {
            model.to_parts::<T>().map(drop)
        }
        let model = Self { filters, settings };
        dispatch!(Scalar, model.select_own_scalar(), validate(&model))?;
        Ok(model)
    }

    /// The defaults for encoding.
    pub fn settings(&self) -> ModelSettings {
        self.settings.clone()
    }

    /// The CRC-32 of the filters' bytes, which codes record to identify their model.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(self.filters.as_bytes())
    }

    /// The filters, `[channels, filters, support...]`.
    pub fn filters(&self) -> &Array {
        &self.filters
    }

    /// The preprocessing that is applied to signals before encoding.
    pub fn preprocess(&self) -> Preprocess {
        self.settings.preprocess
    }

    /// Converts to a model in precision `T`.
    ///
    /// # Errors
    ///
    /// If the order is not `N`, the filters cannot be [cast](Array::cast) to `T`, or [`TcscModel`]
    /// rejects the filters or a stored parameter.
    pub fn into_model<T: Scalar, const N: usize>(self) -> Result<TcscModel<T, N>> {
        TcscModel::new(self.filters.into_tensor()?)?.with_settings(self.settings)
    }

    /// Validates the model, and converts its filters to `T` unless they have that type.
    pub(crate) fn to_parts<T: Scalar>(&self) -> Result<ModelParts<'_, T>> {
        ModelParts::new(self.filters.to_cow()?, self.settings.clone())
    }

    pub(crate) fn from_parts<T: Scalar>(
        ModelParts { filters, settings }: ModelParts<'_, T>,
    ) -> Self {
        Self { filters: Array::from_cow(filters), settings }
    }
}

impl<T: Scalar, const N: usize> From<&TcscModel<T, N>> for StoredModel {
    fn from(model: &TcscModel<T, N>) -> Self {
        Self { filters: model.filters().clone().into(), settings: model.settings.clone() }
    }
}
