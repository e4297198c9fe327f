use super::*;
use crate::linalg::test_support::*;

#[test]
fn interleaved_thresholding_matches_per_slice_thresholding() {
    fn check_scalar_type<T: Field>() {
        for matrix_shape @ [rows, columns] in [[1, 1], [7, 4], [4, 7]] {
            let (mut matrix, lane_count) = make_random_pack::<T>(rows * columns, 0);
            // The zero matrix in lane 0 takes the per-slice fallback.
            matrix.iter_mut().step_by(lane_count).for_each(|value| *value = T::zero());
            let kind = Factorization::Thresholded(if rows == 1 { 0.0 } else { 1.5 });
            let test_matrix = &Tensor::zeros([0, 0]);
            let job = FactorizationJob { kind, matrix_shape, rank: columns, test_matrix };
            let mut target = matrix.to_vec();
            assert_eq!(
                job.factorize_interleaved(&matrix, lane_count - 1, &mut target).unwrap(),
                None
            );
            for lane in 0..lane_count - 1 {
                let mut expected = read_lane(&matrix, lane);
                job.factorize_slice(&read_lane(&matrix, lane), &mut expected).unwrap();
                let actual = read_matrix(&read_lane(&target, lane), matrix_shape);
                assert_close::<T>(&actual, &read_matrix(&expected, matrix_shape));
            }
        }
    }
    for_each_scalar!(check_scalar_type);
}
