use super::*;

#[test]
fn title_has_two_significant_digits() {
    let titles = [0.0, 0.256, 31.4, 2.5e-13].map(|peak| format_title(7, peak));
    assert_eq!(titles, ["7: unused", "7: ±0.26", "7: ±31", "7: ±2.5e-13"]);
}

#[test]
fn preview_shows_the_scale_that_the_mosaic_hides() {
    for shape in [&[1, 2, 30][..], &[60, 2, 30], &[3, 2, 5, 6], &[5, 2, 2, 3, 5], &[9, 2, 1]] {
        let filters = Tensor::<f32, 1>::random([shape.iter().product()], 0);
        let doubled = filters.clone() * 2.0;
        assert_eq!(mosaic(shape, filters.as_slice()), mosaic(shape, doubled.as_slice()));
        assert_ne!(
            render_preview(shape, filters.as_slice()),
            render_preview(shape, doubled.as_slice())
        );
    }
}
