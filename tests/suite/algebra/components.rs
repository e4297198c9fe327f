//! Tests of the principal-component transform, the HOSVD and tensor PCA, against the SVDs of
//! explicit unfoldings and slices.

use tubal::Error;
use tubal::prelude::*;
use tubal::strategies::{shapes, tensors};
use tubal::tensor::indices;

use crate::support::*;

/// Asserts that the rows of `matrix` are orthogonal, with the leading singular values of
/// `reference` as their norms.
fn assert_rows_are_principal<T: Scalar>(matrix: &Tensor<T, 2>, reference: &Tensor<T, 2>) {
    let values = reference.batched_svd().unwrap().values;
    let expected = Tensor::from_fn([matrix.shape()[0]; 2], |[i, j]| match values.get([i, 0]) {
        Some(value) if i == j => T::from_double(value.to_double().powi(2)),
        _ => T::zero(),
    });
    assert_close(&matrix.batched_product(&matrix.batched_adjoint()).unwrap(), &expected);
}

#[test]
fn hosvd_and_pca_transform_diagonalize_each_unfolding() {
    fn check_scalar_type<T: Scalar>() {
        check_property(16, tensors::<T, 4>(shapes(1..5, 20)), &|a| {
            let hosvd = a.hosvd(&HosvdOptions::default()).unwrap();
            assert_close(&hosvd.to_tensor().unwrap(), &a);
            let transform = Matrices::principal_components(&a).unwrap();
            let spectrum = Spectrum::new(&a, transform).unwrap();
            let transformed = spectrum.slices().clone().reshape(a.shape()).unwrap();
            assert!(spectrum.t_nuclear_norm().is_ok());
            for axis in 0..4 {
                let unfolding = a.unfold(axis).unwrap();
                assert_rows_are_principal(&hosvd.core.unfold(axis).unwrap(), &unfolding);
                if axis >= 2 {
                    assert_rows_are_principal(&transformed.unfold(axis).unwrap(), &unfolding);
                }
            }
        });
    }
    check_scalar_type::<f32>();
    check_scalar_type::<Complex<f64>>();
}

#[test]
fn truncated_hosvd_meets_its_ranks_and_error() {
    let expand_axis = |a: Tensor<f64, 3>, (axis, length): (usize, usize)| {
        a.mode_product(axis, &Tensor::random([length, a.shape()[axis]], axis as u64)).unwrap()
    };
    let low_rank =
        [30, 6, 7].into_iter().enumerate().fold(Tensor::random([3, 2, 4], 5), expand_axis);
    for options in [HosvdOptions::default().ranks(&[3, 2, 4]), HosvdOptions::default().error(1e-12)]
    {
        let hosvd = low_rank.hosvd(&options).unwrap();
        assert_eq!(hosvd.core.shape(), [3, 2, 4]);
        assert_close(&hosvd.to_tensor().unwrap(), &low_rank);
    }
    check_property(20, (tensors::<f64, 3>(shapes(1..9, 9)), 0.01..0.9), &|(a, error)| {
        let hosvd = a.hosvd(&HosvdOptions::default().error(error)).unwrap();
        assert_within(&hosvd.to_tensor().unwrap(), &a, error);
    });
    assert!(
        Tensor::<f64, 3>::zeros([2, 0, 3]).hosvd(&HosvdOptions::default()).unwrap().core.is_empty()
    );
    let options = HosvdOptions::default().ranks(&[1]);
    assert_error!(low_rank.hosvd(&options), Error::InvalidParameter { name: "ranks", .. });
}

