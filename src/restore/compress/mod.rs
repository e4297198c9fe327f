//! Compression to a target error or size, by transform coding.
//!
//! `plan` chooses a sequence of orthogonal `transforms`, `quantized` rounds the factors and the core,
//! `coding` range-codes them, and `codec` searches for the step that meets the target.

pub(crate) mod codec;
mod coding;
mod plan;
mod quantized;
mod search;
mod source;
mod transforms;
#[cfg(feature = "io")]
pub(crate) mod version_1;

use std::fmt;

use self::codec::{ArrayFormat, Encoded, compress_array, decompress_array};
use self::transforms::tubes::TubeTransform;
use super::low_rank::domain::TransformDomain;
use crate::algebra::Under;
use crate::scalar::precompiled;
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::error::{ensure, ensure_not_negative};
use crate::support::memory;
use crate::tensor::{Storage, Tensor};
use crate::transform::{Dft, Transform};
use crate::{Error, Real, Result};

/// Settings for storing a tensor as the quantized, entropy-coded factors of a t-SVD or a HOSVD.
///
/// [`run_auto`](Self::run_auto) chooses the decomposition, and [`run`](Self::run) uses the t-SVD
/// under a given transform. Exactly one of `error`, `ratio` and `bytes` must be set. NaN is a missing
/// value: it is restored, and errors and norms refer to the other values.
///
/// ```
/// # use tubal::prelude::*;
/// let cube = Tensor::from_fn([40, 50, 30], |[y, x, band]| ((y * x + 9 * band) as f64 / 500.0).sin());
/// let compressed = Compression::to_error(0.01).run_auto(&cube)?;
/// assert!(compressed.ratio() > 100.0);
/// assert!((compressed.decompress()? - &cube).norm() <= 0.01 * cube.norm());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[cfg_attr(feature = "cli", group(required = true, multiple = false))]
#[must_use]
#[non_exhaustive]
pub struct Compression {
    /// The maximum error, as a fraction of the input's norm
    #[cfg_attr(feature = "cli", arg(long, value_name = "FRACTION"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub error: Option<f64>,
    /// The minimum compression ratio: the input's raw bytes over the result's bytes
    #[cfg_attr(feature = "cli", arg(long, value_name = "R"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub ratio: Option<f64>,
    /// The maximum size of the result in bytes
    #[cfg_attr(feature = "cli", arg(long, value_name = "COUNT"))]
    pub bytes: Option<usize>,
    /// The range `[low, high]` of the integers that decompression rounds to
    #[cfg_attr(feature = "cli", arg(skip))]
    pub integer_range: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum CompressionTarget {
    Error(f64),
    Bytes(usize),
}

/// The result of [`Compression`].
#[derive(Clone, Debug, PartialEq)]
pub struct Compressed<T, const N: usize, Tr = Dft> {
    pub(crate) shape: [usize; N],
    pub(crate) transform: Tr,
    pub(crate) encoded: Encoded,
    pub(crate) decomposition: Decomposition,
    scalar: std::marker::PhantomData<T>,
}

/// The decomposition in a compressed tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decomposition {
    /// The t-SVD with the caller's axes and transform.
    Requested,
    /// A t-SVD whose tubes are the other axes.
    TSvd {
        /// The axis of the rows.
        rows: usize,
        /// The axis of the columns.
        columns: usize,
        /// Whether the transform is the DCT and not the DFT.
        is_dct: bool,
    },
    /// A higher-order SVD.
    Hosvd {
        /// The number of singular vectors along each axis. An axis without any has only a fixed
        /// basis: a wavelet, the DCT or the identity.
        ranks: Vec<usize>,
    },
}

impl fmt::Display for Decomposition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requested => write!(formatter, "t-SVD"),
            Self::TSvd { rows, columns, is_dct } => {
                let transform = if *is_dct { "DCT" } else { "DFT" };
                write!(formatter, "t-SVD of axes {rows} and {columns} under the {transform}")
            }
            Self::Hosvd { ranks } if ranks.iter().all(|&rank| rank == 0) => {
                write!(formatter, "fixed bases")
            }
            Self::Hosvd { ranks } => write!(formatter, "HOSVD with {ranks:?} singular vectors"),
        }
    }
}

