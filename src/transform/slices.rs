//! Building, editing and measuring a spectrum without an inverse transform.

use std::ops::RangeBounds;
use std::sync::OnceLock;

use num_traits::Float;

use super::conjugates::enforce_conjugate_symmetry;
use super::{
    DynSpectrum, SliceSymmetry, Spectrum, Transform, classify_slice, inverse_transform_tubes,
};
use crate::linalg::ensure_same_tube_shape;
use crate::scalar::{compute_power_of_two_scale, from_complex_f64, precompiled, to_complex_f64};
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::simd::auto_vectorize;
use crate::tensor::{Tensor, TensorView, compute_max_abs_part, ensure_finite};
use crate::{Complex, Error, Real, Result, Scalar};

impl<T: Scalar, const N: usize, Tr: Transform<T>> Spectrum<T, N, Tr> {
    /// The spectrum of a tensor of zeros of `shape`.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if it does not fit in memory, or any error of [`Transform::plan`].
    pub fn zeros(shape: [usize; N], transform: Tr) -> Result<Self> {
        const { assert!(N >= 2, "a tube needs a row and a column") };
        let plan = transform.plan(&shape[2..])?;
        let slices = Tensor::try_zeros([shape[0], shape[1], plan.slices()])?;
        Ok(Self { core: DynSpectrum { shape: shape.to_vec(), slices, plan }, transform })
    }

    /// The spectrum, of a tensor of `shape`, whose [`slices`](Self::slices) are `slices`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let slices = Tensor::from_vec([1, 1, 2], vec![Complex::new(4.0, 0.0), Complex::new(2.0, 0.0)])?;
    /// let spectrum = Spectrum::<f64, 3>::from_slices([1, 1, 2], slices.clone(), Dft)?;
    /// assert_eq!(spectrum.to_tensor()?.as_slice(), [3.0, 1.0]);
    /// assert!(Spectrum::<f64, 3>::from_slices([1, 1, 2], slices * Complex::I, Dft).is_err());
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if `slices` is not `[rows, columns, slices]` for `shape`.
    /// - [`Error::NotFinite`] if it contains NaN or infinity.
    /// - [`Error::InvalidData`] if `T` is real, and the slices lack the conjugate symmetry of a real
    ///   tensor's to half of their digits.
    /// - Any error of [`Transform::plan`].
    pub fn from_slices(
        shape: [usize; N],
        slices: Tensor<Tr::Value, 3>,
        transform: Tr,
    ) -> Result<Self> {
        const { assert!(N >= 2, "a tube needs a row and a column") };
        let plan = transform.plan(&shape[2..])?;
        let core = DynSpectrum { shape: shape.to_vec(), slices, plan };
        Ok(Self { core: core.validate_slices()?, transform })
    }

    /// Applies a matrix function to each slice, in parallel. `function` receives the slice's index
    /// along the last axis of [`slices`](Self::slices), and all of its results must have one shape.
    ///
    /// For a real tensor, `function` sees one slice of each conjugate pair, and the other gets the
    /// conjugate result. It must map a real slice to a real matrix. If the tubes are empty, `function`
    /// is not called, and the result has the shape of `self`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 4>::random([3, 2, 4, 6], 0);
    /// let gram = a.spectrum()?.map_slices(|_, slice| slice.batched_adjoint().batched_product(&slice))?;
    /// assert!((gram.to_tensor()? - a.t_transpose().t_product(&a)?).norm() < 1e-10);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first error of `function` in slice order, [`Error::ShapeMismatch`] if its results differ
    /// in shape, and the errors of [`from_slices`](Self::from_slices) for their values.
    pub fn map_slices(
        &self,
        function: impl Fn(usize, TensorView<Tr::Value, 2>) -> Result<Tensor<Tr::Value, 2>> + Sync,
    ) -> Result<Self> {
        Ok(self.with_core(self.core.map_slices(&function)?))
    }

