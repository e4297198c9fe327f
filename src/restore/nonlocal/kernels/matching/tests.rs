use super::*;
use crate::restore::nonlocal::tests::make_noise;
use crate::tensor::strided::unravel_index;

#[test]
fn groups_are_the_nearest_patches_of_the_window() {
    let cases: [([&[usize]; 3], usize); 4] = [
        ([&[300], &[9], &[100]], 24),
        ([&[30, 50], &[5, 4], &[11, 32]], 40),
        ([&[6, 9, 8], &[1, 3, 3], &[3, 5, 6]], 90),
        ([&[4, 4], &[4, 4], &[1, 1]], 1),
    ];
    for ([shape, patch, window], group_size) in cases {
        let search =
            Search { patch: patch.into(), stride: patch.into(), window: window.into(), group_size };
        let strides = compute_row_major_strides(shape);
        let guide = make_noise::<f32>(shape.iter().product::<usize>() + MAX_LANE_COUNT, 0);
        let position_counts: Vec<usize> =
            shape.iter().zip(patch).map(|(length, side)| length - side + 1).collect();
        let references: Vec<usize> =
            compute_offsets(&position_counts, &strides).into_iter().step_by(17).collect();
        let groups = match_groups(&guide, shape, &search, &references);
        let members = groups.iter_batches().flat_map(|batch| {
            (0..batch.active_count)
                .map(move |lane| batch.members.iter().map(move |starts| starts[lane] as usize))
        });
        let members: Vec<Vec<usize>> = members.map(Iterator::collect).collect();
        assert_eq!(members.len(), references.len());
        for (mut actual, &reference) in members.into_iter().zip(&references) {
            let samples = compute_offsets(patch, &strides);
            let compute_distance = |start: usize| -> f32 {
                samples.iter().map(|at| (guide[start + at] - guide[reference + at]).powi(2)).sum()
            };
            let index = unravel_index(reference, shape);
            let window_start: usize = (0..shape.len())
                .map(|axis| strides[axis] * search.clamp_window(axis, shape[axis], index[axis]))
                .sum();
            let candidates: Vec<usize> =
                compute_offsets(window, &strides).iter().map(|at| window_start + at).collect();
            let mut distances: Vec<f32> =
                candidates.iter().map(|&at| compute_distance(at)).collect();
            distances.sort_by(f32::total_cmp);
            assert_eq!(actual[0], reference);
            actual.sort_unstable();
            actual.dedup();
            assert_eq!(actual.len(), group_size);
            for start in actual {
                assert!(candidates.contains(&start));
                // A sort key keeps 14 bits of these distances.
                assert!(compute_distance(start) <= distances[group_size - 1] * 1.0002);
            }
        }
    }
}
