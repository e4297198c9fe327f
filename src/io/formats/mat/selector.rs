//! MATLAB's syntax for a part of a variable, as in `runs(2).trials{3}`.
//!
//! `subscripts` is always the suffix of `selector` that has not been resolved yet.

use crate::FileError;
use crate::dynamic::Array;
use crate::io::formats::sample_rate::find_sample_rate;

/// The characters that start a field name, a struct array index and a cell index.
const SUBSCRIPT_DELIMITERS: [char; 3] = ['.', '(', '{'];

/// Returns `selector`, or else the only one of the variable `names`.
pub(super) fn resolve_selector<'a>(
    selector: Option<&'a str>,
    names: &'a [String],
) -> Result<&'a str, FileError> {
    match (selector, names) {
        (Some(selector), _) => Ok(selector),
        (None, [single_name]) => Ok(single_name),
        (None, []) => Err(FileError::invalid_input("it has no variables")),
        (None, _) => Err(FileError::AmbiguousMember { available: names.into(), extension: "mat" }),
    }
}

pub(super) fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(SUBSCRIPT_DELIMITERS).unwrap_or(text.len()))
}

/// Returns the part of `selector` that has been resolved.
pub(super) fn get_prefix<'a>(selector: &'a str, subscripts: &str) -> &'a str {
    &selector[..selector.len() - subscripts.len()]
}

/// Consumes `{index}` for a cell array of `count` cells, and returns the zero-based index.
pub(super) fn select_cell(
    selector: &str,
    subscripts: &mut &str,
    count: usize,
) -> Result<usize, FileError> {
    let prefix = get_prefix(selector, subscripts);
    take_index(subscripts, ['{', '}'], count).ok_or_else(|| {
        FileError::invalid_input(format!(
            "{prefix} is a cell array: select one of its {count} cells, as in file.mat:{prefix}{{1}}"
        ))
    })
}

/// Consumes `(index).field` for an array of `count` structs, and returns the zero-based indices of
/// the struct and of the field. A single struct needs no index.
pub(super) fn select_field(
    selector: &str,
    subscripts: &mut &str,
    count: usize,
    fields: &[String],
) -> Result<[usize; 2], FileError> {
    let prefix = get_prefix(selector, subscripts);
    let index = take_index(subscripts, ['(', ')'], count).or((count == 1).then_some(0));
    let index = index.ok_or_else(|| {
        FileError::invalid_input(format!(
            "{prefix} is an array of {count} structs: select one, as in file.mat:{prefix}(1).field"
        ))
    })?;
    let prefix = get_prefix(selector, subscripts);
    let (name, rest) = subscripts.strip_prefix('.').map_or(("", *subscripts), split_name);
    let field = fields.iter().position(|field| field == name).ok_or_else(|| {
        FileError::invalid_input(format!(
            "{prefix} is a struct of {fields:?}: select one, as in file.mat:{prefix}.field"
        ))
    })?;
    *subscripts = rest;
    Ok([index, field])
}

/// Consumes the one-based index in the brackets at the start of `subscripts`. Returns it
/// zero-based, or `None` if it is absent or out of range.
fn take_index(subscripts: &mut &str, [open, close]: [char; 2], count: usize) -> Option<usize> {
    let (index, rest) = subscripts.strip_prefix(open)?.split_once(close)?;
    let index = index.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < count)?;
    *subscripts = rest;
    Some(index)
}

/// Returns the error for `subscripts` that follow a plain array.
pub(super) fn make_subscript_error(selector: &str, subscripts: &str) -> FileError {
    let prefix = get_prefix(selector, subscripts);
    FileError::invalid_input(format!(
        "{prefix} is not a struct or a cell array, so it has no {subscripts}"
    ))
}

/// Returns the error for a selected value that is text or an object.
pub(super) fn make_class_error(name: &str, is_text: bool) -> FileError {
    let description = if is_text { "text" } else { "an object, such as a table" };
    FileError::invalid_input(format!("{name} is {description}: save its numbers as a plain array"))
}

/// Returns the sample rate in a variable or a field beside the one that `selector` names, as
/// `EEG.srate` is beside `EEG.data`.
pub(super) fn find_sibling_rate(
    selector: &str,
    mut read_array: impl FnMut(&str) -> Result<Array, FileError>,
) -> Option<f64> {
    let parent = &selector[..selector.rfind('.').map_or(0, |index| index + 1)];
    find_sample_rate(|name| read_array(&format!("{parent}{name}")).ok())
}
