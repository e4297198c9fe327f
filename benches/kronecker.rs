//! A sum of three Kronecker products on 10,000 signals, against the dense product.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

fn bench_sum<T: Real>(criterion: &mut Criterion, mode_count: u64, [rows, columns]: [usize; 2]) {
    let factors = (0..mode_count).map(|mode| Tensor::<T, 3>::random([3, rows, columns], mode));
    let sum = KroneckerSum::new(factors.collect()).unwrap();
    let matrix = sum.to_matrix().unwrap();
    let signals = Tensor::random([sum.shape()[1], 10_000], 9);
    let name =
        format!("kronecker/{mode_count} of {rows}x{columns}, {}", std::any::type_name::<T>());
    let mut group = criterion.benchmark_group(name);
    group.bench_function("factors", |bencher| bencher.iter(|| sum.apply(&signals).unwrap()));
    group.bench_function("dense", |bencher| {
        bencher.iter(|| matrix.batched_product(&signals).unwrap())
    });
}

fn bench_sums(criterion: &mut Criterion) {
    for (mode_count, shape) in [(2, [16, 32]), (3, [8, 16])] {
        bench_sum::<f32>(criterion, mode_count, shape);
        bench_sum::<f64>(criterion, mode_count, shape);
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).measurement_time(Duration::from_secs(3));
    targets = bench_sums
}
criterion_main!(benches);
