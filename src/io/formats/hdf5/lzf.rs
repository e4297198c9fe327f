//! Decompression of LZF, the filter that h5py adds to HDF5.

use hdf5_reader::error::{Error, Result};
use hdf5_reader::messages::filter_pipeline::FilterDescription;

/// The filter's number in The HDF Group's registry.
pub(super) const FILTER_ID: u16 = 32000;

/// Decodes one chunk. Its length is at most 88 times that of `input`, and the caller checks it.
pub(super) fn decode_chunk(_: &FilterDescription, input: &[u8], _: usize) -> Result<Vec<u8>> {
    decompress(input).ok_or_else(|| Error::DecompressionError("invalid LZF data".into()))
}

/// The top 3 bits of each control byte are 0 for a run of literals, and otherwise give the length
/// of a copy of earlier output. Returns `None` if a token is truncated or starts before the output.
fn decompress(mut input: &[u8]) -> Option<Vec<u8>> {
    let mut output = Vec::with_capacity(2 * input.len());
    while let Some(&control) = input.split_off_first() {
        let low_bits = usize::from(control & 0x1f);
        let copy_len = match usize::from(control >> 5) {
            0 => {
                output.extend_from_slice(input.split_off(..low_bits + 1)?);
                continue;
            }
            7 => 9 + usize::from(*input.split_off_first()?),
            length => 2 + length,
        };
        let distance = (low_bits << 8) + usize::from(*input.split_off_first()?) + 1;
        let start = output.len().checked_sub(distance)?;
        let end = output.len() + copy_len;
        // A copy may overlap its source, which then repeats.
        while output.len() < end {
            let length = (end - output.len()).min(output.len() - start);
            output.extend_from_within(start..start + length);
        }
    }
    Some(output)
}

#[cfg(test)]
mod tests;
