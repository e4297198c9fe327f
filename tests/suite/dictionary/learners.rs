//! Patch dictionaries: models, learners and serialization.

use std::ops::ControlFlow;

use tubal::Error;
use tubal::prelude::*;
use tubal::solver::Step;

use crate::support::{assert_close, assert_error, assert_within};

type Matrix = Tensor<f64, 2>;

const MODES: [(usize, usize); 2] = [(4, 6), (3, 5)];

fn multiply(left: &Matrix, right: &Matrix) -> Matrix {
    left.batched_product(right).unwrap()
}

fn encode_dense(model: &PatchModel<f64>, patches: &Matrix, max_atoms: usize) -> Matrix {
    Omp::new().atoms(max_atoms).prepare(model).unwrap().encode(patches).unwrap().to_dense().unwrap()
}

fn compute_coding_error(model: &PatchModel<f64>, patches: &Matrix, max_atoms: usize) -> f64 {
    (multiply(model.matrix(), &encode_dense(model, patches, max_atoms)) - patches).norm()
        / patches.norm()
}

fn make_odct<T: Real>(modes: &[(usize, usize)]) -> PatchModel<T> {
    Odct::new(modes).model().unwrap()
}

/// Returns the ODCT with perturbed factors, plus a smaller random term.
fn make_planted_model(modes: &[(usize, usize)]) -> PatchModel<f64> {
    let odct_model = make_odct::<f64>(modes);
    let factors =
        odct_model.structure().unwrap().factors().iter().zip(50..).map(|(factor, seed)| {
            let make_noise = |seed, norm: f64| {
                let random = Tensor::<f64, 3>::random(factor.shape(), seed);
                &random * (norm * factor.norm() / random.norm())
            };
            Tensor::concatenate(0, &[factor + make_noise(seed, 0.15), make_noise(seed + 9, 0.55)])
                .unwrap()
        });
    PatchModel::from_kronecker(KroneckerSum::new(factors.collect()).unwrap()).unwrap()
}

/// Returns `patch_count` patches, each a combination of two atoms of `model`.
fn make_sparse_patches(model: &PatchModel<f64>, patch_count: usize) -> Matrix {
    let draws = Matrix::random([model.matrix().shape()[1], patch_count], 7);
    let count_larger_draws = |[atom, patch]: [usize; 2]| {
        (0..draws.shape()[0]).filter(|&other| draws[[other, patch]] > draws[[atom, patch]]).count()
    };
    let weights = Matrix::random(draws.shape(), 8);
    let weight = |index| {
        if count_larger_draws(index) < 2 { weights[index] + weights[index].signum() } else { 0.0 }
    };
    multiply(model.matrix(), &Tensor::from_fn(draws.shape(), weight))
}

/// Returns the fraction of the atoms of `expected` that `actual` also has.
fn compute_recovery_rate(actual: &PatchModel<f64>, expected: &PatchModel<f64>) -> f64 {
    let products = multiply(&expected.matrix().batched_adjoint(), actual.matrix());
    let atom_count = products.shape()[0];
    let is_recovered = |&atom: &usize| products.at(0, atom).unwrap().norm_max() > 0.999;
    (0..atom_count).filter(is_recovered).count() as f64 / atom_count as f64
}

#[test]
fn odct_equals_product_of_centred_cosines() {
    let cosine =
        |index: usize, atom: usize| (std::f64::consts::PI * (index * atom) as f64 / 16.0).cos();
    let mean =
        |atom| if atom == 0 { 0.0 } else { (0..8).map(|index| cosine(index, atom) / 8.0).sum() };
    let factor = Matrix::from_fn([8, 16], |[index, atom]| cosine(index, atom) - mean(atom));
    let factor =
        Matrix::from_fn([8, 16], |index| factor[index] / factor.at(1, index[1]).unwrap().norm());
    assert_close(
        make_odct(&[(8, 16), (1, 1), (8, 16)]).matrix(),
        &factor.kronecker(&factor).unwrap(),
    );
    assert_close(make_odct(&[(1, 3)]).matrix(), &Matrix::from_fn([1, 3], |_| 1.0));
}

