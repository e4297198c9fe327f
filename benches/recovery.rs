//! Robust PCA, completion and compression, on planted tensors.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

fn bench_recovery(criterion: &mut Criterion) {
    // A small tensor, the size used in the literature, and a colour video as pixels by frames.
    for ([rows, columns, tube_len], rank) in
        [([30, 30, 8], 2), ([100, 100, 100], 10), ([19_200, 64, 3], 2)]
    {
        let left = Tensor::<f64, 3>::random([rows, rank, tube_len], 0);
        let clean = left.t_product(&Tensor::random([rank, columns, tube_len], 1)).unwrap();
        let draws = Tensor::<f64, 3>::random(clean.shape(), 2);
        let outlier_magnitude = clean.norm_max();
        let corrupted = draws
            .map(|draw| if draw.abs() > 1.645 { outlier_magnitude.copysign(draw) } else { 0.0 })
            + &clean;
        let missing = draws.map(|draw| draw > 0.18);
        let compressed = Compression::to_error(0.01).run(&clean).unwrap();

        let mut group = criterion.benchmark_group(format!("recovery {rows}x{columns}x{tube_len}"));
        group.bench_function("robust PCA", |bencher| {
            bencher.iter(|| RobustPca::new().run(&corrupted).unwrap())
        });
        group.bench_function("completion", |bencher| {
            bencher.iter(|| Completion::new().missing(&missing).run(&clean).unwrap())
        });
        group.bench_function("compression", |bencher| {
            bencher.iter(|| Compression::to_error(0.01).run(&clean).unwrap())
        });
        group.bench_function("automatic compression", |bencher| {
            bencher.iter(|| Compression::to_error(0.01).run_auto(&clean).unwrap())
        });
        group.bench_function("decompression", |bencher| {
            bencher.iter(|| compressed.decompress().unwrap())
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10);
    targets = bench_recovery
}
criterion_main!(benches);
