//! The DCT basis of small patches, as a matrix.

use crate::tensor::Tensor;
use crate::transform::{Dct, Transform};
use crate::{Real, Result};

/// Returns the [`Dct`] matrix for row-major patches of `size`, with one basis patch in each row.
pub(crate) fn make_cosine_basis<T: Real>(size: &[usize]) -> Result<Tensor<T, 2>> {
    let plan = Transform::<f64>::plan(&Dct, size)?;
    let length = size.iter().product();
    let identity = Tensor::identity([length; 2])?;
    let mut basis = Tensor::zeros([length; 2]);
    plan.inverse(
        identity.as_slice(),
        basis.as_mut_slice(),
        &mut vec![0.0; plan.scratch_len(length)],
    );
    Ok(basis.cast())
}
