use super::*;
use crate::restore::nonlocal::Layout;

#[test]
fn blocks_process_each_value_once() {
    // So many channels would need several blocks. The last axis is stored first.
    let layout = Layout { channel_count: 1 << 16, extent: &[70, 1, 25], frame_axis: None };
    let axes = Axes::new::<f32>(layout, &[], None);
    let search =
        Search { patch: vec![2; 2], stride: vec![2; 2], window: vec![3; 2], group_size: 4 };
    let partition = Partition::new(&axes, layout.channel_count, &search);
    let cores = partition.split_all();
    assert!(cores.len() > 8);
    let original: Vec<f32> = (0..2 * layout.plane_len()).map(|index| index as f32).collect();
    let mut planes = original.clone();
    let add_half = |block: &Block, planes: &[f32]| {
        Ok(block.read_planes(planes)?.iter().map(|value| value + 0.5).collect())
    };
    partition.process_blocks(&cores, &mut planes, 0.0, &add_half).unwrap();
    assert!(planes.iter().zip(original).all(|(&actual, value)| actual == value + 0.5));
}
