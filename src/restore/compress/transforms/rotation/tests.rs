use super::*;
use crate::tensor::Tensor;

#[test]
fn rotation_is_unitary_and_maps_its_vectors_to_the_first_rows() {
    const LEN: usize = 70;
    for (part_count, rank) in [(1, 3), (1, LEN - 1), (2, 2), (2, BLOCK_LEN + 2)] {
        let region = Region { offset: 0, block_count: 1, part_count, len: LEN, stride: rank };
        let vectors = Tensor::<f64, 3>::random([rank, LEN, part_count], 0);
        let columns = vectors.permute([2, 1, 0]).unwrap().to_tensor();
        for scale in [0.3, 1e14] {
            let (rotation, factor) =
                Rotation::quantize(region, vectors.as_slice(), &vec![scale; rank]);
            let mut rotated = columns.clone();
            rotation.apply(rotated.as_mut_slice(), Direction::Forward);
            assert!((rotated.norm() / columns.norm() - 1.0).abs() < 1e-13);
            // Fine quantization gives a QR factorization.
            let lower =
                Tensor::from_fn(
                    rotated.shape(),
                    |index @ [_, row, column]| {
                        if row > column { rotated[index] } else { 0.0 }
                    },
                );
            assert_eq!(lower.norm_max() < 1e-11, scale > 1.0);
            Rotation::from_factor(region, &factor)
                .apply(rotated.as_mut_slice(), Direction::Inverse);
            assert!((rotated - &columns).norm_max() < 1e-12);
        }
    }
}
