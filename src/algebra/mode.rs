//! The n-mode product: a matrix applied along one axis. `tensordot` contracts any axes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::linalg::{
    MULTIPLICATIONS_PER_TASK, Matrix, MatrixMut, Operands, compute_batched_product,
    ensure_no_overflow, multiply_in_parallel,
};
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::strided::permute_values;
use crate::tensor::{
    DynTensor, Storage, Tensor, TensorView, collect_tiles, compute_max_abs_part, to_axis_array,
};
use crate::{Error, Result, Scalar};

/// A product with fewer columns than this, such as an image's channels, leaves most SIMD lanes
/// unused.
const MIN_PRODUCT_WIDTH: usize = 8;

/// The target size of a tile of the result, which is checked for overflow while it is in cache.
const TILE_BYTES: usize = 1 << 17;

/// The width of a tile is a multiple of this number of columns.
const TILE_WIDTH_STEP: usize = 64;

/// A `[rows, columns]` matrix applied to each block of a tensor of shape `[blocks, columns, stride]`.
#[derive(Clone, Copy)]
struct ModeDimensions {
    rows: usize,
    columns: usize,
    /// The row-major stride of the multiplied axis.
    stride: usize,
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The tensor whose [`unfold(mode)`](Self::unfold) is `matrix` times this one's.
    ///
    /// With a matrix on every mode, the result is a Tucker tensor. Its unfolding on mode `k` is
    /// `U[k] · core.unfold(k) · (U[N-1] ⊗ … ⊗ U[k+1] ⊗ U[k-1] ⊗ … ⊗ U[0])ᵀ`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let picture = Tensor::from_fn([4, 4, 3], |[_, _, channel]| channel as f64);
    /// let grey = picture.mode_product(2, &Tensor::from_vec([1, 3], vec![0.25, 0.5, 0.25])?)?;
    /// assert_eq!((grey.shape(), grey[[0, 0, 0]]), ([4, 4, 1], 1.0));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `mode >= N`.
    /// - [`Error::ShapeMismatch`] if the column count of `matrix` is not the length of axis `mode`.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::Overflow`] if the result overflows.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias = "ttm", alias = "mode_dot")]
    pub fn mode_product(
        &self,
        mode: usize,
        matrix: &Tensor<T, 2, impl Storage<T>>,
    ) -> Result<Tensor<T, N>> {
        let source = self.to_contiguous();
        let weights = matrix.to_contiguous();
        Ok(compute_mode_product([(&self.shape(), &source), (&matrix.shape(), &weights)], mode)?
            .into_tensor())
    }
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Sums the products over each pair `(axis of self, axis of other)` in `axes`, without
    /// conjugation. The result has the other axes of `self`, then those of `other`, so its order `K`
    /// must be `N + M - 2 * axes.len()`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([2, 3, 4], 0);
    /// let gram: Tensor<f64, 2> = a.tensordot(&a, &[(0, 0), (2, 2)])?;
    /// assert!((gram[[1, 1]] - a.at(1, 1)?.norm().powi(2)).abs() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if an axis is out of bounds or repeated, or `K` is not the
    ///   order of the result.
    /// - [`Error::ShapeMismatch`] if the lengths of a pair of axes differ.
    /// - The errors of [`batched_product`](Self::batched_product).
    #[doc(alias = "contract", alias = "tensorprod")]
    pub fn tensordot<const M: usize, const K: usize>(
        &self,
        other: &Tensor<T, M, impl Storage<T>>,
        axes: &[(usize, usize)],
    ) -> Result<Tensor<T, K>> {
        let Contraction { permutations, matrix_shapes, shape } =
            Contraction::new([&self.shape(), &other.shape()], axes, K)?;
        let left = self.view().permuted(to_axis_array(&permutations[0]));
        let right = other.view().permuted(to_axis_array(&permutations[1]));
        let left = (&matrix_shapes[0][..], &*left.to_contiguous());
        let right = (&matrix_shapes[1][..], &*right.to_contiguous());
        Ok(DynTensor { shape, ..compute_batched_product([left, right])? }.into_tensor())
    }
}

