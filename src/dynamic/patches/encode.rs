//! Sparse coding of vectors by orthogonal matching pursuit (OMP).

use super::{get_matrix_shape, view_matrix};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{
    Array, ElementType, Precision, SparseArray, StoredDictionary, Warning, select_scalar,
};
use crate::pursuit::{Dictionary, Omp, OmpReport};
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::add_multiple;
use crate::tensor::compute_sum_of_squares;
use crate::{Error, Real, Result, Scalar};

/// A non-zero is held as an offset and a value, and then as coordinates and a value.
const PEAK_BYTES_PER_ENTRY: f64 = 48.0;

/// The options of [`sparse_encode`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SparseEncodeOptions {
    /// The stopping criteria.
    pub pursuit: Omp,
    /// Whether signals and codes are rows, as in scikit-learn. By default they are columns. If it
    /// is set, a shape mismatch reports the dictionary as its [components](StoredDictionary::to_components).
    pub samples_first: bool,
    /// The precision to compute in. The default is that of [`select_scalar`], or `f64` if `f32`
    /// cannot meet the residual limit.
    pub precision: Option<Precision>,
}

/// The result of [`sparse_encode`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SparseCodes {
    /// `[atoms, signals]`, or `[signals, atoms]` with
    /// [`samples_first`](SparseEncodeOptions::samples_first).
    pub codes: SparseArray,
    /// The largest `‖signal − dictionary · code‖` of any signal.
    pub max_residual: f64,
    /// [`Warning::ResidualLimitMissed`], if it applies.
    pub warnings: Vec<Warning>,
}

impl StoredDictionary {
    /// [`from_matrix`](Self::from_matrix) for `components` whose rows are atoms, as in scikit-learn.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidShape`] if `components` is empty or not a matrix, and [`Error::NotFinite`]
    /// if it contains NaN or infinity.
    pub fn from_components(components: Array) -> Result<Self> {
        let shape = get_matrix_shape("components", &components)?;
        ensure!(
            !shape.contains(&0),
            Error::invalid_shape("components", &shape, "must not be empty")
        );
        components.ensure_finite("the components")?;
        Ok(Self::from_matrix(components.permute_axes(&[1, 0])?))
    }

    /// Returns the atoms as rows, `[atoms, length]`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidShape`] if [`matrix`](Self::matrix) does not have 2 axes.
    pub fn to_components(&self) -> Result<Array> {
        get_matrix_shape("dictionary", self.matrix())?;
        self.matrix().clone().permute_axes(&[1, 0])
    }
}

/// Encodes the matrix `signals` by [`Omp`]. The atoms of a plain matrix are used unnormalized.
/// The codes are complex if either argument is.
///
/// ```
/// use tubal::dynamic::{SparseEncodeOptions, sparse_encode};
/// use tubal::io::StoredDictionary;
/// use tubal::prelude::*;
///
/// let dictionary = StoredDictionary::from_matrix(Tensor::<f32, 2>::random([16, 40], 0).into());
/// let mut options = SparseEncodeOptions::default();
/// options.pursuit = Omp::new().atoms(3);
/// let signals = Tensor::<f32, 2>::random([16, 100], 1);
/// assert_eq!(sparse_encode(&dictionary, signals.into(), &options)?.codes.shape(), [40, 100]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidShape`] if an array is not a matrix, and the errors of [`Omp::prepare`] and
/// [`encode_with_report`](crate::pursuit::OmpCoder::encode_with_report).
#[doc(alias = "omp")]
pub fn sparse_encode(
    dictionary: &StoredDictionary,
    signals: Array,
    options: &SparseEncodeOptions,
) -> Result<SparseCodes> {
    let dictionary_shape = get_matrix_shape("dictionary", dictionary.matrix())?;
    let shape = get_matrix_shape("signals", &signals)?;
    ensure!(
        !options.samples_first || shape[1] == dictionary_shape[0],
        Error::shape_mismatch(
            ("signals", &shape),
            ("dictionary", &[dictionary_shape[1], dictionary_shape[0]]),
            "samples and atoms must have the same length"
        )
    );
    if let Omp { atoms: Some(atom_count), residual: None } = options.pursuit {
        let entry_count = atom_count.min(dictionary_shape[0]).min(dictionary_shape[1]) as f64
            * shape[usize::from(!options.samples_first)] as f64;
        memory::ensure_address_space(&shape, PEAK_BYTES_PER_ENTRY * entry_count)?;
    }
    let element_types = [dictionary.matrix().element(), signals.element()];
    let signals = signals.into_shared();
    let encode_in = |scalar: ElementType| match dictionary.is_structured() && !scalar.is_complex() {
        true => dispatch!(Real, scalar, encode_on_model(dictionary, signals.clone(), options)),
        false => dispatch!(Scalar, scalar, encode_on_matrix(dictionary, signals.clone(), options)),
    };
    let scalar = select_scalar(options.precision, &element_types);
    let mut result = encode_in(scalar)?;
    if options.precision.is_none() && !scalar.needs_double() && result.1.precision_limited_count > 0
    {
        result = encode_in(select_scalar(Some(Precision::F64), &element_types))?;
    }
    let (mut codes, OmpReport { max_residual, .. }) = result;
    if options.samples_first {
        codes.shape.reverse();
        codes.coordinates.rotate_left(codes.values.shape()[0]);
    }
    let mut warnings = Vec::new();
    if let Omp { atoms: None, residual: Some(limit) } = options.pursuit
        && limit > 0.0
        && max_residual > limit * (1.0 + f64::from(f32::EPSILON).sqrt())
    {
        warnings.push(Warning::ResidualLimitMissed { limit, max_residual });
    }
    Ok(SparseCodes { codes, max_residual, warnings })
}

