use super::*;
use crate::tensor::Tensor;

fn check_length<R: Real>(row_len: usize) {
    let row_count = BLOCK_ROWS + 1;
    let bin_count = row_len / 2 + 1;
    let tolerance = 8.0 * R::epsilon().to_double() * row_len as f64;
    let dft = FoldedDft::<R>::new(row_len);
    let rows = Tensor::<R, 2>::random([row_count, row_len], row_len as u64).into_vec();
    let mut scratch = vec![R::nan(); dft.scratch_len()];
    let mut bins = vec![R::nan(); row_count * 2 * bin_count];
    dft.transform_forward(&rows, &mut bins, &mut scratch);
    for (&actual, [row, bin, part]) in
        bins.iter().zip(crate::tensor::indices([row_count, bin_count, 2]))
    {
        let compute_term = |sample: usize| {
            let angle = -TAU * (sample * bin % row_len) as f64 / row_len as f64;
            rows[row * row_len + sample].to_double() * [angle.cos(), angle.sin()][part]
        };
        let expected: f64 = (0..row_len).map(compute_term).sum();
        assert!((actual.to_double() - expected).abs() < tolerance, "length {row_len}, bin {bin}");
    }
    let mut restored = vec![R::nan(); rows.len()];
    dft.transform_inverse(&bins, &mut restored, &mut scratch);
    for (actual, expected) in restored.iter().zip(&rows) {
        let error = actual.to_double() / row_len as f64 - expected.to_double();
        assert!(error.abs() < tolerance, "length {row_len}");
    }
}

#[test]
fn folded_dft_matches_definition() {
    for row_len in (1..=40).chain([50, 97, 100, 130]) {
        check_length::<f32>(row_len);
        check_length::<f64>(row_len);
    }
}
