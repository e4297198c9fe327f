//! Convolutional codes whose order and precision are known only at run time.

use std::borrow::Cow;

use crate::convolutional::runtime::CodeParts;
use crate::convolutional::{Boundary, Codes};
use crate::dynamic::{Array, ElementType, Form, SparseArray, StoredModel};
use crate::signal::Removed;
use crate::support::error::ensure;
use crate::{Error, Result, Scalar};

/// The stored form of [`Codes`] of any order and precision.
///
/// ```
/// use tubal::io::{Output, StoredCodes};
/// use tubal::prelude::*;
///
/// # let directory = tempfile::tempdir().unwrap();
/// let path = directory.path().join("codes.npz");
/// let model = TcscModel::new(Tensor::<f64, 3>::random([1, 4, 5], 0))?;
/// let codes = model.encode(&Tensor::random([1, 1, 50], 1))?.codes;
/// StoredCodes::from(codes.clone()).write(&Output::new(&path)?)?;
/// assert_eq!(StoredCodes::read(&path)?.into_codes::<f64, 3>()?, codes);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct StoredCodes {
    pub(crate) sparse: SparseArray,
    pub(crate) offset: Option<Array>,
    pub(crate) gain: Option<Array>,
    pub(crate) boundary: Boundary,
    pub(crate) fingerprint: Option<u32>,
    /// The form of the encoded signals, if known.
    pub form: Option<Form>,
    /// The [`checksum`](crate::io::StoredModel::checksum) of the model that encoded them, if known.
    pub checksum: Option<u32>,
}

impl StoredCodes {
    /// Creates codes from the coefficients `[filters, signals, extent...]`. They have no offset,
    /// gain or fingerprint, and decoding validates them.
    pub fn new(sparse: SparseArray, boundary: Boundary) -> Self {
        Self {
            sparse,
            offset: None,
            gain: None,
            boundary,
            fingerprint: None,
            form: None,
            checksum: None,
        }
    }

    /// Sets the [offset and gain](Removed) that decoding restores. Each has the signals' shape.
    pub fn with_removed(self, offset: Option<Array>, gain: Option<Array>) -> Self {
        Self { offset, gain, ..self }
    }

    /// Sets or removes the [`fingerprint`](Self::fingerprint).
    pub fn with_fingerprint(self, fingerprint: Option<u32>) -> Self {
        Self { fingerprint, ..self }
    }

    /// The local mean, if preprocessing subtracted it.
    pub fn offset(&self) -> Option<&Array> {
        self.offset.as_ref()
    }

    /// The local standard deviation, if preprocessing divided by it.
    pub fn gain(&self) -> Option<&Array> {
        self.gain.as_ref()
    }

    /// The boundary condition used for encoding.
    pub fn boundary(&self) -> Boundary {
        self.boundary
    }

    /// The hash of the filters that encoded the codes. Decoding rejects other filters.
    pub fn fingerprint(&self) -> Option<u32> {
        self.fingerprint
    }

    /// The coefficients, `[filters, signals, extent...]`.
    pub fn sparse(&self) -> &SparseArray {
        &self.sparse
    }

    /// Returns true if decoding needs more than the coefficients: an open boundary, or the offset
    /// or gain that preprocessing removed.
    pub fn has_more(&self) -> bool {
        self.offset.is_some() || self.gain.is_some() || self.boundary == Boundary::Open
    }

    /// Compares `model` with the [`checksum`](Self::checksum) of codes that have no fingerprint,
    /// as version 0.1 wrote them. Decoding checks all other codes itself.
    ///
    /// Returns false if the comparison is inconclusive: the checksums differ, but `model` has a
    /// lower precision than the codes, so it may be a rounded copy of theirs.
    ///
    /// # Errors
    ///
    /// If the codes were encoded with other filters.
    pub fn verify_checksum(&self, model: &StoredModel) -> Result<bool> {
        let (None, Some(expected)) = (self.fingerprint, self.checksum) else { return Ok(true) };
        let filters = model.filters();
        let is_match = [filters.element(), ElementType::F32, ElementType::F64]
            .into_iter()
            .flat_map(|element| filters.clone().cast(element))
            .any(|filters| crc32fast::hash(filters.as_bytes()) == expected);
        ensure!(
            is_match || filters.element().size() < self.sparse.values().element().size(),
            Error::invalid_data(
                "codes",
                format_args!(
                    "they are from another model: they were encoded with other filters than these {:?}",
                    filters.shape()
                )
            )
        );
        Ok(is_match)
    }

    /// Converts to [`Codes`] in precision `T`.
    ///
    /// # Errors
    ///
    /// If the order is not `N`, or the values cannot be [cast](Array::cast) to `T`.
    pub fn into_codes<T: Scalar, const N: usize>(self) -> Result<Codes<T, N>> {
        let to_tensor = |array: Option<Array>| array.map(Array::into_tensor).transpose();
        let removed = Removed { offset: to_tensor(self.offset)?, gain: to_tensor(self.gain)? };
        let mut sparse = self.sparse.into_tensor()?;
        sparse.fingerprint = self.fingerprint;
        Ok(Codes { sparse, removed, boundary: self.boundary })
    }

    pub(crate) fn to_parts<T: Scalar>(&self) -> Result<CodeParts<'_, T>> {
        Ok(CodeParts {
            offset: self.offset.as_ref().map(Array::to_cow).transpose()?,
            gain: self.gain.as_ref().map(Array::to_cow).transpose()?,
            ..self.to_coefficient_parts()?
        })
    }

    /// [`to_parts`](Self::to_parts) without the offset and the gain, which are as large as the signals.
    pub(crate) fn to_coefficient_parts<T: Scalar>(&self) -> Result<CodeParts<'_, T>> {
        Ok(CodeParts {
            shape: self.sparse.shape.clone(),
            entries: Cow::Owned(self.sparse.to_entries()?),
            offset: None,
            gain: None,
            boundary: self.boundary,
            fingerprint: self.fingerprint,
        })
    }

    pub(crate) fn from_parts<T: Scalar>(parts: CodeParts<'_, T>) -> Self {
        Self::new(
            SparseArray::from_entries(&parts.shape, parts.entries.into_owned()),
            parts.boundary,
        )
        .with_removed(parts.offset.map(Array::from_cow), parts.gain.map(Array::from_cow))
        .with_fingerprint(parts.fingerprint)
    }
}

impl<T: Scalar, const N: usize> From<Codes<T, N>> for StoredCodes {
    fn from(Codes { sparse, removed, boundary }: Codes<T, N>) -> Self {
        Self::new(SparseArray::from(&sparse), boundary)
            .with_removed(removed.offset.map(Array::from), removed.gain.map(Array::from))
            .with_fingerprint(sparse.fingerprint)
    }
}
