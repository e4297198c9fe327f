//! `save` and `load` methods, for callers that know the order and precision at compile time.

use std::path::Path;

use crate::convolutional::{Codes, TcscModel};
use crate::dictionary::PatchModel;
use crate::dynamic::{StoredCodes, StoredCompressed, StoredDictionary, StoredModel};
use crate::io::{Output, with_path_context};
use crate::restore::Compressed;
use crate::{Real, Result, Scalar};

impl<T: Scalar, const N: usize> TcscModel<T, N> {
    /// Writes an NPZ file, which the CLI also reads.
    ///
    /// # Errors
    ///
    /// If `path` does not name an NPZ file, or cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        StoredModel::from(self).write(&Output::new(path)?)
    }

    /// Reads a model of order `N`, or a plain array of filters. [`StoredModel`] reads any order.
    ///
    /// # Errors
    ///
    /// As for [`StoredModel::read`] and [`StoredModel::into_model`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_path_context(path.as_ref(), || Ok(StoredModel::read(&path)?.into_model()?))
    }
}

impl<T: Scalar, const N: usize> Codes<T, N> {
    /// Writes a copy of the codes to an NPZ file. [`StoredCodes`] avoids the copy by taking
    /// ownership.
    ///
    /// # Errors
    ///
    /// As for [`Output::new`] and [`StoredCodes::write`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        StoredCodes::from(self.clone()).write(&Output::new(path)?)
    }

    /// Reads codes of order `N`, or a plain array of them.
    ///
    /// # Errors
    ///
    /// As for [`StoredCodes::read`] and [`StoredCodes::into_codes`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_path_context(path.as_ref(), || Ok(StoredCodes::read(&path)?.into_codes()?))
    }
}

impl<T: Real> PatchModel<T> {
    /// Writes an NPZ file, which the CLI also reads.
    ///
    /// # Errors
    ///
    /// If `path` does not name an NPZ file, or cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        StoredDictionary::from(self).write(&Output::new(path)?)
    }

    /// Reads a model, or a plain matrix whose columns are atoms.
    ///
    /// # Errors
    ///
    /// As for [`StoredDictionary::read`] and [`StoredDictionary::into_model`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_path_context(path.as_ref(), || Ok(StoredDictionary::read(&path)?.into_model()?))
    }
}

impl<T: Real, const N: usize, Tr: Clone> Compressed<T, N, Tr>
where
    StoredCompressed: From<Self>,
{
    /// Writes an NPZ file, which [`StoredCompressed`] and the CLI read. The transform must be the
    /// DFT or the DCT.
    ///
    /// # Errors
    ///
    /// If `path` does not name an NPZ file, or cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        StoredCompressed::from(self.clone()).write(&Output::new(path)?)
    }
}
