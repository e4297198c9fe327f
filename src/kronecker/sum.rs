//! A sum of Kronecker products as an operator.

use std::fmt;
use std::sync::OnceLock;

use super::khatri_rao::{TermAxis, compute_khatri_rao};
use super::layout::{Order, Shapes, compute_product_shape, unrearrange};
use super::nearest::compute_nearest_factors;
use super::plan::{KroneckerPlan, apply_to_columns, apply_to_rows};
use super::single::{apply_by_matrix_products, prefers_matrix_products};
use crate::linalg::{Matrix, MatrixMut, multiply, multiply_in_parallel};
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Storage, Tensor, compute_max_abs_part, ensure_finite};
use crate::{Error, Result, Scalar};

/// The matrix `Σ factors[0][term] ⊗ factors[1][term] ⊗ ...`, stored as its factors.
///
/// ```
/// # use tubal::prelude::*;
/// let factors = vec![Tensor::<f32, 3>::random([3, 8, 16], 0), Tensor::random([3, 4, 6], 1)];
/// let sum = KroneckerSum::new(factors)?;
/// assert_eq!((sum.terms(), sum.shape()), (3, [32, 96]));
/// let signals = sum.apply(&Tensor::random([96, 1000], 2))?;
/// assert_eq!(sum.apply_adjoint(&signals)?.shape(), [96, 1000]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone)]
pub struct KroneckerSum<T: Scalar> {
    factors: Vec<Tensor<T, 3>>,
    shape: [usize; 2],
    /// Initialized when the operator is first applied.
    forward_plan: OnceLock<KroneckerPlan<T>>,
    /// Initialized when its adjoint is first applied.
    adjoint_plan: OnceLock<KroneckerPlan<T>>,
}

impl<T: Scalar> KroneckerSum<T> {
    /// Creates the sum from one `[terms, rows, columns]` tensor for each mode, in the order of
    /// `numpy.kron`.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if `factors` or one of its tensors is empty.
    /// - [`Error::ShapeMismatch`] if their term counts differ.
    /// - [`Error::NotFinite`] if a factor contains NaN or infinity.
    /// - [`Error::TooLarge`] if the row or column count of the product exceeds the address space.
    pub fn new(factors: Vec<Tensor<T, 3>>) -> Result<Self> {
        ensure!(
            !factors.is_empty(),
            Error::invalid_shape("factors", &[0], "must contain at least one factor")
        );
        let first_shape = factors[0].shape();
        for shape in factors.iter().map(Tensor::shape) {
            ensure!(
                !shape.contains(&0),
                Error::invalid_shape("factors", &shape, "no factor may be empty")
            );
            ensure!(
                shape[0] == first_shape[0],
                Error::shape_mismatch(
                    ("factors", &shape),
                    ("factors[0]", &first_shape),
                    "all factors must have the same term count along axis 0"
                )
            );
        }
        for (mode, factor) in factors.iter().enumerate() {
            ensure_finite(&format!("factor {mode}"), &factor.shape(), factor.as_slice())?;
        }
        let shape = compute_product_shape(&get_factor_shapes(&factors))?;
        Ok(Self { factors, shape, forward_plan: OnceLock::new(), adjoint_plan: OnceLock::new() })
    }

    /// Creates the sum from the matrices of each term, in the order of `numpy.kron`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// // The Sylvester operator `x ↦ a x + x aᵀ`, on a row-major `x`.
    /// let (a, identity) = (Tensor::<f64, 2>::random([3, 3], 0), Tensor::identity([3, 3])?);
    /// let sum = KroneckerSum::from_terms(&[[a.view(), identity.view()], [identity.view(), a.view()]])?;
    /// assert_eq!(sum.to_matrix()?, a.kronecker(&identity)? + identity.kronecker(&a)?);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::ShapeMismatch`] if the terms differ in their matrix count or shapes, and the errors
    /// of [`new`](Self::new).
    pub fn from_terms<S: Storage<T>>(terms: &[impl AsRef<[Tensor<T, 2, S>]>]) -> Result<Self> {
        let Some(first_term) = terms.first().map(AsRef::as_ref) else {
            return Err(Error::invalid_shape("terms", &[0], "must contain at least one term"));
        };
        let list_lengths =
            |term: &[Tensor<T, 2, S>]| Vec::from_iter(term.iter().flat_map(Tensor::shape));
        for term in terms {
            let [lengths, expected] = [term.as_ref(), first_term].map(list_lengths);
            let requirement = "the matrices of each term must have the same rows and columns";
            ensure!(
                lengths == expected,
                Error::shape_mismatch(("terms", &lengths), ("terms[0]", &expected), requirement)
            );
        }
        let stack_mode = |mode: usize| {
            Tensor::stack(0, &Vec::from_iter(terms.iter().map(|term| term.as_ref()[mode].view())))
        };
        Self::new((0..first_term.len()).map(stack_mode).collect::<Result<_>>()?)
    }

