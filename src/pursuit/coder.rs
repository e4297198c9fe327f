//! Encoding consecutive signals on one thread, one block at a time.
//!
//! Each signal is first encoded by [Batch OMP](super::batch_omp). If its error bounds do not
//! certify the code, the signal is encoded again by [QR in `f64`](super::qr).

use std::sync::OnceLock;

use num_traits::{Float, One};

use super::atoms::UnitAtoms;
use super::batch_omp::{
    Gram, INTERLEAVED_SIGNALS, Pursuit, Verdict, compute_rounding_bound, run_pursuits,
};
use super::dictionary::Dictionary;
use super::qr::QrPursuit;
use super::report::OmpReport;
use crate::scalar::{as_real_parts, compute_power_of_two_scale, precompiled};
use crate::support::error::ensure;
use crate::support::memory::{self, Aligned};
use crate::support::simd::{Kernel, Lanes, vectorize};
use crate::tensor::{Tensor, compute_max_abs_part};
use crate::{Error, Real, Result, Scalar};

/// The number of signals whose correlations are computed together. They fit in the cache.
pub(super) const BLOCK_LEN: usize = 96;

/// Up to this atom count the Gram matrix (16 MB in `f32`) is computed for any number of signals.
const MAX_EAGER_GRAM_ATOMS: usize = 2048;

/// Above this size the Gram matrix is never computed.
const MAX_GRAM_BYTES: usize = 1 << 30;

/// [`Omp`](super::Omp) prepared for one dictionary. Threads can share it.
pub struct OmpCoder<'a, T: Scalar> {
    pub(super) dictionary: &'a dyn Dictionary<T>,
    /// Holds `None` if the squared norm of an atom overflows or underflows `T`.
    gram: OnceLock<Option<Gram<T>>>,
    unit_atoms: OnceLock<UnitAtoms>,
    pub(super) max_atoms: usize,
    pub(super) residual_limit: f64,
}

/// The buffers with which one thread encodes blocks of signals.
pub(crate) struct OmpWorkspace<'a, T: Scalar> {
    gram: Option<&'a Gram<T>>,
    /// The signals of a block whose code is not zero, each multiplied by its `scale`.
    signals: Vec<T>,
    pending: Vec<PendingSignal<T::Real>>,
    correlations: Aligned<T>,
    pursuits: Vec<Pursuit<T>>,
    verifier: CodeVerifier<T>,
}

#[derive(Clone, Copy)]
struct PendingSignal<T> {
    index: usize,
    /// The squared norm after scaling.
    energy: T,
    /// A power of two that keeps `energy` in range.
    scale: T,
}

/// The state for verifying codes, and for recomputing those that fail.
struct CodeVerifier<T> {
    qr: QrPursuit,
    code: Vec<(usize, T)>,
    residual: Vec<f64>,
    /// Whether `report.max_residual` is computed, which needs the explicit atoms.
    tracks_max_residual: bool,
    report: OmpReport,
}

/// A callback for a signal's index and its code, as `(atom index, coefficient)` pairs.
type CodeCallback<'a, T> = &'a mut dyn FnMut(usize, &[(usize, T)]);

impl<'a, T: Scalar> OmpCoder<'a, T> {
    pub(super) fn new(
        dictionary: &'a dyn Dictionary<T>,
        max_atoms: usize,
        residual_limit: f64,
    ) -> Result<Self> {
        let [atom_len, atom_count] = dictionary.shape();
        let coder = Self {
            dictionary,
            gram: OnceLock::new(),
            unit_atoms: OnceLock::new(),
            max_atoms: max_atoms.min(atom_len).min(atom_count),
            residual_limit,
        };
        // For a dictionary that is not finite, `select_gram` or `load_unit_atoms` returns an error.
        if coder.select_gram(0)?.is_none() {
            coder.load_unit_atoms()?;
        }
        Ok(coder)
    }

    /// Returns the Gram matrix, unless `signal_count` signals are too few to amortize its quadratic
    /// cost, or it is out of the range of `T`.
    pub(crate) fn select_gram(&self, signal_count: usize) -> Result<Option<&Gram<T>>> {
        let atom_count = self.dictionary.shape()[1];
        // Without the Gram matrix, each selected atom costs about as much as computing one of its
        // rows.
        let is_amortized = signal_count.saturating_mul(self.max_atoms) >= atom_count
            && atom_count <= (MAX_GRAM_BYTES / size_of::<T>()).isqrt();
        if atom_count > MAX_EAGER_GRAM_ATOMS && !is_amortized {
            return Ok(None);
        }
        load_once(&self.gram, || self.compute_gram()).map(Option::as_ref)
    }

