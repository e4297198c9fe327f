//! Writing an array as a table, with the header, the labels and the separators of its input.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::Write;

use bytemuck::pod_read_unaligned;

use super::cell::{CellKind, classify_cell};
use super::time::is_time_name;
use crate::FileError;
use crate::dynamic::array::table::LabelColumn;
use crate::dynamic::{Array, Data, ElementType};

/// Spreadsheets read a name that starts with one of these and has a digit, such as `SEPT2`, as a
/// date.
const MONTH_PREFIXES: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The number of digits of an integer that spreadsheets keep.
const MAX_DIGIT_COUNT: usize = 15;

enum Column<'a> {
    /// The times at this sample rate.
    Times(f64),
    Labels(&'a LabelColumn),
    /// The column of the array with this index.
    Values(usize),
}

/// Returns the rows and the columns of `array`. A vector is one column, and beyond two axes those
/// of length 1 are dropped.
pub(in crate::io) fn get_table_shape(array: &Array) -> Result<[usize; 2], FileError> {
    let mut shape = array.shape().to_vec();
    if shape.len() > 2 {
        shape.retain(|&length| length != 1);
    }
    if shape.len() > 2 || shape.contains(&0) || array.element().is_complex() {
        return Err(FileError::invalid_output(format!(
            "a table holds a real matrix that is not empty, but the array is {array:?}: use .npz or .mat"
        )));
    }
    Ok([0, 1].map(|axis| shape.get(axis).copied().unwrap_or(1)))
}

