//! MAT files of version 7.3: HDF5 with MATLAB's conventions.
//!
//! A dataset has its axes reversed, and its class in the attribute `MATLAB_class`. A struct and a
//! sparse matrix are groups. Cells, and the fields of a struct array, are references into the group
//! `#refs#`.

use hdf5_reader::group::Group;
use hdf5_reader::reference::read_object_references;
use hdf5_reader::{Attribute, Dataset, Datatype, Hdf5File};

use super::selector::{
    find_sibling_rate, get_prefix, make_class_error, make_subscript_error, resolve_selector,
    select_cell, select_field, split_name,
};
use crate::FileError;
use crate::dynamic::array::sparse::to_indices;
use crate::dynamic::{Array, Data, ElementType, SparseArray};
use crate::io::formats::hdf5::{open_file, read_attribute, read_dataset};
use crate::io::formats::source::OpenedInput;
use crate::support::memory;

const REFERENCE_GROUP: &str = "#refs#";

enum Node {
    Group(Group),
    Dataset(Box<Dataset>),
}

impl Node {
    fn open(parent: &Group, name: &str) -> Result<Self, FileError> {
        match parent.group(name) {
            Ok(group) => Ok(Self::Group(group)),
            Err(_) => Ok(Self::Dataset(Box::new(parent.dataset(name)?))),
        }
    }

    fn get_attribute(&self, name: &str) -> Option<Attribute> {
        match self {
            Self::Group(group) => group.attribute(name).ok(),
            Self::Dataset(dataset) => dataset.attribute(name).ok(),
        }
    }

    fn get_class(&self) -> Option<String> {
        self.get_attribute("MATLAB_class")?.read_string().ok()
    }

    /// Returns the dataset if it holds one reference for each element of a struct array. A cell
    /// array holds references too, but it has a class.
    fn as_field_references(&self) -> Option<&Dataset> {
        match self {
            Self::Dataset(dataset) if is_reference(dataset) && self.get_class().is_none() => {
                Some(dataset)
            }
            _ => None,
        }
    }
}

pub(super) fn read_data(input: OpenedInput<'_>, selector: Option<&str>) -> Result<Data, FileError> {
    let file = open_file(input)?;
    let root = file.root_group()?;
    let mut names = list_members(&root)?;
    names.retain(|name| !name.starts_with('#'));
    let read_array = |selector: &str| {
        let (name, subscripts) = split_name(selector);
        if !names.iter().any(|variable| variable == name) {
            return Err(FileError::MissingMember { name: name.into(), available: names.clone() });
        }
        read_selected(&file, Node::open(&root, name)?, selector, subscripts)
    };
    let selector = resolve_selector(selector, &names)?;
    let mut data = Data::from(read_array(selector)?);
    data.form.sample_rate = find_sibling_rate(selector, read_array);
    Ok(data)
}

fn list_members(group: &Group) -> Result<Vec<String>, FileError> {
    let (mut names, dataset_names) = group.member_names()?;
    names.extend(dataset_names);
    names.sort();
    Ok(names)
}

fn is_reference(dataset: &Dataset) -> bool {
    matches!(dataset.dtype(), Datatype::Reference { .. })
}

/// Reads the array that `subscripts`, a suffix of `selector`, selects within `node`.
fn read_selected(
    file: &Hdf5File,
    mut node: Node,
    selector: &str,
    mut subscripts: &str,
) -> Result<Array, FileError> {
    loop {
        node = match &node {
            Node::Dataset(cells) if is_reference(cells) => {
                let index = select_cell(selector, &mut subscripts, count_elements(cells)?)?;
                follow_reference(file, cells, index)?
            }
            Node::Group(group) if node.get_attribute("MATLAB_sparse").is_none() => {
                let fields = list_members(group)?;
                let first_field = fields.first().map(|name| Node::open(group, name)).transpose()?;
                let references = first_field.as_ref().and_then(Node::as_field_references);
                let count = references.map_or(Ok(1), count_elements)?;
                let [index, field] = select_field(selector, &mut subscripts, count, &fields)?;
                let field = Node::open(group, &fields[field])?;
                match field.as_field_references() {
                    Some(references) => follow_reference(file, references, index)?,
                    None => field,
                }
            }
            _ if subscripts.is_empty() => return read_matrix(file, &node, selector),
            _ if node.get_attribute("MATLAB_object_decode").is_some() => {
                return Err(make_class_error(get_prefix(selector, subscripts), false));
            }
            _ => return Err(make_subscript_error(selector, subscripts)),
        };
    }
}

