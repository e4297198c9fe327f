//! Tests of a model's mosaic and of the fingerprint check in decoding.

use tubal::Error;
use tubal::prelude::*;

use crate::support::assert_error;

#[test]
fn mosaic_draws_one_panel_per_split_filter() {
    let filters = Tensor::<f64, 3>::random([12, 2, 9], 0);
    let split = TcscModel::new(filters.clone()).unwrap().split_channels().unwrap();
    let single_channel = TcscModel::new(filters.reshape([1, 24, 9]).unwrap()).unwrap();
    assert_eq!(split.mosaic(), single_channel.mosaic());
}

#[test]
fn decode_rejects_codes_of_other_filters() {
    // The last two scales are outside the range of f32.
    for scale in [1.0, 1e-60, 1e60] {
        let make_model =
            |seed| TcscModel::new(Tensor::<f64, 3>::random([2, 3, 5], seed) * scale).unwrap();
        let model = make_model(0);
        let other_model = make_model(1);
        let codes = model.encode(&Tensor::random([2, 1, 40], 2)).unwrap().codes;
        model.decode(&codes).unwrap();
        assert_error!(other_model.decode(&codes), Error::InvalidData { name: "codes", .. });
        assert_error!(other_model.events(&codes), Error::InvalidData { name: "codes", .. });
        let expected = other_model.decode(&codes.sparse.clone().into()).unwrap();
        assert_eq!(other_model.decode(&codes.without_fingerprint()).unwrap(), expected);
    }
}

#[test]
fn decode_accepts_equal_filters_with_other_settings() {
    let model = TcscModel::new(Tensor::<f32, 3>::random([2, 3, 5], 0)).unwrap();
    let split = model.split_channels().unwrap();
    let codes = split.encode(&Tensor::random([2, 1, 40], 2)).unwrap().codes;
    let negative_zeros = split.filters().map(|value| if value == 0.0 { -0.0 } else { value });
    let equal_model = TcscModel::new(negative_zeros).unwrap().with_lambda(3.0).unwrap();
    assert_eq!(equal_model.decode(&codes).unwrap(), split.decode(&codes).unwrap());
}
