//! A dictionary's normalized atoms in `f64`, for computations that need more accuracy than a Gram
//! matrix gives.
//!
//! A complex atom `d` is stored as the two real vectors `d` and `i·d`, with interleaved parts. Their
//! coefficients are the real and the imaginary part of its own.

use crate::linalg::Matrix;
use crate::scalar::{as_real_parts, compute_power_of_two_scale, count_parts};
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize, dot};
use crate::tensor::{Tensor, compute_max_abs_part, compute_sum_of_squares, ensure_finite};
use crate::{Real, Result, Scalar};

pub(super) struct UnitAtoms {
    /// `[atom_count, part_count, vector_len]`. A zero atom remains zero.
    values: Vec<f64>,
    vector_len: usize,
    /// The norm of each atom before normalization.
    pub(super) norms: Vec<f64>,
}

impl UnitAtoms {
    /// Normalizes the columns of `matrix`, which must be finite.
    pub(super) fn new<T: Scalar>(matrix: &Tensor<T, 2>) -> Result<Self> {
        let [atom_len, atom_count] = matrix.shape();
        ensure_finite("the dictionary", &matrix.shape(), matrix.as_slice())?;
        let part_count = count_parts::<T>();
        let vector_len = part_count * atom_len;
        let mut values: Vec<f64> = memory::zeroed(&[atom_count, part_count, vector_len])?;
        let normalize_atom = |(index, vectors): (usize, &mut [f64])| {
            let (atom, rotated) = vectors.split_at_mut(vector_len);
            let rows = matrix.as_slice()[index..].chunks(atom_count);
            let column = rows.flat_map(|row| as_real_parts(&row[..1]));
            atom.iter_mut().zip(column).for_each(|(value, original)| *value = original.to_double());
            let scale = compute_power_of_two_scale::<f64>(compute_max_abs_part(atom));
            atom.iter_mut().for_each(|value| *value *= scale);
            let norm = compute_sum_of_squares(atom).sqrt();
            if norm > 0.0 {
                atom.iter_mut().for_each(|value| *value /= norm);
            }
            for (target, &[re, im]) in rotated.as_chunks_mut().0.iter_mut().zip(atom.as_chunks().0)
            {
                *target = [-im, re];
            }
            norm / scale
        };
        let atoms = values.chunks_mut(part_count * vector_len);
        let norms = atoms.enumerate().map(normalize_atom).collect();
        Ok(Self { values, vector_len, norms })
    }

    /// Returns the real vector `index`, which is `atom * part_count + part`.
    pub(super) fn get_vector(&self, index: usize) -> &[f64] {
        &self.values[index * self.vector_len..][..self.vector_len]
    }

    /// The real vectors as the columns of a matrix.
    pub(super) fn as_matrix(&self) -> Matrix<'_, f64> {
        Matrix::new(&self.values, [self.values.len() / self.vector_len, self.vector_len])
            .transpose()
    }

    /// Returns `‖signal − dictionary · code‖`, using `residual` as workspace.
    pub(super) fn compute_residual_norm<T: Scalar>(
        &self,
        signal: &[T],
        code: &[(usize, T)],
        residual: &mut Vec<f64>,
    ) -> f64 {
        residual.clear();
        auto_vectorize(
            #[inline(always)]
            || {
                residual.extend(as_real_parts(signal).iter().map(|value| value.to_double()));
                for &(index, coefficient) in code {
                    for (part, value) in as_real_parts(&[coefficient]).iter().enumerate() {
                        let vector = self.get_vector(index * count_parts::<T>() + part);
                        add_multiple(residual, -value.to_double() * self.norms[index], vector);
                    }
                }
            },
        );
        dot(residual, residual).sqrt()
    }
}
