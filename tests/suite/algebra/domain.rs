//! Tests of generic code over the three operand types, and of work in the transform domain.

use tubal::Error;
use tubal::prelude::*;
use tubal::strategies::{shapes, tensors};

use crate::support::*;

/// `a * transpose(a) * a / ‖a‖ - a / 2`, through the trait alone.
fn evaluate_polynomial<X: TAlgebra<f64, 4>>(a: &X) -> X::Owned {
    let transposed = a.t_transpose().unwrap();
    let cube = a.t_product(&transposed).unwrap().t_product(a).unwrap();
    cube / a.norm() - &(a.to_owned_form() * 0.5)
}

#[test]
fn generic_code_gives_same_result_for_each_operand_type() {
    check_property(12, tensors::<f64, 4>(shapes(1..4, 12)), &|a| {
        let matrix = a.circulant().unwrap();
        let cube =
            matrix.batched_product(&matrix.batched_adjoint()).unwrap().batched_product(&matrix);
        let actual = evaluate_polynomial(&a);
        assert_close(&actual.circulant().unwrap(), &(cube.unwrap() / a.norm() - matrix * 0.5));
        assert_close(&evaluate_polynomial(&a.spectrum().unwrap()).to_tensor().unwrap(), &actual);
        let mixed = TAlgebra::t_product(&a, &a.t_transpose().spectrum().unwrap()).unwrap();
        assert_close(&mixed, &a.t_product(&a.t_transpose()).unwrap());

        let expected = evaluate_polynomial(&Spectrum::new(&a, Dct).unwrap()).to_tensor().unwrap();
        assert_close(evaluate_polynomial(&a.under(&Dct)).tensor(), &expected);
        assert_eq!((-a.under(&Dct) + &(a.under(&Dct) * 2.0)).tensor(), &a);
    });
}

#[test]
fn left_and_in_place_scaling_match_scaling_of_tensors() {
    let a = Tensor::<f64, 3>::random([2, 3, 5], 0);
    assert_close((2.0 * &a.under(&Dct) + 0.5 * a.under(&Dct)).tensor(), &(&a * 2.5));

    let mut spectrum = a.spectrum().unwrap();
    spectrum += 2.0 * &spectrum;
    spectrum -= 0.5 * a.spectrum().unwrap();
    spectrum *= 3.0;
    spectrum /= 5.0;
    assert_close(&spectrum.to_tensor().unwrap(), &(&a * 1.5));

    let a = Tensor::<Complex<f32>, 3>::random([2, 3, 5], 0);
    let factor = Complex::new(0.5f32, -2.0);
    assert_close(&(factor * a.spectrum().unwrap()).to_tensor().unwrap(), &(&a * factor));
    assert_close((factor * a.under(&Dft)).tensor(), &(&a * factor));
}

#[test]
#[should_panic(expected = "different transforms")]
fn addition_rejects_different_transforms() {
    let a = Tensor::<f64, 3>::zeros([1, 1, 2]);
    let [left, right] = [0, 1].map(|seed| Matrices::new([Tensor::random([2, 2], seed)]).unwrap());
    _ = a.under(&left) + a.under(&right);
}

#[test]
fn norm_and_inner_product_of_spectra_are_those_of_tensors() {
    fn assert_matches<T: Scalar>(a: &Tensor<T, 4>, transform: impl Transform<T>) {
        let b = Tensor::random(a.shape(), 1) * T::from_double(0.1) + a;
        let [left, right] = [a, &b].map(|tensor| Spectrum::new(tensor, transform.clone()).unwrap());
        let to_tensor = |value: T| Tensor::from_fn([1], |_| value);
        assert_close(&to_tensor(left.inner(&right).unwrap()), &to_tensor(a.inner(&b).unwrap()));
        assert!((left.norm().to_double() / a.norm().to_double() - 1.0).abs() < 1e-5);
    }
    fn check_scalar_type<T: Scalar>() {
        check_property(12, tensors::<T, 4>(shapes(1..4, 40)), &|a| {
            assert_matches(&a, Dft);
            let make_matrix = |length| {
                Tensor::<T, 2>::random([length; 2], 0) / T::from_double(10.0 * length as f64)
                    + Tensor::identity([length; 2]).unwrap()
            };
            assert_matches(
                &a,
                Matrices::new([2, 3].map(|axis| make_matrix(a.shape()[axis]))).unwrap(),
            );
        });
    }
    check_scalar_type::<f32>();
    check_scalar_type::<Complex<f64>>();
    let huge = Tensor::from_fn([1, 1, 4], |_| 1e300).spectrum().unwrap();
    assert_eq!(huge.norm(), 2e300);
}

