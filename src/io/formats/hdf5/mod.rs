//! HDF5 files, which include netCDF-4 and NWB. The hdf5-reader crate parses them.

mod lzf;
mod storage;
mod values;

use std::collections::HashSet;
use std::sync::Arc;

use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::{
    BytesStorage, Dataset, FileStorage, FilterRegistry, Hdf5File, OpenOptions, Storage,
};

use super::sample_rate::{find_sample_rate, to_sample_rate};
use super::source::OpenedInput;
use super::unsupported::HDF5_HINT;
use crate::FileError;
use crate::dynamic::{Array, Data, ElementType};
use storage::PatchedStorage;
use values::Encoding;
pub(super) use values::{read_attribute, read_dataset};

/// The maximum number of dataset names in an error.
const MAX_LISTED_COUNT: usize = 100;

#[doc(hidden)]
impl From<Hdf5Error> for FileError {
    fn from(error: Hdf5Error) -> Self {
        use Hdf5Error::*;
        match error {
            Io(error) => error.into(),
            Context { path, source } => Self::from(*source).with_location(path),
            UnexpectedEof { .. } => Self::truncated(error.to_string()),
            UnsupportedFilter(filter) => Self::unsupported(format!("HDF5 {filter}"), HDF5_HINT),
            UnsupportedEncoding(_) | ResourceLimit(_) | UnsupportedDatatypeClass(_) => {
                Self::unsupported(format!("this use of HDF5 ({error})"), HDF5_HINT)
            }
            UnsupportedLayoutClass(_) => Self::unsupported("a virtual HDF5 dataset", HDF5_HINT),
            _ => Self::malformed(format!(
                "its HDF5 data cannot be read ({error}). If h5py reads it: {HDF5_HINT}"
            )),
        }
    }
}

/// Opens `input`, and checks that it is complete. Links to other files are not followed.
pub(super) fn open_file(mut input: OpenedInput<'_>) -> Result<Hdf5File, FileError> {
    let mut filters = FilterRegistry::new();
    filters.register(lzf::FILTER_ID, Box::new(lzf::decode_chunk));
    // Each chunk is read once, so a cache would only take memory.
    let options = OpenOptions::default().with_filter_registry(filters).with_chunk_cache_bytes(0);
    let storage: Arc<dyn Storage> = match input.file.take() {
        Some(file) => Arc::new(PatchedStorage(FileStorage::from_file(file)?)),
        None => Arc::new(PatchedStorage(BytesStorage::new(input.read_all()?))),
    };
    let file = Hdf5File::from_storage_with_options(storage, options)?;
    match file.superblock().eof_address {
        declared_len if declared_len > input.length => Err(FileError::truncated(format!(
            "its HDF5 superblock declares {declared_len} bytes, but it has {}",
            input.length
        ))),
        _ => Ok(file),
    }
}

/// Reads the dataset at `path`, or else the only numeric one, and its sample rate.
pub(in crate::io) fn read_data(
    input: OpenedInput<'_>,
    path: Option<&str>,
) -> Result<Data, FileError> {
    let file = open_file(input)?;
    let path = match path {
        Some(path) => path.into(),
        None => match &list_datasets(&file)?[..] {
            [single_path] => single_path.clone(),
            [] => Err(FileError::invalid_input("it has no numeric dataset"))?,
            paths => Err(FileError::AmbiguousMember { available: paths.into(), extension: "h5" })?,
        },
    };
    let dataset = match file.dataset(&path) {
        Err(error) if is_not_found(&error) => {
            Err(FileError::MissingMember { name: path.clone(), available: list_datasets(&file)? })?
        }
        dataset => dataset?,
    };
    let mut data = Data::from(unpack_values(&dataset, read_dataset(&file, &dataset)?)?);
    let parent_path = path.rsplit_once('/').map_or("", |(parent_path, _)| parent_path);
    data.form.sample_rate = read_sample_rate(&file, &dataset, parent_path);
    Ok(data)
}

