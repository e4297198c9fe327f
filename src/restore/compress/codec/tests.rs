use super::*;
use crate::prelude::*;

#[test]
fn truncated_words_are_an_error_and_corrupt_ones_do_not_panic() {
    let left = Tensor::<f64, 3>::random([9, 1, 4], 0);
    let mut t_product = left.t_product(&Tensor::random([1, 10, 4], 1)).unwrap();
    t_product[[1, 2, 3]] = f64::NAN;
    let tucker = Tensor::from_fn([9, 10, 4], |[a, b, c]| ((a * a % 5) * (b * b % 7) + c) as f64);
    for tensor in [t_product, tucker] {
        let words = Compression::to_error(1e-3).run_auto(&tensor).unwrap().encoded.words;
        let format = ArrayFormat { shape: &[9, 10, 4], transform: None, is_single: false };
        for index in 0..words.len() {
            assert!(decompress_array(&words[..index], format).is_err());
            for bit in 0..32 {
                let mut corrupt = words.clone();
                corrupt[index] ^= 1 << bit;
                if let Ok(values) = decompress_array(&corrupt, format) {
                    assert!(values.len() == 360 && !values.iter().any(|value| value.is_infinite()));
                }
            }
        }
    }
}
