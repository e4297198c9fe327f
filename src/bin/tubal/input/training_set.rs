//! Reading the inputs of `learn`. Single images are loaded on demand.

use std::path::{Path, PathBuf};

use tubal::dynamic::{Mask, TrainingSet};
use tubal::io;

use crate::failure::{Failure, Result, WithPathContext};
use crate::input::layout::{InputLayout, make_signal_input, require_axes};
use crate::input::masks::read_mask;

/// Indexes the inputs at `paths`. Each must have `extent_count` extents.
pub fn read_training_set(
    paths: &[PathBuf],
    layout: &InputLayout,
    mask_path: Option<&Path>,
    extent_count: usize,
) -> Result<TrainingSet> {
    let mask: Option<Mask> = mask_path.map(read_mask).transpose()?;
    let read_input = |training_set: &mut TrainingSet, path: &Path| {
        let (data, is_image) = layout.read_with_image_flag(path)?;
        let order = require_axes(&data, path)?.of_signals().as_str().len();
        ensure_extent_count(path, order - 2, extent_count)?;
        let input = make_signal_input(data, is_image, mask.clone());
        let paths = Vec::from_iter([path].into_iter().chain(mask_path));
        training_set.push(path.display().to_string(), input).with_paths(&paths)
    };
    let mut training_set = TrainingSet::default();
    for path in paths {
        // A stream can be read only once, so it cannot be loaded on demand.
        let is_stream = !path.is_file() && !path.is_dir();
        if layout.frames || is_stream || !io::holds_pictures(path) {
            read_input(&mut training_set, path)?;
            continue;
        }
        for picture in io::list_pictures(path)? {
            if picture.stack.is_empty() {
                ensure_extent_count(&picture.path, 2, extent_count)?;
                training_set.push_picture(picture, mask.clone());
            } else {
                read_input(&mut training_set, &picture.path)?;
            }
        }
    }
    Ok(training_set)
}

fn ensure_extent_count(path: &Path, actual: usize, expected: usize) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(Failure::Usage(format!(
        "{}: --size needs a length for each of its {actual} extents, but has {expected}",
        path.display()
    )))
}
