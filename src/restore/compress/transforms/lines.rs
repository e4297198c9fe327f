//! In-place transforms of the lines along one axis, and permutation of axes.

use crate::Result;
use crate::support::buffer_pool::BufferPool;
use crate::support::memory;
use crate::support::parallel::for_each_parallel;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_row_major_strides, permute_values};

/// The target number of values in a batch of lines, which stays in the second-level cache.
const TARGET_BATCH_LEN: usize = 1 << 14;
/// The minimum number of lines in a batch. Narrower matrix products are inefficient.
const MIN_LANE_COUNT: usize = 32;

/// A linear map `(batch, scratch)` of the columns of the row-major `[len, lane_count]` `batch`.
pub(crate) type LineTransform<'a> = &'a (dyn Fn(&mut [f64], &mut Vec<f64>) + Sync);

/// Returns `[len, stride]` for the lines along `axis` of a row-major array of `shape`.
pub(crate) fn get_line_shape(shape: &[usize], axis: usize) -> [usize; 2] {
    [shape[axis], shape[axis + 1..].iter().product()]
}

/// Applies `transform` along the middle axis of `values`, whose shape is `[_, len, stride]`. It
/// skips batches of zeros.
pub(crate) fn transform_lines(
    values: &mut [f64],
    [len, stride]: [usize; 2],
    transform: LineTransform,
) {
    let lane_count = (TARGET_BATCH_LEN / len).max(MIN_LANE_COUNT);
    let pool = BufferPool::<[Vec<f64>; 2]>::new();
    let with_buffers = |operation: &mut dyn FnMut(&mut [Vec<f64>; 2])| {
        let run = |buffers: &mut _| {
            operation(buffers);
            Ok(())
        };
        pool.with_buffer(|| Ok(Default::default()), run).expect("neither closure returns an error");
    };
    if stride > lane_count {
        let mut strips = Vec::new();
        for block in values.chunks_mut(len * stride) {
            let first_strip = strips.len();
            strips.extend((0..stride.div_ceil(lane_count)).map(|_| Vec::with_capacity(len)));
            for row in block.chunks_mut(stride) {
                let pairs = strips[first_strip..].iter_mut().zip(row.chunks_mut(lane_count));
                pairs.for_each(|(strip, segment)| strip.push(segment));
            }
        }
        return for_each_parallel(strips.into_iter(), |mut strip: Vec<&mut [f64]>| {
            if strip.iter().all(|segment| is_zero(segment)) {
                return;
            }
            with_buffers(&mut |[batch, scratch]| {
                let width = strip[0].len();
                resize_buffer(batch, len * width);
                batch
                    .chunks_mut(width)
                    .zip(&strip)
                    .for_each(|(row, segment)| row.copy_from_slice(segment));
                transform(batch, scratch);
                batch
                    .chunks(width)
                    .zip(&mut strip)
                    .for_each(|(row, segment)| segment.copy_from_slice(row));
            });
        });
    }
    for_each_parallel(values.chunks_mut(lane_count / stride * len * stride), |blocks| {
        if is_zero(blocks) {
            return;
        }
        with_buffers(&mut |[batch, scratch]| {
            let block_count = blocks.len() / (len * stride);
            if block_count == 1 {
                return transform(blocks, scratch);
            }
            resize_buffer(batch, blocks.len());
            transpose(blocks, [block_count, len, stride], batch);
            transform(batch, scratch);
            transpose(batch, [len, block_count, stride], blocks);
        });
    });
}

fn is_zero(values: &[f64]) -> bool {
    values.iter().all(|&value| value == 0.0)
}

/// Sets the length of a buffer whose contents do not matter.
pub(crate) fn resize_buffer(buffer: &mut Vec<f64>, len: usize) {
    if len > buffer.capacity() {
        *buffer = memory::filled(0.0, len);
    }
    buffer.resize(len, 0.0);
}

/// Swaps the first two axes of `source`, whose shape is `[rows, columns, depth]`.
pub(crate) fn transpose(source: &[f64], [rows, columns, depth]: [usize; 3], target: &mut [f64]) {
    gather(source, &[columns, rows, depth], &[depth, columns * depth, 1], target);
}

/// Returns a copy of the row-major `values` of `shape` whose axis `k` is their axis `order[k]`.
pub(crate) fn to_permuted(values: &[f64], shape: &[usize], order: &[usize]) -> Result<Vec<f64>> {
    let mut permuted = memory::zeroed(shape)?;
    let strides = permute_values(&compute_row_major_strides(shape), order);
    gather(values, &permute_values(shape, order), &strides, &mut permuted);
    Ok(permuted)
}

/// [`to_permuted`], without a copy if the values keep their order.
pub(crate) fn into_permuted(
    values: Vec<f64>,
    shape: &[usize],
    order: &[usize],
) -> Result<Vec<f64>> {
    match order.iter().filter(|&&axis| shape[axis] > 1).is_sorted() {
        true => Ok(values),
        false => to_permuted(&values, shape, order),
    }
}
