//! Masks of missing samples, and their alignment with the axes of their data.

use super::{Array, Axes, Data, ElementType};
use crate::support::error::ensure;
use crate::{Error, Result};

/// Booleans that are true at the missing samples, with their axis labels if they have any.
///
/// ```
/// use tubal::dynamic::Mask;
/// use tubal::prelude::*;
///
/// let plane = Mask::new(Tensor::from_fn([4, 5], |[y, _]| f32::from(y == 2)).into())?;
/// assert_eq!(plane.to_signals(&"tyxc".parse()?)?.shape(), [1, 1, 1, 4, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mask {
    values: Array,
    letters: Option<String>,
}

impl Mask {
    /// The mask of the samples at which `data` is non-zero. If its last axis is labelled as the
    /// channel, a mark in any channel counts for all.
    ///
    /// # Errors
    ///
    /// [`Error::NotFinite`] for NaN or infinity, and [`Error::InvalidData`] if only the alpha varies.
    pub fn new(Data { array, form }: Data) -> Result<Self> {
        array.ensure_finite("the mask")?;
        let values = array.cast(ElementType::Bool)?;
        let letters = form.axes.as_ref().map(Axes::as_str);
        let is_constant =
            |values: &Array| values.as_bytes().windows(2).all(|pair| pair[0] == pair[1]);
        ensure!(
            !is_constant(&values) || form.alpha.as_ref().is_none_or(is_constant),
            Error::invalid_data(
                "missing",
                "the mask varies only in its transparency, which is ambiguous: save it as white on black"
            )
        );
        let (Some(pixel_letters), [shape @ .., channel_count @ (1..)]) =
            (letters.and_then(|letters| letters.strip_suffix('c')), values.shape())
        else {
            return Ok(Self { values: values.into_shared(), letters: letters.map(String::from) });
        };
        let pixels = values.as_bytes().chunks(*channel_count);
        let flags =
            Vec::from_iter(pixels.map(|pixel| u8::from(pixel.iter().any(|&flag| flag != 0))));
        let values = Array::new(shape, ElementType::Bool, flags).into_shared();
        Ok(Self { values, letters: Some(pixel_letters.into()) })
    }

    /// Returns booleans `[channels, signals, extent...]` for data with `axes`. Axes that the mask
    /// lacks get length 1, so that one plane broadcasts over channels and frames.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidShape`] if the mask's axes are not among those of the data.
    pub fn to_signals(&self, axes: &Axes) -> Result<Array> {
        let signal_axes = axes.of_signals();
        let order = self.values.shape().len();
        let input_letters = axes.as_str();
        let extent_letters = &signal_axes.as_str()[2..];
        let pixel_letters = input_letters.replace('c', "");
        let letters = self.letters.clone().map(|letters| align_frame_axis(letters, input_letters));
        let mask_letters = match letters {
            Some(_)
                if order == 2
                    && extent_letters.len() == 2
                    && !extent_letters.contains(['y', 'x']) =>
            {
                extent_letters.into()
            }
            Some(letters) => letters,
            None if order == input_letters.len() => input_letters.into(),
            None if order == extent_letters.len() => extent_letters.into(),
            None if order == pixel_letters.len() => pixel_letters,
            None if order == 2 && extent_letters.contains('y') && extent_letters.contains('x') => {
                "yx".into()
            }
            None => {
                let requirement = format!(
                    "has neither the input's axes, {axes}, nor its extents, {extent_letters}"
                );
                return Err(Error::invalid_shape("missing", self.values.shape(), requirement));
            }
        };
        mask_letters.parse::<Axes>()?.arrange(self.values.clone(), &signal_axes)
    }

    /// Returns the booleans in the axis order of data with `axes`, or unchanged if it has none.
    ///
    /// # Errors
    ///
    /// As for [`to_signals`](Self::to_signals).
    pub fn to_data_order(&self, axes: Option<&Axes>) -> Result<Array> {
        match axes {
            Some(axes) => axes.of_signals().arrange(self.to_signals(axes)?, axes),
            None => Ok(self.values.clone()),
        }
    }
}

/// Replaces the frame axis in the mask's `letters` by that in `input_letters`. Directories, videos
/// and stacks label it differently: `n`, `t` and `z`.
fn align_frame_axis(letters: String, input_letters: &str) -> String {
    let find_exclusive_frame_axes = |included: &str, excluded: &str| {
        Vec::from_iter(
            "ntz".chars().filter(|&letter| included.contains(letter) && !excluded.contains(letter)),
        )
    };
    let only_in_mask = find_exclusive_frame_axes(&letters, input_letters);
    let only_in_input = find_exclusive_frame_axes(input_letters, &letters);
    match (&only_in_mask[..], &only_in_input[..]) {
        (&[mask_letter], &[input_letter]) => {
            letters.replace(mask_letter, &input_letter.to_string())
        }
        _ => letters,
    }
}
