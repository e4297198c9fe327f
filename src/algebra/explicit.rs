//! The explicit block matrices of Bibi and Ghanem (2017), definitions 2.1 to 3.3.

use rayon::prelude::*;

use crate::linalg::with_matrix_shape;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::CHUNK_LEN;
use crate::tensor::{Element, Matricization, Storage, Tensor, to_axis_array};
use crate::{Error, Result, Scalar};

/// The block matrices that define the t-product. Their blocks are the frontal slices, with the
/// first tube axis varying fastest.
///
/// They are intended for study and for tests, since the size of `circ` is quadratic in the tube
/// size.
///
/// ```
/// use tubal::prelude::*;
///
/// let (a, b) = (Tensor::<f64, 4>::random([2, 3, 4, 5], 0), Tensor::random([3, 1, 4, 5], 1));
/// let defined = a.circulant()?.batched_product(&b.mat_vec())?.fold([2, 1, 4, 5])?;
/// assert!((defined - a.t_product(&b)?).norm() < 1e-12);
/// # Ok::<(), tubal::Error>(())
/// ```
pub trait BlockMatrices<T: Scalar, const N: usize> {
    /// `MatVec`: the frontal slices stacked vertically.
    fn mat_vec(&self) -> Tensor<T, 2>;

    /// One step of `MatVec`: stacks the slices along the tube axis `axis`, which gets length 1.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis` is not in `2..N`.
    fn mat_vec_along(&self, axis: usize) -> Result<Tensor<T, N>>;

    /// `fold`: the tensor of `shape` whose [`mat_vec`](Self::mat_vec) is this matrix.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if this matrix does not have the shape of that `MatVec`, or
    /// [`Error::TooLarge`] if `shape` overflows the address space.
    fn fold<const M: usize>(&self, shape: [usize; M]) -> Result<Tensor<T, M>>;

    /// `CI`: partitions the rows into `blocks` blocks, and concatenates all their circular shifts
    /// horizontally.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let tube = Tensor::from_vec([1, 1, 3], vec![1.0, 2.0, 3.0])?;
    /// let shifts = tube.mat_vec().circular_shifts(3)?;
    /// assert_eq!(shifts.as_slice(), [1.0, 3.0, 2.0, 2.0, 1.0, 3.0, 3.0, 2.0, 1.0]);
    /// assert_eq!(shifts, tube.circulant()?);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if the row count is not a multiple of `blocks`, or
    /// [`Error::TooLarge`] if the result does not fit in memory.
    fn circular_shifts(&self, blocks: usize) -> Result<Tensor<T, N>>;

    /// `circ`: the block-circulant matrix that results from applying
    /// [`mat_vec_along`](Self::mat_vec_along) and [`circular_shifts`](Self::circular_shifts) to
    /// each tube axis in turn.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias = "bcirc")]
    fn circulant(&self) -> Result<Tensor<T, 2>>;

    /// `bdiag`: partitions the rows into `blocks` blocks, and returns their block-diagonal matrix.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let tube = Tensor::from_vec([1, 1, 2], vec![1.0, 2.0])?;
    /// assert_eq!(tube.mat_vec().block_diagonal(2)?.as_slice(), [1.0, 0.0, 0.0, 2.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if the row count is not a multiple of `blocks`, or
    /// [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias = "bdiag", alias = "blkdiag", alias = "block_diag")]
    fn block_diagonal(&self, blocks: usize) -> Result<Tensor<T, N>>;
}

impl<T: Scalar, const N: usize, S: Storage<T>> BlockMatrices<T, N> for Tensor<T, N, S> {
    fn mat_vec(&self) -> Tensor<T, 2> {
        const { assert!(N >= 2, "a frontal slice needs rows and columns") };
        Matricization::mat_vec(&self.shape()).unfold(self)
    }

    fn mat_vec_along(&self, axis: usize) -> Result<Tensor<T, N>> {
        const { assert!(N >= 2, "a frontal slice needs rows and columns") };
        let (axes, shape) = plan_axis_stacking(&self.shape(), axis)?;
        self.view().permuted(to_axis_array(&axes)).to_tensor().reshape(to_axis_array(&shape))
    }

    fn fold<const M: usize>(&self, shape: [usize; M]) -> Result<Tensor<T, M>> {
        const { assert!(N == 2, "only a matrix can be folded") };
        const { assert!(M >= 2, "a frontal slice needs rows and columns") };
        memory::count_elements::<T>(&shape)?;
        let matricization = Matricization::mat_vec(&shape);
        matricization.ensure_matrix_shape("matrix", &self.shape())?;
        Ok(matricization.fold(&self.to_contiguous()))
    }

