//! Operations on arrays whose element type and order are known at run time.

mod convolutional;
mod distributed;
mod linalg;
mod patches;
mod restore;