    fn compute_gram(&self) -> Result<Option<Gram<T>>> {
        fn normalize_gram<T: Scalar>(gram: &Tensor<T, 2>) -> Result<Gram<T>> {
            Gram::new(gram)
        }
        let shape = self.dictionary.shape();
        let gram = &match self.dictionary.gram() {
            Err(Error::Overflow { .. }) => return Ok(None),
            result => result?,
        };
        ensure!(
            gram.shape() == [shape[1]; 2],
            Error::shape_mismatch(
                ("gram", &gram.shape()),
                ("dictionary", &shape),
                "`gram` must return one row and one column for each atom"
            )
        );
        if !compute_max_abs_part(gram.as_slice()).is_finite() {
            return Ok(None);
        }
        let min_squared_norm = T::Real::min_positive_value() / T::Real::epsilon();
        for index in
            (0..shape[1]).filter(|&index| gram[[index; 2]].to_complex().re < min_squared_norm)
        {
            if self.load_unit_atoms()?.norms[index] > 0.0 {
                return Ok(None);
            }
        }
        precompiled!(T: Scalar, normalize_gram(gram: &Tensor<T, 2>) -> Result<Gram<T>>).map(Some)
    }

    pub(super) fn load_unit_atoms(&self) -> Result<&UnitAtoms> {
        load_once(&self.unit_atoms, || {
            let shape = self.dictionary.shape();
            let matrix = self.dictionary.to_matrix()?;
            ensure!(
                matrix.shape() == shape,
                Error::shape_mismatch(
                    ("to_matrix", &matrix.shape()),
                    ("dictionary", &shape),
                    "`to_matrix` must return a matrix with the dictionary's shape"
                )
            );
            UnitAtoms::new(&matrix)
        })
    }

    /// Creates a workspace for up to `signal_count` signals at a time. `gram` is the result of
    /// [`select_gram`](Self::select_gram).
    pub(crate) fn create_workspace<'g>(
        &self,
        gram: Option<&'g Gram<T>>,
        signal_count: usize,
        tracks_max_residual: bool,
    ) -> Result<OmpWorkspace<'g, T>> {
        let [atom_len, atom_count] = self.dictionary.shape();
        let block_len = if gram.is_some() { signal_count.clamp(1, BLOCK_LEN) } else { 1 };
        let pursuit_count = block_len.min(INTERLEAVED_SIGNALS);
        let pursuits = std::iter::repeat_n(gram, pursuit_count).flatten();
        Ok(OmpWorkspace {
            gram,
            signals: memory::zeroed(&[block_len, atom_len])?,
            pending: Vec::with_capacity(block_len),
            correlations: Aligned::zeroed(&[block_len, atom_count])?,
            pursuits: pursuits
                .map(|gram| gram.create_pursuit(self.max_atoms))
                .collect::<Result<_>>()?,
            verifier: CodeVerifier {
                qr: QrPursuit::default(),
                code: Vec::new(),
                residual: Vec::new(),
                tracks_max_residual,
                report: OmpReport::default(),
            },
        })
    }

    /// Encodes consecutive `signals` on the calling thread, and calls `on_code`, in order, for
    /// those whose norm exceeds the residual limit. Returns `None` if a signal is not finite.
    pub(crate) fn for_each_code(
        &self,
        signals: &[T],
        workspace: &mut OmpWorkspace<'_, T>,
        on_code: CodeCallback<'_, T>,
    ) -> Result<Option<OmpReport>> {
        workspace.verifier.report = OmpReport::default();
        let is_finite = vectorize(EncodeBlocks { coder: self, signals, workspace, on_code })?;
        Ok(is_finite.then_some(workspace.verifier.report))
    }
}

/// Initializes `cell` without holding its lock, because `compute` may run rayon jobs that need it.
fn load_once<V>(cell: &OnceLock<V>, compute: impl FnOnce() -> Result<V>) -> Result<&V> {
    match cell.get() {
        Some(value) => Ok(value),
        None => compute().map(|value| cell.get_or_init(|| value)),
    }
}

impl<T: Scalar> CodeVerifier<T> {
    /// Replaces Batch OMP's `code` for the scaled `signal` if `verdict` requires it, records its
    /// residual norm, and undoes the scaling.
    #[inline(always)]
    fn finish_code(
        &mut self,
        coder: &OmpCoder<'_, T>,
        signal: &[T],
        pending: PendingSignal<T::Real>,
        verdict: Verdict,
        code: &mut Vec<(usize, T)>,
    ) -> Result<()> {
        let scaled_max = self.report.max_residual * pending.scale.to_double();
        let is_final = matches!(verdict, Verdict::Accepted { max_energy }
            if !self.tracks_max_residual || max_energy <= scaled_max * scaled_max);
        if !is_final {
            self.verify_code(coder, signal, pending, verdict, code)?;
        }
        if !pending.scale.is_one() {
            code.iter_mut().for_each(|(_, value)| *value = *value / pending.scale);
        }
        Ok(())
    }

