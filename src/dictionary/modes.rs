//! The shape of a patch dictionary.

use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Storage, Tensor, compute_max_abs_part, ensure_finite};
use crate::{Error, Real, Result};

/// By default, patches of one or two modes and up to this many values get 2 atoms per sample along
/// each mode, and others 1.5.
const MAX_SMALL_PATCH_LEN: usize = 64;

/// Returns `(patch length, atom count)` along each mode, for samples of `sample_len` values.
///
/// The default `patch` is the matrix of that many values that is nearest to a square. `atom_count`
/// is the total over all modes, and is factorized roughly in proportion to their lengths. Its
/// default is that of denoising: 1.5 or 2 atoms per sample along each mode longer than 2.
///
/// ```
/// use tubal::dictionary::infer_modes;
///
/// assert_eq!(infer_modes(64, None, None)?, [(8, 16), (8, 16)]);
/// assert_eq!(infer_modes(48, Some(&[4, 4, 3]), Some(100))?, [(4, 5), (4, 5), (3, 4)]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// - [`Error::InvalidParameter`] if `sample_len` or `atom_count` is 0, or `patch` does not have
///   `sample_len` values.
/// - [`Error::TooLarge`] if the dictionary overflows the address space.
pub fn infer_modes(
    sample_len: usize,
    patch: Option<&[usize]>,
    atom_count: Option<usize>,
) -> Result<Vec<(usize, usize)>> {
    ensure!(sample_len > 0, Error::invalid_parameter("sample_len", 0, "must be at least 1"));
    ensure!(atom_count != Some(0), Error::invalid_parameter("atom_count", 0, "must be at least 1"));
    memory::count_elements::<f64>(&[sample_len, atom_count.unwrap_or(1)])?;
    let row_count =
        (1..=sample_len.isqrt()).rfind(|&rows| sample_len.is_multiple_of(rows)).unwrap_or(1);
    let default_patch = [row_count, sample_len / row_count];
    let patch = patch.unwrap_or(&default_patch);
    ensure!(
        !patch.is_empty() && memory::count_elements::<f64>(patch).ok() == Some(sample_len),
        Error::invalid_parameter(
            "patch",
            patch,
            format_args!("must have the {sample_len} values of a sample")
        )
    );
    let Some(atom_count) = atom_count else { return Ok(make_default_modes(patch)) };
    let mut modes = Vec::from_iter(patch.iter().map(|&length| (length, 1)));
    for factor in find_prime_factors(atom_count).into_iter().rev() {
        // A mode of length 1 has only one distinct atom.
        let compute_redundancy = |&(length, count): &(usize, usize)| {
            if length == 1 { f64::INFINITY } else { count as f64 / length as f64 }
        };
        let least_redundant =
            modes.iter_mut().min_by(|a, b| compute_redundancy(a).total_cmp(&compute_redundancy(b)));
        if let Some((_, count)) = least_redundant {
            *count *= factor;
        }
    }
    Ok(modes)
}

/// Returns `(patch length, atom count)` with the default atom count for each mode of `patch`.
pub(crate) fn make_default_modes(patch: &[usize]) -> Vec<(usize, usize)> {
    let is_small = patch.len() <= 2 && patch.iter().product::<usize>() <= MAX_SMALL_PATCH_LEN;
    let count_atoms = |length: usize| match length {
        ..=2 => length,
        _ if is_small => 2 * length,
        _ => length * 3 / 2,
    };
    patch.iter().map(|&length| (length, count_atoms(length))).collect()
}

/// Returns the prime factors of a positive `number` in ascending order, by trial division.
fn find_prime_factors(mut number: usize) -> Vec<usize> {
    let mut factors = Vec::new();
    while number > 1 {
        let factor =
            (2..=number.isqrt()).find(|&divisor| number.is_multiple_of(divisor)).unwrap_or(number);
        factors.push(factor);
        number /= factor;
    }
    factors
}

/// The patch length and the number of atoms along each mode.
#[derive(Clone, Debug)]
pub(super) struct Modes(pub(super) Vec<(usize, usize)>);

impl Modes {
    /// Checks that the modes are not empty and that their sizes do not overflow. Call it before any
    /// method that multiplies the lengths.
    pub(super) fn validate(&self) -> Result<()> {
        let modes = &self.0;
        ensure!(
            !modes.is_empty()
                && modes.iter().all(|&(length, atom_count)| length > 0 && atom_count > 0),
            Error::invalid_parameter(
                "modes",
                modes,
                "must not be empty, and each patch length and atom count must be at least 1"
            )
        );
        memory::count_elements::<f64>(&[self.patch_shape(), self.atom_counts()].concat()).map(drop)
    }

    pub(super) fn patch_shape(&self) -> Vec<usize> {
        self.0.iter().map(|mode| mode.0).collect()
    }

    pub(super) fn atom_counts(&self) -> Vec<usize> {
        self.0.iter().map(|mode| mode.1).collect()
    }

    /// The element count of each mode's factor.
    pub(super) fn factor_sizes(&self) -> Vec<usize> {
        self.0.iter().map(|(length, atom_count)| length * atom_count).collect()
    }

    /// `[patch_len, atom_count]` of the whole dictionary.
    pub(super) fn shape(&self) -> [usize; 2] {
        [self.patch_shape().iter().product(), self.atom_counts().iter().product()]
    }

    /// Validates `patches`, of shape `[patch_len, patch_count]`, and passes their row-major
    /// transpose to `operation`. They are not copied if they already have that layout.
    pub(super) fn with_patches<T: Real, R>(
        &self,
        patches: &Tensor<T, 2, impl Storage<T>>,
        operation: impl FnOnce(&[T]) -> Result<R>,
    ) -> Result<R> {
        self.validate()?;
        let shape = patches.shape();
        let patch_shape = self.patch_shape();
        let [length, _] = self.shape();
        ensure!(
            shape[0] == length,
            Error::invalid_shape(
                "patches",
                &shape,
                format_args!("must have {length} rows for the patch shape {patch_shape:?}")
            )
        );
        ensure!(
            shape[1] > 0,
            Error::invalid_shape("patches", &shape, "must have at least one column")
        );
        let transposed = patches.view().permuted([1, 0]);
        let rows = transposed.to_contiguous();
        if !compute_max_abs_part(&rows).is_finite() {
            ensure_finite("the patches", &shape, &patches.to_contiguous())?;
        }
        operation(&rows)
    }
}
