//! The t-product, planned for operands of fixed shapes.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::linalg::range::multiply_in_range;
use crate::linalg::{Operands, ProductPipeline, compute_product_shape, ensure_no_overflow};
use crate::scalar::{as_real_parts, as_real_parts_mut};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{DynTensor, Storage, Tensor};
use crate::transform::{Dft, Transform, TubePlan, compute_tube_requirements};
use crate::{Error, Result, Scalar};

/// A t-product that reuses its workspace. After its first use on each thread it allocates nothing,
/// except to copy an operand that is not row-major, or whose magnitude is near overflow or
/// underflow.
///
/// ```
/// # use tubal::prelude::*;
/// let (a, mut product) = (Tensor::<f64, 3>::random([4, 5, 16], 0), Tensor::zeros([4, 2, 16]));
/// let plan = ProductPlan::new(a.shape(), [5, 2, 16], &Dft)?;
/// for seed in 1..10 {
///     let b = Tensor::random([5, 2, 16], seed);
///     plan.run(&a, &b, &mut product)?;
///     assert_eq!(product, a.t_product(&b)?);
/// }
/// # Ok::<(), tubal::Error>(())
/// ```
pub struct ProductPlan<T: Scalar, const N: usize, Tr: Transform<T> = Dft> {
    core: DynProductPlan<T, Tr::Value>,
}

impl<T: Scalar, const N: usize, Tr: Transform<T>> ProductPlan<T, N, Tr> {
    /// Plans the product of operands of the shapes `left` and `right` under `transform`.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if `left[1] != right[0]`, or the tube shapes differ.
    /// - [`Error::TooLarge`] if an operand or the product overflows the address space.
    /// - Any error of [`Transform::plan`] for the tube shape.
    pub fn new(left: [usize; N], right: [usize; N], transform: &Tr) -> Result<Self> {
        const { assert!(N >= 2, "a product needs rows and columns") };
        Ok(Self { core: DynProductPlan::new(&left, &right, transform)? })
    }

    /// Overwrites `target` with the t-product of `left` and `right`.
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if `left`, `right` or `target` does not have the planned shape.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::Overflow`] if the product overflows.
    /// - [`Error::TooLarge`] if the workspace does not fit in memory.
    pub fn run(
        &self,
        left: &Tensor<T, N, impl Storage<T>>,
        right: &Tensor<T, N, impl Storage<T>>,
        target: &mut Tensor<T, N>,
    ) -> Result<()> {
        for (name, shape, planned_shape) in [
            ("left", left.shape(), &self.core.left_shape),
            ("right", right.shape(), &self.core.right_shape),
            ("target", target.shape(), &self.core.product_shape),
        ] {
            ensure!(
                *planned_shape == shape,
                Error::invalid_shape(
                    name,
                    &shape,
                    format_args!("the planned shape is {planned_shape:?}")
                )
            );
        }
        self.core
            .write_product([&left.to_contiguous(), &right.to_contiguous()], target.as_mut_slice())
    }
}

/// The t-product of `operands` of run-time shapes under `transform`.
pub(crate) fn multiply_under<T: Scalar>(
    operands: Operands<T>,
    transform: &impl Transform<T>,
) -> Result<DynTensor<T>> {
    let [(left_shape, left), (right_shape, right)] = operands;
    let plan = DynProductPlan::new(left_shape, right_shape, transform)?;
    let mut values = memory::zeroed(&plan.product_shape)?;
    plan.write_product([left, right], &mut values)?;
    Ok(DynTensor { shape: plan.product_shape, values })
}

/// The core of [`ProductPlan`], for run-time shapes and transformed values of type `V`.
struct DynProductPlan<T, V> {
    left_shape: Vec<usize>,
    right_shape: Vec<usize>,
    product_shape: Vec<usize>,
    plan: Arc<dyn TubePlan<T, V>>,
    /// `None` if an operand is empty.
    pipeline: Option<ProductPipeline<V>>,
}

impl<T: Scalar, V: Scalar<Real = T::Real>> DynProductPlan<T, V> {
    fn new(
        left: &[usize],
        right: &[usize],
        transform: &impl Transform<T, Value = V>,
    ) -> Result<Self> {
        let product_shape = compute_product_shape(left, right)?;
        for shape in [left, right, &product_shape] {
            memory::count_elements::<T>(shape)?;
        }
        let plan = transform.plan(&left[2..])?;
        let pipeline = (!left.contains(&0) && !right.contains(&0)).then(|| {
            let dimensions = [left[0], left[1], right[1]];
            let tube_len = left[2..].iter().product();
            let tube_count = (left[0] + right[1]) * left[1] + left[0] * right[1];
            ProductPipeline::new(
                dimensions,
                compute_tube_requirements(&*plan, tube_len, tube_count),
            )
        });
        Ok(Self {
            left_shape: left.to_vec(),
            right_shape: right.to_vec(),
            product_shape,
            plan,
            pipeline,
        })
    }

    /// Writes the product of operands of the planned shapes to `target`.
    fn write_product(&self, [left, right]: [&[T]; 2], target: &mut [T]) -> Result<()> {
        let plan = &*self.plan;
        let forward = |tubes: &[T::Real], spectra: &mut [T::Real], scratch: &mut [T::Real]| {
            plan.forward(cast_slice(tubes), cast_slice_mut(spectra), cast_slice_mut(scratch));
        };
        let inverse = |spectra: &[T::Real], tubes: &mut [T::Real], scratch: &mut [T::Real]| {
            plan.inverse(cast_slice(spectra), cast_slice_mut(tubes), cast_slice_mut(scratch));
        };
        let operands = [(&self.left_shape[..], left), (&self.right_shape[..], right)];
        let Some(pipeline) = &self.pipeline else {
            target.fill(T::zero());
            return ensure_no_overflow(target, &self.product_shape, operands);
        };
        multiply_in_range(operands, target, &self.product_shape, &|operands, target| {
            pipeline.run(
                operands.map(as_real_parts),
                as_real_parts_mut(target),
                [&forward, &inverse],
            )
        })
    }
}
