use super::*;
use crate::tensor::Tensor;

#[test]
fn sweep_gives_the_inverse_and_the_solution() {
    let [size, lane_count] = [6, 11];
    let factor = Tensor::<f64, 3>::random([size, 9, lane_count], 0);
    let precision = factor.batched_product(&factor.batched_adjoint()).unwrap();
    let rhs = Tensor::<f64, 2>::random([size + 1, lane_count], 1);
    let mut matrices = Vec::new();
    for (row, column) in iter_packed(size) {
        matrices.extend((0..lane_count).map(|lane| precision[[row, column, lane]]));
    }
    matrices.extend(rhs.as_slice());
    solve_gaussians(&mut matrices, size);
    let solution = Tensor::from_fn([size, size + 1, lane_count], |[row, column, lane]| {
        matrices[get_packed_index(row, column) * lane_count + lane]
    });
    let expected = Tensor::from_fn(solution.shape(), |[row, column, lane]| match column {
        _ if column == size => rhs[[row, lane]],
        _ => -f64::from(row == column),
    });
    assert!((precision.batched_product(&solution).unwrap() - expected).norm() < 1e-10);
}
