//! The element types that files hold, and conversion between them.

use std::fmt;

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;

use super::buffer::Buffer;
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::{Complex, Result, Scalar};

/// The intermediate type of conversions. It represents every element exactly, except integers above
/// 2⁵³.
pub(crate) type WideValue = Complex<f64>;

/// Expands to the `(widen, narrow)` conversions to and from [`WideValue`] for a category of types.
macro_rules! conversions {
    (boolean, $type:ty) => {
        (|a: u8| WideValue::from(f64::from(a != 0)), |z: WideValue| u8::from(z.re != 0.0))
    };
    (integer, $type:ty) => {
        (|a: $type| WideValue::from(a as f64), |z: WideValue| z.re.round_ties_even() as $type)
    };
    (half, $type:ty) => {
        (|a: f16| WideValue::from(a.to_f64()), |z: WideValue| f16::from_f64(z.re))
    };
    (scalar, $type:ty) => {
        (to_complex_f64::<$type>, from_complex_f64::<$type>)
    };
}

macro_rules! element_types {
    ($($variant:ident: $kind:ident $type:ty, $name:literal, $code:literal;)+) => {
        /// The type of an [`Array`](crate::io::Array)'s elements. It prints as NumPy's name for it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[doc(alias = "dtype")]
        pub enum ElementType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)+
        }

        impl fmt::Display for ElementType {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(self.name())
            }
        }

        impl ElementType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// The size of one element in bytes.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>(),)+ }
            }

            /// NumPy's name for the type.
            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// NumPy's type string, without the byte order.
            pub(crate) fn type_code(self) -> &'static str {
                match self { $(Self::$variant => $code,)+ }
            }

            pub(crate) fn allocate_zeroed(self, shape: &[usize]) -> Result<Box<dyn Buffer>> {
                Ok(match self { $(Self::$variant => Box::new(memory::zeroed::<$type>(shape)?),)+ })
            }

            /// Converts the elements of this type in `source` to `T`, in `target`.
            pub(crate) fn load_values<T: Scalar>(self, source: &[u8], target: &mut [T]) {
                match self {
                    $(Self::$variant => {
                        let (widen, _) = conversions!($kind, $type);
                        convert_slice(cast_slice(source), target, |value| from_complex_f64(widen(value)))
                    })+
                }
            }

            /// Converts `source` to the nearest elements of this type, in `target`.
            pub(crate) fn store_values<T: Scalar>(self, source: &[T], target: &mut [u8]) {
                match self {
                    $(Self::$variant => {
                        let (_, narrow) = conversions!($kind, $type);
                        convert_slice(source, cast_slice_mut(target), |value| narrow(to_complex_f64(value)))
                    })+
                }
            }
        }
    };
}

element_types! {
    Bool: boolean u8, "bool", "b1";
    U8: integer u8, "uint8", "u1";
    U16: integer u16, "uint16", "u2";
    U32: integer u32, "uint32", "u4";
    U64: integer u64, "uint64", "u8";
    I8: integer i8, "int8", "i1";
    I16: integer i16, "int16", "i2";
    I32: integer i32, "int32", "i4";
    I64: integer i64, "int64", "i8";
    F16: half f16, "float16", "f2";
    F32: scalar f32, "float32", "f4";
    F64: scalar f64, "float64", "f8";
    ComplexF32: scalar Complex<f32>, "complex64", "c8";
    ComplexF64: scalar Complex<f64>, "complex128", "c16";
}

fn convert_slice<A: Copy, B>(source: &[A], target: &mut [B], convert_value: impl Fn(A) -> B) {
    auto_vectorize(
        #[inline(always)]
        move || {
            for (target, &source) in target.iter_mut().zip(source) {
                *target = convert_value(source);
            }
        },
    );
}

impl ElementType {
    /// The element type of a scalar.
    pub fn of<T: Scalar>() -> Self {
        match (T::IS_COMPLEX, size_of::<T::Real>()) {
            (false, 4) => Self::F32,
            (false, _) => Self::F64,
            (true, 4) => Self::ComplexF32,
            (true, _) => Self::ComplexF64,
        }
    }

    /// Whether values have an imaginary part.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF32 | Self::ComplexF64)
    }

    /// Whether values are floating point, real or complex.
    pub fn is_float(self) -> bool {
        self.is_complex() || matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Returns true if `f32` would lose precision: for doubles, and for integers over 16 bits.
    pub fn needs_double(self) -> bool {
        self.part_size() > if self.is_float() { 4 } else { 2 }
    }

    /// The type of the real part.
    pub(crate) fn part_type(self) -> Self {
        match self {
            Self::ComplexF32 => Self::F32,
            Self::ComplexF64 => Self::F64,
            real => real,
        }
    }

    /// The size of the real part in bytes.
    pub(crate) fn part_size(self) -> usize {
        self.part_type().size()
    }

    /// Returns `[min, max]` of an integer or boolean type, and `None` for a floating-point type.
    pub fn integers(self) -> Option<[f64; 2]> {
        let value_count = (8.0 * self.size() as f64).exp2();
        match self {
            Self::Bool => Some([0.0, 1.0]),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some([0.0, value_count - 1.0]),
            _ => (!self.is_float()).then_some([-value_count / 2.0, value_count / 2.0 - 1.0]),
        }
    }
}
