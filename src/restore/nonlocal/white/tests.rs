use super::*;
use crate::restore::nonlocal::tests::{add_noise, compute_rmse, make_layout, make_stripes};

#[test]
fn tier_of_large_images_removes_noise() {
    let rounds = plan_rounds(DataKind::Image, usize::MAX, &FilterOptions::default());
    for extent in [[40, 37], [5, 300]] {
        let layout = make_layout(1, &extent);
        let clean = make_stripes::<f32>(layout);
        let noisy = add_noise(&clean);
        let mut estimate = noisy.clone();
        run_rounds(&noisy, &mut estimate, &Axes::new(layout, &noisy, None), 1, &rounds).unwrap();
        let error = compute_rmse(&estimate, &clean);
        assert!(error < 0.7, "{extent:?}: {error}");
    }
}
