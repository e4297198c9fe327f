//! Text tables, as spreadsheets, pandas, R and NumPy save them. The csv crate splits and quotes
//! the cells.
//!
//! The first records decide the delimiter (`records`), the header (`header`) and the role of each
//! column (`columns`). Every record is then checked against them (`read`).

mod cell;
mod columns;
mod header;
mod read;
mod records;
mod time;
mod write;

pub(in crate::io) use read::read_table;
pub(in crate::io) use write::{get_table_shape, write_table};
