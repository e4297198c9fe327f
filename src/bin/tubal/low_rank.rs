//! Reading the input of the low-rank commands.

use std::path::Path;

use tubal::dynamic::LowRankOptions;
use tubal::io::Data;

use crate::failure::{Failure, Result};
use crate::input::layout::InputLayout;

/// Reads `path`. It is a usage error if `--rows` or `--columns` names a label that it lacks.
pub fn read_low_rank_input(
    path: &Path,
    layout: &InputLayout,
    low_rank: &LowRankOptions,
) -> Result<Data> {
    let data = layout.read(path)?;
    let to_usage_error =
        |error| Failure::Usage(format!("{error}: see --rows, --columns and --axes"));
    low_rank.parse_axes(data.form.axes.as_ref()).map_err(to_usage_error)?;
    Ok(data)
}