impl Compression {
    /// Minimizes the size, subject to an error norm of at most `error` times the tensor's
    /// norm.
    pub fn to_error(error: f64) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    /// Minimizes the error, subject to a size of at most this many [`bytes`](Compressed::bytes).
    pub fn to_bytes(bytes: usize) -> Self {
        Self { bytes: Some(bytes), ..Self::default() }
    }

    /// Makes decompression round to integers in `low..=high`. The error includes that rounding.
    pub fn integers(self, low: f64, high: f64) -> Self {
        Self { integer_range: Some([low, high]), ..self }
    }

    /// Validates the target, and converts a ratio to a size for an input of `raw_bytes`.
    pub(crate) fn resolve_target(&self, raw_bytes: usize) -> Result<CompressionTarget> {
        match (self.error, self.ratio, self.bytes) {
            (Some(error), None, None) => {
                ensure!(
                    (0.0..1.0).contains(&error),
                    Error::invalid_parameter("error", error, "must be from 0 to below 1")
                );
                Ok(CompressionTarget::Error(error))
            }
            (None, Some(ratio), None) => {
                ensure_not_negative("ratio", ratio)?;
                Ok(CompressionTarget::Bytes((raw_bytes as f64 / ratio) as usize))
            }
            (None, None, Some(bytes)) => Ok(CompressionTarget::Bytes(bytes)),
            (error, ratio, bytes) => Err(Error::invalid_parameter(
                "error",
                error,
                format_args!(
                    "exactly one of it, `ratio` ({ratio:?}) and `bytes` ({bytes:?}) must be set"
                ),
            )),
        }
    }

    /// Compresses `tensor` by the decomposition that is estimated to meet the target best: a HOSVD
    /// of any of its axes, or a t-SVD of two of them under the DFT or the DCT.
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `tensor` is empty or has no axis.
    /// - [`NotFinite`](crate::Error::NotFinite) if it contains infinity.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if there is not exactly one target,
    ///   the target error is outside `0.0..1.0`, the target size is too small for a constant
    ///   tensor, or the integer range has `low > high`.
    /// - [`UnreachableTarget`](crate::Error::UnreachableTarget) if the target error is below the
    ///   rounding error.
    /// - [`NoConvergence`](crate::Error::NoConvergence) if an SVD fails.
    /// - [`TooLarge`](crate::Error::TooLarge) if the workspace exceeds the available memory.
    pub fn run_auto<T: Real, const N: usize>(
        &self,
        tensor: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Compressed<T, N>> {
        self.compress_values(tensor.shape(), &tensor.to_contiguous(), Dft, None)
    }

    /// Compresses `&tensor` by its t-SVD under the DFT, or `tensor.under(&transform)` under another
    /// orthogonal transform.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let cube = Tensor::<f64, 3>::random([30, 2, 5], 0).t_product(&Tensor::random([2, 30, 5], 1))?;
    /// let compressed = Compression::to_error(1e-6).run(&cube)?;
    /// assert_eq!(compressed.triplets(), 2 * 3);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `tensor` has fewer than 2 axes.
    /// - [`InvalidTransform`](crate::Error::InvalidTransform) if the transform is not orthogonal.
    /// - Any error from planning the transform for the tubes of `tensor`.
    /// - Those of [`run_auto`](Self::run_auto).
    pub fn run<'t, T: Real, const N: usize, Tr: Transform<T>>(
        &self,
        tensor: impl Into<Under<T, N, Tr, &'t [T]>>,
    ) -> Result<Compressed<T, N, Tr>> {
        let input = tensor.into();
        let shape = input.tensor().shape();
        let domain = TransformDomain::new("compression", input.transform(), &shape)?;
        self.compress_values(
            shape,
            &input.tensor().to_contiguous(),
            input.transform().clone(),
            Some(&domain),
        )
    }

