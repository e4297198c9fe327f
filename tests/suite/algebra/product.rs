//! Tests of the t-product algebra against the explicit matrices that define it.

use std::f64::consts::TAU;

use tubal::Error;
use tubal::prelude::*;
use tubal::tensor::indices;

use crate::support::*;

type Matrix = Tensor<Complex<f64>, 2>;
type Property<'a> = &'a dyn Fn([usize; 4], &[usize], u64);

/// Checks `property` on four random matrix dimensions, a tube shape for a tensor of `order`, and a
/// seed.
fn check_shapes(order: usize, property: Property) {
    let strategy = (proptest::array::uniform4(1..6usize), lengths(order - 2, 96), 0..1u64 << 32);
    check_property(24, strategy, &|(dimensions, tubes, seed)| property(dimensions, &tubes, seed));
}

fn check_product_laws<T: Scalar, const N: usize>() {
    check_shapes(N, &|[rows, inner, columns, last_columns], tubes, seed| {
        let make_random = |rows, columns, offset| {
            Tensor::<T, N>::random(make_shape(rows, columns, tubes), seed + offset)
        };
        let a = make_random(rows, inner, 0);
        let b = make_random(inner, columns, 1);
        let c = make_random(columns, last_columns, 2);
        let multiply = |a: &Tensor<T, N>, b: &Tensor<T, N>| a.t_product(b).unwrap();
        let product = multiply(&a, &b);

        let expected = a.circulant().unwrap().batched_product(&b.mat_vec()).unwrap();
        assert_close(&product, &expected.fold(product.shape()).unwrap());
        assert_close(&multiply(&product, &c), &multiply(&a, &multiply(&b, &c)));
        assert_close(&multiply(&Tensor::identity(make_shape(rows, rows, tubes)).unwrap(), &a), &a);

        assert_close(&product.t_transpose(), &multiply(&b.t_transpose(), &a.t_transpose()));
        assert_eq!(a.t_transpose().circulant().unwrap(), a.circulant().unwrap().batched_adjoint());
        let probe = make_random(rows, columns, 3);
        let adjoint_error =
            product.inner(&probe).unwrap() - b.inner(&multiply(&a.t_transpose(), &probe)).unwrap();
        let tolerance = 100.0 * <T::Real as num_traits::Float>::epsilon().to_double();
        assert!(
            adjoint_error.modulus().to_double()
                <= tolerance * (product.norm() * probe.norm()).to_double()
        );
    });
}

/// The linear offset of `index` when the first of `axes` varies fastest.
fn compute_offset(
    index: &[usize],
    shape: &[usize],
    axes: impl DoubleEndedIterator<Item = usize>,
) -> usize {
    axes.rev().fold(0, |offset, axis| offset * shape[axis] + index[axis])
}

fn check_unfoldings<T: Scalar, const N: usize>() {
    check_shapes(N, &|[rows, columns, ..], tubes, seed| {
        let shape = make_shape(rows, columns, tubes);
        let a = Tensor::<T, N>::random(shape, seed);
        let stacked = a.mat_vec();
        for index in indices(shape) {
            assert_eq!(
                stacked[[index[0] + rows * compute_offset(&index, &shape, 2..N), index[1]]],
                a[index]
            );
        }
        assert_eq!(stacked.fold(shape).unwrap(), a);
        for mode in 0..N {
            let unfolded = a.unfold(mode).unwrap();
            for index in indices(shape) {
                let column = compute_offset(&index, &shape, (0..N).filter(|&axis| axis != mode));
                assert_eq!(unfolded[[index[mode], column]], a[index]);
            }
            assert_eq!(unfolded.fold_mode(mode, shape).unwrap(), a);
            let matrix = Tensor::random([3, shape[mode]], seed + 1);
            let product = a.mode_product(mode, &matrix).unwrap().unfold(mode).unwrap();
            assert_close(&product, &matrix.batched_product(&unfolded).unwrap());
        }
    });
}

