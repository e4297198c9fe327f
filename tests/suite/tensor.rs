//! Tests of the tensor core against index formulas.

use proptest::prelude::*;
use tubal::Error;
use tubal::prelude::*;
use tubal::tensor::indices;

use crate::support::*;

fn make_shape_strategy() -> impl Strategy<Value = [usize; 4]> {
    proptest::array::uniform4(0..6usize)
}

fn assert_permutation_matches(shape: [usize; 4], axes: [usize; 4]) {
    let a = Tensor::from_fn(shape, |index| index.map(|coordinate| coordinate as u32));
    let expected = Tensor::from_fn(axes.map(|axis| shape[axis]), |index| {
        let mut source = [0; 4];
        (0..4).for_each(|axis| source[axes[axis]] = index[axis] as u32);
        source
    });
    let view = a.permute(axes).unwrap();
    assert!(view.iter().eq(expected.iter()));
    assert!(view.to_tensor().as_slice() == expected.as_slice(), "{shape:?} by {axes:?}");
}

#[test]
fn permute_matches_index_formula() {
    let iter_permutations =
        || indices([4; 4]).filter(|axes| (0..4).all(|axis| axes.contains(&axis)));
    check_property(20, make_shape_strategy(), &|shape| {
        iter_permutations().for_each(|axes| assert_permutation_matches(shape, axes))
    });
    // Large enough for the blocked and the parallel paths.
    for shape in [[3, 70, 37, 19], [1, 411, 1, 353], [9, 70, 67, 3]] {
        iter_permutations().for_each(|axes| assert_permutation_matches(shape, axes));
    }
}

#[test]
fn operations_on_large_views_match_owned_copies() {
    let a = Tensor::<f64, 3>::random([23, 70, 101], 0).map(|value| (8.0 * value).round());
    let b = Tensor::<f64, 3>::random([25, 72, 103], 1);
    let make_slices = |axes: &[usize]| {
        let left = axes.iter().fold(a.view(), |view, &axis| view.slice(axis, 2..).unwrap());
        let right =
            (0..3).fold(b.view(), |view, axis| view.slice(axis, ..left.shape()[axis]).unwrap());
        [left, right]
    };
    let broadcast = a.at(1, 4).unwrap().broadcast(a.shape()).unwrap();
    let permuted = broadcast.permute([1, 2, 0]).unwrap();
    let pairs = [
        make_slices(&[0]),
        make_slices(&[1]),
        make_slices(&[2]),
        make_slices(&[1, 2]),
        [broadcast, a.view()],
        [permuted; 2],
    ];
    for [left, right] in pairs {
        let tabulate = |value: &dyn Fn([usize; 3]) -> f64| Tensor::from_fn(left.shape(), value);
        let mut copy = tabulate(&|index| left[index]);
        let difference = tabulate(&|index| left[index] - right[index]);
        assert!(left.to_tensor().as_slice() == copy.as_slice());
        assert!((-&left).as_slice() == tabulate(&|index| -left[index]).as_slice());
        assert!((left - right).as_slice() == difference.as_slice());
        let sums = [left.sum(), left.norm_l1(), left.norm_max()];
        assert_eq!(sums, [copy.sum(), copy.norm_l1(), copy.norm_max()]);
        assert!((left.norm() / copy.norm() - 1.0).abs() < 1e-13);
        for axis in 0..3 {
            let concatenated = Tensor::concatenate(axis, &[left, right]).unwrap();
            assert!(concatenated.slice(axis, ..left.shape()[axis]).unwrap().iter().eq(left.iter()));
            assert!(
                concatenated.slice(axis, left.shape()[axis]..).unwrap().iter().eq(right.iter())
            );
        }
        copy -= &right;
        assert!(copy.as_slice() == difference.as_slice());
    }
}

