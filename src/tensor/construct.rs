//! Tensor constructors: from values, from a function of the index, and from other tensors.

use bytemuck::Zeroable;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::segments::collect_segments;
use super::{Element, Storage, Tensor, TensorView, indices};
use crate::scalar::as_real_parts_mut;
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result, Scalar};

impl<T: Element, const N: usize> Tensor<T, N> {
    /// A tensor of `values` in row-major order.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(a[[1, 0]], 3.0);
    /// assert!(Tensor::from_vec([2, 2], vec![1.0]).is_err());
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if `values.len()` is not the product of `shape`.
    /// - [`Error::TooLarge`] if `shape` overflows the address space.
    pub fn from_vec(shape: [usize; N], values: Vec<T>) -> Result<Self> {
        ensure_len_matches(&shape, &values)?;
        Ok(Self::from_row_major(shape, values))
    }

    /// A tensor whose element at each index is `element(index)`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let hilbert = Tensor::from_fn([3, 3], |[i, j]| 1.0 / (i + j + 1) as f64);
    /// assert_eq!(hilbert[[1, 2]], 0.25);
    /// ```
    ///
    /// # Panics
    /// If `shape` overflows the address space. [`try_zeros`](Self::try_zeros) returns an error
    /// instead.
    #[doc(alias = "fromfunction")]
    pub fn from_fn(shape: [usize; N], element: impl FnMut([usize; N]) -> T) -> Self {
        let element_count =
            memory::count_elements::<T>(&shape).unwrap_or_else(|error| panic!("{error}"));
        let mut values = memory::with_capacity(element_count);
        values.extend(indices(shape).map(element));
        Self::from_row_major(shape, values)
    }

    /// Joins `parts` along `axis`. All other axes must have equal lengths.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let (a, b) = (Tensor::<f64, 3>::zeros([2, 1, 4]), Tensor::zeros([2, 3, 4]));
    /// assert_eq!(Tensor::concatenate(1, &[a, b])?.shape(), [2, 4, 4]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if `parts` is empty.
    /// - [`Error::InvalidParameter`] if `axis >= N`.
    /// - [`Error::ShapeMismatch`] if the parts differ along another axis.
    /// - [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias = "cat", alias = "hstack", alias = "vstack")]
    pub fn concatenate(axis: usize, parts: &[Tensor<T, N, impl Storage<T>>]) -> Result<Self> {
        ensure!(
            !parts.is_empty(),
            Error::invalid_shape("parts", &[0], "must contain at least one tensor")
        );
        parts[0].ensure_axis(axis)?;
        let mut shape = parts[0].shape;
        shape[axis] = 0;
        for part in parts {
            let is_compatible = (0..N).all(|other_axis| {
                other_axis == axis || part.shape[other_axis] == shape[other_axis]
            });
            ensure!(
                is_compatible,
                Error::shape_mismatch(
                    ("parts", &part.shape),
                    ("parts[0]", &parts[0].shape),
                    format_args!("all parts must have equal lengths except along axis {axis}")
                )
            );
            shape[axis] = shape[axis].saturating_add(part.shape[axis]);
        }
        let element_count = memory::ensure_array_fits::<T>(&shape)?;
        let parts =
            Vec::from_iter(parts.iter().filter(|part| !part.is_empty()).map(Tensor::to_segments));
        // The result has one group for each index of the axes before `axis`. Within a group, part
        // `i` occupies `boundaries[i]..boundaries[i + 1]`.
        let group_count = shape[..axis].iter().product::<usize>().max(1);
        let mut boundaries = vec![0];
        parts.iter().for_each(|part| {
            boundaries.push(boundaries[boundaries.len() - 1] + part.len() / group_count)
        });
        let values = collect_segments(element_count, |offset| {
            let group = offset / boundaries[parts.len()];
            let group_offset = offset % boundaries[parts.len()];
            let part = boundaries.partition_point(|&boundary| boundary <= group_offset) - 1;
            let start = boundaries[part];
            let end = boundaries[part + 1];
            let segment = parts[part].slice_from(group * (end - start) + group_offset - start);
            segment[..segment.len().min(end - group_offset)].iter().copied()
        });
        Ok(Self::from_row_major(shape, values))
    }
}

impl<T: Element + Zeroable, const N: usize> Tensor<T, N> {
    /// A tensor of zeros.
    ///
    /// # Panics
    /// If the tensor does not fit in memory. [`try_zeros`](Self::try_zeros) returns an error
    /// instead.
    pub fn zeros(shape: [usize; N]) -> Self {
        Self::try_zeros(shape).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A tensor of zeros, allocated fallibly.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// assert!(Tensor::<f64, 3>::try_zeros([1_000_000; 3]).is_err());
    /// ```
    ///
    /// # Errors
    /// [`Error::TooLarge`], with the required size, if the tensor does not fit in memory.
    pub fn try_zeros(shape: [usize; N]) -> Result<Self> {
        Ok(Self::from_row_major(shape, memory::zeroed(&shape)?))
    }
}

impl<T: Scalar, const N: usize> Tensor<T, N> {
    /// Independent standard normal values, in both the real and the imaginary part if `T` is
    /// complex. The same `seed` gives the same values.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// assert_eq!(Tensor::<f32, 2>::random([3, 4], 7), Tensor::random([3, 4], 7));
    /// ```
    ///
    /// # Panics
    /// If the tensor does not fit in memory.
    #[doc(alias = "randn", alias = "standard_normal")]
    pub fn random(shape: [usize; N], seed: u64) -> Self {
        let mut tensor = Self::zeros(shape);
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        as_real_parts_mut(&mut tensor.values)
            .fill_with(|| Scalar::from_double(generator.sample(rand_distr::StandardNormal)));
        tensor
    }
}

impl<'a, T: Element, const N: usize> TensorView<'a, T, N> {
    /// A view of `values` in row-major order.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// assert_eq!(TensorView::from_slice([2, 2], &[1.0, 2.0, 3.0, 4.0])?[[1, 0]], 3.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidShape`] if `values.len()` is not the product of `shape`.
    /// - [`Error::TooLarge`] if `shape` overflows the address space.
    pub fn from_slice(shape: [usize; N], values: &'a [T]) -> Result<Self> {
        ensure_len_matches(&shape, values)?;
        Ok(Self::from_row_major(shape, values))
    }
}

fn ensure_len_matches<T>(shape: &[usize], values: &[T]) -> Result<()> {
    let expected = memory::count_elements::<T>(shape)?;
    let actual = values.len();
    ensure!(
        expected == actual,
        Error::invalid_shape(
            "values",
            &[actual],
            format_args!("must have {expected} elements for shape {shape:?}")
        )
    );
    Ok(())
}
