//! The conjugate symmetry of the transformed slices of a real tensor.

use rayon::prelude::*;

use super::TubePlan;
use crate::Scalar;
use crate::support::fork_join::EraseJoins;
use crate::tensor::strided::CHUNK_LEN;

/// The relation of a transformed slice to its conjugate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SliceSymmetry {
    /// The slice is its own conjugate.
    Real,
    /// A complex slice that no earlier slice determines. `mirror_index` is the index of its
    /// conjugate, if the plan stores that too.
    Complex { mirror_index: Option<usize> },
    /// The conjugate of the earlier slice at `source_index`.
    Mirror { source_index: usize },
}

/// Returns the symmetry of the slice at `index` of `plan`.
pub(crate) fn classify_slice<T: Scalar, V: Scalar>(
    plan: &dyn TubePlan<T, V>,
    index: usize,
) -> SliceSymmetry {
    if !V::IS_COMPLEX {
        return SliceSymmetry::Real;
    }
    match if T::IS_COMPLEX { None } else { plan.conjugate_of(index) } {
        Some(conjugate_index) if conjugate_index == index => SliceSymmetry::Real,
        Some(source_index) if source_index < index => SliceSymmetry::Mirror { source_index },
        mirror_index => SliceSymmetry::Complex { mirror_index },
    }
}

/// Makes conjugate pairs of slices in `spectra` exact conjugates, and self-conjugate slices real.
/// Factorizations are not unique, so a rounding error could otherwise give a pair unrelated factors.
pub(super) fn enforce_conjugate_symmetry<T: Scalar, V: Scalar>(
    plan: &dyn TubePlan<T, V>,
    spectra: &mut [V],
) {
    if T::IS_COMPLEX || !V::IS_COMPLEX || spectra.is_empty() {
        return;
    }
    let find_pair = |index| match classify_slice(plan, index) {
        SliceSymmetry::Real => Some((index, index)),
        SliceSymmetry::Mirror { source_index } => Some((index, source_index)),
        SliceSymmetry::Complex { .. } => None,
    };
    let pairs = Vec::from_iter((0..plan.slices()).filter_map(find_pair));
    let tubes = spectra.par_chunks_exact_mut(plan.slices());
    tubes.with_min_len(CHUNK_LEN / plan.slices()).erase_joins().for_each(|tube| {
        for &(index, source_index) in &pairs {
            let real = V::from_complex(tube[index].to_complex().re.into());
            tube[index] = if index == source_index { real } else { tube[source_index].conjugate() };
        }
    });
}
