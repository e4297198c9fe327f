//! Atomic writing of files in any supported format.

mod atomic;
mod events;
#[cfg(feature = "images")]
mod image_plan;
#[cfg(feature = "images")]
mod rounding;
pub(super) mod temporary;

use std::collections::HashMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::dynamic::Data;
use crate::io::formats::source::STANDARD_INPUT_PATH;
use crate::io::formats::{mat, npy};
#[cfg(feature = "recordings")]
use crate::io::formats::{table, wav};
use crate::io::input::split_variable;
use crate::io::{Format, Members, with_path_context};
use crate::support::error::ensure;
use crate::{Error, FileError, Result};
#[cfg(feature = "images")]
use image_plan::ImageWritePlan;

#[cfg(not(feature = "recordings"))]
const ARRAY_AS_CSV_MESSAGE: &str = "writing an array as a table needs the feature `recordings`";

/// An output path that has been checked to be writable. Create it before a long computation, so
/// that an invalid path fails early. Nothing at the path changes until a write succeeds.
///
/// The extension determines the [`Format`]. A path without one, or with a trailing slash, is a
/// directory of images, and must be new or empty. See the [module](crate::io) for an example.
///
/// A write follows symbolic links, and keeps an existing directory and the owner and mode of an
/// existing file. A file that cannot be replaced by renaming, such as a mount point, is overwritten
/// in place from a complete temporary copy.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    /// `path` with symbolic links resolved, so that a write modifies their destination.
    target: PathBuf,
    format: Format,
    #[cfg_attr(not(feature = "images"), expect(dead_code, reason = "only image formats use it"))]
    range: Option<[f64; 2]>,
}

