//! Super-resolution and undersampled MRI, by plug-and-play on a `LinearOperator`.
//!
//! `cargo run --release --example inverse_problems`

use tubal::prelude::*;

const SIDE: usize = 96;
const NOISE_SIGMA: f64 = 1.0;

/// The mean of each 2×2 block of pixels.
struct Downsampling;

impl Downsampling {
    fn get_block_offset(offset: usize) -> usize {
        offset / SIDE / 2 * (SIDE / 2) + offset % SIDE / 2
    }
}

impl LinearOperator<f64> for Downsampling {
    fn input_shape(&self) -> Vec<usize> {
        vec![1, SIDE, SIDE]
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![1, SIDE / 2, SIDE / 2]
    }

    fn apply(&self, image: &[f64], blocks: &mut [f64]) -> tubal::Result<()> {
        blocks.fill(0.0);
        for (offset, pixel) in image.iter().enumerate() {
            blocks[Self::get_block_offset(offset)] += pixel / 4.0;
        }
        Ok(())
    }

    fn apply_adjoint(&self, blocks: &[f64], image: &mut [f64]) -> tubal::Result<()> {
        for (offset, pixel) in image.iter_mut().enumerate() {
            *pixel = blocks[Self::get_block_offset(offset)] / 4.0;
        }
        Ok(())
    }
}

/// Some phase-encoding lines of k-space, after the inverse transform along the readout. Images and
/// lines are `[2, rows, SIDE]`: real parts, and then imaginary parts.
struct Undersampling {
    /// The sampled rows of the unitary DFT matrix, as `[[re, -im], [im, re]]`.
    matrix: Tensor<f64, 2>,
}

impl Undersampling {
    /// Samples the low frequencies, and a random quarter of the others.
    fn new() -> Self {
        let draws = Tensor::<f64, 1>::random([SIDE], 0);
        let is_sampled = |&line: &usize| line.min(SIDE - line) < 6 || draws[[line]] > 0.67;
        let lines = Vec::from_iter((0..SIDE).filter(is_sampled));
        let matrix = Tensor::from_fn([2 * lines.len(), 2 * SIDE], |[i, j]| {
            let turns = (lines[i % lines.len()] * (j % SIDE)) as f64 / SIDE as f64;
            let quarter_turns = (j / SIDE) as f64 - (i / lines.len()) as f64;
            (std::f64::consts::TAU * (quarter_turns / 4.0 - turns)).cos() / (SIDE as f64).sqrt()
        });
        Self { matrix }
    }
}

fn multiply_into(matrix: &Tensor<f64, 2>, input: &[f64], output: &mut [f64]) -> tubal::Result<()> {
    let input = Tensor::from_vec([input.len() / SIDE, SIDE], input.to_vec())?;
    output.copy_from_slice(matrix.batched_product(&input)?.as_slice());
    Ok(())
}

impl LinearOperator<f64> for Undersampling {
    fn input_shape(&self) -> Vec<usize> {
        vec![2, SIDE, SIDE]
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![2, self.matrix.shape()[0] / 2, SIDE]
    }

    fn apply(&self, image: &[f64], lines: &mut [f64]) -> tubal::Result<()> {
        multiply_into(&self.matrix, image, lines)
    }

    fn apply_adjoint(&self, lines: &[f64], image: &mut [f64]) -> tubal::Result<()> {
        multiply_into(&self.matrix.batched_adjoint(), lines, image)
    }
}

/// Returns overlapping ellipses. With two channels, they are complex with a smooth phase.
fn make_phantom(channel_count: usize) -> Tensor<f64, 3> {
    // Each has a centre, two semi-axes and a value.
    let ellipses = [
        ([0.5, 0.5], [0.45, 0.35], 200.0),
        ([0.5, 0.5], [0.41, 0.31], -120.0),
        ([0.45, 0.38], [0.18, 0.07], -50.0),
        ([0.65, 0.6], [0.08, 0.12], 90.0),
    ];
    Tensor::from_fn([channel_count, SIDE, SIDE], |[channel, row, column]| {
        let [y, x] = [row, column].map(|index| index as f64 / SIDE as f64);
        let covering = ellipses.iter().filter(|(centre, axes, _)| {
            ((y - centre[0]) / axes[0]).hypot((x - centre[1]) / axes[1]) < 1.0
        });
        let phase = (channel_count - 1) as f64 * (x + y);
        covering.map(|ellipse| ellipse.2).sum::<f64>() * [phase.cos(), phase.sin()][channel]
    })
}

fn compare_methods(name: &str, operator: &dyn LinearOperator<f64>) -> tubal::Result<()> {
    let truth = make_phantom(operator.input_shape()[0]);
    let shape: [usize; 3] = operator.output_shape().try_into().expect("the output has three axes");
    let mut measurements = Tensor::zeros(shape);
    operator.apply(truth.as_slice(), measurements.as_mut_slice())?;
    measurements += Tensor::random(shape, 1) * NOISE_SIGMA;

    let least_squares = Lsqr::new().solve(operator, &measurements)?.x;
    let solver = PlugAndPlay::new().sigma(NOISE_SIGMA).iterations(24);
    let plug_and_play = solver.solve(operator, &measurements)?.signals;
    let [before, after] =
        [least_squares, plug_and_play].map(|x| (x - &truth).norm() / truth.norm());
    println!("{name}: relative error {before:.3} by least squares, {after:.3} by plug-and-play");
    Ok(())
}

fn main() -> tubal::Result<()> {
    compare_methods("super-resolution", &Downsampling)?;
    compare_methods("undersampled MRI", &Undersampling::new())
}
