//! The public builder for learning, a typed shell over the pipeline.

use super::setup::{LearnInput, ModelCallback};
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::model::TcscModel;
use crate::convolutional::objective::CustomTerms;
use crate::convolutional::options::{LearnOptions, impl_solver_setters};
use crate::signal::{Preprocess, Signals};
use crate::solver::{Fit, Observer};
use crate::support::error::ensure;
use crate::{Complex, Error, Result, Scalar};

/// Settings for learning convolutional filters.
///
/// ```
/// # use tubal::prelude::*;
/// let recordings = [Tensor::<f32, 3>::random([2, 1, 900], 0), Tensor::random([2, 1, 400], 1)];
/// let fit = Tcsc::new([2, 4, 16]).lambda_ratio(0.2).iterations(10).fit(&recordings)?;
/// assert_eq!(fit.model.filters().shape(), [2, 4, 16]);
/// assert_eq!(fit.report.iterations, 10);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "ConvolutionalDictionaryLearning")]
pub struct Tcsc<'a, const N: usize> {
    /// The shape of each set of filters.
    filter_shapes: Vec<Vec<usize>>,
    options: LearnOptions,
    start: Option<TcscModel<Complex<f64>, N>>,
    terms: CustomTerms<'a>,
    observer: Option<&'a dyn Observer>,
}

impl<'a, const N: usize> Tcsc<'a, N> {
    /// Creates the default settings for filters of `shape`: `[channels, filters, support...]`.
    pub fn new(shape: [usize; N]) -> Self {
        const { assert!(N >= 2, "filters have the axes [channels, filters, support...]") };
        Self {
            filter_shapes: vec![shape.to_vec()],
            options: LearnOptions::default(),
            start: None,
            terms: CustomTerms::default(),
            observer: None,
        }
    }

    impl_solver_setters!('a, LearnOptions);

    /// Adds filters of another `shape`. The model stores all filters with the largest support, and
    /// pads the smaller ones with trailing zeros.
    pub fn and_filters(mut self, shape: [usize; N]) -> Self {
        self.filter_shapes.push(shape.to_vec());
        self
    }

    /// Learns a separate set of filters for each channel, and encodes channels independently (the
    /// paper's SCSC). See [`split_channels`](TcscModel::split_channels) for the filters' indices.
    pub fn per_channel(self) -> Self {
        Self { options: LearnOptions { per_channel: true, ..self.options }, ..self }
    }

    /// Constrains each channel of each filter to have zero mean.
    pub fn zero_mean(self) -> Self {
        Self { options: LearnOptions { zero_mean: true, ..self.options }, ..self }
    }

    /// Constrains each filter to be the outer product of a channel pattern and a waveform (Dupré la
    /// Tour et al., 2018), as one source seen by many sensors is. See
    /// [`factorize_filters`](TcscModel::factorize_filters).
    pub fn rank1(self) -> Self {
        Self { options: LearnOptions { rank1: true, ..self.options }, ..self }
    }

    /// Constrains the filters to be non-negative.
    pub fn non_negative_filters(self) -> Self {
        Self { options: LearnOptions { non_negative_filters: true, ..self.options }, ..self }
    }

    /// Warm-starts from the filters of `model` instead of random ones. Its λ, loss, ridge, non-negativity
    /// and preprocessing become the defaults.
    pub fn start<T: Scalar>(self, model: &TcscModel<T, N>) -> Self {
        Self { start: Some(model.cast()), ..self }
    }

    /// Sets the preprocessing, for learning and in the model. The default is
    /// [`Robust`](Preprocess::Robust) for recordings without a given λ, and otherwise a high-pass filter.
    pub fn preprocess(self, preprocess: Preprocess) -> Self {
        Self { options: LearnOptions { preprocess: Some(preprocess), ..self.options }, ..self }
    }

    /// Sets the seed of the random starting filters and crops.
    pub fn seed(self, seed: u64) -> Self {
        Self { options: LearnOptions { seed, ..self.options }, ..self }
    }

    /// Learns filters from one tensor `[channels, signals, extent...]`, or from several whose
    /// extents may differ.
    ///
    /// For recordings without a given λ, it [searches](crate::convolutional#a-recording) for the
    /// waveforms that recur, and leaves the other filters [unused](TcscModel::find_unused_filters).
    ///
    /// Otherwise, above about a million positions it learns from random crops, resampled every 25 iterations.
    /// Time and memory are then independent of the size of `source`, and reaching the iteration
    /// limit is reported as [`Finished`](crate::solver::Stop::Finished).
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if a filter shape is empty or too large, or a
    ///   batch has no signals.
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if the filter shapes differ in their
    ///   channel count, or if the signals, their masks, the PSF or the starting model do not match the
    ///   filters. [ADMM](crate::convolutional::Solver::Admm) also requires signals of one extent.
    /// - [`NotFinite`](crate::Error::NotFinite) if an observed sample is infinite, or NaN other
    ///   than in a recording, where it is missing.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if a setting is out of range, the
    ///   constraints conflict, or λ is so large that every code would be zero.
    /// - [`InvalidData`](crate::Error::InvalidData) if `source` is empty, every sample of a batch
    ///   is missing, or the preprocessed signals are all zero.
    /// - [`Overflow`](crate::Error::Overflow) if the local means overflow `T`.
    /// - [`TooLarge`](crate::Error::TooLarge) if the solver's arrays do not fit in memory.
    /// - Any error from loading `source`.
    pub fn fit<T: Scalar>(
        &self,
        source: &(impl Signals<T, N> + ?Sized),
    ) -> Result<Fit<TcscModel<T, N>>> {
        self.run_training(source, None)
    }

    /// Like [`fit`](Self::fit), but calls `checkpoint` with the model after each iteration, for
    /// example to save or render it.
    ///
    /// # Errors
    ///
    /// The same as [`fit`](Self::fit). An error from `checkpoint` ends the run and is returned.
    pub fn fit_with_checkpoints<T: Scalar>(
        &self,
        source: &(impl Signals<T, N> + ?Sized),
        checkpoint: impl Fn(TcscModel<T, N>) -> Result<()> + Sync,
    ) -> Result<Fit<TcscModel<T, N>>> {
        self.run_training(source, Some(&|parts| checkpoint(TcscModel::from_parts(parts))))
    }

    fn run_training<T: Scalar>(
        &self,
        source: &(impl Signals<T, N> + ?Sized),
        checkpoint: Option<ModelCallback<'_, T>>,
    ) -> Result<Fit<TcscModel<T, N>>> {
        let mut start_taps = self.start.iter().flat_map(|model| model.filters().as_slice());
        ensure!(
            T::IS_COMPLEX || start_taps.all(|tap| tap.im == 0.0),
            Error::invalid_data(
                "start",
                "the starting filters are complex, but the signals are real"
            )
        );
        let start = self.start.as_ref().map(TcscModel::cast::<T>);
        let input = LearnInput {
            filter_shapes: &self.filter_shapes,
            options: self.options,
            start: start.as_ref().map(TcscModel::as_parts),
            terms: self.terms,
            batch_count: source.count(),
            load: &|index, filter_shape| {
                let batch = source.load(index)?;
                let mask = source.missing(index);
                let mask = mask.as_ref().map(CowArray::from_tensor);
                let signals = CowArray::new(&batch.shape(), batch.into_vec());
                SignalBatch::new(filter_shape, signals, mask.as_ref().map(CowArray::as_parts))
            },
            observer: self.observer,
            checkpoint,
        };
        let Fit { model, report } = input.learn()?;
        Ok(Fit { model: TcscModel::from_parts(model), report })
    }
}
