//! Element-wise operations, reductions, views and sparse conversions of plain tensors, and patches.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::any::type_name;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

/// Tiny, with prime lengths, with a short first or last axis, and larger than the caches.
const SHAPES: [[usize; 3]; 5] =
    [[4, 4, 4], [101, 103, 107], [3, 1000, 1000], [1000, 1000, 3], [256, 256, 256]];

fn bench_shape<T: Real>(criterion: &mut Criterion, shape: [usize; 3]) {
    let a = Tensor::<T, 3>::random(shape, 0);
    let b = Tensor::<T, 3>::random(shape, 1);
    let view = a.slice(1, 1..shape[1] - 1).unwrap();
    // One normal value in twenty is above 1.645.
    let mostly_zero =
        a.map(|value| if value.to_double() > 1.645 { value } else { T::from_double(0.0) });
    let sparse = SparseTensor::from_dense(&mostly_zero);
    let mut group = criterion.benchmark_group(format!("tensor/{shape:?}, {}", type_name::<T>()));
    macro_rules! bench_operation {
        ($name:literal, $operation:expr) => {
            group.bench_function($name, |bencher| bencher.iter(|| $operation))
        };
    }
    bench_operation!("add", &a + &b);
    bench_operation!("norm", a.norm());
    bench_operation!("norm_max", a.norm_max());
    bench_operation!("sum", a.sum());
    bench_operation!("inner", a.inner(&b).unwrap());
    bench_operation!("clone", a.clone());
    bench_operation!("random", Tensor::<T, 3>::random(shape, 0));
    bench_operation!("view copy", view.to_tensor());
    bench_operation!("view add", view + view);
    bench_operation!("view norm", view.norm());
    bench_operation!("permute", a.permute([2, 1, 0]).unwrap().to_tensor());
    bench_operation!("concatenate", Tensor::concatenate(1, &[a.view(), b.view()]).unwrap());
    bench_operation!("from_dense", SparseTensor::from_dense(&mostly_zero));
    bench_operation!("to_dense", sparse.to_dense().unwrap());
}

fn bench_tensors<T: Real>(criterion: &mut Criterion) {
    for shape in SHAPES {
        bench_shape::<T>(criterion, shape);
    }
    for length in [32, 509] {
        let image = Tensor::<T, 2>::random([length; 2], 0);
        let name = format!("patches/8x8 of {length}x{length}, {}", type_name::<T>());
        criterion.bench_function(&name, |bencher| {
            bencher.iter(|| Patches::new([8, 8]).extract(&image).unwrap())
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = bench_tensors::<f32>, bench_tensors::<f64>
}
criterion_main!(benches);
