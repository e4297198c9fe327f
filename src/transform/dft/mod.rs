//! The discrete Fourier transform over all tube axes.

mod folded;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftNum, FftPlanner};

use self::folded::{FoldedDft, compute_twiddle, is_faster_than_fft};
use super::{Orthogonal, Transform, TubePlan};
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::scalar::{as_real_parts, as_real_parts_mut, precompiled};
use crate::support::memory;
use crate::support::memory::CACHE_LINE;
use crate::support::simd::{auto_vectorize, prefetch};
use crate::{Complex, Real, Result, Scalar};

/// The maximum length of real rows for which one matrix product is faster than an FFT of each row.
const MAX_DENSE_LENGTH: usize = 32;

/// The approximate number of complex values in one FFT call on paired rows.
const PAIRED_GROUP_LEN: usize = 256;

/// The capacity of the plan cache.
const PLAN_CACHE_CAPACITY: usize = 8;

/// The discrete Fourier transform, unscaled and with the sign convention of NumPy's `fftn`. Under
/// it, tubes multiply by circular convolution.
///
/// Tube axes of length 1 are ignored. The last remaining axis varies slowest among the slices of a
/// [`Spectrum`](super::Spectrum), and a real tensor stores only its first `length / 2 + 1`
/// frequencies.
///
/// ```
/// # use tubal::prelude::*;
/// let spectrum = Spectrum::new(&Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?, Dft)?;
/// assert_eq!(spectrum.slices()[[0, 0, 0]], Complex::new(4.0, 0.0));
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "fft", alias = "fftn", alias = "rfftn")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dft;

impl Orthogonal for Dft {}

type SharedPlan<T> = Arc<dyn TubePlan<T, Complex<<T as Scalar>::Real>>>;

impl<T: Scalar> Transform<T> for Dft {
    type Value = Complex<T::Real>;

    fn plan(&self, tubes: &[usize]) -> Result<SharedPlan<T>> {
        precompiled!(T: Scalar, get_or_build_plan(tubes: &[usize]) -> Result<SharedPlan<T>>)
    }
}

/// Returns a plan from a FIFO cache, or builds one. Planning takes longer than a small t-product.
fn get_or_build_plan<T: Scalar<Real: FftNum>>(tubes: &[usize]) -> Result<SharedPlan<T>> {
    struct CacheEntry {
        tube_shape: Vec<usize>,
        plan: Box<dyn Any + Send>,
    }
    static PLAN_CACHE: Mutex<VecDeque<CacheEntry>> = Mutex::new(VecDeque::new());
    // The cache is bypassed while it is locked: in a forked child, a lock that another thread of the
    // parent held is never released.
    let cached_plan = PLAN_CACHE.try_lock().ok().and_then(|cache| {
        let mut entries = cache.iter().filter(|entry| entry.tube_shape == tubes);
        entries.find_map(|entry| entry.plan.downcast_ref::<SharedPlan<T>>().cloned())
    });
    if let Some(plan) = cached_plan {
        return Ok(plan);
    }
    // An empty tensor can have tubes so long that planning them would abort on allocation failure.
    memory::zeroed::<Complex<T::Real>>(tubes)?;
    memory::ensure_address_space(tubes, super::fft::estimate_fft_bytes::<T::Real>(tubes))?;
    let plan: SharedPlan<T> = Arc::new(DftPlan::new(tubes, T::IS_COMPLEX));
    if let Ok(mut cache) = PLAN_CACHE.try_lock() {
        cache.truncate(PLAN_CACHE_CAPACITY - 1);
        cache.push_front(CacheEntry {
            tube_shape: tubes.to_vec(),
            plan: Box::new(Arc::clone(&plan)),
        });
    }
    Ok(plan)
}

/// A multidimensional DFT by the row-column algorithm. It transforms the last axis, then rotates
/// each leading axis to the back and transforms it there, so that every FFT has contiguous input.
struct DftPlan<R> {
    /// The length of the last axis.
    row_len: usize,
    row_transform: RowTransform<R>,
    /// The FFTs of the axes before the last.
    leading_ffts: Vec<FftPair<R>>,
    slice_count: usize,
    /// The reciprocal of the tube size, which normalizes the inverse.
    scale: R,
    /// The maximum scratch length of any of the FFTs.
    fft_scratch_len: usize,
}

/// The complex FFTs of one length.
struct FftPair<R> {
    forward: Arc<dyn Fft<R>>,
    inverse: Arc<dyn Fft<R>>,
}

