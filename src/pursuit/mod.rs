//! Sparse coding of vectors by orthogonal matching pursuit (OMP), on any [`Dictionary`].
//!
//! Signals are the columns of a matrix, as are a dictionary's atoms, and
//! `signals ≈ dictionary * codes`.
//!
//! ```
//! use tubal::prelude::*;
//!
//! let dictionary = Tensor::<f64, 2>::random([30, 70], 0);
//! let planted = SparseTensor::from_entries([70, 1], [([4, 0], 2.0), ([41, 0], -1.0)])?;
//! let signal = dictionary.batched_product(&planted.to_dense()?)?;
//!
//! let codes = Omp::new().atoms(5).residual(1e-6).prepare(&dictionary)?.encode(&signal)?;
//! assert!(codes.iter().map(|(index, _)| index).eq([[4, 0], [41, 0]]));
//! # Ok::<(), tubal::Error>(())
//! ```

mod atoms;
mod batch_omp;
mod coder;
mod dictionary;
mod encode;
mod omp;
mod qr;
mod report;

pub use coder::OmpCoder;
pub use dictionary::Dictionary;
pub use omp::Omp;
pub use report::OmpReport;
