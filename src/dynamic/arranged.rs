//! Robust PCA, completion and compression of an [`Array`], in its own element type.

use std::borrow::Cow;

use crate::dynamic::stored::compressed::{Arrangement, Metadata};
use crate::dynamic::{Array, ElementType, Form, Roles, StoredCompressed};
use crate::restore::complete::nuclear_norm::complete_tensor;
use crate::restore::low_rank::{
    AtomicBitSet, OutputSink, TransformDomain, Window, make_slice_reader, run_robust_pca,
};
use crate::restore::{Completed, Completion, Compression, RobustPca, Separated};
use crate::support::error::ensure;
use crate::{Complex, Error, Real, Result};

/// An array of any order as `[rows, columns, tubes...]`, for robust PCA, completion and
/// compression.
///
/// The array is converted, and results are rounded to their element type, one window at a time. A
/// long 8-bit video therefore takes about a third of the memory that it would as a tensor. Results
/// and errors use the array's original axes.
///
/// ```
/// use tubal::io::{Arranged, Array, ElementType::U8, Roles};
/// use tubal::prelude::*;
///
/// let still = Tensor::from_fn([20, 12, 16], |[_, y, x]| (9 * y + x) as f32);
/// let mut video = still.clone();
/// video[[7, 3, 4]] = 255.0;
///
/// let pixels_by_frames = Roles::new(&video.shape(), &[1, 2], &[0])?;
/// let video = Arranged::new(Array::from(video).cast(U8)?, pixels_by_frames)?;
/// let parts = video.separate(&RobustPca::new(), U8, None)?;
/// assert_eq!(parts.low_rank, Array::from(still).cast(U8)?);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Arranged {
    array: Array,
    roles: Roles,
    is_double: bool,
    is_dct: bool,
}

/// Calls `$method::<f64>` if `is_double` is set, and `$method::<f32>` otherwise.
macro_rules! dispatch_precision {
    ($self:ident.$method:ident $arguments:tt) => {
        if $self.is_double { $self.$method::<f64> $arguments } else { $self.$method::<f32> $arguments }
    };
}

impl Arranged {
    /// Permutes and reshapes `array` to `[rows, columns, tubes...]` according to `roles`.
    ///
    /// # Errors
    ///
    /// If the shape of `array` is not that of `roles`, or the permuted copy does not fit in memory.
    pub fn new(array: Array, roles: Roles) -> Result<Self> {
        let element = array.element();
        let array = roles.arrange_array(array)?;
        let is_double = element.needs_double();
        Ok(Self { array, roles, is_double, is_dct: false })
    }

    /// Sets whether to compute in `f64` and not in `f32`. The default is whether the array
    /// [needs that](ElementType::needs_double).
    pub fn double(self, is_double: bool) -> Self {
        Self { is_double, ..self }
    }

    /// Sets whether the transform is the DCT and not the DFT, which is the default.
    pub fn dct(self, is_dct: bool) -> Self {
        Self { is_dct, ..self }
    }

    /// [`RobustPca::run`], with results of the element types `low_rank` and `sparse`. An integer
    /// type stores the magnitudes of the sparse part. If `sparse` is `None`, that part is empty.
    ///
    /// # Errors
    ///
    /// If the array is complex and a result's type is not, and as for [`RobustPca::run`].
    pub fn separate(
        self,
        settings: &RobustPca<'_>,
        low_rank: ElementType,
        sparse: Option<ElementType>,
    ) -> Result<Separated<Array>> {
        let nodata = self.array.nodata();
        let mut low_rank_sink = self.make_sink(low_rank, false)?;
        let mut sparse_sink = sparse.map(|element| self.make_sink(element, true)).transpose()?;
        let result =
            dispatch_precision!(self.separate_as(settings, &mut low_rank_sink, &mut sparse_sink));
        let (result, roles) = self.finish_operation(result)?;
        let mut low_rank = low_rank_sink.into_array(&roles)?;
        low_rank.nodata =
            nodata.filter(|_| result.undetermined > 0 && low_rank.element().is_float());
        let make_empty = || Array::zeros(&[0], ElementType::Bool);
        Ok(result.with_parts(
            low_rank,
            sparse_sink.map_or_else(make_empty, |sink| sink.into_array(&roles))?,
        ))
    }

    /// [`Completion::run`], with a result of type `element`. A value is missing if it is NaN or
    /// [no-data](Array::nodata), or if `mask` is non-zero there. `mask` has the array's axes, and
    /// its axes of length 1 are broadcast.
    ///
    /// # Errors
    ///
    /// If `mask` is complex, is not finite or does not broadcast to the array's shape, if the array is
    /// complex and `element` is not, and as for [`Completion::run`].
    pub fn complete(
        self,
        settings: &Completion<'_>,
        mask: Option<Array>,
        element: ElementType,
    ) -> Result<Completed<Array>> {
        let missing = mask.map(|mask| self.roles.arrange_mask(mask)).transpose()?;
        let mut output_sink = self.make_sink(element, false)?;
        let result = dispatch_precision!(self.complete_as(settings, missing, &mut output_sink));
        let (result, roles) = self.finish_operation(result)?;
        Ok(result.with_tensor(output_sink.into_array(&roles)?))
    }

