use super::*;
use crate::restore::compress::coding::entropy::{Decoder, Encoder};
use crate::tensor::Tensor;

#[test]
fn levels_of_any_magnitude_are_decoded_exactly() {
    let shape = [2, 3, 5, 17];
    let scales = Tensor::<f64, 4>::random(shape, 1);
    for spread in [0.0, 1.0, 30.0] {
        let draws = Tensor::<f64, 4>::random(shape, 0);
        let limit = MAX_LEVEL as f64;
        let to_level = |(draw, scale): (&f64, &f64)| {
            (draw * (spread * scale).exp2()).clamp(-limit, limit) as i64
        };
        let levels = Vec::from_iter(draws.as_slice().iter().zip(scales.as_slice()).map(to_level));
        // A stream may start at any line.
        for first_line in [0, 7] {
            let expected = &levels[first_line * 17..];
            let mut encoder = Encoder::default();
            code_array(&mut encoder, &mut expected.to_vec(), &shape, first_line);
            let words = encoder.into_words();
            let mut decoder = Decoder::new(&words);
            let mut actual = vec![0; expected.len()];
            code_array(&mut decoder, &mut actual, &shape, first_line);
            assert!(decoder.is_complete());
            assert_eq!(actual, expected);
        }
    }
}
