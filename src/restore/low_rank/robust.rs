//! Robust PCA.

use super::bit_set::AtomicBitSet;
use super::domain::TransformDomain;
use super::nuclear::{DataTerm, RecoveryMetrics, SparseTerm};
use super::recover::{impl_recovery_setters, recover_low_rank};
use super::samples::{SampleReader, append_part_axis, count_missing_values, make_slice_reader};
use super::window::OutputSink;
use crate::algebra::Under;
use crate::scalar::{from_real_parts, precompiled};
use crate::solver::{Observer, Report};
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::error::{ensure, ensure_not_negative};
use crate::tensor::Tensor;
use crate::transform::Transform;
use crate::{Error, Real, Result, Scalar};

/// A low-rank part has nearly full rank above this fraction. Dense noise gives it 0.5 to 0.6.
const MAX_RANK_FRACTION: f64 = 0.8;

/// The options of [`RobustPca`], whose setters describe them in full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct RobustPcaOptions {
    /// The weight of the sparse part, for the data as given [default: 1/√(max(rows, columns) · ℓ)
    /// on standardized variables, where ℓ is the size of a tube under the DFT, and 1 under the DCT]
    #[cfg_attr(feature = "cli", arg(long, value_name = "L"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub lambda: Option<f64>,
    /// The standard deviation of dense noise, which then belongs to neither part [default: 0]
    #[cfg_attr(feature = "cli", arg(long, value_name = "S"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub sigma: Option<f64>,
    /// The maximum rank of the low-rank part [default: no limit]
    #[cfg_attr(feature = "cli", arg(long, value_name = "R"))]
    pub rank: Option<usize>,
    /// The maximum number of iterations [default: 500]
    #[cfg_attr(feature = "cli", arg(long, value_name = "I"))]
    pub iterations: Option<usize>,
    /// Stop when the parts sum to the input to within this relative tolerance [default: 1e-4 for
    /// 8-bit data, else 1e-5 in f32 and 1e-7 in f64]
    #[cfg_attr(feature = "cli", arg(long, value_name = "FRACTION"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub tolerance: Option<f64>,
    /// The maximum number of columns to solve jointly [default: 64 frames of a video, else all]
    #[cfg_attr(feature = "cli", arg(long, value_name = "COLUMNS"))]
    pub window: Option<usize>,
}

/// Settings for tensor robust PCA (Lu et al. 2016), which decomposes a tensor into a low-rank part
/// and a sparse part by minimizing `nuclear norm(low_rank) + λ‖sparse‖₁`.
///
/// Entries may be complex, and then `‖sparse‖₁` sums their moduli.
/// NaN entries are missing: the low-rank part estimates them, and the sparse part is zero there.
///
/// Unless [`lambda`](Self::lambda) is set, rows, columns or channels with very different units or
/// offsets are standardized for the solver. An offset of over 64 times the data's spread is
/// reduced to that, and restored in the low-rank part. Fill values such as -9999 or 9.97e36, which
/// a wide gap separates from all others, go to the sparse part unless `lambda` is set.
///
/// ```
/// # use tubal::prelude::*;
/// let clean = Tensor::<f64, 3>::random([30, 2, 8], 0).t_product(&Tensor::random([2, 30, 8], 1))?;
/// let mut spoilt = clean.clone();
/// spoilt[[3, 4, 5]] += 100.0;
///
/// let parts = RobustPca::new().run(&spoilt)?;
/// assert!((parts.low_rank - &clean).norm() < 1e-5 * clean.norm());
/// assert!((parts.sparse[[3, 4, 5]] - 100.0).abs() < 1e-3);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
#[doc(alias = "rpca", alias = "trpca")]
pub struct RobustPca<'a> {
    pub(crate) options: RobustPcaOptions,
    pub(crate) observer: Option<&'a dyn Observer>,
    /// Whether the rows, the columns and the tubes are each known to have one unit.
    pub(crate) has_common_unit: [bool; 3],
    /// Further missing entries.
    pub(crate) mask: Option<&'a AtomicBitSet>,
}

impl From<RobustPcaOptions> for RobustPca<'_> {
    fn from(options: RobustPcaOptions) -> Self {
        Self { options, ..Self::default() }
    }
}

/// The result of robust PCA. The parts add up to the input, within the tolerance or the noise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Separated<Part> {
    /// The low-rank part. It is NaN at the [`undetermined`](Self::undetermined) entries.
    pub low_rank: Part,
    /// The outliers, and exact zeros elsewhere.
    pub sparse: Part,
    /// The number of non-zero entries in `sparse`.
    pub outliers: usize,
    /// The tubal rank of the low-rank part, not counting offsets that were subtracted for the solver.
    pub rank: usize,
    /// The λ that was used, in the first window if there are several.
    pub lambda: f64,
    /// The number of missing entries that no known one determines, such as those of an empty row.
    pub undetermined: usize,
    /// False if the data has no such decomposition: the low-rank part has nearly full rank, or the sparse
    /// part is dense.
    pub is_separable: bool,
    /// The solver's stop reason, iteration count and objective.
    pub report: Report,
}