#[test]
fn model_correlate_matches_dense_matrix() {
    for modes in [&MODES[..], &[(8, 9), (8, 10), (6, 7)], &[(5, 7)]] {
        let model = make_planted_model(modes);
        let [length, atoms] = model.matrix().shape();
        let sum = model.structure().unwrap().to_matrix().unwrap();
        assert_close(
            model.matrix(),
            &Matrix::from_fn(sum.shape(), |index| sum[index] * model.scale()[index[1]]),
        );
        let signals = Matrix::random([37, length], 0);
        let mut actual = Matrix::zeros([37, atoms]);
        model.correlate(signals.as_slice(), actual.as_mut_slice()).unwrap();
        assert_close(&actual, &multiply(&signals, model.matrix()));
        let gram = Dictionary::gram(&model).unwrap();
        assert_close(&gram, &multiply(&model.matrix().batched_adjoint(), model.matrix()));
        assert!((0..atoms).all(|atom| (gram[[atom, atom]] - 1.0).abs() < 1e-12));
    }
}

#[test]
fn least_squares_recovers_planted_sums() {
    for modes in [&[(6, 6), (7, 7)][..], &[(4, 4), (5, 5), (3, 3)]] {
        let expected = make_planted_model(modes);
        let patches = make_sparse_patches(&expected, 2000);
        assert!(compute_recovery_rate(&make_odct(modes), &expected) < 0.05);
        let learner = SuKro::new(modes).terms(2).pursuit(Omp::new().atoms(2)).iterations(40);
        for learner in [learner.clone(), learner.batch(300)] {
            let model = learner.fit(&patches).unwrap().model;
            assert_eq!(compute_recovery_rate(&model, &expected), 1.0, "{modes:?}");
        }
    }
}

#[test]
fn admm_reduces_error_with_requested_term_count() {
    let modes = [(6, 6), (7, 7)];
    let patches = make_sparse_patches(&make_planted_model(&modes), 2000);
    let learner = SuKro::new(modes).terms(2).solver(SuKroSolver::Admm).pursuit(Omp::new().atoms(2));
    let model = learner.fit(&patches).unwrap().model;
    assert_eq!(model.structure().unwrap().terms(), 2);
    assert!(
        compute_coding_error(&model, &patches, 2)
            < 0.2 * compute_coding_error(&make_odct(&modes), &patches, 2)
    );
}

/// At the optimum, the negative rearranged gradient is λ (U Vᵀ + W), where U and V are the singular
/// vectors of the solution, and W is orthogonal to both with a spectral norm of at most 1.
#[test]
fn admm_update_satisfies_optimality_conditions() {
    let patches =
        make_sparse_patches(&make_planted_model(&MODES), 400) + Matrix::random([12, 400], 3) * 0.1;
    let codes = encode_dense(&make_odct(&MODES), &patches, 3);
    let mut term_counts = Vec::new();
    for lambda in [2.0, 20.0, 100.0] {
        let learner = SuKro::new(MODES).lambda(lambda).pursuit(Omp::new().atoms(3));
        let model = learner.iterations(1).inner_steps(20_000).fit(&patches).unwrap().model;
        let sum = model.structure().unwrap();
        let terms = model.structure().unwrap().terms();
        let matrix = sum.to_matrix().unwrap();
        let negative_gradient =
            multiply(&(&patches - multiply(&matrix, &codes)), &codes.batched_adjoint());
        let negative_gradient = negative_gradient.rearrange(MODES).unwrap() * (1.0 / lambda);
        let svd = matrix.rearrange(MODES).unwrap().batched_svd().unwrap();
        let [u, v] = [&svd.u, &svd.v].map(|vectors| vectors.slice(1, ..terms).unwrap().to_tensor());
        assert_within(&multiply(&negative_gradient, &v), &u, 1e-3);
        assert_within(&multiply(&negative_gradient.batched_adjoint(), &u), &v, 1e-3);
        let orthogonal_part = negative_gradient - multiply(&u, &v.batched_adjoint());
        assert!(orthogonal_part.batched_svd().unwrap().values[[0, 0]] <= 1.001);
        term_counts.push(terms);
    }
    assert!(term_counts.is_sorted_by(|more, fewer| more > fewer), "{term_counts:?}");
}

#[test]
fn ksvd_reduces_coding_error() {
    let modes = [(4, 5), (5, 6)];
    let patches = make_sparse_patches(&make_planted_model(&modes), 2000);
    let learner = KSvd::new(modes).pursuit(Omp::new().atoms(2));
    let first = learner.clone().iterations(1).fit(&patches).unwrap();
    let last = learner.iterations(30).fit(&patches).unwrap();
    let errors = [&make_odct(&modes), &first.model, &last.model]
        .map(|m| compute_coding_error(m, &patches, 2));
    assert!(errors[1] < errors[0] && errors[2] < 0.6 * errors[0], "{errors:?}");
    let objective = 0.5 * (errors[0] * patches.norm()).powi(2);
    assert!((first.report.objective / objective - 1.0).abs() < 1e-10);
}

