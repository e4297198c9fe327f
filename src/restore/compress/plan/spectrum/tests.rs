use super::*;
use crate::restore::compress::transforms::layout::get_axis_region;

#[test]
fn every_factorization_finds_the_singular_values_of_a_low_rank_matrix() {
    // A Gram matrix, an SVD of a wide and of a tall matrix, and a sketch.
    for (shape, is_precise) in
        [([8, 40], false), ([8, 40], true), ([40, 8], false), ([MAX_RANK + 1; 2], false)]
    {
        let [rows, columns] = shape;
        let get_sign = |index: usize| if index.is_multiple_of(2) { 1.0 } else { -1.0 };
        // Two orthogonal rank-one terms, in the first 8 rows and columns.
        let matrix = Tensor::from_fn([rows, columns], |[row, column]| {
            if row.max(column) < 8 { 3.0 + get_sign(row + column) } else { 0.0 }
        });
        let mut spectrum =
            Spectrum::new(matrix.as_slice(), get_axis_region(&shape, 0), is_precise).unwrap();
        spectrum.truncate(1e-3);
        let [first, second] = spectrum.energies[..] else { panic!("{:?}", spectrum.energies) };
        assert!((first - 576.0).abs() < 1e-9 && (second - 64.0).abs() < 1e-9);
        assert!((spectrum.vectors[7].abs() - 8f64.sqrt().recip()).abs() < 1e-12);
    }
}