fn is_not_found(error: &Hdf5Error) -> bool {
    match error {
        Hdf5Error::Context { source, .. } => is_not_found(source),
        error => matches!(error, Hdf5Error::DatasetNotFound(_) | Hdf5Error::GroupNotFound(_)),
    }
}

/// Returns the paths of the first datasets that are numeric, or that the crate cannot open.
fn list_datasets(file: &Hdf5File) -> Result<Vec<String>, FileError> {
    let mut paths = Vec::new();
    let mut pending_groups =
        std::collections::VecDeque::from([(String::new(), file.root_group()?)]);
    // Links can form cycles.
    let mut visited_addresses = HashSet::new();
    while let Some((prefix, group)) = pending_groups.pop_front() {
        if !visited_addresses.insert(group.address()) {
            continue;
        }
        // The crate cannot list a group that has an unsupported member, but it can open the others.
        let (group_names, dataset_names) = group.member_names().map_err(|error| {
            FileError::from(error).with_location(
                "specify an existing dataset, as in file.h5:name, since listing them failed",
            )
        })?;
        for name in dataset_names {
            if group.dataset(&name).ok().is_none_or(|set| Encoding::new(set.dtype()).is_some()) {
                paths.push(format!("{prefix}{name}"));
            }
            if paths.len() == MAX_LISTED_COUNT {
                paths.push("...".into());
                return Ok(paths);
            }
        }
        for name in group_names {
            pending_groups.push_back((format!("{prefix}{name}/"), group.group(&name)?));
        }
    }
    Ok(paths)
}

/// Looks for the rate in the attributes of `dataset`, then in those of its group, and then among
/// the group's scalar datasets.
fn read_sample_rate(file: &Hdf5File, dataset: &Dataset, parent_path: &str) -> Option<f64> {
    let parent = file.group(parent_path).ok()?;
    let read_scalar = |name: &str| {
        let sibling = parent.dataset(name).ok()?;
        read_dataset(file, Some(&sibling).filter(|set| set.num_elements().ok() == Some(1))?).ok()
    };
    let read_nwb_rate =
        || read_attribute(&parent.dataset("starting_time").ok()?.attribute("rate").ok()?);
    find_sample_rate(|name| read_attribute(&dataset.attribute(name).ok()?))
        .or_else(|| find_sample_rate(|name| read_attribute(&parent.attribute(name).ok()?)))
        .or_else(|| find_sample_rate(read_scalar))
        .or_else(|| read_nwb_rate().and_then(to_sample_rate))
}

/// Applies the attributes of the CF conventions, which netCDF files use: `_FillValue` and
/// `missing_value` become NaN, and the rest `value * scale_factor + add_offset`.
fn unpack_values(dataset: &Dataset, array: Array) -> Result<Array, FileError> {
    let read_numbers = |name| {
        let values = dataset.attribute(name).ok().as_ref().and_then(read_attribute);
        values.and_then(|values| values.into_vec::<f64>(ElementType::F64).ok()).unwrap_or_default()
    };
    let scale_factor = read_numbers("scale_factor").first().copied().unwrap_or(1.0);
    let add_offset = read_numbers("add_offset").first().copied().unwrap_or(0.0);
    let fill_values = [read_numbers("_FillValue"), read_numbers("missing_value")].concat();
    let is_missing = |value| fill_values.contains(&value);
    let is_packed = scale_factor != 1.0 || add_offset != 0.0;
    let element = array.element();
    if element.is_complex()
        || !is_packed && (fill_values.is_empty() || !array.contains_value(is_missing))
    {
        return Ok(array);
    }
    let needs_double = is_packed || element.needs_double();
    let mut array = array.cast(if needs_double { ElementType::F64 } else { ElementType::F32 })?;
    array.map_values(
        |value| if is_missing(value) { f64::NAN } else { value * scale_factor + add_offset },
    );
    Ok(array)
}
