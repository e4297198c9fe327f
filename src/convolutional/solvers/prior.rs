//! The regularizer of the codes, and its proximal operator.

use crate::solver::{Penalty, soft_threshold};
use crate::support::error::{ensure, ensure_not_negative};
use crate::tensor::strided::{compute_broadcast_strides, compute_offsets};
use crate::{Error, Real, Result};

/// `λ Σ weight·|x|  +  ridge/2 ‖x‖²  +  group weight · Σ ‖group‖`, optionally with `x ≥ 0`.
#[derive(Clone, Copy)]
pub(crate) struct Prior<'a, T> {
    pub(crate) lambda: f64,
    /// A shape that broadcasts to the codes', and its values.
    pub(crate) weights: Option<(&'a [usize], &'a [T])>,
    pub(crate) ridge: f64,
    pub(crate) non_negative: bool,
    pub(crate) groups: Option<GroupPenalty<'a>>,
    /// Replaces all terms by λ times this one. Only ADMM takes it.
    pub(crate) custom: Option<&'a dyn Penalty>,
    /// The codes are the [parts](super::complex) of complex ones. `weights` and `groups` refer to
    /// the complex codes.
    pub(crate) is_complex: bool,
}

/// The group lasso (ℓ2,1) term of a [`Prior`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupPenalty<'a> {
    /// The axes along which codes form a group.
    pub(crate) axes: &'a [usize],
    /// The weight of each group's norm.
    pub(crate) weight: f64,
}

impl<T: Real> Prior<'_, T> {
    /// The prior that is zero for all codes.
    pub(crate) const ZERO: Self = Self {
        lambda: 0.0,
        weights: None,
        ridge: 0.0,
        non_negative: false,
        groups: None,
        custom: None,
        is_complex: false,
    };

    /// Validates the weights and group axes for codes of `shape`.
    pub(crate) fn validate(&self, shape: &[usize]) -> Result<()> {
        let GroupPenalty { axes, weight: group_weight } =
            self.groups.unwrap_or(GroupPenalty { axes: &[0], weight: 0.0 });
        ensure_not_negative("ridge", self.ridge)?;
        ensure!(
            !(self.is_complex && self.non_negative),
            Error::invalid_parameter("non_negative", true, "complex codes have no sign")
        );
        let has_built_in_term = self.weights.is_some()
            || self.groups.is_some()
            || self.ridge > 0.0
            || self.non_negative;
        ensure!(
            self.custom.is_none() || !has_built_in_term,
            Error::invalid_data(
                "custom_penalty",
                "it replaces `weights`, `groups`, `ridge` and `non_negative`, so they must not be set"
            )
        );
        ensure!(
            group_weight >= 0.0 && group_weight.is_finite(),
            Error::invalid_parameter(
                "groups",
                (axes, group_weight),
                "its weight must be finite and not negative"
            )
        );
        let axes_are_valid = !axes.is_empty() && axes.iter().all(|&axis| axis < shape.len());
        ensure!(
            axes_are_valid,
            Error::invalid_parameter(
                "groups",
                axes,
                format_args!("must list one or more axes of the codes, of shape {shape:?}")
            )
        );
        if let Some((weight_shape, weights)) = self.weights {
            compute_broadcast_strides("weights", weight_shape, shape)?;
            let invalid_weight =
                weights.iter().find(|weight| !(weight.is_finite() && **weight >= T::zero()));
            ensure!(
                invalid_weight.is_none(),
                Error::invalid_data(
                    "weights",
                    format_args!(
                        "each must be finite and not negative, but one is {}",
                        invalid_weight.unwrap_or(&T::zero())
                    )
                )
            );
        }
        Ok(())
    }

    /// Returns the equivalent prior for signals multiplied by `signal_scale` and filters multiplied
    /// by `filter_scale`.
    pub(crate) fn rescale(self, signal_scale: f64, filter_scale: f64) -> Self {
        let groups = self.groups.map(|groups| GroupPenalty {
            weight: groups.weight * signal_scale * filter_scale,
            ..groups
        });
        Self {
            lambda: self.lambda * signal_scale * filter_scale,
            ridge: self.ridge * filter_scale * filter_scale,
            groups,
            ..self
        }
    }
}

