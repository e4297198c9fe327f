//! Element-wise approximate comparison, for the macros of the `approx` crate.

use approx::{AbsDiffEq, RelativeEq};

use crate::tensor::{Element, Storage, Tensor};

/// Tensors of different shapes are not equal.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::random([3, 3, 4], 0);
/// tubal::approx::assert_abs_diff_eq!(a.t_svd()?.product(), a, epsilon = 1e-12);
/// # Ok::<(), tubal::Error>(())
/// ```
impl<T, const N: usize, S: Storage<T>, R: Storage<T>> AbsDiffEq<Tensor<T, N, R>> for Tensor<T, N, S>
where
    T: Element + AbsDiffEq<Epsilon: Clone>,
{
    type Epsilon = T::Epsilon;

    fn default_epsilon() -> T::Epsilon {
        T::default_epsilon()
    }

    fn abs_diff_eq(&self, other: &Tensor<T, N, R>, epsilon: T::Epsilon) -> bool {
        self.shape == other.shape
            && self.iter().zip(other.iter()).all(|(a, b)| a.abs_diff_eq(&b, epsilon.clone()))
    }
}

impl<T, const N: usize, S: Storage<T>, R: Storage<T>> RelativeEq<Tensor<T, N, R>>
    for Tensor<T, N, S>
where
    T: Element + RelativeEq<Epsilon: Clone>,
{
    fn default_relative_epsilon() -> T::Epsilon {
        T::default_relative_epsilon()
    }

    fn default_max_relative() -> T::Epsilon {
        T::default_max_relative()
    }

    fn relative_eq(
        &self,
        other: &Tensor<T, N, R>,
        epsilon: T::Epsilon,
        max_relative: T::Epsilon,
    ) -> bool {
        let is_close = |(a, b): (T, T)| a.relative_eq(&b, epsilon.clone(), max_relative.clone());
        self.shape == other.shape && self.iter().zip(other.iter()).all(is_close)
    }
}
