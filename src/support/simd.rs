//! SIMD kernels that are generic over the float type and the vector width. Only this module uses pulp.
//!
//! A kernel implements [`Kernel`] and is started by [`vectorize`]. Everything that it calls must
//! be `#[inline(always)]`, closures included, or that part is compiled without the wide
//! instructions. For the same reason rayon goes outside a kernel, never inside.

use std::any::TypeId;
use std::sync::LazyLock;

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, NumAssign};
use pulp::{Arch, Simd, WithSimd};

/// The vector instructions of one processor, for floats of type `T`.
pub trait Lanes<T>: Copy {
    /// `WIDTH` floats in a register.
    type Vector: Pod;
    /// The floats in a vector: a power of two, and at most a cache line.
    const WIDTH: usize = size_of::<Self::Vector>() / size_of::<T>();

    /// `value` in every lane.
    fn splat(self, value: T) -> Self::Vector;
    /// `a + b`.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a - b`.
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b`.
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a / b`.
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `√a`.
    fn sqrt(self, a: Self::Vector) -> Self::Vector;
    /// `a * b + c`, fused where the processor can.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `a * b + c`, with neighbouring lanes read as complex numbers.
    fn complex_mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `|a|`.
    fn abs(self, a: Self::Vector) -> Self::Vector;
    /// The larger of `a` and `b` in each lane.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `then` in the lanes where `a > b`, and `otherwise` in the rest.
    fn if_greater(self, a_b: [Self::Vector; 2], then_otherwise: [Self::Vector; 2]) -> Self::Vector;
    /// The sum of the lanes.
    fn sum(self, a: Self::Vector) -> T;
    /// The largest of the lanes.
    fn reduce_max(self, a: Self::Vector) -> T;
    /// `a[0], b[0], a[1], b[1], ...`, in two vectors.
    fn zip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];

    /// The inner product of two slices of one length.
    #[inline(always)]
    fn dot(self, a: &[T], b: &[T]) -> T
    where
        T: Pod + Float,
    {
        let (a, b) = (a.chunks_exact(Self::WIDTH), b.chunks_exact(Self::WIDTH));
        let mut sums = self.splat(T::zero());
        let mut remainder_sum = T::zero();
        for (&a, &b) in a.remainder().iter().zip(b.remainder()) {
            remainder_sum = remainder_sum + a * b;
        }
        for (a, b) in a.zip(b) {
            sums = self.mul_add(self.load(a), self.load(b), sums);
        }
        self.sum(sums) + remainder_sum
    }

    /// The first `WIDTH` values, at any alignment.
    #[inline(always)]
    fn load(self, values: &[T]) -> Self::Vector
    where
        T: Pod,
    {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..Self::WIDTH]))
    }

    /// Overwrites the first `WIDTH` values, at any alignment.
    #[inline(always)]
    fn store(self, values: &mut [T], vector: Self::Vector)
    where
        T: Pod,
    {
        values[..Self::WIDTH].copy_from_slice(bytemuck::cast_slice(&[vector]));
    }
}

/// Work that is compiled once for each vector width.
pub trait Kernel<T> {
    /// What the work returns.
    type Output;
    /// Does the work. Mark it `#[inline(always)]`.
    fn run<L: Lanes<T>>(self, lanes: L) -> Self::Output;
}

/// A float that has vector instructions.
pub trait Vectorize: Sized {
    #[doc(hidden)]
    fn vectorize<K: Kernel<Self>>(kernel: K) -> K::Output;
}

/// Runs `kernel` on the widest vectors that this processor has.
#[inline]
pub(crate) fn vectorize<T: Vectorize, K: Kernel<T>>(kernel: K) -> K::Output {
    T::vectorize(kernel)
}

/// The floats in a vector of [`vectorize`].
pub(crate) fn get_lane_count<T: Vectorize>() -> usize {
    struct Width;
    impl<T> Kernel<T> for Width {
        type Output = usize;

        fn run<L: Lanes<T>>(self, _: L) -> usize {
            L::WIDTH
        }
    }
    T::vectorize(Width)
}

