//! `dynamic::linalg` gives the bits of the typed API.

use tubal::Error;
use tubal::dynamic::Precision;
use tubal::dynamic::linalg::{self, AlgebraOptions, TubeTransform};
use tubal::io::{Array, ElementType};
use tubal::prelude::*;

use crate::support::{assert_error, for_each_scalar, make_shape};

const TUBE_SHAPE: [usize; 5] = [3, 1, 2, 2, 4];

fn make_tensor<T: Scalar>(rows: usize, columns: usize, seed: u64) -> Tensor<T, 7> {
    Tensor::random(make_shape(rows, columns, &TUBE_SHAPE), seed)
}

fn to_array<T: Scalar, const N: usize>(tensor: &Tensor<T, N>) -> Array {
    tensor.clone().into()
}

fn make_options(transform: TubeTransform) -> AlgebraOptions {
    let mut options = AlgebraOptions::default();
    options.transform = transform;
    options
}

fn assert_operations_match<T: Scalar, Tr: Transform<T>>(
    transform: &Tr,
    options: &AlgebraOptions,
) -> tubal::Result<()> {
    let unwrap_under = |under: Under<T, 7, Tr>| Array::from(under.into_tensor());
    let assert_svd_matches = |actual: TSvd<Array>, TSvd { u, s, v }| {
        assert_eq!([actual.u, actual.s, actual.v], [u, s, v].map(unwrap_under));
    };
    let assert_ranks_match = |actual: Array, expected: Tensor<usize, 7>| {
        assert_eq!(
            actual,
            Array::from(expected.map(|rank| rank as f64)).cast(ElementType::I64).unwrap()
        );
    };
    let tensor = make_tensor::<T>(4, 3, 0);
    let typed = tensor.under(transform);
    let array = || to_array(&tensor);
    let rhs = make_tensor::<T>(4, 2, 1);
    let right = make_tensor::<T>(3, 2, 2);

    let expected = unwrap_under(typed.t_product(&right.under(transform))?);
    assert_eq!(linalg::t_product(array(), to_array(&right), options)?, expected);
    assert_svd_matches(linalg::t_svd(array(), None, options)?, typed.t_svd()?);
    assert_svd_matches(linalg::t_svd(array(), Some(2), options)?, typed.t_svd_truncated(2)?);
    let sketch = Sketch::new(1).seed(3);
    assert_svd_matches(
        linalg::t_svd_randomized(array(), sketch, options)?,
        typed.t_svd_randomized(sketch)?,
    );
    let (actual_svd, actual_ranks) = linalg::t_svd_retaining(array(), 0.8, options)?;
    let (expected_svd, expected_ranks) = typed.t_svd_retaining(0.8)?;
    assert_svd_matches(actual_svd, expected_svd);
    assert_ranks_match(actual_ranks, expected_ranks);
    assert_ranks_match(
        linalg::multi_rank(array(), Some(0.3), options)?,
        typed.multi_rank(Some(0.3))?,
    );
    assert_eq!(linalg::tubal_rank(array(), None, options)?, 3);
    assert_eq!(linalg::t_singular_values(array(), options)?, typed.t_singular_values()?.into());
    assert_eq!(linalg::t_spectral_norm(array(), options)?, typed.t_spectral_norm()?.to_double());
    assert_eq!(linalg::t_nuclear_norm(array(), options)?, typed.t_nuclear_norm()?.to_double());
    assert_eq!(linalg::t_threshold(array(), 1.5, options)?, unwrap_under(typed.t_threshold(1.5)?));
    let actual = linalg::t_qr(array(), options)?;
    let TQr { q, r } = typed.t_qr()?;
    assert_eq!([actual.q, actual.r], [q, r].map(unwrap_under));
    let expected = unwrap_under(typed.t_pseudo_inverse(Some(0.3))?);
    assert_eq!(linalg::t_pseudo_inverse(array(), Some(0.3), options)?, expected);
    let expected = unwrap_under(typed.t_least_squares(&rhs.under(transform), Some(0.3))?);
    assert_eq!(linalg::t_least_squares(array(), to_array(&rhs), Some(0.3), options)?, expected);

    let gram = typed.t_transpose()?.t_product(&typed)?;
    let gram_array = || to_array(gram.tensor());
    assert_eq!(linalg::t_cholesky(gram_array(), options)?, unwrap_under(gram.t_cholesky()?));
    assert_eq!(linalg::t_inverse(gram_array(), options)?, unwrap_under(gram.t_inverse()?));
    let expected = unwrap_under(gram.t_solve(&right.under(transform))?);
    assert_eq!(linalg::t_solve(gram_array(), to_array(&right), options)?, expected);
    let actual = linalg::t_eigen(gram_array(), options)?;
    let TEigen { vectors, values } = gram.t_eigen()?;
    assert_eq!([actual.vectors, actual.values], [vectors, values].map(unwrap_under));
    Ok(())
}

