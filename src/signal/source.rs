//! Sources of training signals.

use crate::tensor::{Storage, Tensor, TensorView};
use crate::{Result, Scalar};

/// A source of signals, in batches `[channels, signals, extent...]` whose extents may differ.
///
/// A tensor is a source, as is a slice, array or `Vec` of tensors. Implement this trait to generate
/// or read signals on demand.
///
/// ```
/// use tubal::prelude::*;
///
/// struct Noise;
/// impl Signals<f32, 3> for Noise {
///     fn count(&self) -> usize {
///         4
///     }
///     fn load(&self, index: usize) -> tubal::Result<Tensor<f32, 3>> {
///         Ok(Tensor::random([1, 1, 200], index as u64))
///     }
/// }
/// let fit = Tcsc::new([1, 2, 8]).iterations(3).fit(&Noise)?;
/// # Ok::<(), tubal::Error>(())
/// ```
pub trait Signals<T: Scalar, const N: usize>: Sync {
    /// Returns the number of batches.
    fn count(&self) -> usize;

    /// Loads the batch at `index`, which must be below [`count`](Self::count).
    ///
    /// # Errors
    /// Any error of the implementation, such as a failure to read a file. The implementations for
    /// tensors never return one.
    ///
    /// # Panics
    /// The implementations for slices, arrays and `Vec` panic if `index` is out of range.
    fn load(&self, index: usize) -> Result<Tensor<T, N>>;

    /// Returns a mask that is true at the missing values of the batch at `index`. Each axis has the
    /// batch's length or 1. The default is `None`.
    fn missing(&self, index: usize) -> Option<Tensor<bool, N>> {
        let _ = index;
        None
    }
}

/// A source whose values, NaN included, are ignored where a mask is true.
///
/// ```
/// # use tubal::prelude::*;
/// use tubal::signal::Masked;
///
/// let signals = Tensor::<f32, 3>::random([2, 1, 300], 0);
/// let missing = Tensor::from_fn([1, 1, 300], |[_, _, time]| time % 50 < 5);
/// let fit = Tcsc::new([2, 3, 8]).iterations(3).fit(&Masked { signals: &signals, missing: missing.view() })?;
/// # Ok::<(), tubal::Error>(())
/// ```
pub struct Masked<'a, Source: ?Sized, const N: usize> {
    /// The underlying source.
    pub signals: &'a Source,
    /// The mask, which applies to every batch.
    pub missing: TensorView<'a, bool, N>,
}

impl<T: Scalar, const N: usize, Source: Signals<T, N> + ?Sized> Signals<T, N>
    for Masked<'_, Source, N>
{
    fn count(&self) -> usize {
        self.signals.count()
    }

    fn load(&self, index: usize) -> Result<Tensor<T, N>> {
        self.signals.load(index)
    }

    fn missing(&self, _: usize) -> Option<Tensor<bool, N>> {
        Some(self.missing.to_tensor())
    }
}

impl<T: Scalar, const N: usize, S: Storage<T>> Signals<T, N> for Tensor<T, N, S> {
    fn count(&self) -> usize {
        1
    }

    fn load(&self, _: usize) -> Result<Tensor<T, N>> {
        Ok(self.to_tensor())
    }
}

macro_rules! impl_signals_for_list {
    ($list:ty $(, const $length:ident)?) => {
        impl<T: Scalar, const N: usize, S: Storage<T> $(, const $length: usize)?> Signals<T, N> for $list {
            fn count(&self) -> usize {
                self.len()
            }

            fn load(&self, index: usize) -> Result<Tensor<T, N>> {
                Ok(self[index].to_tensor())
            }
        }
    };
}
impl_signals_for_list!([Tensor<T, N, S>]);
impl_signals_for_list!(Vec<Tensor<T, N, S>>);
impl_signals_for_list!([Tensor<T, N, S>; LENGTH], const LENGTH);
