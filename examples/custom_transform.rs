//! A user-defined transform: Haar wavelets along the tubes, with all t-algebra operations under it.
//!
//! `cargo run --release --example custom_transform`

use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use tubal::prelude::*;
use tubal::transform::{Orthogonal, TubePlan};
use tubal::{Error, Result};

/// The orthonormal Haar transform of one tube axis whose length is a power of two.
#[derive(Clone, PartialEq)]
struct Haar;

struct HaarPlan {
    length: usize,
}

impl Orthogonal for Haar {}

impl Transform<f64> for Haar {
    type Value = f64;

    fn plan(&self, tubes: &[usize]) -> Result<Arc<dyn TubePlan<f64, f64>>> {
        match *tubes {
            [length] if length.is_power_of_two() => Ok(Arc::new(HaarPlan { length })),
            _ => Err(Error::InvalidShape {
                name: "tubes",
                shape: tubes.to_vec(),
                requirement: "Haar requires one axis whose length is a power of two".into(),
            }),
        }
    }
}

/// The orthonormal Haar butterfly, which is its own inverse.
fn apply_butterfly(a: f64, b: f64) -> (f64, f64) {
    ((a + b) * FRAC_1_SQRT_2, (a - b) * FRAC_1_SQRT_2)
}

impl TubePlan<f64, f64> for HaarPlan {
    fn slices(&self) -> usize {
        self.length
    }

    fn scratch_len(&self, _: usize) -> usize {
        self.length
    }

    fn forward(&self, tubes: &[f64], spectra: &mut [f64], scratch: &mut [f64]) {
        spectra.copy_from_slice(tubes);
        for tube in spectra.chunks_mut(self.length) {
            for half in (0..self.length.ilog2()).rev().map(|level| 1 << level) {
                scratch[..2 * half].copy_from_slice(&tube[..2 * half]);
                for i in 0..half {
                    (tube[i], tube[half + i]) = apply_butterfly(scratch[2 * i], scratch[2 * i + 1]);
                }
            }
        }
    }

    fn inverse(&self, spectra: &[f64], tubes: &mut [f64], scratch: &mut [f64]) {
        tubes.copy_from_slice(spectra);
        for tube in tubes.chunks_mut(self.length) {
            for half in (0..self.length.ilog2()).map(|level| 1 << level) {
                scratch[..2 * half].copy_from_slice(&tube[..2 * half]);
                for i in 0..half {
                    (tube[2 * i], tube[2 * i + 1]) = apply_butterfly(scratch[i], scratch[half + i]);
                }
            }
        }
    }

    fn gain(&self) -> Option<f64> {
        Some(1.0)
    }
}

/// Counts the singular triplets that hold 99.9% of the energy of `tensor` under its transform.
fn count_triplets(tensor: &impl TAlgebra<f64, 3>) -> Result<usize> {
    Ok(tensor.t_svd_retaining(0.999)?.1.iter().sum())
}

fn main() -> Result<()> {
    // Four scenes with hard cuts: piecewise-constant tubes are sparser in wavelets than in
    // sinusoids.
    let scenes = Tensor::<f64, 3>::random([20, 16, 4], 0);
    let video = Tensor::from_fn([20, 16, 64], |[y, x, frame]| scenes[[y, x, frame / 16]]);

    let svd = video.under(&Haar).t_svd()?;
    assert!((svd.product().tensor() - &video).norm() < 1e-12 * video.norm());
    let error = (svd.truncate(8).product().tensor() - &video).norm() / video.norm();
    println!("Half of the singular tubes leave an error of {error:.2}.");

    println!("Singular triplets for 99.9% of the energy:");
    println!("  DFT  {}", count_triplets(&video)?);
    println!("  DCT  {}", count_triplets(&video.under(&Dct))?);
    println!("  Haar {}", count_triplets(&video.under(&Haar))?);
    Ok(())
}
