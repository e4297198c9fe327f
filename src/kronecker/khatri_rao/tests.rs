use super::*;
use crate::tensor::Tensor;

#[test]
fn khatri_rao_product_matches_definition_along_both_axes() {
    let factors = [2, 5, 4].map(|length| Tensor::<f64, 2>::random([3, length], length as u64));
    let [a, b, c] = &factors;
    let expected = Tensor::from_fn([3, 40], |[term, index]| {
        a[[term, index / 20]] * b[[term, index / 4 % 5]] * c[[term, index % 4]]
    });
    let rows = factors.each_ref().map(Tensor::as_slice);
    assert_eq!(compute_khatri_rao(&rows, 3, TermAxis::Rows).unwrap(), expected.as_slice());

    let transposed = factors.each_ref().map(Tensor::batched_adjoint);
    let columns = transposed.each_ref().map(Tensor::as_slice);
    let actual = compute_khatri_rao(&columns, 3, TermAxis::Columns).unwrap();
    assert_eq!(actual, expected.batched_adjoint().as_slice());
}
