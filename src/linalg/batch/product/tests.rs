use super::*;
use crate::linalg::test_support::*;

#[test]
fn interleaved_product_matches_definition() {
    fn check_scalar_type<T: Scalar>() {
        // 7 rows and 6 columns use every block shape.
        let dimensions @ [rows, inner, columns] = [7, 5, 6];
        let right_offset = rows * inner;
        let target_offset = right_offset + inner * columns;
        for accumulates in [false, true] {
            let (mut pack, lane_count) = make_random_pack::<T>(target_offset + rows * columns, 0);
            let initial = pack.to_vec();
            let (operands, target) = pack.split_at_mut(target_offset * lane_count);
            let operands = operands.split_at(right_offset * lane_count).into();
            multiply_interleaved(target, operands, dimensions, accumulates);
            for lane in 0..lane_count {
                let input = read_lane(&initial, lane);
                let left = read_matrix(&input, [rows, inner]);
                let right = read_matrix(&input[right_offset..], [inner, columns]);
                let mut expected = multiply_all(&[&left, &right]);
                if accumulates {
                    expected += &read_matrix(&input[target_offset..], [rows, columns]);
                }
                let actual = read_matrix(&read_lane(&pack, lane)[target_offset..], [rows, columns]);
                assert_close::<T>(&actual, &expected);
            }
        }
    }
    for_each_scalar!(check_scalar_type);
}
