//! Splitting text into records, and the choice of the delimiter.

use super::cell::{CellKind, DecimalMark, classify_cell, is_missing, parse_number};
use crate::FileError;

/// The delimiters that are tried. The first wins a tie.
const DELIMITERS: [u8; 5] = *b"\t;,| ";
/// The delimiter of a table with one column: the unit separator, which text does not contain.
const NO_DELIMITER: u8 = 0x1f;

/// A sample ends at this many records, or at this many bytes once it has `MIN_SAMPLE_LEN` records.
const MAX_SAMPLE_LEN: usize = 1000;
const MAX_SAMPLE_BYTES: usize = 1 << 17;
const MIN_SAMPLE_LEN: usize = 32;

pub(super) struct Records<'a> {
    reader: csv::Reader<&'a [u8]>,
    buffer: csv::StringRecord,
    text: &'a str,
    first_offset: usize,
    delimiter: u8,
}

/// One row of cells, without the white space around them.
pub(super) struct Record<Cell> {
    pub cells: Vec<Cell>,
    /// The range of offsets in the text. It may include adjacent line breaks.
    pub start: usize,
    pub end: usize,
}

impl<Cell: AsRef<str>> Record<Cell> {
    pub fn count_non_empty(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.as_ref().is_empty()).count()
    }

    /// Whether it has `width` cells, and perhaps further empty ones.
    pub fn has_width(&self, width: usize) -> bool {
        self.cells.get(width..).is_some_and(|rest| rest.iter().all(|cell| cell.as_ref().is_empty()))
    }

    /// Whether it is a comment. A first cell such as `#12` or `#N/A` is data.
    pub fn is_comment(&self) -> bool {
        let first = self.cells.first().map_or("", AsRef::as_ref);
        first.starts_with("# ")
            || first.starts_with('#')
                && self.count_non_empty() == 1
                && !is_missing(first)
                && !first.ends_with(['!', '?'])
    }
}

impl<'a> Records<'a> {
    /// Reads `text` from `first_offset`. A space as the `delimiter` stands for any number of them.
    pub fn new(text: &'a str, first_offset: usize, delimiter: u8) -> Self {
        let reader = (csv::ReaderBuilder::new().has_headers(false).flexible(true))
            .delimiter(delimiter)
            .from_reader(&text.as_bytes()[first_offset..]);
        Self { reader, buffer: csv::StringRecord::new(), text, first_offset, delimiter }
    }

    /// Returns the next record. Empty lines are skipped.
    pub fn read_record(&mut self) -> Result<Option<Record<&str>>, FileError> {
        let start = self.get_offset();
        if !self.reader.read_record(&mut self.buffer)? {
            return Ok(None);
        }
        let end = self.get_offset();
        // The csv crate ends a quoted cell at the end of the text.
        if end == self.text.len()
            && self.buffer.iter().next_back().is_some_and(|cell| cell.contains(['\n', '\r']))
            && !self.text.trim_end().ends_with('"')
        {
            return Err(FileError::malformed(format!(
                "line {} opens a quote that is not closed",
                find_line_number(self.text, start)
            )));
        }
        let mut cells = Vec::from_iter(self.buffer.iter().map(trim_cell));
        if self.delimiter == b' ' {
            cells.retain(|cell| !cell.is_empty());
            if let ["#", _, ..] = cells[..] {
                // The mark of a comment is part of its first cell, as under other delimiters.
                let line = self.text[start..end].trim_start();
                let words = line.trim_start_matches('#').trim_start();
                let first_len = line.len() - words.len()
                    + words.find(char::is_whitespace).unwrap_or(words.len());
                cells.splice(..2, [&line[..first_len]]);
            }
        }
        Ok(Some(Record { cells, start, end }))
    }

    fn get_offset(&self) -> usize {
        self.first_offset + self.reader.position().byte() as usize
    }
}

