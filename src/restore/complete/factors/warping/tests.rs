use super::*;
use crate::tensor::Tensor;

#[test]
fn lognormal_values_become_normal_and_keep_their_mean() {
    let values = Tensor::<f64, 1>::random([4000], 0).map(f64::exp);
    let warp = Warp::fit(values.as_slice().iter().copied());
    let warped = values.map(|value| warp.apply(value));
    let compute_mean = |tensor: &Tensor<f64, 1>| tensor.as_slice().iter().sum::<f64>() / 4000.0;
    let mean = compute_mean(&warped);
    let deviation = compute_mean(&warped.map(|value| (value - mean).powi(2))).sqrt();
    let ratio = warp.compute_inverse_mean::<f64>(mean, deviation) / compute_mean(&values);
    assert!((ratio - 1.0).abs() < 0.05, "{ratio}");
    assert!((warp.compute_inverse_mean::<f64>(warp.apply(2.0), 0.0) - 2.0).abs() < 1e-12);
}
