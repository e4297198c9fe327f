//! The paper's preprocessing of the images, and the training and evaluation of models.

use tubal::convolutional::Encoded;
use tubal::prelude::*;

use crate::study::{Images, Result, Study};

pub struct Setup {
    /// The height and width of every image.
    pub side_len: usize,
    /// The height and width of a filter.
    pub filter_len: usize,
    pub filter_count: usize,
    /// The iteration count of one learning stage.
    pub iterations: usize,
    pub city: Images,
    pub fruit: Images,
    pub singles: Images,
    /// The frames of a video, at their original size.
    pub frames: Vec<Images>,
}

impl Setup {
    pub fn new(study: &Study) -> Result<Self> {
        let side_len = if study.quick { 40 } else { 100 };
        let filter_len = if study.quick { 7 } else { 11 };
        let filter_count = if study.quick { 30 } else { 100 };
        let iterations = if study.quick { 10 } else { 60 };
        let load_images = |dataset| {
            Result::<Vec<_>>::Ok(
                study.load_images(dataset)?.into_iter().map(|named| named.1).collect(),
            )
        };
        // In a quick run all datasets have the same photographs, so each uses a different crop.
        let load_dataset = |name, quick_position: f64| {
            let position = if study.quick { quick_position } else { 0.5 };
            let prepare_image = |image| normalize_image(&crop_image(image, side_len, position)?);
            let prepared =
                load_images(name)?.iter().map(prepare_image).collect::<Result<Vec<_>>>()?;
            Result::<_>::Ok(Tensor::concatenate(1, &prepared)?)
        };
        let mut frames = load_images("basketball")?;
        if study.quick {
            let crop_frame = |frame| crop_image(&frames[0], 2 * side_len, f64::from(frame) / 50.0);
            frames = (0..8).map(crop_frame).collect::<Result<_>>()?;
        }
        let city = load_dataset("city", 0.1)?;
        let fruit = load_dataset("fruit", 0.9)?;
        let singles = load_dataset("singles", 0.5)?;
        Ok(Self { side_len, filter_len, filter_count, iterations, city, fruit, singles, frames })
    }

    pub fn make_learner(&self, filter_count: usize) -> Tcsc<'static, 4> {
        let shape = [3, filter_count, self.filter_len, self.filter_len];
        Tcsc::new(shape).preprocess(Preprocess::None).iterations(self.iterations)
    }
}

/// Crops a square from the diagonal of `image`, at a relative `position` from 0 to 1.
fn crop_image(image: &Images, side_len: usize, position: f64) -> Result<Images> {
    let range = |axis: usize| {
        let start = (image.shape()[axis].saturating_sub(side_len) as f64 * position) as usize;
        start..start + side_len
    };
    Ok(image.slice(2, range(2))?.slice(3, range(3))?.to_tensor())
}

/// Applies local contrast normalization, and scales `image` to unit norm.
fn normalize_image(image: &Images) -> Result<Images> {
    let (detail, _) = Preprocess::Contrast.apply(image, [3, 1, 11, 11])?;
    Ok(&detail / detail.norm())
}

/// Learns in stages, each with the λ at which the previous stage's filters reach the target
/// `sparsity`. Returns the model, and the sparsity at its λ.
pub fn learn_at_sparsity<const N: usize>(
    learner: Tcsc<'_, N>,
    signals: &Tensor<f32, N>,
    sparsity: f64,
) -> Result<(TcscModel<f32, N>, f64)> {
    let mut model = learner.clone().iterations(10).fit(signals)?.model;
    for _ in 0..3 {
        let lambda = model.coder().sparsity(sparsity).encode(signals)?.lambda;
        model = learner.clone().start(&model).lambda(lambda).fit(signals)?.model;
    }
    let actual_sparsity = model.encode(signals)?.codes.sparse.sparsity();
    Ok((model, actual_sparsity))
}

/// The metrics of one encoded image.
#[derive(Clone, Copy)]
pub struct Metrics {
    pub psnr: f64,
    pub non_zeros: f64,
    /// In percent.
    pub sparsity: f64,
}

/// Computes the metrics of each of `images`. They have unit norm, and the PSNR uses a peak of 1.
pub fn compute_metrics<T: Real>(
    model: &TcscModel<T, 4>,
    images: TensorView<'_, T, 4>,
    Encoded { codes, .. }: &Encoded<T, 4>,
) -> Result<Vec<Metrics>> {
    let reconstructed = model.decode(codes)?;
    let count = images.shape()[1];
    let codes_per_image = (codes.sparse.shape().iter().product::<usize>() / count) as f64;
    let evaluate_image = |image_index| {
        let non_zeros =
            codes.sparse.iter().filter(|(index, _)| index[1] == image_index).count() as f64;
        let psnr = tubal::signal::psnr(
            &reconstructed.at(1, image_index)?,
            &images.at(1, image_index)?,
            1.0,
        )?;
        Ok(Metrics { psnr, non_zeros, sparsity: 100.0 * (1.0 - non_zeros / codes_per_image) })
    };
    (0..count).map(evaluate_image).collect()
}
