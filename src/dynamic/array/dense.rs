//! An array whose order and element type are known only at run time.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice};
use rayon::prelude::*;

use super::buffer::{Buffer, Memory, SharedBuffer};
use super::element::WideValue;
use crate::dynamic::ElementType;
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::copy;
use crate::tensor::{Tensor, ensure_finite, strided};
use crate::{Complex, Error, Result, Scalar};

/// The number of elements converted through [`WideValue`] at a time, small enough for the L1 cache.
const BLOCK_LEN: usize = 512;

/// A row-major array whose order and element type are known at run time.
///
/// ```
/// use tubal::io::{Array, ElementType};
/// use tubal::prelude::*;
///
/// let levels = Array::from(Tensor::from_vec([3], vec![-4.0, 99.6, 300.0])?);
/// let pixels = levels.cast(ElementType::U8)?;
/// assert_eq!(pixels.into_tensor::<f32, 1>()?.as_slice(), [0.0, 100.0, 255.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
pub struct Array {
    shape: Vec<usize>,
    element: ElementType,
    values: Memory,
    pub(crate) nodata: Option<f64>,
}

impl Array {
    /// `values` must have the Rust type of `element`, and one entry for each element of `shape`.
    pub(crate) fn new(shape: &[usize], element: ElementType, values: impl Buffer) -> Self {
        debug_assert_eq!(values.as_bytes().len(), shape.iter().product::<usize>() * element.size());
        Self {
            shape: shape.to_vec(),
            element,
            values: Memory::Owned(Box::new(values)),
            nodata: None,
        }
    }

