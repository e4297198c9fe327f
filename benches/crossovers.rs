//! Sizes on both sides of each crossover between two kernels of `linalg`, beside faer's plain
//! routine on each slice.
//!
//! The throughput counts `slice_count * size³` elements, so a step between adjacent sizes shows a
//! threshold that is mistuned. Everything runs on one thread.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use tubal::prelude::*;

/// Enough slices to fill the lanes of an interleaved pack.
const INTERLEAVED_SLICE_COUNT: usize = 16;

/// Times `run_tubal` on a tensor of Hermitian positive definite slices, and `run_faer` on each of
/// its slices, for each of `sizes`.
fn bench_crossover<T: Scalar>(
    criterion: &mut Criterion,
    name: &str,
    slice_count: usize,
    sizes: &[usize],
    run_tubal: fn(&Tensor<T, 3>),
    run_faer: fn(&Mat<T>),
) {
    let thread_pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let mut group = criterion.benchmark_group(format!("crossovers/{name}"));
    for &size in sizes {
        let random = Tensor::<T, 3>::random([2 * size, size, slice_count], 0);
        let tensor = random.batched_adjoint().batched_product(&random).unwrap();
        let slices = Vec::from_iter(
            (0..slice_count).map(|slice| Mat::from_fn(size, size, |i, j| tensor[[i, j, slice]])),
        );
        group.throughput(Throughput::Elements((slice_count * size.pow(3)) as u64));
        group.bench_function(BenchmarkId::new("tubal", size), |bencher| {
            bencher.iter_custom(|count| {
                thread_pool.install(|| time_calls(count, &|| run_tubal(&tensor)))
            })
        });
        group.bench_function(BenchmarkId::new("faer", size), |bencher| {
            bencher.iter(|| slices.iter().for_each(run_faer))
        });
    }
}

fn time_calls(count: u64, call: &dyn Fn()) -> Duration {
    let start = std::time::Instant::now();
    (0..count).for_each(|_| call());
    start.elapsed()
}

fn bench_svd(criterion: &mut Criterion) {
    // In f64, Jacobi rotations end at size 8 with 256-bit vectors and at 12 with 512-bit vectors.
    for (name, slice_count, sizes) in [
        ("Jacobi to bidiagonal SVD", INTERLEAVED_SLICE_COUNT, &[6, 8, 9, 12, 13, 16][..]),
        ("QR iteration to divide and conquer", 1, &[128, 256, 384, 512, 767, 768, 1024]),
    ] {
        bench_crossover::<f64>(
            criterion,
            name,
            slice_count,
            sizes,
            |tensor| _ = black_box(tensor.batched_svd().unwrap()),
            |matrix| _ = black_box(matrix.thin_svd().unwrap()),
        );
    }
}

fn bench_eigendecomposition(criterion: &mut Criterion) {
    bench_crossover::<f64>(
        criterion,
        "shifted SVD to faer's eigendecomposition",
        1,
        &[16, 32, 63, 64, 128],
        |tensor| _ = black_box(tensor.t_eigen().unwrap()),
        |matrix| _ = black_box(matrix.self_adjoint_eigen(Side::Lower).unwrap()),
    );
}

fn bench_interleaving(criterion: &mut Criterion) {
    let sizes = &[16, 48, 80, 81, 112];
    bench_crossover::<f64>(
        criterion,
        "interleaved to per-slice LU",
        INTERLEAVED_SLICE_COUNT,
        sizes,
        |tensor| _ = black_box(tensor.batched_solve(tensor).unwrap()),
        |matrix| _ = black_box(matrix.partial_piv_lu().solve(matrix)),
    );
    bench_crossover::<f64>(
        criterion,
        "interleaved to per-slice Cholesky",
        INTERLEAVED_SLICE_COUNT,
        sizes,
        |tensor| _ = black_box(tensor.batched_solve_positive(tensor).unwrap()),
        |matrix| _ = black_box(matrix.llt(Side::Lower).unwrap().solve(matrix)),
    );
    // `t_qr` includes the DFT of the tubes. A complex tensor keeps all of its transformed slices.
    bench_crossover::<Complex<f64>>(
        criterion,
        "interleaved to per-slice QR",
        INTERLEAVED_SLICE_COUNT,
        sizes,
        |tensor| _ = black_box(tensor.t_qr().unwrap()),
        |matrix| _ = black_box(matrix.qr().compute_thin_Q()),
    );
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = bench_svd, bench_eigendecomposition, bench_interleaving
}
criterion_main!(benches);