#[test]
fn tiled_mode_product_matches_unfolded_product() {
    for shape in [[5, 7, 1100], [700, 9, 11], [2, 40, 400]] {
        let mut a = Tensor::<f64, 3>::random(shape, 0);
        let make_matrix = |mode: usize| Tensor::random([37, shape[mode]], 1);
        for mode in 0..3 {
            let product = a.mode_product(mode, &make_matrix(mode)).unwrap().unfold(mode).unwrap();
            assert_close(
                &product,
                &make_matrix(mode).batched_product(&a.unfold(mode).unwrap()).unwrap(),
            );
        }
        a[shape.map(|length| length - 1)] = 1e200;
        assert_error!(
            a.mode_product(1, &(make_matrix(1) * 1e200)),
            Error::Overflow { scalar: "f64", .. }
        );
    }
}

#[test]
fn three_channel_mode_product_matches_index_formula() {
    let image = Tensor::<Complex<f32>, 3>::random([270, 260, 3], 0);
    for rows in 1..4 {
        let matrix = Tensor::random([rows, 3], 1);
        let mix_channels =
            |[y, x, row]: [usize; 3]| (0..3).map(|c| matrix[[row, c]] * image[[y, x, c]]).sum();
        let expected = Tensor::from_fn([270, 260, rows], mix_channels);
        assert_close(&image.mode_product(2, &matrix).unwrap(), &expected);
    }
}

/// Checks the recursive definitions 3.2 and 3.3 of Bibi and Ghanem (2017), one tube axis at a time.
fn check_recursive_definitions<const N: usize>() {
    check_shapes(N, &|[rows, columns, ..], tubes, seed| {
        let a = Tensor::<f64, N>::random(make_shape(rows, columns, tubes), seed);
        let mut stacked = a.clone();
        let mut shifted = a.clone();
        for axis in 2..N {
            stacked = stacked.mat_vec_along(axis).unwrap();
            shifted =
                shifted.mat_vec_along(axis).unwrap().circular_shifts(tubes[axis - 2]).unwrap();
        }
        assert_eq!(stacked.mat_vec(), a.mat_vec());
        assert_eq!(shifted.mat_vec(), a.circulant().unwrap());
    });
}

pub fn compute_kronecker_product(a: &Matrix, b: &Matrix) -> Matrix {
    let [rows, columns] = b.shape();
    Tensor::from_fn([a.shape()[0] * rows, a.shape()[1] * columns], |[i, j]| {
        a[[i / rows, j / columns]] * b[[i % rows, j % columns]]
    })
}

/// The unitary DFT matrix with a positive exponent: the sign for which equation 8 holds.
fn build_dft_matrix(length: usize) -> Matrix {
    Tensor::from_fn([length, length], |[i, j]| {
        let angle = TAU * (i * j % length) as f64 / length as f64;
        Complex::from_polar((length as f64).sqrt().recip(), angle)
    })
}

/// Checks equation 8 of Bibi and Ghanem (2017), with the slices of a `Spectrum` and their omitted
/// conjugates.
fn check_block_diagonalization<T: Scalar, const N: usize>() {
    check_shapes(N, &|[rows, columns, ..], tubes, seed| {
        let a = Tensor::<T, N>::random(make_shape(rows, columns, tubes), seed);
        let slices = a.spectrum().unwrap().slices().cast::<Complex<f64>>();
        let mut axes: Vec<usize> = (2..N).filter(|&axis| a.shape()[axis] > 1).collect();
        let last_axis = axes.pop();
        let iter_slice_axes = || axes.iter().copied().rev().chain(last_axis);
        let transformed = Tensor::from_fn(a.shape(), |index| {
            let get_value = |index: &[usize]| {
                slices.get([
                    index[0],
                    index[1],
                    compute_offset(index, &a.shape(), iter_slice_axes()),
                ])
            };
            let mut negated_index = index;
            (2..N).for_each(|axis| {
                negated_index[axis] = (tubes[axis - 2] - index[axis]) % tubes[axis - 2]
            });
            get_value(&index).copied().unwrap_or_else(|| get_value(&negated_index).unwrap().conj())
        });
        let diagonal = transformed.mat_vec().block_diagonal(tubes.iter().product()).unwrap();
        let build_basis = |size| {
            let identity = Tensor::identity([size, size]).unwrap();
            tubes.iter().fold(identity, |inner, &length| {
                compute_kronecker_product(&build_dft_matrix(length), &inner)
            })
        };
        let rebuilt = build_basis(rows).batched_product(&diagonal).unwrap();
        let rebuilt = rebuilt.batched_product(&build_basis(columns).batched_adjoint()).unwrap();
        assert_close(&rebuilt.cast::<T>(), &a.circulant().unwrap());
    });
}

