//! Colour deblurring by t-LSQR.
//!
//! An image `X` is `[rows, columns, 3]`. Its blurred copy is `A * X * B` under the t-product, where
//! `A` blurs the columns and mixes the channels, and `B` blurs the rows.
//!
//! `cargo run --release --features images --example deblur -- assets/chelsea.jpg`

use tubal::{io, prelude::*};

/// The standard deviation of the Gaussian blur, in pixels.
const BLUR_WIDTH: f64 = 2.0;

/// The weight of each circular shift of the channels.
const CHANNEL_WEIGHTS: [f64; 3] = [0.8, 0.1, 0.1];

/// The norm of the noise, relative to that of the blurred image.
const NOISE_LEVEL: f64 = 1e-3;

/// The map `X ↦ A * X * B`, whose adjoint is `Y ↦ Aᵀ * Y * Bᵀ`.
struct Blur {
    forward: [Spectrum<f64, 3>; 2],
    adjoint: [Spectrum<f64, 3>; 2],
    shape: [usize; 3],
}

impl Blur {
    fn new(shape @ [rows, columns, _]: [usize; 3]) -> tubal::Result<Self> {
        let a = make_toeplitz(rows, CHANNEL_WEIGHTS).spectrum()?;
        let b = make_toeplitz(columns, [1.0, 0.0, 0.0]).spectrum()?;
        Ok(Self { adjoint: [a.t_transpose(), b.t_transpose()], forward: [a, b], shape })
    }

    fn multiply_between(
        &self,
        [a, b]: &[Spectrum<f64, 3>; 2],
        x: &[f64],
        y: &mut [f64],
    ) -> tubal::Result<()> {
        self.ensure_lengths(x, y)?;
        let x = TensorView::from_slice(self.shape, x)?.spectrum()?;
        y.copy_from_slice(a.t_product(&x)?.t_product(b)?.to_tensor()?.as_slice());
        Ok(())
    }
}

impl LinearOperator<f64> for Blur {
    fn input_shape(&self) -> Vec<usize> {
        self.shape.to_vec()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.shape.to_vec()
    }

    fn apply(&self, input: &[f64], output: &mut [f64]) -> tubal::Result<()> {
        self.multiply_between(&self.forward, input, output)
    }

    fn apply_adjoint(&self, output: &[f64], input: &mut [f64]) -> tubal::Result<()> {
        self.multiply_between(&self.adjoint, output, input)
    }
}

/// The tensor whose frontal slices are a Gaussian Toeplitz matrix times each of `weights`.
fn make_toeplitz(size: usize, weights: [f64; 3]) -> Tensor<f64, 3> {
    Tensor::from_fn([size, size, 3], |[i, j, k]| {
        let distance = i.abs_diff(j) as f64 / BLUR_WIDTH;
        weights[k] * (-distance.powi(2) / 2.0).exp() / (BLUR_WIDTH * std::f64::consts::TAU.sqrt())
    })
}

fn main() -> tubal::Result<()> {
    let path = std::env::args().nth(1).unwrap_or("assets/chelsea.jpg".into());
    let image: Tensor<f64, 3> = io::read(path)?.into_tensor()?;
    let blur = Blur::new(image.shape())?;

    let mut observed = Tensor::zeros(image.shape());
    blur.apply(image.as_slice(), observed.as_mut_slice())?;
    let noise = Tensor::<f64, 3>::random(image.shape(), 0);
    observed += NOISE_LEVEL * observed.norm() / noise.norm() * noise;

    // The discrepancy principle: stop when the residual is about as large as the noise.
    let solution =
        Lsqr::new().tolerance(1.05 * NOISE_LEVEL).iterations(300).solve(&blur, &observed)?;

    let compute_snr =
        |estimate: &Tensor<f64, 3>| 20.0 * (image.norm() / (estimate - &image).norm()).log10();
    println!("blurred:  {:.1} dB", compute_snr(&observed));
    println!("restored: {:.1} dB, {}", compute_snr(&solution.x), solution.report);
    Ok(())
}
