//! Conversions between an [`Array`] and the typed values that the convolutional pipelines take.

use crate::convolutional::runtime::CowArray;
use crate::dynamic::{Array, ElementType};
use crate::{Result, Scalar};

impl Array {
    /// Borrows the elements if their type is `T`, and otherwise converts them.
    pub(crate) fn to_cow<T: Scalar>(&self) -> Result<CowArray<'_, T>> {
        self.ensure_no_nodata()?;
        let element = ElementType::of::<T>();
        if self.element() == element {
            return Ok(CowArray::new(self.shape(), self.as_slice::<T>()));
        }
        Ok(CowArray::new(self.shape(), self.rescaled(0.0, 1.0, element)?.into_vec::<T>(element)?))
    }

    pub(crate) fn from_cow<T: Scalar>(array: CowArray<'_, T>) -> Self {
        Self::new(&array.shape, ElementType::of::<T>(), array.values.into_owned())
    }
}
