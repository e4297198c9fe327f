//! The principal-component transform, the HOSVD and tensor PCA.

use std::sync::Arc;

use super::operands::{ensure_tensor_order, get_matrix_shape, to_array, to_complex_array};
use super::options::{AlgebraOptions, TubeTransform, build_matrices};
use crate::algebra::components::hosvd::DynHosvd;
use crate::algebra::components::pca_parts::PcaParts;
use crate::algebra::{HosvdOptions, TensorPca};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, ElementType, Precision, select_scalar};
use crate::support::error::ensure;
use crate::support::names::impl_names;
use crate::tensor::{Tensor, TensorView};
use crate::transform::{Dct, Dft, Transform, TubePlan, compute_tube_components};
use crate::{Complex, Error, Result, Scalar};

/// A transform by name, which may depend on the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum TransformKind {
    /// The discrete Fourier transform.
    Dft,
    /// The orthonormal DCT-II.
    Dct,
    /// The principal components of the data along each tube axis.
    Pca,
}

impl_names!(TransformKind, "transform", { Dft: "dft", Dct: "dct", Pca: "pca" });

impl TransformKind {
    /// The transform for `tensor`.
    ///
    /// # Errors
    /// Those of [`pca_transform`].
    pub fn resolve(self, tensor: &Array, precision: Option<Precision>) -> Result<TubeTransform> {
        Ok(match self {
            Self::Dft => TubeTransform::Dft,
            Self::Dct => TubeTransform::Dct,
            Self::Pca => TubeTransform::Matrices(pca_transform(tensor.clone(), precision)?),
        })
    }

    /// The transform for the [`fit_pca`] of `samples`, which is that of the centred samples.
    ///
    /// # Errors
    /// Those of [`pca_transform`], or [`Error::InvalidShape`] if there are no samples.
    pub fn resolve_centred(
        self,
        samples: &Array,
        precision: Option<Precision>,
    ) -> Result<TubeTransform> {
        fn subtract_mean<T: Scalar>(samples: Array) -> Result<Array> {
            let samples = samples.into_scalar::<T>()?;
            let shape = samples.shape();
            let rows = TensorView::from_slice(
                [shape[0], shape[1..].iter().product()],
                samples.as_slice::<T>(),
            )?;
            Array::from(rows - rows.mean_axis(0)?.view().broadcast(rows.shape())?).reshape(shape)
        }
        if self != Self::Pca {
            return self.resolve(samples, precision);
        }
        ensure_tensor_order("samples", samples.shape())?;
        samples.ensure_finite("the samples")?;
        let scalar = select_scalar(precision, &[samples.element()]);
        pca_transform(dispatch!(Scalar, scalar, subtract_mean(samples.clone()))?, precision)
            .map(TubeTransform::Matrices)
    }
}

/// One matrix for each tube axis, for [`TubeTransform::Matrices`]:
/// [`Matrices::principal_components`](crate::transform::Matrices::principal_components).
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(pca_transform(a, None)?[0].shape(), [5, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn pca_transform(tensor: Array, precision: Option<Precision>) -> Result<Vec<Array>> {
    fn compute_matrices<T: Scalar>(tensor: Array) -> Result<Vec<Array>> {
        let tensor = tensor.into_scalar::<T>()?;
        let matrices = compute_tube_components::<T>(tensor.shape(), tensor.as_slice())?;
        Ok(matrices.into_iter().map(Array::from).collect())
    }
    ensure_tensor_order("tensor", tensor.shape())?;
    dispatch!(Scalar, select_scalar(precision, &[tensor.element()]), compute_matrices(tensor))
}

/// The core and the factors of the higher-order SVD: [`Tensor::hosvd`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// let (core, factors) = hosvd(a, &HosvdOptions::default().ranks(&[2, 2, 3]), None)?;
/// assert_eq!((core.shape(), factors[2].shape()), (&[2, 2, 3][..], &[5, 3][..]));
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn hosvd(
    tensor: Array,
    options: &HosvdOptions,
    precision: Option<Precision>,
) -> Result<(Array, Vec<Array>)> {
    fn decompose<T: Scalar>(tensor: Array, options: &HosvdOptions) -> Result<(Array, Vec<Array>)> {
        let tensor = tensor.into_scalar::<T>()?;
        let DynHosvd { core, factors } =
            DynHosvd::<T>::new(tensor.shape(), tensor.as_slice(), options)?;
        Ok((to_array(core), factors.into_iter().map(Array::from).collect()))
    }
    dispatch!(Scalar, select_scalar(precision, &[tensor.element()]), decompose(tensor, options))
}

/// What projects samples onto principal components: the fields of a
/// [`PcaModel`](crate::algebra::PcaModel).
#[derive(Clone, Debug)]
pub struct PcaProjection {
    /// The transform along the tubes.
    pub transform: TubeTransform,
    /// The mean sample, `[1, features, tubes...]`.
    pub mean: Array,
    /// `[components, features]`.
    pub loadings: Array,
    /// The index of each component's transformed slice.
    pub slice_indices: Vec<usize>,
}

/// The result of [`fit_pca`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FittedPca {
    /// The mean and the components.
    pub projection: PcaProjection,
    /// The scores of the training samples, `[samples, components]`.
    pub scores: Array,
    /// The sample variance of each component's scores.
    pub explained_variance: Vec<f64>,
    /// Each component's fraction of the total variance.
    pub explained_variance_ratio: Vec<f64>,
}

/// Tensor PCA: [`TensorPca::fit`]. Under the DFT, real samples are converted to a complex type.
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let mut options = AlgebraOptions::default();
/// options.transform = TubeTransform::Dct;
/// let samples = Array::from(Tensor::<f64, 3>::random([9, 4, 5], 0));
/// let fit = fit_pca(samples.clone(), &TensorPca::new().components(2), &options)?;
/// assert_eq!(fit.projection.project(samples)?, fit.scores);
/// assert_eq!(fit.projection.reconstruct(fit.scores.clone())?.shape(), [9, 4, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn fit_pca(samples: Array, pca: &TensorPca, options: &AlgebraOptions) -> Result<FittedPca> {
    fn fit_samples<T: Scalar>(
        samples: Array,
        pca: &TensorPca,
        transform: &TubeTransform,
    ) -> Result<FittedPca> {
        let samples = samples.into_scalar::<T>()?;
        let plan = plan_transform::<T>(transform, &samples.shape()[2..])?;
        let (parts, scores) = PcaParts::fit(pca, samples.shape(), samples.as_slice(), &*plan)?;
        Ok(FittedPca {
            projection: PcaProjection {
                transform: transform.clone(),
                mean: Array::new(&parts.mean_shape, ElementType::of::<T>(), parts.mean),
                loadings: parts.loadings.into(),
                slice_indices: parts.slice_indices,
            },
            scores: scores.into(),
            explained_variance: parts.variances,
            explained_variance_ratio: parts.variance_ratios,
        })
    }
    ensure_tensor_order("samples", samples.shape())?;
    let samples = match options.transform {
        TubeTransform::Dft => to_complex_array(samples, options.precision)?,
        _ => samples,
    };
    let scalar = options.select_scalar(&[samples.element()]);
    dispatch!(Scalar, scalar, fit_samples(samples, pca, &options.transform))
}