/// Runs plain loops with the wide instructions switched on, for the compiler to vectorize.
/// Mark the closure `#[inline(always)]`.
#[inline]
pub(crate) fn auto_vectorize<R>(loops: impl FnOnce() -> R) -> R {
    ARCH.dispatch(loops)
}

/// Adds `factor` times the start of `values` to `target`, in its caller's vector instructions.
#[inline(always)]
pub(crate) fn add_multiple<T: Copy + NumAssign>(target: &mut [T], factor: T, values: &[T]) {
    for (target, &value) in target.iter_mut().zip(values) {
        *target += factor * value;
    }
}

/// [`Lanes::dot`], from outside a kernel.
pub(crate) fn dot<T: Vectorize + Pod + Float>(left: &[T], right: &[T]) -> T {
    struct Dot<'a, T>(&'a [T], &'a [T]);
    impl<T: Pod + Float> Kernel<T> for Dot<'_, T> {
        type Output = T;

        #[inline(always)]
        fn run<L: Lanes<T>>(self, lanes: L) -> T {
            lanes.dot(self.0, self.1)
        }
    }
    vectorize(Dot(left, right))
}

/// Prefetches a cache line, on processors that support it. Any address is safe.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(value.cast());
    }
}

/// `TUBAL_SIMD` narrows the vectors, so that one machine can test and time every width.
static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var("TUBAL_SIMD").as_deref() {
    Ok("none") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// pulp's portable vectors fuse multiplications in software, which is twenty times slower.
#[inline(always)]
fn is_portable<S: Simd>() -> bool {
    TypeId::of::<S>() == TypeId::of::<pulp::Scalar128b>()
}

/// `a * b + c` for vectors of `T`, with separate roundings.
#[inline(always)]
fn mul_add_unfused<T: Pod + num_traits::Num, V: Pod>(a: V, b: V, c: V) -> V {
    let mut vectors = [a, b, c];
    let values = bytemuck::cast_slice_mut::<V, T>(&mut vectors);
    let width = size_of::<V>() / size_of::<T>();
    for lane in 0..width {
        values[lane] = values[lane] * values[width + lane] + values[2 * width + lane];
    }
    vectors[0]
}

/// [`Lanes::zip`] for vectors `V` of `T`. pulp's own shuffles leave the order of the lanes open.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn zip_lanes<S: Simd, T: Pod, V: Pod>(simd: S, a: V, b: V) -> [V; 2] {
    #[cfg(target_arch = "x86_64")]
    {
        use pulp::x86::{V3, V4};
        use std::any::Any;

        use bytemuck::cast;
        if let Some(V4 { avx512f, .. }) = (&simd as &dyn Any).downcast_ref() {
            let indices: [[u32; 16]; 2] = if size_of::<T>() == 4 {
                [
                    [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23],
                    [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31],
                ]
            } else {
                [
                    [0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23],
                    [8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31],
                ]
            };
            return [
                cast(avx512f._mm512_permutex2var_ps(cast(a), cast(indices[0]), cast(b))),
                cast(avx512f._mm512_permutex2var_ps(cast(a), cast(indices[1]), cast(b))),
            ];
        }
        if let Some(V3 { avx, .. }) = (&simd as &dyn Any).downcast_ref() {
            let [low, high] = if size_of::<T>() == 4 {
                [avx._mm256_unpacklo_ps(cast(a), cast(b)), avx._mm256_unpackhi_ps(cast(a), cast(b))]
            } else {
                [
                    cast(avx._mm256_unpacklo_pd(cast(a), cast(b))),
                    cast(avx._mm256_unpackhi_pd(cast(a), cast(b))),
                ]
            };
            return [
                cast(avx._mm256_permute2f128_ps::<0x20>(low, high)),
                cast(avx._mm256_permute2f128_ps::<0x31>(low, high)),
            ];
        }
    }
    let sources = [a, b];
    let mut targets = sources;
    let source_values = bytemuck::cast_slice::<V, T>(&sources);
    let target_values = bytemuck::cast_slice_mut::<V, T>(&mut targets);
    let width = size_of::<V>() / size_of::<T>();
    for lane in 0..width {
        target_values[2 * lane] = source_values[lane];
        target_values[2 * lane + 1] = source_values[width + lane];
    }
    targets
}

