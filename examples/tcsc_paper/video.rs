//! Figure 7: colour video at order 5, tested on the frames between the training frames.

use tubal::prelude::*;
use tubal::signal::psnr;

use crate::setup::{Setup, learn_at_sparsity};
use crate::study::{Images, Line, Plot, Result, Study, Summary};

/// Non-zeros per pixel: with 100 filters, a sparsity of 99.5% in training.
const TRAINING_DENSITY: f64 = 0.5;
const TEST_DENSITIES: [f64; 2] = [1.0, 0.5];

pub fn run_experiment(study: &Study, setup: &Setup) -> Result<()> {
    let select_alternate_frames = |first| {
        let frames = setup.frames.iter().skip(first).step_by(2);
        let frames =
            frames.map(|frame| resize_image(frame, setup.side_len)).collect::<Result<Vec<_>>>()?;
        Result::<_>::Ok(Tensor::concatenate(1, &frames)?)
    };
    let training = select_alternate_frames(0)?;
    let test = select_alternate_frames(1)?;
    let normalize_frames = |frames| Preprocess::Contrast.apply(frames, [3, 1, 11, 11]);
    let (training, _) = normalize_frames(&training)?;
    let (detail, removed) = normalize_frames(&test)?;
    let frame_count = test.shape()[1];
    let to_sparsity = |density| 1.0 - density / setup.filter_count as f64;

    study.log_progress(format_args!("learning video filters"));
    let shape = [3, setup.filter_count, setup.filter_len, setup.filter_len, frame_count];
    let learner = Tcsc::new(shape).preprocess(Preprocess::None).iterations(setup.iterations / 3);
    let (model, _) =
        learn_at_sparsity(learner, &to_video(&training)?, to_sparsity(TRAINING_DENSITY))?;

    let mut results = Vec::new();
    for density in TEST_DENSITIES {
        let name = format!("{:.1}% sparse", 100.0 * to_sparsity(density));
        study.log_progress(format_args!("coding the video, {name}"));
        let codes = model.coder().sparsity(to_sparsity(density)).encode(&to_video(&detail)?)?.codes;
        let video = model.decode(&codes)?.permute([0, 4, 2, 3, 1])?.to_tensor();
        results.push((name, video.reshape(test.shape())?));
    }
    results.push(("no codes".into(), Tensor::zeros(test.shape())));

    let mut rows = Vec::new();
    let mut lines = Vec::new();
    for (name, detail) in results {
        let reconstructed = removed.restore(detail)?;
        let mut points = Vec::new();
        for (index, frame) in (0..frame_count).zip((5..).step_by(10)) {
            let psnr = psnr(&reconstructed.at(1, index)?, &test.at(1, index)?, 255.0)?;
            rows.push(format!("{name},{frame},{psnr:.2}"));
            points.push((f64::from(frame), Summary::from_values([psnr])));
        }
        lines.push(Line { name, points });
    }
    study.write_table("tcsc-video", "codes,frame,psnr", rows)?;
    study.write_plot("tcsc-video", Plot { title: "Unseen video frames", x_label: "frame", lines })
}

/// Converts `[channels, frames, y, x]` to one signal `[channels, 1, y, x, frames]`.
fn to_video(frames: &Images) -> Result<Tensor<f32, 5>> {
    let [channels, frame_count, height, width] = frames.shape();
    Ok(frames.permute([0, 2, 3, 1])?.to_tensor().reshape([
        channels,
        1,
        height,
        width,
        frame_count,
    ])?)
}

/// Resizes `image` to `side_len` × `side_len` by area averaging.
fn resize_image(image: &Images, side_len: usize) -> Result<Images> {
    let make_area_weights = |length: usize| {
        Tensor::from_fn([side_len, length], |[output_index, input_index]| {
            let start = (output_index * length).max(input_index * side_len);
            let end = ((output_index + 1) * length).min((input_index + 1) * side_len);
            end.saturating_sub(start) as f32 / length as f32
        })
    };
    let [_, _, height, width] = image.shape();
    Ok(image
        .mode_product(2, &make_area_weights(height))?
        .mode_product(3, &make_area_weights(width))?)
}
