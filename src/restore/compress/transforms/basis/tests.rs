use super::*;
use crate::tensor::{Tensor, compute_sum_of_squares};

#[test]
fn bases_are_invertible_and_nearly_orthonormal_along_any_axis() {
    for shape in [[3, 8, 5], [2, 37, 700], [1, 600, 33], [70, 9, 1]] {
        let original = Tensor::<f64, 3>::random(shape, 0).into_vec();
        for (basis, axis) in [(Basis::Wavelet, 1), (Basis::Wavelet, 2), (Basis::Dct, 1)] {
            let mut values = original.clone();
            basis.apply(&mut values, &shape, axis, Direction::Forward).unwrap();
            let gain = compute_sum_of_squares(&values) / compute_sum_of_squares(&original);
            assert!((0.85..1.25).contains(&gain), "{gain} for {basis:?} of {shape:?}");
            basis.apply(&mut values, &shape, axis, Direction::Inverse).unwrap();
            assert!(values.iter().zip(&original).all(|(a, b)| (a - b).abs() < 1e-12));
        }
    }
}

#[test]
fn wavelet_has_four_vanishing_moments() {
    let cubic = |[_, y, x]: [usize; 3]| (y as f64 - 9.0).powi(3) * (1 + x) as f64;
    let mut tensor = Tensor::from_fn([2, 41, 3], cubic);
    Basis::Wavelet.apply(tensor.as_mut_slice(), &[2, 41, 3], 1, Direction::Forward).unwrap();
    assert!(tensor.slice(1, 23..39).unwrap().norm_max() < 1e-8);
}
