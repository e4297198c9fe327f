//! The split-complex layout: a block is one SIMD vector of real parts followed, for complex types,
//! by one of imaginary parts. Complex arithmetic on blocks needs no shuffles.

use std::marker::PhantomData;

use crate::support::simd::Lanes;
use crate::{Complex, Real, Scalar};

/// SIMD operations on blocks of `T`.
#[derive(Clone, Copy)]
pub(super) struct SplitComplex<T, L> {
    lanes: L,
    scalar: PhantomData<T>,
}

/// The real and imaginary vectors of a block. For a real type, the second is unused.
type ComplexVector<R, L> = [<L as Lanes<R>>::Vector; 2];

/// The four real partial sums of a complex inner product, kept separate for instruction-level
/// parallelism. Real products alternate between the first and the last for the same reason.
type PartialSums<R, L> = [<L as Lanes<R>>::Vector; 4];

impl<R: Real, T: Scalar<Real = R>, L: Lanes<R>> SplitComplex<T, L> {
    /// The number of real numbers in a block of `L::WIDTH` values.
    pub(super) const BLOCK: usize = L::WIDTH * if T::IS_COMPLEX { 2 } else { 1 };

    /// The offset from a real part to its imaginary part, which is 0 for a real type.
    const IMAGINARY_OFFSET: usize = Self::BLOCK - L::WIDTH;

    #[inline(always)]
    pub(super) fn new(lanes: L) -> Self {
        Self { lanes, scalar: PhantomData }
    }

    #[inline(always)]
    pub(super) fn get(self, blocks: &[R], index: usize) -> T {
        let offset = index / L::WIDTH * Self::BLOCK + index % L::WIDTH;
        T::from_complex(Complex::new(blocks[offset], blocks[offset + Self::IMAGINARY_OFFSET]))
    }

    #[inline(always)]
    pub(super) fn set(self, blocks: &mut [R], index: usize, value: T) {
        let offset = index / L::WIDTH * Self::BLOCK + index % L::WIDTH;
        blocks[offset + Self::IMAGINARY_OFFSET] = value.to_complex().im;
        blocks[offset] = value.to_complex().re;
    }

    #[inline(always)]
    pub(super) fn splat(self, value: T) -> ComplexVector<R, L> {
        [self.lanes.splat(value.to_complex().re), self.lanes.splat(value.to_complex().im)]
    }

    #[inline(always)]
    pub(super) fn load(self, block: &[R]) -> ComplexVector<R, L> {
        [self.lanes.load(block), self.lanes.load(&block[Self::IMAGINARY_OFFSET..])]
    }

    #[inline(always)]
    pub(super) fn store(self, block: &mut [R], [re, im]: ComplexVector<R, L>) {
        self.lanes.store(&mut block[Self::IMAGINARY_OFFSET..], im);
        self.lanes.store(block, re);
    }

    /// Returns `sum + [re, im] * factor`. Pass the loop-invariant operand as `factor`.
    #[inline(always)]
    pub(super) fn add_product(
        self,
        sum: ComplexVector<R, L>,
        [re, im]: ComplexVector<R, L>,
        factor: ComplexVector<R, L>,
    ) -> ComplexVector<R, L> {
        let lanes = self.lanes;
        let real = self.lanes.mul_add(re, factor[0], sum[0]);
        if !T::IS_COMPLEX {
            return [real; 2];
        }
        let negated_imaginary = lanes.sub(lanes.splat(R::zero()), factor[1]);
        let imaginary = lanes.mul_add(im, factor[0], sum[1]);
        [lanes.mul_add(im, negated_imaginary, real), lanes.mul_add(re, factor[1], imaginary)]
    }

    #[inline(always)]
    pub(super) fn make_zero_sums(self) -> PartialSums<R, L> {
        [self.lanes.splat(R::zero()); 4]
    }

    /// Adds `conjugate(a) * b` to `sums`.
    #[inline(always)]
    pub(super) fn add_inner_product(
        self,
        sums: &mut PartialSums<R, L>,
        a: ComplexVector<R, L>,
        b: ComplexVector<R, L>,
    ) {
        if !T::IS_COMPLEX {
            (sums[0], sums[3]) = (sums[3], self.lanes.mul_add(a[0], b[0], sums[0]));
            return;
        }
        for (part, sum) in sums.iter_mut().enumerate() {
            *sum = self.lanes.mul_add(a[part / 2], b[part % 2], *sum);
        }
    }

    /// Combines `sums` into one value in each lane, multiplied by `factor`.
    #[inline(always)]
    pub(super) fn reduce_sums(self, sums: PartialSums<R, L>, factor: R) -> ComplexVector<R, L> {
        let lanes = self.lanes;
        let factor = self.lanes.splat(factor);
        let parts = [lanes.add(sums[0], sums[3]), lanes.sub(sums[1], sums[2])];
        [lanes.mul(parts[0], factor), lanes.mul(parts[1], factor)]
    }

    /// Adds `factor` times `source` to `target`.
    #[inline(always)]
    pub(super) fn add_scaled(self, target: &mut [R], source: &[R], factor: T) {
        let factor = self.splat(factor);
        for (target, source) in
            target.chunks_exact_mut(Self::BLOCK).zip(source.chunks_exact(Self::BLOCK))
        {
            self.store(target, self.add_product(self.load(target), self.load(source), factor));
        }
    }

    /// Subtracts `factors[0] * terms[0] + factors[1] * terms[1]` from `column`, and returns
    /// `dot_operandᴴ * column`.
    #[inline(always)]
    pub(super) fn update_and_dot(
        self,
        column: &mut [R],
        terms: [&[R]; 2],
        factors: [T; 2],
        dot_operand: &[R],
    ) -> T {
        let factors = [self.splat(-factors[0]), self.splat(-factors[1])];
        let mut sums = self.make_zero_sums();
        let terms = terms[0].chunks_exact(Self::BLOCK).zip(terms[1].chunks_exact(Self::BLOCK));
        let blocks =
            column.chunks_exact_mut(Self::BLOCK).zip(dot_operand.chunks_exact(Self::BLOCK));
        for ((block, dot_operand), (first, second)) in blocks.zip(terms) {
            let values = self.add_product(self.load(block), self.load(first), factors[0]);
            let values = self.add_product(values, self.load(second), factors[1]);
            self.add_inner_product(&mut sums, self.load(dot_operand), values);
            self.store(block, values);
        }
        let [re, im] = self.reduce_sums(sums, R::one());
        T::from_complex(Complex::new(self.lanes.sum(re), self.lanes.sum(im)))
    }
}