/// Compares with the SVD of each slice of the centred, transformed `samples`.
fn assert_pca_matches_definition<T: Scalar>(samples: &Tensor<T, 4>, count: usize) {
    let sample_count = samples.shape()[0];
    let mean = samples.mean_axis(0).unwrap();
    let centred = samples - mean.view().broadcast(samples.shape()).unwrap();
    let svd = Spectrum::new(&centred, Dct).unwrap().slices().batched_svd().unwrap();
    let mut order =
        Vec::from_iter(indices(svd.values.shape()).filter(|index| index[0] + 1 < sample_count));
    order.sort_by(|&a, &b| svd.values[b].to_double().total_cmp(&svd.values[a].to_double()));
    let is_complete = count >= order.len();
    order.truncate(count);

    let fit = TensorPca::new().components(count).fit(samples, &Dct).unwrap();
    assert!(order.iter().map(|index| &index[2]).eq(fit.model.slice_indices()));
    assert_eq!(fit.model.project(samples).unwrap(), fit.scores);
    let tolerance = <T::Real as num_traits::Float>::epsilon().to_double().powf(0.6);
    for (component, &triplet @ [index, _, slice]) in order.iter().enumerate() {
        let value = svd.values[triplet];
        let actual = fit.scores.at(1, component).unwrap();
        let u = Tensor::from_fn([sample_count, 1], |[sample, _]| svd.u[[sample, index, slice]]);
        let overlap = u.inner(&actual).unwrap();
        assert_within(&actual, &(u * (overlap / overlap.modulus() * value)), tolerance);
        let ratio = (value / centred.norm()).to_double().powi(2);
        assert!((fit.model.explained_variance_ratio()[component] / ratio - 1.0).abs() < tolerance);
        let variance = value.to_double().powi(2) / (sample_count - 1) as f64;
        assert!((fit.model.explained_variance()[component] / variance - 1.0).abs() < tolerance);
    }
    let reconstructed = fit.model.reconstruct(&fit.scores).unwrap();
    assert_within(&fit.model.project(&reconstructed).unwrap(), &fit.scores, tolerance);
    if is_complete {
        assert_close(&reconstructed, samples);
    }
}

#[test]
fn tensor_pca_matches_svd_of_each_slice() {
    fn check_scalar_type<T: Scalar>() {
        check_property(16, (tensors::<T, 4>(shapes(2..9, 12)), 1..14usize), &|(samples, count)| {
            assert_pca_matches_definition(&samples, count);
        });
    }
    for_each_scalar!(check_scalar_type);
    // One feature dominates, so a Gram matrix would lose the other components.
    let mut graded = Tensor::<f64, 4>::random([6, 9, 2, 1], 0);
    graded.slice_mut(1, ..1).unwrap().apply(|value| value * 1e5);
    assert_pca_matches_definition(&graded, 4);
    // Several tiles, and slices whose norms rule them out.
    let walk = Tensor::from_fn([20; 2], |[i, j]| f64::from(j <= i));
    let samples = Tensor::random([30, 70, 20, 1], 1).mode_product(2, &walk).unwrap();
    assert_pca_matches_definition(&samples, 35);
}

#[test]
fn tensor_pca_selects_by_variance_at_any_magnitude() {
    let samples = Tensor::<f32, 3>::random([12, 7, 4], 0);
    let expected = TensorPca::new().variance(0.6).fit(&samples, &Dct).unwrap();
    let ratios = expected.model.explained_variance_ratio();
    let total: f64 = ratios.iter().sum();
    assert!(total > 0.6 && total - ratios[ratios.len() - 1] <= 0.6);
    for factor in [2f32.powi(-110), 2f32.powi(110)] {
        let actual = TensorPca::new().variance(0.6).fit(&(&samples * factor), &Dct).unwrap();
        assert_close(&(actual.scores / factor), &expected.scores);
    }
    let constant = TensorPca::new().components(2).fit(&samples.map(|_| 0.1f32), &Dct).unwrap();
    assert_eq!(
        (constant.scores.norm(), constant.model.explained_variance_ratio()),
        (0.0, &[0.0; 2][..])
    );

    let fit_default = |samples: TensorView<f32, 3>| TensorPca::new().fit(&samples, &Dct);
    assert_error!(
        fit_default(samples.at(0, 0).unwrap()),
        Error::InvalidShape { name: "samples", .. }
    );
    assert_error!(fit_default((&samples * f32::NAN).view()), Error::NotFinite { .. });
    assert_error!(expected.model.project(&samples.at(1, 0).unwrap()), Error::ShapeMismatch { .. });
}
