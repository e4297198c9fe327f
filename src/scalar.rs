//! The four element types that tubal computes in.

use std::fmt::{Debug, Display};
use std::iter::Sum;
use std::ops::{Div, Mul, Neg};

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, FloatConst, NumAssign};

use crate::support::simd::{Lanes, Vectorize};

pub(crate) mod sealed {
    pub trait Sealed {
        /// This type's index in the tables that `precompiled!` makes.
        #[doc(hidden)]
        const TYPE_INDEX: usize;
    }
}

/// `f32`, `f64`, `Complex<f32>` or `Complex<f64>`. No other type can implement it, which lets
/// tubal compile its kernels once, for everyone.
///
/// ```
/// use tubal::prelude::*;
///
/// fn energy<T: Scalar>(values: &[T]) -> T::Real {
///     values.iter().map(|value| value.modulus_squared()).sum()
/// }
/// assert_eq!(energy(&[Complex::new(3.0, 4.0)]), energy(&[3.0, 4.0]));
/// ```
pub trait Scalar:
    sealed::Sealed
    + Pod
    + NumAssign
    + Neg<Output = Self>
    + Mul<Self::Real, Output = Self>
    + Div<Self::Real, Output = Self>
    + Sum
    + Debug
    + Display
    + Send
    + Sync
{
    /// The type of the real and imaginary parts.
    type Real: Real;

    /// Whether values have an imaginary part.
    const IS_COMPLEX: bool;

    /// The value from its parts. A real type drops the imaginary one.
    fn from_complex(value: Complex<Self::Real>) -> Self;

    /// The value as a complex number.
    fn to_complex(self) -> Complex<Self::Real>;

    /// The nearest value to a double.
    #[inline(always)]
    fn from_double(value: f64) -> Self {
        Self::from_complex(<Self::Real as Real>::round_from(value).into())
    }

    /// The complex conjugate.
    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::from_complex(self.to_complex().conj())
    }

    /// The absolute value.
    #[inline(always)]
    fn modulus(self) -> Self::Real {
        if Self::IS_COMPLEX { self.to_complex().norm() } else { self.to_complex().re.abs() }
    }

    /// The square of the absolute value.
    #[inline(always)]
    fn modulus_squared(self) -> Self::Real {
        if Self::IS_COMPLEX { self.to_complex().norm_sqr() } else { (self * self).to_complex().re }
    }

    /// The value times a real factor.
    #[inline(always)]
    fn scaled(self, factor: Self::Real) -> Self {
        Self::from_complex(self.to_complex() * factor)
    }
}

/// `f32` or `f64`.
pub trait Real: Scalar<Real = Self> + Float + FloatConst + Vectorize {
    /// The value as a double, exactly.
    fn to_double(self) -> f64;

    #[doc(hidden)]
    fn round_from(value: f64) -> Self;
}

