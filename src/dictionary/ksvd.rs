//! Learning an unstructured dictionary by approximate K-SVD.

use std::collections::BinaryHeap;

use super::PatchModel;
use super::alternation::{Alternation, DictionaryUpdate, alternation_setters};
use super::batch::CodedPatches;
use crate::pursuit::Omp;
use crate::scalar::precompiled;
use crate::solver::{Fit, Observer};
use crate::support::memory;
use crate::support::simd::{Kernel, Lanes, add_multiple, vectorize};
use crate::tensor::{Storage, Tensor};
use crate::{Real, Result};

const DEFAULT_ITERATIONS: usize = 10;

/// An atom that occurs in fewer codes than this is replaced.
const MIN_USAGE_COUNT: usize = 4;

/// An atom is replaced if its absolute inner product with an earlier, retained atom exceeds this.
const MAX_COHERENCE: f64 = 0.99;

/// The options of [`KSvd`], whose setters describe them in full. `None` selects the default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct KSvdOptions {
    /// `(patch length, atom count)` along each mode.
    pub modes: Vec<(usize, usize)>,
    /// The pursuit that encodes the patches.
    pub pursuit: Option<Omp>,
    /// The number of alternations between codes and dictionary.
    pub iterations: Option<usize>,
    /// The objective's relative change per epoch at which to stop early.
    pub tolerance: Option<f64>,
}

/// Settings for K-SVD (Aharon, Elad and Bruckstein), which updates one atom at a time together with
/// its coefficients. It starts from [`Odct`](super::Odct), and runs 10 iterations by default. Atoms
/// that are rarely used, or nearly duplicate another, are replaced by the patches with the largest
/// residuals.
///
/// ```
/// # use tubal::prelude::*;
/// let patches = Tensor::<f32, 2>::random([16, 500], 0);
/// let fit = KSvd::new([(4, 6), (4, 6)]).pursuit(Omp::new().atoms(3)).fit(&patches)?;
/// assert_eq!(fit.model.matrix().shape(), [16, 36]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KSvd<'a> {
    options: KSvdOptions,
    observer: Option<&'a dyn Observer>,
}

impl From<KSvdOptions> for KSvd<'_> {
    fn from(options: KSvdOptions) -> Self {
        Self { options, observer: None }
    }
}

impl<'a> KSvd<'a> {
    /// Creates the default settings for `(patch length, atom count)` along each mode.
    pub fn new(modes: impl AsRef<[(usize, usize)]>) -> Self {
        KSvdOptions { modes: modes.as_ref().to_vec(), ..Default::default() }.into()
    }

    alternation_setters!('a);

    /// Learns from the columns of `patches`, `[length, count]`. A permuted view of a
    /// `[count, length]` tensor is not copied.
    ///
    /// # Errors
    ///
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if there are no modes; a patch
    ///   length, an atom count or `iterations` is 0; or `tolerance` or the pursuit's limits are invalid.
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `patches` has no columns, or a row count
    ///   other than the patch length.
    /// - [`NotFinite`](crate::Error::NotFinite) if `patches` contains NaN or infinity.
    /// - [`Overflow`](crate::Error::Overflow) if a code overflows `T`.
    /// - [`TooLarge`](crate::Error::TooLarge) if the workspace does not fit in memory.
    pub fn fit<T: Real>(
        &self,
        patches: &Tensor<T, 2, impl Storage<T>>,
    ) -> Result<Fit<PatchModel<T>>> {
        let alternation = &self.make_alternation(DEFAULT_ITERATIONS, None);
        alternation.modes.with_patches(patches, |patches| {
            precompiled!(T: Real, learn_ksvd(alternation: &Alternation<'_>, patches: &[T]) -> Result<Fit<PatchModel<T>>>)
        })
    }
}

fn learn_ksvd<T: Real>(alternation: &Alternation<'_>, patches: &[T]) -> Result<Fit<PatchModel<T>>> {
    alternation
        .learn_dictionary(patches, &mut KSvdUpdate { residuals: memory::zeroed(&[patches.len()])? })
}

struct KSvdUpdate<T> {
    /// The scaled residual of each patch, `[patch_count, patch_len]`.
    residuals: Vec<T>,
}

impl<T: Real> DictionaryUpdate<T> for KSvdUpdate<T> {
    fn update_dictionary(
        &mut self,
        model: &PatchModel<T>,
        batch: CodedPatches<'_, T>,
        _: f64,
    ) -> Result<PatchModel<T>> {
        let mut atoms = model.matrix().batched_adjoint();
        let mut usages = vec![Vec::new(); atoms.shape()[0]];
        for index in 0..batch.patch_count() {
            for &(atom, value) in batch.code(index) {
                usages[atom].push(AtomUsage { offset: index * batch.patch_len, value });
            }
        }
        let batch = &batch;
        let usages = &usages[..];
        let residuals = &mut self.residuals[..];
        let errors = vectorize(AtomSweep { batch, usages, residuals, atoms: atoms.as_mut_slice() });
        replace_redundant_atoms(&mut atoms, usages, batch, errors)?;
        PatchModel::from_matrix(model.patch(), atoms.batched_adjoint())
    }
}

/// One occurrence of an atom in the code of a patch.
#[derive(Clone, Copy)]
struct AtomUsage<T> {
    /// The offset of the patch's residual.
    offset: usize,
    /// The atom's coefficient.
    value: T,
}

/// Updates every atom in order, and returns the squared residual norm of each patch.
struct AtomSweep<'a, T> {
    batch: &'a CodedPatches<'a, T>,
    usages: &'a [Vec<AtomUsage<T>>],
    residuals: &'a mut [T],
    atoms: &'a mut [T],
}

impl<T: Real> Kernel<T> for AtomSweep<'_, T> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) -> Vec<f64> {
        let Self { batch, usages, residuals, atoms } = self;
        for (index, residual) in residuals.chunks_exact_mut(batch.patch_len).enumerate() {
            batch.compute_residual(index, atoms, residual);
        }
        for (atom, usages) in atoms.chunks_exact_mut(batch.patch_len).zip(usages) {
            update_atom(lanes, atom, usages, residuals);
        }
        let mut errors = Vec::with_capacity(batch.patch_count());
        for residual in residuals.chunks_exact(batch.patch_len) {
            errors.push(lanes.dot(residual, residual).to_double());
        }
        errors
    }
}

