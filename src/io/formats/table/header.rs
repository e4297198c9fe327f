//! Finding the header and the first row of data, below any titles and comments.

use std::collections::HashMap;

use super::cell::CellKind::{self, *};
use super::cell::{classify_cell, parse_any_number, unescape_text};
use super::records::{Record, find_line_number};
use super::time::{is_time_name, is_unit};
use crate::FileError;

/// Names of a column of identifiers, in any case. `Unnamed: 0` is an index that pandas read back.
const IDENTIFIER_NAMES: [&str; 11] =
    ["#", "id", "idx", "index", "label", "name", "no", "nr", "row", "subject", "unnamed: 0"];

/// A first row of at least this many increasing numbers may be a header of wavelengths. Random
/// values increase with a probability of 1 in 8! = 40,320.
const MIN_INCREASING_LEN: usize = 8;

type Row = Record<String>;

/// The shape of a table, as its first records show it.
pub(super) struct Layout<'a> {
    /// For each column: `Number`, `Text`, or `Missing` if the sample has no value in it.
    pub kinds: Vec<CellKind>,
    /// One name for each column, if there is a header.
    pub names: Option<Vec<String>>,
    /// The offset in the text of the data.
    pub data_offset: usize,
    /// The rows of data among the first records.
    pub rows: Vec<&'a Row>,
}

impl<'a> Layout<'a> {
    pub fn new(text: &str, records: &'a [Row]) -> Result<Self, FileError> {
        let has_number = |row: &&Row| !row.is_comment() && count_kind(&row.cells, Number) > 0;
        let mut body = Vec::from_iter(records.iter().filter(has_number));
        let Some(width) = find_modal_width(&body) else {
            return Err(FileError::invalid_input("it is text, but not a table of plain numbers"));
        };
        body.retain(|row| row.cells.len() == width);
        // The later half has no titles and no header.
        let later_rows = &body[body.len() / 2..];
        let kinds = Vec::from_iter((0..width).map(|column| classify_column(later_rows, column)));
        let mut layout = Self { kinds, names: None, data_offset: 0, rows: later_rows.to_vec() };

        // A column whose numbers give way to text is numeric too, so that the text is reported.
        for row in Vec::from_iter(body.iter().filter(|row| layout.is_complete(row))) {
            for (kind, cell) in layout.kinds.iter_mut().zip(&row.cells).skip(1) {
                if *kind == Text && classify_cell(cell) == Number {
                    *kind = Number;
                }
            }
        }

        let first_complete = records.iter().position(|row| layout.is_complete(row));
        let mut first = first_complete
            .unwrap_or_else(|| records.partition_point(|row| row.start < later_rows[0].start));
        let is_data = |index: usize| layout.is_data(&records[..=index]);
        while first > 0 && is_data(first - 1) {
            first -= 1;
        }
        let (preamble, rows) = records.split_at(first);
        layout.rows = rows.iter().filter(|row| !row.is_comment() && row.has_width(width)).collect();
        layout.names = preamble.last().and_then(|row| layout.parse_header(row));
        if let (Some(names), [earlier_rows @ .., header]) = (&layout.names, preamble) {
            let upper_names = earlier_rows.last().and_then(|row| layout.parse_header(row));
            if let Some(upper_names) =
                upper_names.filter(|_| names.iter().all(|name| is_unit(name)))
            {
                layout.names = Some(upper_names.into_iter().zip(names).map(append_unit).collect());
            }
            layout.data_offset = header.end;
            // A row of dashes is a rule, or says that no column has a unit.
            let is_rule =
                |row: &&Row| row.cells.iter().all(|cell| cell.trim_matches('-').is_empty());
            if let Some(rule) = rows.first().filter(is_rule) {
                layout.data_offset = rule.end;
            }
            return Ok(layout);
        }

        // A title in a column of labels looks like a row of missing values.
        let is_title = |row: &&Row| {
            row.is_comment()
                || row.has_width(width)
                    && layout.list_numeric_cells(row).all(|cell| cell.is_empty())
        };
        let first_row = rows.iter().find(|row| !is_title(row)).unwrap_or(later_rows[0]);
        layout.rows.retain(|row| row.start >= first_row.start);
        // In a single column, pandas writes a missing value as an empty quoted cell.
        layout.data_offset = if width == 1 && preamble.is_empty() && !text.starts_with("sep=") {
            0
        } else {
            first_row.start
        };
        if layout.starts_with_numeric_header(text)? {
            let header = layout.rows.remove(0);
            layout.names = Some(header.cells[..width].to_vec());
            layout.data_offset = header.end;
        }
        Ok(layout)
    }

