//! Decoding of stored codes, to signals or to events.

use super::model::ChannelMode;
use crate::convolutional::Event;
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Data, Precision, StoredCodes, StoredModel, Warning, select_scalar};
use crate::support::memory;
use crate::{Result, Scalar};

/// The result of [`decode_signals`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DecodeResult {
    /// The signals in the [form](StoredCodes::form) of the codes, or else as
    /// `[channels, signals, extent...]`.
    pub data: Data,
    /// [`Warning::UnverifiedModel`] and [`Warning::MissingPreprocessing`], where they apply.
    pub warnings: Vec<Warning>,
}

/// [`TcscModel::decode`](crate::convolutional::TcscModel::decode) at any order. `channels` must be
/// as for encoding. The default `precision` is that of the filters and the codes.
///
/// ```
/// use tubal::dynamic::decode_signals;
/// use tubal::io::{SparseArray, StoredCodes, StoredModel};
/// use tubal::prelude::*;
///
/// let filters = Tensor::from_vec([1, 1, 2], vec![1.0, -1.0])?;
/// let model = StoredModel::new(filters.into(), Default::default())?;
/// let sparse = SparseArray::new(&[1, 1, 3], vec![0, 0, 1], Tensor::from_vec([1], vec![3.0])?.into())?;
/// let decoded = decode_signals(&model, StoredCodes::new(sparse, Boundary::Circular), None, None)?;
/// assert_eq!(decoded.data.into_tensor::<f64, 3>()?.as_slice(), [0.0, 3.0, -3.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// As for that method, [`StoredModel::regroup_channels`] and [`StoredCodes::verify_checksum`].
#[doc(alias = "conv_sparse_decode", alias = "inverse_transform")]
pub fn decode_signals(
    model: &StoredModel,
    codes: StoredCodes,
    channels: Option<ChannelMode>,
    precision: Option<Precision>,
) -> Result<DecodeResult> {
    let mut warnings = Vec::new();
    if !codes.verify_checksum(model)? {
        warnings.push(Warning::UnverifiedModel);
    }
    let support = model.filters.shape().get(2..).unwrap_or_default();
    if codes.form.is_none() && codes.offset.is_none() && !model.preprocess().is_identity(support) {
        warnings.push(Warning::MissingPreprocessing);
    }
    let element_types = [model.filters.element(), codes.sparse.values.element()];
    let scalar = select_scalar(precision, &element_types);
    let signals = dispatch!(Scalar, scalar, decode_as(model, &codes, channels))?;
    let form = { codes }.form;
    let data = match form {
        Some(form) => Data::from_signals(signals, form)?,
        // Only signals with two extents can be assumed to be images.
        None if signals.shape().len() == 4 => Data::from(signals).with_axes("cnyx")?,
        None => signals.into(),
    };
    Ok(DecodeResult { data, warnings })
}

fn decode_as<T: Scalar>(
    model: &StoredModel,
    codes: &StoredCodes,
    channels: Option<ChannelMode>,
) -> Result<Array> {
    // Each non-zero is held as an entry, by signal and by block. The last two grow by doubling.
    let shape = codes.sparse.shape();
    let value_count: f64 = shape.iter().skip(1).map(|&length| length as f64).product();
    let channel_count = model.filters.shape().first().copied().unwrap_or(1);
    let signal_bytes = value_count * (channel_count * size_of::<T>()) as f64;
    memory::ensure_address_space(
        shape,
        96.0 * codes.sparse.non_zeros() as f64 + 2.0 * signal_bytes,
    )?;
    model.to_regrouped_parts::<T>(channels)?.decode(&codes.to_parts()?).map(Array::from_cow)
}

/// [`TcscModel::events`](crate::convolutional::TcscModel::events), in `f64`. `channels` must be as
/// for encoding.
///
/// ```
/// use tubal::io::{StoredCodes, StoredModel};
/// use tubal::prelude::*;
///
/// let filters = Tensor::from_vec([1, 1, 3], vec![0.1, 0.2, 0.9])?;
/// let model = StoredModel::new(filters.into(), Default::default())?;
/// let sparse = SparseTensor::from_entries([1, 1, 50], [([0, 0, 20], 3.0)])?;
/// let codes = StoredCodes::new((&sparse).into(), Boundary::Circular);
/// assert_eq!(tubal::dynamic::find_events(&model, &codes, None)?[0].position, 22);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// [`InvalidShape`](crate::Error::InvalidShape) unless the filters are real with one extent, and as for that
/// method and [`StoredModel::regroup_channels`].
pub fn find_events(
    model: &StoredModel,
    codes: &StoredCodes,
    channels: Option<ChannelMode>,
) -> Result<Vec<Event<f64>>> {
    model.to_regrouped_parts(channels)?.find_events(&codes.to_coefficient_parts()?)
}
