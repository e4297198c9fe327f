//! Reading every row of a table.

use std::sync::Arc;

use encoding_rs::{UTF_8, WINDOWS_1252};

use super::cell::{CellKind, DecimalMark, classify_cell, is_missing, parse_number, unescape_text};
use super::columns::Columns;
use super::header::Layout;
use super::records::{
    Record, Records, Sample, count_empty_lines, count_line_breaks, find_line_number,
};
use super::time::infer_sample_rate;
use crate::FileError;
use crate::dynamic::array::table::{LabelColumn, TableForm};
use crate::dynamic::{Array, Data, ElementType};
use crate::io::formats::source::OpenedInput;
use crate::support::memory;

/// The labels of a last row that summarizes the others, in any case.
const SUMMARY_LABELS: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// The number of characters of a cell that an error quotes.
const MAX_QUOTED_LEN: usize = 40;

/// Reads the columns that `selector` names, or else all columns of values, as `[rows, columns]`.
pub(in crate::io) fn read_table(
    mut input: OpenedInput<'_>,
    selector: Option<&str>,
) -> Result<Data, FileError> {
    let bytes = input.read_all()?;
    // A byte-order mark overrides the encoding. Excel's plain CSV has none, and is not UTF-8.
    let encoding = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (text, ..) = encoding.decode(&bytes);
    let text = text.trim_end_matches('\x1a');
    let Sample { records, delimiter } = Sample::new(text)?;
    let layout = Layout::new(text, &records)?;
    let columns = Columns::new(&layout, selector)?;
    let table = Table { text, delimiter, layout, columns };
    let mark = table.find_decimal_mark()?;
    table.assemble_data(table.read_rows(mark)?, mark)
}

struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    layout: Layout<'a>,
    columns: Columns,
}

/// The cells of the rows that have been read.
struct Cells {
    /// `[rows, columns of values]`.
    values: Vec<f64>,
    row_count: usize,
    /// For each column of values: whether it has had a cell that is not empty.
    is_used: Vec<bool>,
    /// For each column of the file. A column of values moves here if its first cell is text.
    labels: Vec<Option<LabelColumn>>,
}

