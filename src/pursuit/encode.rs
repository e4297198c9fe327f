//! Distributing the columns of a matrix among threads, and gathering their codes.

use rayon::prelude::*;

use super::coder::{BLOCK_LEN, OmpCoder, OmpWorkspace};
use super::report::OmpReport;
use crate::scalar::precompiled;
use crate::support::buffer_pool::BufferPool;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::copy::gather;
use crate::tensor::{Entries, SparseTensor, Storage, Tensor, compute_max_abs_part, ensure_finite};
use crate::{Error, Result, Scalar};

/// The number of signals in one parallel task, with and without a Gram matrix.
const CHUNK_LEN: usize = 4 * BLOCK_LEN;
const CHUNK_LEN_WITHOUT_GRAM: usize = 4;

/// The most non-zeros for each signal that a task reserves memory for.
const RESERVED_ATOMS: usize = 12;

/// The number of signals whose codes are gathered at once. Later batches reuse that memory.
const BATCH_LEN: usize = 64 * CHUNK_LEN;

impl<T: Scalar> OmpCoder<'_, T> {
    /// Encodes the columns of `signals`, and returns codes of shape `[atoms, signals]`.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] for `residual` if a signal's atoms are so ill-conditioned that
    ///   coefficients of type `T` cannot meet that limit.
    /// - Any error of [`encode_with_report`](Self::encode_with_report).
    #[doc(alias("sparse_encode"))]
    pub fn encode(&self, signals: &Tensor<T, 2, impl Storage<T>>) -> Result<SparseTensor<T, 2>> {
        let (codes, report) = self.encode_columns(signals, false)?;
        ensure!(
            !report.is_ill_conditioned,
            Error::invalid_parameter(
                "residual",
                self.residual_limit,
                format_args!(
                    "the atoms are too ill-conditioned for {} coefficients to meet that residual limit",
                    std::any::type_name::<T::Real>()
                )
            )
        );
        Ok(codes)
    }

    /// [`encode`](Self::encode), which also reports the largest residual norm.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let dictionary = Tensor::<f32, 2>::random([16, 40], 0);
    /// let coder = Omp::new().residual(2.0).prepare(&dictionary)?;
    /// let (_codes, report) = coder.encode_with_report(&Tensor::random([16, 100], 1))?;
    /// assert!(report.max_residual <= 2.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::ShapeMismatch`] if the row count of `signals` differs from the dictionary's.
    /// - [`Error::NotFinite`] if `signals` contains NaN or infinity.
    /// - [`Error::Overflow`] if a coefficient overflows `T`.
    /// - [`Error::TooLarge`] if the workspace does not fit in memory.
    /// - Any error from a method of the dictionary.
    pub fn encode_with_report(
        &self,
        signals: &Tensor<T, 2, impl Storage<T>>,
    ) -> Result<(SparseTensor<T, 2>, OmpReport)> {
        self.encode_columns(signals, true)
    }

    /// Encodes `signals` stored as rows, as close to the residual limit as `T` allows.
    pub(crate) fn encode_rows(&self, signals: &[T]) -> Result<SparseTensor<T, 2>> {
        let signal_len = self.dictionary.shape()[0];
        let columns = Tensor::from_row_major([signals.len() / signal_len, signal_len], signals)
            .permuted([1, 0]);
        Ok(self.encode_columns(&columns, false)?.0)
    }

    fn encode_columns(
        &self,
        signals: &Tensor<T, 2, impl Storage<T>>,
        tracks_max_residual: bool,
    ) -> Result<(SparseTensor<T, 2>, OmpReport)> {
        let dictionary_shape = self.dictionary.shape();
        let shape = signals.shape();
        ensure!(
            dictionary_shape[0] == shape[0],
            Error::shape_mismatch(
                ("signals", &shape),
                ("dictionary", &dictionary_shape),
                "their row counts must be equal"
            )
        );
        let (values, strides) = signals.as_strided();
        let coder = self;
        let signal_count = shape[1];
        let chunk = precompiled!(T: Scalar, encode_strided(
            coder: &OmpCoder<'_, T>, values: &[T], strides: [usize; 2], signal_count: usize, tracks_max_residual: bool
        ) -> Result<Option<CodedChunk<T>>>)?;
        let Some(CodedChunk { entries, report }) = chunk else {
            ensure_finite("the signals", &shape, &signals.to_contiguous())?;
            return Err(Error::overflow::<T::Real>(
                "the code matrix",
                &[dictionary_shape[1], signal_count],
            ));
        };
        Ok((SparseTensor::new([dictionary_shape[1], signal_count], entries), report))
    }
}

/// The result for consecutive signals.
struct CodedChunk<T> {
    entries: Entries<T>,
    report: OmpReport,
}

/// The buffers of one parallel task.
struct ChunkWorker<'a, T: Scalar> {
    workspace: OmpWorkspace<'a, T>,
    /// A chunk's signals as columns, before their transposition.
    columns: Vec<T>,
    /// A chunk's signals as rows.
    rows: Vec<T>,
}

