use super::*;
use crate::tensor::Tensor;

#[test]
fn repeated_prox_meets_the_optimality_conditions_of_the_explicit_matrix() {
    let [rows, columns] = [6, 10];
    let length = rows * columns;
    let psf = Tensor::<f64, 2>::random([2, 3], 0);
    let get_variance = |offset: usize| [f64::INFINITY, 1.0, 3.0, 1.0, 1.0, 20.0, 1.0][offset % 7];
    let matrix = Tensor::from_fn([length; 2], |[output, input]| {
        let i = (output / columns + rows + 1 - input / columns) % rows;
        let j = (output % columns + columns + 1 - input % columns) % columns;
        if i < 2 && j < 3 { psf[[i, j]] } else { 0.0 }
    });
    let [values, prior] = [1, 2].map(|seed| Tensor::<f64, 2>::random([length, 1], seed));
    let offsets = (0..length).filter(|&offset| get_variance(offset) > 1.0);
    let uncertain =
        offsets.map(|offset| UncertainValue::new(offset, get_variance(offset))).collect();
    let blur = &Blur::new(&psf.shape(), psf.as_slice(), &[rows, columns]).unwrap();
    let planes = vec![ObservedPlane { values: values.as_slice().to_vec(), uncertain }];
    let mut term = BlurTerm { blur, planes };
    let mut x = Tensor::zeros([length, 1]);
    for _ in 0..8 {
        term.apply_prox(prior.as_slice(), 0.3, x.as_mut_slice()).unwrap();
    }
    let residual = matrix.batched_product(&x).unwrap() - values;
    let residual = Tensor::from_fn([length, 1], |[row, _]| residual[[row, 0]] / get_variance(row));
    let gradient = matrix.batched_adjoint().batched_product(&residual).unwrap();
    assert!((gradient + (x - prior) * 0.3).norm() < 1e-8);
}
