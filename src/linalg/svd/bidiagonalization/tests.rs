use super::*;
use crate::linalg::test_support::*;

#[test]
fn factors_are_orthonormal_and_reconstruct_scaled_input() {
    fn check_scalar_type<T: Scalar>() {
        for shape @ [_, size] in [[1, 1], [5, 1], [2, 2], [19, 19], [37, 20]] {
            let matrix = make_random::<T>(shape, 0);
            let Bidiagonalization { left, right, diagonal, superdiagonal } =
                BidiagonalizationWorkspace::new(matrix.as_ref(), 4.0).bidiagonalize(true);
            let [u, v] = [left, right].map(|sequence| {
                let basis =
                    sequence.apply_to_columns(size, &|column, values| values[column] = T::one());
                to_reference(basis.as_ref())
            });
            let bidiagonal = Mat::from_fn(size, size, |i, j| match j.checked_sub(i) {
                Some(0) => diagonal[i] * T::from_double(4.0),
                Some(1) => superdiagonal[i] * T::from_double(4.0),
                _ => T::zero(),
            });
            assert_orthonormal::<T>(&u);
            assert_orthonormal::<T>(&v);
            let product =
                multiply_all(&[&u, &to_reference(bidiagonal.as_ref()), &v.batched_adjoint()]);
            assert_close::<T>(&product, &to_reference(matrix.as_ref()));
        }
    }
    for_each_scalar!(check_scalar_type);
}