#[test]
fn edited_spectra_keep_conjugate_symmetry_or_return_error() {
    check_property(16, tensors::<f64, 4>(shapes(2..4, 30)), &|a| {
        let spectrum = a.spectrum().unwrap();
        // The phases of these factors are arbitrary, so conjugate slices must not choose their own.
        let q = spectrum
            .map_slices(|_, slice| Ok(slice.batched_svd()?.u))
            .unwrap()
            .to_tensor()
            .unwrap();
        assert_close(&q.t_product(&q.t_transpose()).unwrap().t_product(&a).unwrap(), &a);
        let rotate = |_, slice: TensorView<Complex<f64>, 2>| Ok(slice * Complex::<f64>::I);
        assert_error!(spectrum.map_slices(rotate), Error::InvalidData { name: "function", .. });

        let rebuild = |slices| Spectrum::<f64, 4>::from_slices(a.shape(), slices, Dft);
        assert_close(&rebuild(spectrum.slices().clone()).unwrap().to_tensor().unwrap(), &a);
        assert_error!(rebuild(spectrum.slices() + Complex::<f64>::I), Error::InvalidData { .. });
        assert_error!(rebuild(Tensor::zeros([1, 1, 1])), Error::InvalidShape { .. });

        let zeros = Spectrum::zeros(a.shape(), Dft).unwrap();
        let parts = [-spectrum.slice(1, 1..).unwrap(), zeros.slice(1, ..1).unwrap()];
        let expected = (-a.slice(1, 1..).unwrap()).pad(1, [0, 1], 0.0).unwrap();
        assert_close(&Spectrum::concatenate(1, &parts).unwrap().to_tensor().unwrap(), &expected);
        assert_error!(spectrum.slice(2, ..), Error::InvalidParameter { name: "axis", .. });
    });
    // Slices 3 and 9 of this shape are stored conjugates.
    let mut slices = Tensor::zeros([1, 1, 12]);
    slices[[0, 0, 3]] = Complex::new(1.0, 0.0);
    assert_error!(
        Spectrum::<f64, 4>::from_slices([1, 1, 4, 4], slices, Dft),
        Error::InvalidData { .. }
    );

    let a = Tensor::<Complex<f64>, 3>::random([2, 2, 3], 0);
    let factor = Complex::new(0.5, -2.0);
    assert_close(&(a.spectrum().unwrap() * factor).to_tensor().unwrap(), &(&a * factor));
    let resize = |index, _: TensorView<_, 2>| Ok(Tensor::zeros([1, index + 1]));
    assert_error!(a.spectrum().unwrap().map_slices(resize), Error::ShapeMismatch { .. });
}

#[test]
fn tensordot_matches_index_formula() {
    check_property(20, proptest::array::uniform5(0..4usize), &|[i, j, k, l, m]| {
        let a = Tensor::<Complex<f64>, 3>::random([i, j, k], 0);
        let b = Tensor::random([k, l, i, m], 1);
        let expected = Tensor::from_fn([j, l, m], |[y, u, v]| {
            tubal::tensor::indices([i, k]).map(|[x, z]| a[[x, y, z]] * b[[z, u, x, v]]).sum()
        });
        assert_close(&a.tensordot(&b, &[(2, 0), (0, 2)]).unwrap(), &expected);
        assert_error!(a.tensordot::<4, 3>(&b, &[(2, 0), (2, 2)]), Error::InvalidParameter { .. });
    });
}

#[test]
fn singular_matrix_with_valid_pivots_is_rejected() {
    let matrix = [[11.0, 17.0, 3.0], [10.0, 15.0, 3.0], [6.0, -13.0, 15.0]];
    // The longer tubes take the interleaved kernel.
    for tube_len in [1, 16] {
        let a = Tensor::from_fn(
            [3, 3, tube_len],
            |[i, j, k]| if k == 0 { matrix[i][j] } else { 0.0f64 },
        );
        assert!(matches!(a.t_inverse(), Err(tubal::Error::Singular { .. })), "{tube_len}");
    }
}
