use super::*;
use crate::tensor::Tensor;

#[test]
fn solution_minimizes_the_prediction_errors() {
    let filter = [1.0, -0.9, 0.4];
    let mut signal = Tensor::<f64, 1>::random([30], 0).as_slice().to_vec();
    let missing = [0, 1, 6, 8, 9, 10, 11, 12, 20, 28, 29];
    solve_missing(&mut signal, &missing, &filter);
    let compute_error = |end: usize| (0..3).map(|lag| filter[lag] * signal[end - lag]).sum::<f64>();
    for index in &missing[2..9] {
        let gradient: f64 = (0..3).map(|lag| filter[lag] * compute_error(index + lag)).sum();
        assert!(gradient.abs() < 1e-12, "{index}");
    }
    // The ends are the forward and the backward predictions.
    let errors = [compute_error(28), compute_error(29), dot(&filter, &signal[..3])];
    assert!(errors.iter().all(|error| error.abs() < 1e-12), "{errors:?}");
}
