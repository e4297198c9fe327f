use bytemuck::{cast_slice, cast_slice_mut};

use super::*;
use crate::restore::nonlocal::tests::make_noise;
use crate::support::simd::{Kernel, vectorize};

/// Checks `Z = (XXᵀ + I)⁻¹X`, for `X` of the given shape, against `XXᵀZ + Z = X`.
struct SolveCheck([usize; 2]);

impl Kernel<f64> for SolveCheck {
    type Output = ();

    fn run<L: Lanes<f64>>(self, lanes: L) {
        let [size, len] = self.0;
        let create = |column_count| LaneMatrix::zeroed(size, column_count).unwrap();
        let [mut rows, mut solution] = [len; 2].map(create);
        let [mut inverse, mut factor] = [size; 2].map(create);
        // The first pass leaves NaN in the buffers, which must not reach the second.
        for scale in [f64::NAN, 1.0] {
            for row in 0..size {
                let values = make_noise::<f64>(len * L::WIDTH, row as u64);
                let entries = cast_slice_mut::<_, f64>(rows.row_mut(row)).iter_mut();
                entries.zip(values).for_each(|(entry, value)| *entry = scale * value);
            }
            multiply_transposed(lanes, &mut inverse, [&rows; 2], Part::Lower);
            invert_shifted(lanes, &mut inverse, &mut factor, lanes.splat(1.0));
            multiply(lanes, &mut solution, [&inverse, &rows]);
        }
        for lane in 0..L::WIDTH {
            let get_entry = |matrix: &LaneMatrix<L::Vector>, row: usize, column: usize| {
                cast_slice::<_, f64>(matrix.row(row))[column * L::WIDTH + lane]
            };
            for (row, column) in (0..size * len).map(|index| (index / len, index % len)) {
                let mut actual = get_entry(&solution, row, column);
                for (other, term) in (0..size * len).map(|index| (index / len, index % len)) {
                    actual += get_entry(&rows, row, term)
                        * get_entry(&rows, other, term)
                        * get_entry(&solution, other, column);
                }
                assert!((actual - get_entry(&rows, row, column)).abs() < 1e-12);
            }
        }
    }
}

#[test]
fn products_and_inverse_solve_a_ridge_system() {
    for shape in [[1, 1], [4, 9], [11, 6], [12, 16]] {
        vectorize(SolveCheck(shape));
    }
}
