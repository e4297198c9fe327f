//! The pilot estimate: sparse coding of each patch by OMP, until the residual is at the noise
//! level.

use crate::pursuit::OmpCoder;
use crate::signal::{Tile, Tiling, WeightedSums};
use crate::support::simd::{Kernel, Lanes, add_multiple, auto_vectorize, vectorize};
use crate::{Error, Real, Result};

/// The number of patches per OMP batch.
const BATCH_SIZE: usize = 192;

/// Codes the patches of `plane`, and returns the sums and counts of their reconstructions. `atoms`
/// holds one atom per row.
pub(super) fn code_patches<T: Real>(
    tiling: &Tiling<'_>,
    plane: &[T],
    coder: &OmpCoder<'_, T>,
    atoms: &[T],
) -> Result<WeightedSums<T>> {
    let gram = coder.select_gram(plane.len())?;
    tiling.accumulate_patches(&|tile: &mut Tile<T>| {
        let region = tile.read_region(plane);
        let length = tile.stencil.len();
        let (mut patches, mut estimates) =
            (vec![T::zero(); BATCH_SIZE * length], vec![T::zero(); BATCH_SIZE * length]);
        let mut workspace = coder.create_workspace(gram, BATCH_SIZE, false)?;
        for starts in std::mem::take(&mut tile.starts).chunks(BATCH_SIZE) {
            let patches = &mut patches[..starts.len() * length];
            vectorize(CenteredPatchKernel {
                tile,
                region: &region,
                starts,
                patches,
                means: &mut estimates,
            });
            let report = coder.for_each_code(patches, &mut workspace, &mut |index, code| {
                let estimate = &mut estimates[index * length..][..length];
                auto_vectorize(
                    #[inline(always)]
                    || {
                        for &(atom, coefficient) in code {
                            add_multiple(estimate, coefficient, &atoms[atom * length..]);
                        }
                    },
                );
            })?;
            if report.is_none() {
                return Err(Error::overflow::<T>(
                    "the data scaled to its noise level",
                    tiling.extent,
                ));
            }
            auto_vectorize(
                #[inline(always)]
                || {
                    for (&start, estimate) in starts.iter().zip(estimates.chunks(length)) {
                        tile.add_patch(start, estimate, T::one());
                    }
                },
            );
        }
        Ok(())
    })
}

/// Extracts the patches at `starts`, subtracts their means, and fills `means` with one constant
/// patch for each.
struct CenteredPatchKernel<'a, T> {
    tile: &'a Tile<T>,
    region: &'a [T],
    starts: &'a [usize],
    patches: &'a mut [T],
    means: &'a mut [T],
}

impl<T: Real> Kernel<T> for CenteredPatchKernel<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) {
        let length = self.tile.stencil.len();
        let mean_weights = vec![T::from_double(1.0 / length as f64); length];
        for (&start, patch) in self.starts.iter().zip(self.patches.chunks_exact_mut(length)) {
            self.tile.stencil.extract_patch(self.region, start, patch);
        }
        for (patch, means) in
            self.patches.chunks_exact_mut(length).zip(self.means.chunks_exact_mut(length))
        {
            let mean = lanes.dot(patch, &mean_weights);
            patch.iter_mut().for_each(|value| *value -= mean);
            means.fill(mean);
        }
    }
}
