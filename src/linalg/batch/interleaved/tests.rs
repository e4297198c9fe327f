use super::*;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

/// Asserts that `solve` solves a system in each lane, and reports lane 1, whose matrix is zero.
/// The matrices are positive definite, with their rows rotated by `lane * row_shift`.
fn assert_solves_lanes<T: Scalar>(
    row_shift: usize,
    solve: impl Fn(&mut [T], &mut [T], [usize; 2]) -> Result<PerLane<bool>>,
) {
    let shape @ [size, columns] = [9, 5];
    let (mut matrix, lane_count) = make_random_pack::<T>(size * size, 0);
    let random = Tensor::<T, 3>::random([size, size, lane_count], 1);
    let original = Tensor::from_fn(random.shape(), |[row, j, lane]| {
        let i = (row + lane * row_shift) % size;
        let diagonal = T::from_double(20.0 * f64::from(i == j));
        let entry = random[[i, j, lane]] + random[[j, i, lane]].conjugate() + diagonal;
        if lane == 1 { T::zero() } else { entry }
    });
    matrix.copy_from_slice(original.as_slice());
    let (mut solution, _) = make_random_pack::<T>(size * columns, 2);
    let rhs = solution.to_vec();
    let failed = solve(&mut matrix, &mut solution, shape).unwrap();
    assert_eq!(failed, std::array::from_fn(|lane| lane == 1));
    for lane in (0..lane_count).filter(|&lane| !failed[lane]) {
        let matrix = read_matrix(&read_lane(original.as_slice(), lane), [size; 2]);
        let product = multiply_all(&[&matrix, &read_matrix(&read_lane(&solution, lane), shape)]);
        assert_close::<T>(&product, &read_matrix(&read_lane(&rhs, lane), shape));
    }
}

#[test]
fn lu_and_cholesky_solve_each_lane() {
    fn check_scalar_type<T: Scalar>() {
        assert_solves_lanes::<T>(1, |matrix, rhs, shape| lu_solve(matrix, rhs, shape, None));
        assert_solves_lanes::<T>(0, cholesky_solve);
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn qr_factorizes_each_lane() {
    fn check_scalar_type<T: Scalar>() {
        for shape @ [rows, columns] in [[1, 1], [9, 6], [6, 9]] {
            let rank = rows.min(columns);
            let (matrix, lane_count) = make_random_pack::<T>(rows * columns, 0);
            let (mut target, _) = make_random_pack::<T>((rows + columns) * rank, 1);
            factorize_qr(&matrix, shape, &mut target).unwrap();
            for lane in 0..lane_count {
                let factors = read_lane(&target, lane);
                let q = read_matrix(&factors, [rows, rank]);
                let r = read_matrix(&factors[rows * rank..], [rank, columns]);
                assert_is_qr::<T>(&read_matrix(&read_lane(&matrix, lane), shape), &q, &r);
            }
        }
    }
    for_each_scalar!(check_scalar_type);
}