    /// Returns the sum of `terms` products that is nearest to `matrix` in the Frobenius norm.
    /// `shapes` holds the `(rows, columns)` of each factor.
    ///
    /// For two factors the result is the global optimum, from an SVD. For more it is the result of
    /// at most 1000 sweeps of alternating least squares, which may be a local optimum. Terms are
    /// sorted by decreasing norm, and the factors of a term have equal norms. Terms beyond the
    /// number that can represent every matrix are zero.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let matrix = Tensor::<f64, 2>::random([4, 6], 0);
    /// let sum = KroneckerSum::nearest(&matrix, &[(2, 2), (2, 3)], 4)?;
    /// assert!((sum.to_matrix()? - matrix).norm() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if `shapes` is empty or `terms` is 0.
    /// - [`Error::InvalidShape`] if `matrix` is empty, or `shapes` does not multiply to its shape.
    /// - [`Error::NotFinite`] if `matrix` contains NaN or infinity.
    /// - [`Error::NoConvergence`] if the SVD does not converge.
    /// - [`Error::Singular`] if the terms become linearly dependent.
    /// - [`Error::TooLarge`] if the workspace does not fit in memory.
    pub fn nearest(
        matrix: &Tensor<T, 2, impl Storage<T>>,
        shapes: &[(usize, usize)],
        terms: usize,
    ) -> Result<Self> {
        let shape = matrix.shape();
        let matrix = &*matrix.to_contiguous();
        Self::new(precompiled!(T: Scalar, compute_nearest_factors(
            matrix: &[T], shape: [usize; 2], shapes: Shapes, terms: usize
        ) -> Result<Vec<Tensor<T, 3>>>)?)
    }

    /// One `[terms, rows, columns]` tensor for each mode.
    pub fn factors(&self) -> &[Tensor<T, 3>] {
        &self.factors
    }

    /// The number of products in the sum.
    pub fn terms(&self) -> usize {
        self.factors[0].shape()[0]
    }

    /// The rows and columns of the matrix.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Computes the explicit matrix.
    ///
    /// # Errors
    ///
    /// - [`Error::Overflow`] if the matrix overflows `T`.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias("toarray", "todense", "full"))]
    pub fn to_matrix(&self) -> Result<Tensor<T, 2>> {
        let sum = self;
        precompiled!(T: Scalar, build_matrix(sum: &KroneckerSum<T>) -> Result<Tensor<T, 2>>)
    }

    /// Multiplies the matrix by `signals`, which has one signal in each column. The modes are
    /// applied in the order that needs the fewest multiplications.
    ///
    /// # Errors
    ///
    /// - [`Error::ShapeMismatch`] if the row count of `signals` is not the matrix's column count.
    /// - [`Error::NotFinite`] if `signals` contains NaN or infinity.
    /// - [`Error::Overflow`] if the product overflows `T`.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias("matmul", "matmat"))]
    pub fn apply(&self, signals: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        self.multiply_signals(false, signals.shape(), &signals.to_contiguous())
    }

    /// Multiplies the conjugate transpose of the matrix by `signals`, which has one signal in each
    /// column.
    ///
    /// # Errors
    ///
    /// - [`Error::ShapeMismatch`] if the row count of `signals` is not the matrix's row count.
    /// - [`Error::NotFinite`] if `signals` contains NaN or infinity.
    /// - [`Error::Overflow`] if the product overflows `T`.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias("rmatmat"))]
    pub fn apply_adjoint(&self, signals: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        self.multiply_signals(true, signals.shape(), &signals.to_contiguous())
    }

