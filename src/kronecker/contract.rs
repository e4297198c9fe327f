//! The mode product on a panel: an array of SIMD vectors with one signal in each lane.

use bytemuck::Zeroable;

use crate::Scalar;
use crate::support::memory::CACHE_LINE;
use crate::support::simd::Lanes;
use crate::tensor::Tensor;

/// The number of rows of a factor that are applied together.
const BAND_ROWS: usize = 4;

/// The matrices of one mode, packed in bands of `BAND_ROWS` rows.
#[derive(Clone)]
pub(super) struct Stage<T> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// `[terms, bands, columns]`, with the last band padded with zeros.
    weights: Vec<[T; BAND_ROWS]>,
}

impl<T: Scalar> Stage<T> {
    pub(super) fn new(factor: &Tensor<T, 3>, is_adjoint: bool) -> Self {
        let [term_count, rows, columns] = factor.shape();
        let (rows, columns) = if is_adjoint { (columns, rows) } else { (rows, columns) };
        let get_entry = |term, row, column| match (row < rows, is_adjoint) {
            (false, _) => T::zero(),
            (true, false) => factor[[term, row, column]],
            (true, true) => factor[[term, column, row]].conjugate(),
        };
        let bands = crate::tensor::indices([term_count, rows.div_ceil(BAND_ROWS), columns]);
        let weights = bands.map(|[term, band, column]| {
            std::array::from_fn(|row| get_entry(term, band * BAND_ROWS + row, column))
        });
        Self { rows, columns, weights: weights.collect() }
    }

    /// Multiplies the fastest axis of `input` by the matrix of `term`, and stores it as the slowest
    /// axis of `output`, with `stride`. The next mode is then the fastest axis, and is read
    /// sequentially. If `accumulate` is true, the result is added to `output`.
    #[inline(always)]
    pub(super) fn apply_term<L: Lanes<T::Real>>(
        &self,
        lanes: L,
        term: usize,
        accumulate: bool,
        input: &[L::Vector],
        output: &mut [L::Vector],
        stride: usize,
    ) {
        let weight_count = self.rows.div_ceil(BAND_ROWS) * self.columns;
        let weights = &self.weights[term * weight_count..][..weight_count];
        let fibre_count = input.len() / self.columns;
        let mut product =
            ModeProduct { stage: self, lanes, weights, accumulate, stride, input, output };
        let mut first_fibre = 0;
        // Only instruction sets with the widest vectors have enough registers for 16 accumulators.
        while size_of::<L::Vector>() == CACHE_LINE && first_fibre + 4 <= fibre_count {
            first_fibre += product.multiply_fibres::<4>(first_fibre);
        }
        while first_fibre + 2 <= fibre_count {
            first_fibre += product.multiply_fibres::<2>(first_fibre);
        }
        if first_fibre < fibre_count {
            product.multiply_fibres::<1>(first_fibre);
        }
    }
}

/// The operands of one call to [`Stage::apply_term`].
struct ModeProduct<'a, T: Scalar, L: Lanes<T::Real>> {
    stage: &'a Stage<T>,
    lanes: L,
    weights: &'a [[T; BAND_ROWS]],
    accumulate: bool,
    stride: usize,
    input: &'a [L::Vector],
    output: &'a mut [L::Vector],
}

impl<T: Scalar, L: Lanes<T::Real>> ModeProduct<'_, T, L> {
    /// Multiplies `FIBRES` fibres starting at `first_fibre`, and returns `FIBRES`.
    #[inline(always)]
    fn multiply_fibres<const FIBRES: usize>(&mut self, first_fibre: usize) -> usize {
        let lanes = self.lanes;
        let &Stage { rows, columns, .. } = self.stage;
        let mut fibres = [&self.input[..0]; FIBRES];
        for (index, fibre) in fibres.iter_mut().enumerate() {
            *fibre = &self.input[(first_fibre + index) * columns..][..columns];
        }
        for band in 0..rows.div_ceil(BAND_ROWS) {
            let weights = &self.weights[band * columns..][..columns];
            let mut sums = [[L::Vector::zeroed(); FIBRES]; BAND_ROWS];
            for column in 0..columns {
                for (sums, &weight) in sums.iter_mut().zip(&weights[column]) {
                    for (sum, fibre) in sums.iter_mut().zip(fibres) {
                        *sum = add_scaled(lanes, weight, fibre[column], *sum);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                let row = band * BAND_ROWS + row;
                if row < rows {
                    let targets = &mut self.output[row * self.stride + first_fibre..][..FIBRES];
                    for (target, sum) in targets.iter_mut().zip(sums) {
                        *target = if self.accumulate { lanes.add(*target, sum) } else { sum };
                    }
                }
            }
        }
        FIBRES
    }
}

/// Returns `sum + weight * values`.
#[inline(always)]
fn add_scaled<T: Scalar, L: Lanes<T::Real>>(
    lanes: L,
    weight: T,
    values: L::Vector,
    sum: L::Vector,
) -> L::Vector {
    if T::IS_COMPLEX {
        let mut weights = [L::Vector::zeroed()];
        bytemuck::cast_slice_mut(&mut weights).fill(weight);
        lanes.complex_mul_add(weights[0], values, sum)
    } else {
        lanes.mul_add(lanes.splat(weight.to_complex().re), values, sum)
    }
}

#[cfg(test)]
mod tests;