#[test]
fn ksvd_replaces_unused_atoms_with_high_error_patches() {
    // All patches but one are atom 1 of the ODCT. The outlier is far from every atom.
    let start = make_odct::<f64>(&MODES);
    let outlier = Matrix::random([12, 1], 0);
    let patch = |[index, patch]: [usize; 2]| {
        if patch == 9 { outlier[[index, 0]] } else { start.matrix()[[index, 1]] }
    };
    let learner = KSvd::new(MODES).pursuit(Omp::new().atoms(1)).iterations(1);
    let model = learner.fit(&Matrix::from_fn([12, 20], patch)).unwrap().model;
    assert!(compute_coding_error(&start, &outlier, 1) > 0.1);
    assert_close(&model.matrix().at(1, 0).unwrap(), &(&outlier * (1.0 / outlier.norm())));
}

fn fit_all_learners<T: Real>(patches: &Tensor<T, 2>) -> [PatchModel<T>; 4] {
    let sukro = SuKro::new(MODES).terms(3).iterations(4);
    [
        KSvd::new(MODES).iterations(4).fit(patches),
        sukro.fit(patches),
        sukro.clone().batch(700).fit(patches),
        sukro.solver(SuKroSolver::Admm).fit(patches),
    ]
    .map(|fit| fit.unwrap().model)
}

#[test]
fn fit_is_bit_identical_across_thread_counts_and_scales() {
    let patches = make_sparse_patches(&make_planted_model(&MODES), 3000).cast::<f32>();
    let fit_with = |thread_count, scale: f32| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| fit_all_learners(&(&patches * scale))).map(|model| model.matrix().clone())
    };
    let baseline = fit_with(1, 1.0);
    assert!(baseline == fit_with(3, 1.0));
    assert!(baseline == fit_with(1, 2f32.powi(-70)) && baseline == fit_with(1, 2f32.powi(70)));
}

#[test]
fn fit_returns_unit_norm_atoms_for_degenerate_data() {
    let single_patch = Tensor::<f32, 2>::random([12, 1], 0);
    let repeated = Tensor::from_fn([12, 50], |[index, _]| single_patch[[index, 0]]);
    for patches in
        [single_patch, repeated, Tensor::zeros([12, 5]), Tensor::from_fn([12, 9], |_| 3.0)]
    {
        for model in fit_all_learners(&patches) {
            let norms =
                Vec::from_iter((0..30).map(|index| model.matrix().at(1, index).unwrap().norm()));
            assert!(norms.iter().all(|norm| (norm - 1.0).abs() < 1e-5), "{norms:?}");
        }
    }
    for modes in [&[(1, 1), (12, 24)][..], &[(12, 12)], &[(2, 4), (2, 4), (3, 3)]] {
        let patches = Matrix::random([12, 200], 1);
        let learner = SuKro::new(modes).terms(8);
        let model = learner.fit(&patches).unwrap().model;
        assert!(
            compute_coding_error(&model, &patches, 2)
                < compute_coding_error(&make_odct(modes), &patches, 2)
        );
    }
}