    fn list_numeric_cells<'b>(&'b self, row: &'b Row) -> impl Iterator<Item = &'b String> {
        row.cells.iter().zip(&self.kinds).filter(|(_, kind)| **kind == Number).map(|(cell, _)| cell)
    }

    /// Returns true if `row` has the table's width, and no text in a numeric column.
    fn is_valid(&self, row: &Row) -> bool {
        !row.is_comment()
            && row.has_width(self.kinds.len())
            && self
                .list_numeric_cells(row)
                .all(|cell| matches!(classify_cell(cell), Number | Missing))
    }

    fn is_complete(&self, row: &Row) -> bool {
        self.is_valid(row) && self.list_numeric_cells(row).all(|cell| classify_cell(cell) == Number)
    }

    /// Returns true if the last of `records` is among the data. That includes a row with an error,
    /// which must be reported, and not skipped as a title.
    fn is_data(&self, records: &[Row]) -> bool {
        let [earlier_rows @ .., row] = records else { return false };
        if row.is_comment() {
            return self.parse_header(row).is_none();
        }
        let number_count = count_kind(&row.cells, Number);
        let is_mostly_numbers =
            classify_cell(&row.cells[0]) == Number && 2 * number_count >= row.count_non_empty();
        let is_header = |row: &Row| {
            row.cells.len() == self.kinds.len()
                && !row.is_comment()
                && count_kind(&row.cells, Number) == 0
                && self.parse_header(row).is_some()
        };
        let is_below_header = number_count + count_kind(&row.cells, Quantity) > 0
            && earlier_rows.last().is_some_and(is_header);
        let mixes_fractions_and_text = row.has_width(self.kinds.len())
            && row.cells.iter().any(|cell| is_fraction(cell))
            && row.cells.iter().zip(&self.kinds).skip(1).any(|(cell, &kind)| {
                kind == Number && matches!(classify_cell(cell), Text | Quantity)
            });
        // A header such as `wavelength,400,410` has a name, and then numbers in order.
        let numbers = Vec::from_iter(row.cells.iter().filter_map(|cell| parse_any_number(cell)));
        let is_ordered = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
        let has_name = row.cells[0].starts_with(char::is_alphabetic)
            && !row.cells[0].contains(char::is_numeric);
        let has_invalid_first_cell = number_count > 0
            && number_count + 1 == self.kinds.len()
            && row.count_non_empty() == self.kinds.len()
            && !(has_name && is_ordered || row.cells[0].starts_with('\''));
        has_invalid_first_cell
            || self.is_valid(row)
            || is_mostly_numbers
            || is_below_header
            || mixes_fractions_and_text
    }

    /// Returns the names in `row`, if it has one for most numeric columns.
    fn parse_header(&self, row: &Row) -> Option<Vec<String>> {
        let width = self.kinds.len();
        let mut names = row.cells.clone();
        if row.is_comment() {
            // NumPy writes its header as a comment.
            names[0] = names[0].trim_start_matches('#').trim_start().into();
            if count_kind(&names, Text) == 0 {
                return None;
            }
        }
        if names.len() + 1 == width && self.kinds[width - 1] == Missing {
            names.push(String::new());
        } else if names.len() + 1 == width
            && width > 2
            && (self.kinds[0] == Text || has_index_column(&self.rows))
        {
            // R omits the cell above its row names.
            names.insert(0, String::new());
        } else if !row.has_width(width) {
            return None;
        }
        names.truncate(width);
        let columns = names.iter().zip(&self.kinds).skip(usize::from(names[0].is_empty()));
        let numeric_names = Vec::from_iter(columns.filter(|(_, kind)| **kind == Number));
        let named_count = numeric_names.iter().filter(|(name, _)| !name.is_empty()).count();
        (2 * named_count > numeric_names.len())
            .then(|| names.iter().map(|name| unescape_text(name).into()).collect())
    }