#[test]
fn algebra_matches_typed_api_at_order_seven() -> tubal::Result<()> {
    assert_operations_match::<f32, _>(&Dft, &AlgebraOptions::default())?;
    assert_operations_match::<Complex<f64>, _>(&Dft, &make_options("dft".parse()?))?;
    assert_operations_match::<Complex<f32>, _>(&Dct, &make_options("dct".parse()?))?;
    let matrices =
        TUBE_SHAPE.map(|length| Tensor::<f64, 2>::random([length; 2], 5).t_qr().unwrap().q);
    let options = make_options(TubeTransform::Matrices(matrices.iter().map(to_array).collect()));
    assert_operations_match(&Matrices::new(matrices)?, &options)
}

#[test]
fn products_transposes_and_identities_match_typed_api() {
    fn assert_matches_typed<T: Scalar>() {
        let tensor = make_tensor::<T>(2, 3, 0);
        let shape: [usize; 7] = make_shape(2, 2, &TUBE_SHAPE);
        let element = ElementType::of::<T>();
        let dft = &AlgebraOptions::default();
        let dct = &make_options(TubeTransform::Dct);
        assert_eq!(
            linalg::t_transpose(to_array(&tensor), dft).unwrap(),
            tensor.t_transpose().into()
        );
        let expected = tensor.under(&Dct).t_transpose().unwrap().into_tensor();
        assert_eq!(linalg::t_transpose(to_array(&tensor), dct).unwrap(), expected.into());
        let expected = Tensor::<T, 7>::identity(shape).unwrap();
        assert_eq!(linalg::identity(&shape, element, dft).unwrap(), expected.into());
        let expected = Under::<T, 7, _>::identity(shape, &Dct).unwrap().into_tensor();
        assert_eq!(linalg::identity(&shape, element, dct).unwrap(), expected.into());
        for (mode, length) in tensor.shape().into_iter().enumerate() {
            let matrix = Tensor::<T, 2>::random([9, length], 1);
            let actual = linalg::mode_product(to_array(&tensor), mode, to_array(&matrix), None);
            assert_eq!(actual.unwrap(), tensor.mode_product(mode, &matrix).unwrap().into());
        }
    }
    for_each_scalar!(assert_matches_typed);
}

#[test]
fn explicit_matrices_match_typed_api_and_keep_element_type() -> tubal::Result<()> {
    let to_integers = |array: Array| array.cast(ElementType::I16).unwrap();
    let tensor = make_tensor::<f64>(4, 3, 0) * 1000.0;
    let array = || to_integers(to_array(&tensor));
    let shape = tensor.shape();
    for mode in 0..7 {
        let matrix = linalg::unfold(array(), mode)?;
        assert_eq!(matrix, to_integers(tensor.unfold(mode)?.into()));
        assert_eq!(linalg::fold_mode(matrix, mode, &shape)?, array());
    }
    let stacked = linalg::mat_vec(array())?;
    assert_eq!(stacked, to_integers(tensor.mat_vec().into()));
    assert_eq!(linalg::fold(stacked, &shape)?, array());
    assert_eq!(linalg::mat_vec_along(array(), 4)?, to_integers(tensor.mat_vec_along(4)?.into()));
    assert_eq!(linalg::circulant(array())?, to_integers(tensor.circulant()?.into()));
    assert_eq!(
        linalg::circular_shifts(array(), 4)?,
        to_integers(tensor.circular_shifts(4)?.into())
    );
    assert_eq!(linalg::block_diagonal(array(), 2)?, to_integers(tensor.block_diagonal(2)?.into()));
    Ok(())
}