impl Output {
    /// Checks that `path` names a format, and can be written.
    ///
    /// # Errors
    ///
    /// If the extension is unknown, `path` is `-` or is not writable, or it names a directory of
    /// images that is not empty.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_format(path, with_path_context(path, || infer_format(path))?)
    }

    /// Checks that `path` can be written, for [`write_lines`](Self::write_lines) or
    /// [`write_events`](Self::write_events).
    ///
    /// # Errors
    ///
    /// If `path` is not writable, or exists and is not a regular file.
    pub fn table(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_format(path.as_ref(), Format::Csv)
    }

    fn from_format(path: &Path, format: Format) -> Result<Self> {
        with_path_context(path, || {
            let target = atomic::resolve_links(path)?;
            ensure_replaceable(&target, format)?;
            atomic::ensure_writable(&target)?;
            Ok(Self { path: path.into(), target, format, range: None })
        })
    }

    /// Checks that this output does not overwrite any of the `inputs`.
    ///
    /// # Errors
    ///
    /// If it would overwrite a file that reading one of the `inputs` would read.
    pub fn sparing(self, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        Self::ensure_inputs_spared(std::slice::from_ref(&self), inputs)?;
        Ok(self)
    }

    /// [`sparing`](Self::sparing) for many `outputs`, in time linear in the number of files.
    ///
    /// # Errors
    /// If an output would overwrite a file that reading one of the `inputs` would read.
    pub fn ensure_inputs_spared(outputs: &[Self], inputs: &[impl AsRef<Path>]) -> Result<()> {
        let outputs_by_target: HashMap<_, _> =
            outputs.iter().map(|output| (&output.target, output)).collect();
        for input in inputs.iter().map(AsRef::as_ref) {
            let mut files = list_input_files(input).into_iter().flat_map(fs::canonicalize);
            if let Some(output) = files.find_map(|file| outputs_by_target.get(&file)) {
                let source = FileError::OverwritesInput { input: input.into() };
                return Err(Error::File { path: output.path.clone(), source });
            }
        }
        Ok(())
    }

    /// Sets the values `low` and `high` that an image format maps to black and white. Without a
    /// range, TIFF is the only image format for data whose form is not `bool`, `uint8` or `uint16`.
    ///
    /// # Errors
    ///
    /// Unless `low < high` and their difference is finite.
    pub fn range(self, low: f64, high: f64) -> Result<Self> {
        let is_increasing = low < high && (high - low).is_finite();
        ensure!(
            is_increasing,
            Error::invalid_parameter("range", [low, high], "must be finite and increasing")
        );
        Ok(Self { range: Some([low, high]), ..self })
    }

    /// Returns true if `self` and `other` resolve to the same target.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let get_directory =
            |output: &Self| fs::canonicalize(atomic::get_parent(&output.target)).ok();
        self.target.file_name() == other.target.file_name()
            && get_directory(self) == get_directory(other)
    }

    /// The path, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The format that the path names.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Checks that [`write`](Self::write) supports the shape and form of `data`. If a result will
    /// have the shape and form of its input, call this on the input before computing.
    ///
    /// # Errors
    ///
    /// If the format cannot represent that shape, element type or form.
    pub fn accepts(&self, data: &Data) -> Result<()> {
        with_path_context(&self.path, || match self.format {
            Format::Npy | Format::Npz => Ok(()),
            Format::Mat => mat::ensure_array_fits(&data.array),
            #[cfg(feature = "recordings")]
            Format::Csv => table::get_table_shape(&data.array).map(drop),
            #[cfg(not(feature = "recordings"))]
            Format::Csv => Err(FileError::invalid_output(ARRAY_AS_CSV_MESSAGE)),
            #[cfg(feature = "recordings")]
            Format::Wav => wav::make_spec(data).map(drop),
            #[cfg(feature = "hdf5")]
            Format::Hdf5 => Err(make_extension_error()),
            #[cfg(feature = "images")]
            format => ImageWritePlan::new(data, format, self.range).map(drop),
        })
    }

    /// Checks that [`write`](Self::write) would not drop transparency from `data`.
    ///
    /// # Errors
    /// If some pixel is not opaque and the format has no alpha for such data. An array format has
    /// none: write [`Data::into_samples`] to it.
    #[cfg(feature = "images")]
    pub fn ensure_keeps_alpha(&self, data: &Data) -> Result<()> {
        use crate::io::formats::pixels::get_full_scale;
        let Some(alpha) = &data.form.alpha else { return Ok(()) };
        let format = self.format();
        let opaque = get_full_scale(alpha.element());
        with_path_context(self.path(), || {
            // The range does not affect whether alpha is written.
            let has_alpha = format.is_picture()
                && ImageWritePlan::new(data, format, Some([0.0, 1.0]))?.has_alpha();
            if !has_alpha && alpha.contains_value(|value| value != opaque) {
                Err(FileError::invalid_output(
                    "some pixels are not opaque, and this format cannot hold their alpha: \
                     use .png, .tif or a directory",
                ))?;
            }
            Ok(())
        })
    }

    /// Returns the integer type to which [`write`](Self::write) would round a result with the shape
    /// and form of `data`, or `None` if it would keep or rescale the values. The result can be
    /// computed directly in that type.
    #[cfg(feature = "images")]
    pub fn rounds_to(&self, data: &Data) -> Option<crate::io::ElementType> {
        let plan =
            self.format.is_picture().then(|| ImageWritePlan::new(data, self.format, self.range));
        plan?.ok()?.get_rounding_element()
    }

    /// Writes the array unchanged to an array format, or with the bit depth and alpha of
    /// `data.form` to an image format. A table gets its header and labels, and WAV its sample rate.
    ///
    /// # Errors
    ///
    /// As for [`accepts`](Self::accepts), if an integer image would have values that are not
    /// finite, or if the write fails.
    pub fn write(&self, data: Data) -> Result<()> {
        with_path_context(&self.path, || match self.format {
            Format::Npy => {
                atomic::write_file(&self.target, |file| npy::write_array(file, &data.array))
            }
            Format::Npz | Format::Mat => {
                Ok(self.write_members(&Members::default().array("array", data.array))?)
            }
            #[cfg(feature = "recordings")]
            Format::Csv => atomic::write_file(&self.target, |file| {
                table::write_table(file, &data, self.is_tab_separated())
            }),
            #[cfg(not(feature = "recordings"))]
            Format::Csv => Err(FileError::invalid_output(ARRAY_AS_CSV_MESSAGE)),
            #[cfg(feature = "recordings")]
            Format::Wav => {
                atomic::write_file(&self.target, |file| wav::write_recording(file, data))
            }
            #[cfg(feature = "hdf5")]
            Format::Hdf5 => Err(make_extension_error()),
            #[cfg(feature = "images")]
            format => self.write_images(&ImageWritePlan::new(&data, format, self.range)?, data),
        })
    }

    /// Writes the lines of a [`table`](Self::table).
    ///
    /// # Errors
    ///
    /// If the format is not [`Format::Csv`], or the write fails.
    pub fn write_lines(&self, lines: &[String]) -> Result<()> {
        with_path_context(&self.path, || match self.format {
            Format::Csv => atomic::write_file(&self.target, |file| {
                Ok(lines.iter().try_for_each(|line| writeln!(file, "{line}"))?)
            }),
            _ => Err(FileError::invalid_output("lines of text need a CSV output")),
        })
    }

    /// Writes named arrays to an NPZ or a MAT file.
    ///
    /// # Errors
    ///
    /// If the format is neither, a MAT file would have a string or an array of 2 GB, or the write
    /// fails.
    pub fn write_members(&self, members: &Members) -> Result<()> {
        with_path_context(&self.path, || match self.format {
            Format::Npz => atomic::write_file(&self.target, |file| members.write_npz(file)),
            Format::Mat => atomic::write_file(&self.target, |file| members.write_mat(file)),
            _ => Err(FileError::invalid_output("several arrays need a .npz or .mat file")),
        })
    }

    /// Writes a model, codes or a compressed tensor, which are read only from NPZ. `description`
    /// names the content in the error for any other format.
    pub(in crate::io) fn write_archive(&self, description: &str, members: &Members) -> Result<()> {
        with_path_context(&self.path, || match self.format {
            Format::Npz => Ok(self.write_members(members)?),
            _ => Err(FileError::invalid_output(format!("{description} needs a .npz file"))),
        })
    }

    #[cfg(feature = "images")]
    fn write_images(&self, plan: &ImageWritePlan, data: Data) -> Result<(), FileError> {
        /// File names in a directory are zero-padded to at least this width.
        const MIN_DIGIT_COUNT: usize = 4;
        let pixels = plan.convert_pixels(data)?;
        if self.format != Format::Folder {
            return atomic::write_file(&self.target, |file| plan.write_pages(file, &pixels, None));
        }
        let digit_count = plan.page_count().to_string().len().max(MIN_DIGIT_COUNT);
        let extension = plan.extension();
        let names = Vec::from_iter(
            (1..=plan.page_count()).map(|number| format!("{number:0digit_count$}.{extension}")),
        );
        atomic::write_directory(&self.target, &names, |index, file| {
            plan.write_pages(file, &pixels, Some(index))
        })
    }
}

