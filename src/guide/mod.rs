//! The manual. Its pages on [algebra](crate::algebra), [convolutional coding](crate::convolutional),
//! and [denoising and low-rank recovery](crate::restore) are the documentation of those modules.

#[doc = include_str!("links.md")]
#[cfg_attr(any(feature = "io", not(doctest)), doc = include_str!("../../docs/library.md"))]
pub mod library {}

/// The command-line tool: see `docs/tool.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../docs/tool.md"))]
pub mod cli {}

/// The Python package: see `docs/python.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../docs/python.md"))]
pub mod python {}

/// File formats: see `docs/formats.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../docs/formats.md"))]
pub mod formats {}

#[doc = include_str!("links.md")]
#[doc = include_str!("../../docs/limits.md")]
pub mod limits {}

/// Speed and quality against other tools: see `docs/performance.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../docs/performance.md"))]
pub mod performance {}

/// The papers' experiments: see `docs/papers.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../docs/papers.md"))]
pub mod papers {}

/// Modules, conventions and solvers: see `docs/architecture.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../docs/architecture.md"))]
pub mod architecture {}

#[doc = include_str!("links.md")]
#[doc = include_str!("../../assets/README.md")]
pub mod assets {}

/// Changes and upgrade steps: see `CHANGELOG.md` in the repository.
#[cfg_attr(doctest, doc = include_str!("../../CHANGELOG.md"))]
pub mod changelog {}
