//! Models, codes and compressed tensors in the form in which `io` stores them.

pub(crate) mod codes;
pub(crate) mod compressed;
pub(crate) mod dictionary;
pub(crate) mod model;
