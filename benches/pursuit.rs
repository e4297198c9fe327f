//! OMP on many signals and on one.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

fn bench_omp<T: Real>(criterion: &mut Criterion) {
    let dictionary = Tensor::<T, 2>::random([64, 256], 0);
    let coder = Omp::new().atoms(10).prepare(&dictionary).unwrap();
    for signal_count in [1, 100_000] {
        let signals = Tensor::random([64, signal_count], 1);
        let name =
            format!("omp/{} 10 of 256 atoms, {signal_count} signals", std::any::type_name::<T>());
        criterion.bench_function(&name, |bencher| bencher.iter(|| coder.encode(&signals).unwrap()));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = bench_omp::<f32>, bench_omp::<f64>
}
criterion_main!(benches);
