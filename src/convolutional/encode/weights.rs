//! The weights of λ, adapted to the codes that the solver computes.

use crate::convolutional::array::CowArray;
use crate::support::memory;
use crate::tensor::strided::{
    compute_broadcast_strides, compute_row_major_strides, increment_index,
};
use crate::{Real, Result};

/// Returns the valid `weights` of a recording's codes times one of `factors` for each filter.
pub(super) fn multiply_weights<T: Real>(
    weights: Option<(&[usize], &[T])>,
    factors: &[f64],
) -> CowArray<'static, T> {
    let ones = [T::one()];
    let (shape, values) = weights.unwrap_or((&[1, 1, 1], &ones));
    let rows = factors.iter().zip(values.chunks(values.len() / shape[0]).cycle());
    let products = rows
        .flat_map(|(&factor, row)| row.iter().map(move |&weight| weight * T::from_double(factor)));
    CowArray::new(&[factors.len(), shape[1], shape[2]], Vec::from_iter(products))
}

/// Returns `weights` broadcast to `code_shape`, times the noise level at the centre of each code's
/// filter. `levels` is `[signals, signal length]`.
pub(super) fn multiply_by_levels<T: Real>(
    weights: &CowArray<'_, T>,
    levels: &[f32],
    code_shape: &[usize],
    support: usize,
) -> Result<CowArray<'static, T>> {
    let strides = compute_broadcast_strides("weights", &weights.shape, code_shape)?;
    let [signal_count, period] = [code_shape[1], code_shape[2]];
    let signal_len = levels.len() / signal_count;
    let mut products = memory::try_with_capacity(code_shape)?;
    for filter in 0..code_shape[0] {
        for (signal, levels) in levels.chunks(signal_len).enumerate() {
            let row = &weights.values[filter * strides[0] + signal * strides[1]..];
            products.extend((0..period).map(|position| {
                // The extra codes of an open boundary start before the signal.
                let centre = if position < signal_len { position + support / 2 } else { 0 };
                row[position * strides[2]]
                    * T::from_double(levels[centre.min(signal_len - 1)].into())
            }));
        }
    }
    Ok(CowArray::new(code_shape, products))
}

/// Extends weights given for the signals' positions to the extra codes of an open boundary, which
/// use index 0 along the extended axes. Returns `None` if the shape does not change.
pub(super) fn extend_weights<T: Real>(
    (weight_shape, weights): (&[usize], &[T]),
    signal_shape: &[usize],
    code_shape: &[usize],
) -> Option<(Vec<usize>, Vec<T>)> {
    let compute_length = |axis: usize| {
        if axis >= 2 && weight_shape[axis] == signal_shape[axis] {
            code_shape[axis]
        } else {
            weight_shape[axis]
        }
    };
    let shape: Vec<usize> = (0..weight_shape.len()).map(compute_length).collect();
    let strides = compute_row_major_strides(weight_shape);
    let mut index = vec![0; weight_shape.len()];
    let next_weight = |_| {
        let in_range_axes =
            (0..weight_shape.len()).filter(|&axis| index[axis] < weight_shape[axis]);
        let weight = weights[in_range_axes.map(|axis| index[axis] * strides[axis]).sum::<usize>()];
        increment_index(&mut index, &shape);
        weight
    };
    let values =
        (shape != weight_shape).then(|| (0..shape.iter().product()).map(next_weight).collect());
    Some(shape).zip(values)
}