    fn circular_shifts(&self, blocks: usize) -> Result<Tensor<T, N>> {
        BlockPattern::Circulant(&[blocks]).build_tensor(self)
    }

    fn circulant(&self) -> Result<Tensor<T, 2>> {
        BlockPattern::Circulant(&self.shape()[2..]).build_tensor(&self.mat_vec())
    }

    fn block_diagonal(&self, blocks: usize) -> Result<Tensor<T, N>> {
        BlockPattern::Diagonal(blocks).build_tensor(self)
    }
}

/// Returns the axis permutation, and the shape to reshape to, that stack the slices of a tensor of
/// `shape` along the tube axis `axis`.
pub(crate) fn plan_axis_stacking(shape: &[usize], axis: usize) -> Result<(Vec<usize>, Vec<usize>)> {
    ensure!(
        (2..shape.len()).contains(&axis),
        Error::invalid_parameter(
            "axis",
            axis,
            format_args!("must be a tube axis of shape {shape:?}")
        )
    );
    let mut axes = Vec::from_iter(0..shape.len());
    axes[..=axis].rotate_right(1);
    let mut stacked_shape = shape.to_vec();
    stacked_shape[0] *= shape[axis];
    stacked_shape[axis] = 1;
    Ok((axes, stacked_shape))
}

/// The placement of the row blocks of a source tensor in a square block matrix.
#[derive(Clone, Copy)]
pub(crate) enum BlockPattern<'a> {
    /// A multilevel circulant with these lengths, of which the first varies fastest.
    Circulant(&'a [usize]),
    /// A diagonal of this many blocks.
    Diagonal(usize),
}

impl BlockPattern<'_> {
    fn block_count(self) -> usize {
        match self {
            Self::Circulant(lengths) => lengths.iter().product(),
            Self::Diagonal(block_count) => block_count,
        }
    }

    /// Returns the index of the source block at `block_row` and `block_column`, or `None` for zeros.
    fn select_block(self, block_row: usize, block_column: usize) -> Option<usize> {
        let Self::Circulant(lengths) = self else {
            return (block_row == block_column).then_some(block_row);
        };
        // Subtract `block_column` from `block_row`, modulo the length of each level.
        let accumulate_level = |(block, stride): (usize, usize), &length: &usize| {
            let index =
                (block_row / stride % length + length - block_column / stride % length) % length;
            (block + index * stride, stride * length)
        };
        Some(lengths.iter().fold((0, 1), accumulate_level).0)
    }

    /// Returns the shape of the block matrix for a source of `shape`.
    pub(crate) fn compute_shape(self, shape: &[usize]) -> Result<Vec<usize>> {
        let blocks = self.block_count();
        ensure!(
            shape[0].is_multiple_of(blocks),
            Error::invalid_shape(
                "tensor",
                shape,
                format_args!("its row count must be a multiple of `blocks`, which is {blocks}")
            )
        );
        Ok(with_matrix_shape(shape.to_vec(), [shape[0], shape[1].saturating_mul(blocks)]))
    }

    /// Copies the blocks of the row-major `source`, which has `row_count` rows, to the zeroed `target`.
    pub(crate) fn copy_blocks<T: Element>(self, row_count: usize, source: &[T], target: &mut [T]) {
        if target.is_empty() {
            return;
        }
        let block_count = self.block_count();
        let block_len = source.len() / block_count;
        let row_len = source.len() / row_count;
        let bands = target.par_chunks_mut(source.len()).enumerate();
        bands.with_min_len(CHUNK_LEN / source.len()).erase_joins().for_each(|(block_row, band)| {
            for block_column in 0..block_count {
                let Some(block) = self.select_block(block_row, block_column) else { continue };
                let source_rows = source[block * block_len..].chunks_exact(row_len);
                for (target_row, values) in
                    band.chunks_exact_mut(block_count * row_len).zip(source_rows)
                {
                    target_row[block_column * row_len..][..row_len].copy_from_slice(values);
                }
            }
        });
    }

    fn build_tensor<T: Scalar, const N: usize>(
        self,
        source: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Tensor<T, N>> {
        const { assert!(N >= 2, "a block needs rows and columns") };
        let mut matrix = Tensor::try_zeros(to_axis_array(&self.compute_shape(&source.shape())?))?;
        self.copy_blocks(source.shape()[0], &source.to_contiguous(), matrix.as_mut_slice());
        Ok(matrix)
    }
}
