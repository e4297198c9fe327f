//! The subcommands of the tensor algebra.

pub mod kron;
pub mod pca;
pub mod product;
pub mod svd;

use tubal::dynamic::linalg::TubeTransform;
use tubal::io::Members;

/// Adds the matrices of a data-driven `transform` to `members`, as `transform0`, `transform1`...
fn add_transform_matrices(members: Members, transform: TubeTransform) -> Members {
    let TubeTransform::Matrices(matrices) = transform else { return members };
    let matrices = matrices.into_iter().enumerate();
    matrices
        .fold(members, |members, (axis, matrix)| members.array(&format!("transform{axis}"), matrix))
}
