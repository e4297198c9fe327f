//! `+` and `-` between tensors of equal shape, and all four operators with an element or a real
//! number.
//!
//! There is no `*` between tensors, because it could mean the t-product or the element-wise
//! product. The result reuses the buffer of an owned operand. Unequal shapes panic, with both
//! shapes in the message.

use std::ops::{Add, AddAssign, DerefMut, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::{Storage, Tensor, TensorView};
use crate::{Complex, Result, Scalar};

/// Unwraps `result`, or panics at the caller's location with the error's `Display` message.
#[track_caller]
pub(crate) fn unwrap_or_panic<R>(result: Result<R>) -> R {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

macro_rules! impl_tensor_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident) => {
        impl<T: Scalar, const N: usize, S: Storage<T> + DerefMut, R: Storage<T>>
            $InPlace<&Tensor<T, N, R>> for Tensor<T, N, S>
        {
            #[track_caller]
            fn $in_place(&mut self, other: &Tensor<T, N, R>) {
                unwrap_or_panic(self.zip_apply(other, T::$method));
            }
        }

        impl<T: Scalar, const N: usize, S: Storage<T>, R: Storage<T>> $Operator<&Tensor<T, N, R>>
            for &Tensor<T, N, S>
        {
            type Output = Tensor<T, N>;

            #[track_caller]
            fn $method(self, other: &Tensor<T, N, R>) -> Tensor<T, N> {
                unwrap_or_panic(self.zip(other, T::$method))
            }
        }

        impl<T: Scalar, const N: usize, S: Storage<T>> $Operator<Tensor<T, N>>
            for &Tensor<T, N, S>
        {
            type Output = Tensor<T, N>;

            #[track_caller]
            fn $method(self, mut other: Tensor<T, N>) -> Tensor<T, N> {
                unwrap_or_panic(other.zip_apply(self, |right, left| left.$method(right)));
                other
            }
        }

        impl<T: Scalar, const N: usize, R: Storage<T>> $Operator<&Tensor<T, N, R>>
            for Tensor<T, N>
        {
            type Output = Self;

            #[track_caller]
            fn $method(mut self, other: &Tensor<T, N, R>) -> Self {
                self.$in_place(other);
                self
            }
        }

        impl<T: Scalar, const N: usize, S: Storage<T> + DerefMut, R: Storage<T>>
            $InPlace<Tensor<T, N, R>> for Tensor<T, N, S>
        {
            #[track_caller]
            fn $in_place(&mut self, other: Tensor<T, N, R>) {
                self.$in_place(&other);
            }
        }

        impl<T: Scalar, const N: usize> $Operator for Tensor<T, N> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: Self) -> Self {
                self.$method(&other)
            }
        }

        impl<T: Scalar, const N: usize, R: Storage<T>> $Operator<&Tensor<T, N, R>>
            for TensorView<'_, T, N>
        {
            type Output = Tensor<T, N>;

            #[track_caller]
            fn $method(self, other: &Tensor<T, N, R>) -> Tensor<T, N> {
                (&self).$method(other)
            }
        }

        impl<T: Scalar, const N: usize, R: Storage<T>> $Operator<Tensor<T, N, R>>
            for TensorView<'_, T, N>
        {
            type Output = Tensor<T, N>;

            #[track_caller]
            fn $method(self, other: Tensor<T, N, R>) -> Tensor<T, N> {
                (&self).$method(&other)
            }
        }

        impl<T: Scalar, const N: usize> $Operator<TensorView<'_, T, N>> for Tensor<T, N> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: TensorView<'_, T, N>) -> Self {
                self.$method(&other)
            }
        }

        impl<T: Scalar, const N: usize, S: Storage<T>> $Operator<TensorView<'_, T, N>>
            for &Tensor<T, N, S>
        {
            type Output = Tensor<T, N>;

            #[track_caller]
            fn $method(self, other: TensorView<'_, T, N>) -> Tensor<T, N> {
                self.$method(&other)
            }
        }
    };
}
impl_tensor_operator!(Add add, AddAssign add_assign);
impl_tensor_operator!(Sub sub, SubAssign sub_assign);

macro_rules! impl_scalar_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident) => {
        impl<T, const N: usize, S, F: Scalar> $InPlace<F> for Tensor<T, N, S>
        where
            T: Scalar + $Operator<F, Output = T>,
            S: Storage<T> + DerefMut,
        {
            fn $in_place(&mut self, scalar: F) {
                self.apply(|value| value.$method(scalar));
            }
        }

        impl<T, const N: usize, S: Storage<T>, F: Scalar> $Operator<F> for &Tensor<T, N, S>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            type Output = Tensor<T, N>;

            fn $method(self, scalar: F) -> Tensor<T, N> {
                self.map(|value| value.$method(scalar))
            }
        }

        impl<T, const N: usize, F: Scalar> $Operator<F> for TensorView<'_, T, N>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            type Output = Tensor<T, N>;

            fn $method(self, scalar: F) -> Tensor<T, N> {
                (&self).$method(scalar)
            }
        }

        impl<T, const N: usize, F: Scalar> $Operator<F> for Tensor<T, N>
        where
            T: Scalar + $Operator<F, Output = T>,
        {
            type Output = Self;

            fn $method(mut self, scalar: F) -> Self {
                self.$in_place(scalar);
                self
            }
        }
    };
}
impl_scalar_operator!(Add add, AddAssign add_assign);
impl_scalar_operator!(Sub sub, SubAssign sub_assign);
impl_scalar_operator!(Mul mul, MulAssign mul_assign);
impl_scalar_operator!(Div div, DivAssign div_assign);

/// The orphan rule requires a concrete type for a scalar on the left.
macro_rules! impl_left_scalar_operator {
    ($($scalar:ty => $element:ty),+) => {$(
        impl_left_scalar_operator!($scalar, $element, Add add, Sub sub, Mul mul, Div div);
    )+};
    ($scalar:ty, $element:ty, $($Operator:ident $method:ident),+) => {$(
        impl<const N: usize, S: Storage<$element>> $Operator<&Tensor<$element, N, S>> for $scalar {
            type Output = Tensor<$element, N>;

            fn $method(self, tensor: &Tensor<$element, N, S>) -> Self::Output {
                tensor.map(|value| self.$method(value))
            }
        }

        impl<const N: usize> $Operator<TensorView<'_, $element, N>> for $scalar {
            type Output = Tensor<$element, N>;

            fn $method(self, view: TensorView<'_, $element, N>) -> Self::Output {
                self.$method(&view)
            }
        }

        impl<const N: usize> $Operator<Tensor<$element, N>> for $scalar {
            type Output = Tensor<$element, N>;

            fn $method(self, mut tensor: Tensor<$element, N>) -> Self::Output {
                tensor.apply(|value| self.$method(value));
                tensor
            }
        }
    )+};
}
impl_left_scalar_operator!(
    f32 => f32,
    f64 => f64,
    f32 => Complex<f32>,
    f64 => Complex<f64>,
    Complex<f32> => Complex<f32>,
    Complex<f64> => Complex<f64>
);

impl<T: Scalar, const N: usize> Neg for TensorView<'_, T, N> {
    type Output = Tensor<T, N>;

    fn neg(self) -> Tensor<T, N> {
        -&self
    }
}

impl<T: Scalar, const N: usize, S: Storage<T>> Neg for &Tensor<T, N, S> {
    type Output = Tensor<T, N>;

    fn neg(self) -> Tensor<T, N> {
        self.map(T::neg)
    }
}

impl<T: Scalar, const N: usize> Neg for Tensor<T, N> {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.apply(T::neg);
        self
    }
}
