//! The vector kernels: block matching, and the linear algebra of one group in each lane.

pub(super) mod matching;
pub(super) mod matrices;
pub(super) mod packing;
pub(super) mod ridge;
