//! The code is laid out as `docs/architecture.md` says.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The modules of `sim/src` in the order of the page's table, each row using only those above it.
fn layers() -> Vec<Vec<String>> {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows =
        page.split_once("| in `sim/src/` |").unwrap().1.lines().skip(2).take_while(|line| !line.is_empty());
    let names =
        |row: &str| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(str::to_owned).collect();
    rows.map(names).collect()
}

#[test]
fn every_module_is_on_the_page_and_uses_no_later_one() {
    let (root, layers) = (PathBuf::from(repository("sim/src")), layers());
    for file in sources(&root) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let layer =
            layers.iter().position(|layer| layer.iter().any(|name| name.trim_end_matches('/') == top));
        let layer = layer.unwrap_or_else(|| panic!("`{top}` is not on the page"));
        let code = fs::read_to_string(&file).unwrap();
        for later in layers[layer + 1..].iter().flatten() {
            let path = format!("crate::{}::", later.trim_end_matches(".rs").trim_end_matches('/'));
            assert!(!code.contains(&path), "{} uses {path}", file.display());
        }
    }
}
