use super::*;
use crate::linalg::test_support::*;

#[test]
fn singular_triplets_diagonalize_each_lane() {
    fn check_scalar_type<T: Scalar>() {
        for shape @ [rows, columns] in [[1, 1], [6, 6], [11, 7]] {
            let (mut pack, lane_count) = make_random_pack::<T>(rows * columns, 0);
            pack.iter_mut().for_each(|value| *value *= T::from_double(WORKING_MAGNITUDE));
            let get_entry = |[row, column]: [usize; 2], lane: usize| {
                pack[(row * columns + column) * lane_count + lane]
            };
            let jacobi = OneSidedJacobi::new(shape, true, get_entry).unwrap();
            let mut sorted = Vec::new();
            for lane in 0..lane_count {
                assert!(jacobi.sort_singular_values(lane, &mut sorted));
                let [u, v] = [(true, rows), (false, columns)].map(|(is_left, length)| {
                    let vectors = sorted
                        .iter()
                        .flat_map(|&value| jacobi.get_singular_vector(is_left, lane, value));
                    let conjugates = Vec::from_iter(vectors.map(T::conjugate));
                    read_matrix(&conjugates, [columns, length]).batched_adjoint()
                });
                let values = Vec::from_iter(sorted.iter().map(|entry| entry.value));
                assert_diagonalizes::<T>(
                    &read_matrix(&read_lane(&pack, lane), shape),
                    &u,
                    &values,
                    &v,
                );
            }
        }
    }
    for_each_scalar!(check_scalar_type);
}
