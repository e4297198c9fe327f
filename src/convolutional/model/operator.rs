//! A convolutional model as a linear operator.

use super::TcscModel;
use crate::solver::ProductOperator;
use crate::{Result, Scalar};

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// The operator that maps dense codes to signals of `signal_shape`, which is
    /// `[channels, signals, extent...]`. It is [`decode`](Self::decode) with a circular boundary,
    /// before preprocessing is inverted.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::<f64, 3>::random([2, 5, 4], 0))?;
    /// let signals = Tensor::random([2, 1, 30], 1);
    /// let codes = Lsqr::new().solve(&model.to_operator(signals.shape())?, &signals)?.x;
    /// assert_eq!(codes.shape(), [5, 1, 30]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`ProductOperator::convolution`].
    pub fn to_operator(&self, signal_shape: [usize; N]) -> Result<ProductOperator<T>> {
        ProductOperator::convolution(self.filters(), signal_shape)
    }
}
