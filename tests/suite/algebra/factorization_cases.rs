//! Edge cases of the algebra: ill-conditioned matrices, extreme scales, memory use, conversions and
//! invalid input.

use num_traits::Float;
use tubal::Error;
use tubal::prelude::*;
use tubal::tensor::indices;

use crate::support::*;

fn assert_factors<T: Scalar>(a: &Tensor<T, 4>) {
    let svd = a.t_svd().unwrap();
    let qr = a.t_qr().unwrap();
    assert_close(&svd.product(), a);
    assert_close(&qr.q.t_product(&qr.r).unwrap(), a);
    for factor in [svd.u, svd.v, qr.q] {
        let identity = Tensor::identity(svd.s.shape()).unwrap();
        assert_close(&factor.t_transpose().t_product(&factor).unwrap(), &identity);
    }
}

#[test]
fn svd_and_qr_reconstruct_ill_conditioned_matrices() {
    fn check_scalar_type<T: Scalar>() {
        let entry_functions: [&dyn Fn(f64, f64) -> f64; 8] = [
            &|_, _| 1.0,
            &|i, j| i + j,
            &|i, j| f64::from(i + 1.0 == j),
            &|i, j| 1.0 / (i + j + 1.0),
            &|i, j| (i * j).sin() * (-i - j).exp2(),
            &|i, j| f64::from(i == j || i + 1.0 == j) * (i - 200.0).exp2().sqrt(),
            &|i, j| f64::from(i == j) * (i % 3.0),
            &|i, j| (i % 2.0) * (j % 5.0),
        ];
        // Long tubes select the interleaved kernels, with one slice in each SIMD lane.
        let interleaved_shapes = [[9, 7, 19], [6, 21, 19], [30, 4, 19]];
        for [rows, columns, tube_len] in
            [[2, 2, 3], [9, 7, 3], [20, 50, 3], [67, 67, 3]].into_iter().chain(interleaved_shapes)
        {
            for compute_entry in entry_functions {
                let tube = Tensor::<T, 1>::random([tube_len], 0);
                assert_factors(&Tensor::from_fn([rows, columns, 1, tube_len], |[i, j, _, k]| {
                    T::from_double(compute_entry(i as f64, j as f64)) * tube[[k]]
                }));
            }
            assert_factors(&Tensor::<T, 4>::random([rows, columns, 1, 2], 0).t_qr().unwrap().q);
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn eigen_solve_and_qr_are_accurate_in_interleaved_and_parallel_kernels() {
    fn check_scalar_type<T: Scalar>() {
        for [size, tube_len] in [[1, 40], [2, 40], [6, 37], [163, 3]] {
            let noise = Tensor::<T, 3>::random([size, size, tube_len], 0);
            let column = noise.slice(1, ..1).unwrap();
            // The second tensor has a zero eigenvalue after a shift by its norm.
            for a in
                [noise.t_transpose() + &noise, -column.t_product(&column.t_transpose()).unwrap()]
            {
                let TEigen { vectors, values } = a.t_eigen().unwrap();
                let reconstructed =
                    vectors.t_product(&values).unwrap().t_product(&vectors.t_transpose());
                assert_within(&reconstructed.unwrap(), &a, 300.0 * T::Real::epsilon().to_double());
                let identity = Tensor::identity(a.shape()).unwrap();
                assert_close(&vectors.t_transpose().t_product(&vectors).unwrap(), &identity);
            }
            let shifted = Tensor::identity(noise.shape()).unwrap() * T::from_double(60.0) + &noise;
            assert_close(&shifted.t_solve(&shifted.t_product(&noise).unwrap()).unwrap(), &noise);
            let TQr { q, r } = noise.t_qr().unwrap();
            assert_close(&q.t_product(&r).unwrap(), &noise);
        }
    }
    for_each_scalar!(check_scalar_type);
}

/// A tensor whose transformed slices have singular values of 1, except for one of `smallest`. Every
/// slice but the first is multiplied by `attenuation`.
fn make_graded<T: Scalar>(
    [rows, columns]: [usize; 2],
    smallest: f64,
    attenuation: f64,
) -> Tensor<T, 3> {
    let size = rows.min(columns);
    let [u, v] = [(rows, 0), (columns, 1)]
        .map(|(length, seed)| Tensor::<T, 3>::random([length, size, 3], seed).t_qr().unwrap().q);
    let values = Tensor::from_fn([size, size, 3], |[i, j, k]| {
        let tube = (1.0 - attenuation) / 3.0 + if k == 0 { attenuation } else { 0.0 };
        T::from_double(f64::from(i == j) * tube * if i == 0 { smallest } else { 1.0 })
    });
    u.t_product(&values).unwrap().t_product(&v.t_transpose()).unwrap()
}

#[test]
fn pseudo_inverse_and_threshold_of_large_slices_match_svd() {
    struct GradedCase {
        shape: [usize; 2],
        smallest: f64,
        attenuation: f64,
        cutoff: Option<f64>,
    }
    fn check_scalar_type<T: Scalar>() {
        let tolerance = 3000.0 * T::Real::epsilon().to_double();
        for GradedCase { shape: shape @ [rows, _], smallest, attenuation, cutoff } in [
            GradedCase { shape: [96, 96], smallest: 0.1, attenuation: 1.0, cutoff: None },
            GradedCase { shape: [200, 97], smallest: 0.1, attenuation: 0.5, cutoff: None },
            GradedCase { shape: [96, 101], smallest: 0.1, attenuation: 1.0, cutoff: None },
            GradedCase { shape: [96, 96], smallest: 0.0, attenuation: 1.0, cutoff: None },
            GradedCase { shape: [96, 101], smallest: 1e-3, attenuation: 1.0, cutoff: Some(2e-3) },
            GradedCase { shape: [96, 96], smallest: 1.0, attenuation: 1e-3, cutoff: Some(2e-3) },
        ] {
            let a = make_graded::<T>(shape, smallest, attenuation).spectrum().unwrap();
            let svd = a.slices().batched_svd().unwrap();
            let map_singular_values = |function: &dyn Fn(f64) -> f64| {
                let compute_weight =
                    |j, k| Scalar::from_double(function(svd.values[[j, 0, k]].to_double()));
                Tensor::from_fn(svd.u.shape(), |index @ [_, j, k]| {
                    svd.u[index].scale(compute_weight(j, k))
                })
                .batched_product(&svd.v.batched_adjoint())
                .unwrap()
            };
            let inverse =
                map_singular_values(&|value| if value > 2e-3 { 1.0 / value } else { 0.0 })
                    .batched_adjoint();
            assert_within(a.t_pseudo_inverse(cutoff).unwrap().slices(), &inverse, tolerance);
            let rhs = Tensor::<T, 3>::random([rows, 2, 3], 2).spectrum().unwrap();
            let solution = inverse.batched_product(rhs.slices()).unwrap();
            assert_within(a.t_least_squares(&rhs, cutoff).unwrap().slices(), &solution, tolerance);
            let thresholded = map_singular_values(&|value| (value - 0.3).max(0.0));
            assert_within(a.t_threshold(0.3).unwrap().slices(), &thresholded, tolerance);
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn least_squares_residual_is_small_for_ill_conditioned_slices() {
    for shape @ [_, columns] in [[110, 96], [96, 110]] {
        let a = make_graded::<f64>(shape, 1e-10, 1.0);
        let rhs = a.t_product(&Tensor::random([columns, 2, 3], 2)).unwrap();
        assert_within(&a.t_product(&a.t_least_squares(&rhs, None).unwrap()).unwrap(), &rhs, 1e-13);
    }
}

#[test]
fn triangular_solve_fails_only_for_zero_diagonal() {
    let mut triangle =
        Tensor::from_fn([5, 5], |[i, j]| if i <= j { (1 + i + j) as f64 } else { 0.0 });
    let expected = Tensor::random([5, 2], 0);
    assert_close(
        &triangle.batched_solve(&triangle.batched_product(&expected).unwrap()).unwrap(),
        &expected,
    );
    triangle[[3, 3]] = 0.0;
    assert_error!(
        triangle.batched_solve(&expected),
        Error::Singular { shape, slice_index, .. }
            if shape == &[5, 5] && slice_index.is_empty()
    );
}

#[test]
fn wide_slices_with_nearly_dependent_rows_factorize_in_bounded_memory() {
    let noise = Tensor::<f32, 4>::random([3, 20_000, 1, 4], 0);
    let a = Tensor::from_fn(noise.shape(), |[i, j, _, k]| {
        noise[[0, j, 0, k]] + 0.01 * noise[[i, j, 0, k]]
    });
    assert_factors(&a);
    assert_factors(&a.t_transpose());
    assert!(measure_allocations(&mut || drop(a.t_svd())).bytes_max < 12 * 4 * a.len() as u64);
}

#[test]
fn randomized_svd_matches_leading_singular_values() {
    let make_random = |shape, seed| Tensor::<Complex<f64>, 3>::random(shape, seed);
    let signal = make_random([60, 4, 5], 0).t_product(&make_random([4, 45, 5], 1)).unwrap();
    let a = (signal + make_random([60, 45, 5], 2)) * Complex::from(1e100);
    let expected = a.t_singular_values().unwrap();
    for (power_steps, tolerance) in [(2, 1e-4), (100, 1e-13)] {
        let svd = a.t_svd_randomized(Sketch::new(4).power_steps(power_steps)).unwrap();
        assert_within(
            &svd.s.t_singular_values().unwrap(),
            &expected.slice(0, ..4).unwrap(),
            tolerance,
        );
    }
    assert_close(&a.t_svd_randomized(Sketch::new(usize::MAX)).unwrap().product(), &a);
}

#[test]
fn results_are_scale_equivariant() {
    let a = Tensor::<f64, 4>::random([4, 4, 3, 2], 0);
    for scale in [1e200, 1e-200] {
        let b = &a * scale;
        assert_factors(&b);
        assert_factors(&(Tensor::<f64, 4>::random([4, 3, 1, 9], 0) * scale));
        assert!(
            (b.t_nuclear_norm().unwrap() / scale / a.t_nuclear_norm().unwrap() - 1.0).abs() < 1e-14
        );
        assert!(
            (b.t_spectral_norm().unwrap() / scale / a.t_spectral_norm().unwrap() - 1.0).abs()
                < 1e-14
        );
        assert_eq!(b.t_svd_retaining(0.9).unwrap().1, a.t_svd_retaining(0.9).unwrap().1);
        assert_close(&(b.t_threshold(scale).unwrap() / scale), &a.t_threshold(1.0).unwrap());
        assert_within(&(b.t_pseudo_inverse(None).unwrap() * scale), &a.t_inverse().unwrap(), 1e-12);
    }
}

#[test]
fn factorizations_accept_empty_and_singleton_axes() {
    for shape in indices([3; 4]) {
        let a = Tensor::<f64, 4>::random(shape, 0);
        assert_factors(&a);
        assert_close(&a.t_svd().unwrap().truncate(9).product(), &a);
        assert_close(a.under(&Dct).t_svd_retaining(1.0).unwrap().0.product().tensor(), &a);
        assert_close(&a.t_svd_randomized(Sketch::new(2)).unwrap().product(), &a);
        assert_close(&a.t_threshold(0.0).unwrap(), &a);
        assert_within(&a.t_product(&a.t_least_squares(&a, None).unwrap()).unwrap(), &a, 1e-12);
        let rank = if a.is_empty() { 0 } else { shape[0].min(shape[1]) };
        assert_eq!(a.tubal_rank(None).unwrap(), rank);
        assert_eq!(a.t_svd_retaining(0.0).unwrap().0.product().norm(), 0.0);
        let identity =
            Tensor::<f64, 4>::identity(make_shape(shape[0], shape[0], &shape[2..])).unwrap();
        assert_close(&identity.t_cholesky().unwrap(), &identity);
        assert_close(&identity.t_eigen().unwrap().values, &identity);
    }
}

#[test]
fn svd_is_independent_of_thread_count_and_operand_type() {
    let a = Tensor::<f64, 4>::random([12, 9, 10, 8], 0);
    let [serial, parallel] =
        [1, 3].map(|thread_count| build_thread_pool(thread_count).install(|| a.t_svd().unwrap()));
    assert_eq!([&serial.u, &serial.s, &serial.v], [&parallel.u, &parallel.s, &parallel.v]);
    let approximation = a.spectrum().unwrap().t_svd().unwrap().truncate(3).product();
    assert_close(&approximation.to_tensor().unwrap(), &serial.truncate(3).product());
}

fn build_thread_pool(thread_count: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap()
}

/// Measures the allocations of `operation` in a one-thread pool, because the counter is
/// thread-local.
fn measure_allocations(operation: &mut (dyn FnMut() + Send)) -> allocation_counter::AllocationInfo {
    build_thread_pool(1).install(|| allocation_counter::measure(operation))
}

#[test]
fn product_memory_is_bounded_and_reused_plan_does_not_allocate() {
    // Covers the interleaved and the faer kernels, one pipeline step and several, and tubes whose
    // spectra are twice their size.
    for [rows, inner, columns, height, width] in [
        [9, 30, 9, 4, 16],
        [3, 50, 4, 100, 100],
        [60, 250, 70, 1, 64],
        [50, 60, 50, 3, 2],
        [4000, 5, 1, 1, 2],
    ] {
        let a = Tensor::<f64, 4>::random([rows, inner, height, width], 0);
        let b = Tensor::random([inner, columns, height, width], 1);
        let expected =
            a.spectrum().unwrap().t_product(&b.spectrum().unwrap()).unwrap().to_tensor().unwrap();
        let plan = ProductPlan::new(a.shape(), b.shape(), &Dft).unwrap();
        let mut product = &expected * 0.5;
        build_thread_pool(1).install(|| {
            plan.run(&a, &b, &mut product).unwrap();
            let second_run =
                allocation_counter::measure(|| plan.run(&a, &b, &mut product).unwrap());
            assert_eq!(second_run.count_total, 0);
            let peak_bytes =
                allocation_counter::measure(|| drop(a.t_product(&b))).bytes_max as usize;
            let operand_bytes = 8 * (a.len() + b.len());
            let result_bytes = 8 * product.len();
            assert!(
                operand_bytes + peak_bytes <= 3 * (operand_bytes + result_bytes) + (1 << 18),
                "{:?}: {peak_bytes}",
                a.shape()
            );
        });
        assert_close(&product, &expected);
    }
}

#[test]
fn faer_conversions_round_trip_and_share_memory() {
    let mut a = Tensor::<f64, 2>::random([4, 5], 0);
    let part = a.slice(0, 1..).unwrap().slice(1, 2..).unwrap();
    for view in [
        a.view(),
        part,
        part.permute([1, 0]).unwrap(),
        part.at(1, 2).unwrap(),
        a.slice(1, ..0).unwrap(),
    ] {
        assert_eq!(Tensor::from(view.as_faer().unwrap()), view);
        assert_eq!(Tensor::from(view.to_faer().as_ref()), view);
    }
    assert!(std::ptr::eq(part.as_faer().unwrap().as_ptr(), &a[[1, 2]]));
    a.as_faer_mut()[(3, 1)] = 7.0;
    assert_eq!(a[[3, 1]], 7.0);
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_conversions_round_trip_and_share_memory() {
    use ndarray::{ArrayD, ArrayViewD, Axis, Slice};
    let a = Tensor::<f64, 3>::random([4, 3, 5], 0);
    let array = ArrayD::from(a.clone());
    assert_eq!(array[[3, 1, 2]], a[[3, 1, 2]]);
    let transposed = TensorView::<f64, 3>::try_from(array.t()).unwrap();
    assert_eq!(transposed, a.permute([2, 1, 0]).unwrap());
    assert!(std::ptr::eq(ArrayViewD::from(transposed).as_ptr(), array.as_ptr()));
    for range in [1..3, 0..0] {
        for axis in 0..3 {
            let mut part = array.clone();
            let expected = a.slice(axis, range.clone()).unwrap();
            part.slice_axis_inplace(Axis(axis), range.clone().into());
            assert_eq!(ArrayViewD::from(expected), part);
            assert_eq!(Tensor::<f64, 3>::try_from(part).unwrap(), expected);
        }
    }
    for step in [2, -1] {
        let view = array.slice_axis(Axis(1), Slice::new(0, None, step));
        assert_error!(
            TensorView::<f64, 3>::try_from(view),
            Error::InvalidShape { name: "view", .. }
        );
    }
    assert_error!(TensorView::<f64, 2>::try_from(array.view()), Error::InvalidShape { shape, .. } if *shape == [4, 3, 5]);
    let start = array.as_ptr();
    assert!(std::ptr::eq(Tensor::<f64, 3>::try_from(array).unwrap().as_slice().as_ptr(), start));
}

#[test]
fn factorizations_and_transforms_reject_invalid_input() {
    let wide = Tensor::<f64, 3>::random([2, 3, 4], 0);
    let mut a = Tensor::random([3, 3, 4], 1);
    for result in
        [wide.t_inverse(), wide.t_solve(&wide), wide.t_cholesky(), wide.t_eigen().map(|e| e.values)]
    {
        assert_error!(
            result,
            Error::InvalidShape { name: "tensor", shape, .. } if shape == &[2, 3, 4]
        );
    }
    assert_error!(
        a.t_solve(&wide),
        Error::ShapeMismatch { other_name: "rhs", shape, other_shape, .. }
            if shape == &[3, 3, 4] && other_shape == &[2, 3, 4]
    );
    assert_error!(
        a.t_least_squares(&wide, None),
        Error::ShapeMismatch { other_name: "rhs", shape, other_shape, .. }
            if shape == &[3, 3, 4] && other_shape == &[2, 3, 4]
    );
    assert_error!(a.t_cholesky(), Error::NotHermitian { shape, .. } if shape == &[3, 3, 4]);
    assert_error!(a.t_eigen(), Error::NotHermitian { shape, .. } if shape == &[3, 3, 4]);
    assert_error!(
        (a.t_transpose() + &a).t_cholesky(),
        Error::NotPositiveDefinite { shape, .. } if shape == &[3, 3, 4]
    );
    assert_error!(
        a.t_threshold(-1.0),
        Error::InvalidParameter { name: "threshold", value, .. } if value == "-1.0"
    );
    assert_error!(
        a.t_svd_retaining(f64::NAN),
        Error::InvalidParameter { name: "energy", value, .. } if value == "NaN"
    );
    assert_error!(
        a.tubal_rank(Some(-0.5)),
        Error::InvalidParameter { name: "tolerance", value, .. } if value == "-0.5"
    );
    let plan = ProductPlan::new(wide.shape(), a.shape(), &Dft).unwrap();
    assert_error!(
        plan.run(&a, &a, &mut wide.clone()),
        Error::InvalidShape { name: "left", shape, .. } if shape == &[3, 3, 4]
    );

    // Only the Nyquist frequency is zero.
    let averaging = Tensor::from_vec([1, 1, 4], vec![1.0, 1.0, 0.0, 0.0]).unwrap();
    assert_error!(
        averaging.t_inverse(),
        Error::Singular { shape, slice_index, .. }
            if shape == &[1, 1, 4] && slice_index == &[2]
    );
    let expected = Tensor::from_vec([1, 1, 4], vec![0.375, -0.125, -0.125, 0.375]).unwrap();
    assert_close(&averaging.t_pseudo_inverse(None).unwrap(), &expected);

    let make_transform = |matrix| Matrices::<f64>::new([matrix]);
    assert_error!(
        make_transform(Tensor::random([3, 4], 0)),
        Error::InvalidShape { name: "matrices", shape, requirement }
            if shape == &[3, 4] && requirement.contains("axis 2")
    );
    assert_error!(
        make_transform(Tensor::from_fn([4, 4], |[i, j]| (i + j) as f64)),
        Error::Singular { shape, reason, .. } if shape == &[4, 4] && reason.contains("axis 2")
    );
    assert_error!(
        make_transform(Tensor::from_fn([2, 2], |_| f64::NAN)),
        Error::NotFinite { what, value, .. } if what.contains("transform") && value == "NaN"
    );
    let [small, oblique, other] = [(3, 0), (4, 1), (4, 2)]
        .map(|(size, seed)| make_transform(Tensor::random([size; 2], seed)).unwrap());
    assert_error!(
        a.under(&small).t_svd(),
        Error::ShapeMismatch { other_name: "transform", shape, other_shape, .. }
            if shape == &[4] && other_shape == &[3]
    );
    let under = a.under(&oblique);
    assert_error!(
        under.t_threshold(1.0),
        Error::InvalidTransform { operation: "thresholding", reason, .. }
            if reason.contains("orthogonal")
    );
    assert_error!(
        under.t_svd_truncated(1),
        Error::InvalidTransform { operation: "truncation", reason, .. }
            if reason.contains("orthogonal")
    );
    assert_error!(
        under.t_nuclear_norm(),
        Error::InvalidTransform { operation: "the nuclear norm", reason, .. }
            if reason.contains("orthogonal")
    );
    assert_error!(
        under.t_product(&a.under(&other)),
        Error::InvalidTransform { operation: "a product", reason, .. }
            if reason.contains("different")
    );
    assert_error!(
        under.t_solve(&a.under(&other)),
        Error::InvalidTransform { operation: "a solve", reason, .. } if reason.contains("different")
    );

    a[[1, 2, 3]] = f64::NAN;
    assert_error!(
        a.t_svd(),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2, 3]
    );
    assert_error!(
        a.under(&Dct).t_qr(),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2, 3]
    );
    assert_error!(
        wide.under(&Dct).t_product(&a.under(&Dct)),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2, 3]
    );
}

#[cfg(feature = "cli")]
#[test]
fn cli_svd_writes_thin_factors() {
    let fixture = crate::cli::fixture::CliFixture::new();
    let a = Tensor::<f64, 4>::random([5, 4, 3, 2], 0);
    fixture.write_array("a.npy", a.clone());
    for (option, rank) in [("", 4), (" --rank 2", 2)] {
        assert_eq!(fixture.run(&format!("svd a.npy -o usv.npz{option}"))["rank"], rank);
        let mut archive = tubal::io::Archive::open(fixture.path("usv.npz")).unwrap();
        let [u, s, v] = ["u", "s", "v"]
            .map(|name| archive.array(name).unwrap().into_tensor::<f64, 4>().unwrap());
        assert_close(&TSvd { u, s, v }.product(), &a.t_svd().unwrap().truncate(rank).product());
    }
    fixture.assert_fails("svd a.npy -o usv.npy", 2, &["usv.npy", ".npz"]);
    fixture.write_array("line.npy", Tensor::<f64, 1>::zeros([3]));
    fixture.assert_fails("svd line.npy", 1, &["line.npy", "order 1"]);
}