/// The matrix product that computes a [`Tensor::tensordot`].
struct Contraction {
    /// For each operand, the order of its axes in which it is a row-major matrix.
    permutations: [Vec<usize>; 2],
    matrix_shapes: [[usize; 2]; 2],
    shape: Vec<usize>,
}

impl Contraction {
    fn new([left, right]: [&[usize]; 2], axes: &[(usize, usize)], order: usize) -> Result<Self> {
        let (left_summed, right_summed): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let [left_free, right_free] =
            [(left, &left_summed), (right, &right_summed)].map(|(shape, summed)| {
                Vec::from_iter((0..shape.len()).filter(|axis| !summed.contains(axis)))
            });
        let is_valid = left_free.len() + axes.len() == left.len()
            && right_free.len() + axes.len() == right.len()
            && left_free.len() + right_free.len() == order;
        ensure!(
            is_valid,
            Error::invalid_parameter(
                "axes",
                axes,
                format_args!(
                    "must pair distinct axes of shapes {left:?} and {right:?}, and leave {order}"
                )
            )
        );
        let summed_shape = permute_values(left, &left_summed);
        ensure!(
            summed_shape == permute_values(right, &right_summed),
            Error::shape_mismatch(
                ("self", left),
                ("other", right),
                format_args!("the axes of each pair in {axes:?} must have equal lengths")
            )
        );
        let free_shapes = [permute_values(left, &left_free), permute_values(right, &right_free)];
        let [rows, inner, columns] =
            [&free_shapes[0], &summed_shape, &free_shapes[1]].map(|shape| shape.iter().product());
        Ok(Self {
            permutations: [[left_free, left_summed].concat(), [right_summed, right_free].concat()],
            matrix_shapes: [[rows, inner], [inner, columns]],
            shape: free_shapes.concat(),
        })
    }
}

/// [`Tensor::mode_product`] on run-time shapes. `operands` are the tensor and the matrix.
pub(crate) fn compute_mode_product<T: Scalar>(
    operands: Operands<T>,
    mode: usize,
) -> Result<DynTensor<T>> {
    let [(source_shape, source), (matrix_shape, matrix)] = operands;
    ensure!(
        mode < source_shape.len(),
        Error::invalid_parameter(
            "mode",
            mode,
            format_args!("must be an axis of shape {source_shape:?}")
        )
    );
    ensure!(
        matrix_shape[1] == source_shape[mode],
        Error::shape_mismatch(
            ("matrix", matrix_shape),
            ("tensor", source_shape),
            format_args!("the column count of `matrix` must be the length of axis {mode}")
        )
    );
    let mut shape = source_shape.to_vec();
    shape[mode] = matrix_shape[0];
    let (values, is_finite) = if source.is_empty() || memory::ensure_array_fits::<T>(&shape)? == 0 {
        (memory::zeroed(&shape)?, false)
    } else {
        let stride = shape[mode + 1..].iter().product();
        let dimensions = ModeDimensions { rows: matrix_shape[0], columns: matrix_shape[1], stride };
        let last_len = shape[shape.len() - 1];
        precompiled!(T: Scalar, multiply_in_best_layout(source: &[T], matrix: &[T], dimensions: ModeDimensions, last_len: usize) -> Result<(Vec<T>, bool)>)?
    };
    if !is_finite {
        ensure_no_overflow(&values, &shape, operands)?;
    }
    Ok(DynTensor { shape, values })
}