#[test]
fn observer_cancels_fit() {
    let cancel_at_second = |step: Step| match step.iteration {
        2 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let report = SuKro::new(MODES)
        .observer(&cancel_at_second)
        .fit(&Matrix::random([12, 50], 0))
        .unwrap()
        .report;
    assert_eq!((report.iterations, report.stop), (2, Stop::Cancelled));
}

#[test]
fn mosaic_renders_three_channel_atoms_as_rgb() {
    let matrix = Matrix::from_fn([12, 1], |[index, _]| f64::from(index == 3 * 2 + 1));
    let image = PatchModel::from_matrix(&[2, 2, 3], matrix).unwrap().mosaic();
    assert_eq!(image.shape(), [4, 4, 3]);
    assert_eq!([0, 1, 2].map(|colour| image[[2, 1, colour]]), [0.5, 1.0, 0.5]);
}

#[test]
fn learners_reject_invalid_arguments() {
    let mut patches = Matrix::random([12, 20], 0);
    let make_sukro = || SuKro::new(MODES);
    assert_error!(
        Odct::new([(8, 0)]).model::<f32>(),
        Error::InvalidParameter { name: "modes", value, .. } if value == "[(8, 0)]"
    );
    assert_error!(Odct::new([(usize::MAX, 2), (3, 3)]).model::<f32>(), Error::TooLarge { .. });
    assert_error!(
        KSvd::new([(4, 4), (4, 4)]).fit(&patches),
        Error::InvalidShape { name: "patches", shape, requirement }
            if shape == &[12, 20] && requirement.contains("[4, 4]")
    );
    assert_error!(
        make_sukro().fit(&Matrix::zeros([12, 0])),
        Error::InvalidShape { name: "patches", shape, .. } if shape == &[12, 0]
    );
    assert_error!(
        make_sukro().terms(0).fit(&patches),
        Error::InvalidParameter { name: "terms", value, .. } if value == "0"
    );
    assert_error!(
        make_sukro().batch(0).fit(&patches),
        Error::InvalidParameter { name: "batch", value, .. } if value == "0"
    );
    assert_error!(
        make_sukro().iterations(0).fit(&patches),
        Error::InvalidParameter { name: "iterations", value, .. } if value == "0"
    );
    assert_error!(
        make_sukro().lambda(-1.0).fit(&patches),
        Error::InvalidParameter { name: "lambda", value, .. } if value == "-1.0"
    );
    assert_error!(
        make_sukro().lambda(1e9).fit(&patches),
        Error::InvalidParameter { name: "lambda", value, .. } if value == "1000000000.0"
    );
    assert_error!(
        SuKro::new([(12, 12)]).lambda(1.0).fit(&patches),
        Error::InvalidParameter { name: "modes", value, .. } if value == "[(12, 12)]"
    );
    assert_error!(
        PatchModel::from_matrix(&[5, 2], patches.clone()),
        Error::InvalidShape { name: "matrix", shape, requirement }
            if shape == &[12, 20] && requirement.contains("[5, 2]")
    );
    patches[[3, 7]] = f64::NAN;
    assert_error!(
        make_sukro().fit(&patches),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[3, 7]
    );
}

#[cfg(feature = "cli")]
mod serialization {
    use tubal::io::{Archive, Output, StoredDictionary};

    use super::*;
    use crate::cli::fixture::CliFixture;

    fn save_model<T: Real>(fixture: &CliFixture, model: &PatchModel<T>) {
        StoredDictionary::from(model)
            .write(&Output::new(fixture.path("model.npz")).unwrap())
            .unwrap();
    }

    #[test]
    fn models_round_trip_through_npz() {
        let fixture = CliFixture::new();
        for model in fit_all_learners(&Tensor::<f32, 2>::random([12, 200], 0)) {
            save_model(&fixture, &model);
            let read = StoredDictionary::read(fixture.path("model.npz")).unwrap();
            assert_eq!(read.into_model().unwrap(), model);
            assert_eq!(
                &fixture.read_array("model.npz:dictionary").into_tensor().unwrap(),
                model.matrix()
            );
            let scale = fixture.read_array("model.npz:scale").into_tensor::<f32, 1>().unwrap();
            assert_eq!(scale.as_slice(), model.scale());
        }
    }

    #[test]
    fn omp_command_accepts_model_or_matrix() {
        let fixture = CliFixture::new();
        let model = make_planted_model(&MODES);
        let signals = Matrix::random([12, 7], 0);
        let expected = encode_dense(&model, &signals, 3);
        save_model(&fixture, &model);
        fixture.write_array("d.npy", model.matrix() * 4.0);
        fixture.write_array("y.npy", signals);

        fixture.run("omp d.npy y.npy --atoms 3 --residual 0 -o x.npy");
        assert_close(&(fixture.read_array("x.npy").into_tensor().unwrap() * 4.0), &expected);
        assert_eq!(fixture.run("omp model.npz y.npy --atoms 3 -o x.npz")["non_zeros"], 21);
        assert_close(&fixture.read_array("x.npz").into_tensor().unwrap(), &expected);
        assert_eq!(Archive::open(fixture.path("x.npz")).unwrap().text("format").unwrap(), "csc");
        let column_offsets = fixture.read_array("x.npz:indptr").into_tensor::<f64, 1>().unwrap();
        assert_eq!(column_offsets, Tensor::from_fn([8], |[column]| 3.0 * column as f64));
        assert_eq!(fixture.run("omp d.npy y.npy --residual 1e3 -o x.npz")["non_zeros"], 0);

        fixture.write_array("short.npy", Matrix::random([5, 7], 0));
        fixture.write_array("complex.npy", Tensor::<Complex<f32>, 2>::random([12, 7], 0));
        fixture.assert_fails("omp d.npy y.npy", 2, &["--atoms"]);
        fixture.assert_fails(
            "omp d.npy short.npy --atoms 2",
            1,
            &["short.npy", "[12, 30]", "[5, 7]"],
        );
        fixture.run("omp d.npy complex.npy --atoms 2 -o x.npy");
        assert!(fixture.read_array("x.npy").element().is_complex());
        fixture.assert_fails("omp d.npy y.npy --residual -1", 1, &["-1"]);
    }
}