    pub(crate) fn zeros(shape: &[usize], element: ElementType) -> Result<Self> {
        Ok(Self {
            shape: shape.to_vec(),
            element,
            values: Memory::Owned(element.allocate_zeroed(shape)?),
            nodata: None,
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The elements in row-major order and native byte order.
    pub fn as_bytes(&self) -> &[u8] {
        self.values.as_bytes()
    }

    /// [`as_bytes`](Self::as_bytes), mutably. Shared memory is copied first.
    ///
    /// # Panics
    ///
    /// If that copy does not fit in memory.
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        if let Memory::Shared(_) = self.values {
            let buffer = self.copy_to_buffer().expect("a copy of a shared array fits in memory");
            self.values = Memory::Owned(buffer);
        }
        let Memory::Owned(buffer) = &mut self.values else { unreachable!() };
        buffer.as_bytes_mut()
    }

    fn copy_to_buffer(&self) -> Result<Box<dyn Buffer>> {
        let mut buffer = self.element.allocate_zeroed(&self.shape)?;
        buffer.as_bytes_mut().copy_from_slice(self.as_bytes());
        Ok(buffer)
    }

    /// An array that borrows the bytes of `owner`, such as a NumPy array or a memory map. They are
    /// its elements in row-major order and this machine's byte order, and are never written to.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use tubal::io::{Array, ElementType};
    ///
    /// let pixels = Arc::new([1u8, 2, 3, 4, 5, 6]);
    /// let array = Array::from_shared(&[2, 3], ElementType::U8, pixels.clone())?;
    /// assert_eq!(array.as_bytes().as_ptr(), pixels.as_ptr());
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidData`] if the bytes do not fill `shape`, or are not aligned for `element`.
    pub fn from_shared(
        shape: &[usize],
        element: ElementType,
        owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    ) -> Result<Self> {
        let bytes = (*owner).as_ref();
        let element_count = memory::count_elements::<u8>(shape)?;
        ensure!(
            element_count.checked_mul(element.size()) == Some(bytes.len()),
            Error::invalid_data(
                "owner",
                format_args!("{} bytes are not a {element} array of shape {shape:?}", bytes.len())
            )
        );
        if bytes.is_empty() {
            return Self::zeros(shape, element);
        }
        ensure!(
            bytes.as_ptr().addr().is_multiple_of(element.part_size()),
            Error::invalid_data("owner", format_args!("the bytes are not aligned for {element}"))
        );
        Ok(Self { shape: shape.to_vec(), element, values: Memory::Shared(owner), nodata: None })
    }

    /// The same array, whose clones share its memory instead of copying it.
    pub fn into_shared(self) -> Self {
        let Memory::Owned(buffer) = self.values else { return self };
        Self { values: Memory::Shared(Arc::new(SharedBuffer(buffer))), ..self }
    }

    /// The same array in memory of its own. Shared memory is copied.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use tubal::io::{Array, ElementType};
    ///
    /// let pixels = Arc::new([1u8, 2, 3]);
    /// let array = Array::from_shared(&[3], ElementType::U8, pixels.clone())?.into_owned()?;
    /// assert_eq!(array.as_bytes(), [1, 2, 3]);
    /// assert_eq!(Arc::strong_count(&pixels), 1);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`] if the copy does not fit in memory.
    pub fn into_owned(mut self) -> Result<Self> {
        if let Memory::Shared(_) = self.values {
            self.values = Memory::Owned(self.copy_to_buffer()?);
        }
        Ok(self)
    }

    /// The array in the scalar type `T`, ready for [`as_slice`](Self::as_slice). It is not copied
    /// if it has that type already.
    pub(crate) fn into_scalar<T: Scalar>(self) -> Result<Self> {
        self.ensure_no_nodata()?;
        self.cast(ElementType::of::<T>())
    }

    /// The elements in row-major order. Panics unless their type is `T`.
    pub(crate) fn as_slice<T: Scalar>(&self) -> &[T] {
        assert_eq!(self.element, ElementType::of::<T>());
        cast_slice(self.as_bytes())
    }

    /// Converts the array to a tensor, without a copy if its element type is already `T`.
    ///
    /// # Errors
    ///
    /// If the order is not `N`, if [`nodata`](Self::nodata) is set, or if the [`cast`](Self::cast)
    /// to `T` fails.
    pub fn into_tensor<T: Scalar, const N: usize>(self) -> Result<Tensor<T, N>> {
        self.ensure_no_nodata()?;
        let shape = to_fixed_order(&self.shape)?;
        Ok(Tensor::from_row_major(shape, self.into_vec(ElementType::of::<T>())?))
    }

    /// Casts the elements to `element`, whose Rust type must be `T`.
    pub(crate) fn into_vec<T: Pod>(self, element: ElementType) -> Result<Vec<T>> {
        let array = self.cast(element)?;
        let values: Box<dyn Any> = match array.values {
            Memory::Owned(buffer) => buffer,
            Memory::Shared(_) => array.copy_to_buffer()?,
        };
        Ok(*values.downcast().expect("each element type has one Rust type"))
    }

    /// Converts to the nearest values of type `element`. Integers are rounded and saturate.
    ///
    /// # Errors
    ///
    /// If complex values would become real, finite values infinite or [missing](Self::nodata)
    /// values integers, or if the result does not fit in memory.
    #[doc(alias("astype"))]
    pub fn cast(self, element: ElementType) -> Result<Self> {
        if element == self.element { Ok(self) } else { self.rescaled(0.0, 1.0, element) }
    }

    /// Returns `(value - origin) * factor` for each value, converted as by [`cast`](Self::cast).
    ///
    /// # Errors
    ///
    /// As for [`cast`](Self::cast).
    pub fn rescaled(&self, origin: f64, factor: f64, element: ElementType) -> Result<Self> {
        let source_element = self.element;
        let keeps_imaginary_part = element.is_complex() || !source_element.is_complex();
        ensure!(
            keeps_imaginary_part,
            Error::invalid_data(
                "array",
                format_args!("the values are {source_element}, but must be real")
            )
        );
        if !element.is_float() {
            self.ensure_no_nodata()?;
        }
        let mut result = Self::zeros(&self.shape, element)?;
        // A valid sample may now equal the file's no-data value, so NaN replaces that value.
        result.nodata = self.nodata.map(|_| f64::NAN);
        let sources = self.as_bytes().par_chunks(BLOCK_LEN * source_element.size());
        let blocks = sources.zip(result.as_bytes_mut().par_chunks_mut(BLOCK_LEN * element.size()));
        let may_overflow = element.is_float() && element.part_size() <= source_element.part_size();
        let is_in_range = blocks.with_min_len(strided::CHUNK_LEN / BLOCK_LEN).erase_joins().all(
            |(source, target)| {
                let mut wide = [WideValue::ZERO; BLOCK_LEN];
                source_element.load_values(source, &mut wide);
                wide.iter_mut().for_each(|value| *value = (*value - origin) * factor);
                element.store_values(&wide, target);
                let count_finite =
                    |wide: &[WideValue]| wide.iter().filter(|value| value.is_finite()).count();
                !may_overflow || {
                    let finite_count = count_finite(&wide);
                    element.load_values(target, &mut wide);
                    count_finite(&wide) == finite_count
                }
            },
        );
        ensure!(
            is_in_range,
            Error::Overflow {
                what: "the converted array",
                shape: self.shape.clone(),
                scalar: element.name()
            }
        );
        Ok(result)
    }

    /// Returns true if `predicate` holds for some value of a real array.
    #[cfg(any(feature = "images", feature = "hdf5"))]
    pub(crate) fn contains_value(&self, predicate: impl Fn(f64) -> bool + Sync) -> bool {
        let element = self.element;
        self.as_bytes().par_chunks(BLOCK_LEN * element.size()).erase_joins().any(|bytes| {
            let values = &mut [0.0; BLOCK_LEN][..bytes.len() / element.size()];
            element.load_values(bytes, values);
            values.iter().any(|&value| predicate(value))
        })
    }

    /// Applies `function` to each value of a real array, in place.
    #[cfg(any(feature = "images", feature = "hdf5"))]
    pub(crate) fn map_values(&mut self, function: impl Fn(f64) -> f64 + Sync) {
        let element = self.element;
        self.as_bytes_mut().par_chunks_mut(BLOCK_LEN * element.size()).erase_joins().for_each(
            |bytes| {
                let values = &mut [0.0; BLOCK_LEN][..bytes.len() / element.size()];
                element.load_values(bytes, values);
                values.iter_mut().for_each(|value| *value = function(*value));
                element.store_values(values, bytes);
            },
        );
    }

    /// Checks that every value is finite. `what` names the array in the error.
    ///
    /// # Errors
    ///
    /// [`Error::NotFinite`], with the index, for NaN or infinity. Also if the array has
    /// [missing](Self::nodata) samples.
    pub fn ensure_finite(&self, what: &str) -> Result<()> {
        self.ensure_no_nodata()?;
        let shape = &self.shape;
        let bytes = self.as_bytes();
        match self.element {
            ElementType::F16 => self.rescaled(0.0, 1.0, ElementType::F32)?.ensure_finite(what),
            ElementType::F32 => ensure_finite::<f32>(what, shape, cast_slice(bytes)),
            ElementType::F64 => ensure_finite::<f64>(what, shape, cast_slice(bytes)),
            ElementType::ComplexF32 => {
                ensure_finite::<Complex<f32>>(what, shape, cast_slice(bytes))
            }
            ElementType::ComplexF64 => ensure_finite::<WideValue>(what, shape, cast_slice(bytes)),
            _ => Ok(()),
        }
    }

    /// Returns the elements at the row-major `offsets`, as a vector.
    pub(crate) fn gather_elements(
        &self,
        offsets: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Self> {
        let mut result = Self::zeros(&[offsets.len()], self.element)?;
        let size = self.element.size();
        for (target, offset) in result.as_bytes_mut().chunks_mut(size).zip(offsets) {
            target.copy_from_slice(&self.as_bytes()[offset * size..][..size]);
        }
        Ok(Self { nodata: self.nodata, ..result })
    }

    /// Returns the same elements, in row-major order, with a new `shape`.
    ///
    /// # Errors
    ///
    /// If `shape` has a different number of elements.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        let has_same_count =
            memory::count_elements::<u8>(shape)? == self.shape.iter().product::<usize>();
        ensure!(
            has_same_count,
            Error::invalid_shape(
                "array",
                &self.shape,
                format_args!("must have as many elements as the new shape {shape:?}")
            )
        );
        Ok(Self { shape: shape.to_vec(), ..self })
    }

    /// Returns the array whose axis `i` is axis `axes[i]` of this one. `axes` may omit axes of
    /// length 1.
    pub(crate) fn permute_axes(self, axes: &[usize]) -> Result<Self> {
        let shape: Vec<_> = axes.iter().map(|&axis| self.shape[axis]).collect();
        if axes.iter().filter(|&&axis| self.shape[axis] != 1).is_sorted() {
            return self.reshape(&shape);
        }
        self.to_permuted(axes)
    }

    /// [`permute_axes`](Self::permute_axes), as a copy.
    pub(crate) fn to_permuted(&self, axes: &[usize]) -> Result<Self> {
        let shape: Vec<_> = axes.iter().map(|&axis| self.shape[axis]).collect();
        let strides = strided::compute_row_major_strides(&self.shape);
        let strides: Vec<_> = axes.iter().map(|&axis| strides[axis]).collect();
        let gather = match self.element.size() {
            1 => gather_bytes::<1>,
            2 => gather_bytes::<2>,
            4 => gather_bytes::<4>,
            8 => gather_bytes::<8>,
            _ => gather_bytes::<16>,
        };
        let mut result = Self::zeros(&shape, self.element)?;
        gather(self.as_bytes(), &shape, &strides, result.as_bytes_mut());
        Ok(Self { nodata: self.nodata, ..result })
    }
}

fn gather_bytes<const SIZE: usize>(
    source: &[u8],
    shape: &[usize],
    strides: &[usize],
    target: &mut [u8],
) {
    copy::gather::<[u8; SIZE]>(source.as_chunks().0, shape, strides, target.as_chunks_mut().0);
}

/// Converts `shape` to an array, or returns an error if it does not have `N` axes.
pub(crate) fn to_fixed_order<const N: usize>(shape: &[usize]) -> Result<[usize; N]> {
    let error = |_| Error::invalid_shape("array", shape, format_args!("must have {N} axes"));
    shape.try_into().map_err(error)
}

impl<T: Scalar, const N: usize> From<Tensor<T, N>> for Array {
    fn from(tensor: Tensor<T, N>) -> Self {
        Self::new(&tensor.shape(), ElementType::of::<T>(), tensor.into_vec())
    }
}

/// Converts a scalar to an array with no axes.
impl From<f64> for Array {
    fn from(value: f64) -> Self {
        Self::new(&[], ElementType::F64, vec![value])
    }
}

impl Clone for Array {
    fn clone(&self) -> Self {
        Self { shape: self.shape.clone(), values: self.values.clone(), ..*self }
    }
}

/// Compares shapes, element types and bytes.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        (self.element, &self.shape, self.as_bytes())
            == (other.element, &other.shape, other.as_bytes())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = self.nodata.map_or("", |_| " with GDAL_NODATA samples as NaN");
        write!(formatter, "{} {:?}{suffix}", self.element, self.shape)
    }
}

/// Splits `first` and `second` into `chunk_count` chunks each, and writes their chunks alternately
/// to `target`.
pub(crate) fn interleave_chunks(
    first: &[u8],
    second: &[u8],
    chunk_count: usize,
    target: &mut [u8],
) {
    let [first_len, second_len] =
        [first, second].map(|bytes| (bytes.len() / chunk_count.max(1)).max(1));
    let chunks = first.chunks_exact(first_len).zip(second.chunks_exact(second_len));
    for (target, (first, second)) in target.chunks_exact_mut(first_len + second_len).zip(chunks) {
        target[..first_len].copy_from_slice(first);
        target[first_len..].copy_from_slice(second);
    }
}
