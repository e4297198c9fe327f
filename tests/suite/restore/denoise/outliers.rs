//! Repair of impulses, stripes and dead lines.

use tubal::prelude::*;

use super::scenes::*;

/// Asserts that the result for `corrupt(index, noisy value)` is nearly as good as for noise alone.
fn assert_repaired(clean: &Tensor<f32, 4>, corrupt: &dyn Fn([usize; 4], f32) -> f32) {
    let noisy = add_noise(clean, 5.0);
    let corrupted = Tensor::from_fn(clean.shape(), |index| corrupt(index, noisy[index]));
    let expected = (Denoise::new().run(&noisy).unwrap().signals - clean).norm();
    let repaired = Denoise::new().outliers(true).run(&corrupted).unwrap();
    let actual = (repaired.signals - clean).norm();
    assert!(repaired.outlier_count > 0 && actual < 1.8 * expected, "{actual}, expected {expected}");
}

#[test]
fn salt_and_pepper_is_filled() {
    let clean = make_scene([1, 1, 56, 64]);
    let draws = Tensor::<f32, 4>::random(clean.shape(), 2);
    assert_repaired(&clean, &|index, value| match draws[index] {
        ..-1.6 => 0.0,
        1.6.. => 300.0,
        _ => value,
    });
}

#[test]
fn hot_samples_are_filled() {
    for shape in [[1, 1, 56, 64], [1, 1, 1, 3000]] {
        let draws = Tensor::<f32, 4>::random(shape, 2);
        assert_repaired(&make_scene(shape), &|index, value| {
            if draws[index] > 2.4 { value + 100.0 * draws[index] } else { value }
        });
    }
}

#[test]
fn stripes_and_dead_lines_are_repaired() {
    assert_repaired(&make_scene([1, 1, 56, 64]), &|[.., y, x], value| match (y, x) {
        (_, 9 | 50) | (3, _) => 0.0,
        (_, 20 | 41) => value + 25.0,
        (47, _) => value - 30.0,
        _ => value,
    });
}

#[test]
fn lines_in_single_bands_are_repaired() {
    assert_repaired(&make_cube(32, 40), &|[band, .., x], value| match (band * 7 + x) % 41 {
        0 if band % 2 == 0 => 0.0,
        9 | 10 => value + 20.0,
        _ => value,
    });
}

#[test]
fn data_without_outliers_is_not_repaired() {
    let mut noisy = add_noise(&make_scene([1, 1, 56, 64]), 5.0);
    noisy[[0, 0, 5, 5]] = f32::NAN;
    let denoised = Denoise::new().outliers(true).run(&noisy).unwrap();
    assert!(denoised.outlier_count < 5, "{}", denoised.outlier_count);
    assert!(denoised.signals[[0, 0, 5, 5]].is_nan());
}

#[test]
fn line_art_is_not_repaired() {
    // Diagonal black segments on white, in every row.
    let clean = Tensor::from_fn([1, 1, 64, 64], |[.., y, x]| {
        if (x + y) % 9 == 0 && (4..60).contains(&x) && x % 20 < 16 { 0.0f32 } else { 255.0 }
    });
    let denoised = Denoise::new().outliers(true).run(&clean).unwrap();
    // The border truncates a few segments to one or two pixels.
    assert!(denoised.outlier_count < 8, "{}", denoised.outlier_count);
}

#[test]
fn grids_and_tables_are_not_repaired() {
    let scene = make_scene([1, 1, 48, 48]);
    let grid = Tensor::from_fn(scene.shape(), |index @ [.., y, x]| {
        if y % 12 == 5 || x % 12 == 5 { 0.0 } else { scene[index] + 0.5 * y as f32 }
    });
    let table = Tensor::from_fn(scene.shape(), |[.., y, x]| {
        if matches!(y, 9 | 40) || matches!(x, 7 | 20 | 38) { 60.0 } else { 220.0 }
    });
    for signals in [add_noise(&grid, 3.0), add_noise(&table, 3.0), grid, table] {
        let repaired = Denoise::new().sigma(0.0).outliers(true).run(&signals).unwrap();
        // Without noise, the ramp beside a line passes for a faint stripe.
        let max_change = (repaired.signals - signals).norm_max();
        assert!(max_change < 2.0, "{max_change}");
    }
}

#[test]
fn fine_texture_is_not_repaired() {
    // The flat region makes the noise level far lower than the texture's contrast.
    let grass = make_grass(96, 0.6, 0);
    let clean =
        Tensor::from_fn(grass.shape(), |index| if index[3] < 24 { 0.0 } else { grass[index] });
    let repaired = Denoise::new().sigma(0.0).outliers(true).run(&add_noise(&clean, 0.5)).unwrap();
    assert!(repaired.outlier_count < 4, "{}", repaired.outlier_count);
}

#[test]
fn resolved_peaks_are_kept_and_hot_pixels_are_filled() {
    let clean = Tensor::from_fn([1, 1, 48, 48], |[.., y, x]| {
        let [row, column] = [y, x].map(|index| (index % 16) as f32 - 8.0);
        (300 + 100 * (y / 16) + 30 * (x / 16)) as f32 * (-(row * row + column * column) / 1.5).exp()
    });
    let mut noisy = add_noise(&clean, 2.0);
    noisy[[0, 0, 16, 31]] = 400.0;
    let denoised = Denoise::new().outliers(true).run(&noisy).unwrap();
    let max_error = (denoised.signals - clean).norm_max();
    assert!(max_error < 20.0, "{max_error}");
}

#[test]
fn low_counts_keep_their_photons_and_lose_their_hot_pixels() {
    for clean in [make_scene([1, 1, 64, 64]) / 200.0, make_cube(8, 32) / 2000.0] {
        let noisy = draw_photons(&clean, 1.0);
        let expected = (Denoise::new().run(&noisy).unwrap().signals - &clean).norm();
        let mut corrupted = noisy.clone();
        (1..5).for_each(|step| corrupted[[0, 0, 6 * step, 5 * step]] = 1000.0 * step as f32);
        let repaired = Denoise::new().outliers(true).run(&corrupted).unwrap();
        let actual = (repaired.signals - &clean).norm();
        assert!(repaired.outlier_count < 12, "{}", repaired.outlier_count);
        assert!(actual < 1.2 * expected, "{actual}, expected {expected}");
    }
}
