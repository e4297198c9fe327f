//! The t-product and the t-SVD over a range of slice sizes, and each other operation at one size.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, criterion_group, criterion_main};
use tubal::prelude::*;

fn bench_product<const N: usize>(
    criterion: &mut Criterion,
    left_shape: [usize; N],
    columns: usize,
) {
    let mut right_shape = left_shape;
    right_shape[0] = left_shape[1];
    right_shape[1] = columns;
    let a = Tensor::<f64, N>::random(left_shape, 0);
    let b = Tensor::random(right_shape, 1);
    criterion.bench_function(&format!("t-product/{left_shape:?} by {right_shape:?}"), |bencher| {
        bencher.iter(|| a.t_product(&b).unwrap());
    });
}

fn bench_products(criterion: &mut Criterion) {
    bench_product(criterion, [4, 4, 16], 4);
    bench_product(criterion, [8, 8, 4096], 8);
    bench_product(criterion, [64, 64, 64], 64);
    bench_product(criterion, [256, 256, 64], 256);
    bench_product(criterion, [3, 100, 100, 100], 10);
    bench_product(criterion, [16, 16, 16, 16, 16], 16);
}

fn bench_operation<R>(
    criterion: &mut Criterion,
    name: &str,
    operation: &mut dyn FnMut() -> tubal::Result<R>,
) {
    criterion.bench_function(name, |bencher| bencher.iter(|| operation().unwrap()));
}

fn bench_svds(criterion: &mut Criterion) {
    for shape in [[8, 8, 1024], [32, 32, 128], [100, 100, 100], [256, 256, 32]] {
        let a = Tensor::<f64, 3>::random(shape, 0);
        bench_operation(criterion, &format!("t-SVD/{shape:?}"), &mut || a.t_svd());
    }
}

fn bench_operations(criterion: &mut Criterion) {
    let a = Tensor::<f64, 3>::random([64; 3], 0);
    let b = Tensor::random([64, 8, 64], 1);
    let gram = a.t_transpose().t_product(&a).unwrap();
    bench_operation(criterion, "t-SVD/truncated", &mut || a.t_svd_truncated(8));
    bench_operation(criterion, "t-SVD/by energy", &mut || a.t_svd_retaining(0.9));
    bench_operation(criterion, "t-SVD/randomized", &mut || a.t_svd_randomized(Sketch::new(8)));
    bench_operation(criterion, "t-SVD/values only", &mut || a.t_singular_values());
    bench_operation(criterion, "t-QR", &mut || a.t_qr());
    bench_operation(criterion, "t-Cholesky", &mut || gram.t_cholesky());
    bench_operation(criterion, "eigendecomposition", &mut || gram.t_eigen());
    bench_operation(criterion, "inverse", &mut || a.t_inverse());
    bench_operation(criterion, "pseudo-inverse", &mut || a.t_pseudo_inverse(None));
    bench_operation(criterion, "solve", &mut || a.t_solve(&b));
    bench_operation(criterion, "least squares", &mut || a.t_least_squares(&b, None));
    bench_operation(criterion, "multi-rank", &mut || a.multi_rank(None));
    bench_operation(criterion, "spectral norm", &mut || a.t_spectral_norm());
    bench_operation(criterion, "nuclear norm", &mut || a.t_nuclear_norm());
    bench_operation(criterion, "thresholding", &mut || a.t_threshold(80.0));

    let matrices = Matrices::new([Tensor::random([64, 64], 2)]).unwrap();
    bench_operation(criterion, "t-product/DCT", &mut || a.under(&Dct).t_product(&b.under(&Dct)));
    bench_operation(criterion, "t-product/matrix", &mut || {
        a.under(&matrices).t_product(&b.under(&matrices))
    });
    bench_operation(criterion, "t-SVD/DCT", &mut || a.under(&Dct).t_svd());
    let plan = ProductPlan::new(a.shape(), b.shape(), &Dft).unwrap();
    let mut product = b.clone();
    bench_operation(criterion, "t-product/planned", &mut || plan.run(&a, &b, &mut product));
    let left = a.spectrum().unwrap();
    let right = b.spectrum().unwrap();
    bench_operation(criterion, "t-product/spectra", &mut || left.t_product(&right));
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = bench_products, bench_svds, bench_operations
}
criterion_main!(benches);
