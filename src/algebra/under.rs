//! A tensor paired with the transform that defines its t-product.

use std::fmt::{self, Debug, Formatter};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

#[cfg(doc)]
use super::ProductPlan;
use super::TAlgebra;
use super::operations::transform_in_range;
use super::plan::multiply_under;
use super::scaled::build_identity_under;
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor, unwrap_or_panic};
use crate::transform::{Dft, Transform, ensure_same_transform};
use crate::{Error, Result, Scalar};

/// An untransformed tensor whose t-product algebra is defined by the transform `Tr`. It implements
/// [`TAlgebra`], and its results and factors keep the transform. So do `+` and `-`, and `*` and `/`
/// by a scalar.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::random([5, 3, 8], 0);
/// let TQr { q, r } = a.under(&Dct).t_qr()?;
/// assert!((q.t_product(&r)?.into_tensor() - a).norm() < 1e-13);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// Multiplying them under the DFT by mistake is therefore a type error:
///
/// ```compile_fail,E0308
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::zeros([3, 3, 8]);
/// let _ = a.t_product(&a.under(&Dct).t_qr().unwrap().q);
/// ```
///
/// # Panics
/// `+`, `-`, `+=` and `-=` panic if the shapes or the transforms of the operands differ.
pub struct Under<T, const N: usize, Tr, S = Vec<T>> {
    pub(super) tensor: Tensor<T, N, S>,
    pub(super) transform: Tr,
}

impl<T, const N: usize, Tr: Clone, S> Clone for Under<T, N, Tr, S>
where
    Tensor<T, N, S>: Clone,
{
    fn clone(&self) -> Self {
        Self { tensor: self.tensor.clone(), transform: self.transform.clone() }
    }
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Borrows the tensor, for algebra under `transform` instead of the DFT.
    pub fn under<Tr: Transform<T>>(&self, transform: &Tr) -> Under<T, N, Tr, &[T]> {
        Under { tensor: self.view(), transform: transform.clone() }
    }
}

/// The default transform of a tensor is the DFT.
impl<'a, T: Scalar, const N: usize, S: Storage<T>> From<&'a Tensor<T, N, S>>
    for Under<T, N, Dft, &'a [T]>
{
    fn from(tensor: &'a Tensor<T, N, S>) -> Self {
        tensor.under(&Dft)
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>> Under<T, N, Tr> {
    /// The identity under `transform`: each transformed slice is the identity matrix.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([2, 3, 5], 0);
    /// let same = Under::identity([2, 2, 5], &Dct)?.t_product(&a.under(&Dct))?;
    /// assert!((same.tensor() - a).norm() < 1e-13);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if `shape[0] != shape[1]`, [`Error::TooLarge`] if the tensor does
    /// not fit in memory, or any error of [`Transform::plan`] for the tube shape.
    #[doc(alias = "eye")]
    pub fn identity(shape: [usize; N], transform: &Tr) -> Result<Self> {
        const { assert!(N >= 2, "an identity needs rows and columns") };
        Ok(Self {
            tensor: build_identity_under(&shape, transform)?.into_tensor(),
            transform: transform.clone(),
        })
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>, S: Storage<T>> Under<T, N, Tr, S> {
    /// Takes ownership of `tensor`, where [`Tensor::under`] borrows it.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Under::new(Tensor::<f64, 3>::random([3, 3, 8], 0), Dct);
    /// let double = &a + &a;
    /// assert!((double.t_product(&a)? - a.t_product(&a)? * 2.0).norm() < 1e-13);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn new(tensor: Tensor<T, N, S>, transform: Tr) -> Self {
        Self { tensor, transform }
    }

    /// The [ℓ₁ norm](Tensor::norm_l1) of the untransformed tensor.
    pub fn norm_l1(&self) -> T::Real {
        self.tensor.norm_l1()
    }

    /// The [largest absolute value](Tensor::norm_max) of the untransformed tensor.
    pub fn norm_max(&self) -> T::Real {
        self.tensor.norm_max()
    }

    #[track_caller]
    fn assert_same_transform(
        &self,
        other: &Under<T, N, Tr, impl Storage<T>>,
        operation: &'static str,
    ) {
        let shapes = [&self.tensor.shape()[..], &other.tensor.shape()[..]];
        unwrap_or_panic(ensure_same_transform(
            self.transform == other.transform,
            shapes,
            operation,
        ));
    }

    /// The untransformed tensor.
    pub fn tensor(&self) -> &Tensor<T, N, S> {
        &self.tensor
    }

    /// Returns the untransformed tensor, and drops the transform.
    pub fn into_tensor(self) -> Tensor<T, N, S> {
        self.tensor
    }

    /// The transform.
    pub fn transform(&self) -> &Tr {
        &self.transform
    }

    /// The tensor whose transformed slices are the products of the operands'.
    ///
    /// # Errors
    /// [`Error::InvalidTransform`] if the transforms differ, and the errors of [`ProductPlan::new`]
    /// and [`ProductPlan::run`].
    #[doc(alias = "matmul")]
    pub fn t_product(&self, other: &Under<T, N, Tr, impl Storage<T>>) -> Result<Under<T, N, Tr>> {
        const { assert!(N >= 2, "a product needs rows and columns") };
        let left_shape = self.tensor.shape();
        let is_same_transform = self.transform == other.transform;
        ensure!(is_same_transform, Error::transform_mismatch("a product", &left_shape[2..]));
        let left = self.tensor.to_contiguous();
        let right = other.tensor.to_contiguous();
        let product = multiply_under(
            [(&left_shape, &left), (&other.tensor.shape(), &right)],
            &self.transform,
        )?;
        Ok(Under { tensor: product.into_tensor(), transform: self.transform.clone() })
    }

    /// The tensor whose transformed slices are the conjugate transposes of this one's.
    ///
    /// # Errors
    /// [`Error::NotFinite`] if the tensor contains NaN or infinity, [`Error::Overflow`] if the
    /// result overflows, [`Error::TooLarge`] if it does not fit in memory, or any error of
    /// [`Transform::plan`] for the tube shape.
    #[doc(alias = "adjoint", alias = "ctranspose")]
    pub fn t_transpose(&self) -> Result<Under<T, N, Tr>> {
        self.evaluate_result(transform_in_range(self)?.t_transpose())
    }
}

impl<T: Scalar, const N: usize, Tr: Debug, S: Storage<T>> Debug for Under<T, N, Tr, S> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "under {:?}, {:?}", self.transform, self.tensor)
    }
}