/// The forward and inverse transforms of the last axis.
enum RowTransform<R> {
    Complex(FftPair<R>),
    Real {
        forward: Arc<dyn RealToComplex<R>>,
        inverse: Arc<dyn ComplexToReal<R>>,
    },
    /// For an even number of real rows in a tube: see [`transform_row_pairs`].
    Paired {
        forward: Arc<dyn Fft<R>>,
        inverse: Arc<dyn ComplexToReal<R>>,
    },
    Folded(Box<FoldedDft<R>>),
    /// DFT matrices of shape `[row_len, row_len / 2 + 1]`.
    Dense {
        forward: Vec<Complex<R>>,
        inverse: Vec<Complex<R>>,
    },
}

impl<R: Real + FftNum> DftPlan<R> {
    fn new(tubes: &[usize], is_complex: bool) -> Self {
        let tube_len: usize = tubes.iter().product();
        let mut lengths: Vec<_> =
            tubes.iter().copied().filter(|&length| length > 1 && tube_len > 0).collect();
        let row_len = lengths.pop().unwrap_or(1);
        let mut planner = FftPlanner::new();
        let mut fft_scratch_len: usize = 0;
        let mut plan_pair = |length| {
            let forward = planner.plan_fft_forward(length);
            let inverse = planner.plan_fft_inverse(length);
            fft_scratch_len = fft_scratch_len
                .max(forward.get_inplace_scratch_len())
                .max(inverse.get_inplace_scratch_len());
            FftPair { forward, inverse }
        };
        let leading_ffts = lengths.into_iter().map(&mut plan_pair).collect();
        let row_transform = if is_complex {
            RowTransform::Complex(plan_pair(row_len))
        } else if row_len <= MAX_DENSE_LENGTH {
            RowTransform::Dense {
                forward: build_dft_matrix(row_len, 1.0),
                inverse: build_dft_matrix(row_len, 2.0),
            }
        } else if is_faster_than_fft::<R>(row_len) {
            let dft = FoldedDft::new(row_len);
            fft_scratch_len = fft_scratch_len.max(dft.scratch_len().div_ceil(2));
            RowTransform::Folded(Box::new(dft))
        } else if (tube_len / row_len).is_multiple_of(2) {
            let forward = plan_pair(row_len).forward;
            let inverse = RealFftPlanner::new().plan_fft_inverse(row_len);
            fft_scratch_len = fft_scratch_len.max(inverse.get_scratch_len());
            RowTransform::Paired { forward, inverse }
        } else {
            let mut planner = RealFftPlanner::new();
            let forward = planner.plan_fft_forward(row_len);
            let inverse = planner.plan_fft_inverse(row_len);
            fft_scratch_len =
                fft_scratch_len.max(forward.get_scratch_len()).max(inverse.get_scratch_len());
            RowTransform::Real { forward, inverse }
        };
        let slice_count =
            if is_complex { tube_len } else { tube_len / row_len * (row_len / 2 + 1) };
        let scale = R::from_double(1.0 / tube_len as f64);
        Self { row_len, row_transform, leading_ffts, slice_count, scale, fft_scratch_len }
    }

    /// The number of rows in a tube: the product of the lengths of the leading axes.
    fn row_count(&self) -> usize {
        self.leading_ffts.iter().map(|ffts| ffts.forward.len()).product()
    }

    /// Negates the index of `row` along each leading axis, modulo its length. Both `row` and the
    /// result are row-major offsets.
    fn negate_row_index(&self, row: usize) -> usize {
        let accumulate_axis = |(negated_row, stride): (usize, usize), length: usize| {
            (negated_row + (length - row / stride % length) % length * stride, stride * length)
        };
        self.leading_ffts
            .iter()
            .rev()
            .map(|ffts| ffts.forward.len())
            .fold((0, 1), accumulate_axis)
            .0
    }

    /// Transposes each spectrum from `[front_len, back_len]` to `[back_len, front_len]`.
    fn rotate_axes(&self, source: &[Complex<R>], target: &mut [Complex<R>], front_len: usize) {
        /// The number of rows that are transposed together, so that writes fill whole cache lines.
        const BAND_HEIGHT: usize = 4;
        let back_len = self.slice_count / front_len;
        for (source, target) in
            source.chunks(self.slice_count).zip(target.chunks_mut(self.slice_count))
        {
            let mut bands = source.chunks_exact(BAND_HEIGHT * back_len);
            for (band, rows) in (&mut bands).enumerate() {
                let rows: [_; BAND_HEIGHT] =
                    std::array::from_fn(|row| &rows[row * back_len..][..back_len]);
                for (column, target) in (0..back_len).zip(target.chunks_exact_mut(front_len)) {
                    target[band * BAND_HEIGHT..][..BAND_HEIGHT]
                        .copy_from_slice(&rows.map(|row| row[column]));
                }
            }
            for (values, row) in
                bands.remainder().chunks(back_len).zip(front_len / BAND_HEIGHT * BAND_HEIGHT..)
            {
                target
                    .chunks_exact_mut(front_len)
                    .zip(values)
                    .for_each(|(target, &value)| target[row] = value);
            }
        }
    }

