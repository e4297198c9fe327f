//! Restoration of complex tensors.

use tubal::Error;
use tubal::prelude::*;

use super::low_rank::make_missing_mask;
use crate::support::{assert_error, assert_within};

type Entry = Complex<f64>;

fn make_low_rank(shape @ [rows, columns, depth]: [usize; 3]) -> Tensor<Entry, 3> {
    let left = Tensor::<Entry, 3>::random([rows, 2, depth], 0);
    left.t_product(&Tensor::random([2, columns, depth], 1)).unwrap().reshape(shape).unwrap()
}

/// Returns outliers of any phase at about 5% of the entries.
fn make_outliers(shape: [usize; 3]) -> Tensor<Entry, 3> {
    let draws = Tensor::<f64, 3>::random(shape, 5);
    let values = Tensor::<Entry, 3>::random(shape, 6);
    Tensor::from_fn(shape, |index| match draws[index] > 1.65 {
        true => Entry::from_polar(20.0, values[index].arg()),
        false => Entry::ZERO,
    })
}

/// Sets only the real part to NaN, as assigning `nan` in NumPy does.
fn hide_entries(tensor: &Tensor<Entry, 3>, mask: &Tensor<bool, 3>) -> Tensor<Entry, 3> {
    Tensor::from_fn(
        tensor.shape(),
        |index| if mask[index] { f64::NAN.into() } else { tensor[index] },
    )
}

#[test]
fn robust_pca_reaches_the_optimum_of_the_complex_problem() {
    let data = Tensor::<Entry, 3>::random([7, 6, 3], 0);
    let lambda = 0.2;
    let [mut low_rank, mut sparse, mut dual] = [(); 3].map(|()| Tensor::zeros(data.shape()));
    for _ in 0..500 {
        low_rank = (&data - &sparse + &dual).t_threshold(5.0).unwrap();
        sparse = (&data - &low_rank + &dual)
            .map(|value: Entry| value * (1.0 - 5.0 * lambda / value.norm()).max(0.0));
        dual = dual + &data - &low_rank - &sparse;
    }
    let parts = RobustPca::new().lambda(lambda).run(&data).unwrap();
    let compute_objective = |low_rank: &Tensor<Entry, 3>| {
        low_rank.t_nuclear_norm().unwrap() + lambda * (&data - low_rank).norm_l1()
    };
    let optimum = compute_objective(&low_rank);
    assert!((compute_objective(&parts.low_rank) / optimum - 1.0).abs() < 1e-4);
    assert!((parts.report.objective / optimum - 1.0).abs() < 1e-4);
    assert_within(&parts.low_rank, &low_rank, 0.02);
}

#[test]
fn robust_pca_recovers_despite_offsets_missing_entries_and_noise() {
    for shape in [[60, 50, 1], [40, 36, 4]] {
        let clean = make_low_rank(shape);
        let outliers = make_outliers(shape);
        let parts = RobustPca::new().run(&(&clean + &outliers)).unwrap();
        assert_within(&parts.low_rank, &clean, 1e-5);
        assert_eq!(parts.rank, 2);
        assert_eq!(parts.outliers, outliers.iter().filter(|value| value.norm() > 0.0).count());
        assert!(parts.is_separable);

        let offset = Entry::new(1e5, 0.0);
        let shifted = (&clean + &outliers + offset).cast::<Complex<f32>>();
        let parts = RobustPca::new().window(shape[1]).run(&shifted).unwrap();
        assert_within(&(parts.low_rank.cast::<Entry>() - offset), &clean, 1e-2);

        let mask = Tensor::<f64, 3>::random(shape, 7).map(|draw| draw > 1.3);
        let parts = RobustPca::new().run(&hide_entries(&(&clean + &outliers), &mask)).unwrap();
        assert_within(&parts.low_rank, &clean, 1e-4);

        let noise = Tensor::<Entry, 3>::random(shape, 8) * 0.05;
        let sigma = noise.norm() / (noise.len() as f64).sqrt();
        let parts = RobustPca::new().sigma(sigma).run(&(&clean + &outliers + &noise)).unwrap();
        assert!((parts.low_rank - &clean).norm() < 0.4 * noise.norm());
        assert_eq!(parts.rank, 2);
    }
}

#[test]
fn completion_recovers_and_counts_complex_entries() {
    let shape = [40, 36, 4];
    let clean = make_low_rank(shape);
    let mask = make_missing_mask(shape);
    let missing_count = mask.iter().filter(|&is_missing| is_missing).count();
    let hidden = hide_entries(&clean, &mask);
    let completed = Completion::new().run(&hidden).unwrap();
    assert_within(&completed.tensor, &clean, 1e-5);
    assert_eq!((completed.rank, completed.missing), (2, missing_count));
    assert_eq!(Completion::new().missing(&mask).run(&clean).unwrap().tensor, completed.tensor);

    let smoothed = Completion::new().sigma(0.1).run(&hidden).unwrap().tensor;
    let known_errors =
        Tensor::from_fn(shape, |at| if mask[at] { 0.0 } else { (smoothed[at] - clean[at]).norm() });
    let rms = known_errors.norm() / ((clean.len() - missing_count) as f64).sqrt();
    assert!((rms - 0.1).abs() < 1e-3, "{rms}");

    let mut infinite = clean;
    infinite[[3, 2, 1]].im = f64::INFINITY;
    assert_error!(Completion::new().run(&infinite), Error::NotFinite { index, .. } if index == &[3, 2, 1]);
}

#[test]
fn imputation_fills_low_rank_tensors_and_oscillations() {
    let clean = make_low_rank([30, 28, 3]);
    let mask = make_missing_mask(clean.shape());
    let imputed = Imputation::new().run(&hide_entries(&clean, &mask)).unwrap();
    assert_within(&imputed.tensor, &clean, 1e-4);
    assert_eq!(imputed.steps[0].count, mask.iter().filter(|&is_missing| is_missing).count());

    let tone = Tensor::from_fn([200], |[time]| Entry::cis(time as f64 / 10.0));
    let mask = Tensor::from_fn([200], |[time]| time % 7 == 3);
    assert_within(&Imputation::new().missing(&mask).run(&tone).unwrap().tensor, &tone, 0.01);
}

#[test]
fn denoising_reports_the_complex_sigma_and_keeps_missing_entries() {
    let shape = [1, 1, 48, 48];
    let clean = Tensor::from_fn(shape, |[_, _, y, x]| {
        Complex::from_polar(if x > 20 { 12.0 } else { 4.0 }, (x + y) as f32 / 20.0)
    });
    let noise = Tensor::<Complex<f32>, 4>::random(shape, 0);
    let sigma = f64::from(noise.norm()) / 48.0;
    let mut noisy = &clean + &noise;
    noisy[[0, 0, 5, 5]] = Complex::new(f32::NAN, 7.0);
    for settings in [Denoise::new(), Denoise::new().sigma(sigma)] {
        let mut denoised = settings.method(tubal::restore::Method::Odct).run(&noisy).unwrap();
        assert_eq!(denoised.noise.shape(), [1, 1]);
        assert!((denoised.noise[[0, 0]] / sigma - 1.0).abs() < 0.1, "{}", denoised.noise);
        let missing = std::mem::replace(&mut denoised.signals[[0, 0, 5, 5]], clean[[0, 0, 5, 5]]);
        assert!(missing.re.is_nan() && missing.im == 7.0);
        assert!((denoised.signals - &clean).norm() < 0.3 * noise.norm());
    }
}
