//! Periodic checkpoints of a model, from which interrupted learning can resume.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Result;
use crate::dynamic::StoredModel;
use crate::io::Output;

const SAVE_INTERVAL: Duration = Duration::from_secs(30);

/// The file `MODEL.checkpoint.npz`, for the callback of
/// [`learn_filters`](crate::dynamic::learn_filters).
///
/// ```
/// # let directory = tempfile::tempdir().unwrap();
/// let checkpoint = tubal::io::Checkpoint::new(&directory.path().join("model.npz"), &["y.npy"])?;
/// assert!(checkpoint.output().path().ends_with("model.checkpoint.npz"));
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Debug)]
pub struct Checkpoint {
    output: Output,
    state: Mutex<CheckpointState>,
}

#[derive(Debug)]
struct CheckpointState {
    next_save_time: Instant,
    /// True if this run has written the file.
    is_written: bool,
}

impl Checkpoint {
    /// Creates the checkpoint for the model at `model_path`. It writes nothing yet.
    ///
    /// # Errors
    ///
    /// As for [`Output::new`], and if the file would overwrite one of `inputs`.
    pub fn new(model_path: &Path, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        let output = Output::new(model_path.with_extension("checkpoint.npz"))?.sparing(inputs)?;
        let state =
            CheckpointState { next_save_time: Instant::now() + SAVE_INTERVAL, is_written: false };
        Ok(Self { output, state: Mutex::new(state) })
    }

    /// The file, to which the model of an interrupted run can be written at once.
    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Writes `model` if 30 seconds have elapsed since creation or the last save.
    ///
    /// # Errors
    ///
    /// If the write fails.
    pub fn save_if_due(&self, model: StoredModel) -> Result<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if Instant::now() >= state.next_save_time {
            model.write(&self.output)?;
            state.next_save_time = Instant::now() + SAVE_INTERVAL;
            state.is_written = true;
        }
        Ok(())
    }

    /// Removes the file if [`save_if_due`](Self::save_if_due) wrote it. Call this after the final
    /// model is saved.
    pub fn remove_file(self) {
        if self.state.into_inner().is_ok_and(|state| state.is_written) {
            // A stale checkpoint is harmless, so errors are ignored.
            let _ = std::fs::remove_file(self.output.path());
        }
    }
}
