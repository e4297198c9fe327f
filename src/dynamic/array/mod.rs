//! Arrays whose order and element type are known only at run time, with their axis labels and
//! metadata.

mod alpha;
pub(crate) mod axes;
mod buffer;
mod cow;
pub(crate) mod data;
pub(crate) mod dense;
pub(crate) mod element;
mod nodata;
pub(crate) mod roles;
pub(crate) mod sparse;
pub(crate) mod table;
