//! The largest singular values of all slices together, and their right singular vectors.
//!
//! A few components come from the Gram matrices of the slices' shorter side. The Frobenius norm of
//! each bounds its eigenvalues, so most slices of real data need no decomposition. If the smallest
//! selected value is too small for a Gram matrix, every slice gets a full SVD instead.

use num_traits::Float;

use super::TensorPca;
use crate::linalg::{
    Factorization, Matrix, MatrixMut, SliceLocation, compute_leading_vectors, multiply_in_parallel,
};
use crate::support::parallel::for_each_parallel;
use crate::tensor::{Tensor, TensorView, compute_sum_of_squares};
use crate::{Real, Result, Scalar};

/// A Gram matrix serves components down to this power of the machine epsilon times the largest
/// energy, which leaves them two thirds of their digits.
const MIN_ENERGY_EXPONENT: f64 = 1.0 / 3.0;

/// A computed eigenvalue can exceed the computed norm of its matrix by rounding errors.
const BOUND_MARGIN: f64 = 1.001;

/// Transformed samples, in the layout in which each slice is a matrix with contiguous rows.
pub(super) struct Slices<T> {
    /// `[samples, slices, features]`.
    pub(super) shape: [usize; 3],
    pub(super) values: Vec<T>,
}

impl<T> Slices<T> {
    /// The slice at `index`, `[samples, features]`.
    pub(super) fn view_slice(&self, index: usize) -> Matrix<'_, T> {
        let [sample_count, slice_count, feature_count] = self.shape;
        let values = &self.values[index * feature_count..];
        Matrix::from_strided(values, [sample_count, feature_count], slice_count * feature_count)
    }

    /// The largest possible rank of a slice of centred samples.
    fn get_max_rank(&self) -> usize {
        (self.shape[0] - 1).min(self.shape[2])
    }
}

/// A singular triplet of one slice.
pub(super) struct Component<T> {
    /// The squared singular value.
    pub(super) energy: f64,
    pub(super) slice_index: usize,
    /// The triplet's index within its slice.
    index: usize,
    /// The right singular vector. It is empty until the component is selected.
    pub(super) loading: Vec<T>,
}

/// Returns the components that `options` selects, by decreasing energy, and the total energy.
pub(super) fn select_components<T: Scalar>(
    slices: &Slices<T>,
    options: &TensorPca,
) -> Result<(Vec<Component<T>>, f64)> {
    let total_energy = compute_sum_of_squares(&slices.values);
    let selection = Selection {
        max_count: options.components.unwrap_or(usize::MAX),
        target_energy: options
            .variance
            .filter(|&variance| variance < 1.0)
            .map(|variance| variance * total_energy),
    };
    let is_truncated = selection.target_energy.is_some()
        || selection.max_count < slices.get_max_rank() * slices.shape[1];
    let components = match is_truncated.then(|| select_by_gram(slices, selection)).flatten() {
        Some(components) => components,
        None => select_by_svd(slices, selection)?,
    };
    Ok((components, total_energy))
}

#[derive(Clone, Copy)]
struct Selection {
    max_count: usize,
    /// The selection ends when it holds more than this.
    target_energy: Option<f64>,
}

impl Selection {
    /// Sorts `components` by decreasing energy, and drops those that are not selected. Returns true
    /// if one with less energy than the last would not be selected either.
    fn truncate<T>(self, components: &mut Vec<Component<T>>) -> bool {
        components.sort_by(|a, b| {
            b.energy
                .total_cmp(&a.energy)
                .then((a.slice_index, a.index).cmp(&(b.slice_index, b.index)))
        });
        let mut energy = 0.0;
        let last = components.iter().position(|component| {
            energy += component.energy;
            self.target_energy.is_some_and(|target| energy > target)
        });
        let count = last.map_or(usize::MAX, |last| last + 1).min(self.max_count);
        components.truncate(count);
        components.len() == count
    }
}

fn select_by_svd<T: Scalar>(slices: &Slices<T>, selection: Selection) -> Result<Vec<Component<T>>> {
    let view = TensorView::from_row_major(slices.shape, &slices.values[..]).permuted([0, 2, 1]);
    let shape = view.shape();
    let locate_slice = |index| SliceLocation::new("the transformed samples", &shape, index);
    let [_, values, v] = view.factorize(Factorization::Svd, &locate_slice)?;
    let triplets = crate::tensor::indices([slices.get_max_rank(), slices.shape[1]]);
    let mut components = Vec::from_iter(triplets.map(|[index, slice_index]| {
        let energy = values[[index, 0, slice_index]].modulus().to_double().powi(2);
        Component { energy, slice_index, index, loading: Vec::new() }
    }));
    selection.truncate(&mut components);
    for Component { slice_index, index, loading, .. } in &mut components {
        loading.extend((0..shape[1]).map(|feature| v[[feature, *index, *slice_index]]));
    }
    Ok(components)
}

