//! SeDiL's objective function and its gradient.
//!
//! A point is one slice: the atoms of each factor, stored consecutively, followed by the codes, in
//! blocks `[row_atoms, column_atoms, patches]`. Patches and codes are divided by the square root of
//! the patch count, which turns the mean into a sum and gives codes and atoms a similar curvature.

use rayon::prelude::*;

use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::support::buffer_pool::PerThread;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize, dot};
use crate::{Real, Result};

/// λ, the weight of the sparsity penalty. It and κ were chosen by denoising held-out patches of
/// photographs.
const SPARSITY_WEIGHT: f64 = 0.04;

/// κ, the weight of the coherence penalty.
const COHERENCE_WEIGHT: f64 = 0.03;

/// The inverse square of the magnitude above which the sparsity penalty treats a coefficient as
/// non-zero.
const SPARSITY_SHARPNESS: f64 = 100.0;

/// Keeps the log barrier finite for equal atoms, which occur in the ODCT of a short mode.
const BARRIER_OFFSET: f64 = 1e-5;

/// The number of patches in one parallel task.
const BLOCK_LEN: usize = 64;

/// The parts of a point, or of a vector with the same layout.
pub(super) struct PointParts<S> {
    /// The atoms of each mode, `[atom_count, length]`.
    pub(super) factors: [S; 2],
    codes: S,
}

/// The buffers for one block of patches.
struct BlockWorkspace<T> {
    /// `A X`: the first factor times the codes.
    partial_product: Vec<T>,
    residuals: Vec<T>,
}

/// One block's contribution to the objective and, if requested, to the gradient of each factor.
struct BlockResult<T> {
    value: f64,
    factor_gradients: Option<[Vec<T>; 2]>,
}

pub(super) struct Objective<T> {
    pub(super) modes: [(usize, usize); 2],
    patch_count: usize,
    /// Blocks of shape `[height, width, patches]`.
    patches: Vec<T>,
    workspace: PerThread<BlockWorkspace<T>>,
}

impl<T: Real> Objective<T> {
    pub(super) fn new(modes: [(usize, usize); 2], sample: &[Vec<f64>]) -> Result<Self> {
        let [(height, _), (width, column_atoms)] = modes;
        let patch_count = sample.len();
        let mut patches = Vec::new();
        for block in sample.chunks(BLOCK_LEN) {
            let values =
                (0..height * width).flat_map(|index| block.iter().map(move |patch| patch[index]));
            patches.extend(values.map(|value| T::from_double(value / (patch_count as f64).sqrt())));
        }
        let allocate_buffer = |columns| memory::zeroed(&[height, columns, BLOCK_LEN]);
        let workspace = PerThread::new(|| {
            Ok(BlockWorkspace {
                partial_product: allocate_buffer(column_atoms)?,
                residuals: allocate_buffer(width)?,
            })
        })?;
        Ok(Self { modes, patch_count, patches, workspace })
    }

    fn factor_sizes(&self) -> [usize; 2] {
        self.modes.map(|(length, atom_count)| length * atom_count)
    }

    /// Allocates a zero point or direction.
    pub(super) fn allocate_point(&self) -> Result<Vec<T>> {
        let code_len =
            memory::count_elements::<T>(&[self.modes[0].1, self.modes[1].1, self.patch_count])?;
        memory::zeroed(&[self.factor_sizes()[0] + self.factor_sizes()[1] + code_len])
    }