/// Returns the files that reading `input` opens.
fn list_input_files(input: &Path) -> Vec<PathBuf> {
    #[cfg(feature = "images")]
    if let Ok(entries) = input.read_dir() {
        let paths = entries.flatten().map(|entry| entry.path());
        return paths.filter(|path| crate::io::input::listing::is_listed_image(path)).collect();
    }
    // A shell may have redirected standard input from the output file.
    let is_piped = input == Path::new(STANDARD_INPUT_PATH);
    vec![if is_piped { Path::new("/dev/stdin") } else { split_variable(input).0 }.into()]
}

/// Ignores `lost+found`, which an empty volume has, and the temporary files of a killed process.
#[cfg(feature = "images")]
fn is_empty_directory(directory: &Path) -> std::io::Result<bool> {
    let is_ignored = |name: &str| name == "lost+found" || name.starts_with(temporary::PREFIX);
    Ok(directory
        .read_dir()?
        .all(|entry| entry.is_ok_and(|entry| is_ignored(&entry.file_name().to_string_lossy()))))
}

fn infer_format(path: &Path) -> Result<Format, FileError> {
    if path == Path::new(STANDARD_INPUT_PATH) {
        return Err(FileError::invalid_output("standard output is not supported: specify a file"));
    }
    #[cfg(feature = "images")]
    if path.extension().is_none() || path.to_string_lossy().ends_with(std::path::is_separator) {
        return Ok(Format::Folder);
    }
    Format::from_extension(path)
        .filter(|format| format.is_writable())
        .ok_or_else(make_extension_error)
}

fn make_extension_error() -> FileError {
    let extensions = Format::list_extensions(Format::is_writable);
    FileError::invalid_output(format!("tubal writes only {extensions}"))
}

fn ensure_replaceable(target: &Path, format: Format) -> Result<(), FileError> {
    let existing = match fs::metadata(target) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        existing => existing?,
    };
    match format {
        #[cfg(feature = "images")]
        Format::Folder if existing.is_dir() && is_empty_directory(target)? => Ok(()),
        #[cfg(feature = "images")]
        Format::Folder => {
            Err(FileError::invalid_output("a directory of images must be new or empty"))
        }
        _ if !existing.is_file() => {
            Err(FileError::invalid_output("it exists, and is not a regular file"))
        }
        _ if existing.permissions().readonly() => {
            Err(FileError::io(ErrorKind::PermissionDenied, "it is read-only"))
        }
        _ => Ok(()),
    }
}

/// Writes a tensor, an array or [`Data`] in the format of the extension of `path`. Use an
/// [`Output`] to validate the path before a long computation. See the [module](crate::io) for an
/// example.
///
/// # Errors
///
/// As for [`Output::new`] and [`Output::write`].
#[doc(alias("save", "savemat", "imwrite"))]
pub fn write(path: impl AsRef<Path>, data: impl Into<Data>) -> Result<()> {
    Output::new(path)?.write(data.into())
}
