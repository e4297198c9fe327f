use super::*;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

#[test]
fn lu_and_cholesky_solutions_satisfy_system() {
    fn check_scalar_type<T: Scalar>() {
        let shape @ [size, _] = [21, 4];
        let rhs = Tensor::<T, 2>::random(shape, 0);
        let random = Tensor::<T, 2>::random([size; 2], 1);
        let positive = Tensor::from_fn([size; 2], |[i, j]| {
            random[[i, j]] + random[[j, i]].conjugate() + T::from_double(30.0 * f64::from(i == j))
        });
        let permuted = Tensor::from_fn([size; 2], |[i, j]| positive[[(i + 1) % size, j]]);
        let triangular =
            Tensor::from_fn([size; 2], |[i, j]| if i <= j { positive[[i, j]] } else { T::zero() });
        for (matrix, uses_cholesky) in [(positive, true), (permuted, false), (triangular, false)] {
            let mut factors = matrix.clone().into_vec();
            let mut solution = rhs.clone().into_vec();
            assert!(match uses_cholesky {
                true => cholesky_solve(&mut factors, &mut solution, shape),
                false => lu_solve(&mut factors, &mut solution, shape, 30.0),
            });
            let matrix = read_matrix(matrix.as_slice(), [size; 2]);
            let product = multiply_all(&[&matrix, &read_matrix(&solution, shape)]);
            assert_close::<T>(&product, &read_matrix(rhs.as_slice(), shape));
        }
    }
    for_each_scalar!(check_scalar_type);
}