#[test]
fn kronecker_operations_match_typed_api() -> tubal::Result<()> {
    let left = Tensor::<Complex<f32>, 2>::random([6, 4], 0);
    let right = Tensor::random([4, 6], 1);
    let matrix = left.kronecker(&right)?;
    assert_eq!(linalg::kronecker(left.into(), right.into(), None)?, to_array(&matrix));

    let shapes = [(2, 1), (1, 2), (3, 2), (1, 1), (2, 3), (1, 2), (2, 1)];
    let rearranged = linalg::rearrange(to_array(&matrix), &shapes)?;
    assert_eq!(rearranged, matrix.rearrange(shapes)?.into());
    assert_eq!(linalg::unrearrange(rearranged, &shapes)?, to_array(&matrix));

    let shapes = [(4, 6), (6, 4)];
    let actual = linalg::nearest_kronecker_sum(to_array(&matrix), &shapes, 2, None)?;
    let expected = KroneckerSum::nearest(&matrix, &shapes, 2)?;
    assert_eq!(actual.factors, Vec::from_iter(expected.factors().iter().map(to_array)));
    assert_eq!(linalg::kronecker_sum(actual.factors, None)?, expected.to_matrix()?.into());
    let error = (expected.to_matrix()? - &matrix).norm();
    assert_eq!(actual.relative_error, f64::from(error) / f64::from(matrix.norm()));
    Ok(())
}

#[test]
fn complex_transform_promotes_result_but_not_precision() -> tubal::Result<()> {
    let matrix = Tensor::<Complex<f64>, 2>::random([2, 2], 0);
    let mut options = make_options(TubeTransform::Matrices(vec![matrix.into()]));
    let tensor = Array::from(Tensor::<f32, 3>::random([2, 2, 2], 1));
    assert_eq!(linalg::t_inverse(tensor.clone(), &options)?.element(), ElementType::ComplexF32);
    options.precision = Some(Precision::F64);
    assert_eq!(linalg::t_inverse(tensor, &options)?.element(), ElementType::ComplexF64);
    Ok(())
}

#[test]
fn errors_report_shapes_and_indices_of_caller() {
    let options = &AlgebraOptions::default();
    let vector = || Array::from(Tensor::<f64, 1>::zeros([3]));
    let square = || Array::from(Tensor::<f64, 2>::zeros([3, 3]));
    let mut tensor = make_tensor::<f64>(3, 3, 0);
    assert_error!(linalg::t_qr(vector(), options), Error::InvalidShape { name: "tensor", .. });
    assert_error!(linalg::circulant(vector()), Error::InvalidShape { name: "tensor", .. });
    assert_error!(
        linalg::t_product(square(), vector(), options),
        Error::InvalidShape { name: "right", .. }
    );
    assert_error!(
        linalg::kronecker(vector(), square(), None),
        Error::InvalidShape { name: "left", .. }
    );
    assert_error!(
        linalg::kronecker_sum(vec![square()], None),
        Error::InvalidShape { name: "factors", .. }
    );
    assert_error!(
        linalg::t_solve(square(), to_array(&tensor), options),
        Error::ShapeMismatch { other_shape, .. } if *other_shape == tensor.shape()
    );
    assert_error!(
        linalg::t_product(square(), to_array(&tensor), options),
        Error::ShapeMismatch { other_shape, .. } if *other_shape == tensor.shape()
    );
    assert_error!(
        "fft".parse::<TubeTransform>(),
        Error::InvalidParameter { name: "transform", .. }
    );

    let nan_index = [2, 1, 2, 0, 1, 0, 3];
    tensor[nan_index] = f64::NAN;
    assert_error!(
        linalg::t_svd(to_array(&tensor), None, options),
        Error::NotFinite { index, .. } if *index == nan_index
    );
    let matrix = Tensor::<f64, 2>::random([9, 2], 0);
    assert_error!(
        linalg::mode_product(to_array(&tensor), 5, matrix.into(), None),
        Error::NotFinite { index, .. } if *index == nan_index
    );
}
