//! The sequence of transforms from an array to its core.
//!
//! 1. The axes are permuted.
//! 2. A t-SVD transforms the tubes, which gives `[planes, rows, columns]`.
//! 3. Each axis gets a fixed [`Basis`].
//! 4. A HOSVD rotates each axis by a factor, and a t-SVD the rows of each slice.

use rayon::prelude::*;

use super::basis::{Basis, Direction};
use super::lines::{get_line_shape, into_permuted};
use super::rotation::Region;
use super::tubes::TubeTransform;
use crate::restore::low_rank::domain::TransformDomain;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::tensor::strided::{invert_permutation, permute_values};
use crate::transform::{Dct, Dft};
use crate::{Error, Result};

/// Smaller slices have no factors, whose bookkeeping would take more memory than their values.
const MIN_FACTORED_SLICE_LEN: usize = 16;

/// The transform along the tubes of a t-SVD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tubes {
    Dft,
    Dct,
    /// The caller's transform, in the caller's precision.
    Given,
}

/// The choices for steps 1 to 3.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The array's axis for each permuted axis.
    pub(crate) order: Vec<usize>,
    /// `None` for a HOSVD.
    pub(crate) tubes: Option<Tubes>,
    /// The basis of each axis of the core.
    pub(crate) bases: Vec<Basis>,
}

impl Layout {
    /// Validates a decoded layout. `has_given` is whether the caller has a transform.
    pub(crate) fn is_valid(&self, has_given: bool) -> bool {
        let mut axes = self.order.clone();
        axes.sort_unstable();
        axes.into_iter().eq(0..self.order.len())
            && self.order.len() > usize::from(self.tubes.is_some())
            && (has_given || self.tubes != Some(Tubes::Given))
    }
}

/// What follows from a [`Layout`]'s permutation and tubes for one shape.
pub(crate) struct Geometry<'a> {
    shape: Vec<usize>,
    order: Vec<usize>,
    pub(crate) core_shape: Vec<usize>,
    /// The region of each factor.
    pub(crate) regions: Vec<Region>,
    planned: Option<TransformDomain<f64>>,
    given: Option<&'a dyn TubeTransform>,
}

impl<'a> Geometry<'a> {
    /// `layout` must be [valid](Layout::is_valid).
    pub(crate) fn new(
        layout: &Layout,
        shape: &[usize],
        given: Option<&'a dyn TubeTransform>,
    ) -> Result<Self> {
        let permuted_shape = permute_values(shape, &layout.order);
        let planned = match layout.tubes {
            Some(Tubes::Dft) => {
                Some(TransformDomain::new::<f64, _>("compression", &Dft, &permuted_shape)?)
            }
            Some(Tubes::Dct) => {
                Some(TransformDomain::new::<f64, _>("compression", &Dct, &permuted_shape)?)
            }
            _ => None,
        };
        let mut geometry = Self {
            shape: shape.to_vec(),
            order: layout.order.clone(),
            core_shape: permuted_shape.clone(),
            regions: Vec::new(),
            planned,
            given: given.filter(|_| layout.tubes == Some(Tubes::Given)),
        };
        let Some(transform) = geometry.transform() else {
            geometry.regions =
                (0..shape.len()).map(|axis| get_axis_region(&permuted_shape, axis)).collect();
            return Ok(geometry);
        };
        ensure!(
            transform.tube_size() == permuted_shape[2..].iter().product(),
            Error::invalid_data(
                "compressed",
                format_args!("its transform does not match shape {shape:?}")
            )
        );
        let [len, stride] = [permuted_shape[0], permuted_shape[1]];
        geometry.core_shape = vec![transform.plane_count(), len, stride];
        if len > 1 && len * stride >= MIN_FACTORED_SLICE_LEN {
            geometry.regions = geometry.slices().collect();
        }
        Ok(geometry)
    }

    /// The transform along the tubes, for a t-SVD.
    pub(crate) fn transform(&self) -> Option<&dyn TubeTransform> {
        self.planned.as_ref().map(|domain| domain as _).or(self.given)
    }

    /// Returns true for a t-SVD.
    pub(crate) fn has_slices(&self) -> bool {
        self.transform().is_some()
    }

    /// The slices of a t-SVD.
    pub(crate) fn slices(&self) -> impl Iterator<Item = Region> {
        let counts = self
            .transform()
            .map(|transform| [transform.real_slice_count(), transform.plane_count()]);
        let [real_count, plane_count] = counts.unwrap_or_default();
        (0..real_count).chain((real_count..plane_count).step_by(2)).map(move |plane| {
            let [len, stride] = [self.core_shape[1], self.core_shape[2]];
            let part_count = if plane < real_count { 1 } else { 2 };
            Region { offset: plane * len * stride, block_count: 1, part_count, len, stride }
        })
    }

    /// Applies steps 1 and 2 to the row-major `values`.
    pub(crate) fn arrange(&self, values: Vec<f64>) -> Result<Vec<f64>> {
        let values = into_permuted(values, &self.shape, &self.order)?;
        match self.transform() {
            Some(transform) => {
                transform.to_planes(values, [self.core_shape[1], self.core_shape[2]])
            }
            None => Ok(values),
        }
    }

    /// The inverse of [`arrange`](Self::arrange).
    pub(crate) fn restore(&self, mut core: Vec<f64>) -> Result<Vec<f64>> {
        if let Some(transform) = self.transform() {
            core = transform.to_tubes(core, [self.core_shape[1], self.core_shape[2]])?;
        }
        into_permuted(
            core,
            &permute_values(&self.shape, &self.order),
            &invert_permutation(&self.order),
        )
    }

    /// Applies steps 1 to 3 to the row-major `values`.
    pub(crate) fn apply_bases(&self, values: Vec<f64>, bases: &[Basis]) -> Result<Vec<f64>> {
        let mut core = self.arrange(values)?;
        for (axis, basis) in bases.iter().enumerate() {
            basis.apply(&mut core, &self.core_shape, axis, Direction::Forward)?;
        }
        Ok(core)
    }

    /// Returns `operation(index, values)` for the values of each region in `core`.
    pub(crate) fn map_regions<R: Send>(
        &self,
        mut core: &mut [f64],
        operation: &(dyn Fn(usize, &mut [f64]) -> R + Sync),
    ) -> Vec<R> {
        if !self.has_slices() {
            return (0..self.regions.len()).map(|index| operation(index, core)).collect();
        }
        let slices = Vec::from_iter(
            self.regions.iter().filter_map(|region| core.split_off_mut(..region.value_count())),
        );
        slices
            .into_par_iter()
            .enumerate()
            .erase_joins()
            .map(|(index, values)| operation(index, values))
            .collect()
    }
}

/// Returns the region for `axis` of a whole array of `shape`.
pub(crate) fn get_axis_region(shape: &[usize], axis: usize) -> Region {
    let [len, stride] = get_line_shape(shape, axis);
    Region { offset: 0, block_count: shape[..axis].iter().product(), part_count: 1, len, stride }
}
