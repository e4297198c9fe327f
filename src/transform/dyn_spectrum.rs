//! The core of [`Spectrum`](super::Spectrum), whose order is known only at run time.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::Arc;

use super::conjugates::enforce_conjugate_symmetry;
use super::{Transform, TubePlan, inverse_transform_tubes, transform_tubes};
use crate::linalg::range::{compute_exponent, compute_shift, shift_result, to_shifted};
use crate::linalg::{
    LinearSolver, NoiseFloor, compute_product_shape, ensure_rhs_shape, ensure_square,
    with_matrix_shape,
};
use crate::support::memory;
use crate::tensor::{
    DynTensor, Tensor, compute_max_abs_part, ensure_finite, ensure_same_shape, unwrap_or_panic,
};
use crate::{Result, Scalar};

/// A tensor of `T`, of order 2 or more, whose tubes are transformed to values of type `V`.
///
/// Its methods are those of [`Spectrum`](super::Spectrum), with the same errors, except that the
/// caller must ensure that operands have the same transform.
#[doc(hidden)]
#[derive(Clone)]
pub struct DynSpectrum<T, V: Scalar> {
    pub(super) shape: Vec<usize>,
    pub(super) slices: Tensor<V, 3>,
    pub(super) plan: Arc<dyn TubePlan<T, V>>,
}

/// The power of two by which a tensor was multiplied before its transform.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Scaling {
    /// The base-2 exponent of the factor. It is even.
    pub(crate) shift: i32,
    /// The base-2 exponent of the largest scaled value.
    pub(crate) exponent: i32,
}

impl Scaling {
    /// Selects the factor that keeps the magnitude of `values`, and its quotient by
    /// `2^divisor_exponent`, far from overflow and underflow. Returns an error if they are not finite.
    fn select<T: Scalar>(shape: &[usize], values: &[T], divisor_exponent: i32) -> Result<Self> {
        let largest = compute_max_abs_part(values);
        if !largest.is_finite() {
            ensure_finite("a tensor to transform", shape, values)?;
        }
        let exponent = compute_exponent(largest);
        let shift = compute_shift::<T::Real>(exponent);
        let shift = shift + compute_shift::<T::Real>(exponent + shift - divisor_exponent);
        Ok(Self { shift, exponent: exponent + shift })
    }
}

impl<T: Scalar, V: Scalar<Real = T::Real>> DynSpectrum<T, V> {
    /// Transforms each tube of the row-major `values` of `shape`.
    pub(crate) fn new(
        shape: &[usize],
        values: &[T],
        transform: &impl Transform<T, Value = V>,
    ) -> Result<Self> {
        let (spectrum, scaling) = Self::new_scaled(shape, values, transform, 0)?;
        spectrum.into_shifted(-scaling.shift)
    }

    /// The spectrum of `values` times the power of two of [`Scaling::select`].
    pub(crate) fn new_scaled(
        shape: &[usize],
        values: &[T],
        transform: &impl Transform<T, Value = V>,
        divisor_exponent: i32,
    ) -> Result<(Self, Scaling)> {
        let scaling = Scaling::select(shape, values, divisor_exponent)?;
        Ok((Self::from_plan(shape, values, transform.plan(&shape[2..])?, scaling.shift)?, scaling))
    }

    /// Applies `plan` to `values * 2^shift`.
    fn from_plan(
        shape: &[usize],
        values: &[T],
        plan: Arc<dyn TubePlan<T, V>>,
        shift: i32,
    ) -> Result<Self> {
        let mut slices = Tensor::try_zeros([shape[0], shape[1], plan.slices()])?;
        transform_tubes(&*plan, &to_shifted(values, shift)?, slices.as_mut_slice());
        enforce_conjugate_symmetry(&*plan, slices.as_mut_slice());
        Ok(Self { shape: shape.to_vec(), slices, plan })
    }

    /// Applies the inverse transform.
    pub(crate) fn to_tensor(&self) -> Result<DynTensor<T>> {
        let mut values = memory::zeroed(&self.shape)?;
        self.write_tensor(&mut values)?;
        Ok(DynTensor { shape: self.shape.clone(), values })
    }

    /// Writes the inverse transform to `target`.
    fn write_tensor(&self, target: &mut [T]) -> Result<()> {
        let slices = self.slices.as_slice();
        inverse_transform_tubes(&*self.plan, slices, target);
        if !compute_max_abs_part(target).is_finite() {
            // A sum can overflow before the transform normalizes it.
            let shift = compute_shift::<T::Real>(compute_exponent(compute_max_abs_part(slices)));
            inverse_transform_tubes(&*self.plan, &to_shifted(slices, shift)?, target);
            ensure_finite("the inverse transform", &self.shape, target)?;
            shift_result(target, &self.shape, -shift)?;
        }
        Ok(())
    }

    /// The shape of the tensor, before the transform.
    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The transformed values, `[rows, columns, slices]`.
    pub(crate) fn slices(&self) -> &Tensor<V, 3> {
        &self.slices
    }

