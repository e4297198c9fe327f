//! The kinds of factorization, their parameters and the shapes of their factors.

/// The parameters of a randomized t-SVD (Halko, Martinsson and Tropp 2011).
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::random([60, 3, 8], 0).t_product(&Tensor::random([3, 50, 8], 1))?;
/// let svd = a.t_svd_randomized(Sketch::new(3).power_steps(1).seed(7))?;
/// assert!((svd.product() - &a).norm() < 1e-12 * a.norm());
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias("randomized_svd", "svdsketch"))]
#[derive(Clone, Copy, Debug)]
pub struct Sketch {
    rank: usize,
    pub(super) oversampling: usize,
    pub(super) power_steps: usize,
    pub(super) seed: u64,
}

impl Sketch {
    /// Requests `rank` singular tubes, or `min(rows, columns)` if that is smaller.
    pub fn new(rank: usize) -> Self {
        Self { rank, oversampling: 10, power_steps: 2, seed: 0 }
    }

    /// Sets the number of random test vectors in addition to `rank`. The default is 10.
    pub fn oversampling(self, oversampling: usize) -> Self {
        Self { oversampling, ..self }
    }

    /// Sets the number of power iterations. Slowly decaying singular values need more. The default
    /// is 2.
    pub fn power_steps(self, power_steps: usize) -> Self {
        Self { power_steps, ..self }
    }

    /// Sets the seed of the random test matrix. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

/// A kind of factorization. Each variant lists its factors. `values` is a column in descending
/// order.
#[derive(Clone, Copy)]
pub(crate) enum Factorization {
    /// `[u, values, v]`.
    Svd,
    /// The leading singular triplets `[u, values, v]`, by a randomized SVD.
    Sketched(Sketch),
    /// `[values]`.
    SingularValues,
    /// `[slice]`, with its singular values soft-thresholded by this value.
    Thresholded(f64),
    /// `[q, r]`.
    Qr,
    /// `[lower]`, of Hermitian slices.
    Cholesky,
    /// `[vectors, values]`, of Hermitian slices.
    Eigen,
}

impl Factorization {
    /// Returns the `[rows, columns]` of each factor.
    pub(super) fn get_factor_shapes(self, rows: usize, columns: usize) -> Vec<[usize; 2]> {
        let rank = rows.min(columns);
        let get_svd_shapes = |rank| vec![[rows, rank], [rank, 1], [columns, rank]];
        match self {
            Self::Svd => get_svd_shapes(rank),
            Self::Sketched(sketch) => get_svd_shapes(rank.min(sketch.rank)),
            Self::SingularValues => vec![[rank, 1]],
            Self::Thresholded(_) => vec![[rows, columns]],
            Self::Qr => vec![[rows, rank], [rank, columns]],
            Self::Cholesky => vec![[rows, rows]],
            Self::Eigen => vec![[rows, rows], [rows, 1]],
        }
    }
}