/// [`multiply_along_axis`]. If the products would be narrow, it swaps the multiplied axis with the
/// last one, of length `last_len`, to get one large matrix product instead.
fn multiply_in_best_layout<T: Scalar>(
    source: &[T],
    weights: &[T],
    dimensions: ModeDimensions,
    last_len: usize,
) -> Result<(Vec<T>, bool)> {
    let ModeDimensions { rows, columns, stride } = dimensions;
    if !(2..MIN_PRODUCT_WIDTH).contains(&stride) || rows < MIN_PRODUCT_WIDTH {
        return multiply_along_axis(source, weights, dimensions);
    }
    let block_count = source.len() / (columns * stride);
    let swap_axes = |values: &[T], [first_len, second_len]: [usize; 2]| {
        let shape = [block_count, first_len, stride / last_len, second_len];
        TensorView::from_row_major(shape, values).permuted([0, 3, 2, 1]).to_tensor().into_vec()
    };
    let dimensions = ModeDimensions { stride: 1, ..dimensions };
    let (product, is_finite) =
        multiply_along_axis(&swap_axes(source, [columns, last_len]), weights, dimensions)?;
    Ok((swap_axes(&product, [last_len, rows]), is_finite))
}

/// Multiplies each block of `source` by the matrix `weights`. Also returns true if the result is
/// finite.
fn multiply_along_axis<T: Scalar>(
    source: &[T],
    weights: &[T],
    dimensions: ModeDimensions,
) -> Result<(Vec<T>, bool)> {
    let ModeDimensions { rows, columns, stride } = dimensions;
    let matrix = Matrix::new(weights, [rows, columns]);
    let is_finite = AtomicBool::new(true);
    // The number of vectors that the matrix multiplies in a tile. With fewer, packing the matrix
    // would dominate the run time.
    let tile_width = ((TILE_BYTES / size_of::<T>()).min(2 * MULTIPLICATIONS_PER_TASK / columns)
        / rows
        / TILE_WIDTH_STEP)
        .max(2)
        * TILE_WIDTH_STEP;
    let shape = [source.len() / (columns * stride), rows, stride];
    let product = collect_tiles(
        shape,
        (tile_width / stride).max(1),
        tile_width,
        |first_block, column_range, tile: &mut [T]| {
            let source = &source[first_block * columns * stride + column_range.start..];
            let vector_count = tile.len() / rows;
            match dimensions {
                ModeDimensions { rows: 1, columns: 3, stride: 1 } => {
                    mix_channels::<T, 1>(tile, source, weights)
                }
                ModeDimensions { rows: 3, columns: 3, stride: 1 } => {
                    mix_channels::<T, 3>(tile, source, weights)
                }
                ModeDimensions { stride: 1, .. } => {
                    let source = Matrix::new(source, [vector_count, columns]);
                    multiply_in_parallel(
                        MatrixMut::new(tile, [vector_count, rows]),
                        source,
                        matrix.transpose(),
                    );
                }
                _ => {
                    for (tile, source) in tile
                        .chunks_mut(rows * column_range.len())
                        .zip(source.chunks(columns * stride))
                    {
                        let source =
                            Matrix::from_strided(source, [columns, column_range.len()], stride);
                        multiply_in_parallel(
                            MatrixMut::new(tile, [rows, column_range.len()]),
                            matrix,
                            source,
                        );
                    }
                }
            }
            is_finite.fetch_and(compute_max_abs_part(tile).is_finite(), Relaxed);
        },
    )?;
    Ok((product, is_finite.into_inner()))
}

/// Multiplies each three-channel pixel by a `[ROWS, 3]` matrix, without the packing step of a
/// general matrix product.
fn mix_channels<T: Scalar, const ROWS: usize>(target: &mut [T], source: &[T], matrix: &[T]) {
    let weights: [[T; 3]; ROWS] = std::array::from_fn(|row| matrix.as_chunks().0[row]);
    let target = target.as_chunks_mut::<ROWS>().0;
    let source = source.as_chunks::<3>().0;
    auto_vectorize(
        #[inline(always)]
        move || {
            for (mixed, &[red, green, blue]) in target.iter_mut().zip(source) {
                for (value, row) in mixed.iter_mut().zip(weights) {
                    *value = row[0] * red + row[1] * green + row[2] * blue;
                }
            }
        },
    );
}
