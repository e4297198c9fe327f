use super::*;

#[test]
fn results_keep_their_order_and_errors_propagate() {
    for len in [0, 1, 2, 7, 1000] {
        let squares = (0..len).into_par_iter().erase_joins().map(|value: usize| value * value);
        assert_eq!(
            squares.collect::<Vec<_>>(),
            Vec::from_iter((0..len).map(|value| value * value))
        );
    }
    let reject_seven = |value: usize| if value == 7 { Err(value) } else { Ok(()) };
    assert_eq!((0..100).into_par_iter().erase_joins().try_for_each(reject_seven), Err(7));
}

#[test]
fn chunk_lengths_stay_within_their_limits() {
    let measure_chunks = |min_len, max_len| {
        let items = (0..64usize).into_par_iter().with_min_len(min_len).with_max_len(max_len);
        items.erase_joins().fold(|| 0, |count, _| count + 1).collect::<Vec<usize>>()
    };
    assert_eq!(measure_chunks(1, 1), [1; 64]);
    assert_eq!(measure_chunks(32, 64), [32; 2]);
}