    /// Copies the rows (`axis` 0) or columns (`axis` 1) in `range`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis` is a tube axis, or `range` is reversed or out of bounds.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        ensure_matrix_axis(axis)?;
        Ok(self.with_core(self.core.with_slices(self.slices().slice(axis, range)?.to_tensor())))
    }

    /// Joins the rows (`axis` 0) or columns (`axis` 1) of `parts`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([3, 4, 5], 0).spectrum()?;
    /// let joined = Spectrum::concatenate(1, &[a.slice(1, ..1)?, a.slice(1, 1..)?])?;
    /// assert_eq!((joined - a).norm(), 0.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis` is a tube axis, [`Error::InvalidTransform`] if the
    /// transforms differ, and the errors of [`Tensor::concatenate`].
    pub fn concatenate(axis: usize, parts: &[Self]) -> Result<Self> {
        ensure_matrix_axis(axis)?;
        for part in parts {
            ensure_same_tube_shape(&parts[0].core.shape, &part.core.shape)?;
            parts[0].ensure_same_transform(part, "a concatenation")?;
        }
        let views = Vec::from_iter(parts.iter().map(|part| part.slices().view()));
        let slices = Tensor::concatenate(axis, &views)?;
        Ok(parts[0].with_core(parts[0].core.with_slices(slices)))
    }

    /// The Frobenius norm of the untransformed tensor. Under an orthogonal transform it needs no
    /// inverse transform.
    pub fn norm(&self) -> T::Real {
        let (sum, [scale, _]) = self.core.compute_scaled_inner(&self.core);
        Scalar::from_double(sum.re.sqrt() / scale)
    }

    /// The [inner product](Tensor::inner) of the untransformed tensors.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if the shapes differ, or [`Error::InvalidTransform`] if the
    /// transforms do.
    pub fn inner(&self, other: &Self) -> Result<T> {
        let [shape, other_shape] = [self, other].map(|spectrum| spectrum.core.shape());
        ensure!(
            shape == other_shape,
            Error::shape_mismatch(
                ("self", shape),
                ("other", other_shape),
                "the shapes must be equal"
            )
        );
        self.ensure_same_transform(other, "an inner product")?;
        let (sum, scales) = self.core.compute_scaled_inner(&other.core);
        Ok(from_complex_f64(sum / scales[0] / scales[1]))
    }
}

type MatrixFunction<'a, V> = &'a (dyn Fn(usize, TensorView<V, 2>) -> Result<Tensor<V, 2>> + Sync);

impl<T: Scalar, V: Scalar<Real = T::Real>> DynSpectrum<T, V> {
    /// Checks the shape, values and symmetry of `self.slices`, and makes the symmetry exact.
    fn validate_slices(mut self) -> Result<Self> {
        let expected @ [.., slice_count] = [self.shape[0], self.shape[1], self.plan.slices()];
        let shape = &self.shape;
        ensure!(
            self.slices.shape() == expected,
            Error::invalid_shape(
                "slices",
                &self.slices.shape(),
                format_args!("a tensor of shape {shape:?} has slices of shape {expected:?}")
            )
        );
        let values = self.slices.as_slice();
        ensure_finite("`slices`", &expected, values)?;
        let tolerance = compute_symmetry_tolerance(values);
        for index in (0..slice_count).filter(|_| !T::IS_COMPLEX && V::IS_COMPLEX) {
            let conjugate_index = match classify_slice(&*self.plan, index) {
                SliceSymmetry::Real => index,
                SliceSymmetry::Mirror { source_index } => source_index,
                SliceSymmetry::Complex { .. } => continue,
            };
            let pairs = values.chunks(slice_count).map(|tube| [tube[index], tube[conjugate_index]]);
            ensure_conjugates(
                "slices",
                [index, conjugate_index],
                compute_asymmetry(pairs),
                tolerance,
            )?;
        }
        enforce_conjugate_symmetry(&*self.plan, self.slices.as_mut_slice());
        Ok(self)
    }

    fn map_slices(&self, function: MatrixFunction<V>) -> Result<Self> {
        let [rows, columns, slice_count] = self.slices.shape();
        if slice_count == 0 {
            return Ok(self.clone());
        }
        // The first result determines the shape of all.
        let first_result = function(0, self.slices.at(2, 0)?.to_tensor().squeeze(2)?.view())?;
        let result_shape = first_result.shape();
        let asymmetries = Vec::from_iter((0..slice_count).map(|_| OnceLock::new()));
        let mut results = self.map_distinct_slices(&[result_shape], &|index, slice, target| {
            let slice = TensorView::from_row_major([rows, columns], slice);
            let result = (index > 0).then(|| function(index, slice)).transpose()?;
            let result = result.as_ref().unwrap_or(&first_result);
            ensure!(
                result.shape() == result_shape,
                Error::shape_mismatch(
                    ("function", &result_shape),
                    ("function", &result.shape()),
                    format_args!("`function` must return equal shapes for slices 0 and {index}")
                )
            );
            target.copy_from_slice(result.as_slice());
            if !compute_max_abs_part(target).is_finite() {
                ensure_finite(&format!("the result for slice {index}"), &result_shape, target)?;
            }
            if !T::IS_COMPLEX && classify_slice(&*self.plan, index) == SliceSymmetry::Real {
                _ = asymmetries[index]
                    .set(compute_asymmetry(target.iter().map(|&value| [value; 2])));
            }
            Ok(())
        })?;
        let result = results.remove(0);
        let tolerance = compute_symmetry_tolerance(result.slices.as_slice());
        for (index, asymmetry) in asymmetries.into_iter().enumerate() {
            ensure_conjugates(
                "function",
                [index; 2],
                asymmetry.into_inner().unwrap_or(0.0),
                tolerance,
            )?;
        }
        Ok(result)
    }