impl PcaProjection {
    /// The scores of `samples`: [`PcaModel::project`](crate::algebra::PcaModel::project).
    ///
    /// # Errors
    /// Those of the typed method, the [common errors](super#common-errors), and
    /// [`Error::ShapeMismatch`] if the fields of `self` do not match each other.
    pub fn project(&self, samples: Array) -> Result<Array> {
        fn project_samples<T: Scalar>(projection: &PcaProjection, samples: Array) -> Result<Array> {
            let (parts, plan) = projection.to_parts::<T>()?;
            let samples = samples.into_scalar::<T>()?;
            Ok(parts.project(samples.shape(), samples.as_slice(), &*plan)?.into())
        }
        dispatch!(Scalar, self.select_scalar(&samples), project_samples(self, samples))
    }

    /// The samples of `scores`: [`PcaModel::reconstruct`](crate::algebra::PcaModel::reconstruct).
    ///
    /// # Errors
    /// As for [`project`](Self::project).
    pub fn reconstruct(&self, scores: Array) -> Result<Array> {
        fn reconstruct_samples<T: Scalar>(
            projection: &PcaProjection,
            scores: Array,
        ) -> Result<Array> {
            let (parts, plan) = projection.to_parts::<T>()?;
            parts.reconstruct(scores.into_tensor::<T, 2>()?.view(), &*plan).map(to_array)
        }
        get_matrix_shape("scores", &scores)?;
        dispatch!(Scalar, self.select_scalar(&scores), reconstruct_samples(self, scores))
    }

    fn select_scalar(&self, operand: &Array) -> ElementType {
        select_scalar(None, &[self.loadings.element(), operand.element()])
    }

    #[allow(clippy::type_complexity)]
    fn to_parts<T: Scalar>(&self) -> Result<(PcaParts<T>, Arc<dyn TubePlan<T, T>>)> {
        let mean_shape = self.mean.shape();
        ensure_tensor_order("mean", mean_shape)?;
        let plan = plan_transform::<T>(&self.transform, &mean_shape[2..])?;
        let is_consistent = mean_shape[0] == 1
            && !mean_shape.contains(&0)
            && self.loadings.shape() == [self.slice_indices.len(), mean_shape[1]]
            && self.slice_indices.iter().all(|&index| index < plan.slices());
        ensure!(
            is_consistent,
            Error::shape_mismatch(
                ("mean", mean_shape),
                ("loadings", self.loadings.shape()),
                "each component must have one weight for each feature, and the index of a slice"
            )
        );
        let loadings: Tensor<T, 2> = self.loadings.clone().into_tensor()?;
        let parts = PcaParts {
            mean_shape: mean_shape.to_vec(),
            mean: self.mean.clone().into_vec(ElementType::of::<T>())?,
            loadings,
            slice_indices: self.slice_indices.clone(),
            variances: Vec::new(),
            variance_ratios: Vec::new(),
        };
        Ok((parts, plan))
    }
}

/// Plans `transform` with values of type `T`, which must be complex for the DFT.
fn plan_transform<T: Scalar>(
    transform: &TubeTransform,
    tubes: &[usize],
) -> Result<Arc<dyn TubePlan<T, T>>> {
    match transform {
        TubeTransform::Dct => Dct.plan(tubes),
        TubeTransform::Matrices(matrices) => build_matrices::<T>(matrices)?.plan(tubes),
        TubeTransform::Dft => {
            let plan: Arc<dyn TubePlan<T, Complex<T::Real>>> = Dft.plan(tubes)?;
            let plan = (&plan as &dyn std::any::Any).downcast_ref().cloned();
            plan.ok_or_else(|| {
                Error::invalid_data("loadings", "they must be complex under the DFT")
            })
        }
    }
}
