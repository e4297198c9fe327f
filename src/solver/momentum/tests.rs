use super::*;

#[test]
fn momentum_grows_until_the_objective_increases() {
    let mut momentum = Momentum::new(9.0);
    let steps = [8.0, 8.0, 8.5, 7.0].map(|value| (momentum.record(value), momentum.value()));
    assert_eq!(steps, [(false, 1.0 / 3.0), (false, 0.5), (true, 0.0), (false, 1.0 / 3.0)]);
}
