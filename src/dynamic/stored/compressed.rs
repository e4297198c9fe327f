//! Compressed tensors whose order and precision are known only at run time.

use crate::dynamic::{Array, Data, ElementType, Form, Roles};
use crate::restore::compress::codec::{Encoded, compress_array};
use crate::restore::compress::version_1::{Terms, decompress_terms};
use crate::restore::compress::{decompress_values, make_format};
use crate::restore::low_rank::TransformDomain;
use crate::restore::{Compressed, Compression, Decomposition};
use crate::scalar::precompiled;
use crate::support::error::ensure;
use crate::support::memory;
use crate::transform::{Dct, Dft};
use crate::{Error, Real, Result};

/// The stored form of a [`Compressed`] tensor of any order and precision, under the DFT or the DCT.
///
/// ```
/// use tubal::io::{Output, StoredCompressed};
/// use tubal::prelude::*;
///
/// # let directory = tempfile::tempdir().unwrap();
/// let path = directory.path().join("small.npz");
/// let compressed = Compression::to_error(0.2).run(&Tensor::<f32, 3>::random([9, 8, 7], 0))?;
/// StoredCompressed::from(compressed.clone()).write(&Output::new(&path)?)?;
/// let again = StoredCompressed::read(&path)?.decompress::<f32>()?;
/// assert_eq!(again.array.into_tensor::<f32, 3>()?, compressed.decompress()?);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct StoredCompressed {
    pub(crate) metadata: Metadata,
    pub(crate) payload: Payload,
}

/// What decompression needs besides the coded values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Metadata {
    pub(crate) arrangement: Arrangement,
    pub(crate) form: Option<Form>,
    /// The floating-point type of the result by default.
    pub(crate) precision: ElementType,
    /// The type that a result without missing values is cast to, if it is rounded to integers.
    pub(crate) integer_element: Option<ElementType>,
    /// The result's [`Array::nodata`].
    pub(crate) nodata: Option<f64>,
}

