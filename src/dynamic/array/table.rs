//! The parts of a text table that are not in its array.

use std::sync::Arc;

use crate::dynamic::{Data, Form};

impl Data {
    /// Takes the column names and the separators of a table with `form`, for a matrix whose columns
    /// correspond to that table's.
    pub fn with_columns_of(mut self, form: &Form) -> Self {
        self.form.channel_names.clone_from(&form.channel_names);
        self.form.table =
            form.table.as_deref().map(|&TableForm { delimiter, has_decimal_comma, .. }| {
                Arc::new(TableForm { delimiter, has_decimal_comma, label_columns: Vec::new() })
            });
        self
    }

    /// Takes the labels, such as times, and the separators of a table with `form`, for a matrix
    /// whose rows correspond to that table's.
    pub fn with_rows_of(mut self, form: &Form) -> Self {
        self.form.table = form.table.clone().or(self.form.table);
        self
    }
}

/// What is needed to write a result as the table that its input was.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableForm {
    /// The byte between cells.
    pub delimiter: u8,
    pub has_decimal_comma: bool,
    /// In the order of the file.
    pub label_columns: Vec<LabelColumn>,
}

/// A column of times, indices or text, which is carried beside the array and not computed on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LabelColumn {
    /// The number of the array's columns that precede it.
    pub position: usize,
    pub name: String,
    /// The cells, concatenated.
    text: String,
    /// The offset in `text` at which each cell ends.
    ends: Vec<usize>,
}

#[cfg(feature = "recordings")]
impl LabelColumn {
    pub fn push_cell(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub fn row_count(&self) -> usize {
        self.ends.len()
    }

    pub fn get_cell(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[row]]
    }
}
