//! Compression to a target error or file size, and decompression.

use super::options::{LowRankOptions, LowRankTransform};
use crate::dynamic::precision::dispatch;
use crate::dynamic::stored::compressed::{Arrangement, Metadata};
use crate::dynamic::{Data, Precision, StoredCompressed, Warning, select_scalar};
use crate::restore::compress::CompressionTarget;
use crate::restore::{Compression, Decomposition};
use crate::support::error::ensure;
use crate::{Error, Real, Result};

/// The result of [`io::compress`](crate::io::compress).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompressedData {
    /// The compressed tensor, with its shape, triplet count and error.
    pub stored: StoredCompressed,
    /// The decomposition that was chosen or requested.
    pub decomposition: Decomposition,
    /// The size of its file.
    pub file_bytes: usize,
    /// The size of the input's values and alpha, divided by `file_bytes`.
    pub ratio: f64,
    /// [`Warning::NoSizeReduction`], if it applies.
    pub warnings: Vec<Warning>,
}

/// [`io::compress`](crate::io::compress), for a file format whose headers take
/// `count_header_bytes(metadata)` bytes.
pub(crate) fn compress_data(
    data: Data,
    compression: &Compression,
    options: &LowRankOptions,
    count_header_bytes: fn(Metadata) -> Result<usize>,
) -> Result<CompressedData> {
    let is_requested =
        options.rows.is_some() || options.columns.is_some() || options.transform.is_some();
    let roles = is_requested.then(|| options.resolve_roles(&data)).transpose()?;
    let Data { array, form } = data;
    let element = array.element();
    ensure!(
        !element.is_complex(),
        Error::invalid_data("array", format_args!("the values are {element}, but must be real"))
    );
    // Integers with no-data samples were read as floats.
    let integer_range =
        compression
            .integer_range
            .or(if array.nodata().is_some() { form.element } else { element }.integers());
    let arrangement = match roles.clone() {
        Some(roles) => Arrangement::Requested {
            roles,
            is_dct: options.transform == Some(LowRankTransform::Dct),
        },
        None => Arrangement::Original(array.shape().to_vec()),
    };
    let metadata =
        Metadata::new(arrangement, Some(form.clone()), options.select_scalar(&form), integer_range);
    let raw_bytes = array.shape().iter().product::<usize>() * form.element.size()
        + form.alpha.as_ref().map_or(0, |alpha| alpha.as_bytes().len());
    let header_bytes = count_header_bytes(metadata.clone())?;
    let restore_target = |error| restore_size_target(error, compression);
    let mut settings = match compression.resolve_target(raw_bytes)? {
        CompressionTarget::Error(error) => Compression::to_error(error),
        CompressionTarget::Bytes(bytes) => {
            ensure!(
                bytes >= header_bytes,
                restore_target(Error::invalid_parameter(
                    "bytes",
                    bytes,
                    format_args!(
                        "the metadata alone needs {header_bytes} bytes, more than the target size of {bytes} bytes"
                    )
                ))
            );
            Compression::to_bytes(bytes - header_bytes)
        }
    };
    settings.integer_range = integer_range;
    let result = match roles {
        Some(roles) => options
            .arrange_array(array, &form, roles)?
            .compress(&settings, form)
            .map(|stored| (stored, Decomposition::Requested)),
        None => StoredCompressed::compress(&array, &settings, metadata),
    };
    let (stored, decomposition) = result.map_err(restore_target)?;
    let file_bytes = header_bytes + stored.bytes();
    let ratio = raw_bytes as f64 / file_bytes as f64;
    let warning = (file_bytes > raw_bytes).then_some(Warning::NoSizeReduction { raw_bytes });
    Ok(CompressedData {
        stored,
        decomposition,
        file_bytes,
        ratio,
        warnings: Vec::from_iter(warning),
    })
}

/// Puts the caller's `target` in an error about the byte count that was derived from it.
fn restore_size_target(mut error: Error, target: &Compression) -> Error {
    if let Error::InvalidParameter { name, value, .. } = &mut error
        && *name == "bytes"
    {
        if let Some(ratio) = target.ratio {
            *name = "ratio";
            *value = ratio.to_string();
        } else if let Some(bytes) = target.bytes {
            *value = bytes.to_string();
        }
    }
    error
}

/// [`StoredCompressed::decompress`] in `precision`, or by default in that of the compression.
/// [`io::compress`](crate::io::compress) is its inverse.
///
/// ```
/// use tubal::prelude::*;
///
/// let cube = Tensor::<f64, 3>::random([9, 8, 7], 0);
/// let target = Compression::to_error(0.1);
/// let compressed = tubal::io::compress(cube.clone().into(), &target, &Default::default())?;
/// let restored = tubal::dynamic::decompress(compressed.stored, None)?.into_tensor::<f64, 3>()?;
/// assert!((restored - &cube).norm() <= 0.1 * cube.norm());
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// As for [`StoredCompressed::decompress`].
pub fn decompress(stored: StoredCompressed, precision: Option<Precision>) -> Result<Data> {
    fn decompress_as<T: Real>(stored: StoredCompressed) -> Result<Data> {
        stored.decompress::<T>()
    }
    dispatch!(Real, select_scalar(precision, &[stored.precision()]), decompress_as(stored))
}
