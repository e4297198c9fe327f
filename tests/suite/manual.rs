//! The manual as rustdoc: each page is included, so its Rust snippets are doctests and its links have targets.

use std::fs;
use std::path::{Path, PathBuf};

fn list_files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let expand_path =
        |path: PathBuf| if path.is_dir() { list_files(&path, extension) } else { vec![path] };
    let has_extension = |path: &PathBuf| path.extension().is_some_and(|actual| actual == extension);
    paths.flat_map(expand_path).filter(has_extension).collect()
}

#[test]
fn every_page_is_compiled_and_has_rustdoc_targets_for_its_links() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read_text = |path: &PathBuf| fs::read_to_string(path).unwrap();
    let source: String = list_files(&root.join("src"), "rs").iter().map(read_text).collect();
    let rustdoc_links = read_text(&root.join("src/guide/links.md"));
    let mut pages = list_files(&root.join("docs"), "md");
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    for page in &pages {
        let name = page.file_name().unwrap().display();
        let text = read_text(page);
        assert!(source.contains(&format!("/{name}\")")), "no module includes {name}");
        assert!(!text.contains("```rust,ignore"), "{name} has a snippet that is not compiled");
        for target in text.split("](").skip(1) {
            let is_portable = target.starts_with('#') || target.starts_with("https:");
            assert!(is_portable, "{name} must link by reference to {target:.40}");
        }
        let definitions = text.lines().filter(|line| line.starts_with('['));
        for (label, _) in definitions.filter_map(|line| line.split_once("]: ")) {
            assert!(rustdoc_links.contains(&format!("{label}]: ")), "links.md lacks {label}]");
        }
    }
}
