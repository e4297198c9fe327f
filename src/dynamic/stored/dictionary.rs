//! Patch dictionaries whose order and precision are known only at run time.

use crate::dictionary::PatchModel;
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, select_scalar};
use crate::kronecker::KroneckerSum;
use crate::tensor::Tensor;
use crate::{Real, Result};

/// The stored form of a [`PatchModel`] of any precision.
///
/// ```
/// use tubal::io::{Output, StoredDictionary};
/// use tubal::prelude::*;
///
/// # let directory = tempfile::tempdir().unwrap();
/// let path = directory.path().join("model.npz");
/// let model = Odct::new([(8, 16), (8, 16)]).model::<f32>()?;
/// StoredDictionary::from(&model).write(&Output::new(&path)?)?;
/// assert_eq!(StoredDictionary::read(&path)?.into_model::<f32>()?.matrix(), model.matrix());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDictionary {
    pub(crate) matrix: Array,
    /// The patch shape, or `None` for a plain matrix.
    pub(crate) patch: Option<Vec<usize>>,
    pub(crate) scale: Option<Array>,
    pub(crate) factors: Vec<Array>,
}

impl StoredDictionary {
    /// Creates a dictionary whose atoms are the columns of `matrix`, without normalizing them.
    pub fn from_matrix(matrix: Array) -> Self {
        Self { matrix, patch: None, scale: None, factors: Vec::new() }
    }

    /// Rebuilds a dictionary from its [`matrix`](Self::matrix), [`patch`](Self::patch),
    /// [`scale`](Self::scale) and [`factors`](Self::factors). They are validated when it is used.
    ///
    /// ```
    /// use tubal::io::StoredDictionary;
    /// use tubal::prelude::*;
    ///
    /// let stored = StoredDictionary::from(&Odct::new([(4, 8), (4, 8)]).model::<f32>()?);
    /// let rebuilt = StoredDictionary::from_parts(
    ///     stored.matrix().clone(),
    ///     stored.patch().to_vec(),
    ///     stored.scale().cloned(),
    ///     stored.factors().to_vec(),
    /// );
    /// assert_eq!(rebuilt, stored);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn from_parts(
        matrix: Array,
        patch: Vec<usize>,
        scale: Option<Array>,
        factors: Vec<Array>,
    ) -> Self {
        Self { matrix, patch: Some(patch), scale, factors }
    }

    /// The atoms as columns, `[length, atoms]`. Those of a plain matrix are not normalized.
    pub fn matrix(&self) -> &Array {
        &self.matrix
    }

    /// The shape of a patch.
    pub fn patch(&self) -> &[usize] {
        let shape = self.matrix.shape();
        self.patch.as_deref().unwrap_or(&shape[..shape.len().min(1)])
    }

    /// The [`scale`](PatchModel::scale) of each atom. A plain matrix has none.
    pub fn scale(&self) -> Option<&Array> {
        self.scale.as_ref()
    }

    /// The Kronecker factors of each mode, `[terms, length, atoms]`. Empty without structure.
    pub fn factors(&self) -> &[Array] {
        &self.factors
    }

    /// Renders the atoms as by [`PatchModel::mosaic`].
    ///
    /// # Errors
    ///
    /// As for [`into_model`](Self::into_model).
    pub fn mosaic(&self) -> Result<Tensor<f32, 3>> {
        fn render_atoms<T: Real>(dictionary: &StoredDictionary) -> Result<Tensor<f32, 3>> {
            Ok(dictionary.clone().into_model::<T>()?.mosaic())
        }
        dispatch!(Real, select_scalar(None, &[self.matrix.element()]), render_atoms(self))
    }

    /// Returns true if the dictionary is a sum of Kronecker products.
    pub fn is_structured(&self) -> bool {
        !self.factors.is_empty()
    }

    /// Converts to a model in precision `T`, with unit-norm atoms. A structured model is built from
    /// its factors.
    ///
    /// # Errors
    ///
    /// As for [`Array::into_tensor`], and for [`PatchModel::from_matrix`] or
    /// [`PatchModel::from_kronecker`].
    pub fn into_model<T: Real>(self) -> Result<PatchModel<T>> {
        if !self.is_structured() {
            let patch = self.patch().to_vec();
            return PatchModel::from_matrix(&patch, self.matrix.into_tensor()?);
        }
        let factors = self.factors.into_iter().map(Array::into_tensor).collect::<Result<_>>()?;
        PatchModel::from_kronecker(KroneckerSum::new(factors)?)
    }
}

impl<T: Real> From<&PatchModel<T>> for StoredDictionary {
    fn from(model: &PatchModel<T>) -> Self {
        let factors = model.structure().map_or(&[][..], KroneckerSum::factors);
        Self {
            matrix: model.matrix().clone().into(),
            patch: Some(model.patch().to_vec()),
            scale: Some(
                Tensor::from_row_major([model.scale().len()], model.scale().to_vec()).into(),
            ),
            factors: factors.iter().map(|factor| factor.clone().into()).collect(),
        }
    }
}
