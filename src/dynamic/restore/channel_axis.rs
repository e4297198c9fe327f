//! The `channel_axis` convention of scikit-image, for arrays without axis labels.

use crate::dynamic::Data;
use crate::{Error, Result};

/// Returns the zero-based index of `channel_axis` in `data`. A negative value counts from the end.
pub(super) fn resolve_channel_axis(
    data: &Data,
    channel_axis: Option<isize>,
) -> Result<Option<usize>> {
    let Some(axis) = channel_axis else { return Ok(None) };
    let shape = data.array.shape();
    let index = if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis as usize) };
    let requirement = match &data.form.axes {
        Some(axes) => format!("must not be set for data with the axis labels {axes}"),
        None if index.is_some_and(|index| index < shape.len()) => return Ok(index),
        None => format!("must be an axis of shape {shape:?}"),
    };
    Err(Error::invalid_parameter("channel_axis", axis, requirement))
}