    /// [`Compression::run`]. The result records `form`, which decompression restores.
    ///
    /// # Errors
    ///
    /// If the array is complex, and as for [`Compression::run`].
    pub fn compress(self, settings: &Compression, form: Form) -> Result<StoredCompressed> {
        let element = self.array.element();
        ensure!(
            !element.is_complex(),
            Error::invalid_data(
                "array",
                format_args!("the values are {element}, but must be real")
            )
        );
        let arrangement = Arrangement::Requested { roles: self.roles.clone(), is_dct: self.is_dct };
        let precision = if self.is_double { ElementType::F64 } else { ElementType::F32 };
        let metadata = Metadata::new(arrangement, Some(form), precision, settings.integer_range);
        let result = StoredCompressed::compress(&self.array, settings, metadata);
        let ((stored, _), _) = self.finish_operation(result)?;
        Ok(stored)
    }

    fn separate_as<T: Real>(
        &self,
        settings: &RobustPca<'_>,
        low_rank: &mut ArraySink,
        sparse: &mut Option<ArraySink>,
    ) -> Result<Separated<()>> {
        let domain = &self.make_domain::<T>("robust PCA")?;
        let sparse = sparse.as_mut().map(|sink| sink as _);
        run_robust_pca(settings, domain, self.array.shape(), &self.make_reader(), low_rank, sparse)
    }

    fn complete_as<T: Real>(
        &self,
        settings: &Completion<'_>,
        missing: Option<AtomicBitSet>,
        output_sink: &mut ArraySink,
    ) -> Result<Completed<()>> {
        let domain = &self.make_domain::<T>("completion")?;
        let shape = self.array.shape();
        complete_tensor(settings, domain, shape, &self.make_reader(), missing, output_sink)
    }

    fn make_domain<T: Real>(&self, operation: &'static str) -> Result<TransformDomain<T>> {
        let shape = self.array.shape();
        match self.array.element().is_complex() {
            true => TransformDomain::from_dct_flag::<Complex<T>>(operation, self.is_dct, shape),
            false => TransformDomain::from_dct_flag::<T>(operation, self.is_dct, shape),
        }
    }

    fn make_sink(&self, element: ElementType, is_sparse: bool) -> Result<ArraySink> {
        let is_complex = self.array.element().is_complex();
        ensure!(
            element.is_complex() || !is_complex,
            Error::invalid_parameter("element", element, "must be complex, as the array is")
        );
        Ok(ArraySink {
            shape: self.array.shape().to_vec(),
            element,
            part_type: if is_complex { element.part_type() } else { element },
            stores_magnitudes: is_sparse && !element.is_float(),
            array: None,
        })
    }

    /// Returns a function that converts the real numbers from `offset` onward into `target`.
    fn make_reader<T: Real>(&self) -> impl Fn(usize, &mut [T]) + Sync {
        let element = self.array.element();
        let bytes = self.array.as_bytes();
        move |offset, target| {
            if !element.is_complex() {
                return element.load_values(&bytes[offset * element.size()..], target);
            }
            let mut entries =
                vec![Complex::<T>::from(T::zero()); (offset % 2 + target.len()).div_ceil(2)];
            element.load_values(&bytes[offset / 2 * element.size()..], &mut entries);
            make_slice_reader(&entries)(offset % 2, target);
        }
    }

    /// Frees the array, and converts the index in an [`Error::NotFinite`] to the array's original
    /// axes.
    fn finish_operation<R>(self, mut outcome: Result<R>) -> Result<(R, Roles)> {
        if let Err(Error::NotFinite { index, .. }) = &mut outcome {
            *index = self.roles.to_array_index(index);
        }
        Ok((outcome?, self.roles))
    }
}

/// An [`OutputSink`] that stores its windows in an [`Array`] of type `element`.
struct ArraySink {
    shape: Vec<usize>,
    element: ElementType,
    /// The type that stores one of the solver's real numbers.
    part_type: ElementType,
    stores_magnitudes: bool,
    array: Option<Array>,
}

impl ArraySink {
    /// Returns the result with the axes of the original array.
    fn into_array(self, roles: &Roles) -> Result<Array> {
        roles.restore_axes(self.array.expect("the solver stores at least one window"))
    }
}

impl<T: Real> OutputSink<T> for ArraySink {
    fn bytes_per_value(&self) -> usize {
        self.part_type.size()
    }

    fn write_window(&mut self, window: &Window, mut values: Cow<[T]>) -> Result<()> {
        let Self { element, part_type, .. } = *self;
        if self.stores_magnitudes {
            values.to_mut().iter_mut().for_each(|value| *value = value.abs());
        }
        match values {
            Cow::Owned(values) if window.is_whole() && element == ElementType::of::<T>() => {
                self.array = Some(Array::new(window.shape, element, values));
            }
            values => {
                let array =
                    self.array.take().map_or_else(|| Array::zeros(&self.shape, element), Ok)?;
                let target = (self.array.insert(array).as_bytes_mut(), part_type.size());
                window.scatter_values(&values, target, |values, bytes| {
                    part_type.store_values(values, bytes)
                });
            }
        }
        Ok(())
    }
}
