//! `A B`, `A⁻¹ B` and `A = Q R` for one dense matrix, on faer's kernels.

mod convert;
mod matrix;
mod primitives;
mod qr;
mod scaling;
mod solve;

pub(crate) use matrix::{
    MULTIPLICATIONS_PER_TASK, Matrix, MatrixMut, multiply, multiply_in_parallel,
};
pub(super) use primitives::{
    Field, compute_product, for_each_strip, get_max_part, to_adjoint, to_polar,
};
pub(super) use qr::{Qr, orthonormalize};
pub(super) use scaling::{
    compute_scale_factor, copy_from_real, load_scaled, store_scaled, store_scaled_values,
    try_to_real,
};
pub(crate) use solve::cholesky_solve;
pub(super) use solve::lu_solve;