/// The axes of the coded values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Arrangement {
    /// Those of the array, which has this shape. The coded values record their decomposition.
    Original(Vec<usize>),
    /// `[rows, columns, tubes...]`, for a requested t-SVD.
    Requested { roles: Roles, is_dct: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Payload {
    Version1 {
        /// The terms, without their floating-point vectors, which are in `float_vectors`.
        terms: Terms<f64>,
        float_vectors: Array,
        error: f64,
    },
    Version2(Encoded),
}

impl Arrangement {
    fn shape(&self) -> Vec<usize> {
        match self {
            Self::Original(shape) => shape.clone(),
            Self::Requested { roles, .. } => roles.tensor_shape(),
        }
    }

    fn plan_transform<T: Real>(
        &self,
        operation: &'static str,
    ) -> Result<Option<TransformDomain<T>>> {
        let Self::Requested { roles, is_dct } = self else { return Ok(None) };
        let shape = roles.tensor_shape();
        // A shape that is too large for memory must fail before its transform is planned.
        memory::ensure_array_fits::<T>(&shape)?;
        TransformDomain::from_dct_flag::<T>(operation, *is_dct, &shape).map(Some)
    }
}

impl Metadata {
    /// `integer_range` is the range that decompression rounds to.
    pub(crate) fn new(
        arrangement: Arrangement,
        form: Option<Form>,
        precision: ElementType,
        integer_range: Option<[f64; 2]>,
    ) -> Self {
        let integer_element = form.as_ref().filter(|_| integer_range.is_some()).map(|form| {
            // A video with RGB values outside the gamut was read in a wider type than its file's.
            let mut candidates = [form.element, ElementType::I16, ElementType::I32].into_iter();
            let element = candidates.find(|element| element.integers() == integer_range);
            element.filter(|_| form.video.is_some()).unwrap_or(form.element)
        });
        Self { arrangement, form, precision, integer_element, nodata: None }
    }
}

impl StoredCompressed {
    /// The shape `[rows, columns, tubes...]` of a requested t-SVD, or else that of the array.
    pub fn shape(&self) -> Vec<usize> {
        self.metadata.arrangement.shape()
    }

    /// The floating-point type for which the tensor was compressed.
    pub fn precision(&self) -> ElementType {
        self.metadata.precision
    }

    /// The number of its [`triplets`](Compressed::triplets).
    pub fn triplets(&self) -> usize {
        match &self.payload {
            Payload::Version1 { terms, .. } => terms.terms.len(),
            Payload::Version2(encoded) => encoded.triplet_count,
        }
    }

    /// The size of the decomposition: see [`Compressed::bytes`].
    pub fn bytes(&self) -> usize {
        match &self.payload {
            Payload::Version1 { terms, float_vectors, .. } => {
                terms.count_bytes() + float_vectors.as_bytes().len()
            }
            Payload::Version2(encoded) => encoded.count_bytes(),
        }
    }

    /// The relative [`error`](Compressed::error) of decompression in
    /// [`precision`](Self::precision).
    pub fn error(&self) -> f64 {
        match self.payload {
            Payload::Version1 { error, .. } | Payload::Version2(Encoded { error, .. }) => error,
        }
    }

    /// Decompresses to precision `T`, and restores the original axes. Integer data is returned in
    /// its original element type, unless it has missing values, which are NaN.
    ///
    /// # Errors
    ///
    /// If the values are outside the range of `T`, the stored data is corrupt, or the result does
    /// not fit in memory.
    pub fn decompress<T: Real>(self) -> Result<Data> {
        let Metadata { arrangement, form, integer_element, nodata, .. } = self.metadata;
        let shape = arrangement.shape();
        let domain = arrangement.plan_transform::<T>("decompression")?;
        let values = match self.payload {
            Payload::Version1 { terms, float_vectors, .. } => {
                let domain =
                    domain.unwrap_or_else(|| unreachable!("version 1 has only requested t-SVDs"));
                decompress_version_1(terms, float_vectors, &domain, &shape)?
            }
            Payload::Version2(encoded) => decompress_values(&encoded, &shape, domain.as_ref())?,
        };
        let integer_element =
            integer_element.filter(|_| !values.iter().any(|value| value.is_nan()));
        let mut array = Array::new(&shape, ElementType::of::<T>(), values);
        if let Some(element) = integer_element {
            array = array.cast(element)?;
        }
        if let Arrangement::Requested { roles, .. } = arrangement {
            array = roles.restore_axes(array)?;
        }
        array.nodata = nodata;
        let data = Data::from(array);
        Ok(Data { form: form.unwrap_or(data.form), ..data })
    }

    /// Compresses the real `array`, whose axes are those of `metadata`'s arrangement.
    pub(crate) fn compress(
        array: &Array,
        settings: &Compression,
        metadata: Metadata,
    ) -> Result<(Self, Decomposition)> {
        fn encode<T: Real>(
            array: &Array,
            settings: &Compression,
            arrangement: &Arrangement,
        ) -> Result<(Encoded, Decomposition)> {
            let element = array.element();
            let bytes = array.as_bytes();
            let read = |offset: usize, target: &mut [f64]| {
                element.load_values(&bytes[offset * element.size()..], target)
            };
            let domain = arrangement.plan_transform::<T>("compression")?;
            compress_array(settings, make_format(array.shape(), domain.as_ref()), &read)
        }
        let encode =
            if metadata.precision == ElementType::F64 { encode::<f64> } else { encode::<f32> };
        let (encoded, decomposition) = encode(array, settings, &metadata.arrangement)?;
        let metadata = Metadata { nodata: array.nodata(), ..metadata };
        Ok((Self { metadata, payload: Payload::Version2(encoded) }, decomposition))
    }

    fn from_compressed<T: Real, const N: usize, Tr>(
        compressed: Compressed<T, N, Tr>,
        is_dct: bool,
    ) -> Self {
        let shape = compressed.shape.to_vec();
        let arrangement = match compressed.decomposition {
            Decomposition::Requested => Arrangement::Requested {
                roles: Roles { shape, rows: vec![0], columns: vec![1] },
                is_dct,
            },
            _ => Arrangement::Original(shape),
        };
        let metadata = Metadata::new(arrangement, None, ElementType::of::<T>(), None);
        Self { metadata, payload: Payload::Version2(compressed.encoded) }
    }
}

fn decompress_version_1<T: Real>(
    terms: Terms<f64>,
    float_vectors: Array,
    domain: &TransformDomain<T>,
    shape: &[usize],
) -> Result<Vec<T>> {
    let scale_factor = terms.scale_factor;
    let scalar = ElementType::of::<T>();
    ensure!(
        T::from_double(scale_factor).is_normal(),
        Error::invalid_data(
            "compressed",
            format_args!("values near {scale_factor:.0e} are out of the range of {scalar}")
        )
    );
    let terms = &terms.with_floats(float_vectors.into_vec::<T>(scalar)?).0;
    let mut values = memory::zeroed(shape)?;
    let target = &mut values[..];
    precompiled!(T: Real, decompress_terms(terms: &Terms<T>, domain: &TransformDomain<T>, shape: &[usize], target: &mut [T]) -> Result<()>)?;
    Ok(values)
}

impl<T: Real, const N: usize> From<Compressed<T, N, Dft>> for StoredCompressed {
    fn from(compressed: Compressed<T, N, Dft>) -> Self {
        Self::from_compressed(compressed, false)
    }
}

impl<T: Real, const N: usize> From<Compressed<T, N, Dct>> for StoredCompressed {
    fn from(compressed: Compressed<T, N, Dct>) -> Self {
        Self::from_compressed(compressed, true)
    }
}