/// Replaces rarely used and duplicate atoms by the patches with the largest `errors`.
fn replace_redundant_atoms<T: Real>(
    atoms: &mut Tensor<T, 2>,
    usages: &[Vec<AtomUsage<T>>],
    batch: &CodedPatches<'_, T>,
    errors: Vec<f64>,
) -> Result<()> {
    let gram = atoms.batched_product(&atoms.batched_adjoint())?;
    let mut is_redundant: Vec<bool> = Vec::new();
    for (atom, usages) in usages.iter().enumerate() {
        let is_coherent_with =
            |earlier: usize| gram[[atom, earlier]].abs().to_double() > MAX_COHERENCE;
        let is_duplicate =
            (0..atom).any(|earlier| !is_redundant[earlier] && is_coherent_with(earlier));
        is_redundant.push(usages.len() < MIN_USAGE_COUNT || is_duplicate);
    }
    // Non-negative floats have the same order as their bit patterns.
    let candidates = errors.into_iter().zip(0..).filter(|&(error, _)| error > 0.0);
    let mut patches_by_error =
        BinaryHeap::from_iter(candidates.map(|(error, index)| (error.to_bits(), index)));
    for (atom, is_redundant) in
        atoms.as_mut_slice().chunks_exact_mut(batch.patch_len).zip(is_redundant)
    {
        if is_redundant && let Some((_, index)) = patches_by_error.pop() {
            batch.copy_scaled_patch(index, atom);
        }
    }
    Ok(())
}

/// Fits `atom` and its coefficients to the residual without that atom, by one power iteration
/// instead of an SVD (Rubinstein, Zibulevsky and Elad).
#[inline(always)]
fn update_atom<T: Real>(
    lanes: impl Lanes<T>,
    atom: &mut [T],
    usages: &[AtomUsage<T>],
    residuals: &mut [T],
) {
    let mut fitted = vec![T::zero(); atom.len()];
    for &AtomUsage { offset, value } in usages {
        add_multiple(&mut fitted, value, &residuals[offset..]);
    }
    add_multiple(&mut fitted, usages.iter().map(|usage| usage.value * usage.value).sum(), atom);
    let norm = lanes.dot(&fitted, &fitted).sqrt();
    if !norm.is_normal() {
        return;
    }
    fitted.iter_mut().for_each(|value| *value /= norm);
    for &AtomUsage { offset, value } in usages {
        let residual = &mut residuals[offset..][..atom.len()];
        add_multiple(residual, value, atom);
        add_multiple(residual, -lanes.dot(residual, &fitted), &fitted);
    }
    atom.copy_from_slice(&fitted);
}
