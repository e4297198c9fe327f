//! Writing results: output options and filter mosaics.

pub mod destination;
pub mod factors;
pub mod mosaic;
