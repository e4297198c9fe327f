//! The posterior of the loadings in variational Bayesian factor analysis, and its updates.
//!
//! A sample is `x = W z + μ + noise`, with `z ~ N(0, I)` and a noise variance for each variable. Each
//! column of `W` has a prior variance that is learned (automatic relevance determination). So a weak
//! factor vanishes, and a strong one is not shrunk. See Ilin and Raiko (JMLR 2010), and Luttinen and
//! Ilin (Neurocomputing 2010) for the rotation that speeds up convergence.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::packed::{
    compute_product, convert_to_moments, count_packed, get_packed_index, iter_packed,
    solve_gaussians, transform_moments,
};
use crate::linalg::{Matrix, MatrixMut, compute_leading_vectors, multiply};
use crate::support::fork_join::EraseJoins;
use crate::support::simd::{add_multiple, dot};
use crate::{Error, Result};

/// The number of samples or variables that are solved together, in the second-level cache.
pub(super) const BATCH_LEN: usize = 64;

/// The number of partial sums of the statistics, which bounds the threads and the memory.
const MAX_TASK_COUNT: usize = 8;

/// The first noise variance. The data has a variance of 1.
const INITIAL_NOISE_VARIANCE: f64 = 0.01;

/// The least noise variance, which bounds the condition number of a posterior.
pub(super) const MIN_NOISE_VARIANCE: f64 = 1e-12;

/// The median noise variance counts as this many values of each variable.
const NOISE_PRIOR_COUNT: f64 = 2.0;

/// A factor is dropped if its loadings' means hold less than this fraction of their second moment.
const MIN_SIGNAL_FRACTION: f64 = 0.05;

/// Standardized samples, as two `[samples, variables]` matrices.
pub(super) struct Batch {
    /// 0 where a value is missing.
    pub(super) values: Vec<f64>,
    /// 1 where a value is known, and 0 elsewhere.
    pub(super) mask: Vec<f64>,
}

pub(super) struct FactorModel {
    pub(super) rank: usize,
    /// The packed second moments of `[w, μ, 1]`, with one lane for each variable.
    moments: Vec<f64>,
    pub(super) noise_variances: Vec<f64>,
    /// The prior variance of each factor's loadings, and then that of `μ`.
    prior_variances: Vec<f64>,
    rng: ChaCha8Rng,
}

impl FactorModel {
    /// Creates a model with `rank` random factors.
    pub(super) fn new(variable_count: usize, rank: usize) -> Self {
        let mut model = Self {
            rank: 0,
            moments: [0.0, 0.0, 1.0].map(|moment| vec![moment; variable_count]).concat(),
            noise_variances: vec![1.0; variable_count],
            prior_variances: vec![1.0],
            rng: ChaCha8Rng::seed_from_u64(0),
        };
        model.add_factors(rank);
        model.noise_variances.fill(INITIAL_NOISE_VARIANCE);
        model
    }

    fn variable_count(&self) -> usize {
        self.noise_variances.len()
    }

    /// The posterior means `[rank + 1, variables]` of the loadings and `μ`.
    pub(super) fn means(&self) -> &[f64] {
        let start = count_packed(self.rank + 1) * self.variable_count();
        &self.moments[start..][..(self.rank + 1) * self.variable_count()]
    }

    /// Prepends `count` random factors at the level of the noise.
    pub(super) fn add_factors(&mut self, count: usize) {
        let variable_count = self.variable_count();
        let variances = self.noise_variances.iter().cycle().take(count * variable_count);
        let mut means =
            Vec::from_iter(variances.map(|value| value.sqrt() * self.rng.random_range(-1.0..1.0)));
        means.extend(self.means());
        means.resize(means.len() + variable_count, 1.0);
        let means = Vec::from_iter(means.chunks(variable_count));
        let mut moments = Vec::new();
        for (row, column) in iter_packed(self.rank + count + 2) {
            if column < count {
                moments.extend(means[row].iter().zip(means[column]).map(|(a, b)| a * b));
            } else {
                let start = get_packed_index(row - count, column - count) * variable_count;
                moments.extend(&self.moments[start..][..variable_count]);
            }
        }
        self.moments = moments;
        self.rank += count;
        self.prior_variances.splice(..0, vec![compute_median(&self.noise_variances); count]);
    }

    /// Returns the moments divided by the noise variances, for [`infer_factors`](Self::infer_factors).
    pub(super) fn weight_moments(&self) -> Vec<f64> {
        let variances = self.noise_variances.iter().cycle();
        self.moments.iter().zip(variances).map(|(moment, variance)| moment / variance).collect()
    }

