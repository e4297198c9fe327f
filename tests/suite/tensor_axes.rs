//! Tests of operations along an axis, reshaped views and mixed operands, against index formulas.

use proptest::prelude::*;
use tubal::Error;
use tubal::prelude::*;
use tubal::tensor::indices;

use crate::support::*;

fn replace_coordinate<const N: usize>(
    mut index: [usize; N],
    axis: usize,
    value: usize,
) -> [usize; N] {
    index[axis] = value;
    index
}

fn assert_reductions_match(shape: [usize; 3], axis: usize) {
    let complex = Tensor::<Complex<f64>, 3>::random(shape, 0);
    let real = Tensor::<f32, 3>::random(shape, 1);
    let reduced_shape = replace_coordinate(shape, axis, 1);
    let iter_lane = |index| (0..shape[axis]).map(move |i| replace_coordinate(index, axis, i));
    let sums = Tensor::from_fn(reduced_shape, |index| iter_lane(index).map(|i| complex[i]).sum());
    assert_close(&complex.sum_axis(axis).unwrap(), &sums);
    if shape[axis] == 0 {
        assert_error!(real.mean_axis(axis), Error::InvalidShape { .. });
        assert_error!(real.max_axis(axis), Error::InvalidShape { .. });
        return;
    }
    assert_close(&complex.mean_axis(axis).unwrap(), &(sums / shape[axis] as f64));
    let reduce_lanes = |combine: fn(f32, f32) -> f32| {
        Tensor::from_fn(reduced_shape, |index| {
            iter_lane(index).map(|i| real[i]).reduce(combine).unwrap()
        })
    };
    assert_eq!(real.min_axis(axis).unwrap(), reduce_lanes(f32::min));
    assert_eq!(real.max_axis(axis).unwrap(), reduce_lanes(f32::max));
}

#[test]
fn partial_sums_do_not_overflow() {
    let values = vec![1e308, 1e308, 1e308, 5e-324, 5e-324, 5e-324, 1e308, 1e308, -1e308];
    let tensor = Tensor::from_vec([3, 3], values).unwrap();
    let means = tensor.mean_axis(1).unwrap();
    assert_eq!(means.as_slice()[..2], [1e308, 5e-324]);
    assert_eq!(tensor.sum_axis(1).unwrap().as_slice(), [f64::INFINITY, 1.5e-323, 1e308]);
}

#[test]
fn reductions_match_index_formulas() {
    check_property(60, ([0..6usize, 0..40, 0..6], 0..3usize), &|(shape, axis)| {
        assert_reductions_match(shape, axis)
    });
    // Several tiles of blocks, and several tiles of columns.
    (0..3).for_each(|axis| assert_reductions_match([9, 5, 2100], axis));
    let with_nan = Tensor::from_vec([3], vec![1.0, f64::NAN, 2.0]).unwrap();
    assert!(with_nan.min_axis(0).unwrap()[[0]].is_nan());
    assert!(with_nan.max_axis(0).unwrap()[[0]].is_nan());
}

#[test]
fn rearrangements_match_index_formulas() {
    let strategy = ([0..5usize, 0..5, 0..5], 0..3usize, -9..9isize, 1..4usize);
    check_property(80, strategy, &|(shape, axis, shift, step)| {
        let source =
            Tensor::from_fn([shape[2], shape[1], shape[0]], |[i, j, k]| 1 + 25 * i + 5 * j + k);
        let a = source.permute([2, 1, 0]).unwrap();
        let length = shape[axis];
        let gather = |new_len, to_source: &dyn Fn(usize) -> usize| {
            Tensor::from_fn(replace_coordinate(shape, axis, new_len), |index| {
                a.get(replace_coordinate(index, axis, to_source(index[axis]))).map_or(0, |&x| x)
            })
        };
        assert_eq!(a.flip(axis).unwrap(), gather(length, &|i| length - 1 - i));
        let unroll = |i| (i as isize - shift).rem_euclid(length as isize) as usize;
        assert_eq!(a.roll(axis, shift).unwrap(), gather(length, &unroll));
        let padded = gather(length + step + 2, &|i| i.wrapping_sub(step));
        assert_eq!(a.pad(axis, [step, 2], 0).unwrap(), padded);
        assert_eq!(a.step_by(axis, step).unwrap(), gather(length.div_ceil(step), &|i| i * step));
        let selection = Vec::from_iter((0..2 * length).map(|i| i * step % length));
        assert_eq!(a.select(axis, &selection).unwrap(), gather(2 * length, &|i| selection[i]));
        assert_error!(a.select(axis, &[length]), Error::InvalidParameter { name: "indices", .. });
        let planes = a.axis_iter(axis).unwrap().map(|plane| plane.squeeze::<2>(axis).unwrap());
        let stacked = Tensor::<_, 3>::stack(axis, &Vec::from_iter(planes));
        assert_eq!(stacked.ok(), (length > 0).then(|| a.to_tensor()));
    });
}

