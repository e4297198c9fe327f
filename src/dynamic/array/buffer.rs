//! The memory of an array, which it owns or shares.

use std::any::Any;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::support::memory;

/// A type-erased vector. It keeps its concrete type, so that it can become a tensor without a copy.
pub(crate) trait Buffer: Any + Send + Sync {
    fn as_bytes(&self) -> &[u8];
    fn as_bytes_mut(&mut self) -> &mut [u8];
    fn clone_box(&self) -> Box<dyn Buffer>;
}

impl<T: Pod + Send + Sync> Buffer for Vec<T> {
    fn as_bytes(&self) -> &[u8] {
        cast_slice(self)
    }
    fn as_bytes_mut(&mut self) -> &mut [u8] {
        cast_slice_mut(self)
    }
    fn clone_box(&self) -> Box<dyn Buffer> {
        Box::new(memory::copy_to_vec(self))
    }
}

pub(super) enum Memory {
    Owned(Box<dyn Buffer>),
    /// Read-only bytes, which their owner keeps alive.
    Shared(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

impl Memory {
    pub(super) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Owned(buffer) => buffer.as_bytes(),
            Self::Shared(owner) => (**owner).as_ref(),
        }
    }
}

impl Clone for Memory {
    fn clone(&self) -> Self {
        match self {
            Self::Owned(buffer) => Self::Owned(buffer.clone_box()),
            Self::Shared(owner) => Self::Shared(Arc::clone(owner)),
        }
    }
}

/// Makes a [`Buffer`] the owner of [`Memory::Shared`].
pub(super) struct SharedBuffer(pub(super) Box<dyn Buffer>);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