macro_rules! lanes {
    ($float:ty, $vector:ident; $splat:ident $add:ident $sub:ident $mul:ident $div:ident $sqrt:ident
     $mul_add:ident $complex_mul_add:ident $abs:ident $max:ident $greater:ident $select:ident
     $sum:ident $largest:ident) => {
        impl<S: Simd> Lanes<$float> for S {
            type Vector = S::$vector;

            #[inline(always)]
            fn splat(self, value: $float) -> S::$vector {
                self.$splat(value)
            }
            #[inline(always)]
            fn add(self, a: S::$vector, b: S::$vector) -> S::$vector {
                self.$add(a, b)
            }
            #[inline(always)]
            fn sub(self, a: S::$vector, b: S::$vector) -> S::$vector {
                self.$sub(a, b)
            }
            #[inline(always)]
            fn mul(self, a: S::$vector, b: S::$vector) -> S::$vector {
                self.$mul(a, b)
            }
            #[inline(always)]
            fn div(self, a: S::$vector, b: S::$vector) -> S::$vector {
                self.$div(a, b)
            }
            #[inline(always)]
            fn sqrt(self, a: S::$vector) -> S::$vector {
                self.$sqrt(a)
            }
            #[inline(always)]
            fn mul_add(self, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                if is_portable::<S>() {
                    mul_add_unfused::<$float, _>(a, b, c)
                } else {
                    self.$mul_add(a, b, c)
                }
            }
            #[inline(always)]
            fn complex_mul_add(self, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                use bytemuck::cast;
                if is_portable::<S>() {
                    return mul_add_unfused::<Complex<$float>, _>(a, b, c);
                }
                cast(self.$complex_mul_add(cast(a), cast(b), cast(c)))
            }
            #[inline(always)]
            fn abs(self, a: S::$vector) -> S::$vector {
                self.$abs(a)
            }
            #[inline(always)]
            fn max(self, a: S::$vector, b: S::$vector) -> S::$vector {
                self.$max(a, b)
            }
            #[inline(always)]
            fn if_greater(self, [a, b]: [S::$vector; 2], [yes, no]: [S::$vector; 2]) -> S::$vector {
                self.$select(self.$greater(a, b), yes, no)
            }
            #[inline(always)]
            fn sum(self, a: S::$vector) -> $float {
                self.$sum(a)
            }
            #[inline(always)]
            fn reduce_max(self, a: S::$vector) -> $float {
                self.$largest(a)
            }
            #[inline(always)]
            fn zip(self, a: S::$vector, b: S::$vector) -> [S::$vector; 2] {
                zip_lanes::<S, $float, _>(self, a, b)
            }
        }

        impl Vectorize for $float {
            #[inline]
            fn vectorize<K: Kernel<Self>>(kernel: K) -> K::Output {
                struct Adapter<K>(K);
                impl<K: Kernel<$float>> WithSimd for Adapter<K> {
                    type Output = K::Output;

                    #[inline(always)]
                    fn with_simd<S: Simd>(self, simd: S) -> K::Output {
                        // A vector must hold a whole complex number, which one float cannot.
                        if S::IS_SCALAR { self.0.run(pulp::Scalar128b) } else { self.0.run(simd) }
                    }
                }
                ARCH.dispatch(Adapter(kernel))
            }
        }
    };
}

lanes!(f32, f32s; splat_f32s add_f32s sub_f32s mul_f32s div_f32s sqrt_f32s mul_add_e_f32s
    mul_add_e_c32s abs_f32s max_f32s greater_than_f32s select_f32s reduce_sum_f32s reduce_max_f32s);
lanes!(f64, f64s; splat_f64s add_f64s sub_f64s mul_f64s div_f64s sqrt_f64s mul_add_e_f64s
    mul_add_e_c64s abs_f64s max_f64s greater_than_f64s select_f64s reduce_sum_f64s reduce_max_f64s);