    /// Returns the Gram matrix (the adjoint times the matrix), which is a sum of `terms²` products.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let sum = KroneckerSum::new(vec![Tensor::<f64, 3>::random([2, 3, 4], 0); 2])?;
    /// let gram = sum.apply_adjoint(&sum.to_matrix()?)?;
    /// assert!((sum.gram()?.to_matrix()? - gram).norm() < 1e-10);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Overflow`] if a factor of the result overflows `T`.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    pub fn gram(&self) -> Result<Self> {
        Self::new(self.factors.iter().map(multiply_term_pairs).collect::<Result<_>>()?)
    }

    /// [`apply_adjoint`](Self::apply_adjoint) on the calling thread, for `signals` stored as rows.
    pub(crate) fn apply_adjoint_to_rows(&self, signals: &[T], output: &mut [T]) -> Result<()> {
        let plan = self.get_plan(true);
        precompiled!(T: Scalar, apply_to_rows(plan: &KroneckerPlan<T>, signals: &[T], output: &mut [T]) -> Result<()>)
    }

    fn get_plan(&self, is_adjoint: bool) -> &KroneckerPlan<T> {
        let plan = if is_adjoint { &self.adjoint_plan } else { &self.forward_plan };
        plan.get_or_init(|| KroneckerPlan::new(&self.factors, is_adjoint))
    }

    fn multiply_signals(
        &self,
        is_adjoint: bool,
        shape: [usize; 2],
        signals: &[T],
    ) -> Result<Tensor<T, 2>> {
        let [rows, columns] = if is_adjoint { [self.shape[1], self.shape[0]] } else { self.shape };
        ensure!(
            columns == shape[0],
            Error::shape_mismatch(
                ("signals", &shape),
                ("self", &self.shape),
                format_args!("`signals` must have {columns} rows")
            )
        );
        let mut product = Tensor::try_zeros([rows, shape[1]])?;
        let signal_count = shape[1];
        let plan = self.get_plan(is_adjoint);
        if signal_count > 0
            && prefers_matrix_products(plan, &self.factors, is_adjoint, signal_count)
        {
            let factors = &self.factors[..];
            let output = product.as_mut_slice();
            precompiled!(T: Scalar, apply_by_matrix_products(
                factors: &[Tensor<T, 3>], is_adjoint: bool, signal_count: usize, signals: &[T], output: &mut [T]
            ) -> Result<()>)?;
        } else if !product.is_empty() {
            let output = product.as_mut_slice();
            precompiled!(T: Scalar, apply_to_columns(plan: &KroneckerPlan<T>, signals: &[T], output: &mut [T]) -> Result<()>)?;
        }
        // NaN and infinity always propagate to the product, so `signals` is scanned only if the
        // product is not finite.
        let is_finite = compute_max_abs_part(product.as_slice()).is_finite();
        if !is_finite {
            ensure_finite("the signals", &shape, signals)?;
        }
        ensure!(
            is_finite,
            Error::overflow::<T::Real>("the product with `signals`", &product.shape())
        );
        Ok(product)
    }
}

impl<T: Scalar> PartialEq for KroneckerSum<T> {
    fn eq(&self, other: &Self) -> bool {
        self.factors == other.factors
    }
}

impl<T: Scalar> fmt::Debug for KroneckerSum<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("KroneckerSum").field(&self.factors).finish()
    }
}

fn get_factor_shapes<T: Scalar>(factors: &[Tensor<T, 3>]) -> Vec<(usize, usize)> {
    factors.iter().map(|factor| (factor.shape()[1], factor.shape()[2])).collect()
}

fn build_matrix<T: Scalar>(sum: &KroneckerSum<T>) -> Result<Tensor<T, 2>> {
    let mut rearranged = memory::zeroed(&sum.shape)?;
    let factors = Vec::from_iter(sum.factors.iter().map(Tensor::as_slice));
    let term_count = sum.terms();
    let khatri_rao = compute_khatri_rao(&factors[1..], term_count, TermAxis::Rows)?;
    let row_count = factors[0].len() / term_count;
    let column_count = khatri_rao.len() / term_count;
    multiply_in_parallel(
        MatrixMut::new(&mut rearranged, [row_count, column_count]),
        Matrix::new(factors[0], [term_count, row_count]).transpose(),
        Matrix::new(&khatri_rao, [term_count, column_count]),
    );
    let is_finite = compute_max_abs_part(&rearranged).is_finite();
    ensure!(is_finite, Error::overflow::<T::Real>("the Kronecker sum", &sum.shape));
    Tensor::from_vec(
        sum.shape,
        unrearrange(&rearranged, &get_factor_shapes(&sum.factors), Order::RowMajor)?,
    )
}

/// Computes the adjoint of term `i` times term `j` of `factor`, for all pairs `(i, j)`.
fn multiply_term_pairs<T: Scalar>(factor: &Tensor<T, 3>) -> Result<Tensor<T, 3>> {
    let [term_count, rows, columns] = factor.shape();
    let mut products =
        Tensor::try_zeros([term_count.saturating_mul(term_count), columns, columns])?;
    let view_term =
        |term: usize| Matrix::new(&factor.as_slice()[term * rows * columns..], [rows, columns]);
    for (pair, product) in products.as_mut_slice().chunks_mut(columns * columns).enumerate() {
        let product = MatrixMut::new(product, [columns, columns]);
        multiply(product, view_term(pair / term_count).adjoint(), view_term(pair % term_count));
    }
    let is_finite = compute_max_abs_part(products.as_slice()).is_finite();
    ensure!(
        is_finite,
        Error::overflow::<T::Real>("a factor of the Gram matrix", &products.shape())
    );
    Ok(products)
}