/// Removes white space, and the quotes of a cell that a space separates from its delimiter.
fn trim_cell(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Returns the number of line breaks in `text`, in the convention of Unix, Windows or Mac OS 9.
pub(super) fn count_line_breaks(text: &str) -> usize {
    let line_break = if text.contains('\n') { b'\n' } else { b'\r' };
    text.bytes().filter(|&byte| byte == line_break).count()
}

/// Returns the offset of the first cell of the record at `start`.
fn skip_line_breaks(text: &str, start: usize) -> usize {
    text.len() - text[start..].trim_start_matches(['\r', '\n']).len()
}

/// Returns the one-based line of the record at `start`.
pub(super) fn find_line_number(text: &str, start: usize) -> usize {
    1 + count_line_breaks(&text[..skip_line_breaks(text, start)])
}

/// Returns the number of empty lines that precede the record at `start`.
pub(super) fn count_empty_lines(text: &str, start: usize) -> usize {
    let previous_end = text[..start].trim_end_matches(['\r', '\n']).len();
    count_line_breaks(&text[previous_end..skip_line_breaks(text, start)]).saturating_sub(1)
}

/// The first records of a table, without those whose cells are all empty.
pub(super) struct Sample {
    pub records: Vec<Record<String>>,
    pub delimiter: u8,
}

impl Sample {
    /// Splits the start of `text` at the delimiter that puts the most bytes into numbers.
    pub fn new(text: &str) -> Result<Self, FileError> {
        // Excel takes the delimiter from a first line such as `sep=;`.
        if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = *text.as_bytes() {
            return Self::split(text, "sep=;".len(), delimiter);
        }
        // A quote may be open under one delimiter and closed under another.
        let samples = DELIMITERS.iter().rev().map(|&delimiter| Self::split(text, 0, delimiter));
        let mut first_error = None;
        let samples =
            samples.filter_map(|sample| sample.map_err(|error| first_error = Some(error)).ok());
        let scored = samples.map(|sample| (sample.count_numeric_bytes(), sample));
        let best = scored.filter(|&(score, _)| score > 0).max_by_key(|&(score, _)| score);
        match (best, first_error) {
            (Some((_, sample)), _) if sample.delimiter != b',' => Ok(sample),
            (Some((_, sample)), _) => match Self::split(text, 0, NO_DELIMITER) {
                Ok(lines) if lines.is_decimal_column(text)? => Ok(lines),
                _ => Ok(sample),
            },
            (None, Some(error)) => Err(error),
            (None, None) => Self::split(text, 0, NO_DELIMITER),
        }
    }

    fn split(text: &str, first_offset: usize, delimiter: u8) -> Result<Self, FileError> {
        let mut reader = Records::new(text, first_offset, delimiter);
        let mut records = Vec::new();
        while let Some(record) = reader.read_record()? {
            let Record { start, end, .. } = record;
            if record.count_non_empty() > 0 {
                let cells = record.cells.into_iter().map(String::from).collect();
                records.push(Record { cells, start, end });
            }
            if records.len() >= if end > MAX_SAMPLE_BYTES { MIN_SAMPLE_LEN } else { MAX_SAMPLE_LEN }
            {
                break;
            }
        }
        Ok(Self { records, delimiter })
    }

    /// Returns the length of the numbers in the later half of the records, which has no titles. It
    /// is 0 unless the delimiter splits at least half of those.
    fn count_numeric_bytes(&self) -> usize {
        let later_half = &self.records[self.records.len() / 2..];
        let is_split = |record: &&Record<String>| record.cells.len() > 1 && !record.is_comment();
        let split_records = Vec::from_iter(later_half.iter().filter(is_split));
        let cells = split_records.iter().flat_map(|record| &record.cells);
        let numbers = cells.filter(|cell| classify_cell(cell) == CellKind::Number);
        if 2 * split_records.len() < later_half.len() { 0 } else { numbers.map(String::len).sum() }
    }

    /// Returns true if these unsplit lines are one column with decimal commas, and false if the
    /// commas are delimiters. `1,5` can be either.
    fn is_decimal_column(&self, text: &str) -> Result<bool, FileError> {
        let lines = Vec::from_iter(self.records.iter().map(|record| &*record.cells[0]));
        let is_number =
            |line: &str| parse_number(line, DecimalMark::Comma).is_some() && !line.contains('.');
        let Some(first) = lines.iter().position(|line| is_number(line)) else { return Ok(false) };
        let (titles, numbers) = lines.split_at(first);
        if !numbers.iter().all(|line| is_number(line) || is_missing(line)) {
            return Ok(false);
        }
        let has_one_name =
            titles.last().is_some_and(|line| !line.contains(',') && !line.starts_with('#'));
        let has_two_names = titles.last().is_some_and(|line| line.contains(','));
        // No program writes an integer as -0 or 05.
        let is_fraction = |line: &&str| {
            line.split_once(',').is_some_and(|(integer, fraction)| {
                integer == "-0" || fraction.len() > 1 && fraction.starts_with('0')
            })
        };
        if !has_two_names && numbers.iter().any(is_fraction) {
            return Ok(true);
        }
        if has_one_name && numbers.iter().all(|line| line.contains(',')) {
            return Err(FileError::invalid_input(format!(
                "line {} has {:?}, which may be one number with a decimal comma, or two numbers: \
                 insert the first line `sep=;` for one, or `sep=,` for two",
                find_line_number(text, self.records[first].start),
                numbers[0]
            )));
        }
        Ok(has_one_name)
    }
}