    fn compress_values<T: Real, const N: usize, Tr>(
        &self,
        shape: [usize; N],
        values: &[T],
        transform: Tr,
        domain: Option<&TransformDomain<T>>,
    ) -> Result<Compressed<T, N, Tr>> {
        let read = |offset: usize, segment: &mut [f64]| {
            segment
                .iter_mut()
                .zip(&values[offset..])
                .for_each(|(target, value)| *target = value.to_double());
        };
        let (encoded, decomposition) = compress_array(self, make_format(&shape, domain), &read)?;
        Ok(Compressed {
            shape,
            transform,
            encoded,
            decomposition,
            scalar: std::marker::PhantomData,
        })
    }
}

impl<T: Real, const N: usize, Tr: Transform<T>> Compressed<T, N, Tr> {
    /// Reconstructs the tensor, to within the relative [`error`](Self::error).
    ///
    /// # Errors
    ///
    /// [`TooLarge`](crate::Error::TooLarge) if the tensor or the workspace cannot be allocated.
    pub fn decompress(&self) -> Result<Tensor<T, N>> {
        let plan_transform = || TransformDomain::new("decompression", &self.transform, &self.shape);
        let domain =
            (self.decomposition == Decomposition::Requested).then(plan_transform).transpose()?;
        let values = decompress_values(&self.encoded, &self.shape, domain.as_ref())?;
        Ok(Tensor::from_row_major(self.shape, values))
    }

    /// Returns the decomposition that is stored.
    pub fn decomposition(&self) -> &Decomposition {
        &self.decomposition
    }

    /// Returns the norm of the reconstruction error divided by the norm of the original.
    pub fn error(&self) -> f64 {
        self.encoded.error
    }

    /// Returns the number of rank-one terms in all slices of a t-SVD, or of singular vectors along
    /// all axes of a HOSVD.
    pub fn triplets(&self) -> usize {
        self.encoded.triplet_count
    }

    /// Returns the size of the coded decomposition in bytes.
    pub fn bytes(&self) -> usize {
        self.encoded.count_bytes()
    }

    /// Returns the compression ratio: the tensor's size in bytes divided by [`bytes`](Self::bytes).
    pub fn ratio(&self) -> f64 {
        (self.shape.iter().product::<usize>() * size_of::<T>()) as f64 / self.bytes() as f64
    }
}

fn validate_integer_range(integer_range: Option<[f64; 2]>) -> Result<()> {
    let [low, high] = integer_range.unwrap_or_default();
    ensure!(
        low <= high,
        Error::invalid_parameter("integers", (low, high), "must satisfy low <= high")
    );
    Ok(())
}

/// Returns the format of an array of `shape` and type `T`, under the transform of `domain`.
pub(crate) fn make_format<'a, T: Real>(
    shape: &'a [usize],
    domain: Option<&'a TransformDomain<T>>,
) -> ArrayFormat<'a> {
    let transform = domain.map(|domain| {
        precompiled!(T: Real, erase_domain(domain: &TransformDomain<T>) -> &dyn TubeTransform)
    });
    ArrayFormat { shape, transform, is_single: size_of::<T>() == size_of::<f32>() }
}

fn erase_domain<T: Real>(domain: &TransformDomain<T>) -> &dyn TubeTransform {
    domain
}

/// Returns the row-major values of `encoded`, whose requested transform is that of `domain`.
pub(crate) fn decompress_values<T: Real>(
    encoded: &Encoded,
    shape: &[usize],
    domain: Option<&TransformDomain<T>>,
) -> Result<Vec<T>> {
    let values = decompress_array(&encoded.words, make_format(shape, domain))?;
    bytemuck::allocation::try_cast_vec(values).or_else(|(_, values)| {
        let mut rounded = memory::try_with_capacity(shape)?;
        rounded.extend(values.into_iter().map(T::from_double));
        Ok(rounded)
    })
}