    /// Splits `point` into its factors and its codes.
    pub(super) fn split_point<'a>(&self, point: &'a [T]) -> PointParts<&'a [T]> {
        let (first, rest) = point.split_at(self.factor_sizes()[0]);
        let (second, codes) = rest.split_at(self.factor_sizes()[1]);
        PointParts { factors: [first, second], codes }
    }

    pub(super) fn split_point_mut<'a>(&self, point: &'a mut [T]) -> PointParts<&'a mut [T]> {
        let (first, rest) = point.split_at_mut(self.factor_sizes()[0]);
        let (second, codes) = rest.split_at_mut(self.factor_sizes()[1]);
        PointParts { factors: [first, second], codes }
    }

    /// Returns the objective at `point`. If `needs_gradient` is true, writes its gradient to
    /// `gradient`.
    pub(super) fn compute_value(
        &self,
        point: &[T],
        gradient: &mut [T],
        needs_gradient: bool,
    ) -> f64 {
        let [(height, row_atoms), (width, column_atoms)] = self.modes;
        let PointParts { factors, codes } = self.split_point(point);
        let PointParts { factors: mut factor_gradients, codes: code_gradient } =
            self.split_point_mut(gradient);
        let block_code_len = BLOCK_LEN * row_atoms * column_atoms;
        let blocks = code_gradient.par_chunks_mut(block_code_len).enumerate().erase_joins().map(
            |(block, code_gradient)| {
                let codes = &codes[block * block_code_len..][..code_gradient.len()];
                let patches = &self.patches[block * BLOCK_LEN * height * width..];
                self.workspace.with(|workspace| {
                    let value = self.compute_squared_error(factors, codes, patches, workspace);
                    let factor_gradients = needs_gradient.then(|| {
                        self.compute_error_gradients(factors, codes, code_gradient, workspace)
                    });
                    let code_gradient = needs_gradient.then_some(code_gradient);
                    let penalty = self.compute_sparsity_penalty(codes, code_gradient);
                    BlockResult { value: value + penalty, factor_gradients }
                })
            },
        );
        let blocks: Vec<_> = blocks.collect();
        let mut value = blocks.iter().map(|block| block.value).sum();
        for (mode, factor_gradient) in factor_gradients.iter_mut().enumerate() {
            value += compute_coherence_penalty(factors[mode], self.modes[mode].0, factor_gradient);
            for block_gradients in blocks.iter().flat_map(|block| &block.factor_gradients) {
                add_multiple(factor_gradient, T::one(), &block_gradients[mode]);
            }
        }
        value
    }

    /// Returns the squared error of a block, and stores `A X` and the residuals in `workspace`.
    fn compute_squared_error(
        &self,
        factors: [&[T]; 2],
        codes: &[T],
        patches: &[T],
        workspace: &mut BlockWorkspace<T>,
    ) -> f64 {
        let [(height, row_atoms), (width, column_atoms)] = self.modes;
        let BlockWorkspace { partial_product, residuals } = workspace;
        let patch_count = codes.len() / (row_atoms * column_atoms);
        multiply(
            MatrixMut::new(partial_product, [height, column_atoms * patch_count]),
            Matrix::new(factors[0], [row_atoms, height]).transpose(),
            Matrix::new(codes, [row_atoms, column_atoms * patch_count]),
        );
        let residuals = &mut residuals[..height * width * patch_count];
        residuals.copy_from_slice(&patches[..residuals.len()]);
        for (residuals, partial_product) in residuals
            .chunks_mut(width * patch_count)
            .zip(partial_product.chunks(column_atoms * patch_count))
        {
            multiply(
                MatrixMut::new(residuals, [width, patch_count]).with_accumulation(-T::one()),
                Matrix::new(factors[1], [column_atoms, width]).transpose(),
                Matrix::new(partial_product, [column_atoms, patch_count]),
            );
        }
        dot(residuals, residuals).to_double()
    }

    /// Writes the gradient of the squared error with respect to the codes to `code_gradient`, and
    /// returns the gradients with respect to the factors. Requires the workspace as
    /// [`compute_squared_error`](Self::compute_squared_error) left it.
    fn compute_error_gradients(
        &self,
        factors: [&[T]; 2],
        codes: &[T],
        code_gradient: &mut [T],
        BlockWorkspace { partial_product, residuals }: &mut BlockWorkspace<T>,
    ) -> [Vec<T>; 2] {
        let [(height, row_atoms), (width, column_atoms)] = self.modes;
        let patch_count = codes.len() / (row_atoms * column_atoms);
        let [mut first, mut second] = self.factor_sizes().map(|size| vec![T::zero(); size]);
        let scaled_factor = Vec::from_iter(factors[1].iter().map(|&value| -(value + value)));
        let rows = residuals
            .chunks(width * patch_count)
            .zip(partial_product.chunks_mut(column_atoms * patch_count));
        for (residuals, partial_product) in rows.take(height) {
            let residuals = Matrix::new(residuals, [width, patch_count]);
            let factor_gradient = MatrixMut::new(&mut second, [column_atoms, width])
                .with_accumulation(T::from_double(-2.0));
            multiply(
                factor_gradient,
                Matrix::new(partial_product, [column_atoms, patch_count]),
                residuals.transpose(),
            );
            // Overwrite `partial_product` with the gradient with respect to it.
            let target = MatrixMut::new(partial_product, [column_atoms, patch_count]);
            multiply(target, Matrix::new(&scaled_factor, [column_atoms, width]), residuals);
        }
        let partial_product = Matrix::new(partial_product, [height, column_atoms * patch_count]);
        let shape = [row_atoms, column_atoms * patch_count];
        multiply(
            MatrixMut::new(&mut first, [row_atoms, height]),
            Matrix::new(codes, shape),
            partial_product.transpose(),
        );
        multiply(
            MatrixMut::new(code_gradient, shape),
            Matrix::new(factors[0], [row_atoms, height]),
            partial_product,
        );
        [first, second]
    }

    /// Returns the sparsity penalty of a block's `codes`, and adds its gradient to `gradient`.
    fn compute_sparsity_penalty(&self, codes: &[T], gradient: Option<&mut [T]>) -> f64 {
        const LANES: usize = 16;
        /// The number of values multiplied in each lane before one logarithm is taken of the
        /// product.
        const PRODUCT_LEN: usize = 64;
        let [(height, row_atoms), (width, column_atoms)] = self.modes;
        let patch_count = self.patch_count as f64;
        let weight = SPARSITY_WEIGHT * (height * width) as f64
            / (row_atoms * column_atoms) as f64
            / patch_count;
        let sharpness = T::from_double(SPARSITY_SHARPNESS * patch_count);
        let gradient_scale = T::from_double(2.0 * weight * SPARSITY_SHARPNESS * patch_count);
        auto_vectorize(
            #[inline(always)]
            || {
                for (derivative, &code) in gradient.unwrap_or_default().iter_mut().zip(codes) {
                    *derivative += gradient_scale * code / (T::one() + sharpness * code * code);
                }
                let compute_log_argument = |code: T| 1.0 + (sharpness * code * code).to_double();
                let (vectors, remainder) = codes.as_chunks::<LANES>();
                let mut sum: f64 =
                    remainder.iter().map(|&code| compute_log_argument(code).ln()).sum();
                for chunk in vectors.chunks(PRODUCT_LEN) {
                    let mut products = [1.0; LANES];
                    for vector in chunk {
                        for (product, &code) in products.iter_mut().zip(vector) {
                            *product *= compute_log_argument(code);
                        }
                    }
                    sum += products.into_iter().map(f64::ln).sum::<f64>();
                }
                weight * sum
            },
        )
    }
}

/// Returns the coherence penalty of one factor's `atoms`, and writes its gradient to `gradient`.
fn compute_coherence_penalty<T: Real>(atoms: &[T], atom_len: usize, gradient: &mut [T]) -> f64 {
    let atom_count = atoms.len() / atom_len;
    // The loop visits each pair of atoms twice.
    let weight = COHERENCE_WEIGHT / (atom_count * (atom_count - 1)).max(1) as f64;
    let mut value = 0.0;
    gradient.fill(T::zero());
    for (index, (atom, atom_gradient)) in
        atoms.chunks(atom_len).zip(gradient.chunks_mut(atom_len)).enumerate()
    {
        for (_, other) in atoms.chunks(atom_len).enumerate().filter(|other| other.0 != index) {
            let cosine = dot(atom, other).to_double();
            let barrier_argument = 1.0 + BARRIER_OFFSET - cosine * cosine;
            value -= weight * barrier_argument.ln();
            add_multiple(
                atom_gradient,
                T::from_double(4.0 * weight * cosine / barrier_argument),
                other,
            );
        }
    }
    value
}

#[cfg(test)]
mod tests;
