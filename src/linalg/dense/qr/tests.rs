use super::*;
use crate::linalg::test_support::*;

#[test]
fn factors_satisfy_qr_definition() {
    fn check_scalar_type<T: Field>() {
        for shape in [[1, 1], [5, 13], [13, 5], [70, 67]] {
            let matrix = make_random::<T>(shape, 0);
            let [q, r] =
                Qr::new(matrix.clone()).to_factors().map(|factor| to_reference(factor.as_ref()));
            assert_is_qr::<T>(&to_reference(matrix.as_ref()), &q, &r);
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn nearly_dependent_columns_of_tall_matrix_are_preserved() {
    let noise = make_random::<f32>([20_000, 3], 0);
    let matrix = Mat::from_fn(20_000, 3, |i, j| noise[(i, 0)] + 0.01 * noise[(i, j)]);
    let [q, r] = Qr::new(matrix.clone()).to_factors().map(|factor| to_reference(factor.as_ref()));
    assert_is_qr::<f32>(&to_reference(matrix.as_ref()), &q, &r);
}
