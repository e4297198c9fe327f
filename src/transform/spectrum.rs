//! A tensor in the transform domain, where the t-product algebra works slice by slice.

use std::borrow::Borrow;
use std::fmt::{self, Debug, Formatter};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::{Dft, DynSpectrum, Transform};
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor, to_axis_array, unwrap_or_panic};
use crate::{Error, Result, Scalar};

/// A tensor of `T` with its tubes transformed. It stores the original shape, so a real tensor needs
/// only half of its Fourier slices.
///
/// It implements [`TAlgebra`](crate::algebra::TAlgebra), with results that stay in the transform
/// domain. Spectra support `+` and `-`, and `*` and `/` by a `T` or a real number.
///
/// ```
/// use tubal::prelude::*;
///
/// let (a, y) = (Tensor::<f64, 4>::random([3, 5, 8, 7], 0), Tensor::random([3, 1, 8, 7], 1));
/// // Ridge regression: x = (AᴴA + 0.1 I)⁻¹ Aᴴy.
/// let filters = a.spectrum()?;
/// let gram = filters.t_transpose().t_product(&filters)?.plus_identity(0.1)?;
/// let x = gram.t_solve(&filters.t_transpose().t_product(&y.spectrum()?)?)?.to_tensor()?;
///
/// let gradient = a.t_transpose().t_product(&(a.t_product(&x)? - y))? + x * 0.1;
/// assert!(gradient.norm() < 1e-9);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Panics
/// `+`, `-`, `+=` and `-=` panic if the shapes or the transforms of the operands differ.
#[derive(Clone)]
pub struct Spectrum<T: Scalar, const N: usize, Tr: Transform<T> = Dft> {
    pub(crate) core: DynSpectrum<T, Tr::Value>,
    pub(super) transform: Tr,
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The [`Spectrum`] under the [`Dft`].
    ///
    /// # Errors
    /// As for [`Spectrum::new`].
    #[doc(alias = "fft", alias = "fftn", alias = "rfftn")]
    pub fn spectrum(&self) -> Result<Spectrum<T, N>> {
        Spectrum::new(self, Dft)
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>> Spectrum<T, N, Tr> {
    /// Transforms each tube of `tensor`.
    ///
    /// # Errors
    /// - [`Error::NotFinite`] if `tensor` contains NaN or infinity.
    /// - [`Error::Overflow`] if a transformed value overflows.
    /// - [`Error::TooLarge`] if the spectrum does not fit in memory.
    /// - Any error of [`Transform::plan`] for the tube shape.
    pub fn new(tensor: &Tensor<T, N, impl Storage<T>>, transform: Tr) -> Result<Self> {
        const { assert!(N >= 2, "a tube needs a row and a column") };
        let core = DynSpectrum::new(&tensor.shape(), &tensor.to_contiguous(), &transform)?;
        Ok(Self { core, transform })
    }

    /// Applies the inverse transform.
    ///
    /// # Errors
    /// [`Error::NotFinite`] if the spectrum contains NaN or infinity, [`Error::Overflow`] if the
    /// result overflows, or [`Error::TooLarge`] if it does not fit in memory.
    #[doc(alias = "ifft", alias = "ifftn", alias = "irfftn")]
    pub fn to_tensor(&self) -> Result<Tensor<T, N>> {
        Ok(self.core.to_tensor()?.into_tensor())
    }

    /// The shape of the tensor, before the transform.
    pub fn shape(&self) -> [usize; N] {
        to_axis_array(self.core.shape())
    }

    /// The transform.
    pub fn transform(&self) -> &Tr {
        &self.transform
    }

    /// The transformed values, `[rows, columns, slices]`. The transform defines the order of the
    /// slices.
    pub fn slices(&self) -> &Tensor<Tr::Value, 3> {
        self.core.slices()
    }

    /// The matrix product of each pair of slices.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if the column count of `self` is not the row count of `other`, or
    ///   the tube shapes differ.
    /// - [`Error::InvalidTransform`] if the transforms differ.
    /// - [`Error::Overflow`] if the product overflows.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::TooLarge`] if the product does not fit in memory.
    #[doc(alias = "matmul")]
    pub fn t_product(&self, other: &Self) -> Result<Self> {
        self.ensure_same_transform(other, "a product")?;
        Ok(self.with_core(self.core.t_product(&other.core)?))
    }

    /// The conjugate transpose of each slice.
    pub fn t_transpose(&self) -> Self {
        self.with_core(self.core.t_transpose())
    }

    /// Adds `factor` times the identity.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if the slices are not square, or [`Error::NotFinite`] if `factor` is
    /// NaN or infinite.
    pub fn plus_identity(self, factor: T::Real) -> Result<Self> {
        Ok(Self { core: self.core.plus_identity(factor)?, ..self })
    }

    /// [`t_solve`](crate::algebra::TAlgebra::t_solve) by Cholesky factorization, for Hermitian
    /// positive definite slices such as those of a Gram matrix. It accepts a positive definite
    /// slice of any magnitude.
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if the slices are not square.
    /// - [`Error::ShapeMismatch`] if `rhs` has a different row count or tube shape.
    /// - [`Error::InvalidTransform`] if the transforms differ.
    /// - [`Error::NotHermitian`] if a slice is not Hermitian to half of its digits.
    /// - [`Error::NotPositiveDefinite`] if a slice is not positive definite.
    /// - [`Error::Overflow`] if the solution overflows.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::TooLarge`] if the solution does not fit in memory.
    #[doc(alias = "cho_solve")]
    pub fn t_solve_positive(&self, rhs: &Self) -> Result<Self> {
        self.ensure_same_transform(rhs, "a solve")?;
        Ok(self.with_core(self.core.t_solve_positive(&rhs.core)?))
    }

    /// The identity with the shape and transform of `self`.
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if the slices are not square, or [`Error::TooLarge`] if the result
    /// does not fit in memory.
    #[doc(alias = "eye")]
    pub fn identity(&self) -> Result<Self> {
        Ok(self.with_core(self.core.identity()?))
    }

    /// Wraps `core`, which must have the order and the transform of `self`.
    pub(crate) fn with_core(&self, core: DynSpectrum<T, Tr::Value>) -> Self {
        Self { core, transform: self.transform.clone() }
    }

    pub(super) fn ensure_same_transform(
        &self,
        other: &Self,
        operation: &'static str,
    ) -> Result<()> {
        let is_same = self.transform == other.transform;
        ensure_same_transform(is_same, [self.core.shape(), other.core.shape()], operation)
    }
}

/// Returns an error that names `operation` if operands of `shapes` have different transforms.
/// Operands with different tube shapes pass, so that the operation reports that mismatch instead.
pub(crate) fn ensure_same_transform(
    is_same: bool,
    shapes: [&[usize]; 2],
    operation: &'static str,
) -> Result<()> {
    let [tube_shape, other_tube_shape] = shapes.map(|shape| &shape[2..]);
    ensure!(
        is_same || tube_shape != other_tube_shape,
        Error::transform_mismatch(operation, tube_shape)
    );
    Ok(())
}

impl<T: Scalar, const N: usize, Tr: Transform<T>> Debug for Spectrum<T, N, Tr> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "spectrum of shape {:?}, as a {:?}", self.shape(), self.slices())
    }
}

