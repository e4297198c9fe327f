use super::*;
use crate::Scalar;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

#[test]
fn accumulator_matches_sequential_rotations() {
    fn check_scalar_type<T: Scalar>() {
        let size = 37;
        let mut accumulator = GivensAccumulator::<T::Real>::new(size);
        let mut expected = make_diagonal(&vec![1.0; size]);
        for sweep in 0..MAX_BUFFERED_SWEEPS + 3 {
            let first_column = sweep % 5;
            let angles =
                Tensor::<f64, 1>::random([size - 1 - first_column - sweep % 3], sweep as u64);
            let rotations = angles.as_slice().iter().map(|angle| [angle.cos(), angle.sin()]);
            accumulator.push_sweep(first_column, rotations.clone());
            for (column, [cosine, sine]) in (first_column..).zip(rotations) {
                for row in 0..size {
                    let [x, y] = [column, column + 1].map(|column| expected[[row, column]]);
                    expected[[row, column]] = cosine * x + sine * y;
                    expected[[row, column + 1]] = cosine * y - sine * x;
                }
            }
        }
        accumulator.flush();
        assert_close::<T>(&accumulator.to_reference(), &expected);
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn fill_in_is_never_subnormal_and_zeros_are_read_exactly() {
    let size = 50;
    let mut accumulator = GivensAccumulator::<f32>::new(size);
    accumulator.push_sweep(0, std::iter::repeat_n([0.99f64.sqrt(), 0.1], size - 1));
    accumulator.flush();
    let mut strips =
        (0..accumulator.strips.ncols()).map(|strip| accumulator.strips.col_as_slice(strip));
    assert!(strips.all(|strip| strip.iter().all(|entry| !entry.is_subnormal())));
    // One sweep gives an upper Hessenberg matrix.
    accumulator.read_column(3, |row, entry| assert_eq!(entry == 0.0, row > 4));
}

impl<R: Real> GivensAccumulator<R> {
    pub(crate) fn to_reference(&self) -> Reference {
        let mut matrix = Reference::zeros([self.size; 2]);
        for column in 0..self.size {
            self.read_column(column, |row, entry| matrix[[row, column]].re = entry.to_double());
        }
        matrix
    }
}
