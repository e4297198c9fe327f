//! Inpainting: reconstruction of missing samples from sparse codes.

use super::coder::{Coder, Encoded};
use super::pipeline::{EncodeInput, EncodeOutput};
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::model::{CodeParts, ModelParts, ModelSettings};
use crate::convolutional::solvers::complex::merge_parts;
use crate::scalar::precompiled;
use crate::signal::Preprocess;
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Result, Scalar};

impl<T: Scalar, const N: usize> Coder<'_, T, N> {
    /// Returns `signals` with the [`missing`](Self::missing) samples reconstructed from
    /// [debiased](Self::debias) codes, and those codes. Observed samples are unchanged.
    ///
    /// # Errors
    ///
    /// The same as [`encode`](Self::encode), and if there is a PSF or a custom loss.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::from_vec([1, 1, 3], vec![1.0f64, 2.0, 3.0])?)?;
    /// let signal = Tensor::from_vec([1, 1, 7], vec![0.0, 0.0, 1.0, f64::NAN, 3.0, 0.0, 0.0])?;
    /// let (filled, _) = model.coder().lambda(0.01).missing(&signal.map(f64::is_nan)).inpaint(&signal)?;
    /// assert!((filled[[0, 0, 3]] - 2.0).abs() < 0.05);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn inpaint(
        &self,
        signals: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<(Tensor<T, N>, Encoded<T, N>)> {
        if self.missing.is_none() {
            let encoded = self.options(self.options.with_inpainting_defaults()).encode(signals)?;
            return Ok((signals.to_tensor(), encoded));
        }
        let (filled, output) = self.run_pipeline(signals, |input, batch| input.inpaint(&batch))?;
        Ok((filled.into_tensor(), Encoded::from_output(output)))
    }
}

/// The signals with their missing samples reconstructed, and their codes.
type InpaintOutput<T> = (CowArray<'static, T>, EncodeOutput<T>);

impl<T: Scalar> EncodeInput<'_, T> {
    /// See [`Coder::inpaint`].
    pub(crate) fn inpaint(&self, batch: &SignalBatch<'_, T>) -> Result<InpaintOutput<T>> {
        let input = self;
        precompiled!(T: Scalar,
            inpaint_batch(input: &EncodeInput<'_, T>, batch: &SignalBatch<'_, T>) -> Result<InpaintOutput<T>>)
    }
}

fn inpaint_batch<T: Scalar>(
    input: &EncodeInput<'_, T>,
    batch: &SignalBatch<'_, T>,
) -> Result<InpaintOutput<T>> {
    ensure!(
        input.terms.psf.is_none(),
        Error::invalid_data(
            "psf",
            "inpainting keeps the observed samples, which are blurred. Encode with the mask, and decode"
        )
    );
    let model = input.model;
    let filter_shape = &model.filters.shape;
    let options = input.options.with_inpainting_defaults();
    let first_pass =
        EncodeInput { options, is_inpainting: true, ..*input }.encode(batch.to_borrowed())?;
    let fill_missing = |codes: &CodeParts<'_, T>| {
        let mut filled = model.decode(codes)?;
        let samples = filled.values.to_mut().iter_mut().zip(&batch.values[..]);
        for (offset, (estimate, &observed)) in samples.enumerate() {
            if batch.is_observed(offset) {
                *estimate = observed;
            }
        }
        Result::<_>::Ok(filled)
    };

    // The local mean next to a gap is biased, so the second pass recomputes it with the gap filled.
    let CowArray { shape, values } = fill_missing(&first_pass.codes)?;
    let mut detail = SignalBatch { shape, values, missing: None }.into_real();
    let preprocess = model.settings.preprocess;
    let (removed, _) =
        detail.apply_preprocess_for(&input.build_objective()?, preprocess, &filter_shape[2..])?;
    let to_array = |parts| CowArray::new(&batch.shape, merge_parts(parts, batch.shape[0]));
    let detail = to_array(detail.values.into_owned());
    let settings = ModelSettings { preprocess: Preprocess::None, ..model.settings.clone() };
    let second_input = EncodeInput {
        model: &ModelParts { filters: model.filters.to_borrowed(), settings },
        options: options.with_fixed_lambda(first_pass.lambda),
        start: Some((&first_pass.codes.shape, &first_pass.codes.entries)),
        ..*input
    };
    let mask = batch.missing.as_deref().map(|missing| (&batch.shape[..], missing));
    let mut second_pass = second_input.encode(SignalBatch::new(filter_shape, detail, mask)?)?;
    [second_pass.codes.offset, second_pass.codes.gain] = removed.map(|part| part.map(to_array));
    Ok((fill_missing(&second_pass.codes)?, second_pass))
}
