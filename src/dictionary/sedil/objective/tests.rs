use super::*;
use crate::prelude::*;

const MODES: [(usize, usize); 2] = [(3, 5), (4, 6)];

/// Returns more than one block of patches, their objective, and a point whose atoms have norms
/// below 1.
fn make_problem() -> (Tensor<f64, 2>, Objective<f64>, Vec<f64>) {
    let patches = Tensor::random([BLOCK_LEN + 7, 12], 0);
    let sample = Vec::from_iter(patches.as_slice().chunks(12).map(<[f64]>::to_vec));
    let objective = Objective::new(MODES, &sample).unwrap();
    let point = Tensor::<f64, 1>::random([objective.allocate_point().unwrap().len()], 1);
    (patches, objective, point.map(|value| 0.3 * value.tanh()).into_vec())
}

#[test]
fn objective_matches_definition() {
    let (patches, objective, point) = make_problem();
    let PointParts { factors, codes } = objective.split_point(&point);
    let count = BLOCK_LEN + 7;
    let mut expected = 0.0;
    for patch in 0..count {
        let (start, size) =
            if patch < BLOCK_LEN { (patch, BLOCK_LEN) } else { (29 * BLOCK_LEN + patch, 7) };
        let code = |atom: usize| codes[start + atom * size] * (count as f64).sqrt();
        for index in 0..12 {
            let entry = |k| factors[0][k / 6 * 3 + index / 4] * factors[1][k % 6 * 4 + index % 4];
            let reconstructed: f64 = (0..30).map(|atom| entry(atom) * code(atom)).sum();
            expected += (reconstructed - patches[[patch, index]]).powi(2) / count as f64;
        }
        let logs: f64 = (0..30).map(|atom| (100.0 * code(atom).powi(2)).ln_1p()).sum();
        expected += SPARSITY_WEIGHT * 12.0 / 30.0 * logs / count as f64;
    }
    for (atoms, (length, count)) in factors.into_iter().zip(MODES) {
        let cosine = |i, j| dot(&atoms[i * length..][..length], &atoms[j * length..][..length]);
        let pairs = Vec::from_iter((0..count).flat_map(|i| (0..i).map(move |j| cosine(i, j))));
        let logs: f64 =
            pairs.iter().map(|cosine| (1.0 + BARRIER_OFFSET - cosine * cosine).ln()).sum();
        expected -= COHERENCE_WEIGHT * logs / pairs.len() as f64;
    }
    let actual = objective.compute_value(&point, &mut point.clone(), false);
    assert!((actual - expected).abs() < 1e-12 * expected, "{actual} against {expected}");
}

#[test]
fn gradient_matches_finite_differences() {
    let (_, objective, point) = make_problem();
    let mut gradient = point.clone();
    let mut unused = point.clone();
    objective.compute_value(&point, &mut gradient, true);
    for index in (0..39).chain((39..point.len()).step_by(13)) {
        let [forward, backward] = [1e-6, -1e-6].map(|step| {
            let mut perturbed = point.clone();
            perturbed[index] += step;
            objective.compute_value(&perturbed, &mut unused, false)
        });
        let actual = gradient[index];
        let expected = (forward - backward) / 2e-6;
        assert!((actual - expected).abs() < 1e-7, "at {index}: {actual} against {expected}");
    }
}
