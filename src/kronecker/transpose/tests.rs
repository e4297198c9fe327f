use super::*;
use crate::tensor::indices;

fn assert_transposes<const LANE_COUNT: usize>()
where
    [u32; LANE_COUNT]: Pod,
{
    for [signal_count, signal_len] in indices([LANE_COUNT, 2 * LANE_COUNT + 2]) {
        let [signal_count, signal_len] = [signal_count + 1, signal_len + 1];
        let signals = Vec::from_iter(1..=(signal_count * signal_len) as u32);
        let mut vectors = vec![[0u32; LANE_COUNT]; signal_len];
        pack_lanes(&signals, &mut vectors);
        for [lane, sample] in indices([signal_count, signal_len]) {
            assert_eq!(vectors[sample][lane], signals[lane * signal_len + sample]);
        }
        let mut unpacked = vec![0u32; signals.len()];
        unpack_lanes(&vectors, &mut unpacked);
        assert_eq!(unpacked, signals);
    }
}

#[test]
fn packing_transposes_full_and_partial_blocks() {
    assert_transposes::<1>();
    assert_transposes::<2>();
    assert_transposes::<4>();
    assert_transposes::<8>();
    assert_transposes::<16>();
}