    #[inline(never)]
    fn verify_code(
        &mut self,
        coder: &OmpCoder<'_, T>,
        signal: &[T],
        pending: PendingSignal<T::Real>,
        verdict: Verdict,
        code: &mut Vec<(usize, T)>,
    ) -> Result<()> {
        let atoms = coder.load_unit_atoms()?;
        let scale = pending.scale.to_double();
        let limit = coder.residual_limit * scale;
        // Atoms beyond this point would only fit the signal's own rounding error.
        let target_norm =
            limit.max((compute_rounding_bound::<T::Real>(0) * pending.energy.sqrt()).to_double());
        let mut residual_norm = match verdict {
            Verdict::Rejected => f64::INFINITY,
            _ => atoms.compute_residual_norm(signal, code, &mut self.residual),
        };
        if !matches!(verdict, Verdict::Accepted { .. }) {
            let mut is_precision_limited = true;
            if residual_norm > target_norm {
                let outcome =
                    self.qr.encode_signal(atoms, signal, coder.max_atoms, target_norm, code);
                residual_norm = outcome.residual_norm;
                is_precision_limited =
                    outcome.is_support_sufficient || outcome.is_rank_limited_by_precision;
                self.report.is_ill_conditioned |=
                    limit > 0.0 && outcome.is_support_sufficient && residual_norm > target_norm;
            }
            if is_precision_limited && limit > 0.0 && residual_norm > limit {
                self.report.precision_limited_count += 1;
            }
        }
        self.report.max_residual = self.report.max_residual.max(residual_norm / scale);
        Ok(())
    }
}

struct EncodeBlocks<'a, 'g, T: Scalar> {
    coder: &'a OmpCoder<'a, T>,
    signals: &'a [T],
    workspace: &'a mut OmpWorkspace<'g, T>,
    on_code: CodeCallback<'a, T>,
}

impl<R: Real, T: Scalar<Real = R>> Kernel<R> for EncodeBlocks<'_, '_, T> {
    /// Whether all signals are finite.
    type Output = Result<bool>;

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) -> Result<bool> {
        let Self { coder, signals, workspace, on_code } = self;
        let OmpWorkspace { gram, signals: block, pending, correlations, pursuits, verifier } =
            workspace;
        let [atom_len, atom_count] = coder.dictionary.shape();
        let compute_limit_energy =
            |scale: R| R::from_double((coder.residual_limit * scale.to_double()).powi(2));
        let safe_energies = R::min_positive_value().sqrt()..R::max_value().sqrt();
        let rounding_bound = compute_rounding_bound::<T::Real>(atom_len);
        let mut signals = signals.chunks_exact(atom_len).enumerate().peekable();
        while signals.peek().is_some() {
            // Most patches of a noisy image have a zero code, so their correlations are not
            // computed.
            pending.clear();
            let mut slots = block.chunks_exact_mut(atom_len);
            while slots.len() > 0
                && let Some((index, signal)) = signals.next()
            {
                let parts = as_real_parts(signal);
                let mut energy = lanes.dot(parts, parts);
                let mut scale = R::one();
                if !safe_energies.contains(&energy) {
                    let max_abs = compute_max_abs_part(signal);
                    if !max_abs.is_finite() {
                        return Ok(false);
                    }
                    scale = R::from_double(compute_power_of_two_scale::<R>(max_abs));
                    energy = parts.iter().map(|&value| (value * scale).powi(2)).sum();
                }
                if energy > compute_limit_energy(scale)
                    && let Some(slot) = slots.next()
                {
                    slot.iter_mut().zip(signal).for_each(|(slot, &value)| *slot = value * scale);
                    pending.push(PendingSignal { index, energy, scale });
                } else if verifier.tracks_max_residual {
                    let norm = energy.to_double().sqrt() / scale.to_double();
                    verifier.report.max_residual = verifier.report.max_residual.max(norm);
                }
            }
            let block = &block[..pending.len() * atom_len];
            let mut block_signals = block.chunks_exact(atom_len);
            let Some(gram) = gram.filter(|_| !block.is_empty()) else {
                for (&pending, signal) in pending.iter().zip(block_signals) {
                    let mut code = std::mem::take(&mut verifier.code);
                    verifier.finish_code(coder, signal, pending, Verdict::Rejected, &mut code)?;
                    on_code(pending.index, &code);
                    verifier.code = code;
                }
                continue;
            };

            let correlations = &mut correlations[..pending.len() * atom_count];
            coder.dictionary.correlate(block, correlations)?;
            let groups = pending.chunks(INTERLEAVED_SIGNALS);
            for (pending, correlations) in
                groups.zip(correlations.chunks(INTERLEAVED_SIGNALS * atom_count))
            {
                let pursuits = &mut pursuits[..pending.len()];
                for ((pursuit, pending), correlations) in
                    pursuits.iter_mut().zip(pending).zip(correlations.chunks(atom_count))
                {
                    let limit_energy = compute_limit_energy(pending.scale);
                    pursuit.start_signal(
                        lanes,
                        gram,
                        correlations,
                        pending.energy,
                        limit_energy,
                        rounding_bound,
                    );
                }
                run_pursuits(lanes, gram, pursuits);
                for ((pursuit, &pending), signal) in
                    pursuits.iter_mut().zip(pending).zip(&mut block_signals)
                {
                    let verdict = pursuit.solve_coefficients(gram);
                    verifier.finish_code(coder, signal, pending, verdict, &mut pursuit.code)?;
                    on_code(pending.index, &pursuit.code);
                }
            }
        }
        Ok(true)
    }
}
