use super::*;
use crate::linalg::test_support::*;
use crate::tensor::indices;

fn make_hermitian<T: Field>(size: usize) -> Mat<T> {
    let random = make_random::<T>([size; 2], 0);
    Mat::from_fn(size, size, |i, j| average_mirrored(random[(i, j)], random[(j, i)]))
}

fn assert_eigenpairs<T: Field>(matrix: &Mat<T>, eigenpairs: Option<Eigenpairs<T>>) {
    let (vectors, values) = eigenpairs.unwrap();
    let order = sort_indices_descending(&values);
    let values = Vec::from_iter(order.iter().map(|&index| values[index]));
    let vectors = Mat::from_fn(order.len(), order.len(), |i, j| vectors[(i, order[j])]);
    let vectors = to_reference(vectors.as_ref());
    assert_diagonalizes::<T>(&to_reference(matrix.as_ref()), &vectors, &values, &vectors);
}

#[test]
fn shifted_svd_and_faer_diagonalize_matrix() {
    fn check_scalar_type<T: Field>() {
        for matrix in [make_hermitian::<T>(1), make_hermitian(13), make_projector(20)] {
            assert_eigenpairs(&matrix, decompose_by_shifted_svd(matrix.clone()));
            assert_eigenpairs(&matrix, decompose_by_faer(&matrix, Auto::<T>::auto()));
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn divide_and_conquer_diagonalizes_random_and_clustered_matrices() {
    for matrix in [make_hermitian::<f64>(140), make_projector(300)] {
        assert_eigenpairs(&matrix, decompose_by_faer(&matrix, Auto::<f64>::auto()));
    }
}

#[test]
fn jacobi_rotations_diagonalize_matrix() {
    let real = make_hermitian::<f64>(13);
    assert_eigenpairs(&real, decompose_by_jacobi(real.clone()));
    let complex = make_hermitian::<Complex<f64>>(13);
    assert_eigenpairs(&complex, decompose_by_jacobi(complex.clone()));
}

/// The determinant of `D A D`, with a diagonal `D`, depends on every eigenvalue equally.
#[test]
fn graded_methods_preserve_small_eigenvalues() {
    let size = MAX_JACOBI_SIZE + 2;
    for row_ratio in [MAX_TRIDIAGONAL_RATIO, 1e30] {
        let get_scale = |index: usize| row_ratio.powf(-((size - 1 - index) as f64) / size as f64);
        // `A = I + ones` has the determinant `size + 1`.
        let matrix = Vec::from_iter(
            indices([size; 2])
                .map(|[i, j]| get_scale(i) * get_scale(j) * (1.0 + f64::from(i == j))),
        );
        let mut target = vec![0.0; (size + 1) * size];
        decompose_graded::<f64, f64>(&matrix, size, row_ratio, &mut target).unwrap();
        let (vectors, values) = target.split_at(size * size);
        let vectors = read_matrix(vectors, [size; 2]);
        assert_diagonalizes::<f64>(&read_matrix(&matrix, [size; 2]), &vectors, values, &vectors);
        let ratios = values
            .iter()
            .enumerate()
            .map(|(index, value)| value / get_scale(size - 1 - index).powi(2));
        let error = ratios.product::<f64>() / (size + 1) as f64 - 1.0;
        assert!(error.abs() < 1e-8, "row_ratio {row_ratio:e}: {error:e}");
    }
}
