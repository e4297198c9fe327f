use super::*;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

#[test]
fn reflection_maps_vector_to_first_axis() {
    fn check_scalar_type<T: Scalar>() {
        let original = make_random::<T>([9, 1], 0);
        let mut vector = original.col_as_slice(0).to_vec();
        let Householder { beta, tau, .. } = make_householder(&mut vector);
        let mut expected = vec![T::zero(); 9];
        expected[0] = beta;
        let actual =
            multiply_all(&[&build_reflection(&vector, tau, 9), &to_reference(original.as_ref())]);
        assert_close::<T>(&actual, &read_matrix(&expected, [9, 1]));
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn sequence_matches_product_of_reflections() {
    fn check_scalar_type<T: Scalar>() {
        for [rows, size, columns] in [[1, 1, 1], [7, 7, 3], [21, 6, 19]] {
            let mut sequence = HouseholderSequence::<T>::with_capacity(rows, size);
            let mut product = make_diagonal(&vec![1.0; rows]);
            for step in 0..size {
                let mut vector = Tensor::<T, 1>::random([rows - step], step as u64).into_vec();
                let tau = make_householder(&mut vector).tau;
                sequence.push(&vector, tau);
                product = multiply_all(&[&product, &build_reflection(&vector, tau, rows)]);
            }
            let mut input = make_random::<T>([rows, columns], 99);
            (0..columns).for_each(|column| input.col_as_slice_mut(column)[size..].fill(T::zero()));
            let actual = sequence.apply_to_columns(columns, &|column, values| {
                values.copy_from_slice(input.col_as_slice(column))
            });
            let expected = multiply_all(&[&product, &to_reference(input.as_ref())]);
            assert_close::<T>(&to_reference(actual.as_ref()), &expected);
        }
    }
    for_each_scalar!(check_scalar_type);
}

/// Returns `I − tau · v vᴴ`, where `v` is `vector` with leading zeros up to `rows` entries.
fn build_reflection<T: Scalar>(vector: &[T], tau: f64, rows: usize) -> Reference {
    let padded = [&vec![T::zero(); rows - vector.len()], vector].concat();
    let v = read_matrix(&padded, [rows, 1]);
    Tensor::from_fn([rows; 2], |[i, j]| f64::from(i == j) - tau * v[[i, 0]] * v[[j, 0]].conj())
}
