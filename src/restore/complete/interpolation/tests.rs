use super::*;

#[test]
fn cubic_interpolation_is_exact_for_cubics_and_repeats_the_ends() {
    let get_value = |index: usize| (index as f64 - 4.0).powi(3);
    let mut values = Vec::from_iter((0..24).map(|offset| match (offset / 2, offset % 2) {
        (0 | 4 | 5 | 7 | 11, _) | (_, 1) => f64::NAN,
        (index, _) => get_value(index),
    }));
    interpolate_lines(&mut values, &[12, 2], 0, 2).unwrap();
    for (index, pair) in values.chunks(2).enumerate() {
        assert!((pair[0] - get_value(index.clamp(1, 10))).abs() < 1e-12, "{index}");
        assert!(pair[1].is_nan());
    }
}
