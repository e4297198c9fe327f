//! The inputs and outputs of the solvers, with run-time shapes. Problem numbers are the equation
//! numbers of Bibi and Ghanem (2017). Complex problems have their [real form](super::complex).

use super::constraint::Constraint;
use super::loss::DataTerm;
use super::prior::Prior;
use crate::Result;
use crate::signal::Psf;
use crate::solver::{Control, PenaltySchedule, Report};
use crate::tensor::{Element, Entries};

/// A row-major array whose order is known only at run time.
#[derive(Clone, Copy)]
pub(crate) struct ArrayRef<'a, T> {
    pub(crate) shape: &'a [usize],
    pub(crate) values: &'a [T],
    /// True where a value is missing. Missing values are zero, and are excluded from the objective.
    pub(crate) missing: Option<&'a [bool]>,
}

impl<'a, T: Element> ArrayRef<'a, T> {
    pub(crate) fn new(shape: &'a [usize], values: &'a [T]) -> Self {
        Self { shape, values, missing: None }
    }
}

/// Problem 11: the codes of signals under fixed filters. Its shapes and values have been checked.
#[derive(Clone, Copy)]
pub(crate) struct EncodeProblem<'a, T> {
    pub(crate) filters: ArrayRef<'a, T>,
    pub(crate) signals: ArrayRef<'a, T>,
    pub(crate) prior: Prior<'a, T>,
    pub(crate) data_term: DataTerm<'a>,
    pub(crate) start: Option<&'a Entries<T>>,
    /// The ADMM penalty schedule, if the caller set one.
    pub(crate) schedule: Option<PenaltySchedule>,
    pub(crate) control: Control<'a>,
}

impl<T> EncodeProblem<'_, T> {
    /// Returns this problem with another `lambda`, which a default Huber threshold follows.
    pub(crate) fn with_lambda(mut self, lambda: f64) -> Self {
        if let DataTerm::Robust(loss) = &mut self.data_term
            && loss.follows_lambda
        {
            *loss = loss.rescale(lambda / self.prior.lambda);
        }
        self.prior.lambda = lambda;
        self
    }
}

pub(crate) struct Solution<T> {
    pub(crate) codes: Entries<T>,
    /// The norm of the signals minus their reconstruction.
    pub(crate) residual_norm: f64,
    pub(crate) report: Report,
}

/// A solver of [`EncodeProblem`] problems.
pub(crate) type EncodeFn<T> = fn(&EncodeProblem<'_, T>) -> Result<Solution<T>>;

/// Receives the filters after each iteration of learning.
pub(crate) type FilterCallback<'a, T> = &'a (dyn Fn(Vec<T>) -> Result<()> + Sync);

/// Problem 9: filters for batches of signals, whose extents may differ.
pub(crate) struct LearnProblem<'a, T> {
    pub(crate) start: ArrayRef<'a, T>,
    /// Whether `start` is already trained, so that the codes must be refined before the first
    /// filter update.
    pub(crate) is_warm_start: bool,
    pub(crate) signals: Vec<ArrayRef<'a, T>>,
    pub(crate) prior: Prior<'a, T>,
    pub(crate) data_term: DataTerm<'a>,
    /// The blur of the signals. The filters are then zero-padded to hold their convolution with it.
    pub(crate) psf: Option<&'a Psf>,
    pub(crate) constraint: &'a Constraint,
    pub(crate) control: Control<'a>,
    pub(crate) on_filters: Option<FilterCallback<'a, T>>,
}

/// A solver of [`LearnProblem`] problems. It returns filters in the shape of the starting ones.
pub(crate) type LearnFn<T> = fn(&LearnProblem<'_, T>) -> Result<(Vec<T>, Report)>;
