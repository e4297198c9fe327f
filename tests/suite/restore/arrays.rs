//! The low-rank methods on arrays with their own dtype and axis order, compared with the tensor
//! API.

use proptest::prelude::*;
use tubal::Error;
use tubal::io::{Arranged, Array, Data, ElementType, Roles};
use tubal::prelude::*;

use crate::restore::low_rank::{make_low_rank, make_missing_mask, make_outliers};
use crate::support::{assert_error, check_property};

/// The permutation from tensor axes to array axes. It is its own inverse.
const AXIS_PERMUTATION: [usize; 3] = [1, 0, 2];

fn make_array(tensor: &Tensor<f32, 3>, element: ElementType) -> Array {
    Array::from(tensor.permute(AXIS_PERMUTATION).unwrap().to_tensor()).cast(element).unwrap()
}

fn make_arranged(tensor: &Tensor<f32, 3>, element: ElementType) -> Arranged {
    let array = make_array(tensor, element);
    let roles = Roles::new(array.shape(), &[1], &[0]).unwrap();
    Arranged::new(array, roles).unwrap()
}

/// Returns integer-valued data in the range of every element type that the tests use.
fn make_integer_data(shape: [usize; 3]) -> Tensor<f32, 3> {
    let corrupted = make_low_rank(shape, 1, &Dft) + make_outliers(shape);
    corrupted.map(|value| (60.0 + 9.0 * value).clamp(0.0, 127.0).round() as f32)
}

/// Generates a shape, a window length and an element type.
fn generate_cases() -> impl Strategy<Value = ([usize; 3], usize, ElementType)> {
    use ElementType::*;
    ([1..90usize, 1..20, 1..5], 1..25usize, prop::sample::select(&[U8, I8, U16, I16, F16, F32][..]))
}

#[test]
fn robust_pca_matches_the_rounded_tensor_result() {
    check_property(40, generate_cases(), &|(shape, window, element)| {
        let data = make_integer_data(shape);
        let settings = RobustPca::new().window(window).iterations(30);
        let expected = settings.run(&data).unwrap();
        let actual =
            make_arranged(&data, element).separate(&settings, element, Some(element)).unwrap();
        let sparse =
            expected.sparse.map(|value| if element.is_float() { value } else { value.abs() });
        assert_eq!(actual.low_rank, make_array(&expected.low_rank, element));
        assert_eq!(actual.sparse, make_array(&sparse, element));
        assert_eq!((actual.outliers, actual.report), (expected.outliers, expected.report));

        let without_sparse =
            make_arranged(&data, element).separate(&settings, element, None).unwrap();
        assert_eq!(
            (without_sparse.low_rank, without_sparse.sparse.shape()),
            (actual.low_rank, &[0][..])
        );
    });
}

#[test]
fn completion_with_a_mask_matches_nan_input() {
    check_property(40, generate_cases(), &|(shape @ [rows, columns, _], window, element)| {
        let data = make_integer_data(shape);
        let mut mask = make_missing_mask([rows, columns, 1]).map(f32::from);
        mask[[0, 0, 0]] = 0.0;
        let apply_mask = |index @ [row, column, _]: [usize; 3]| match mask[[row, column, 0]] {
            0.0 => data[index],
            _ => f32::NAN,
        };
        let settings = Completion::new().window(window).iterations(20);
        let expected = settings.run(Tensor::from_fn(shape, apply_mask).under(&Dct)).unwrap();
        let mask = Some(make_array(&mask, ElementType::Bool));
        let actual =
            make_arranged(&data, element).dct(true).complete(&settings, mask, element).unwrap();
        assert_eq!(actual.tensor, make_array(&expected.tensor, element));
        assert_eq!(actual.unreached, expected.unreached);
    });
}

#[test]
fn compression_matches_the_tensor_result() {
    check_property(20, generate_cases(), &|(shape, _, element)| {
        let data = make_integer_data(shape);
        let settings = Compression::to_error(0.05);
        let expected = settings.run(&data).unwrap();
        let form = Data::from(make_array(&data, element)).form;
        let actual = make_arranged(&data, element).compress(&settings, form).unwrap();
        assert_eq!((actual.triplets(), actual.bytes()), (expected.triplets(), expected.bytes()));
        let decompressed = actual.decompress::<f32>().unwrap().array;
        assert_eq!(decompressed, make_array(&expected.decompress().unwrap(), ElementType::F32));
    });
}

#[test]
fn errors_use_array_axes_and_reject_real_results_of_complex_input() {
    let mut data = make_integer_data([5, 4, 3]);
    let element = ElementType::F32;
    data[[4, 1, 2]] = f32::INFINITY;
    let array = make_arranged(&data, element);
    assert_error!(
        array.clone().separate(&RobustPca::new(), element, None),
        Error::NotFinite { value, index, .. } if value == "inf" && index == &[1, 4, 2]
    );
    assert_error!(
        array.complete(&Completion::new(), None, element),
        Error::NotFinite { value, index, .. } if value == "inf" && index == &[1, 4, 2]
    );

    let complex = make_array(&data, ElementType::ComplexF32);
    let roles = Roles::new(complex.shape(), &[0], &[1]).unwrap();
    let complex = Arranged::new(complex, roles).unwrap();
    assert_error!(
        complex.clone().complete(&Completion::new(), None, element),
        Error::InvalidParameter { name: "element", .. }
    );
    assert_error!(
        complex.separate(&RobustPca::new(), ElementType::ComplexF32, None),
        Error::NotFinite { index, .. } if index.len() == 3
    );
}

#[test]
fn single_precision_compression_counts_the_rounding_of_the_input() {
    let data = make_low_rank([20, 15, 2], 2, &Dft).map(|value| value + 1e12);
    let Data { array, form } = Data::from(Array::from(data.clone()));
    let roles = Roles::new(array.shape(), &[0], &[1]).unwrap();
    let arranged = Arranged::new(array, roles).unwrap().double(false);
    let stored = arranged.compress(&Compression::to_error(1e-6), form).unwrap();
    let reported_error = stored.error();
    let actual = stored.decompress::<f32>().unwrap().array.into_tensor::<f64, 3>().unwrap();
    let error = (actual - &data).norm() / data.norm();
    assert!((reported_error / error - 1.0).abs() < 1e-9, "{reported_error:e} for {error:e}");
}
