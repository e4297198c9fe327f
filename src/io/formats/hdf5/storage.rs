//! A workaround for data layout messages of version 2, which HDF5 1.6 and early MATLAB wrote.
//!
//! They have the fields of version 1, but hdf5-reader 0.13 skips 3 reserved bytes instead of 5. So
//! it is shown them as version 1.

use hdf5_reader::error::Result;
use hdf5_reader::{Storage, StorageBuffer};

const LAYOUT_MESSAGE_TYPE: u16 = 8;

pub(super) struct PatchedStorage<S>(pub S);

impl<S: Storage> Storage for PatchedStorage<S> {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer> {
        let buffer = self.0.read_range(offset, len)?;
        let Some(version_offset) = find_layout_version_2(&buffer) else { return Ok(buffer) };
        let mut header = buffer.to_vec();
        header[version_offset] = 1;
        Ok(StorageBuffer::from_vec(header))
    }
}

/// Returns the offset of a layout message of version 2, if `bytes` are exactly one object header of
/// version 1. Its prefix has 16 bytes, and that of each message 8.
fn find_layout_version_2(bytes: &[u8]) -> Option<usize> {
    let (prefix, mut messages) = bytes.split_first_chunk::<16>()?;
    let messages_len = u32::try_from(messages.len()).ok()?;
    if prefix[..2] != [1, 0] || prefix[8..12] != messages_len.to_le_bytes() {
        return None;
    }
    let mut version_offset = None;
    while !messages.is_empty() {
        let (prefix, rest) = messages.split_first_chunk::<8>()?;
        let [message_type, body_len] =
            [0, 2].map(|index| u16::from_le_bytes([prefix[index], prefix[index + 1]]));
        if message_type == LAYOUT_MESSAGE_TYPE && rest.first() == Some(&2) {
            version_offset = Some(bytes.len() - rest.len());
        }
        messages = rest.get(body_len.into()..)?;
    }
    version_offset
}

#[cfg(test)]
mod tests;
