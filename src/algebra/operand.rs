//! The three operand types of [`TAlgebra`], and their conversions to and from a spectrum.

use std::borrow::Cow;
use std::ops::Mul;

use super::deferred::DeferredResult;
use super::product::compute_trace;
use super::scaled::ScaledSpectrum;
use super::triplets::crop_slices;
use super::{TAlgebra, Under};
use crate::linalg::ensure_square;
use crate::tensor::{Storage, Tensor, TensorView};
use crate::transform::{Dft, Scaling, Spectrum, Transform};
use crate::{Complex, Result, Scalar};

impl<T: Scalar, const N: usize, S: Storage<T>> TAlgebra<T, N> for Tensor<T, N, S> {
    type Transform = Dft;
    type Owned = Tensor<T, N>;

    fn shape(&self) -> [usize; N] {
        Tensor::shape(self)
    }

    fn norm(&self) -> T::Real {
        Tensor::norm(self)
    }

    fn t_product(&self, other: &impl TAlgebra<T, N, Transform = Dft>) -> Result<Self::Owned> {
        match other.as_tensor() {
            Some(other) => Tensor::t_product(self, &other),
            None => Self::from_spectrum(self.spectrum()?.t_product(&*other.to_spectrum()?)?),
        }
    }

    fn t_transpose(&self) -> Result<Self::Owned> {
        Ok(Tensor::t_transpose(self))
    }

    fn as_tensor(&self) -> Option<TensorView<'_, T, N>> {
        Some(self.view())
    }

    fn sum_diagonal(&self) -> Result<Self::Owned> {
        const { assert!(N >= 2, "a trace needs rows and columns") };
        Ok(compute_trace(&self.shape(), &self.to_contiguous())?.into_tensor())
    }

    fn to_spectrum(&self) -> Result<Cow<'_, Spectrum<T, N>>> {
        self.spectrum().map(Cow::Owned)
    }

    fn from_spectrum(spectrum: Spectrum<T, N>) -> Result<Self::Owned> {
        spectrum.to_tensor()
    }

    fn as_transform(&self) -> &Dft {
        &Dft
    }

    fn crop_slices(&self, matrix_shape: [usize; 2]) -> Result<Self::Owned> {
        crop_slices(self, matrix_shape)
    }

    fn to_scaled_spectrum(
        &self,
        divisor: Scaling,
    ) -> Result<ScaledSpectrum<'_, T, Complex<T::Real>>> {
        transform_tensor(self, &Dft, divisor)
    }

    fn evaluate_result(&self, result: DeferredResult<T, Complex<T::Real>>) -> Result<Self::Owned> {
        Ok(result.into_tensor()?.into_tensor())
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>, S: Storage<T>> TAlgebra<T, N>
    for Under<T, N, Tr, S>
{
    type Transform = Tr;
    type Owned = Under<T, N, Tr>;

    fn shape(&self) -> [usize; N] {
        self.tensor.shape()
    }

    fn norm(&self) -> T::Real {
        self.tensor.norm()
    }

    fn t_product(&self, other: &impl TAlgebra<T, N, Transform = Tr>) -> Result<Self::Owned> {
        match other.as_tensor() {
            Some(tensor) => {
                Under::t_product(self, &Under::new(tensor, other.as_transform().clone()))
            }
            None => Self::from_spectrum(Spectrum::t_product(
                &*self.to_spectrum()?,
                &*other.to_spectrum()?,
            )?),
        }
    }

    fn t_transpose(&self) -> Result<Self::Owned> {
        Under::t_transpose(self)
    }

    fn as_tensor(&self) -> Option<TensorView<'_, T, N>> {
        Some(self.tensor.view())
    }

    fn sum_diagonal(&self) -> Result<Self::Owned> {
        self.transform.plan(&self.tensor.shape()[2..])?;
        Ok(Under::new(self.tensor.sum_diagonal()?, self.transform.clone()))
    }

    fn to_spectrum(&self) -> Result<Cow<'_, Spectrum<T, N, Tr>>> {
        Spectrum::new(&self.tensor, self.transform.clone()).map(Cow::Owned)
    }

    fn from_spectrum(spectrum: Spectrum<T, N, Tr>) -> Result<Self::Owned> {
        Ok(Under { tensor: spectrum.to_tensor()?, transform: spectrum.transform().clone() })
    }

    fn as_transform(&self) -> &Tr {
        &self.transform
    }

    fn crop_slices(&self, matrix_shape: [usize; 2]) -> Result<Self::Owned> {
        Ok(Under {
            tensor: crop_slices(&self.tensor, matrix_shape)?,
            transform: self.transform.clone(),
        })
    }

    fn to_scaled_spectrum(&self, divisor: Scaling) -> Result<ScaledSpectrum<'_, T, Tr::Value>> {
        transform_tensor(&self.tensor, &self.transform, divisor)
    }

    fn evaluate_result(&self, result: DeferredResult<T, Tr::Value>) -> Result<Self::Owned> {
        Ok(Under { tensor: result.into_tensor()?.into_tensor(), transform: self.transform.clone() })
    }
}