    fn transform_forward(
        &self,
        tubes: &[R],
        spectra: &mut [Complex<R>],
        scratch: &mut [Complex<R>],
    ) {
        let (spare, fft_scratch) = scratch.split_at_mut(spectra.len());
        // The buffers swap after each axis. Start so that the last axis writes to `spectra`.
        let has_even_axis_count = self.leading_ffts.len().is_multiple_of(2);
        let (mut current, mut next) =
            if has_even_axis_count { (spectra, spare) } else { (spare, spectra) };
        let row_len = self.row_len;
        let bin_count = self.row_len / 2 + 1;
        match &self.row_transform {
            RowTransform::Complex(FftPair { forward: fft, .. }) => {
                as_real_parts_mut(current).copy_from_slice(tubes);
                fft.process_with_scratch(current, fft_scratch);
            }
            RowTransform::Paired { forward: fft, .. } => {
                // Transform groups of rows that fit in the L1 cache, and prefetch the next group.
                let group_rows = 2 * (PAIRED_GROUP_LEN / row_len).max(1);
                let mut next_groups = tubes.chunks(group_rows * row_len).skip(1);
                for (rows, bins) in tubes
                    .chunks(group_rows * row_len)
                    .zip(current.chunks_mut(group_rows * bin_count))
                {
                    let next_group =
                        next_groups.next().unwrap_or_default().iter().take(2 * PAIRED_GROUP_LEN);
                    next_group
                        .step_by(CACHE_LINE / size_of::<R>())
                        .for_each(|value| prefetch(value));
                    transform_row_pairs(&**fft, rows, bins, next, fft_scratch);
                }
            }
            RowTransform::Real { forward: fft, .. } => {
                let copy = &mut as_real_parts_mut(next)[..tubes.len()];
                copy.copy_from_slice(tubes);
                for (row, bins) in
                    copy.chunks_exact_mut(row_len).zip(current.chunks_exact_mut(bin_count))
                {
                    fft.process_with_scratch(row, bins, fft_scratch)
                        .expect("the lengths are as planned");
                }
            }
            RowTransform::Folded(dft) => {
                dft.transform_forward(
                    tubes,
                    as_real_parts_mut(current),
                    as_real_parts_mut(fft_scratch),
                );
            }
            RowTransform::Dense { forward: matrix, .. } => multiply(
                MatrixMut::new(as_real_parts_mut(current), [tubes.len() / row_len, 2 * bin_count]),
                Matrix::new(tubes, [tubes.len() / row_len, row_len]),
                Matrix::new(as_real_parts(matrix), [row_len, 2 * bin_count]),
            ),
        }
        for FftPair { forward: fft, .. } in &self.leading_ffts {
            self.rotate_axes(current, next, fft.len());
            fft.process_with_scratch(next, fft_scratch);
            std::mem::swap(&mut current, &mut next);
        }
    }

    fn transform_inverse(
        &self,
        spectra: &[Complex<R>],
        tubes: &mut [R],
        scratch: &mut [Complex<R>],
    ) {
        let (mut current, rest) = scratch.split_at_mut(spectra.len());
        let (mut next, fft_scratch) = rest.split_at_mut(spectra.len());
        let value_pairs = as_real_parts_mut(current).iter_mut().zip(as_real_parts(spectra));
        let scale = self.scale;
        auto_vectorize(
            #[inline(always)]
            || value_pairs.for_each(|(copy, &value)| *copy = value * scale),
        );
        for FftPair { inverse: fft, .. } in self.leading_ffts.iter().rev() {
            fft.process_with_scratch(current, fft_scratch);
            self.rotate_axes(current, next, self.slice_count / fft.len());
            std::mem::swap(&mut current, &mut next);
        }
        let row_len = self.row_len;
        let bin_count = self.row_len / 2 + 1;
        let row_count = tubes.len() / row_len;
        match &self.row_transform {
            RowTransform::Complex(FftPair { inverse: fft, .. }) => {
                fft.process_with_scratch(current, fft_scratch);
                tubes.copy_from_slice(as_real_parts(current));
            }
            RowTransform::Real { inverse: fft, .. } | RowTransform::Paired { inverse: fft, .. } => {
                for (bins, row) in
                    current.chunks_exact_mut(bin_count).zip(tubes.chunks_exact_mut(row_len))
                {
                    // realfft returns an error if the DC or Nyquist bin has an imaginary part, even
                    // one that is only rounding error.
                    bins[0].im = R::zero();
                    if row_len.is_multiple_of(2) {
                        bins[bin_count - 1].im = R::zero();
                    }
                    fft.process_with_scratch(bins, row, fft_scratch)
                        .expect("the lengths are as planned");
                }
            }
            RowTransform::Folded(dft) => {
                dft.transform_inverse(
                    as_real_parts(current),
                    tubes,
                    as_real_parts_mut(fft_scratch),
                );
            }
            RowTransform::Dense { inverse: matrix, .. } => multiply(
                MatrixMut::new(tubes, [row_count, row_len]),
                Matrix::new(as_real_parts(current), [row_count, 2 * bin_count]),
                Matrix::new(as_real_parts(matrix), [row_len, 2 * bin_count]).transpose(),
            ),
        }
    }
}

