use super::*;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

#[test]
fn weighted_sums_match_definition() {
    fn check_scalar_type<T: Scalar>() {
        let [sum_count, term_count] = [7, 5];
        let (weights, lane_count) = make_random_pack::<T>(term_count, 0);
        let (source, _) = make_random_pack::<T>(70, 1);
        for strides in [[1, 9], [9, 1], [1, 0]] {
            let (mut sums, _) = make_random_pack::<T>(sum_count, 2);
            let shape = [sum_count, lane_count];
            let expected = Tensor::from_fn(shape, |[i, lane]| {
                (0..term_count).fold(sums[i * lane_count + lane], |sum, j| {
                    let entry = source[(i * strides[0] + j * strides[1]) * lane_count + lane];
                    sum + weights[j * lane_count + lane] * entry
                })
            });
            add_weighted_sums(&mut sums, &weights, &source, strides);
            assert_close::<T>(&read_matrix(&sums, shape), &read_matrix(expected.as_slice(), shape));
        }
    }
    for_each_scalar!(check_scalar_type);
}