macro_rules! define_order_tests {
    ($($name:ident: $order:literal),+) => {$(
        #[test]
        fn $name() {
            for_each_scalar!(check_product_laws::<$order>);
            for_each_scalar!(check_unfoldings::<$order>);
            for_each_scalar!(check_block_diagonalization::<$order>);
            check_recursive_definitions::<$order>();
        }
    )+};
}
define_order_tests!(algebra_laws_hold_at_order_2: 2, algebra_laws_hold_at_order_3: 3, algebra_laws_hold_at_order_4: 4, algebra_laws_hold_at_order_5: 5, algebra_laws_hold_at_order_6: 6);

#[test]
fn spectrum_operations_match_tensor_operations() {
    fn check_scalar_type<T: Scalar>() {
        check_shapes(4, &|[rows, inner, columns, _], tubes, seed| {
            let a = Tensor::<T, 4>::random(make_shape(rows, inner, tubes), seed);
            let b = Tensor::<T, 4>::random(make_shape(inner, columns, tubes), seed + 1);
            let left = a.spectrum().unwrap();
            let right = b.spectrum().unwrap();
            let to_tensor = |spectrum: Spectrum<T, 4>| spectrum.to_tensor().unwrap();
            let two = T::Real::from_double(2.0);
            assert_close(&to_tensor(left.t_product(&right).unwrap()), &a.t_product(&b).unwrap());
            assert_close(&to_tensor(left.t_transpose()), &a.t_transpose());
            assert_close(
                &to_tensor(&left * two + &left - &left / two),
                &(&a * T::from_double(2.5)),
            );
            assert_close(&to_tensor(&left - (&left + &left)), &-&a);

            let weight = a.norm() * a.norm();
            let gram = left.t_transpose().t_product(&left).unwrap().plus_identity(weight).unwrap();
            let identity = Tensor::identity(gram.shape()).unwrap() * T::from_complex(weight.into());
            assert_close(
                &to_tensor(gram.clone()),
                &(a.t_transpose().t_product(&a).unwrap() + identity),
            );
            let rhs = gram.t_product(&right).unwrap();
            assert_close(&to_tensor(gram.t_solve(&rhs).unwrap()), &b);
            assert_close(&to_tensor(gram.t_solve_positive(&rhs).unwrap()), &b);
            assert_close(&to_tensor(gram.t_inverse().unwrap().t_product(&rhs).unwrap()), &b);
        });
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn large_product_of_views_matches_convolution_on_any_thread_count() {
    for [rows, inner, columns, height, width] in
        [[3, 20, 5, 50, 36], [4, 3, 2, 6, 37], [2, 5, 3, 5, 38], [7, 90, 85, 3, 5]]
    {
        let a = Tensor::<f64, 4>::random([inner, rows, height, width], 0);
        let a = a.permute([1, 0, 2, 3]).unwrap();
        let b = Tensor::random([inner, columns, height, width], 1);
        let [serial, parallel] = [1, 3].map(|thread_count| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
            pool.install(|| a.t_product(&b).unwrap())
        });
        assert_eq!(serial, parallel);
        for [i, j, y, x] in indices(serial.shape()).step_by(211) {
            let terms = indices([inner, height, width]).map(|[k, v, u]| {
                a[[i, k, v, u]] * b[[k, j, (y + height - v) % height, (x + width - u) % width]]
            });
            assert!((serial[[i, j, y, x]] - terms.sum::<f64>()).abs() < 1e-10);
        }
    }
}

#[test]
fn products_with_few_columns_match_convolution() {
    fn check_case<T: Scalar>([rows, inner, columns, depth]: [usize; 4]) {
        let a = Tensor::<T, 3>::random([rows, inner, depth], 0);
        let b = Tensor::<T, 3>::random([inner, columns, depth], 1);
        let expected = a.circulant().unwrap().batched_product(&b.mat_vec()).unwrap();
        assert_close(&a.t_product(&b).unwrap(), &expected.fold([rows, columns, depth]).unwrap());
    }
    check_case::<f64>([17, 90, 1, 50]);
    check_case::<f32>([16, 20, 2, 37]);
    check_case::<Complex<f32>>([19, 17, 2, 16]);
    // These are multiplied in panels of rows, of which the last is shorter.
    check_case::<f64>([43, 30, 5, 50]);
    check_case::<f32>([301, 9, 11, 21]);
    check_case::<Complex<f32>>([35, 40, 6, 25]);
}

#[test]
fn tucker_unfolding_matches_kronecker_formula() {
    let core = Tensor::<Complex<f64>, 4>::random([2, 3, 4, 2], 0);
    let factors: Vec<Matrix> = (0..4)
        .map(|mode| Tensor::random([10 - mode, core.shape()[mode]], 1 + mode as u64))
        .collect();
    let apply_factor =
        |tensor: Tensor<_, 4>, mode| tensor.mode_product(mode, &factors[mode]).unwrap();
    let tucker = (0..4).fold(core.clone(), apply_factor);
    for mode in 0..4 {
        let other_factors = (0..4)
            .rev()
            .filter(|&other_mode| other_mode != mode)
            .map(|other_mode| factors[other_mode].clone());
        let other_factors =
            other_factors.reduce(|outer, inner| compute_kronecker_product(&outer, &inner)).unwrap();
        let left = factors[mode].batched_product(&core.unfold(mode).unwrap()).unwrap();
        let expected = left.batched_product(&other_factors.permute([1, 0]).unwrap()).unwrap();
        assert_close(&tucker.unfold(mode).unwrap(), &expected);
    }
}

#[test]
fn products_accept_empty_and_singleton_axes() {
    for [rows, inner, columns, height, width] in indices([3; 5]) {
        let a = Tensor::<f64, 4>::random([rows, inner, height, width], 0);
        let b = Tensor::random([inner, columns, height, width], 1);
        let product = a.t_product(&b).unwrap();
        let expected = a.circulant().unwrap().batched_product(&b.mat_vec()).unwrap();
        assert_close(&product, &expected.fold([rows, columns, height, width]).unwrap());
        let spectrum = a.spectrum().unwrap().t_product(&b.spectrum().unwrap()).unwrap();
        assert_close(&spectrum.to_tensor().unwrap(), &product);
        assert_eq!(a.t_transpose().t_transpose(), a);
        let identity = Tensor::<f64, 4>::identity([rows, rows, height, width]).unwrap();
        assert_close(
            &identity.spectrum().unwrap().t_inverse().unwrap().to_tensor().unwrap(),
            &identity,
        );
        assert_close(&a.mode_product(1, &Tensor::identity([inner, inner]).unwrap()).unwrap(), &a);
    }
}

#[test]
fn products_and_block_matrices_reject_invalid_input() {
    let a = Tensor::<f64, 3>::random([2, 3, 4], 0);
    assert_error!(
        a.t_product(&a),
        Error::ShapeMismatch { other_name: "right", shape, other_shape, .. }
            if shape == &[2, 3, 4] && other_shape == &[2, 3, 4]
    );
    assert_error!(
        a.t_product(&Tensor::zeros([3, 1, 5])),
        Error::ShapeMismatch { other_name: "right", shape, other_shape, .. }
            if shape == &[2, 3, 4] && other_shape == &[3, 1, 5]
    );
    for non_finite in [f64::NAN, f64::INFINITY] {
        let mut b = Tensor::zeros([3, 1, 4]);
        b[[2, 0, 1]] = non_finite;
        assert_error!(
            a.t_product(&b),
            Error::NotFinite { what, value, index }
                if what == "the right operand" && *value == non_finite.to_string()
                    && index == &[2, 0, 1]
        );
        assert_error!(b.spectrum(), Error::NotFinite { index, .. } if index == &[2, 0, 1]);
    }
    assert_error!(
        (&a * 1e200).t_product(&(a.t_transpose() * 1e200)),
        Error::Overflow { shape, .. } if shape == &[2, 2, 4]
    );
    assert_error!(
        a.mode_product(2, &Tensor::zeros([4, 3])),
        Error::ShapeMismatch { other_name: "tensor", shape, other_shape, .. }
            if shape == &[4, 3] && other_shape == &[2, 3, 4]
    );
    assert_error!(
        a.mode_product(3, &Tensor::zeros([4, 3])),
        Error::InvalidParameter { name: "mode", value, .. } if value == "3"
    );
    assert_error!(
        a.mat_vec().fold([2, 4, 3]),
        Error::InvalidShape { name: "matrix", shape, .. } if shape == &[8, 3]
    );
    assert_error!(
        a.mat_vec_along(1),
        Error::InvalidParameter { name: "axis", value, .. } if value == "1"
    );
    assert_error!(
        a.circular_shifts(0),
        Error::InvalidShape { name: "tensor", shape, .. } if shape == &[2, 3, 4]
    );
    assert_error!(
        Tensor::<f64, 3>::identity([2, 3, 4]),
        Error::InvalidShape { name: "shape", shape, .. } if shape == &[2, 3, 4]
    );
    assert_error!(
        a.spectrum().unwrap().plus_identity(1.0),
        Error::InvalidShape { name: "tensor", shape, .. } if shape == &[2, 3, 4]
    );

    // Tubes of lengths 4 and 5 have the same slice count, so only the stored shape distinguishes
    // them.
    let constant = Tensor::from_fn([1, 1, 5], |_| 0.1).spectrum().unwrap();
    let shorter = Tensor::from_fn([1, 1, 4], |_| 0.1).spectrum().unwrap();
    assert_error!(
        constant.t_solve(&shorter),
        Error::ShapeMismatch { other_name: "rhs", shape, other_shape, .. }
            if shape == &[1, 1, 5] && other_shape == &[1, 1, 4]
    );
    assert_error!(
        constant.t_inverse(),
        Error::Singular { shape, slice_index, .. }
            if shape == &[1, 1, 5] && slice_index == &[1]
    );

    let long = Tensor::<f64, 3>::zeros([1, 1, 1 << 23]);
    assert_error!(long.circulant(), Error::TooLarge { .. });
}

#[test]
#[should_panic = "`self` has shape [1, 1, 5] and `other` has shape [1, 1, 4], but the shapes"]
fn spectrum_addition_panics_if_tube_shapes_differ() {
    let [left, right] =
        [5, 4].map(|tube_len| Tensor::<f64, 3>::zeros([1, 1, tube_len]).spectrum().unwrap());
    let _ = left + right;
}

#[test]
#[should_panic = "subtraction on tubes of shape [4]: the operands have different transforms"]
fn spectrum_subtraction_panics_if_transforms_differ() {
    let [left, right] = [0, 1].map(|seed| {
        let transform = Matrices::<f64>::new([Tensor::random([4, 4], seed)]).unwrap();
        Spectrum::new(&Tensor::zeros([1, 1, 4]), transform).unwrap()
    });
    let _ = &left - &right;
}