    /// Returns the posterior of `z` for each sample of `batch`, as [`solve_gaussians`] does.
    pub(super) fn infer_factors(&self, weighted_moments: &[f64], batch: &Batch) -> Vec<f64> {
        let Self { rank, .. } = *self;
        let variable_count = self.variable_count();
        let sample_count = batch.mask.len() / variable_count;
        let packed_len = count_packed(rank + 1);
        let (second_moments, means) = weighted_moments.split_at(packed_len * variable_count);
        let transpose = |values| Matrix::new(values, [sample_count, variable_count]).transpose();
        let mut matrices = compute_product(
            Matrix::new(second_moments, [packed_len, variable_count]),
            transpose(&batch.mask),
            [packed_len, sample_count],
        );
        for factor in 0..rank {
            let start = get_packed_index(factor, factor) * sample_count;
            matrices[start..][..sample_count].iter_mut().for_each(|entry| *entry += 1.0);
        }
        // The last row holds the sum of `w μ`, and the right-hand side is that of `w (x - μ)`.
        let rhs = &mut matrices[count_packed(rank) * sample_count..];
        rhs.iter_mut().for_each(|entry| *entry = -*entry);
        multiply(
            MatrixMut::new(rhs, [rank + 1, sample_count]).with_accumulation(1.0),
            Matrix::new(means, [rank + 1, variable_count]),
            transpose(&batch.values),
        );
        solve_gaussians(&mut matrices, rank);
        matrices
    }

    /// Runs one iteration. `sums_of_squares` are those of each variable's values in `batches`.
    pub(super) fn update(&mut self, batches: &[Batch], sums_of_squares: &[f64]) -> Result<()> {
        let (statistics, factor_moments) = self.accumulate_statistics(batches);
        self.update_loadings(&statistics);
        self.update_noise(&statistics, sums_of_squares);
        self.rotate_factors(&factor_moments)
    }

    /// Returns, for each variable, the sums of the moments of `[z, 1]` and of `x [z, 1]` over its
    /// known values. Also returns the sum of those moments over all samples.
    fn accumulate_statistics(&self, batches: &[Batch]) -> (Vec<f64>, Vec<f64>) {
        let Self { rank, .. } = *self;
        let variable_count = self.variable_count();
        let packed_len = count_packed(rank + 1);
        let weighted_moments = self.weight_moments();
        let accumulate = |batches: &[Batch]| {
            let mut statistics = vec![0.0; self.moments.len()];
            let mut totals = vec![0.0; packed_len];
            for batch in batches {
                let shape @ [sample_count, _] = [batch.mask.len() / variable_count, variable_count];
                let mut moments = self.infer_factors(&weighted_moments, batch);
                convert_to_moments(&mut moments, rank);
                let (gram, rhs) = statistics.split_at_mut(packed_len * variable_count);
                let means = &moments[count_packed(rank) * sample_count..];
                for (sums, left, right) in
                    [(gram, &*moments, &batch.mask), (rhs, means, &batch.values)]
                {
                    let row_count = left.len() / sample_count;
                    multiply(
                        MatrixMut::new(sums, [row_count, variable_count]).with_accumulation(1.0),
                        Matrix::new(left, [row_count, sample_count]),
                        Matrix::new(right, shape),
                    );
                }
                add_multiple(&mut totals, 1.0, &sum_lanes(&moments, sample_count));
            }
            (statistics, totals)
        };
        let tasks = batches.par_chunks(batches.len().div_ceil(MAX_TASK_COUNT)).erase_joins();
        let partial_sums: Vec<_> = tasks.map(accumulate).collect();
        let sums = partial_sums.into_iter().reduce(|mut sums, (statistics, totals)| {
            add_multiple(&mut sums.0, 1.0, &statistics);
            add_multiple(&mut sums.1, 1.0, &totals);
            sums
        });
        sums.expect("at least one sample has a known value")
    }

    fn update_loadings(&mut self, statistics: &[f64]) {
        let variable_count = self.variable_count();
        let size = self.rank + 1;
        let solve_batch = |(index, variances): (usize, &[f64])| {
            let mut matrices = Vec::with_capacity(count_packed(size + 1) * variances.len());
            for (sums, (row, column)) in
                statistics.chunks(variable_count).zip(iter_packed(size + 1))
            {
                let prior = self.prior_variances.get(row).filter(|_| row == column);
                let precision = prior.map_or(0.0, |variance| variance.recip());
                let pairs = sums[index * BATCH_LEN..].iter().zip(variances);
                matrices.extend(pairs.map(|(sum, variance)| sum / variance + precision));
            }
            solve_gaussians(&mut matrices, size);
            convert_to_moments(&mut matrices, size);
            matrices
        };
        let batches = self.noise_variances.par_chunks(BATCH_LEN).enumerate().erase_joins();
        let batches: Vec<Vec<f64>> = batches.map(solve_batch).collect();
        for (index, matrices) in batches.iter().enumerate() {
            let lane_count = matrices.len() / count_packed(size + 1);
            for (entry, lanes) in
                self.moments.chunks_mut(variable_count).zip(matrices.chunks(lane_count))
            {
                entry[index * BATCH_LEN..][..lane_count].copy_from_slice(lanes);
            }
        }
    }

