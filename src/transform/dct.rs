//! The discrete cosine transform over all tube axes.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::fast_dct::{FastDct, compute_dct_weight};
use super::separable::{AxisTransform, SeparablePlan};
use super::{Orthogonal, Transform, TubePlan};
use crate::scalar::precompiled;
use crate::support::memory;
use crate::tensor::Tensor;
use crate::{Complex, Result, Scalar};

/// The maximum axis length that is transformed by a matrix product. Longer axes use an FFT.
const MAX_DENSE_LENGTH: usize = 128;

/// The orthonormal DCT-II along each tube axis, as SciPy's `dctn` with `norm="ortho"`. Real tensors
/// have real slices, in the row-major order of their frequencies.
///
/// ```
/// # use tubal::prelude::*;
/// let spectrum = Spectrum::new(&Tensor::from_vec([1, 1, 4], vec![1.0; 4])?, Dct)?;
/// assert_eq!(spectrum.slices()[[0, 0, 0]], 2.0);
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "dctn", alias = "dct2")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dct;

impl Orthogonal for Dct {}

impl<T: Scalar> Transform<T> for Dct {
    type Value = T;

    fn plan(&self, tubes: &[usize]) -> Result<Arc<dyn TubePlan<T, T>>> {
        precompiled!(T: Scalar, build_plan(tubes: &[usize]) -> Result<Arc<dyn TubePlan<T, T>>>)
    }
}

fn build_plan<T: Scalar>(tubes: &[usize]) -> Result<Arc<dyn TubePlan<T, T>>> {
    // An empty tensor can have axes so long that planning them would abort on allocation failure.
    let tubes = if memory::zeroed::<Complex<T::Real>>(tubes)?.is_empty() { &[0] } else { tubes };
    memory::ensure_address_space(tubes, super::fft::estimate_fft_bytes::<T::Real>(tubes))?;
    let plan_axis = |&length: &usize| {
        if length > MAX_DENSE_LENGTH {
            return AxisTransform::FastDct(FastDct::new(length));
        }
        let cosines = Vec::from_iter(
            (0..4 * length).map(|step| (FRAC_PI_2 * step as f64 / length as f64).cos()),
        );
        let weights = [0, 1].map(|frequency| compute_dct_weight(frequency, length));
        let matrix = Tensor::from_fn([length; 2], |[frequency, sample]| {
            T::from_double(
                weights[frequency.min(1)] * cosines[frequency * (2 * sample + 1) % (4 * length)],
            )
        });
        let inverse = matrix.batched_adjoint();
        AxisTransform::Dense { forward: matrix, inverse }
    };
    Ok(Arc::new(SeparablePlan {
        tube_shape: tubes.to_vec(),
        axes: tubes.iter().map(plan_axis).collect(),
        gain: Some(1.0),
    }))
}
