use super::*;

#[test]
fn hidden_values_keep_the_width_of_a_wide_gap() {
    let missing = Vec::from_iter((0..2000).map(|index| (600..1400).contains(&index)));
    let counts = (0..4).map(|seed| select_hidden_values(&missing, &[2000], &[], seed).len());
    let total: usize = counts.sum();
    assert!(total > 4 * 200, "{total}");
}

#[test]
fn hidden_values_keep_whole_lines_and_their_variable() {
    let shape = [60, 10, 3];
    // 40% of the lines along the second axis are missing, in the last variable only.
    let is_missing = |offset: usize| offset % 3 == 2 && (offset / 30).pow(3) % 61 < 24;
    let missing = Vec::from_iter((0..1800).map(is_missing));
    let hidden = select_hidden_values(&missing, &shape, &[2], 0);
    assert!((10..=60).contains(&hidden.len()), "{}", hidden.len());
    assert!(hidden.iter().all(|&offset| offset % 3 == 2 && !missing[offset]));
    assert!(hidden.chunk_by(|a, b| a / 30 == b / 30).all(|line| line.len() == 10));
}
