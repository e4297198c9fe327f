use super::*;
use crate::restore::nonlocal::tests::make_noise;
use crate::support::simd::{Kernel, vectorize};
use crate::tensor::strided::compute_offsets;

/// Checks patches of 3 rows of the given width.
struct PackingCheck(usize);

impl<T: Real> Kernel<T> for PackingCheck {
    type Output = ();

    fn run<L: Lanes<T>>(self, lanes: L) {
        let patch_shape = [3, self.0];
        let packer = PatchPacker::new(&Stencil::new(&[8, 40], &patch_shape), L::WIDTH);
        let offsets = compute_offsets(&patch_shape, &[40, 1]);
        let starts: LaneStarts = std::array::from_fn(|lane| (lane % 5 * 40 + lane) as u32);
        let values = make_noise::<T>(8 * 40 + MAX_LANE_COUNT, 0);
        let mut patch = vec![L::Vector::zeroed(); offsets.len()];
        packer.gather(lanes, &values, &starts, &mut patch);
        let mut sums = values.clone();
        packer.scatter(lanes, &mut sums, &starts, &patch);

        let mut expected_sums = values.clone();
        for (samples, offset) in cast_slice::<_, T>(&patch).chunks(L::WIDTH).zip(offsets) {
            for (&sample, start) in samples.iter().zip(starts) {
                assert_eq!(sample, values[start as usize + offset]);
                expected_sums[start as usize + offset] += sample;
            }
        }
        assert_eq!(sums, expected_sums);
    }
}

#[test]
fn gather_and_scatter_match_their_definition() {
    for width in [1, 5, 8, 19] {
        vectorize::<f32, _>(PackingCheck(width));
        vectorize::<f64, _>(PackingCheck(width));
    }
}