impl<'a> RobustPca<'a> {
    impl_recovery_setters!('a);

    /// Sets the dimensionless weight of the sparse part, for the data as given. The default is the
    /// published `1 / √(p · max(rows, columns) · ℓ)`, for the fraction p of known entries and the
    /// transform's [`gain`](crate::transform::TubePlan::gain) ℓ.
    pub fn lambda(mut self, lambda: f64) -> Self {
        self.options.lambda = Some(lambda);
        self
    }

    /// Sets the standard deviation of dense noise, which then belongs to neither part. The low-rank
    /// part keeps the singular values above the noise, unshrunk, and the sparse part the residuals
    /// above `4 * sigma`. If variables are standardized, it applies to one of median spread. The
    /// default is 0.
    pub fn sigma(mut self, sigma: f64) -> Self {
        self.options.sigma = Some(sigma);
        self
    }

    /// Limits the tubal rank of the low-rank part, not counting the offsets that are subtracted for
    /// the solver. By default there is no limit.
    pub fn rank(mut self, max_rank: usize) -> Self {
        self.options.rank = Some(max_rank);
        self
    }

    /// Decomposes `&tensor` under the DFT, or `tensor.under(&transform)` under another
    /// orthogonal transform.
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `tensor` is empty or has fewer than 2
    ///   axes.
    /// - [`NotFinite`](crate::Error::NotFinite) if it contains infinity.
    /// - [`InvalidData`](crate::Error::InvalidData) if all entries are NaN.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if a setting is out of range.
    /// - [`InvalidTransform`](crate::Error::InvalidTransform) if the transform is not orthogonal.
    /// - [`Overflow`](crate::Error::Overflow) if a part overflows `T`.
    /// - [`NoConvergence`](crate::Error::NoConvergence) if the SVD of a slice fails.
    /// - [`TooLarge`](crate::Error::TooLarge) if the workspace exceeds the available memory.
    /// - Any error from planning the transform for the tubes of `tensor`.
    pub fn run<'t, T: Scalar, const N: usize, Tr: Transform<T>>(
        &self,
        tensor: impl Into<Under<T, N, Tr, &'t [T]>>,
    ) -> Result<Separated<Tensor<T, N>>> {
        let settings = self;
        let input = tensor.into();
        let tensor_shape = input.tensor().shape();
        let data = &*input.tensor().to_contiguous();
        let domain = &TransformDomain::new("robust PCA", input.transform(), &tensor_shape)?;
        let shape = &tensor_shape[..];
        let mut parts = [Vec::new(), Vec::new()];
        let data = &make_slice_reader(data);
        let [low_rank, sparse] = &mut parts;
        let sparse = Some(sparse as _);
        let separated = precompiled!(
            T::Real as R,
            run_robust_pca(
                settings: &RobustPca<'_>,
                domain: &TransformDomain<R>,
                shape: &[usize],
                data: SampleReader<R>,
                low_rank: &mut dyn OutputSink<R>,
                sparse: Option<&mut dyn OutputSink<R>>,
            ) -> Result<Separated<()>>
        )?;
        let [low_rank, sparse] =
            parts.map(|values| Tensor::from_row_major(tensor_shape, from_real_parts(values)));
        Ok(separated.with_parts(low_rank, sparse))
    }
}

impl Separated<()> {
    /// Attaches `low_rank` and `sparse` to these metrics.
    pub(crate) fn with_parts<Part>(self, low_rank: Part, sparse: Part) -> Separated<Part> {
        let Self { outliers, rank, lambda, undetermined, is_separable, report, .. } = self;
        Separated { low_rank, sparse, outliers, rank, lambda, undetermined, is_separable, report }
    }
}

/// [`RobustPca::run`] for a run-time `shape`. Writes the parts to `low_rank` and `sparse`.
pub(crate) fn run_robust_pca<T: Real>(
    settings: &RobustPca<'_>,
    domain: &TransformDomain<T>,
    shape: &[usize],
    data: SampleReader<T>,
    low_rank: &mut dyn OutputSink<T>,
    sparse: Option<&mut dyn OutputSink<T>>,
) -> Result<Separated<()>> {
    let RobustPcaOptions { lambda, sigma, rank: max_rank, window, .. } = settings.options;
    if let Some(lambda) = lambda {
        let is_valid = lambda.is_normal() && lambda > 0.0;
        ensure!(
            is_valid,
            Error::invalid_parameter(
                "lambda",
                lambda,
                "must be finite, positive and not subnormal"
            )
        );
    }
    let sigma = sigma.unwrap_or(0.0);
    ensure_not_negative("sigma", sigma)?;
    ensure!(max_rank != Some(0), Error::invalid_parameter("rank", 0, "must be at least 1"));
    let data = &|offset, segment: &mut [T]| {
        data(offset, segment);
        settings.mask.iter().for_each(|mask| mask.mark_missing(offset, segment, domain.part_count));
    };
    count_missing_values("the values", shape, domain.part_count, data)?;
    let mut may_be_variables = settings.has_common_unit.map(|has_common_unit| !has_common_unit);
    // Scaling the two parts of a complex tube separately would raise the rank.
    may_be_variables[2] &= domain.part_count == 1;
    let term = SparseTerm {
        lambda,
        sigma,
        max_rank: max_rank.unwrap_or(usize::MAX),
        intercept: None,
        may_be_variables,
    };
    let control = settings.make_control();
    let shape = &append_part_axis(shape, domain.part_count);
    let RecoveryMetrics { outliers, rank, lambda, unreached, is_residual_sparse, report, .. } =
        recover_low_rank(&control, DataTerm::Sparse(term), domain, shape, data, low_rank, sparse)?;
    let full_rank = shape[0].min(shape[1].div_ceil(shape[1].div_ceil(window.unwrap_or(shape[1]))));
    Ok(Separated {
        low_rank: (),
        sparse: (),
        outliers,
        rank,
        lambda,
        undetermined: unreached,
        is_separable: is_residual_sparse
            && rank.max(1) as f64 <= MAX_RANK_FRACTION * full_rank as f64,
        report,
    })
}
