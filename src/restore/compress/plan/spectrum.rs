//! The leading singular vectors of a region's unfolding, and how many bits they deserve.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::linalg::{Matrix, MatrixMut, compute_mode_basis, multiply_in_parallel};
use crate::restore::compress::transforms::lines::to_permuted;
use crate::restore::compress::transforms::rotation::{MAX_RANK, Region};
use crate::support::memory;
use crate::tensor::{Tensor, compute_sum_of_squares};
use crate::{Complex, Result, Scalar};

/// An unfolding whose sides both exceed [`MAX_RANK`] is sketched to this many vectors.
const SKETCH_RANK: usize = MAX_RANK / 2;
/// A difference of energies is within its rounding error below this fraction of the total.
const ENERGY_RESOLUTION: f64 = 1e-14;
/// The approximate cost in bits of a vector, besides that of its entries.
pub(super) const VECTOR_OVERHEAD_BITS: f64 = 8.0;
/// The maximum norm of a vector's levels. Their rounding errors are then those of `f64`.
pub(super) const MAX_SCALE: f64 = (1u64 << 52) as f64;

pub(crate) struct Spectrum {
    pub(super) region: Region,
    /// Consecutive left singular vectors, with complex entries as pairs.
    pub(crate) vectors: Vec<f64>,
    /// Their squared singular values.
    pub(super) energies: Vec<f64>,
    /// For each rank, the energy that so many vectors leave.
    tail_energies: Vec<f64>,
}

impl Spectrum {
    /// Factorizes the `values` of `region`. Unless `is_precise`, singular values below `1e-7` of the
    /// largest may be unresolved.
    pub(super) fn new(values: &[f64], region: Region, is_precise: bool) -> Result<Self> {
        let Region { block_count, part_count, len, stride, .. } = region;
        let shape = [len, region.column_count()];
        let copy = (block_count * part_count > 1)
            .then(|| to_permuted(values, &[block_count, part_count, len, stride], &[2, 0, 3, 1]))
            .transpose()?;
        let unfolding = copy.as_deref().unwrap_or(values);
        let (vectors, mut energies) = match part_count {
            1 => factorize::<f64>(unfolding, shape, is_precise)?,
            _ => factorize::<Complex<f64>>(unfolding, shape, is_precise)?,
        };
        let total = compute_sum_of_squares(values);
        let mut tail = (total * (1.0 - ENERGY_RESOLUTION) - energies.iter().sum::<f64>()).max(0.0);
        if energies.len() == len.min(shape[1]) {
            tail = 0.0;
        }
        let mut tail_energies = vec![tail];
        for energy in energies.iter().rev() {
            tail += energy;
            tail_energies.push(tail);
        }
        tail_energies.reverse();
        energies.truncate(region.max_rank());
        Ok(Self { region, vectors, energies, tail_energies })
    }

    /// The number of real values in a row of the unfolding.
    fn row_len(&self) -> f64 {
        (self.region.column_count() * self.region.part_count) as f64
    }

    /// The variance of the values outside the first `rank` rows, after the rotation.
    fn compute_tail_variance(&self, rank: usize) -> f64 {
        self.tail_energies[rank] / ((self.region.len - rank) as f64 * self.row_len())
    }

    /// Discards the vectors beyond the rank of minimum description length, if rows are Gaussian and
    /// quantized with `step`. Returns the bits that this rank saves.
    pub(super) fn truncate(&mut self, step: f64) -> f64 {
        let Region { len, part_count, .. } = self.region;
        let row_len = self.row_len();
        // Other transforms may concentrate a row, so count a long one as if it were as short as its vector.
        let floor = step * step / 24.0 * (len as f64 / self.region.column_count() as f64).min(1.0);
        let count_row_bits = |variance: f64| 0.5 * row_len * (1.0 + variance / floor).log2();
        let count_tail_bits =
            |rank| (len - rank) as f64 * count_row_bits(self.compute_tail_variance(rank));
        let mut leading_bits = 0.0;
        let mut best_rank = 0;
        let mut best_bits = count_tail_bits(0);
        for (rank, energy) in (1..).zip(&self.energies) {
            let snr =
                energy / (len * part_count) as f64 / (self.compute_tail_variance(rank) + floor);
            let entry_bits = 0.5 * ((1.0 + snr).log2() + snr / (1.0 + snr));
            leading_bits += count_row_bits(energy / row_len)
                + ((len - rank) * part_count) as f64 * entry_bits
                + VECTOR_OVERHEAD_BITS;
            let bits = leading_bits + count_tail_bits(rank);
            if bits < best_bits {
                best_rank = rank;
                best_bits = bits;
            }
        }
        let saved_bits = count_tail_bits(0) - best_bits;
        self.energies.truncate(best_rank);
        self.vectors.truncate(best_rank * len * part_count);
        self.vectors.shrink_to_fit();
        saved_bits
    }

