//! Temporary files and directories, registered so that a terminating process can remove them.

use std::collections::LinkedList;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

/// The name prefix of every temporary file and directory.
pub(in crate::io) const PREFIX: &str = ".tubal-";

/// The temporary paths that exist. An out-of-memory handler may take the lock, so a holder must not
/// allocate: list nodes are allocated first and then appended.
static REGISTRY: Mutex<LinkedList<PathBuf>> = Mutex::new(LinkedList::new());

/// Blocks [`remove_temporary_files`] until the guard is dropped.
pub(in crate::io) fn lock_registry() -> MutexGuard<'static, LinkedList<PathBuf>> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of all writes in progress, for a process that is about to exit
/// without unwinding. Call it from a thread, not from an asynchronous signal handler.
///
/// It waits for a write that is already replacing its output. Other writes block while the returned
/// guard lives, so hold it until the process exits. After it is dropped, they fail.
///
/// ```no_run
/// let _guard = tubal::io::remove_temporary_files();
/// std::process::exit(1);
/// ```
#[must_use = "other threads can create temporary files once the guard is dropped"]
pub fn remove_temporary_files() -> impl Sized {
    let registry = lock_registry();
    registry.iter().for_each(|path| remove_path(path));
    registry
}

/// Errors are ignored: a path that was renamed to its target no longer exists.
fn remove_path(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// A hidden file or directory that is removed on drop.
pub(in crate::io) struct TemporaryPath(PathBuf);

impl TemporaryPath {
    /// Calls `create_entry` with an unused path in `directory`, and registers that path.
    pub(in crate::io) fn create_in<Entry>(
        directory: &Path,
        create_entry: impl Fn(&Path) -> io::Result<Entry>,
    ) -> io::Result<(Self, Entry)> {
        let create_and_register = |path: &Path| {
            let mut node = LinkedList::from([path.to_owned()]);
            let mut registry = lock_registry();
            create_entry(path).inspect(|_| registry.append(&mut node))
        };
        let (entry, path) = tempfile::Builder::new()
            .prefix(PREFIX)
            .disable_cleanup(true)
            .make_in(directory, create_and_register)?
            .into_parts();
        Ok((Self(path.to_path_buf()), entry))
    }

    pub(in crate::io) fn path(&self) -> &Path {
        &self.0
    }

    /// Cancels the removal, and returns the path.
    pub(in crate::io) fn keep(mut self) -> PathBuf {
        self.unregister();
        std::mem::take(&mut self.0)
    }

    fn unregister(&self) {
        lock_registry().extract_if(|path| *path == self.0).for_each(drop);
    }
}

impl Drop for TemporaryPath {
    fn drop(&mut self) {
        // `keep` leaves an empty path.
        if !self.0.as_os_str().is_empty() {
            remove_path(&self.0);
            self.unregister();
        }
    }
}
