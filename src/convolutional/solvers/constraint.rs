//! Constraints on learned filters, in addition to a norm of at most 1.

use super::complex::{count_parts, embed_filters, extract_filters};
use crate::convolutional::low_rank::{
    Component, POWER_ITERATION_LIMIT, extract_filter, insert_filter,
};
use crate::scalar::compute_power_of_two_scale;
use crate::tensor::compute_max_abs_part;
use crate::{Complex, Real};

/// A cone of filters, which is convex unless `rank1` is set. Projecting onto it and then onto the unit ball projects onto their
/// intersection.
pub(crate) struct Constraint {
    /// `[channels, filters, support...]`.
    pub(crate) shape: Vec<usize>,
    /// True where a value may be non-zero. `None` if all may be.
    pub(crate) allowed: Option<Vec<bool>>,
    pub(crate) zero_mean: bool,
    pub(crate) non_negative: bool,
    /// Each filter is a channel pattern times a waveform.
    pub(crate) rank1: bool,
    /// The filters are the [real form](super::complex) of complex ones.
    pub(crate) is_complex: bool,
}

impl Constraint {
    pub(crate) fn is_unconstrained(&self) -> bool {
        self.allowed.is_none()
            && !self.zero_mean
            && !self.non_negative
            && !self.rank1
            && !self.is_complex
    }

    /// Projects row-major `filters` onto the cone.
    pub(crate) fn project<T: Real>(&self, filters: &mut [T]) {
        if self.is_complex {
            let shape = &[&[self.shape[0] / 2, self.shape[1] / 2], &self.shape[2..]].concat();
            let nearest = extract_filters::<Complex<T>>(shape, filters.to_vec());
            filters.copy_from_slice(&embed_filters(shape, &nearest));
        }
        self.project_convex(filters);
        if self.rank1 {
            // The leading component keeps zero rows and columns, zero means and non-negativity.
            for index in 0..self.shape[1] {
                let mut filter = extract_filter(&self.shape, filters, index);
                let scale =
                    T::from_double(compute_power_of_two_scale::<T>(compute_max_abs_part(&filter)));
                filter.iter_mut().for_each(|value| *value *= scale);
                let component = Component::find_leading(
                    &filter,
                    filter.len() / self.shape[0],
                    POWER_ITERATION_LIMIT,
                );
                filter.fill(T::zero());
                component.add_to(&mut filter, scale.recip());
                insert_filter(&self.shape, filters, index, &filter);
            }
        }
    }

    fn project_convex<T: Real>(&self, filters: &mut [T]) {
        let is_allowed =
            |offset: usize| self.allowed.as_ref().is_none_or(|allowed| allowed[offset]);
        // A mean is over one channel of one filter, or over its channels if it has no extent.
        let support_len: usize = self.shape[2..].iter().product();
        let part_count = count_parts(self.is_complex);
        let row_len = self.shape[1] * part_count;
        let (set_count, set_len, set_stride, element_stride) = match support_len {
            1 => (row_len, self.shape[0] / part_count, 1, row_len),
            _ => (self.shape[0] * self.shape[1], support_len, support_len, 1),
        };
        for set in 0..set_count {
            let offsets = (0..set_len).map(|element| set * set_stride + element * element_stride);
            let allowed_offsets = offsets.clone().filter(|&offset| is_allowed(offset));
            let mut mean = T::zero();
            if self.zero_mean {
                let sum: f64 =
                    allowed_offsets.clone().map(|offset| filters[offset].to_double()).sum();
                mean = T::from_double(sum / allowed_offsets.count().max(1) as f64);
            }
            for offset in offsets {
                let value = filters[offset] - mean;
                let is_kept = is_allowed(offset) && !(self.non_negative && value < T::zero());
                filters[offset] = if is_kept { value } else { T::zero() };
            }
        }
    }
}