/// Returns `None` if the result would be inaccurate, or if a step fails.
fn select_by_gram<T: Scalar>(
    slices: &Slices<T>,
    selection: Selection,
) -> Option<Vec<Component<T>>> {
    let grams = map_parallel(slices.shape[1], &|index| compute_gram(slices, index))?;
    let bounds = Vec::from_iter(grams.iter().map(|gram| gram.norm().to_double() * BOUND_MARGIN));
    let mut order = Vec::from_iter(0..grams.len());
    order.sort_by(|&a, &b| bounds[b].total_cmp(&bounds[a]));

    let mut components = Vec::new();
    let mut min_energy = 0.0;
    let mut done_count = 0;
    while order.get(done_count).is_some_and(|&index| bounds[index].total_cmp(&min_energy).is_ge()) {
        // Skipping a slice never changes the selection, so the batches may depend on the threads.
        let batch_len =
            rayon::current_num_threads().max(done_count / 4).min(order.len() - done_count);
        let batch = &order[done_count..][..batch_len];
        let energies = map_parallel(batch_len, &|position| {
            let gram = &grams[batch[position]];
            let locate_slice = |_| SliceLocation::new("a Gram matrix", &[0, 0], 0);
            gram.factorize(Factorization::SingularValues, &locate_slice).ok().map(|[values]| values)
        })?;
        for (&slice_index, energies) in batch.iter().zip(energies) {
            let energies = energies.as_slice()[..slices.get_max_rank()].iter().enumerate();
            components.extend(energies.map(|(index, energy)| Component {
                energy: energy.modulus().to_double(),
                slice_index,
                index,
                loading: Vec::new(),
            }));
        }
        if selection.truncate(&mut components) {
            min_energy = components.last()?.energy;
        }
        done_count += batch_len;
    }
    let min_ratio = T::Real::epsilon().to_double().powf(MIN_ENERGY_EXPONENT);
    let underflow_limit = T::Real::min_positive_value().to_double().sqrt();
    if components.last()?.energy <= (min_ratio * components[0].energy).max(underflow_limit) {
        return None;
    }

    let mut counts = vec![0; grams.len()];
    components.iter().for_each(|component| counts[component.slice_index] += 1);
    let loadings = map_parallel(grams.len(), &|index| {
        compute_loadings(slices, index, &grams[index], counts[index])
    })?;
    let feature_count = slices.shape[2];
    for Component { slice_index, index, loading, .. } in &mut components {
        loading.extend_from_slice(
            &loadings[*slice_index].as_slice()[*index * feature_count..][..feature_count],
        );
    }
    Some(components)
}

/// `X Xᴴ` for the slice `X` at `index` if it is wide, and otherwise `Xᴴ X`.
fn compute_gram<T: Scalar>(slices: &Slices<T>, index: usize) -> Option<Tensor<T, 2>> {
    let [sample_count, _, feature_count] = slices.shape;
    let slice = slices.view_slice(index);
    let wide = if sample_count < feature_count { slice } else { slice.adjoint() };
    let shape = [sample_count.min(feature_count); 2];
    let mut gram = Tensor::try_zeros(shape).ok()?;
    multiply_in_parallel(MatrixMut::new(gram.as_mut_slice(), shape), wide, wide.adjoint());
    Some(gram)
}

/// The first `count` right singular vectors of the slice at `index`, as rows, from its `gram`.
fn compute_loadings<T: Scalar>(
    slices: &Slices<T>,
    index: usize,
    gram: &Tensor<T, 2>,
    count: usize,
) -> Option<Tensor<T, 2>> {
    let [sample_count, _, feature_count] = slices.shape;
    let mut vectors = Tensor::try_zeros([count, gram.shape()[0]]).ok()?;
    if count == 0 {
        return Some(vectors);
    }
    compute_leading_vectors(gram.as_slice(), gram.shape(), vectors.as_mut_slice()).then_some(())?;
    if sample_count >= feature_count {
        return Some(vectors);
    }
    // Each right vector is `Xᴴ u`, normalized.
    let mut loadings = Tensor::try_zeros([count, feature_count]).ok()?;
    multiply_in_parallel(
        MatrixMut::new(loadings.as_mut_slice(), [count, feature_count]),
        Matrix::new(vectors.as_slice(), [count, sample_count]),
        slices.view_slice(index).adjoint().transpose(),
    );
    for loading in loadings.as_mut_slice().chunks_mut(feature_count) {
        let factor = Scalar::from_double(compute_sum_of_squares(loading).sqrt().recip());
        loading.iter_mut().for_each(|value| *value = value.scaled(factor));
    }
    Some(loadings)
}

/// The matrices `function(0..count)`, computed in parallel, unless one is `None`.
fn map_parallel<T: Scalar>(
    count: usize,
    function: &(dyn Fn(usize) -> Option<Tensor<T, 2>> + Sync),
) -> Option<Vec<Tensor<T, 2>>> {
    let mut results = vec![None; count];
    for_each_parallel(results.iter_mut().enumerate(), |(index, result)| *result = function(index));
    results.into_iter().collect()
}
