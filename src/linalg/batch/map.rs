//! An arbitrary function of each frontal slice.

use super::packing::SliceBatch;
use crate::scalar::precompiled;
use crate::{Result, Scalar};

/// Receives the index and the row-major entries of a slice, and writes all of its results
/// consecutively.
pub(crate) type SliceMap<'a, T> = &'a (dyn Fn(usize, &[T], &mut [T]) -> Result<()> + Sync);

/// Applies `function`, of about `cost` multiplications, to each slice of `input`. It and each of
/// `outputs` have shape `[entries, slice_count]`. Returns the error of the first slice that fails.
pub(crate) fn map_slices<T: Scalar>(
    input: &[T],
    outputs: Vec<&mut [T]>,
    slice_count: usize,
    cost: usize,
    function: SliceMap<T>,
) -> Result<()> {
    fn map_packs<T: Scalar>(
        input: &[T],
        outputs: Vec<&mut [T]>,
        slice_count: usize,
        cost: usize,
        function: SliceMap<T>,
    ) -> Result<()> {
        let output_len: usize = outputs.iter().map(|output| output.len()).sum();
        let outputs = outputs.into_iter().map(|output| &mut *output).collect();
        let batch = SliceBatch { slice_count, inputs: &[input], outputs, cost };
        batch.for_each_pack::<false>(&|index, pack| {
            let (matrix, target) = pack.split_at_mut(input.len() / slice_count);
            function(index, matrix, &mut target[..output_len / slice_count])
        })
    }
    precompiled!(T: Scalar, map_packs(
        input: &[T], outputs: Vec<&mut [T]>, slice_count: usize, cost: usize, function: SliceMap<T>
    ) -> Result<()>)
}
