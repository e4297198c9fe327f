//! Preview images of learned filters and atoms.

use std::path::Path;

use tubal::io::{Array, Output};
use tubal::tensor::Tensor;

/// Upper bound, in pixels, on the longer side of an upscaled mosaic. A larger mosaic is not scaled.
const MAX_UPSCALED_LEN: usize = 768;

/// Returns the output `MODEL-{suffix}.png`, in the same directory as `model_path`.
pub fn create_mosaic_output(model_path: &Path, suffix: &str) -> tubal::Result<Output> {
    let mut name = model_path.with_extension("").into_os_string();
    name.push(format!("-{suffix}.png"));
    Output::new(name)
}

/// Writes `mosaic`, whose values are in `[0, 1]`, with nearest-neighbour upscaling.
pub fn write_mosaic(mosaic: &Tensor<f32, 3>, output: Output) -> tubal::Result<()> {
    let [height, width, channel_count] = mosaic.shape();
    let scale_factor = (MAX_UPSCALED_LEN / height.max(width)).max(1);
    let shape = [height * scale_factor, width * scale_factor, channel_count];
    let upscaled = Tensor::from_fn(shape, |[y, x, channel]| {
        mosaic[[y / scale_factor, x / scale_factor, channel]]
    });
    output.range(0.0, 1.0)?.write(Array::from(upscaled).into())
}
