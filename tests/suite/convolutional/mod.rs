//! Convolutional sparse coding.

mod support;

mod convergence;
mod encode;
mod interference;
mod learn;
mod model;
mod objectives;
mod options;
mod outliers;
mod recordings;
