use super::*;
use crate::prelude::*;

#[test]
fn strided_adjoint_products_accumulate() {
    let a = Tensor::<Complex<f64>, 2>::random([70, 310], 0);
    let b = Tensor::random([70, 290], 1);
    let initial = Tensor::random([300, 295], 2);
    let mut actual = initial.clone();
    let factor = Complex::new(0.5, -2.0);
    multiply_in_parallel(
        MatrixMut::from_strided(actual.as_mut_slice(), [300, 290], 295).with_accumulation(factor),
        Matrix::from_strided(a.as_slice(), [70, 300], 310).adjoint(),
        Matrix::new(b.as_slice(), [70, 290]),
    );
    let increment = Tensor::from_fn([300, 295], |[i, j]| {
        (0..70).filter(|_| j < 290).map(|k| factor * a[[k, i]].conj() * b[[k, j]]).sum()
    });
    assert!((actual - initial - increment).norm_max() < 1e-12);
}
