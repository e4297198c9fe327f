//! Learning patch dictionaries.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

/// Returns `[patch_count, side_len * side_len]` patches with a decaying spectrum and varying
/// contrast, as in a photograph.
fn make_patches(patch_count: usize, side_len: usize) -> Tensor<f32, 2> {
    let mut patches = Tensor::<f32, 2>::random([patch_count, side_len * side_len], 0);
    for (index, patch) in patches.as_mut_slice().chunks_mut(side_len * side_len).enumerate() {
        for offset in side_len..patch.len() {
            patch[offset] += 0.5 * (patch[offset - 1] + patch[offset - side_len]);
        }
        patch.iter_mut().for_each(|value| *value /= (1 + index % 4) as f32);
    }
    patches
}

fn bench_learning(criterion: &mut Criterion) {
    let small = make_patches(40_000, 8);
    let large = make_patches(20_000, 12);
    let small = small.permute([1, 0]).unwrap();
    let large = large.permute([1, 0]).unwrap();
    let make_pursuit = |patches: &TensorView<f32, 2>| {
        let rms_norm = f64::from(patches.norm()) / (patches.shape()[1] as f64).sqrt();
        Omp::new().atoms(32).residual(0.6 * rms_norm)
    };
    let modes = [(8, 16), (8, 16)];
    let ksvd = KSvd::new(modes).pursuit(make_pursuit(&small));
    criterion.bench_function("k-svd/10 iterations", |bencher| {
        bencher.iter(|| ksvd.fit(&small).unwrap())
    });

    let sukro = SuKro::new(modes).pursuit(make_pursuit(&small)).iterations(100);
    let batched =
        SuKro::new([(12, 24), (12, 24)]).terms(8).pursuit(make_pursuit(&large)).batch(1000);
    for (name, learner, patches) in [
        ("sukro/least squares, 100 iterations", sukro.clone(), &small),
        ("sukro/admm, 100 iterations", sukro.solver(SuKroSolver::Admm), &small),
        ("sukro/12x12, 20 batches", batched, &large),
    ] {
        criterion.bench_function(name, |bencher| bencher.iter(|| learner.fit(patches).unwrap()));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = bench_learning
}
criterion_main!(benches);