macro_rules! real {
    ($float:ty, $index:literal) => {
        impl sealed::Sealed for $float {
            const TYPE_INDEX: usize = $index;
        }

        impl Scalar for $float {
            type Real = Self;
            const IS_COMPLEX: bool = false;

            #[inline(always)]
            fn from_complex(value: Complex<Self>) -> Self {
                value.re
            }
            #[inline(always)]
            fn to_complex(self) -> Complex<Self> {
                self.into()
            }
        }

        impl Real for $float {
            #[inline(always)]
            fn to_double(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn round_from(value: f64) -> Self {
                value as Self
            }
        }
    };
}
real!(f32, 0);
real!(f64, 1);

impl<R: Real> sealed::Sealed for Complex<R> {
    const TYPE_INDEX: usize = R::TYPE_INDEX + 2;
}

impl<R: Real> Scalar for Complex<R> {
    type Real = R;
    const IS_COMPLEX: bool = true;

    #[inline(always)]
    fn from_complex(value: Self) -> Self {
        value
    }
    #[inline(always)]
    fn to_complex(self) -> Self {
        self
    }
}

/// The values as real numbers: a complex value is its real and imaginary parts, interleaved.
#[inline(always)]
pub(crate) fn as_real_parts<T: Scalar>(values: &[T]) -> &[T::Real] {
    bytemuck::cast_slice(values)
}

/// [`as_real_parts`], mutably.
#[inline(always)]
pub(crate) fn as_real_parts_mut<T: Scalar>(values: &mut [T]) -> &mut [T::Real] {
    bytemuck::cast_slice_mut(values)
}

/// The inverse of [`as_real_parts`] for a vector, whose memory it reuses if it can.
pub(crate) fn from_real_parts<T: Scalar>(parts: Vec<T::Real>) -> Vec<T> {
    bytemuck::try_cast_vec(parts).unwrap_or_else(|(_, parts)| bytemuck::cast_slice(&parts).to_vec())
}

/// The number of real numbers in a `T`: 1 or 2.
#[inline(always)]
pub(crate) const fn count_parts<T: Scalar>() -> usize {
    1 + T::IS_COMPLEX as usize
}

/// Returns `sum + a * b` for SIMD vectors of `T`.
#[inline(always)]
pub(crate) fn add_product<T: Scalar, L: Lanes<T::Real>>(
    lanes: L,
    a: L::Vector,
    b: L::Vector,
    sum: L::Vector,
) -> L::Vector {
    if T::IS_COMPLEX { lanes.complex_mul_add(a, b, sum) } else { lanes.mul_add(a, b, sum) }
}

/// Returns the modulus of `value`, whose square must be in range. `hypot` would not vectorize.
#[inline(always)]
pub(crate) fn compute_modulus<T: Scalar>(value: T) -> T::Real {
    if T::IS_COMPLEX { value.modulus_squared().sqrt() } else { value.modulus() }
}

/// The power of two that brings `largest` near 1, so that no square overflows or underflows.
/// Multiplying a `T` by it loses no bit.
pub(crate) fn compute_power_of_two_scale<T: Real>(largest: f64) -> f64 {
    let max_exponent = -T::min_positive_value().to_double().log2();
    if largest > 0.0 {
        (-largest.log2().floor()).clamp(-max_exponent, max_exponent).exp2()
    } else {
        1.0
    }
}

/// Converts `value` to `Complex<f64>`, exactly.
#[inline(always)]
pub(crate) fn to_complex_f64<T: Scalar>(value: T) -> Complex<f64> {
    Complex::new(value.to_complex().re.to_double(), value.to_complex().im.to_double())
}

/// The nearest `T`, which if it is real drops the imaginary part.
#[inline(always)]
pub(crate) fn from_complex_f64<T: Scalar>(Complex { re, im }: Complex<f64>) -> T {
    T::from_complex(Complex::new(Scalar::from_double(re), Scalar::from_double(im)))
}

/// Calls a generic kernel through a table of its instances, which this crate compiles.
///
/// A generic function is otherwise compiled again by each crate that calls it, slowly and under
/// that crate's profile. The kernel may also ask more of `T` than the caller knows, such as faer's
/// traits, since each entry of the table is a concrete type.
///
/// `precompiled!(T: Scalar, kernel(values: &[T], count: usize) -> T)` is `kernel(values, count)`.
/// With `T::Real as R`, it calls a kernel that is generic over `R`, the real type of `T`.
macro_rules! precompiled {
    ($T:ident::Real as $R:ident,
     $kernel:ident($($argument:ident: $type:ty),* $(,)?) $(-> $output:ty)?) => {{
        fn dispatch<$R: $crate::Real>($($argument: $type),*) $(-> $output)? {
            precompiled!($R: Real, $kernel($($argument: $type),*) $(-> $output)?)
        }
        dispatch::<$T::Real>($($argument),*)
    }};
    ($T:ident: Real, $($call:tt)+) => {
        precompiled!($T in [f32, f64], $($call)+)
    };
    ($T:ident: Scalar, $($call:tt)+) => {
        precompiled!($T in [f32, f64, $crate::Complex<f32>, $crate::Complex<f64>], $($call)+)
    };
    ($T:ident in [$($scalar:ty),+],
     $kernel:ident($($argument:ident: $type:ty),* $(,)?) $(-> $output:ty)?) => {{
        type Entry<$T> = fn($($type),*) $(-> $output)?;
        static TABLE: &[&(dyn std::any::Any + Sync)] = &[$(&($kernel::<$scalar> as Entry<$scalar>)),+];
        let entry: &dyn std::any::Any = TABLE[<$T as $crate::scalar::sealed::Sealed>::TYPE_INDEX];
        entry.downcast_ref::<Entry<$T>>().expect("the table is in the order of TYPE_INDEX")($($argument),*)
    }};
}
pub(crate) use precompiled;
