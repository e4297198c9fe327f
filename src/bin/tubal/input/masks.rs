//! Reading masks of missing samples.

use std::path::Path;

use tubal::dynamic::Mask;
use tubal::io;

use crate::failure::{Result, WithPathContext};

pub fn read_mask(path: &Path) -> Result<Mask> {
    Mask::new(io::read_mask(path)?).with_paths(&[path])
}
