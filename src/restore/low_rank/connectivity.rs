//! The entries that no known value determines.
//!
//! Known tubes connect their row and their column. The low-rank estimate is arbitrary between a row
//! and a column that no such path connects, as for an empty row or under a checkerboard mask.

use super::samples::{SEGMENT_LEN, SampleReader};
use crate::Real;

/// The connected components of the bipartite graph of rows and columns.
pub(in crate::restore) struct Components {
    /// The component of each row, followed by that of each column.
    labels: Vec<usize>,
    shape: [usize; 3],
}

impl Components {
    /// Finds the components of the entries that are not NaN, by union-find. `shape` is
    /// `[rows, columns, tube_size]`. Returns `None` if there is only one.
    pub(in crate::restore) fn find<T: Real>(
        data: SampleReader<T>,
        shape: [usize; 3],
    ) -> Option<Self> {
        let [rows, columns, tube_size] = shape;
        let mut parents = Vec::from_iter(0..rows + columns);
        let mut component_count = parents.len();
        let length = rows * columns * tube_size;
        let mut buffer = [T::zero(); SEGMENT_LEN];
        for start in (0..length).step_by(SEGMENT_LEN) {
            let segment = &mut buffer[..SEGMENT_LEN.min(length - start)];
            data(start, segment);
            let mut next_offset = start;
            for (value, offset) in segment.iter().zip(start..) {
                if offset < next_offset || value.is_nan() {
                    continue;
                }
                let tube = offset / tube_size;
                next_offset = (tube + 1) * tube_size;
                let row_root = find_root(&mut parents, tube / columns);
                let column_root = find_root(&mut parents, rows + tube % columns);
                component_count -= usize::from(row_root != column_root);
                parents[row_root] = column_root;
            }
        }
        let labels = (0..rows + columns).map(|node| find_root(&mut parents, node));
        (component_count > 1).then(|| Self { labels: labels.collect(), shape })
    }

    /// Returns true if a path of known entries joins `row` and `column`.
    #[inline]
    pub(in crate::restore) fn connects(&self, row: usize, column: usize) -> bool {
        self.labels[row] == self.labels[self.shape[0] + column]
    }

    /// Returns the row-major offset of each entry whose row and column are in different components.
    pub(super) fn list_undetermined(&self) -> impl Iterator<Item = usize> {
        let [rows, columns, tube_size] = self.shape;
        (0..rows * columns)
            .filter(move |tube| !self.connects(tube / columns, tube % columns))
            .flat_map(move |tube| tube * tube_size..(tube + 1) * tube_size)
    }
}

/// Returns the root of `node`, with path halving.
fn find_root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}
