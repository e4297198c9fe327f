//! The channel patterns and waveforms of rank-1 filters, and the filters that are unused.

use super::{ModelParts, TcscModel};
use crate::convolutional::array::CowArray;
use crate::convolutional::low_rank::{Component, POWER_ITERATION_LIMIT, extract_filter};
use crate::scalar::compute_power_of_two_scale;
use crate::tensor::{Tensor, compute_max_abs_part};
use crate::{Real, Scalar};

impl<T: Real, const N: usize> TcscModel<T, N> {
    /// Returns the channel patterns `[channels, filters]` and the waveforms `[1, filters,
    /// support...]` whose outer products are the nearest rank-1 filters. They are exact for a model
    /// that was learned with [`rank1`](crate::convolutional::Tcsc::rank1).
    ///
    /// A pattern has norm 1, and its largest value is positive. Both factors of an unused filter
    /// are zero.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::from_vec([2, 1, 2], vec![3.0f64, 6.0, 4.0, 8.0])?)?;
    /// let (patterns, waveforms) = model.factorize_filters();
    /// assert!((patterns[[1, 0]] - 0.8).abs() < 1e-12 && (waveforms[[0, 0, 1]] - 10.0).abs() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "uv", alias = "topography")]
    pub fn factorize_filters(&self) -> (Tensor<T, 2>, Tensor<T, N>) {
        let [patterns, waveforms] = self.as_parts().factorize_filters();
        (patterns.into_tensor(), waveforms.into_tensor())
    }
}

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// Returns the indices of the filters that are zero. Learning from a recording leaves those
    /// that it has no waveform for, and all of them if it finds only noise.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let noise = Tensor::<f32, 3>::random([2, 1, 3000], 0);
    /// assert_eq!(Tcsc::new([2, 2, 20]).fit(&noise)?.model.find_unused_filters(), [0, 1]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn find_unused_filters(&self) -> Vec<usize> {
        self.as_parts().find_unused_filters()
    }
}

impl<T: Real> ModelParts<'_, T> {
    /// See [`TcscModel::factorize_filters`].
    pub(crate) fn factorize_filters(&self) -> [CowArray<'static, T>; 2] {
        let (shape, filters) = self.filters.as_parts();
        let scale = compute_power_of_two_scale::<f64>(compute_max_abs_part(filters));
        let mut patterns = vec![T::zero(); shape[0] * shape[1]];
        let mut waveforms = Vec::new();
        for index in 0..shape[1] {
            let filter = extract_filter(shape, filters, index);
            let filter = Vec::from_iter(filter.iter().map(|value| value.to_double() * scale));
            let Component { left, right } = Component::find_leading(
                &filter,
                filter.len() / shape[0],
                4 * POWER_ITERATION_LIMIT,
            );
            let sign = left
                .iter()
                .max_by(|a, b| a.abs().total_cmp(&b.abs()))
                .map_or(1.0, |peak| peak.signum());
            for (target, value) in patterns[index..].iter_mut().step_by(shape[1]).zip(left) {
                *target = T::from_double(sign * value);
            }
            waveforms.extend(right.iter().map(|value| T::from_double(sign * value / scale)));
        }
        [
            CowArray::new(&shape[..2], patterns),
            CowArray::new(&[&[1], &shape[1..]].concat(), waveforms),
        ]
    }
}

impl<T: Scalar> ModelParts<'_, T> {
    /// See [`TcscModel::find_unused_filters`].
    pub(crate) fn find_unused_filters(&self) -> Vec<usize> {
        let (shape, filters) = self.filters.as_parts();
        let is_unused = |&index: &usize| {
            let rows = filters.chunks(shape[2..].iter().product()).skip(index).step_by(shape[1]);
            rows.flatten().all(T::is_zero)
        };
        (0..shape[1]).filter(is_unused).collect()
    }
}
