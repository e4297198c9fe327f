//! Axis labels.

use std::fmt;
use std::str::FromStr;

use crate::dynamic::Array;
use crate::support::error::ensure;
use crate::{Error, Result};

/// One letter for each axis: `c` channel, `n` signal, and `y`, `x`, `t`, `z` extents. Digits
/// label any further extents.
///
/// ```
/// use tubal::io::{Array, Axes};
/// use tubal::prelude::*;
///
/// let axes: Axes = "yxc".parse()?;
/// let picture = Array::from(Tensor::<f32, 3>::zeros([48, 64, 3]));
/// assert_eq!(axes.arrange(picture, &axes.of_signals())?.shape(), [3, 1, 48, 64]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes(String);

impl Axes {
    /// Returns the labels of the same data as `[channels, signals, extent...]`. Extents keep their
    /// order.
    pub fn of_signals(&self) -> Self {
        Self(format!("cn{}", self.0.replace(['c', 'n'], "")))
    }

    /// Permutes `array`, whose axes have these labels, into the order of `target`. An axis that
    /// only `target` has gets length 1.
    ///
    /// # Errors
    ///
    /// If `array` has a different number of axes, if an axis that `target` lacks has a length other
    /// than 1, or if the permuted copy does not fit in memory.
    pub fn arrange(&self, array: Array, target: &Self) -> Result<Array> {
        let shape = array.shape().to_vec();
        self.ensure_describes(&shape)?;
        for (letter, &length) in self.0.chars().zip(&shape) {
            let is_representable = length == 1 || target.0.contains(letter);
            ensure!(
                is_representable,
                Error::invalid_shape(
                    "array",
                    &shape,
                    format_args!(
                        "axis {letter} of {self} must have length 1, as {target} lacks it"
                    )
                )
            );
        }
        let source_axes: Vec<_> = target.0.chars().map(|letter| self.0.find(letter)).collect();
        let lengths: Vec<_> = source_axes
            .iter()
            .map(|source_axis| source_axis.map_or(1, |axis| shape[axis]))
            .collect();
        array.permute_axes(&Vec::from_iter(source_axes.into_iter().flatten()))?.reshape(&lengths)
    }

    /// Checks that there is one label for each axis of `shape`.
    ///
    /// # Errors
    ///
    /// If the numbers differ.
    pub fn ensure_describes(&self, shape: &[usize]) -> Result<()> {
        let axis_count = self.0.len();
        ensure!(
            axis_count == shape.len(),
            Error::invalid_shape(
                "array",
                shape,
                format_args!("must have the {axis_count} axes {self}")
            )
        );
        Ok(())
    }

    /// The labels, one letter for each axis.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Axes {
    type Err = Error;

    fn from_str(letters: &str) -> Result<Self> {
        for (index, letter) in letters.char_indices() {
            let valid_labels = "c (channel), n (signal), and y, x, t, z or a digit (extents)";
            ensure!(
                "cnyxtz".contains(letter) || letter.is_ascii_digit(),
                Error::invalid_parameter(
                    "axes",
                    letters,
                    format_args!("{letter:?} is not one of {valid_labels}")
                )
            );
            ensure!(
                !letters[..index].contains(letter),
                Error::invalid_parameter("axes", letters, format_args!("must not repeat {letter}"))
            );
        }
        Ok(Self(letters.into()))
    }
}

impl fmt::Display for Axes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
