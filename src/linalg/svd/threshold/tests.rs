use super::*;
use crate::prelude::*;

/// Covers every code path, with ranks that increase and decrease between calls.
fn assert_matches_full_svd<T: Scalar>(tolerance: f64) {
    for shape @ [rows, columns] in
        [[60, 50], [50, 60], [9000, 40], [7, 300], [600, 110], [1, 5], [1, 1]]
    {
        let size = rows.min(columns);
        let [left, right] = [(rows, 0), (columns, 1)].map(|(length, seed)| {
            Tensor::<T, 2>::random([length, size], seed).batched_svd().unwrap().u
        });
        let build_matrix = |map_value: &dyn Fn(f64) -> f64| {
            let get_scaled_entry = |[i, j]: [usize; 2]| {
                left[[i, j]] * T::from_double(map_value(0.85f64.powi(j as i32)))
            };
            Tensor::from_fn([rows, size], get_scaled_entry)
                .batched_product(&right.batched_adjoint())
                .unwrap()
        };
        let mut subspace = Subspace::default();
        let soft = [2.0, 0.7, 0.2, 0.001, 0.5].map(Shrinkage::soft);
        let hard = [(0.5, usize::MAX), (0.1, 3)].map(|(threshold, max_rank)| Shrinkage {
            threshold,
            max_rank,
            is_hard: true,
        });
        for shrinkage in soft.into_iter().chain(hard) {
            let threshold_value = shrinkage.threshold;
            let matrix = build_matrix(&|value| value);
            let expected = build_matrix(&|value| match shrinkage {
                Shrinkage { is_hard: false, .. } => (value - threshold_value).max(0.0),
                // The third singular value is 0.7225.
                Shrinkage { max_rank: 3, .. } => value * f64::from(value > 0.7),
                _ => value * f64::from(value > threshold_value),
            });
            let mut actual = matrix.clone();
            for _ in 0..12 {
                actual = matrix.clone();
                threshold(actual.as_mut_slice(), shape, shrinkage, &mut subspace).unwrap();
            }
            let distance = (actual - expected).norm().to_double();
            assert!(distance < tolerance, "{shape:?} at {threshold_value}: {distance:e}");
        }
    }
}

#[test]
fn low_rank_matrix_is_thresholded_by_subspace_iteration() {
    // The smallest size at which the iteration is selected for rank 1, whatever its tuning.
    let size =
        (1..).find(|&size| is_iteration_cheaper(compute_subspace_width(1), (size, size))).unwrap();
    let mut matrix = vec![1.0f64; size * size];
    let mut subspace = Subspace::default();
    let values =
        threshold(&mut matrix, [size; 2], Shrinkage::soft(size as f64 / 4.0), &mut subspace)
            .unwrap();
    assert!(subspace.warm_basis.is_some());
    assert!(values.len() == 1 && (values[0] - 0.75 * size as f64).abs() < 1e-12);
    assert!(matrix.iter().all(|value| (value - 0.75).abs() < 1e-13));
}

#[test]
fn repeated_thresholding_matches_full_svd() {
    assert_matches_full_svd::<f32>(1e-5);
    assert_matches_full_svd::<f64>(1e-10);
    assert_matches_full_svd::<Complex<f32>>(1e-5);
    assert_matches_full_svd::<Complex<f64>>(1e-10);
}