impl<T: Scalar, const N: usize, Tr: Transform<T>> TAlgebra<T, N> for Spectrum<T, N, Tr> {
    type Transform = Tr;
    type Owned = Self;

    fn shape(&self) -> [usize; N] {
        Spectrum::shape(self)
    }

    fn norm(&self) -> T::Real {
        Spectrum::norm(self)
    }

    fn t_product(&self, other: &impl TAlgebra<T, N, Transform = Tr>) -> Result<Self::Owned> {
        Spectrum::t_product(self, &*other.to_spectrum()?)
    }

    fn t_transpose(&self) -> Result<Self::Owned> {
        Ok(Spectrum::t_transpose(self))
    }

    fn as_tensor(&self) -> Option<TensorView<'_, T, N>> {
        None
    }

    fn sum_diagonal(&self) -> Result<Self::Owned> {
        ensure_square("tensor", self.core.shape(), "the trace")?;
        Ok(self.with_core(self.core.with_slices(self.slices().sum_diagonal()?)))
    }

    fn to_spectrum(&self) -> Result<Cow<'_, Self>> {
        Ok(Cow::Borrowed(self))
    }

    fn from_spectrum(spectrum: Self) -> Result<Self> {
        Ok(spectrum)
    }

    fn as_transform(&self) -> &Tr {
        self.transform()
    }

    fn crop_slices(&self, matrix_shape: [usize; 2]) -> Result<Self> {
        Ok(self.with_core(self.core.with_slices(crop_slices(self.slices(), matrix_shape)?)))
    }

    fn to_scaled_spectrum(&self, _: Scaling) -> Result<ScaledSpectrum<'_, T, Tr::Value>> {
        Ok(ScaledSpectrum::from_spectrum(&self.core))
    }

    fn evaluate_result(&self, result: DeferredResult<T, Tr::Value>) -> Result<Self> {
        Ok(self.with_core(result.into_spectrum()?))
    }
}

/// [`ScaledSpectrum::new`] for a tensor of any layout.
fn transform_tensor<'a, T: Scalar, const N: usize, Tr: Transform<T>>(
    tensor: &Tensor<T, N, impl Storage<T>>,
    transform: &Tr,
    divisor: Scaling,
) -> Result<ScaledSpectrum<'a, T, Tr::Value>> {
    const { assert!(N >= 2, "a tube needs a row and a column") };
    ScaledSpectrum::new(&tensor.shape(), &tensor.to_contiguous(), transform, divisor)
}

/// The orphan rule requires a concrete type for a scalar on the left.
macro_rules! impl_left_multiplication {
    ($($scalar:ty => $element:ty),+) => {$(
        impl_left_multiplication!($scalar, $element, [&]);
        impl_left_multiplication!($scalar, $element, []);
    )+};
    ($scalar:ty, $element:ty, [$($reference:tt)?]) => {
        impl<const N: usize, Tr: Transform<$element>, S: Storage<$element>>
            Mul<$($reference)? Under<$element, N, Tr, S>> for $scalar
        {
            type Output = Under<$element, N, Tr>;

            fn mul(self, operand: $($reference)? Under<$element, N, Tr, S>) -> Self::Output {
                operand * self
            }
        }

        impl<const N: usize, Tr: Transform<$element>>
            Mul<$($reference)? Spectrum<$element, N, Tr>> for $scalar
        {
            type Output = Spectrum<$element, N, Tr>;

            fn mul(self, operand: $($reference)? Spectrum<$element, N, Tr>) -> Self::Output {
                operand * self
            }
        }
    };
}
impl_left_multiplication!(
    f32 => f32,
    f64 => f64,
    f32 => Complex<f32>,
    f64 => Complex<f64>,
    Complex<f32> => Complex<f32>,
    Complex<f64> => Complex<f64>
);