macro_rules! impl_spectrum_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident, $operation:literal) => {
        impl<T: Scalar, const N: usize, Tr: Transform<T>> $InPlace<&Self> for Spectrum<T, N, Tr> {
            #[track_caller]
            fn $in_place(&mut self, other: &Self) {
                unwrap_or_panic(self.ensure_same_transform(other, $operation));
                self.core.$in_place(&other.core);
            }
        }

        impl<T: Scalar, const N: usize, Tr: Transform<T>> $InPlace for Spectrum<T, N, Tr> {
            #[track_caller]
            fn $in_place(&mut self, other: Self) {
                self.$in_place(&other);
            }
        }

        impl<T: Scalar, const N: usize, Tr: Transform<T>, Other: Borrow<Self>> $Operator<Other>
            for Spectrum<T, N, Tr>
        {
            type Output = Self;

            #[track_caller]
            fn $method(mut self, other: Other) -> Self {
                self.$in_place(other.borrow());
                self
            }
        }

        impl<T: Scalar, const N: usize, Tr: Transform<T>, Other: Borrow<Spectrum<T, N, Tr>>>
            $Operator<Other> for &Spectrum<T, N, Tr>
        {
            type Output = Spectrum<T, N, Tr>;

            #[track_caller]
            fn $method(self, other: Other) -> Self::Output {
                unwrap_or_panic(self.ensure_same_transform(other.borrow(), $operation));
                self.with_core((&self.core).$method(&other.borrow().core))
            }
        }
    };
}
impl_spectrum_operator!(Add add, AddAssign add_assign, "addition");
impl_spectrum_operator!(Sub sub, SubAssign sub_assign, "subtraction");

macro_rules! impl_scalar_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident) => {
        impl<T, const N: usize, Tr: Transform<T>, F: Scalar<Real = T::Real>> $InPlace<F>
            for Spectrum<T, N, Tr>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            fn $in_place(&mut self, scalar: F) {
                let scalar = scalar.to_complex();
                self.core.slices.apply(|value| {
                    Scalar::from_complex(match F::IS_COMPLEX {
                        true => value.to_complex().$method(scalar),
                        false => value.to_complex().$method(scalar.re),
                    })
                });
            }
        }

        impl<T, const N: usize, Tr: Transform<T>, F: Scalar<Real = T::Real>> $Operator<F>
            for Spectrum<T, N, Tr>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            type Output = Self;

            fn $method(mut self, scalar: F) -> Self {
                self.$in_place(scalar);
                self
            }
        }

        impl<T, const N: usize, Tr: Transform<T>, F: Scalar<Real = T::Real>> $Operator<F>
            for &Spectrum<T, N, Tr>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            type Output = Spectrum<T, N, Tr>;

            fn $method(self, scalar: F) -> Self::Output {
                self.clone().$method(scalar)
            }
        }
    };
}
impl_scalar_operator!(Mul mul, MulAssign mul_assign);
impl_scalar_operator!(Div div, DivAssign div_assign);

impl<T: Scalar, const N: usize, Tr: Transform<T>> Neg for Spectrum<T, N, Tr> {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.core.slices.apply(Neg::neg);
        self
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>> Neg for &Spectrum<T, N, Tr> {
    type Output = Spectrum<T, N, Tr>;

    fn neg(self) -> Self::Output {
        self.with_core(self.core.with_slices(-self.slices()))
    }
}
