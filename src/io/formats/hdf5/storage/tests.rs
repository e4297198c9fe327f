use super::find_layout_version_2;

#[test]
fn only_a_whole_object_header_is_patched() {
    let prefix = [1, 0, 1, 0, 1, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0];
    let message = [8, 0, 8, 0, 0, 0, 0, 0, 2, 1, 1, 0, 0, 0, 0, 0];
    let header = [prefix, message].concat();
    assert_eq!(find_layout_version_2(&header), Some(24));
    assert_eq!(find_layout_version_2(&header[..31]), None);
    assert_eq!(find_layout_version_2(&[message, message].concat()), None);
}
