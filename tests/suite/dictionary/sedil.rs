//! SeDiL. Unit tests in `src` check its objective and gradient.

use std::ops::ControlFlow;
use std::sync::Mutex;

use tubal::Error;
use tubal::prelude::*;
use tubal::solver::Step;

use crate::support::{assert_error, assert_within};

const MODES: [(usize, usize); 2] = [(6, 8), (5, 7)];

/// Returns `patch_count` patches, each a combination of two zero-mean atoms of a separable
/// dictionary.
fn make_sparse_patches<T: Real>(patch_count: usize) -> Tensor<T, 2> {
    let factors = MODES.map(|(length, atoms)| {
        let noise = Tensor::<f64, 2>::random([length, atoms], length as u64);
        let mean = |atom| noise.at(1, atom).unwrap().sum() / length as f64;
        Tensor::from_fn([1, length, atoms], |[_, index, atom]| noise[[index, atom]] - mean(atom))
    });
    let weights = Tensor::<f64, 2>::random([56, patch_count], 1);
    let codes = Tensor::from_fn([56, patch_count], |[atom, patch]| {
        let is_used = atom == patch % 56 || atom == patch * 17 % 53;
        if is_used { weights[[atom, patch]] } else { 0.0 }
    });
    KroneckerSum::new(factors.into()).unwrap().apply(&codes).unwrap().cast()
}

fn compute_coding_error<T: Real>(model: &PatchModel<T>, patches: &Tensor<T, 2>) -> f64 {
    let codes = Omp::new().atoms(2).prepare(model).unwrap().encode(patches).unwrap();
    let reconstructed = model.matrix().batched_product(&codes.to_dense().unwrap()).unwrap();
    (reconstructed - patches).norm().to_double()
}

#[test]
fn objective_decreases_and_model_improves_on_odct() {
    fn check_scalar_type<T: Real>() {
        let patches = make_sparse_patches::<T>(500);
        let objectives = Mutex::new(Vec::new());
        let record_objective = |step: Step| {
            objectives.lock().unwrap().push(step.objective);
            ControlFlow::Continue(())
        };
        let fit = SeDiL::new(MODES).observer(&record_objective).fit(&patches).unwrap();
        let objectives = objectives.into_inner().unwrap();
        assert_eq!(objectives.len(), fit.report.iterations);
        assert!(objectives.is_sorted_by(|earlier, later| later <= earlier));
        let structure = fit.model.structure().unwrap();
        assert_eq!(structure.terms(), 1);
        assert_within(&structure.to_matrix().unwrap(), fit.model.matrix(), 1e-6);
        let odct_error = compute_coding_error(&Odct::new(MODES).model().unwrap(), &patches);
        let learned_error = compute_coding_error(&fit.model, &patches);
        assert!(learned_error < 0.6 * odct_error, "{learned_error} against {odct_error}");
    }
    check_scalar_type::<f32>();
    check_scalar_type::<f64>();
}

#[test]
fn fit_depends_on_seed_but_not_thread_count_or_scale() {
    let patches = make_sparse_patches::<f32>(400);
    let fit_with = |thread_count, seed, scale: f32| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        let learner = SeDiL::new(MODES).iterations(5).sample(200).seed(seed);
        pool.install(|| learner.fit(&patches.map(|x| x * scale)).unwrap().model.matrix().clone())
    };
    assert_eq!(fit_with(1, 0, 1.0), fit_with(3, 0, 2f32.powi(-80)));
    assert_ne!(fit_with(1, 0, 1.0), fit_with(1, 1, 1.0));
}

#[test]
fn fit_accepts_constant_patches_and_short_modes() {
    let flat = Tensor::from_fn([30, 10], |_| 0.1f32);
    assert!(SeDiL::new(MODES).fit(&flat).unwrap().report.objective.is_finite());
    for modes in [[(1, 2), (2, 4)], [(2, 1), (1, 1)]] {
        let fit = SeDiL::new(modes).fit(&Tensor::<f32, 2>::random([2, 9], 0)).unwrap();
        assert!(fit.report.objective.is_finite());
    }
}

#[test]
fn fit_rejects_invalid_arguments() {
    let mut patches = make_sparse_patches::<f64>(10);
    assert_error!(
        SeDiL::new([(30, 40)]).fit(&patches),
        Error::InvalidParameter { name: "modes", value, .. } if value == "[(30, 40)]"
    );
    assert_error!(
        SeDiL::new([(6, 8), (6, 8)]).fit(&patches),
        Error::InvalidShape { name: "patches", shape, requirement }
            if shape == &[30, 10] && requirement.contains("[6, 6]")
    );
    assert_error!(
        SeDiL::new(MODES).iterations(0).fit(&patches),
        Error::InvalidParameter { name: "iterations", value, .. } if value == "0"
    );
    assert_error!(
        SeDiL::new(MODES).sample(0).fit(&patches),
        Error::InvalidParameter { name: "sample", value, .. } if value == "0"
    );
    patches[[3, 4]] = f64::NAN;
    assert_error!(
        SeDiL::new(MODES).fit(&patches),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[3, 4]
    );
}
