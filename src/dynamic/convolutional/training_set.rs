//! The inputs of learning, in memory or loaded on demand.

use std::fmt;
use std::sync::Arc;

use super::input::{ArrangedSignals, SignalInput};
use crate::convolutional::runtime::{CowArray, SignalBatch};
use crate::dynamic::ElementType;
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result, Scalar};

/// The inputs of [`learn_filters`](super::learn_filters), whose extents may differ.
///
/// ```
/// use tubal::dynamic::TrainingSet;
/// use tubal::io::{Array, ElementType};
/// use tubal::prelude::*;
///
/// let generate = |seed| Array::from(Tensor::<f32, 3>::random([2, 4, 100], seed)).into();
/// let mut training_set = TrainingSet::default();
/// training_set.push("first", generate(0))?;
/// training_set.push_lazy("second", [2, 4], ElementType::F32, false, move || Ok(generate(1)));
/// assert_eq!(training_set.signal_count(), 8);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct TrainingSet {
    items: Vec<TrainingItem>,
    channel_count: usize,
    signal_count: usize,
}

#[derive(Clone)]
struct TrainingItem {
    name: String,
    element: ElementType,
    is_image: bool,
    source: Source,
}

#[derive(Clone)]
enum Source {
    InMemory(Box<ArrangedSignals>),
    Lazy(Arc<dyn Fn() -> Result<SignalInput> + Send + Sync>),
}

impl TrainingSet {
    /// Adds `input`, which errors refer to as `name`.
    ///
    /// # Errors
    ///
    /// If `input` lacks axis labels, its mask has other axes, or it has no mask, is not a
    /// recording, and has a value that is not finite.
    pub fn push(&mut self, name: impl Into<String>, input: SignalInput) -> Result<()> {
        let signals = input.arrange(false)?;
        let counts = [signals.values.shape()[0], signals.values.shape()[1]];
        let element = signals.layout.element;
        let is_image = signals.layout.is_image;
        let signals = ArrangedSignals { values: signals.values.into_shared(), ..signals };
        let source = Source::InMemory(Box::new(signals));
        self.push_item(TrainingItem { name: name.into(), element, is_image, source }, counts);
        Ok(())
    }

    /// Adds an input that `load` returns whenever learning needs it, on any thread. `counts` is its
    /// `[channels, signals]`, `element` its type, and `is_image` whether it is a
    /// [`SignalInput::Image`]. A greyscale image is converted to colour if the set has three channels.
    pub fn push_lazy(
        &mut self,
        name: impl Into<String>,
        counts: [usize; 2],
        element: ElementType,
        is_image: bool,
        load: impl Fn() -> Result<SignalInput> + Send + Sync + 'static,
    ) {
        let source = Source::Lazy(Arc::new(load));
        self.push_item(TrainingItem { name: name.into(), element, is_image, source }, counts);
    }

    fn push_item(&mut self, item: TrainingItem, [channel_count, signal_count]: [usize; 2]) {
        self.items.push(item);
        self.channel_count = self.channel_count.max(channel_count);
        self.signal_count += signal_count;
    }

    /// The largest channel count of any input.
    pub fn channel_count(&self) -> usize {
        self.channel_count
    }

    /// The total number of signals in all inputs.
    pub fn signal_count(&self) -> usize {
        self.signal_count
    }

    pub(super) fn item_count(&self) -> usize {
        self.items.len()
    }

    pub(super) fn has_only_images(&self) -> bool {
        self.items.iter().all(|item| item.is_image)
    }

    /// Returns the element type of each input. Those of a set of images must be equal, because
    /// their values would differ in scale.
    pub(super) fn collect_element_types(&self) -> Result<Vec<ElementType>> {
        if let Some(first) = self.items.first()
            && let Some(other) = self.items.iter().find(|item| item.element != first.element)
        {
            let reason = format_args!(
                "the images differ in depth: {} is {}, but {} is {}",
                first.name, first.element, other.name, other.element
            );
            ensure!(!self.has_only_images(), Error::invalid_data("source", reason));
        }
        Ok(self.items.iter().map(|item| item.element).collect())
    }

    /// Returns the input at `index`, validated for filters of `filter_shape`. It is borrowed if it is
    /// in memory and has the type `T`.
    pub(super) fn load_batch<T: Scalar>(
        &self,
        index: usize,
        filter_shape: &[usize],
    ) -> Result<SignalBatch<'_, T>> {
        let ArrangedSignals { values, layout } = match &self.items[index].source {
            Source::InMemory(signals) if signals.values.element() == ElementType::of::<T>() => {
                let ArrangedSignals { values, layout } = &**signals;
                // The preprocessed signals and two residuals.
                memory::ensure_address_space(values.shape(), 3.0 * values.as_bytes().len() as f64)?;
                return layout.build_batch(filter_shape, values.to_cow()?, layout.to_mask());
            }
            Source::InMemory(signals) => ArrangedSignals::clone(signals),
            Source::Lazy(load) => load()?.promote_channels(self.channel_count)?.arrange(false)?,
        };
        let shape = values.shape().to_vec();
        // The copy, the preprocessed signals and two residuals.
        let value_count: usize = shape.iter().product();
        memory::ensure_address_space(&shape, 4.0 * (value_count * size_of::<T>()) as f64)?;
        let signals = CowArray::new(&shape, values.into_vec::<T>(ElementType::of::<T>())?);
        layout.build_batch(filter_shape, signals, layout.to_mask())
    }
}

impl fmt::Debug for TrainingSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.items.iter().map(|item| &item.name)).finish()
    }
}
