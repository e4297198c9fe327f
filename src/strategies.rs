//! Proptest strategies for shapes and tensors, to test your own code with (feature `proptest`).
//!
//! ```
//! use proptest::prelude::*;
//! use tubal::prelude::*;
//! use tubal::strategies::{shapes, tensors};
//!
//! proptest!(|(a in tensors::<f64, 4>(shapes(1..5, 24)))| {
//!     prop_assert_eq!(a.t_transpose().t_transpose(), a);
//! });
//! ```

use std::ops::Range;

use proptest::prelude::*;

use crate::Scalar;
use crate::linalg::with_matrix_shape;
use crate::tensor::Tensor;

/// `count` axis lengths (unit, even, odd and prime) whose product is at most `size`, or 1.
pub fn lengths(count: usize, size: usize) -> BoxedStrategy<Vec<usize>> {
    let length = proptest::sample::select(&[1, 2, 2, 3, 3, 4, 5, 6, 7, 9, 13, 16, 34, 37, 45][..]);
    let limit_product = move |mut lengths: Vec<usize>| {
        let mut remaining_size = size.max(1);
        for length in &mut lengths {
            *length = if *length <= remaining_size { *length } else { remaining_size.min(2) };
            remaining_size /= *length;
        }
        lengths
    };
    proptest::collection::vec(length, count).prop_map(limit_product).prop_shuffle().boxed()
}

/// Shapes `[rows, columns, tubes...]`, with rows and columns from `sides` and tubes of [`lengths`].
pub fn shapes<const N: usize>(sides: Range<usize>, tube_size: usize) -> BoxedStrategy<[usize; N]> {
    const { assert!(N >= 2, "a tube needs a row and a column") };
    let make_shape = |(matrix_shape, tubes): ([usize; 2], Vec<usize>)| {
        std::array::from_fn(|axis| if axis < 2 { matrix_shape[axis] } else { tubes[axis - 2] })
    };
    ([sides.clone(), sides], lengths(N - 2, tube_size)).prop_map(make_shape).boxed()
}

/// Tensors of standard normal values. A failing case shrinks in shape.
pub fn tensors<T: Scalar, const N: usize>(
    shapes: impl Strategy<Value = [usize; N]> + 'static,
) -> BoxedStrategy<Tensor<T, N>> {
    (shapes, any::<u64>().no_shrink()).prop_map(|(shape, seed)| Tensor::random(shape, seed)).boxed()
}

/// Tensors with their tubal rank under the DFT, which is anything from 0 to full.
#[expect(clippy::missing_panics_doc, reason = "the shapes of the factors match by construction")]
pub fn ranked_tensors<T: Scalar, const N: usize>(
    shapes: impl Strategy<Value = [usize; N]> + 'static,
) -> BoxedStrategy<(Tensor<T, N>, usize)> {
    let make_tensor =
        |(shape, rank_selector, seeds): ([usize; N], proptest::sample::Index, [u64; 2])| {
            let rank = if shape.contains(&0) {
                0
            } else {
                rank_selector.index(shape[0].min(shape[1]) + 1)
            };
            let left = Tensor::<T, N>::random(with_matrix_shape(shape, [shape[0], rank]), seeds[0]);
            let right = Tensor::random(with_matrix_shape(shape, [rank, shape[1]]), seeds[1]);
            (left.t_product(&right).expect("the factors fit each other"), rank)
        };
    (shapes, any::<proptest::sample::Index>(), any::<[u64; 2]>().no_shrink())
        .prop_map(make_tensor)
        .boxed()
}
