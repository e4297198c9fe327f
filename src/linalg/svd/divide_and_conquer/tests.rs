use super::*;
use crate::linalg::test_support::*;

#[test]
fn factors_above_the_recursion_threshold_match_the_definition() {
    let matrix = make_random::<f64>([270, 140], 0);
    let factors = decompose_by_faer(&matrix).unwrap();
    assert!(is_accurate(&matrix, &factors));
    let [matrix, u, v] =
        [&matrix, &factors.u, &factors.v].map(|matrix| to_reference(matrix.as_ref()));
    assert_diagonalizes::<f64>(&matrix, &u, &factors.values, &v);
}

#[test]
fn one_perturbed_entry_of_any_factor_is_rejected() {
    let matrix = make_random::<f64>([150, 140], 0);
    let perturbations: [fn(&mut SvdFactors<f64>); 4] = [
        |factors| factors.u[(3, 139)] += 1e-11,
        |factors| factors.v[(3, 139)] += 1e-11,
        |factors| factors.values[139] += 1e-9,
        |factors| factors.values[139] = f64::NAN,
    ];
    for perturb_factors in perturbations {
        let mut factors = decompose_by_faer(&matrix).unwrap();
        assert!(is_accurate(&matrix, &factors));
        perturb_factors(&mut factors);
        assert!(!is_accurate(&matrix, &factors));
    }
}

#[test]
fn only_large_f64_matrices_are_accepted() {
    let shape = [MIN_COLUMN_COUNT; 2];
    assert!(try_divide_and_conquer(&make_random::<f64>(shape, 0)).is_some());
    assert!(try_divide_and_conquer(&make_random::<f32>(shape, 0)).is_none());
    assert!(try_divide_and_conquer(&make_random::<f64>([9, 9], 0)).is_none());
}
