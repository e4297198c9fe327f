//! Patch dictionaries.

pub mod learners;
pub mod sedil;
