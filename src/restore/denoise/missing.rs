//! Filling of missing values before a filter that needs all of them.

use crate::restore::nonlocal::Layout;
use crate::{Real, Result};

/// A function that overwrites the missing values of planes.
type Filler<T> = fn(&mut [T], &[bool], Layout<'_>) -> Result<()>;

/// Fills the `missing` values of `planes` with `fill`. A plane without a known value becomes zero,
/// and is no longer missing.
pub(super) fn fill_channels<T: Real>(
    planes: &mut [T],
    missing: &mut [bool],
    layout: Layout<'_>,
    fill: Filler<T>,
) -> Result<()> {
    let length = planes.len() / layout.channel_count;
    for (plane, missing) in planes.chunks_mut(length).zip(missing.chunks_mut(length)) {
        if !missing.contains(&false) {
            plane.fill(T::zero());
            missing.fill(false);
        }
    }
    if missing.contains(&true) { fill(planes, missing, layout) } else { Ok(()) }
}