fn count_elements(dataset: &Dataset) -> Result<usize, FileError> {
    Ok(dataset.num_elements()?.try_into()?)
}

/// Opens the target of element `index` of `references`. The order in the file is MATLAB's linear
/// order.
fn follow_reference(
    file: &Hdf5File,
    references: &Dataset,
    index: usize,
) -> Result<Node, FileError> {
    memory::ensure_array_fits::<u64>(&[2, count_elements(references)?])?;
    let bytes = references.read_raw_bytes()?;
    let addresses = read_object_references(&bytes, file.superblock().offset_size)?;
    let targets = file.group(REFERENCE_GROUP)?;
    let name = addresses.get(index).map(|&address| targets.child_name_by_address(address));
    match name.transpose()?.flatten() {
        Some(name) => Node::open(&targets, &name),
        None => {
            Err(FileError::corrupt(format!("a reference in {} has no target", references.name())))
        }
    }
}

fn read_matrix(file: &Hdf5File, node: &Node, name: &str) -> Result<Array, FileError> {
    let class = node.get_class().unwrap_or_default();
    let element = match &*class {
        // MATLAB gives an empty cell this class.
        "double" | "canonical empty" => ElementType::F64,
        "single" => ElementType::F32,
        "logical" => ElementType::Bool,
        _ => *ElementType::ALL.iter().find(|element| element.name() == class).ok_or_else(|| {
            match &*class {
                "cell" | "struct" => FileError::invalid_input(format!("{name} is empty")),
                _ => make_class_error(name, class == "char"),
            }
        })?,
    };
    let get_number = |name| read_attribute(&node.get_attribute(name)?);
    let array = match node {
        Node::Group(group) => read_sparse(file, group, get_number("MATLAB_sparse"), element)?,
        // The dataset of an empty array holds its shape.
        Node::Dataset(dataset) if get_number("MATLAB_empty").is_some_and(is_non_zero) => {
            let shape = to_indices(read_vector(file, dataset)?, "the shape")?;
            if !shape.contains(&0) {
                return Err(FileError::corrupt(format!("{name} is empty, with shape {shape:?}")));
            }
            Array::zeros(&shape, element)?
        }
        Node::Dataset(dataset) => {
            let stored = read_dataset(file, dataset)?;
            let axes = Vec::from_iter((0..stored.shape().len()).rev());
            stored.permute_axes(&axes)?
        }
    };
    Ok(if element == ElementType::Bool { array.cast(element)? } else { array })
}

fn is_non_zero(flag: Array) -> bool {
    flag.contains_value(|value| value != 0.0)
}

fn read_vector(file: &Hdf5File, dataset: &Dataset) -> Result<Array, FileError> {
    Ok(read_dataset(file, dataset)?.reshape(&[count_elements(dataset)?])?)
}

/// Reads a matrix in compressed sparse column format. `jc` has the column starts, `ir` the row
/// indices and `data` the values. A matrix of zeros has only `jc`.
fn read_sparse(
    file: &Hdf5File,
    group: &Group,
    row_count: Option<Array>,
    element: ElementType,
) -> Result<Array, FileError> {
    let read_member = |name| read_vector(file, &group.dataset(name)?);
    let row_count = row_count.ok_or_else(|| FileError::corrupt("MATLAB_sparse is not a number"))?;
    let row_count = to_indices(row_count.reshape(&[1])?, "MATLAB_sparse")?[0];
    let starts = to_indices(read_member("jc")?, "jc")?;
    let shape = vec![row_count, starts.len().saturating_sub(1)];
    let entry_count = starts.last().copied().unwrap_or(0);
    if entry_count == 0 {
        return Ok(Array::zeros(&shape, element)?);
    }
    let mut rows = to_indices(read_member("ir")?, "ir")?;
    rows.truncate(entry_count);
    let values = read_member("data")?;
    let values = values.gather_elements(0..rows.len().min(values.shape()[0]))?;
    Ok(SparseArray::from_columns(shape, rows, &starts, values)?.to_dense()?)
}
