use super::*;

/// Pruning does not affect results, so no other test covers it. Without it the working set, and
/// so the run time, only grows.
#[test]
fn prune_removes_codes_that_are_zero_in_two_sweeps() {
    let make_code = |(position, value, previous)| Code {
        previous,
        ..Code::new(Placement { filter: 0, position }, value)
    };
    let codes = [(0, 0.0, 0.0), (1, 1.0, 0.0), (2, 0.0, -1.0)].map(make_code).to_vec();
    let mut block = Block::<f64> {
        origin: vec![0],
        size: vec![3],
        segments: Vec::new(),
        observed: None,
        codes,
    };
    block.prune(false);
    assert!(block.codes.iter().map(|code| code.placement.position).eq([1, 2]));
}