    /// Multiplies by `2^shift`. Overflow is an error.
    pub(crate) fn into_shifted(mut self, shift: i32) -> Result<Self> {
        shift_result(self.slices.as_mut_slice(), &self.shape, shift)?;
        Ok(self)
    }

    /// The matrix product of each pair of slices.
    pub(crate) fn t_product(&self, other: &Self) -> Result<Self> {
        let shape = compute_product_shape(&self.shape, &other.shape)?;
        let slices = self.slices.batched_product(&other.slices);
        let slices = slices.map_err(|error| error.with_overflow_shape(&shape))?;
        Ok(Self { shape, slices, plan: Arc::clone(&self.plan) })
    }

    /// The conjugate transpose of each slice.
    pub(crate) fn t_transpose(&self) -> Self {
        self.with_slices(self.slices.batched_adjoint())
    }

    /// The spectrum whose t-product is the adjoint, under the inner product of untransformed
    /// tensors, of that of `self`.
    pub(crate) fn to_adjoint_operator(&self) -> Result<Self> {
        let plan = match self.plan.plan_dual() {
            Some(plan) => plan,
            None => self.require_gain("an adjoint").map(|_| Arc::clone(&self.plan))?,
        };
        memory::ensure_array_fits::<V>(&self.slices.shape())?;
        Ok(Self { plan, ..self.t_transpose() })
    }

    /// Writes the t-product of `self` and the untransformed `values` of `shape` to `target`.
    pub(crate) fn write_product(
        &self,
        shape: &[usize],
        values: &[T],
        target: &mut [T],
    ) -> Result<()> {
        let shift = Scaling::select(shape, values, 0)?.shift;
        let product =
            self.t_product(&Self::from_plan(shape, values, Arc::clone(&self.plan), shift)?)?;
        product.write_tensor(target)?;
        shift_result(target, &product.shape, -shift)
    }

    /// Adds `factor` times the identity.
    pub(crate) fn plus_identity(mut self, factor: T::Real) -> Result<Self> {
        let [rows, _, slice_count] = self.slices.shape();
        ensure_square("tensor", &self.shape, "the identity")?;
        ensure_finite("the identity's factor", &[], &[factor])?;
        let addend = V::from_complex(factor.into());
        for tube in self.slices.as_mut_slice().chunks_mut(slice_count.max(1)).step_by(rows + 1) {
            tube.iter_mut().for_each(|value| *value += addend);
        }
        Ok(self)
    }

    /// The identity with the shape and transform of `self`.
    pub(crate) fn identity(&self) -> Result<Self> {
        let zeros = self.with_slices(Tensor::try_zeros(self.slices.shape())?);
        zeros.plus_identity(Scalar::from_double(1.0))
    }

    /// Solves `self.t_product(x) == rhs` by Cholesky factorization.
    pub(crate) fn t_solve_positive(&self, rhs: &Self) -> Result<Self> {
        self.solve_with(LinearSolver::Cholesky(NoiseFloor::Diagonal), rhs)
    }

    /// Inverts each slice, with the singularity test of [`t_solve`](Self::t_solve).
    pub(crate) fn invert_slices(&self) -> Result<Self> {
        ensure_square("tensor", &self.shape, "an inverse")?;
        self.t_solve(&self.identity()?)
    }

    pub(super) fn solve_with(&self, solver: LinearSolver, rhs: &Self) -> Result<Self> {
        ensure_square("tensor", &self.shape, "a solve")?;
        ensure_rhs_shape(&self.shape, &rhs.shape)?;
        let slices = self.slices.solve_with(solver, &rhs.slices, &self.make_slice_locator());
        Ok(self.with_slices(slices.map_err(|error| error.with_overflow_shape(&rhs.shape))?))
    }

    /// Returns the spectrum of `slices` under the plan of `self`.
    pub(crate) fn with_slices(&self, slices: Tensor<V, 3>) -> Self {
        let shape = with_matrix_shape(self.shape.clone(), [slices.shape()[0], slices.shape()[1]]);
        Self { shape, slices, plan: Arc::clone(&self.plan) }
    }
}

macro_rules! impl_operator {
    ($Operator:ident $method:ident, $InPlace:ident $in_place:ident) => {
        impl<T: Scalar, V: Scalar<Real = T::Real>> $InPlace<&Self> for DynSpectrum<T, V> {
            #[track_caller]
            fn $in_place(&mut self, other: &Self) {
                unwrap_or_panic(ensure_same_shape(&self.shape, &other.shape));
                self.slices.$in_place(&other.slices);
            }
        }

        impl<T: Scalar, V: Scalar<Real = T::Real>> $Operator for &DynSpectrum<T, V> {
            type Output = DynSpectrum<T, V>;

            #[track_caller]
            fn $method(self, other: Self) -> Self::Output {
                unwrap_or_panic(ensure_same_shape(&self.shape, &other.shape));
                self.with_slices((&self.slices).$method(&other.slices))
            }
        }
    };
}
impl_operator!(Add add, AddAssign add_assign);
impl_operator!(Sub sub, SubAssign sub_assign);