macro_rules! impl_tensor_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident, $operation:literal) => {
        impl<T: Scalar, const N: usize, Tr: Transform<T>, R: Storage<T>> $InPlace<&Under<T, N, Tr, R>>
            for Under<T, N, Tr>
        {
            #[track_caller]
            fn $in_place(&mut self, other: &Under<T, N, Tr, R>) {
                self.assert_same_transform(other, $operation);
                self.tensor.$in_place(&other.tensor);
            }
        }

        impl<T: Scalar, const N: usize, Tr: Transform<T>, R: Storage<T>> $InPlace<Under<T, N, Tr, R>>
            for Under<T, N, Tr>
        {
            #[track_caller]
            fn $in_place(&mut self, other: Under<T, N, Tr, R>) {
                self.$in_place(&other);
            }
        }

        impl_tensor_operator!($Operator $method, $operation, [&] [&]);
        impl_tensor_operator!($Operator $method, $operation, [&] []);
        impl_tensor_operator!($Operator $method, $operation, [] [&]);
        impl_tensor_operator!($Operator $method, $operation, [] []);
    };
    ($Operator:ident $method:ident, $operation:literal, [$($left:tt)?] [$($right:tt)?]) => {
        impl<T: Scalar, const N: usize, Tr: Transform<T>, S: Storage<T>, R: Storage<T>>
            $Operator<$($right)? Under<T, N, Tr, R>> for $($left)? Under<T, N, Tr, S>
        {
            type Output = Under<T, N, Tr>;

            #[track_caller]
            fn $method(self, other: $($right)? Under<T, N, Tr, R>) -> Self::Output {
                let other: &Under<T, N, Tr, R> = &other;
                self.assert_same_transform(other, $operation);
                Under::new((&self.tensor).$method(&other.tensor), self.transform.clone())
            }
        }
    };
}
impl_tensor_operator!(Add add, AddAssign add_assign, "addition");
impl_tensor_operator!(Sub sub, SubAssign sub_assign, "subtraction");

macro_rules! impl_scalar_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident) => {
        impl<T, const N: usize, Tr, F: Scalar> $InPlace<F> for Under<T, N, Tr>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            fn $in_place(&mut self, scalar: F) {
                self.tensor.$in_place(scalar);
            }
        }

        impl_scalar_operator!($Operator $method, [&]);
        impl_scalar_operator!($Operator $method, []);
    };
    ($Operator:ident $method:ident, [$($reference:tt)?]) => {
        impl<T, const N: usize, Tr: Transform<T>, S: Storage<T>, F: Scalar> $Operator<F>
            for $($reference)? Under<T, N, Tr, S>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            type Output = Under<T, N, Tr>;

            fn $method(self, scalar: F) -> Self::Output {
                Under::new((&self.tensor).$method(scalar), self.transform.clone())
            }
        }
    };
}
impl_scalar_operator!(Mul mul, MulAssign mul_assign);
impl_scalar_operator!(Div div, DivAssign div_assign);

impl<T: Scalar, const N: usize, Tr: Transform<T>, S: Storage<T>> Neg for &Under<T, N, Tr, S> {
    type Output = Under<T, N, Tr>;

    fn neg(self) -> Self::Output {
        Under::new(-&self.tensor, self.transform.clone())
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>, S: Storage<T>> Neg for Under<T, N, Tr, S> {
    type Output = Under<T, N, Tr>;

    fn neg(self) -> Self::Output {
        -&self
    }
}
