use super::decompress;

#[test]
fn decompress_repeats_an_overlapping_copy() {
    let expected = b"ab".repeat(7)[..13].to_vec();
    assert_eq!(decompress(&[1, b'a', b'b', 0xe0, 2, 1]), Some(expected));
}

#[test]
fn decompress_rejects_invalid_tokens() {
    for input in [&[2, b'a'][..], &[0, b'a', 0x20], &[0, b'a', 0x20, 1]] {
        assert_eq!(decompress(input), None);
    }
}