#[test]
fn slice_assign_and_concatenate_round_trip() {
    check_property(200, (make_shape_strategy(), 0..4usize, 0..6usize), &|(shape, axis, split)| {
        let a = Tensor::<f64, 4>::random(shape, 0);
        let split = split.min(shape[axis]);
        let head = a.slice(axis, ..split).unwrap();
        let tail = a.slice(axis, split..).unwrap();
        let shifted = Tensor::from_fn(tail.shape(), |mut index| {
            index[axis] += split;
            a[index]
        });
        assert_eq!(tail, shifted);
        assert_eq!(Tensor::concatenate(axis, &[head, tail]).unwrap(), a);

        let mut actual = a.clone();
        actual.slice_mut(axis, split..).unwrap().assign(&-&tail).unwrap();
        let get_expected =
            |index: [usize; 4]| if index[axis] < split { a[index] } else { -a[index] };
        assert_eq!(actual, Tensor::from_fn(shape, get_expected));
    });
}

#[test]
fn operators_and_reductions_match_elementwise_formulas() {
    fn check_scalar_type<T: Scalar>() {
        for shape in [[0, 3], [5, 7], [401, 333]] {
            let a = Tensor::<T, 2>::random(shape, 0);
            let b = Tensor::random(shape, 1);
            let three = T::from_double(3.0);
            let expected =
                Tensor::from_fn(shape, |index| -(a[index] * three - b[index]) / three + a[index]);
            assert_eq!(-(&a * three - &b) / three + &a, expected);
            let real = T::Real::from_double(3.0);
            let mut scaled = &a * T::Real::from_double(3.0);
            assert_eq!(scaled, a.map(|value| value.scaled(real)));
            scaled /= real;
            assert_close(&scaled, &a);
            assert_eq!(&a - b.clone(), Tensor::from_fn(shape, |index| a[index] - b[index]));
            assert_eq!(&a + &b, Tensor::from_fn(shape, |index| a[index] + b[index]));

            let x = a.cast::<Complex<f64>>();
            let y = b.cast::<Complex<f64>>();
            let iter_moduli = || x.iter().map(Complex::norm);
            let assert_near = |actual: Complex<T::Real>, expected: Complex<f64>| {
                let actual = Complex::new(actual.re.to_double(), actual.im.to_double());
                assert!(
                    (actual - expected).norm() <= 1e-6 * expected.norm(),
                    "{actual} for {expected}"
                );
            };
            assert_near(
                a.norm().into(),
                iter_moduli().map(|value| value * value).sum::<f64>().sqrt().into(),
            );
            assert_near(a.norm_l1().into(), iter_moduli().sum::<f64>().into());
            assert_near(a.norm_max().into(), iter_moduli().fold(0.0, f64::max).into());
            assert_near(a.sum().to_complex(), x.iter().sum());
            let inner = x.iter().zip(y.iter()).map(|(x, y)| x.conj() * y).sum();
            assert_near(a.inner(&b).unwrap().to_complex(), inner);
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn sums_are_bitwise_independent_of_alignment() {
    let values = Tensor::<f64, 1>::random([999], 0);
    for offset in 1..9 {
        let offset_values = [&vec![0.0; offset], values.as_slice()].concat();
        let offset_values = TensorView::from_slice([999], &offset_values[offset..]).unwrap();
        assert_eq!([offset_values.sum(), offset_values.norm()], [values.sum(), values.norm()]);
    }
}

#[test]
fn norms_neither_overflow_nor_underflow() {
    for scale in [1e200, 1e-200] {
        let a = Tensor::from_fn([2, 2], |_| Complex::new(3.0 * scale, -4.0 * scale));
        for (actual, expected) in [(a.norm(), 10.0), (a.norm_l1(), 20.0), (a.norm_max(), 5.0)] {
            assert!(f64::abs(actual / scale - expected) < 1e-14, "{actual:e}");
        }
    }
    let with_nan = Tensor::from_vec([3], vec![1.0, f64::NAN, 2.0]).unwrap();
    assert!(with_nan.norm().is_nan() && with_nan.norm_max().is_nan());
}

#[test]
fn display_elides_long_axes() {
    let text = Tensor::from_fn([1, 100], |[_, j]| j).to_string();
    assert_eq!(text, "1×100 tensor\n   0   1   2   3   …  96  97  98  99");
    let text = Tensor::from_fn([1, 1, 2, 1], |[_, _, k, _]| k).to_string();
    assert_eq!(text, "1×1×2×1 tensor\n[:, :, 0, 0]\n  0\n[:, :, 1, 0]\n  1");
    assert!(Tensor::<f32, 3>::zeros([100; 3]).to_string().lines().count() < 100);
    assert_eq!(Tensor::<f32, 2>::zeros([0, 3]).to_string(), "0×3 tensor");
}

#[test]
fn sparse_tensor_stores_only_non_zeros() {
    check_property(50, (make_shape_strategy(), any::<u64>()), &|(shape, seed)| {
        let dense = Tensor::<f64, 4>::random(shape, seed).map(|value| value.max(0.0));
        let sparse = SparseTensor::from_dense(&dense);
        assert_eq!(sparse.non_zeros(), dense.iter().filter(|&value| value != 0.0).count());
        assert_eq!(sparse.to_dense().unwrap(), dense);
    });
    let entries = [([0, 1], 1.0), ([1, 1], 2.0), ([1, 0], 5.0), ([1, 1], -2.0), ([0, 1], 3.0)];
    let sparse = SparseTensor::from_entries([2, 2], entries).unwrap();
    assert!(sparse.iter().eq([([1, 0], 5.0), ([0, 1], 4.0)]));
}

#[test]
fn tensor_operations_reject_invalid_shapes_and_indices() {
    let a = Tensor::<f64, 2>::zeros([2, 3]);
    let other = Tensor::<f64, 2>::zeros([3, 2]);
    assert_error!(
        a.slice(1, 2..5),
        Error::InvalidParameter { name: "range", value, .. } if value == "2..5"
    );
    assert_error!(a.at(2, 0), Error::InvalidParameter { name: "axis", value, .. } if value == "2");
    assert_error!(a.at(1, 3), Error::InvalidParameter { name: "index", value, .. } if value == "3");
    assert_error!(a.tube(2, 0), Error::InvalidParameter { name: "row", value, .. } if value == "2");
    assert_error!(
        a.tube(0, 3),
        Error::InvalidParameter { name: "column", value, .. } if value == "3"
    );
    assert_error!(a.unfold(2), Error::InvalidParameter { name: "mode", value, .. } if value == "2");
    assert_error!(
        a.fold_mode(2, [2, 3]),
        Error::InvalidParameter { name: "mode", value, .. } if value == "2"
    );
    assert_error!(
        a.fold_mode(1, [2, 3]),
        Error::InvalidShape { name: "self", shape, requirement }
            if shape == &[2, 3] && requirement.contains("[3, 2]")
    );
    assert_error!(
        a.view().broadcast([4, 3]),
        Error::ShapeMismatch { name: "self", shape, other_shape, .. }
            if shape == &[2, 3] && other_shape == &[4, 3]
    );
    assert_error!(
        Tensor::from_vec([2, 2], vec![1.0]),
        Error::InvalidShape { name: "values", shape, .. } if shape == &[1]
    );
    assert_error!(
        a.permute([1, 1]),
        Error::InvalidParameter { name: "axes", value, .. } if value == "[1, 1]"
    );
    assert_error!(
        a.inner(&other),
        Error::ShapeMismatch { name: "self", shape, other_shape, .. }
            if shape == &[2, 3] && other_shape == &[3, 2]
    );
    assert_error!(
        a.clone().reshape([7]),
        Error::InvalidParameter { name: "shape", value, .. } if value == "[7]"
    );
    assert_error!(
        Tensor::concatenate(0, &[a, other]),
        Error::ShapeMismatch { name: "parts", shape, other_shape, .. }
            if shape == &[3, 2] && other_shape == &[2, 3]
    );
    assert_error!(Tensor::<f64, 2>::try_zeros([usize::MAX; 2]), Error::TooLarge { .. });
    assert_error!(
        SparseTensor::from_entries([2], [([2], 1.0)]),
        Error::InvalidData { name: "entries", reason } if reason.contains("index [2]")
    );
}
