//! Atomic writes: the content goes to a temporary path, which is then renamed to the target.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::temporary::{TemporaryPath, lock_registry};
use crate::FileError;

/// Returns the path that a write to `path` modifies, following symbolic links, including dangling
/// ones.
pub(in crate::io) fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    // Collecting the components drops a trailing separator, which `read_link` would follow.
    let path = PathBuf::from_iter(path.components());
    match fs::canonicalize(&path) {
        // A cycle of links is another kind of error, so the recursion ends.
        Err(error) if error.kind() == io::ErrorKind::NotFound => match fs::read_link(&path) {
            Ok(destination) => resolve_links(&get_parent(&path).join(destination)),
            Err(_) => Ok(path),
        },
        result => result,
    }
}

/// Returns an error if a write to `target` would lack a directory or a permission.
pub(in crate::io) fn ensure_writable(target: &Path) -> Result<(), FileError> {
    if target.is_file() {
        File::options().write(true).open(target)?;
    }
    create_temporary_file(target).map(drop)
}

/// Returns the directory in which a write to `target` creates its temporary path. That is `target`
/// itself if it is a directory, because it may be a mount point or have a read-only parent.
fn get_staging_directory(target: &Path) -> &Path {
    if target.is_dir() { target } else { get_parent(target) }
}

fn create_temporary_file(target: &Path) -> Result<(TemporaryPath, File), FileError> {
    let directory = get_staging_directory(target);
    let is_replacement = target.is_file();
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    // The file that is replaced may be private. A new file's mode follows the umask.
    #[cfg(unix)]
    if is_replacement {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let create_in = |directory| TemporaryPath::create_in(directory, |path| options.open(path));
    let system_directory = std::env::temp_dir();
    match create_in(directory) {
        // A writable file in a read-only directory is overwritten in place.
        Err(error) if is_replacement && is_access_error(&error) => create_in(&system_directory),
        result => result,
    }
    .map_err(|error| {
        FileError::io(
            error.kind(),
            format!("cannot write in {}: {}", directory.display(), error.kind()),
        )
    })
}

fn is_access_error(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}

/// Replaces `target` by the output of `write_content`. An existing file keeps its owner and mode,
/// and is replaced only after the new content has been synced.
pub(in crate::io) fn write_file(
    target: &Path,
    write_content: impl FnOnce(&mut BufWriter<&File>) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let (temporary, file) = create_temporary_file(target)?;
    write_buffered(&file, write_content)?;
    let Ok(metadata) = fs::metadata(target) else {
        let _registry = lock_registry();
        return Ok(fs::rename(temporary.path(), target)?);
    };
    let has_same_ownership = copy_ownership(&metadata, &file).is_ok();
    file.sync_all()?;
    let registry = lock_registry();
    // A mount point cannot be renamed over, and only root can give a file to another user.
    if has_same_ownership && fs::rename(temporary.path(), target).is_ok() {
        return Ok(());
    }
    let result = overwrite_in_place(&file, target);
    drop(registry);
    result.map_err(|error| {
        FileError::io(
            error.kind(),
            format!("{error}; the complete result is in {}", temporary.keep().display()),
        )
    })
}

fn write_buffered(
    file: &File,
    write_content: impl FnOnce(&mut BufWriter<&File>) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let mut writer = BufWriter::new(file);
    write_content(&mut writer)?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(())
}

/// Gives `file` the owner, group and mode in `metadata`.
fn copy_ownership(metadata: &Metadata, file: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let current = file.metadata()?;
        if (current.uid(), current.gid()) != (metadata.uid(), metadata.gid()) {
            fchown(file, Some(metadata.uid()), Some(metadata.gid()))?;
        }
    }
    file.set_permissions(metadata.permissions())
}

/// Copies `source` into the existing file `target`. The bytes beyond its old length are written
/// first, so that a full disk is detected while the old content is intact.
fn overwrite_in_place(source: &File, target: &Path) -> io::Result<()> {
    let target = File::options().write(true).open(target)?;
    let old_len = target.metadata()?.len();
    let new_len = source.metadata()?.len();
    let copy_range = |start: u64, end: u64| {
        let mut source = source;
        let mut target = &target;
        source.seek(SeekFrom::Start(start))?;
        target.seek(SeekFrom::Start(start))?;
        io::copy(&mut source.take(end.saturating_sub(start)), &mut target)
    };
    if let Err(error) = copy_range(old_len, new_len) {
        return target.set_len(old_len).and(Err(error));
    }
    copy_range(0, old_len)?;
    target.set_len(new_len)?;
    target.sync_all()
}

/// Writes the files `names` in parallel into the directory `target`, which is created if it does
/// not exist. `write_content` receives the index of the name. No file appears before all are
/// complete.
#[cfg(feature = "images")]
pub(in crate::io) fn write_directory(
    target: &Path,
    names: &[String],
    write_content: impl Fn(usize, &mut BufWriter<&File>) -> Result<(), FileError> + Sync,
) -> Result<(), FileError> {
    use rayon::prelude::*;

    use crate::support::fork_join::EraseJoins;
    let (temporary, ()) =
        TemporaryPath::create_in(get_staging_directory(target), |path| fs::create_dir(path))?;
    let moves =
        Vec::from_iter(names.iter().map(|name| (temporary.path().join(name), target.join(name))));
    moves.par_iter().enumerate().erase_joins().try_for_each(|(index, (path, _))| {
        let file = {
            let _registry = lock_registry();
            File::create_new(path)
        };
        write_buffered(&file?, |writer| write_content(index, writer))
    })?;
    if let Some((_, path)) = moves.iter().find(|(_, path)| path.symlink_metadata().is_ok()) {
        return Err(FileError::io(
            io::ErrorKind::AlreadyExists,
            format!("{} already exists", path.display()),
        ));
    }
    let registry = lock_registry();
    let result = match target.is_dir() {
        true => moves.iter().try_for_each(|(from, to)| fs::rename(from, to)),
        false => fs::rename(temporary.path(), target),
    };
    drop(registry);
    result.map_err(|error| {
        FileError::io(
            error.kind(),
            format!("{error}; the remaining files are in {}", temporary.keep().display()),
        )
    })
}

pub(in crate::io) fn get_parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests;
