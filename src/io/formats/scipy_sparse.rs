//! Sparse arrays in NPZ files, in the layout of `scipy.sparse.load_npz`, which needs SciPy 1.17 for
//! more than two axes.

use crate::dynamic::array::dense::to_fixed_order;
use crate::dynamic::array::sparse::{expand_index_pointers, to_index_array, to_indices};
use crate::dynamic::{Array, ElementType, SparseArray};
use crate::io::{Archive, Members};
use crate::support::memory;
use crate::{FileError, Result};

impl SparseArray {
    /// Returns the members of an NPZ file in SciPy's `coo` format, which supports any order.
    #[doc(alias("tocoo"))]
    pub fn into_coo(self) -> Members {
        let shape = [self.shape.len(), self.values.shape()[0]];
        let coordinates = to_index_array(&shape, self.coordinates);
        make_common_members("coo", self.shape, self.values).array("coords", coordinates)
    }

    /// Returns the members of an NPZ file in SciPy's `csc` format.
    ///
    /// # Errors
    ///
    /// If the array is not a matrix, or the result does not fit in memory.
    #[doc(alias("tocsc"))]
    pub fn into_csc(self) -> Result<Members> {
        let [_, column_count] = to_fixed_order(&self.shape)?;
        let entry_count = self.values.shape()[0];
        let (rows, columns) = self.coordinates.split_at(entry_count);
        let mut order = Vec::from_iter(0..entry_count);
        order.sort_by_key(|&entry| columns[entry]);

        let values = self.values.gather_elements(order.iter().copied())?;
        let mut starts: Vec<usize> = memory::zeroed(&[column_count.saturating_add(1)])?;
        columns.iter().for_each(|&column| starts[column + 1] += 1);
        (0..column_count).for_each(|column| starts[column + 1] += starts[column]);
        let rows = order.iter().map(|&entry| rows[entry]).collect();
        Ok(make_common_members("csc", self.shape, values)
            .array("indices", to_index_array(&[entry_count], rows))
            .array("indptr", to_index_array(&[column_count + 1], starts)))
    }
}

fn make_common_members(format: &str, shape: Vec<usize>, values: Array) -> Members {
    Members::default()
        .text("format", format)
        .array("_is_array", Array::new(&[], ElementType::Bool, vec![1u8]))
        .array("shape", to_index_array(&[shape.len()], shape))
        .array("data", values)
}

impl Archive<'_> {
    /// Returns true if the file holds a sparse array.
    pub fn is_sparse(&self) -> bool {
        ["format", "shape", "data"].iter().all(|name| self.contains(name))
    }

    /// Reads the file's sparse array, in SciPy's `coo`, `csc` or `csr` format.
    ///
    /// # Errors
    ///
    /// If a member is absent or malformed, an index is out of bounds, or the file has another
    /// sparse format.
    #[doc(alias("load_npz"))]
    pub fn sparse(&mut self) -> Result<SparseArray> {
        self.with_path_context(|archive| {
            let values = archive.array("data")?;
            let count = values.shape().iter().product();
            let shape = archive.read_indices("shape")?;
            let coordinates = match &*archive.text("format")? {
                "coo" if archive.contains("coords") => archive.read_indices("coords")?,
                "coo" => [archive.read_indices("row")?, archive.read_indices("col")?].concat(),
                "csc" => [
                    archive.read_indices("indices")?,
                    expand_index_pointers(&archive.read_indices("indptr")?, count)?,
                ]
                .concat(),
                "csr" if shape.len() == 1 => archive.read_indices("indices")?,
                "csr" => [
                    expand_index_pointers(&archive.read_indices("indptr")?, count)?,
                    archive.read_indices("indices")?,
                ]
                .concat(),
                other => Err(FileError::unsupported(
                    format!("the sparse format {other}"),
                    "save a.tocoo()",
                ))?,
            };
            SparseArray::from_coordinates(shape, coordinates, values.reshape(&[count])?)
        })
    }

    pub(in crate::io) fn read_indices(&mut self, name: &str) -> Result<Vec<usize>, FileError> {
        to_indices(self.array(name)?, name)
    }
}