impl Table<'_> {
    fn open_records(&self) -> Records<'_> {
        Records::new(self.text, self.layout.data_offset, self.delimiter)
    }

    /// Names the line and the column of a cell in `record`, and quotes it.
    fn describe_cell(&self, record: &Record<&str>, column: usize) -> String {
        let line = find_line_number(self.text, record.start);
        let name = self
            .layout
            .names
            .as_ref()
            .map_or(String::new(), |names| format!(" ({:?})", names[column]));
        let cell = String::from_iter(record.cells[column].chars().take(MAX_QUOTED_LEN));
        format!("line {line} has {cell:?} in column {}{name}", column + 1)
    }

    /// Returns the mark of the first number that is valid under only one of the two.
    fn find_decimal_mark(&self) -> Result<DecimalMark, FileError> {
        use DecimalMark::*;
        if self.delimiter == b',' && !self.text.contains('"') {
            return Ok(Point);
        }
        let mut first_ambiguity = None;
        let mut has_integers = false;
        let mut records = self.open_records();
        while let Some(record) = records.read_record()? {
            for &column in self.columns.values.iter().chain(&self.columns.time) {
                let cell = record.cells.get(column).copied().unwrap_or("");
                if !cell.contains(['.', ',']) {
                    has_integers |= cell.ends_with(|letter: char| letter.is_ascii_digit());
                    continue;
                }
                match [Point, Comma].map(|mark| parse_number(cell, mark).is_some()) {
                    [true, false] => return Ok(Point),
                    [false, true] => return Ok(Comma),
                    [true, true] if first_ambiguity.is_none() => {
                        let mark = if cell.contains(',') { Comma } else { Point };
                        first_ambiguity = Some((mark, self.describe_cell(&record, column)));
                    }
                    _ => {}
                }
            }
        }
        // Spreadsheets use semicolons where the comma is the decimal mark.
        match (first_ambiguity, self.delimiter == b';') {
            (None, true) | (Some((Comma, _)), true) => Ok(Comma),
            (None, false) | (Some((Point, _)), false) => Ok(Point),
            (Some((Point, _)), true) if !has_integers => Ok(Point),
            (Some((_, cell)), _) => Err(FileError::invalid_input(format!(
                "{cell}, and no number shows whether that is a decimal mark or a thousands \
                 separator: save the table without separators, or append a 0 to that fraction"
            ))),
        }
    }

    fn read_rows(&self, mark: DecimalMark) -> Result<Cells, FileError> {
        let Self { text, layout, columns, .. } = self;
        let width = layout.kinds.len();
        let value_count = columns.values.len();
        // Each cell of the file takes at least one byte.
        let max_row_count = (count_line_breaks(text) + 1).min(text.len() / width + 1);
        let mut cells = Cells {
            values: memory::try_with_capacity(&[max_row_count, value_count])?,
            row_count: 0,
            is_used: vec![false; value_count],
            labels: vec![None; width],
        };
        columns
            .labels
            .iter()
            .for_each(|&column| cells.labels[column] = Some(LabelColumn::default()));
        let mut empty_row_count = 0;
        let mut note_error = None;
        let mut records = self.open_records();
        while let Some(record) = records.read_record()? {
            if width == 1 && (cells.row_count > 0 || layout.names.is_some()) {
                empty_row_count += count_empty_lines(text, record.start);
            }
            if record.cells.iter().all(|cell| cell.is_empty()) {
                // Where rows have labels, a row without one is only a spacer.
                empty_row_count +=
                    usize::from(columns.labels.is_empty() && record.has_width(width));
                continue;
            }
            if record.is_comment() {
                continue;
            }
            // A note is skipped only if no data follows it.
            if self.is_note(&record) {
                if note_error.is_none() {
                    let line = find_line_number(text, record.start);
                    note_error = Some(format!(
                        "line {line} has text between rows of numbers: remove it, or start it with `# `"
                    ));
                }
                continue;
            }
            if let Some(reason) = note_error {
                return Err(FileError::malformed(reason));
            }
            for _ in 0..std::mem::take(&mut empty_row_count) {
                cells.values.extend(std::iter::repeat_n(f64::NAN, value_count));
                cells.labels.iter_mut().flatten().for_each(|labels| labels.push_cell(""));
                cells.row_count += 1;
            }
            self.push_row(&mut cells, &record, mark)?;
        }
        Ok(cells)
    }

    /// Returns true if `record` has only a remark in its first cell, such as the table's source.
    fn is_note(&self, record: &Record<&str>) -> bool {
        let width = self.layout.kinds.len();
        let is_row_label = self.layout.kinds[0] == CellKind::Text && record.has_width(width);
        let first = record.cells[0];
        !is_row_label
            && first.starts_with(|letter: char| letter.is_alphabetic() || letter == '*')
            && record.count_non_empty() == 1
            && (width > 1 || first.contains(' '))
            && classify_cell(first) == CellKind::Text
    }

    fn push_row(
        &self,
        cells: &mut Cells,
        record: &Record<&str>,
        mark: DecimalMark,
    ) -> Result<(), FileError> {
        let width = self.layout.kinds.len();
        if !record.has_width(width) {
            return Err(FileError::malformed(format!(
                "line {} has {} cells, but the table has {width} columns",
                find_line_number(self.text, record.start),
                record.cells.len()
            )));
        }
        for (&column, is_used) in self.columns.values.iter().zip(&mut cells.is_used) {
            let cell = record.cells[column];
            let value = match parse_number(cell, mark) {
                Some(value) => value,
                None if is_missing(cell) || cells.labels[column].is_some() => f64::NAN,
                // A column of rare remarks looks empty in the first records.
                None if !*is_used
                    && self.layout.kinds[column] == CellKind::Missing
                    && classify_cell(cell) == CellKind::Text =>
                {
                    let labels = cells.labels[column].insert(LabelColumn::default());
                    (0..cells.row_count).for_each(|_| labels.push_cell(""));
                    f64::NAN
                }
                None => {
                    let mark = if mark == DecimalMark::Point { "point" } else { "comma" };
                    Err(FileError::malformed(format!(
                        "{}, which is not a plain number with a decimal {mark}: correct or empty it, \
                         or select other columns, as in file.csv:2-5",
                        self.describe_cell(record, column)
                    )))?
                }
            };
            *is_used |= !cell.is_empty();
            cells.values.push(value);
        }
        for (labels, cell) in cells.labels.iter_mut().zip(&record.cells) {
            labels.iter_mut().for_each(|labels| labels.push_cell(unescape_text(cell)));
        }
        cells.row_count += 1;
        Ok(())
    }

    fn assemble_data(&self, cells: Cells, mark: DecimalMark) -> Result<Data, FileError> {
        let Cells { mut values, row_count, is_used, mut labels } = cells;
        let names = self.layout.names.as_deref();
        let get_name = |column: usize| names.map_or(String::new(), |names| names[column].clone());
        // An empty column without a name is padding, except inside a table without a header.
        let first_used = is_used.iter().position(|&is_used| is_used);
        let last_used = is_used.iter().rposition(|&is_used| is_used);
        let is_kept =
            Vec::from_iter(self.columns.values.iter().enumerate().map(|(index, &column)| {
                let is_interior = first_used < Some(index) && Some(index) < last_used;
                labels[column].is_none()
                    && (is_used[index]
                        || names.map_or(is_interior, |names| !names[column].is_empty()))
            }));
        let mut kept_columns = self.columns.values.clone();
        if is_kept.contains(&false) {
            let mut flags = is_kept.iter().cycle();
            values.retain(|_| flags.next() == Some(&true));
            kept_columns.retain(|_| flags.next() == Some(&true));
        }
        if values.is_empty() {
            return Err(FileError::invalid_input("its selected columns have no numbers"));
        }
        values.shrink_to_fit();

        let last_label = labels[0].as_ref().map(|labels| labels.get_cell(row_count - 1));
        if let Some(label) =
            last_label.filter(|label| SUMMARY_LABELS.contains(&&*label.to_lowercase()))
        {
            return Err(FileError::invalid_input(format!(
                "its last row, {label:?}, summarizes the others: remove it, or rename it if it is data"
            )));
        }
        let array = Array::new(&[row_count, kept_columns.len()], ElementType::F64, values);
        let mut data = Data::from(array).with_axes("tc")?;
        data.form.sample_rate = self.columns.time.and_then(|column| {
            let cells = labels[column].as_ref()?;
            let times = (0..row_count).map(|row| parse_number(cells.get_cell(row), mark));
            infer_sample_rate(&get_name(column), &times.collect::<Option<Vec<_>>>()?)
        });
        if names.is_some() {
            data.form.channel_names = kept_columns.iter().map(|&column| get_name(column)).collect();
        }
        let label_columns = labels.iter_mut().enumerate().filter_map(|(column, labels)| {
            let mut labels = labels.take()?;
            labels.name = get_name(column);
            labels.position = kept_columns.iter().filter(|&&other| other < column).count();
            Some(labels)
        });
        data.form.table = Some(Arc::new(TableForm {
            delimiter: self.delimiter,
            has_decimal_comma: mark == DecimalMark::Comma,
            label_columns: label_columns.collect(),
        }));
        Ok(data)
    }
}
