//! Image files as inputs of learning that are decoded on demand.

use super::directory::Picture;
use super::read;
use crate::dynamic::{Mask, SignalInput, TrainingSet};

impl TrainingSet {
    /// Adds the file of `picture`, which is read whenever learning needs it. It must be a regular
    /// file, since a stream can be read only once.
    pub fn push_picture(&mut self, picture: Picture, missing: Option<Mask>) {
        let Picture { path, shape: [_, _, channel_count], element, .. } = picture;
        let name = path.display().to_string();
        let load = move || Ok(SignalInput::Image { data: read(&path)?, missing: missing.clone() });
        self.push_lazy(name, [channel_count, 1], element, true, load);
    }
}