    /// Returns true if the first row is a header although its names are numbers.
    fn starts_with_numeric_header(&self, text: &str) -> Result<bool, FileError> {
        let [first_row, other_rows @ ..] = &self.rows[..] else { return Ok(false) };
        let [corner, names @ ..] = &first_row.cells[..self.kinds.len()] else { return Ok(false) };
        if other_rows.is_empty() || names.is_empty() && corner != "0" {
            return Ok(false);
        }
        let is_label_name = corner.is_empty()
            || is_identifier_name(corner)
            || is_time_name(corner)
            || corner.eq_ignore_ascii_case("sample");
        // pandas names columns 0, 1, 2 by default.
        let is_counter = |cells: &[String]| {
            cells.iter().zip(0..).all(|(cell, index)| *cell == index.to_string())
        };
        if self.kinds[0] == Text && is_label_name
            || corner.is_empty()
                && (has_index_column(other_rows) || names.len() > 1 && is_counter(names))
        {
            return Ok(true);
        }
        let has_default_names = is_counter(&first_row.cells[..self.kinds.len()])
            && other_rows.iter().any(|row| row.cells.iter().any(|cell| is_fraction(cell)));
        if has_default_names && names.len() > 1 {
            return Ok(true);
        }
        let is_increasing = |row: &Row| {
            let values = self.list_numeric_cells(row).map(|cell| parse_any_number(cell));
            values.collect::<Option<Vec<_>>>().is_some_and(|values| {
                values.len() >= MIN_INCREASING_LEN && values.is_sorted_by(|a, b| a < b)
            })
        };
        if has_default_names
            || is_increasing(first_row) && !other_rows.iter().any(|row| is_increasing(row))
        {
            return Err(FileError::invalid_input(format!(
                "the numbers in line {} may be a header or data: put ' before the first cell if they \
                 are a header, or else insert a line of column names above them",
                find_line_number(text, first_row.start)
            )));
        }
        Ok(false)
    }
}

pub(super) fn is_identifier_name(name: &str) -> bool {
    let name = name.to_lowercase();
    IDENTIFIER_NAMES.contains(&&*name) || name.ends_with("_id") || name.ends_with(" id")
}

/// Returns true if the first cells of `rows` count up in steps of 1.
fn has_index_column(rows: &[&Row]) -> bool {
    let values = rows.iter().map(|row| parse_any_number(&row.cells[0]));
    let values = values.collect::<Option<Vec<_>>>().unwrap_or_default();
    values.len() > 1 && values.is_sorted_by(|previous, next| *next == previous + 1.0)
}

fn is_fraction(cell: &str) -> bool {
    cell.contains(['.', ',']) && classify_cell(cell) == Number
}

fn count_kind(cells: &[String], kind: CellKind) -> usize {
    cells.iter().filter(|cell| classify_cell(cell) == kind).count()
}

/// Returns the most frequent number of cells, and of several the largest.
fn find_modal_width(rows: &[&Row]) -> Option<usize> {
    let mut counts = HashMap::<usize, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map(|(width, _)| width)
}

/// One number makes a column numeric, so that its other cells are reported. The first column needs
/// a majority, since row names may mix numbers and text.
fn classify_column(rows: &[&Row], column: usize) -> CellKind {
    let kinds = Vec::from_iter(rows.iter().map(|row| classify_cell(&row.cells[column])));
    let text_count = kinds.iter().filter(|&&kind| kind == Text).count();
    match kinds.iter().filter(|kind| matches!(kind, Number | Quantity)).count() {
        0 if text_count == 0 => Missing,
        number_count if number_count == 0 || column == 0 && number_count < text_count => Text,
        _ => Number,
    }
}

fn append_unit((name, unit): (String, &String)) -> String {
    match unit.trim_matches(['(', ')', '[', ']']) {
        "" => name,
        unit => format!("{name} ({unit})"),
    }
}
