//! Operations along one axis, and changes of a view's shape.

mod rearrange;
mod reduce;
mod reshape;
