//! MAT files of versions 5 to 7: a sequence of tagged data elements, with each variable optionally
//! deflated. Version 7.3 is HDF5.
//!
//! Only the selected variable or field is loaded, and the rest is skipped. No existing crate does
//! that, or reports a failed write: see `docs/architecture.md`.

mod read;
mod selector;
mod stream;
#[cfg(feature = "hdf5")]
mod version_7_3;
mod write;

pub(in crate::io) use read::read_data;
pub(in crate::io) use write::{ensure_array_fits, write_variables};

use crate::io::ElementType::{self, *};

/// The length in bytes of the file header. Its last four bytes are the version and the byte order.
const PREAMBLE_LEN: usize = 128;
const VERSION: u16 = 0x0100;

/// The tags of the non-numeric data elements `miMATRIX` and `miCOMPRESSED`.
const MATRIX_TAG: u32 = 14;
const COMPRESSED_TAG: u32 = 15;

/// The array flags of a matrix. The low byte of the same word is its class.
const COMPLEX_FLAG: u32 = 0x0800;
const LOGICAL_FLAG: u32 = 0x0200;

/// A numeric type, with its array class and its data element tag.
struct NumericType {
    element: ElementType,
    class: u8,
    tag: u32,
}

const NUMERIC_TYPES: [NumericType; 10] = [
    NumericType { element: F64, class: 6, tag: 9 },
    NumericType { element: F32, class: 7, tag: 7 },
    NumericType { element: I8, class: 8, tag: 1 },
    NumericType { element: U8, class: 9, tag: 2 },
    NumericType { element: I16, class: 10, tag: 3 },
    NumericType { element: U16, class: 11, tag: 4 },
    NumericType { element: I32, class: 12, tag: 5 },
    NumericType { element: U32, class: 13, tag: 6 },
    NumericType { element: I64, class: 14, tag: 12 },
    NumericType { element: U64, class: 15, tag: 13 },
];