/// Returns `shape` with length 1 along `axes`, which has one element per group.
pub(crate) fn compute_group_shape(axes: &[usize], shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect()
}

/// The built-in terms of a [`Prior`], expanded to every code of a dense, row-major array.
pub(crate) struct DensePrior {
    lambda: f64,
    /// λ times the weight of each code, if there are weights.
    thresholds: Option<Vec<f64>>,
    ridge: f64,
    non_negative: bool,
    groups: Option<DenseGroups>,
}

struct DenseGroups {
    group_by_code: Vec<usize>,
    group_count: usize,
    weight: f64,
}

impl DensePrior {
    pub(crate) fn new<T: Real>(prior: Prior<'_, T>, shape: &[usize]) -> Result<Self> {
        let thresholds = prior.weights.map(|(weight_shape, weights)| {
            let strides = compute_broadcast_strides("weights", weight_shape, shape)?;
            let offsets = compute_offsets(shape, &strides).into_iter();
            Result::<_>::Ok(
                offsets.map(|offset| prior.lambda * weights[offset].to_double()).collect(),
            )
        });
        let groups = prior.groups.map(|GroupPenalty { axes, weight }| {
            let group_shape = compute_group_shape(axes, shape);
            let strides = compute_broadcast_strides("groups", &group_shape, shape)?;
            Result::<_>::Ok(DenseGroups {
                group_by_code: compute_offsets(shape, &strides),
                group_count: group_shape.iter().product(),
                weight,
            })
        });
        Ok(Self {
            lambda: prior.lambda,
            thresholds: thresholds.transpose()?,
            ridge: prior.ridge,
            non_negative: prior.non_negative,
            groups: groups.transpose()?,
        })
    }

    /// Returns the correlation magnitude at which a typical code becomes non-zero.
    pub(crate) fn compute_mean_threshold(&self) -> f64 {
        let group_threshold = self.groups.as_ref().map_or(0.0, |groups| {
            groups.weight * (groups.group_count as f64 / groups.group_by_code.len() as f64).sqrt()
        });
        let compute_mean = |values: &Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
        self.thresholds.as_ref().map_or(self.lambda, compute_mean) + group_threshold
    }

    fn get_threshold(&self, offset: usize) -> f64 {
        self.thresholds.as_ref().map_or(self.lambda, |thresholds| thresholds[offset])
    }
}

impl DenseGroups {
    fn compute_norms(&self, codes: &[f64]) -> impl Iterator<Item = f64> + use<> {
        let mut squares = vec![0.0; self.group_count];
        codes
            .iter()
            .zip(&self.group_by_code)
            .for_each(|(code, &group)| squares[group] += code * code);
        squares.into_iter().map(f64::sqrt)
    }
}

impl Penalty for DensePrior {
    fn evaluate(&self, _: &[usize], codes: &[f64]) -> f64 {
        let compute_code_penalty = |(offset, code): (usize, &f64)| {
            code.abs() * (self.get_threshold(offset) + self.ridge / 2.0 * code.abs())
        };
        let groups = self.groups.as_ref();
        let group_penalty =
            groups.map_or(0.0, |groups| groups.weight * groups.compute_norms(codes).sum::<f64>());
        codes.iter().enumerate().map(compute_code_penalty).sum::<f64>() + group_penalty
    }

    fn apply_prox(&self, _: &[usize], codes: &mut [f64], step: f64) {
        let ridge_factor = (1.0 + step * self.ridge).recip();
        for (offset, code) in codes.iter_mut().enumerate() {
            let threshold = step * self.get_threshold(offset);
            *code = ridge_factor * soft_threshold(*code, threshold, self.non_negative);
        }
        if let Some(groups) = &self.groups {
            let threshold = ridge_factor * step * groups.weight;
            let norms = groups.compute_norms(codes);
            let factors = Vec::from_iter(norms.map(|norm| (1.0 - threshold / norm).max(0.0)));
            let members = codes.iter_mut().zip(&groups.group_by_code);
            members.for_each(|(code, &group)| *code *= factors[group]);
        }
    }
}
