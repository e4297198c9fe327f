//! The t-product with a fixed left operand, as a linear operator.

use std::sync::OnceLock;

use super::LinearOperator;
use crate::algebra::TAlgebra;
use crate::linalg::with_matrix_shape;
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::tensor::{Storage, Tensor};
use crate::transform::{Dft, DynSpectrum, Transform};
use crate::{Complex, Error, Result, Scalar};

/// The map `x ↦ a * x` under the t-product. It transforms `a` once. `V` is the type of the
/// transformed values. At order 2 it is a matrix.
///
/// ```
/// # use tubal::prelude::*;
/// let (a, y) = (Tensor::<f64, 3>::random([9, 4, 6], 0), Tensor::random([9, 1, 6], 1));
/// let solution = Lsqr::new().solve(&ProductOperator::new(&a, 1)?, &y)?;
/// assert!((solution.x - a.t_least_squares(&y, None)?).norm() < 1e-8);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone)]
pub struct ProductOperator<T: Scalar, V: Scalar = Complex<<T as Scalar>::Real>> {
    forward: DynSpectrum<T, V>,
    /// Initialized when the adjoint is first applied.
    adjoint: OnceLock<DynSpectrum<T, V>>,
    columns: usize,
}

impl<T: Scalar, V: Scalar<Real = T::Real>> ProductOperator<T, V> {
    /// The product of `left` with tensors of `columns` columns. The adjoint is that of the inner
    /// product of untransformed tensors, also under a transform that is not orthogonal.
    ///
    /// # Errors
    /// Those of [`TAlgebra::to_spectrum`], or [`Error::TooLarge`] if the input or the output
    /// overflows the address space.
    pub fn new<const N: usize, A>(left: &A, columns: usize) -> Result<Self>
    where
        A: TAlgebra<T, N, Transform: Transform<T, Value = V>>,
    {
        Self::from_spectrum(left.to_spectrum()?.into_owned().core, columns)
    }

    /// [`new`](Self::new) for a run-time order.
    pub(crate) fn from_spectrum(forward: DynSpectrum<T, V>, columns: usize) -> Result<Self> {
        let operator = Self { forward, adjoint: OnceLock::new(), columns };
        memory::count_elements::<V>(&operator.input_shape())?;
        memory::count_elements::<V>(&operator.output_shape())?;
        Ok(operator)
    }

    /// The shape of an operand with as many rows as `axis` of the left operand.
    fn get_operand_shape(&self, axis: usize) -> Vec<usize> {
        let shape = self.forward.shape();
        with_matrix_shape(shape.to_vec(), [shape[axis], self.columns])
    }
}

impl<T: Scalar> ProductOperator<T> {
    /// Circular convolution with `filters`, `[channels, filters, support...]`. It maps
    /// `[filters, signals, extent...]` to `signal_shape`, which is `[channels, signals, extent...]`.
    /// A filter's origin is its first element.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let difference = Tensor::from_vec([1, 1, 2], vec![1.0, -1.0])?;
    /// let mut output = [0.0; 4];
    /// ProductOperator::convolution(&difference, [1, 1, 4])?.apply(&[0.0, 3.0, 0.0, 0.0], &mut output)?;
    /// assert_eq!(output, [0.0, 3.0, -3.0, 0.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if the channel counts differ, or the support exceeds the extent.
    /// - [`Error::NotFinite`] if `filters` contains NaN or infinity.
    /// - [`Error::TooLarge`] if the spectra of the filters, at the signals' extent, do not fit in
    ///   memory.
    pub fn convolution<const N: usize>(
        filters: &Tensor<T, N, impl Storage<T>>,
        signal_shape: [usize; N],
    ) -> Result<Self> {
        const { assert!(N >= 2, "filters have the axes [channels, filters, support...]") };
        Self::from_filters(&filters.shape(), &filters.to_contiguous(), &signal_shape)
    }

    /// [`convolution`](Self::convolution) for a run-time order of at least 2.
    pub(crate) fn from_filters(
        filter_shape: &[usize],
        filters: &[T],
        signal_shape: &[usize],
    ) -> Result<Self> {
        let is_compatible = filter_shape.len() == signal_shape.len()
            && filter_shape[0] == signal_shape[0]
            && filter_shape
                .iter()
                .zip(signal_shape)
                .skip(2)
                .all(|(support, extent)| support <= extent);
        ensure!(
            is_compatible,
            Error::shape_mismatch(
                ("filters", filter_shape),
                ("signal_shape", signal_shape),
                "the channel counts must be equal, and the support must be within the extent"
            )
        );
        let shape = with_matrix_shape(signal_shape.to_vec(), [filter_shape[0], filter_shape[1]]);
        let mut padded = memory::zeroed(&shape)?;
        if !filters.is_empty() {
            let offsets = compute_offsets(filter_shape, &compute_row_major_strides(&shape));
            offsets.into_iter().zip(filters).for_each(|(offset, &value)| padded[offset] = value);
        }
        Self::from_spectrum(DynSpectrum::new(&shape, &padded, &Dft)?, signal_shape[1])
    }
}

impl<T: Scalar, V: Scalar<Real = T::Real>> LinearOperator<T> for ProductOperator<T, V> {
    fn input_shape(&self) -> Vec<usize> {
        self.get_operand_shape(1)
    }

    fn output_shape(&self) -> Vec<usize> {
        self.get_operand_shape(0)
    }

    fn apply(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.ensure_lengths(input, output)?;
        self.forward.write_product(&self.input_shape(), input, output)
    }

    fn apply_adjoint(&self, output: &[T], input: &mut [T]) -> Result<()> {
        self.ensure_lengths(input, output)?;
        // It is built outside the lock, because building it may run other jobs of the thread pool.
        let adjoint = match self.adjoint.get() {
            Some(adjoint) => adjoint,
            None => {
                let adjoint = self.forward.to_adjoint_operator()?;
                self.adjoint.get_or_init(|| adjoint)
            }
        };
        adjoint.write_product(&self.output_shape(), output, input)
    }
}