    /// Returns the norm of the levels of each of the first `rank` vectors, if the core has `step`.
    ///
    /// A vector's error leaks energy into the later rows. That costs distortion in a row that is
    /// quantized to zero, and rate in any other. The optimal leak into a row is its variance plus
    /// the quantization noise, and one step for all later rows gives the harmonic mean of those.
    pub(crate) fn compute_scales(&self, rank: usize, step: f64) -> Vec<f64> {
        let len = self.region.len;
        let noise = step * step / 12.0;
        let mut precision = (len - rank) as f64 / (self.compute_tail_variance(rank) + noise);
        let mut scales = vec![0.0; rank];
        for (index, energy) in self.energies[..rank].iter().enumerate().rev() {
            let leak = (len - 1 - index) as f64 / precision;
            scales[index] = (energy / (12.0 * leak)).sqrt().min(MAX_SCALE);
            precision += 1.0 / (energy / self.row_len() + noise);
        }
        scales
    }
}

/// Returns the leading left singular vectors of `matrix`, and their squared singular values.
fn factorize<V: Scalar>(
    matrix: &[f64],
    shape @ [rows, columns]: [usize; 2],
    is_precise: bool,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let values = cast_slice::<f64, V>(matrix);
    let matrix = Matrix::new(values, shape);
    let find_basis = |matrix: &Tensor<V, 2>| {
        compute_mode_basis(
            &matrix.shape(),
            matrix.as_slice(),
            0,
            matrix.shape()[1].min(matrix.shape()[0]),
        )
    };
    let mut energies = Vec::new();
    let adjoint = if rows.min(columns) > MAX_RANK {
        // A randomized range finder with one power iteration (Halko, Martinsson and Tropp 2011).
        let probes = Tensor::<V, 2>::random([SKETCH_RANK, columns], 0);
        let sample =
            |probes: &Tensor<V, 2>| multiply([rows, SKETCH_RANK], matrix, view(probes).adjoint());
        let mut range = find_basis(&sample(&probes)?)?;
        let mut reduced = multiply([SKETCH_RANK, columns], view(&range), matrix)?;
        // Unit rows keep small singular values above the rounding errors of large ones.
        for row in reduced.as_mut_slice().chunks_mut(columns) {
            let factor =
                V::from_double(compute_sum_of_squares(row).max(f64::MIN_POSITIVE).sqrt().recip());
            row.iter_mut().for_each(|entry| *entry *= factor);
        }
        range = find_basis(&sample(&reduced)?)?;
        reduced = multiply([SKETCH_RANK, columns], view(&range), matrix)?;
        multiply([SKETCH_RANK, rows], view(&find_basis(&reduced)?), view(&range))?
    } else if is_precise || columns < 2 * rows {
        compute_mode_basis(&shape, values, 0, rows.min(columns))?
    } else {
        let gram = multiply([rows; 2], matrix, matrix.adjoint())?;
        let adjoint = find_basis(&gram)?;
        energies = compute_row_energies(&multiply([rows; 2], view(&adjoint), view(&gram))?);
        let resolution = energies[0].sqrt() * ENERGY_RESOLUTION;
        energies.iter_mut().for_each(|energy| *energy = (energy.sqrt() - resolution).max(0.0));
        adjoint
    };
    if energies.is_empty() {
        energies =
            compute_row_energies(&multiply([adjoint.shape()[0], columns], view(&adjoint), matrix)?);
    }
    let mut vectors = memory::copy_to_vec(cast_slice::<V, f64>(adjoint.as_slice()));
    cast_slice_mut::<f64, V>(&mut vectors).iter_mut().for_each(|entry| *entry = entry.conjugate());
    Ok((vectors, energies))
}

fn view<V: Scalar>(matrix: &Tensor<V, 2>) -> Matrix<'_, V> {
    Matrix::new(matrix.as_slice(), matrix.shape())
}

fn multiply<V: Scalar>(
    shape: [usize; 2],
    left: Matrix<V>,
    right: Matrix<V>,
) -> Result<Tensor<V, 2>> {
    let mut product = Tensor::try_zeros(shape)?;
    multiply_in_parallel(MatrixMut::new(product.as_mut_slice(), shape), left, right);
    Ok(product)
}

fn compute_row_energies<V: Scalar>(matrix: &Tensor<V, 2>) -> Vec<f64> {
    matrix.as_slice().chunks(matrix.shape()[1]).map(compute_sum_of_squares).collect()
}

#[cfg(test)]
mod tests;
