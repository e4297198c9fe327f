use crate::prelude::*;

/// Covers shapes on both sides of `MAX_CACHED_BYTES`.
#[test]
fn scatter_writes_each_value_at_its_index() {
    for shape in [[3, 1, 7], [49, 1, 49], [41, 47, 53], [2, 30_000, 1], [64, 64, 32]] {
        let dense = Tensor::<f64, 3>::random(shape, 0).map(|value| value.max(0.5) - 0.5);
        assert_eq!(SparseTensor::from_dense(&dense).to_dense().unwrap(), dense);
    }
}
