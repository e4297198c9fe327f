use super::*;
use crate::linalg::test_support::*;
use crate::tensor::Tensor;

#[test]
fn gram_vectors_are_eigenvectors_of_gram_matrix() {
    fn check_scalar_type<T: Field>() {
        let size = 24;
        let height = compute_band_height(size);
        // One partial band, several bands, and several parallel tasks.
        for rows in [50, 2 * height + 1, MAX_BANDS_PER_TASK * height + 1] {
            let column_major = make_random::<T>([rows, size], 0);
            let row_major = Tensor::from(column_major.as_ref());
            let matrix = to_reference(column_major.as_ref());
            let gram = multiply_all(&[&matrix.batched_adjoint(), &matrix]);
            for view in [column_major.as_ref(), row_major.as_faer().unwrap()] {
                let (values, vectors) = compute_right_vectors_by_gram(view, &<[f64]>::len).unwrap();
                let squares = Vec::from_iter(values.iter().map(|value| value * value));
                let vectors = to_reference(vectors.as_ref());
                assert_diagonalizes::<T>(&gram, &vectors, &squares, &vectors);
            }
        }
    }
    for_each_scalar!(check_scalar_type);
}
