//! Version 1 of the files of compressed tensors. Only a tensor that was read from one is written so.

use crate::FileError;
use crate::dynamic::array::sparse::to_index_array;
use crate::dynamic::stored::compressed::{Arrangement, Metadata, Payload};
use crate::dynamic::{Array, ElementType, Roles, StoredCompressed};
use crate::io::{Archive, Members};
use crate::restore::compress::version_1::{Term, TermVectors, Terms};

pub(super) fn read_version_1(archive: &mut Archive) -> Result<StoredCompressed, FileError> {
    let [shape, rows, columns] =
        ["shape", "rows", "columns"].map(|name| archive.read_indices(name));
    let slices: Vec<u32> = archive.array("slices")?.into_vec(ElementType::U32)?;
    let depths: Vec<u8> = archive.array("depths")?.into_vec(ElementType::U8)?;
    let weights: Vec<f64> = archive.array("weights")?.into_vec(ElementType::F64)?;
    if slices.len() != depths.len() || slices.len() != weights.len() {
        Err(FileError::malformed("its slices, depths and weights differ in length"))?;
    }
    let make_term = |((slice, depth), weight)| Term { slice, depth, weight };
    let integer_range = archive.read_optional("integers", |archive, name| {
        archive.array(name)?.reshape(&[2])?.into_vec(ElementType::F64)
    })?;
    let terms = Terms {
        terms: slices.into_iter().zip(depths).zip(weights).map(make_term).collect(),
        vectors: TermVectors {
            i8_values: archive.array("vectors0")?.into_vec(ElementType::I8)?,
            i16_values: archive.array("vectors1")?.into_vec(ElementType::I16)?,
            float_values: Vec::new(),
        },
        scale_factor: archive.number("unit")?,
        integer_range: integer_range
            .map(|integer_range: Vec<f64>| [integer_range[0], integer_range[1]]),
    };
    let roles = Roles::new(&shape?, &rows?, &columns?)?;
    let is_dct = match archive.text("transform")?.as_str() {
        name @ ("dft" | "dct") => name == "dct",
        name => Err(FileError::malformed(format!("the transform {name:?} is not known")))?,
    };
    let float_vectors = archive.array("vectors2")?;
    let arrangement = Arrangement::Requested { roles, is_dct };
    let metadata = Metadata::new(
        arrangement,
        archive.read_form()?,
        float_vectors.element(),
        terms.integer_range,
    );
    let payload = Payload::Version1 { terms, float_vectors, error: archive.number("error")? };
    Ok(StoredCompressed { metadata, payload })
}

/// Adds the tensor to `members`, which hold the header.
pub(super) fn add_version_1(
    members: Members,
    arrangement: Arrangement,
    terms: Terms<f64>,
    float_vectors: Array,
    error: f64,
) -> Members {
    let Arrangement::Requested { roles, is_dct } = arrangement else {
        unreachable!("version 1 has only requested t-SVDs")
    };
    let Terms { terms, vectors, scale_factor, integer_range } = terms;
    let to_index_vector = |values: Vec<usize>| to_index_array(&[values.len()], values);
    members
        .text("transform", if is_dct { "dct" } else { "dft" })
        .array("shape", to_index_vector(roles.shape))
        .array("rows", to_index_vector(roles.rows))
        .array("columns", to_index_vector(roles.columns))
        .array(
            "slices",
            to_vector_array(ElementType::U32, terms.iter().map(|term| term.slice).collect()),
        )
        .array(
            "depths",
            to_vector_array(ElementType::U8, terms.iter().map(|term| term.depth).collect()),
        )
        .array(
            "weights",
            to_vector_array(ElementType::F64, terms.iter().map(|term| term.weight).collect()),
        )
        .array("vectors0", to_vector_array(ElementType::I8, vectors.i8_values))
        .array("vectors1", to_vector_array(ElementType::I16, vectors.i16_values))
        .array("vectors2", float_vectors)
        .array("unit", Array::from(scale_factor))
        .array(
            "integers",
            integer_range
                .map(|integer_range| to_vector_array(ElementType::F64, integer_range.to_vec())),
        )
        .array("error", Array::from(error))
}

fn to_vector_array<T: bytemuck::Pod + Send + Sync>(element: ElementType, values: Vec<T>) -> Array {
    Array::new(&[values.len()], element, values)
}
