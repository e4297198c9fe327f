//! Convolutional sparse coding on stored models and codes.

mod input;
mod model;
mod training_set;

mod decode;
mod encode;
mod learn;

pub mod distributed;

pub use decode::{DecodeResult, decode_signals, find_events};
pub use encode::{EncodeResult, EncodeSettings, encode_signals, inpaint_signals};
pub use input::SignalInput;
pub use learn::{CheckpointCallback, FilterBank, LearnResult, LearnSettings, learn_filters};
pub use model::ChannelMode;
pub use training_set::TrainingSet;