#[test]
fn reshaped_view_keeps_row_major_order_or_returns_error() {
    let a = Tensor::from_fn([4, 6, 2], |[i, j, k]| 12 * i + 2 * j + k);
    let axes = Just(vec![0, 1, 2]).prop_shuffle();
    check_property(12, (axes, 1..3usize), &|(axes, step)| {
        let view = a.step_by(1, step).unwrap().permute(axes.try_into().unwrap()).unwrap();
        let element_count = view.len();
        for [i, j] in indices([49, 49]).filter(|[i, j]| element_count.is_multiple_of(i * j)) {
            match view.reshape([i, j, element_count / (i * j)]) {
                Ok(reshaped) => assert!(reshaped.iter().eq(view.iter())),
                Err(error) => std::assert_matches!(error, Error::InvalidShape { .. }),
            }
        }
    });
    assert_eq!(a.view().reshape([3, 16]).unwrap()[[2, 1]], 33);
    assert_eq!(a.slice(1, ..4).unwrap().reshape([2, 2, 8]).unwrap()[[1, 0, 7]], 31);
    assert_error!(a.slice(1, ..4).unwrap().reshape([32]), Error::InvalidShape { .. });
    assert_error!(a.view().squeeze::<2>(1), Error::InvalidParameter { name: "axis", .. });
}

#[test]
fn operators_accept_scalars_views_and_owned_operands() {
    let a = Tensor::<f32, 2>::random([3, 3], 0);
    let transposed = a.permute([1, 0]).unwrap();
    assert_eq!(1.0 - 2.0 * &a, a.map(|value| 1.0 - 2.0 * value));
    assert_eq!(transposed / 2.0 + 1.0, transposed.map(|value| value / 2.0 + 1.0));
    let difference = a.zip(&transposed, |left, right| left - right).unwrap();
    assert_eq!(a.view() - transposed, difference);
    assert_eq!(&a - transposed, difference);
    let mut sum = a.clone();
    sum += -transposed;
    assert_eq!(sum, difference);
    assert_eq!(
        Complex::<f32>::I * a.cast::<Complex<f32>>(),
        a.map(|value| Complex::new(0.0, value))
    );
    assert_eq!(a.map(|value| value > 0.0).cast::<f32>(), a.map(|value| f32::from(value > 0.0)));
}

#[cfg(feature = "approx")]
#[test]
fn approximate_comparison_checks_shape_and_each_element() {
    use tubal::approx::{
        assert_abs_diff_eq, assert_abs_diff_ne, assert_relative_eq, assert_relative_ne,
    };
    let a = Tensor::<Complex<f64>, 2>::random([2, 3], 0);
    assert_abs_diff_eq!(a.view(), &a + 1e-7, epsilon = 1e-6);
    assert_abs_diff_ne!(a, &a + 1e-5, epsilon = 1e-6);
    assert_relative_eq!(a, &a * (1.0 + 1e-7), max_relative = 1e-6);
    assert_relative_ne!(a, a.clone().reshape([3, 2]).unwrap());
}
