//! The role of each column: values, labels that are carried beside them, or neither.

use super::cell::{CellKind, parse_any_number};
use super::header::{Layout, is_identifier_name};
use super::time::is_time_name;
use crate::FileError;

/// Names of a column that is a counter if it increases, in any case. An unnamed first column is an
/// index in any order.
const COUNTER_NAMES: [&str; 5] = ["sample", "samples", "sample index", "frame", "n"];

/// The columns of a table, by their zero-based indices.
pub(super) struct Columns {
    /// In the order of the array.
    pub values: Vec<usize>,
    pub labels: Vec<usize>,
    /// The one of `labels` that holds times as numbers.
    pub time: Option<usize>,
}

impl Columns {
    /// `selector` lists the columns of values by name or one-based number, as in `Fz,Cz` or `2-9`.
    /// The default is all but those of text, times and indices.
    pub fn new(layout: &Layout<'_>, selector: Option<&str>) -> Result<Self, FileError> {
        let width = layout.kinds.len();
        let names = layout.names.as_deref().unwrap_or_default();
        let is_increasing = |column: usize| {
            let values = layout.rows.iter().map(|row| parse_any_number(&row.cells[column]));
            let values = Vec::from_iter(values.flatten().filter(|value| value.is_finite()));
            values.is_sorted() && values.first() < values.last()
        };
        let first_column = layout.kinds.iter().position(|&kind| kind != CellKind::Missing);
        let time =
            (0..names.len()).find(|&column| is_time_name(&names[column]) && is_increasing(column));
        let is_index = |column: usize, name: &String| {
            is_identifier_name(name)
                || name.is_empty() && Some(column) == first_column
                || COUNTER_NAMES.contains(&&*name.to_lowercase()) && is_increasing(column)
        };
        let is_label = |&column: &usize| {
            layout.kinds[column] == CellKind::Text
                || Some(column) == time
                || names.get(column).is_some_and(|name| is_index(column, name))
        };
        let (mut labels, mut values): (Vec<_>, Vec<_>) = (0..width).partition(is_label);
        if let Some(selector) = selector {
            values = parse_selector(selector, names, width)?;
        } else if values.is_empty() {
            // A table of only times, such as those of spikes, is data.
            values =
                (0..width).filter(|&column| layout.kinds[column] == CellKind::Number).collect();
        }
        labels.retain(|column| !values.contains(column));
        Ok(Self { time: time.filter(|column| labels.contains(column)), values, labels })
    }
}

fn parse_selector(selector: &str, names: &[String], width: usize) -> Result<Vec<usize>, FileError> {
    let find_name = |item: &str| names.iter().position(|name| name == item.trim());
    if let Some(column) = find_name(selector) {
        return Ok(vec![column]);
    }
    let parse_index = |text: &str| {
        text.trim().parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < width)
    };
    let mut columns = Vec::new();
    for item in selector.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (find_name(item), parse_index(first).zip(parse_index(last))) {
            (Some(column), _) => columns.push(column),
            (None, Some((first, last))) if first <= last => columns.extend(first..=last),
            _ => Err(FileError::invalid_input(format!(
                "it has no column {item:?}: its columns are 1 to {width}, with the names {names:?}"
            )))?,
        }
    }
    Ok(columns)
}
