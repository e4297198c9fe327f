//! Masks of missing values.

use super::channel_axis::resolve_channel_axis;
use crate::dynamic::{Array, Data, ElementType, Mask, Roles};
use crate::scalar::{as_real_parts_mut, count_parts};
use crate::{Result, Scalar};

/// Returns the values of `mask` in the axis order of `data`.
pub(super) fn align_mask(mask: Data, data: &Data, channel_axis: Option<isize>) -> Result<Array> {
    if let Some(axes) = &data.form.axes {
        return Mask::new(mask)?.to_data_order(Some(axes));
    }
    let mut shape = mask.array.shape().to_vec();
    if let Some(channel_axis) = resolve_channel_axis(data, channel_axis)?
        && shape.len() + 1 == data.array.shape().len()
    {
        shape.insert(channel_axis, 1);
    }
    mask.array.reshape(&shape)
}

/// Converts `array` to `T`, with NaN where the aligned and broadcast `mask` is non-zero.
pub(super) fn mark_missing<T: Scalar>(array: Array, mask: Option<Array>) -> Result<Array> {
    let shape = array.shape().to_vec();
    let mut values: Vec<T> = array.into_vec(ElementType::of::<T>())?;
    if let Some(mask) = mask {
        let in_order = Roles { shape: shape.clone(), rows: Vec::new(), columns: Vec::new() };
        in_order.arrange_mask(mask)?.mark_missing(
            0,
            as_real_parts_mut(&mut values),
            count_parts::<T>(),
        );
    }
    Ok(Array::new(&shape, ElementType::of::<T>(), values))
}
