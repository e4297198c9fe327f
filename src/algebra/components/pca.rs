//! Tensor PCA: the typed interface.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use super::pca_parts::PcaParts;
#[cfg(doc)]
use crate::Error;
use crate::tensor::{Storage, Tensor, TensorView, to_axis_array};
use crate::transform::{Transform, TubePlan};
use crate::{Result, Scalar};

/// Principal component analysis of `[samples, features, tubes...]`, as in TCAM (Mor et al. 2022).
///
/// It subtracts the mean sample, transforms the tubes, and ranks the singular triplets of all slices
/// together. Each component is thus one direction among the features times one basis vector of the
/// transform, such as a trend over time.
///
/// ```
/// # use tubal::prelude::*;
/// let subjects = Tensor::<f64, 3>::random([30, 12, 5], 0);
/// let fit = TensorPca::new().components(4).fit(&subjects, &Dct)?;
/// assert_eq!((fit.scores.shape(), fit.model.loadings().shape()), ([30, 4], [4, 12]));
/// assert_eq!(fit.model.project(&Tensor::random([2, 12, 5], 1))?.shape(), [2, 4]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "tcam")]
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorPca {
    pub(super) components: Option<usize>,
    pub(super) variance: Option<f64>,
}

impl TensorPca {
    /// Keeps all components: `min(samples - 1, features)` for each slice.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps at most `components`.
    pub fn components(self, components: usize) -> Self {
        Self { components: Some(components), ..self }
    }

    /// Keeps the fewest components that explain more than the fraction `variance`.
    pub fn variance(self, variance: f64) -> Self {
        Self { variance: Some(variance), ..self }
    }

    /// Finds the components of `samples`. The values of `transform` must have their type, so the
    /// [`Dft`](crate::transform::Dft) needs complex samples.
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if there are fewer than 2 samples, or they are empty.
    /// - [`Error::InvalidParameter`] if `components` is 0, or `variance` is not in `(0, 1]`.
    /// - [`Error::NotFinite`] if `samples` contains NaN or infinity.
    /// - [`Error::NoConvergence`], [`Error::Overflow`] or [`Error::TooLarge`] if an SVD does not
    ///   converge, a score overflows, or the workspace does not fit in memory.
    /// - Any error of [`Transform::plan`] for the tube shape.
    pub fn fit<T: Scalar, const N: usize>(
        &self,
        samples: &Tensor<T, N, impl Storage<T>>,
        transform: &impl Transform<T, Value = T>,
    ) -> Result<PcaFit<T, N>> {
        const { assert!(N >= 2, "samples have the axes [samples, features, tubes...]") };
        let shape = samples.shape();
        let plan = transform.plan(&shape[2..])?;
        let (parts, scores) = PcaParts::fit(self, &shape, &samples.to_contiguous(), &*plan)?;
        Ok(PcaFit { model: PcaModel { parts, plan }, scores })
    }
}

/// The result of [`TensorPca::fit`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PcaFit<T: Scalar, const N: usize> {
    /// The components.
    pub model: PcaModel<T, N>,
    /// The [projection](PcaModel::project) of the training samples, `[samples, components]`.
    pub scores: Tensor<T, 2>,
}

/// The mean and the components of a [`TensorPca`], by decreasing variance.
#[derive(Clone)]
pub struct PcaModel<T: Scalar, const N: usize> {
    parts: PcaParts<T>,
    plan: Arc<dyn TubePlan<T, T>>,
}

impl<T: Scalar, const N: usize> PcaModel<T, N> {
    /// The mean sample, `[1, features, tubes...]`.
    pub fn mean(&self) -> TensorView<'_, T, N> {
        TensorView::from_row_major(to_axis_array(&self.parts.mean_shape), &self.parts.mean)
    }

    /// Each component's unit vector of feature weights, `[components, features]`. Its largest entry
    /// is positive.
    pub fn loadings(&self) -> &Tensor<T, 2> {
        &self.parts.loadings
    }

    /// The index of each component's transformed slice.
    pub fn slice_indices(&self) -> &[usize] {
        &self.parts.slice_indices
    }

    /// The sample variance of each component's scores.
    pub fn explained_variance(&self) -> &[f64] {
        &self.parts.variances
    }

    /// Each component's fraction of the total variance of the transformed samples.
    pub fn explained_variance_ratio(&self) -> &[f64] {
        &self.parts.variance_ratios
    }

    /// The scores of `samples`, `[samples, components]`.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if a sample does not have the shape of the mean.
    /// - [`Error::NotFinite`] if `samples` contains NaN or infinity.
    /// - [`Error::Overflow`] or [`Error::TooLarge`] if the result overflows or does not fit in memory.
    #[doc(alias = "transform")]
    pub fn project(&self, samples: &Tensor<T, N, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        self.parts.project(&samples.shape(), &samples.to_contiguous(), &*self.plan)
    }

    /// The samples that the components and `scores` describe.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if `scores` does not have one column for each component, and the
    /// other errors of [`project`](Self::project).
    #[doc(alias = "inverse_transform")]
    pub fn reconstruct(&self, scores: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, N>> {
        Ok(self.parts.reconstruct(scores.view(), &*self.plan)?.into_tensor())
    }
}

impl<T: Scalar, const N: usize> Debug for PcaModel<T, N> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("PcaModel").field(&self.parts).finish()
    }
}
