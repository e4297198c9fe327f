//! Reading inputs: axis labels, masks and training sets.

pub mod layout;
pub mod masks;
pub mod training_set;