/// Encodes the columns of a strided matrix. Returns `None` if a signal or a code is not finite.
fn encode_strided<T: Scalar>(
    coder: &OmpCoder<'_, T>,
    values: &[T],
    [sample_stride, signal_stride]: [usize; 2],
    signal_count: usize,
    tracks_max_residual: bool,
) -> Result<Option<CodedChunk<T>>> {
    let [signal_len, atom_count] = coder.dictionary.shape();
    let gram = coder.select_gram(signal_count)?;
    if tracks_max_residual {
        // Load them before the parallel loop, in which each thread would compute them.
        coder.load_unit_atoms()?;
    }
    let chunk_len = if gram.is_some() { CHUNK_LEN } else { CHUNK_LEN_WITHOUT_GRAM };
    let create_worker = || {
        let allocate_buffer = || memory::zeroed::<T>(&[signal_count.min(chunk_len), signal_len]);
        let workspace = coder.create_workspace(gram, signal_count, tracks_max_residual)?;
        Result::<_>::Ok(ChunkWorker {
            workspace,
            columns: allocate_buffer()?,
            rows: allocate_buffer()?,
        })
    };
    let encode_chunk = |worker: &mut ChunkWorker<'_, T>, first_signal: usize| {
        let ChunkWorker { workspace, columns, rows } = worker;
        let chunk_signal_count = chunk_len.min(signal_count - first_signal);
        let columns = &mut columns[..chunk_signal_count * signal_len];
        let rows = &mut rows[..chunk_signal_count * signal_len];
        if signal_stride < sample_stride {
            // Copy long contiguous segments, which the processor can prefetch, and then transpose
            // in cache.
            gather(
                &values[first_signal * signal_stride..],
                &[signal_len, chunk_signal_count],
                &[sample_stride, signal_stride],
                columns,
            );
            gather(columns, &[chunk_signal_count, signal_len], &[1, chunk_signal_count], rows);
        } else {
            gather(
                &values[first_signal * signal_stride..],
                &[chunk_signal_count, signal_len],
                &[signal_stride, sample_stride],
                rows,
            );
        }
        let mut entries =
            Entries::with_capacity(chunk_signal_count * coder.max_atoms.min(RESERVED_ATOMS));
        let report = coder.for_each_code(rows, workspace, &mut |signal, code| {
            // Rank sort by atom index, which is branch-free and fast for short codes.
            let start = entries.values.len();
            entries.offsets.resize(start + code.len(), 0);
            entries.values.resize(start + code.len(), T::zero());
            for &(atom, value) in code {
                let index = start + code.iter().filter(|other| other.0 < atom).count();
                entries.offsets[index] = atom + atom_count * (first_signal + signal);
                entries.values[index] = value;
            }
        })?;
        let report = report.filter(|_| compute_max_abs_part(&entries.values).is_finite());
        Ok(report.map(|report| CodedChunk { entries, report }))
    };
    if signal_count <= chunk_len {
        return encode_chunk(&mut create_worker()?, 0);
    }
    // Workers are pooled, not thread-local: if the dictionary uses rayon, one thread may hold two.
    let workers = BufferPool::new();
    let encode_with_worker = |first_signal| {
        workers.with_buffer(create_worker, |worker| encode_chunk(worker, first_signal))
    };
    let encode_batch = |start: usize| {
        let chunk_starts =
            (start..signal_count.min(start + BATCH_LEN)).into_par_iter().step_by(chunk_len);
        chunk_starts
            .with_max_len(1)
            .erase_joins()
            .map(encode_with_worker)
            .collect::<Result<Option<Vec<_>>>>()
    };
    let Some(mut chunks) = encode_batch(0)? else { return Ok(None) };
    let first_batch_non_zeros: usize = chunks.iter().map(|chunk| chunk.entries.values.len()).sum();
    let expected_non_zeros = first_batch_non_zeros * signal_count.div_ceil(BATCH_LEN);
    // The unused pages cost nothing, and let both coordinates of each entry replace its offset.
    let mut entries = Entries {
        offsets: memory::with_capacity(2 * expected_non_zeros),
        values: memory::with_capacity(expected_non_zeros),
    };
    let mut report = OmpReport::default();
    for start in (BATCH_LEN..signal_count + BATCH_LEN).step_by(BATCH_LEN) {
        // Page faults can take as long as encoding, so append while the next batch is encoded.
        let append_chunks = || {
            for chunk in chunks {
                entries.offsets.extend(chunk.entries.offsets);
                entries.values.extend(chunk.entries.values);
                report.merge(chunk.report);
            }
        };
        let Some(next) = rayon::join(append_chunks, || encode_batch(start)).1? else {
            return Ok(None);
        };
        chunks = next;
    }
    Ok(Some(CodedChunk { entries, report }))
}