/// Returns the learners' objective for the rows of `samples`: half the squared error of their codes
/// under `pursuit`.
///
/// ```
/// use tubal::io::StoredDictionary;
/// use tubal::prelude::*;
///
/// let dictionary = StoredDictionary::from_matrix(Tensor::<f64, 2>::identity([2, 2])?.into());
/// let samples = Tensor::from_vec([1, 2], vec![3.0, 4.0])?.into();
/// let pursuit = Omp::new().atoms(1);
/// assert_eq!(tubal::dynamic::compute_coding_objective(&dictionary, samples, pursuit)?, 4.5);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidData`] if an array is complex, and the errors of [`sparse_encode`].
pub fn compute_coding_objective(
    dictionary: &StoredDictionary,
    samples: Array,
    pursuit: Omp,
) -> Result<f64> {
    let samples = samples.into_shared();
    let options = SparseEncodeOptions { pursuit, samples_first: true, precision: None };
    let codes = sparse_encode(dictionary, samples.clone(), &options)?.codes;
    let sample_len = samples.shape()[1];
    let atoms = dictionary.to_components()?.into_scalar::<f64>()?;
    let atoms = atoms.as_slice::<f64>();
    let values = codes.values.into_scalar::<f64>()?;
    let values = values.as_slice::<f64>();
    let (sample_indices, atom_indices) = codes.coordinates.split_at(values.len());
    let mut residuals = memory::zeroed::<f64>(samples.shape())?;
    samples.element().load_values(samples.as_bytes(), &mut residuals);
    for ((sample, atom), value) in sample_indices.iter().zip(atom_indices).zip(values) {
        let residual = &mut residuals[sample * sample_len..][..sample_len];
        add_multiple(residual, -value, &atoms[atom * sample_len..]);
    }
    Ok(0.5 * compute_sum_of_squares(&residuals))
}

/// Returns codes `[atoms, signals]` on the Kronecker structure of `dictionary`.
fn encode_on_model<T: Real>(
    dictionary: &StoredDictionary,
    signals: Array,
    options: &SparseEncodeOptions,
) -> Result<(SparseArray, OmpReport)> {
    encode_signals(&dictionary.clone().into_model::<T>()?, signals, options)
}

/// Returns codes `[atoms, signals]` on the explicit matrix of `dictionary`.
fn encode_on_matrix<T: Scalar>(
    dictionary: &StoredDictionary,
    signals: Array,
    options: &SparseEncodeOptions,
) -> Result<(SparseArray, OmpReport)> {
    let matrix = dictionary.matrix().clone().into_scalar::<T>()?;
    encode_signals(&view_matrix::<T>("dictionary", &matrix)?, signals, options)
}

fn encode_signals<T: Scalar>(
    dictionary: &impl Dictionary<T>,
    signals: Array,
    options: &SparseEncodeOptions,
) -> Result<(SparseArray, OmpReport)> {
    let signals = signals.into_scalar::<T>()?;
    let mut columns = view_matrix::<T>("signals", &signals)?;
    if options.samples_first {
        // Checked before the transposition, so that the error has the caller's index.
        signals.ensure_finite("the signals")?;
        columns = columns.permuted([1, 0]);
    }
    let (codes, report) = options.pursuit.prepare(dictionary)?.encode_with_report(&columns)?;
    Ok((SparseArray::from_entries(&codes.shape(), codes.into_entries()), report))
}
