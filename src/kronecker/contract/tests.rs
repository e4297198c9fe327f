use super::*;
use crate::linalg::test_support::*;
use crate::support::simd::{Kernel, vectorize};
use crate::tensor::indices;

/// Compares [`Stage::apply_term`] with its definition, on the widest available vectors.
struct ModeProductCheck<T> {
    factor: Tensor<T, 3>,
    is_adjoint: bool,
    accumulate: bool,
}

impl<T: Scalar> Kernel<T::Real> for ModeProductCheck<T> {
    type Output = ();

    fn run<L: Lanes<T::Real>>(self, lanes: L) {
        let Self { factor, is_adjoint, accumulate } = self;
        let stage = Stage::new(&factor, is_adjoint);
        // 7 fibres use every block length.
        let [term, fibre_count, stride] = [1, 7, 9];
        let lane_count = size_of::<L::Vector>() / size_of::<T>();
        let input = Tensor::<T, 3>::random([fibre_count, stage.columns, lane_count], 1);
        let mut expected = Tensor::<T, 3>::random([stage.rows, stride, lane_count], 2);
        let [input_vectors, mut output]: [Vec<L::Vector>; 2] =
            [&input, &expected].map(|values| bytemuck::pod_collect_to_vec(values.as_slice()));
        stage.apply_term(lanes, term, accumulate, &input_vectors, &mut output, stride);
        for index @ [row, fibre, lane] in indices([stage.rows, fibre_count, lane_count]) {
            let initial = if accumulate { expected[index] } else { T::zero() };
            expected[index] = (0..stage.columns).fold(initial, |sum, column| {
                let weight = match is_adjoint {
                    true => factor[[term, column, row]].conjugate(),
                    false => factor[[term, row, column]],
                };
                sum + weight * input[[fibre, column, lane]]
            });
        }
        let shape = [stage.rows, stride * lane_count];
        let actual = read_matrix::<T>(bytemuck::cast_slice(&output), shape);
        assert_close::<T>(&actual, &read_matrix(expected.as_slice(), shape));
    }
}

#[test]
fn mode_product_matches_definition() {
    fn check_scalar_type<T: Scalar>() {
        for (is_adjoint, accumulate) in [(false, false), (false, true), (true, false), (true, true)]
        {
            let factor = Tensor::<T, 3>::random([2, BAND_ROWS + 2, 3], 0);
            vectorize::<T::Real, _>(ModeProductCheck { factor, is_adjoint, accumulate });
        }
    }
    for_each_scalar!(check_scalar_type);
}