    /// Sets each noise variance from the expected squared residual of its variable.
    fn update_noise(&mut self, statistics: &[f64], sums_of_squares: &[f64]) {
        let variable_count = self.variable_count();
        let size = self.rank + 1;
        let mut residuals = sums_of_squares.to_vec();
        let entries = statistics.chunks(variable_count).zip(self.moments.chunks(variable_count));
        for ((sums, moments), (row, column)) in entries.zip(iter_packed(size + 1)) {
            let weight = if row == size { -2.0 } else { 1.0 + f64::from(row != column) };
            for ((residual, sum), moment) in residuals.iter_mut().zip(sums).zip(moments) {
                *residual += weight * sum * moment;
            }
        }
        let counts = &statistics[(count_packed(size) - 1) * variable_count..][..variable_count];
        let pairs = || residuals.iter().zip(counts);
        let variances = pairs().filter(|&(_, &count)| count > 0.0).map(|(sum, count)| sum / count);
        let prior_sum = NOISE_PRIOR_COUNT * compute_median(&Vec::from_iter(variances));
        for (variance, (sum, count)) in self.noise_variances.iter_mut().zip(pairs()) {
            *variance = ((sum + prior_sum) / (count + NOISE_PRIOR_COUNT)).max(MIN_NOISE_VARIANCE);
        }
    }

    /// Changes the basis so that the factors are white and the loadings orthogonal, drops the
    /// factors that have vanished, and updates the prior.
    fn rotate_factors(&mut self, factor_moments: &[f64]) -> Result<()> {
        let Self { rank, .. } = *self;
        let variable_count = self.variable_count();
        let get_moment = |row, column| {
            factor_moments[get_packed_index(row, column)] / factor_moments[factor_moments.len() - 1]
        };
        let covariance = Vec::from_iter(iter_packed(rank).map(|(row, column)| {
            get_moment(row, column) - get_moment(row, rank) * get_moment(column, rank)
        }));
        let mut root = Vec::new();
        for (variance, vector) in decompose_symmetric(&covariance, rank)? {
            root.push(Vec::from_iter(vector.iter().map(|entry| entry * variance.max(0.0).sqrt())));
        }
        let gram = sum_lanes(&self.moments[..count_packed(rank) * variable_count], variable_count);
        let mut map = Vec::new();
        for (energy, vector) in decompose_symmetric(&transform_moments(&gram, rank, &root), rank)? {
            let mut weights = vec![0.0; rank + 2];
            vector
                .iter()
                .zip(&root)
                .for_each(|(&entry, row)| add_multiple(&mut weights, entry, row));
            let mut loadings = vec![0.0; variable_count];
            let rows = weights.iter().zip(self.means().chunks(variable_count));
            rows.for_each(|(&weight, means)| add_multiple(&mut loadings, weight, means));
            if map.is_empty() || dot(&loadings, &loadings) > MIN_SIGNAL_FRACTION * energy {
                map.push(weights);
            }
        }
        self.rank = map.len();
        // `μ` absorbs the mean of the factors, and the constant 1 stays.
        map.push((0..=rank).map(|factor| get_moment(factor, rank)).chain([0.0]).collect());
        map.push((0..rank + 2).map(|index| f64::from(index == rank + 1)).collect());
        self.moments = transform_moments(&self.moments, rank + 2, &map);
        let sums = sum_lanes(&self.moments, variable_count);
        let variances = (0..=self.rank).map(|factor| sums[get_packed_index(factor, factor)]);
        self.prior_variances =
            variances.map(|sum| (sum / variable_count as f64).max(MIN_NOISE_VARIANCE)).collect();
        Ok(())
    }
}

fn sum_lanes(matrices: &[f64], lane_count: usize) -> Vec<f64> {
    matrices.chunks(lane_count).map(|lanes| lanes.iter().sum()).collect()
}

fn compute_median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Returns the eigenpairs of a packed positive semidefinite matrix, with the largest first.
fn decompose_symmetric(packed: &[f64], size: usize) -> Result<Vec<(f64, Vec<f64>)>> {
    let entries = (0..size * size).map(|at| packed[get_packed_index(at / size, at % size)]);
    let matrix = Vec::from_iter(entries);
    let mut vectors = vec![0.0; size * size];
    let is_finite = matrix.iter().all(|entry| entry.is_finite());
    if !is_finite || !compute_leading_vectors(&matrix, [size; 2], &mut vectors) {
        return Err(Error::no_convergence("SVD", "the factors' covariance", &[size; 2], &[]));
    }
    let compute_pair = |vector: &[f64]| {
        let terms = matrix.chunks(size).zip(vector).map(|(row, entry)| entry * dot(row, vector));
        (terms.sum(), vector.to_vec())
    };
    Ok(vectors.chunks(size).map(compute_pair).collect())
}
