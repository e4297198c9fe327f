use super::*;
use crate::linalg::test_support::*;

fn assert_valid_svd<T: Field>(matrix: Mat<T>) {
    let SvdFactors { u, values, v } = compute_svd(matrix.clone()).unwrap();
    let [reference, u, v] = [&matrix, &u, &v].map(|matrix| to_reference(matrix.as_ref()));
    assert_diagonalizes::<T>(&reference, &u, &values, &v);
    let values_only = compute_singular_values(matrix).unwrap();
    assert_close::<T>(&make_diagonal(&values_only), &make_diagonal(&values));
}

#[test]
fn svd_handles_wide_tall_graded_and_rank_deficient_matrices() {
    fn check_scalar_type<T: Field>() {
        for shape in [[1, 1], [9, 14], [14, 9], [9 * MIN_TALL_ASPECT_RATIO, 9]] {
            assert_valid_svd(make_random::<T>(shape, 0));
        }
        let random = make_random::<T>([40, 40], 1);
        assert_valid_svd(Mat::from_fn(40, 40, |i, j| {
            random[(i, j)] * T::from_double(0.5f64.powi(j as i32))
        }));
        assert_valid_svd(make_projector::<T>(40));
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn svd_handles_large_clusters_and_nearly_dependent_columns() {
    assert_valid_svd(make_projector::<f64>(300));
    let noise = make_random::<f32>([20_000, 3], 0);
    assert_valid_svd(Mat::from_fn(20_000, 3, |i, j| noise[(i, 0)] + 0.01 * noise[(i, j)]));
}
