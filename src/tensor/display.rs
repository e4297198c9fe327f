//! Formats a tensor as its frontal slices, eliding the middle of long axes.

use std::fmt::{self, Debug, Display, Formatter};

use super::strided::unravel_index;
use super::{Element, Storage, Tensor};

/// The number of rows, columns or slices printed at each end of an elided axis.
const EDGE_ITEM_COUNT: usize = 4;

/// Prints each frontal slice as a matrix. A precision, as in `{:.2}`, applies to the elements.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::from_fn([2, 2, 1], |[i, j, _]| (10 * i + j) as f64);
/// assert_eq!(format!("{a:.1}"), "2×2×1 tensor\n[:, :, 0]\n   0.0   1.0\n  10.0  11.0");
/// ```
impl<T: Element + Display, const N: usize, S: Storage<T>> Display for Tensor<T, N, S> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let precision = formatter.precision();
        write_slices(formatter, &self.shape, &|index| {
            let value = self[std::array::from_fn(|axis| index[axis])];
            precision.map_or_else(|| value.to_string(), |digits| format!("{value:.digits$}"))
        })
    }
}

impl<T: Element + Debug, const N: usize, S: Storage<T>> Debug for Tensor<T, N, S> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let format_element =
            |index: &[usize]| format!("{:?}", self[std::array::from_fn(|axis| index[axis])]);
        write_slices(formatter, &self.shape, &format_element)
    }
}

fn write_slices(
    formatter: &mut Formatter<'_>,
    shape: &[usize],
    format_element: &dyn Fn(&[usize]) -> String,
) -> fmt::Result {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    write!(
        formatter,
        "{} tensor",
        if shape.is_empty() { "scalar".into() } else { lengths.join("×") }
    )?;
    if shape.contains(&0) {
        return Ok(());
    }
    let [rows, columns] = [0, 1].map(|axis| shape.get(axis).copied().unwrap_or(1));
    let tube_shape = shape.get(2..).unwrap_or_default();
    for slice in iter_printed_indices(tube_shape.iter().product()) {
        let Some(slice) = slice else {
            write!(formatter, "\n…")?;
            continue;
        };
        let tube_index = unravel_index(slice, tube_shape);
        if !tube_index.is_empty() {
            write!(formatter, "\n[:, :, {}", &format!("{tube_index:?}")[1..])?;
        }
        let format_cell = |row: Option<usize>, column: Option<usize>| match row.zip(column) {
            Some((row, column)) => format_element(&[&[row, column], &tube_index[..]].concat()),
            None => "…".into(),
        };
        let table: Vec<Vec<String>> = iter_printed_indices(rows)
            .map(|row| {
                iter_printed_indices(columns).map(|column| format_cell(row, column)).collect()
            })
            .collect();
        let width = table.iter().flatten().map(|text| text.chars().count()).max().unwrap_or(0);
        for row in table {
            writeln!(formatter)?;
            row.iter().try_for_each(|text| write!(formatter, "  {text:>width$}"))?;
        }
    }
    Ok(())
}

/// Iterates over the printed indices of an axis of `length`, with `None` for the ellipsis.
fn iter_printed_indices(length: usize) -> impl Iterator<Item = Option<usize>> {
    let is_elided = length > 2 * EDGE_ITEM_COUNT + 1;
    let (head_end, tail_start) =
        if is_elided { (EDGE_ITEM_COUNT, length - EDGE_ITEM_COUNT) } else { (length, length) };
    (0..head_end).map(Some).chain(is_elided.then_some(None)).chain((tail_start..length).map(Some))
}
