use super::*;
use crate::Real;
use crate::linalg::test_support::for_each_scalar;
use crate::tensor::Tensor;

#[test]
fn streamed_product_matches_definition() {
    fn check_scalar_type<T: Scalar>() {
        for [rows, inner, columns, slice_count] in
            [[7, 6, 1, 19], [1, 9, 5, 32], [300, 5, 2, 33], [2, 0, 2, 3]]
        {
            let left = Tensor::<T, 3>::random([rows, inner, slice_count], 0);
            let right = Tensor::<T, 3>::random([inner, columns, slice_count], 1);
            let expected = Tensor::from_fn([rows, columns, slice_count], |[row, column, slice]| {
                (0..inner)
                    .map(|index| left[[row, index, slice]] * right[[index, column, slice]])
                    .sum::<T>()
            });
            let mut actual = Tensor::<T, 3>::random(expected.shape(), 2);
            multiply_streamed(
                actual.as_mut_slice(),
                left.as_slice(),
                right.as_slice(),
                [rows, inner, columns],
            );
            let error = (actual - &expected).norm().to_double();
            let epsilon = <T::Real as num_traits::Float>::epsilon().to_double();
            assert!(error <= 10.0 * epsilon * expected.norm().to_double());
        }
    }
    for_each_scalar!(check_scalar_type);
}
