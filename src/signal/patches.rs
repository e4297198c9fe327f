//! Patch extraction from a tensor of any order, and averaging of overlapping patches.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::tiles::{Stencil, Tile, Tiling, WeightedSums, compute_patch_starts};
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::{CHUNK_LEN, compute_row_major_strides};
use crate::tensor::{Storage, Tensor, TensorView};
use crate::{Error, Real, Result};

/// The maximum number of patches in one call to the callback of [`Patches::average`].
const BATCH_SIZE: usize = 256;

/// Overlapping rectangular patches of one size. As a matrix column, a patch is flattened row-major.
///
/// ```
/// use tubal::prelude::*;
///
/// let image = Tensor::<f32, 2>::random([40, 50], 0);
/// let patches = Patches::new([8, 8]).stride([3, 3]);
/// assert_eq!(patches.sample(&image, 100, 0)?.shape(), [64, 100]);
///
/// let halved = patches.average(&image, |batch| Ok(&batch * 0.5))?;
/// assert!((halved * 2.0 - image).norm_max() < 1e-5);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Patches<const N: usize> {
    size: [usize; N],
    stride: [usize; N],
}

/// A callback that maps a matrix of patches, one per column, to a matrix of the same shape.
type BatchMapper<'a, T> = &'a (dyn Fn(TensorView<'_, T, 2>) -> Result<Tensor<T, 2>> + Sync);

impl<const N: usize> Patches<N> {
    /// Creates patches of `size` with a stride of 1.
    pub fn new(size: [usize; N]) -> Self {
        const { assert!(N >= 1, "a patch requires N >= 1 axes") };
        Self { size, stride: [1; N] }
    }

    /// Sets the step between patches, from 1 to their size. The last patch along each axis is
    /// aligned with the edge, whatever the stride.
    pub fn stride(self, stride: [usize; N]) -> Self {
        Self { stride, ..self }
    }

    /// Returns every patch of `tensor` as a column, in row-major order of position.
    ///
    /// # Errors
    ///
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if the patch size has a zero or
    ///   exceeds the shape of `tensor`, or if the stride is 0 or exceeds the patch size.
    /// - [`TooLarge`](crate::Error::TooLarge) if the result cannot be allocated.
    #[doc(alias = "im2col", alias = "extract_patches_2d", alias = "view_as_windows")]
    pub fn extract<T: Real>(&self, tensor: &Tensor<T, N, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        let grid = &self.create_grid(tensor.shape())?;
        let values = &*tensor.to_contiguous();
        precompiled!(T: Real, extract_patches(grid: &PatchGrid, values: &[T]) -> Result<Tensor<T, 2>>)
    }

    /// Returns `count` patches as columns, sampled uniformly with replacement.
    ///
    /// # Errors
    ///
    /// [`InvalidParameter`](crate::Error::InvalidParameter) if `count` is 0, and the errors of
    /// [`extract`](Self::extract).
    pub fn sample<T: Real>(
        &self,
        tensor: &Tensor<T, N, impl Storage<T>>,
        count: usize,
        seed: u64,
    ) -> Result<Tensor<T, 2>> {
        ensure!(count > 0, Error::invalid_parameter("count", count, "must be at least 1"));
        let grid = self.create_grid(tensor.shape())?;
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let values = tensor.to_contiguous();
        let length = grid.stencil.len();
        let mut rows = memory::zeroed(&[count, length])?;
        for patch in rows.chunks_mut(length) {
            grid.extract_patch(&values, rng.random_range(0..grid.count()), patch);
        }
        Ok(Tensor::from_row_major([count, length], &rows[..]).permuted([1, 0]).to_tensor())
    }

    /// Applies `map_batch` to all patches, a few hundred columns at a time and in parallel, and
    /// averages the results where they overlap. Memory use is proportional to the size of `tensor`,
    /// not to the number of patches.
    ///
    /// # Errors
    ///
    /// Any error of `map_batch`, [`ShapeMismatch`](crate::Error::ShapeMismatch) if it returns a
    /// matrix of a different shape, and the errors of [`extract`](Self::extract).
    #[doc(alias = "col2im", alias = "reconstruct_from_patches_2d")]
    pub fn average<T: Real>(
        &self,
        tensor: &Tensor<T, N, impl Storage<T>>,
        map_batch: impl Fn(TensorView<'_, T, 2>) -> Result<Tensor<T, 2>> + Sync,
    ) -> Result<Tensor<T, N>> {
        let extent = tensor.shape();
        self.create_grid(extent)?;
        let tiling = &Tiling { extent: &extent, size: &self.size, stride: &self.stride };
        let values: &[T] = &tensor.to_contiguous();
        let map_batch: BatchMapper<'_, T> = &map_batch;
        let averaged = precompiled!(T: Real, average_patches(tiling: &Tiling<'_>, values: &[T], map_batch: BatchMapper<'_, T>) -> Result<Vec<T>>);
        Ok(Tensor::from_row_major(extent, averaged?))
    }

    fn create_grid(&self, extent: [usize; N]) -> Result<PatchGrid> {
        let Self { size, stride } = self;
        ensure_patch_fits("size", size, &extent)?;
        let is_valid_stride = (0..N).all(|axis| (1..=size[axis]).contains(&stride[axis]));
        ensure!(
            is_valid_stride,
            Error::invalid_parameter(
                "stride",
                stride,
                format_args!("must be from 1 to the patch size {size:?}")
            )
        );
        Ok(PatchGrid::new(&extent, size, stride))
    }
}

/// Each row of the result is `values` shifted by one offset within the patch, so it is copied in
/// contiguous segments.
fn extract_patches<T: Real>(grid: &PatchGrid, values: &[T]) -> Result<Tensor<T, 2>> {
    let count = grid.count();
    let Stencil { row_offsets, width } = &grid.stencil;
    let mut patches = Tensor::try_zeros([grid.stencil.len(), count])?;
    let (last_axis_starts, outer_starts) =
        grid.starts.split_last().expect("`Patches::new` requires N >= 1");
    let segments = Vec::from_iter(last_axis_starts.chunk_by(|start, next| start + 1 == *next));
    let line_offsets = outer_starts.iter().fold(vec![0], |line_offsets, starts| {
        line_offsets
            .iter()
            .flat_map(|line_offset| starts.iter().map(move |start| line_offset + start))
            .collect()
    });
    let output_rows = patches.as_mut_slice().par_chunks_mut(count).with_min_len(CHUNK_LEN / count);
    output_rows.enumerate().erase_joins().for_each(|(index, mut row)| {
        let values = &values[row_offsets[index / width] + index % width..];
        for line_offset in &line_offsets {
            for segment in &segments {
                let target =
                    row.split_off_mut(..segment.len()).expect("each row has one element per patch");
                target.copy_from_slice(&values[line_offset + segment[0]..][..segment.len()]);
            }
        }
    });
    Ok(patches)
}

/// Checks that the patch `size` is not empty and is within `extent`. `name` is its parameter.
pub(crate) fn ensure_patch_fits(
    name: &'static str,
    size: &[usize],
    extent: &[usize],
) -> Result<()> {
    ensure!(
        size.len() == extent.len(),
        Error::invalid_parameter(
            name,
            size,
            format_args!("must have one length for each axis of the extent {extent:?}")
        )
    );
    ensure!(
        !size.contains(&0),
        Error::invalid_parameter(name, size, "each length must be at least 1")
    );
    let fits = size.iter().zip(extent).all(|(size, extent)| size <= extent);
    ensure!(
        fits,
        Error::invalid_parameter(
            name,
            size,
            format_args!("must not be larger than the data's extent {extent:?}")
        )
    );
    Ok(())
}

/// The patch positions of an array, indexed in row-major order.
pub(crate) struct PatchGrid {
    pub(crate) stencil: Stencil,
    /// For each axis, the offsets at which patches start.
    starts: Vec<Vec<usize>>,
}

impl PatchGrid {
    pub(crate) fn new(extent: &[usize], size: &[usize], stride: &[usize]) -> Self {
        let compute_axis_starts = |(axis, axis_stride): (usize, usize)| {
            compute_patch_starts(extent[axis], size[axis], stride[axis])
                .iter()
                .map(|start| start * axis_stride)
                .collect()
        };
        Self {
            stencil: Stencil::new(extent, size),
            starts: compute_row_major_strides(extent)
                .into_iter()
                .enumerate()
                .map(compute_axis_starts)
                .collect(),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.starts.iter().map(Vec::len).product()
    }

    pub(crate) fn extract_patch<T: Real>(&self, values: &[T], index: usize, patch: &mut [T]) {
        let add_axis_offset = |(quotient, start), axis_starts: &Vec<usize>| {
            (quotient / axis_starts.len(), start + axis_starts[quotient % axis_starts.len()])
        };
        self.stencil.extract_patch(
            values,
            self.starts.iter().rev().fold((index, 0), add_axis_offset).1,
            patch,
        );
    }
}

fn average_patches<T: Real>(
    tiling: &Tiling<'_>,
    values: &[T],
    map_batch: BatchMapper<'_, T>,
) -> Result<Vec<T>> {
    let sums = tiling.accumulate_patches(&|tile: &mut Tile<T>| {
        let region = tile.read_region(values);
        let length = tile.stencil.len();
        let mut rows = vec![T::zero(); BATCH_SIZE.min(tile.starts.len()) * length];
        for starts in std::mem::take(&mut tile.starts).chunks(BATCH_SIZE) {
            let rows = &mut rows[..starts.len() * length];
            starts
                .iter()
                .zip(rows.chunks_mut(length))
                .for_each(|(&start, patch)| tile.stencil.extract_patch(&region, start, patch));
            let input = Tensor::from_row_major([starts.len(), length], &*rows).permuted([1, 0]);
            let output = map_batch(input)?;
            let expected = input.shape();
            let actual = output.shape();
            ensure!(
                expected == actual,
                Error::shape_mismatch(
                    ("map_batch", &actual),
                    ("patches", &expected),
                    "`map_batch` must return a matrix with the shape of its input"
                )
            );
            let output = output.view().permuted([1, 0]).to_tensor();
            starts
                .iter()
                .zip(output.as_slice().chunks(length))
                .for_each(|(&start, patch)| tile.add_patch(start, patch, T::one()));
        }
        Ok(())
    });
    sums.map(WeightedSums::into_averages)
}

/// Returns a patch size with side `sides[n - 1]`, where `n` is the number of axes of `extent`
/// longer than 1, clamped to `1..=sides.len()`. The side is capped at each axis's length.
pub(crate) fn fit_patch_size(extent: &[usize], sides: &[usize]) -> Vec<usize> {
    let long_axis_count = extent.iter().filter(|&&length| length > 1).count();
    let side = sides[long_axis_count.clamp(1, sides.len()) - 1];
    extent.iter().map(|&length| length.min(side)).collect()
}