/// Transforms two real rows with one complex FFT, as its real and imaginary parts, and separates
/// their spectra by Hermitian symmetry. Rounding errors leak between the two rows, so they must
/// belong to the same tube.
fn transform_row_pairs<R: Real + FftNum>(
    fft: &dyn Fft<R>,
    rows: &[R],
    spectra: &mut [Complex<R>],
    spare: &mut [Complex<R>],
    fft_scratch: &mut [Complex<R>],
) {
    let length = fft.len();
    let packed = &mut spare[..rows.len() / 2];
    let half = R::from_double(0.5);
    auto_vectorize(
        #[inline(always)]
        || {
            for (packed, pair) in packed.chunks_exact_mut(length).zip(rows.chunks_exact(2 * length))
            {
                for (value, (&re, &im)) in packed.iter_mut().zip(pair.iter().zip(&pair[length..])) {
                    *value = Complex::new(re * half, im * half);
                }
            }
            fft.process_with_scratch(packed, fft_scratch);
            let bin_count = length / 2 + 1;
            for (packed, pair) in
                packed.chunks_exact(length).zip(spectra.chunks_exact_mut(2 * bin_count))
            {
                let separate_bins = |a: Complex<R>, b: Complex<R>| {
                    (a + b.conj(), Complex::new(a.im + b.im, b.re - a.re))
                };
                let (first, second) = pair.split_at_mut(bin_count);
                (first[0], second[0]) = separate_bins(packed[0], packed[0]);
                let mirrored = packed[1..].iter().zip(packed.iter().rev());
                for ((first, second), (&a, &b)) in
                    first[1..].iter_mut().zip(&mut second[1..]).zip(mirrored)
                {
                    (*first, *second) = separate_bins(a, b);
                }
            }
        },
    );
}

/// The first `length / 2 + 1` columns of the DFT matrix. Columns whose conjugate is omitted are
/// multiplied by `weight`.
fn build_dft_matrix<R: Real>(length: usize, weight: f64) -> Vec<Complex<R>> {
    let compute_entry = |[sample, bin]: [usize; 2]| {
        let weight = if (2 * bin).is_multiple_of(length) { 1.0 } else { weight };
        let [re, im] =
            compute_twiddle(sample * bin, length).map(|part| R::from_double(weight * part));
        Complex::new(re, im)
    };
    crate::tensor::indices([length, length / 2 + 1]).map(compute_entry).collect()
}

impl<R: Real + FftNum, T: Scalar<Real = R>> TubePlan<T, Complex<R>> for DftPlan<R> {
    fn slices(&self) -> usize {
        self.slice_count
    }

    fn scratch_len(&self, count: usize) -> usize {
        2 * count * self.slice_count + self.fft_scratch_len
    }

    fn forward(&self, tubes: &[T], spectra: &mut [Complex<R>], scratch: &mut [Complex<R>]) {
        self.transform_forward(as_real_parts(tubes), spectra, scratch);
    }

    fn inverse(&self, spectra: &[Complex<R>], tubes: &mut [T], scratch: &mut [Complex<R>]) {
        self.transform_inverse(spectra, as_real_parts_mut(tubes), scratch);
    }

    fn gain(&self) -> Option<f64> {
        Some((self.row_len * self.row_count()) as f64)
    }

    fn slice_of(&self, frequency: usize) -> usize {
        let row = frequency / self.row_len;
        let bin = frequency % self.row_len;
        let row_count = self.row_count();
        if bin * row_count < self.slice_count {
            bin * row_count + row
        } else {
            (self.row_len - bin) * row_count + self.negate_row_index(row)
        }
    }

    fn conjugate_of(&self, slice: usize) -> Option<usize> {
        let row_count = self.row_count();
        let bin = slice / row_count;
        let row = slice % row_count;
        (2 * bin).is_multiple_of(self.row_len).then(|| bin * row_count + self.negate_row_index(row))
    }
}
