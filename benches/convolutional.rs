//! Encoding and learning, on images synthesized from known filters.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

const FILTER_SHAPE: [usize; 4] = [3, 64, 11, 11];

/// Returns a model, and noisy images with a non-zero coefficient at about one pixel in six.
fn make_problem(image_count: usize, side_len: usize) -> (TcscModel<f32, 4>, Tensor<f32, 4>) {
    let model = TcscModel::new(Tensor::random(FILTER_SHAPE, 0) / 19.0).unwrap();
    let codes = Tensor::<f32, 4>::random([FILTER_SHAPE[1], image_count, side_len, side_len], 1);
    let codes =
        SparseTensor::from_dense(&codes.map(|code| if code.abs() > 3.0 { code } else { 0.0 }));
    let clean = model.decode(&codes.into()).unwrap();
    (model, Tensor::random(clean.shape(), 2) * 0.1 + clean)
}

fn bench_encoding(criterion: &mut Criterion) {
    for (solver, side_len) in [(Solver::Descent, 100), (Solver::Descent, 509), (Solver::Admm, 100)]
    {
        let (model, image) = make_problem(1, side_len);
        let coder = model.coder().lambda(0.3).solver(solver);
        criterion.bench_function(&format!("encode/{solver:?} {side_len}x{side_len}"), |bencher| {
            bencher.iter(|| coder.encode(&image).unwrap());
        });
    }
    let (model, image) = make_problem(1, 509);
    let codes = model.coder().lambda(0.3).encode(&image).unwrap().codes;
    criterion
        .bench_function("decode/509x509", |bencher| bencher.iter(|| model.decode(&codes).unwrap()));
}

fn bench_learning(criterion: &mut Criterion) {
    let settings = Tcsc::new(FILTER_SHAPE).lambda(0.3).iterations(10);
    let images = make_problem(10, 100).1;
    criterion.bench_function("learn/10 iterations on 10 of 100x100", |bencher| {
        bencher.iter(|| settings.fit(&images).unwrap());
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = bench_encoding, bench_learning
}
criterion_main!(benches);
