use std::io::Write;

use super::*;

#[test]
fn overwrite_in_place_handles_longer_and_shorter_content() {
    let target = tempfile::NamedTempFile::new().unwrap();
    for content in ["first", "a longer second", "third"] {
        let mut source = tempfile::tempfile().unwrap();
        source.write_all(content.as_bytes()).unwrap();
        overwrite_in_place(&source, target.path()).unwrap();
        assert_eq!(fs::read_to_string(target.path()).unwrap(), content);
    }
}