    /// The inner product of the untransformed tensors after each is multiplied by a power of two
    /// that keeps it in range, and those two factors. The shapes must be equal.
    fn compute_scaled_inner(&self, other: &Self) -> (Complex<f64>, [f64; 2]) {
        let slices = [self, other].map(|spectrum| spectrum.slices.as_slice());
        if slices[0].is_empty() {
            return (Complex::ZERO, [1.0; 2]);
        }
        let tube_len: usize = self.shape[2..].iter().product();
        let Some(gain) = self.plan.gain() else {
            let [left, right] = slices.map(|slices| {
                let mut values = memory::filled(T::zero(), self.shape.iter().product());
                inverse_transform_tubes(&*self.plan, slices, &mut values);
                values
            });
            return sum_weighted_products([&left, &right], &vec![1.0; tube_len]);
        };
        // Parseval's identity, in which a stored slice also counts for its omitted conjugate.
        let mut weights = vec![0.0; self.plan.slices()];
        (0..tube_len).for_each(|frequency| weights[self.plan.slice_of(frequency)] += 1.0 / gain);
        sum_weighted_products(slices, &weights)
    }
}

/// `Σ weights[k] conj(left[i, k]) right[i, k]`, after each operand is multiplied by a power of two
/// that keeps the sum in range, and those two factors.
fn sum_weighted_products<V: Scalar>(
    operands: [&[V]; 2],
    weights: &[f64],
) -> (Complex<f64>, [f64; 2]) {
    fn sum_tubes<V: Scalar>(operands: [&[V]; 2], weights: &[f64]) -> (Complex<f64>, [f64; 2]) {
        let scales =
            operands.map(|values| compute_power_of_two_scale::<f64>(compute_max_abs_part(values)));
        let mut sums = vec![Complex::ZERO; weights.len()];
        let [left, right] = operands.map(|values| values.chunks_exact(weights.len()));
        auto_vectorize(
            #[inline(always)]
            || {
                for (left, right) in left.zip(right) {
                    for (sum, (&a, &b)) in sums.iter_mut().zip(left.iter().zip(right)) {
                        *sum += (to_complex_f64(a) * scales[0]).conj()
                            * (to_complex_f64(b) * scales[1]);
                    }
                }
            },
        );
        (sums.iter().zip(weights).map(|(sum, weight)| sum * weight).sum(), scales)
    }
    precompiled!(V: Scalar, sum_tubes(operands: [&[V]; 2], weights: &[f64]) -> (Complex<f64>, [f64; 2]))
}

fn ensure_matrix_axis(axis: usize) -> Result<()> {
    let requirement = "must be 0 or 1, because the tube axes of a spectrum are transformed";
    ensure!(axis < 2, Error::invalid_parameter("axis", axis, requirement));
    Ok(())
}

/// Half of the digits of the largest of `values`.
fn compute_symmetry_tolerance<V: Scalar>(values: &[V]) -> f64 {
    compute_max_abs_part(values) * V::Real::epsilon().to_double().sqrt()
}

/// The largest distance between the first value of a pair and the conjugate of the second.
fn compute_asymmetry<V: Scalar>(pairs: impl Iterator<Item = [V; 2]>) -> f64 {
    pairs.map(|[a, b]| (to_complex_f64(a) - to_complex_f64(b).conj()).l1_norm()).fold(0.0, f64::max)
}

fn ensure_conjugates(
    name: &'static str,
    [index, conjugate_index]: [usize; 2],
    asymmetry: f64,
    tolerance: f64,
) -> Result<()> {
    ensure!(asymmetry <= tolerance, {
        let requirement = match index == conjugate_index {
            true => "real".into(),
            false => format!("the conjugate of slice {conjugate_index}"),
        };
        let reason = format!(
            "slice {index} of a real tensor must be {requirement}, but deviates by {asymmetry:.3e}: \
             use a complex tensor"
        );
        Error::invalid_data(name, reason)
    });
    Ok(())
}
