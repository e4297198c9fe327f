use super::*;
use crate::tensor::indices;

#[test]
fn elements_match_indexing() {
    let values = Vec::from_iter(0..200usize);
    for shape in indices([4; 3]) {
        for strides in
            [[9, 3, 1], [6, 2, 1], [1, 3, 9], [18, 6, 2], [0, 3, 1], [5, 0, 0], [20, 5, 1]]
        {
            let compute_offset =
                |index: [usize; 3]| (0..3).map(|axis| index[axis] * strides[axis]).sum();
            let expected: Vec<usize> = indices(shape).map(compute_offset).collect();
            for skipped_count in 0..=expected.len() {
                let mut elements = Elements::new(&values, shape, strides);
                let mut actual = Vec::from_iter((0..skipped_count).map_while(|_| elements.next()));
                assert_eq!(elements.len(), expected.len() - skipped_count);
                elements.for_each(|value| actual.push(value));
                assert_eq!(actual, expected, "shape {shape:?}, strides {strides:?}");
            }
        }
    }
}
