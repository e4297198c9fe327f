//! Slice-wise factorization of a spectrum, with the conjugate symmetry that makes the factors of a
//! real tensor real.

use super::DynSpectrum;
use super::conjugates::enforce_conjugate_symmetry;
use crate::linalg::{Factorization, NoiseFloor, SliceLocation, ensure_hermitian, ensure_square};
use crate::support::memory;
use crate::tensor::DynTensor;
use crate::{Error, Real, Result, Scalar};

impl<T: Scalar, V: Scalar<Real = T::Real>> DynSpectrum<T, V> {
    /// Factorizes each slice, and returns each factor as a spectrum.
    pub(crate) fn factorize<const COUNT: usize>(
        &self,
        kind: Factorization,
    ) -> Result<[Self; COUNT]> {
        let factors = self.slices.factorize(kind, &self.make_slice_locator())?;
        Ok(factors.map(|mut slices| {
            enforce_conjugate_symmetry(&*self.plan, slices.as_mut_slice());
            self.with_slices(slices)
        }))
    }

    /// Returns a function that locates a slice for errors, by the first frequency that maps to it.
    pub(super) fn make_slice_locator(&self) -> impl Fn(usize) -> SliceLocation + Sync {
        let shape = &self.shape;
        let plan = &self.plan;
        move |slice| {
            let mut frequencies = 0..shape[2..].iter().product();
            let first_frequency = frequencies.find(|&frequency| plan.slice_of(frequency) == slice);
            SliceLocation::new("the transformed tensor", shape, first_frequency.unwrap_or(slice))
        }
    }

    /// The real parts of the slices of all frequencies, including the omitted conjugates.
    pub(crate) fn expand_real_parts(&self) -> Result<DynTensor<T::Real>> {
        let mut parts = memory::zeroed(&self.shape)?;
        if !parts.is_empty() {
            let slices = Vec::from_iter(
                (0..self.shape[2..].iter().product()).map(|index| self.plan.slice_of(index)),
            );
            let tubes = self.slices.as_slice().chunks(self.plan.slices());
            for (parts, tube) in parts.chunks_mut(slices.len()).zip(tubes) {
                parts
                    .iter_mut()
                    .zip(&slices)
                    .for_each(|(part, &slice)| *part = tube[slice].to_complex().re);
            }
        }
        Ok(DynTensor { shape: self.shape.clone(), values: parts })
    }

    /// Applies `function` to each value of a real-valued spectrum, such as a column of singular
    /// values.
    pub(crate) fn map_real(&self, function: &dyn Fn(f64) -> f64) -> Self {
        let mut mapped = self.clone();
        for value in mapped.slices.as_mut_slice() {
            *value = Scalar::from_double(function(value.to_complex().re.to_double()));
        }
        mapped
    }

    /// Multiplies column `j` by the real value in row `j` of `weights`, and drops the columns that
    /// have no weight.
    pub(crate) fn scale_columns(&self, weights: &Self) -> Result<Self> {
        let mut slices = self.slices.slice(1, ..weights.shape[0])?.to_tensor();
        for row in slices.as_mut_slice().chunks_mut(weights.slices.len().max(1)) {
            for (value, weight) in row.iter_mut().zip(weights.slices.as_slice()) {
                *value = value.scaled(weight.to_complex().re);
            }
        }
        Ok(self.with_slices(slices))
    }

    /// Returns the ℓ of `MᴴM = ℓI`, or an error that names `operation` if the transform is not
    /// orthogonal.
    pub(crate) fn require_gain(&self, operation: &'static str) -> Result<f64> {
        self.plan.gain().ok_or_else(|| Error::non_orthogonal_transform(operation, &self.shape[2..]))
    }

    /// Returns an error unless the slices are square and Hermitian, as `operation` requires.
    pub(crate) fn ensure_symmetric(&self, operation: &str, floor: NoiseFloor) -> Result<()> {
        ensure_square("tensor", &self.shape, operation)?;
        ensure_hermitian(
            self.slices.as_slice(),
            self.shape[0],
            floor,
            "the tensor must be t-symmetric",
            &self.make_slice_locator(),
        )
    }
}
