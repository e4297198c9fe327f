use super::*;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

fn assert_diagonalizes_bidiagonal<R: Real>(zero_index: Option<usize>) {
    let size = 23;
    let [mut diagonal, superdiagonal] =
        [size, size - 1].map(|length| Tensor::<f64, 1>::random([length], length as u64).into_vec());
    if let Some(index) = zero_index {
        diagonal[index] = 0.0;
    }
    let mut matrix = make_diagonal(&diagonal);
    (0..size - 1).for_each(|row| matrix[[row, row + 1]].re = superdiagonal[row]);
    let mut accumulators = [(); 2].map(|()| GivensAccumulator::<R>::new(size));
    let entries = Bidiagonal { diagonal, superdiagonal }.diagonalize(&mut accumulators).unwrap();
    let [right, left] = accumulators.map(|accumulator| accumulator.to_reference());
    let u = Tensor::from_fn([size; 2], |[i, j]| left[[i, entries[j].index]]);
    let v = Tensor::from_fn([size; 2], |[i, j]| {
        right[[i, entries[j].index]] * entries[j].value.signum()
    });
    let values = Vec::from_iter(entries.iter().map(|entry| entry.value.abs()));
    assert_diagonalizes::<R>(&matrix, &u, &values, &v);
}

#[test]
fn shifted_and_zero_shift_sweeps_diagonalize_matrix() {
    for zero_index in [None, Some(0), Some(11), Some(22)] {
        assert_diagonalizes_bidiagonal::<f32>(zero_index);
        assert_diagonalizes_bidiagonal::<f64>(zero_index);
    }
}