pub(in crate::io) fn write_table(
    target: &mut dyn Write,
    Data { array, form }: &Data,
    is_tab_separated: bool,
) -> Result<(), FileError> {
    let [mut row_count, mut column_count] = get_table_shape(array)?;
    let mut strides = [column_count, 1];
    let axes = form.axes.as_ref().map_or("", |axes| axes.as_str());
    // Samples are rows, unless the input was a table with another layout.
    let is_transposed = axes == "ct" && form.table.is_none() && form.channel_names.is_empty();
    if is_transposed {
        (row_count, column_count) = (column_count, row_count);
        strides.reverse();
    }
    let labels = form.table.iter().flat_map(|table| &table.label_columns);
    let labels = Vec::from_iter(labels.filter(|labels| labels.row_count() == row_count));
    let mut columns = Vec::from_iter((0..column_count).map(Column::Values));
    for labels in labels.iter().rev() {
        columns.insert(labels.position.min(column_count), Column::Labels(labels));
    }
    let needs_times = (is_transposed || matches!(axes, "t" | "tc"))
        && !labels.iter().any(|labels| is_time_name(&labels.name));
    let sample_rate = form.sample_rate.filter(|_| needs_times);
    columns.splice(..0, sample_rate.map(Column::Times));

    let has_names = form.channel_names.len() == column_count;
    let has_header =
        has_names || sample_rate.is_some() || labels.iter().any(|labels| !labels.name.is_empty());
    let names = Vec::from_iter(columns.iter().map(|column| match *column {
        Column::Times(_) => "time".into(),
        Column::Labels(labels) => escape_text(&labels.name),
        Column::Values(index) if has_names => escape_text(&form.channel_names[index]),
        Column::Values(index) => format!("channel_{index}").into(),
    }));
    let is_ascii =
        |labels: &&LabelColumn| (0..row_count).all(|row| labels.get_cell(row).is_ascii());
    if !names.iter().all(|name| name.is_ascii()) || !labels.iter().all(is_ascii) {
        // Without a byte-order mark, Excel does not assume UTF-8.
        target.write_all("\u{feff}".as_bytes())?;
    }

    let has_decimal_comma = form.table.as_ref().is_some_and(|table| table.has_decimal_comma);
    let had_semicolons = form.table.as_ref().is_some_and(|table| table.delimiter == b';');
    let delimiter = match is_tab_separated {
        true => b'\t',
        // A single column has no delimiter to show, so its decimal commas must be quoted.
        false if (has_decimal_comma || had_semicolons) && columns.len() > 1 => b';',
        false => b',',
    };
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(target);
    if has_header {
        writer.write_record(names.iter().map(|name| name.as_bytes()))?;
    }
    let element = array.element();
    let mut number = String::new();
    for row in 0..row_count {
        for column in &columns {
            number.clear();
            match *column {
                Column::Labels(labels) => {
                    writer.write_field(escape_label(labels.get_cell(row)).as_bytes())?;
                    continue;
                }
                Column::Times(rate) => write!(number, "{}", row as f64 / rate),
                Column::Values(index) => {
                    let offset = (row * strides[0] + index * strides[1]) * element.size();
                    format_number(
                        &mut number,
                        element,
                        &array.as_bytes()[offset..][..element.size()],
                    )
                }
            }
            .expect("a string accepts any text");
            let cell = match &*number {
                // A row of empty cells would be taken for padding, unless it has a label.
                "NaN" if has_header && columns.len() > column_count => "",
                // Without a header, the fraction shows that a first row 0, 1, 2 is data.
                number if has_header => number.strip_suffix(".0").unwrap_or(number),
                number => number,
            };
            match has_decimal_comma {
                true => writer.write_field(cell.replace('.', ","))?,
                false => writer.write_field(cell)?,
            }
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(writer.flush()?)
}

/// Appends the shortest text that identifies the value in `bytes` among those of type `element`.
fn format_number(text: &mut String, element: ElementType, bytes: &[u8]) -> std::fmt::Result {
    match element {
        ElementType::I64 => write!(text, "{}", pod_read_unaligned::<i64>(bytes)),
        ElementType::U64 => write!(text, "{}", pod_read_unaligned::<u64>(bytes)),
        ElementType::F64 => write!(text, "{:?}", pod_read_unaligned::<f64>(bytes)),
        ElementType::F32 => write!(text, "{:?}", pod_read_unaligned::<f32>(bytes)),
        _ => {
            let mut value = [0.0f64];
            element.load_values(bytes, &mut value);
            if element.is_float() {
                write!(text, "{:?}", value[0])
            } else {
                write!(text, "{}", value[0])
            }
        }
    }
}

/// Prefixes an apostrophe if a spreadsheet might read `text` as a formula, a number or a date.
fn escape_text(text: &str) -> Cow<'_, str> {
    let prefix = text.get(..3).unwrap_or("");
    let is_date = MONTH_PREFIXES.iter().any(|month| prefix.eq_ignore_ascii_case(month))
        && text.contains(|letter: char| letter.is_ascii_digit());
    let is_plain =
        text.starts_with(char::is_alphabetic) && classify_cell(text) == CellKind::Text && !is_date;
    // A spreadsheet of another locale splits at other delimiters, where a formula could start.
    let mut escaped = String::from(if is_plain || text.is_empty() { "" } else { "'" });
    let mut is_cell_start = false;
    for letter in text.chars() {
        if is_cell_start && "=+-@".contains(letter) {
            escaped.push('\'');
        }
        is_cell_start = ",;\t\r\n".contains(letter) || is_cell_start && letter == '"';
        escaped.push(letter);
    }
    if escaped.len() == text.len() { text.into() } else { escaped.into() }
}

/// [`escape_text`], except for times, indices and timestamps, which are not meant as text.
fn escape_label(label: &str) -> Cow<'_, str> {
    let digits = label.strip_prefix('-').unwrap_or(label);
    let integer_len = digits.bytes().take_while(u8::is_ascii_digit).count();
    let is_number = classify_cell(label) == CellKind::Number
        && (integer_len == 1
            || (2..=MAX_DIGIT_COUNT).contains(&integer_len) && !digits.starts_with('0'));
    let has_year = label.split(['-', '/', '.', ' ']).any(|part| part.len() == 4);
    let is_timestamp = label.starts_with(|letter: char| letter.is_ascii_digit())
        && label.chars().all(|letter| letter.is_ascii_digit() || "-/.:,+ TZAPM".contains(letter))
        && (label.contains(':') || has_year && label.matches(['-', '/', '.']).count() == 2);
    if is_number || is_timestamp { label.into() } else { escape_text(label) }
}
