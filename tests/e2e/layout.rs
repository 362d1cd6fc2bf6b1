//! Imports run one way, as `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::imports::{Module, imports_of};
use crate::support::repository;

const CRATES: [&str; 7] =
    ["isa/src", "vertices/src", "traces/src", "sim/backend/src", "sim/model/src", "sim/src", "python/src"];

/// The code of each module of a crate. The root's name is empty.
type Sources = BTreeMap<Module, String>;

fn read_crate(folder: &str) -> Sources {
    fn add(path: &Path, module: Module, sources: &mut Sources) {
        for entry in fs::read_dir(path).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let child = [module.clone(), vec![name.to_owned()]].concat();
            match path.extension().and_then(|extension| extension.to_str()) {
                None => add(&path, child, sources),
                // A binary is a crate of its own, and tests may use anything.
                Some("rs") if !["main", "tests", "testing"].contains(&name) => {
                    let module = if ["lib", "mod"].contains(&name) { module.clone() } else { child };
                    sources.insert(module, fs::read_to_string(&path).unwrap());
                }
                _ => {}
            }
        }
    }
    let mut sources = Sources::new();
    add(Path::new(&repository(folder)), Module::new(), &mut sources);
    sources
}

/// The rows of the page's table for a crate. A row may use only those above it.
fn layers(folder: &str) -> Option<Vec<Vec<String>>> {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = page
        .split_once(&format!("| in `{folder}/` |"))?
        .1
        .lines()
        .skip(2)
        .take_while(|line| !line.is_empty());
    let module = |name: &str| name.trim_end_matches(".rs").trim_end_matches('/').to_owned();
    Some(
        rows.map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(module).collect())
            .collect(),
    )
}

fn violations(sources: &Sources, layers: Option<&[Vec<String>]>) -> Vec<String> {
    let modules: BTreeSet<Module> = sources.keys().cloned().collect();
    let imports: BTreeMap<&Module, BTreeSet<Module>> =
        sources.iter().map(|(module, code)| (module, imports_of(module, code, &modules))).collect();
    let row_of = |top: &String| layers?.iter().position(|row| row.contains(top));
    let mut found = Vec::new();
    for (&module, used) in imports.iter().filter(|(module, _)| !module.is_empty()) {
        let name = module.join("/");
        if used.contains(&Module::new()) {
            found.push(format!("`{name}` imports through lib.rs"));
        }
        if let Some(circle) = circle_from(module, &imports) {
            found.push(format!("imports go round: {}", circle.join(" -> ")));
        }
        if layers.is_some() && row_of(&module[0]).is_none() {
            found.push(format!("`{name}` is not on the page"));
        }
        for other in used.iter().filter_map(|other| other.first()).filter(|&other| *other != module[0]) {
            if layers.is_some() && row_of(other) >= row_of(&module[0]) {
                found.push(format!("`{name}` imports `{other}`, which is not above it"));
            }
        }
    }
    found
}

/// A shortest way from a module back to itself.
fn circle_from(start: &Module, imports: &BTreeMap<&Module, BTreeSet<Module>>) -> Option<Vec<String>> {
    let (mut ways, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in imports[way[way.len() - 1]].iter().filter(|next| !next.is_empty() && seen.insert(*next)) {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer.iter().map(|module| module.join("/")).collect());
            }
            ways.push_back(longer);
        }
    }
    None
}

#[test]
fn imports_run_one_way() {
    assert!(layers("sim/src").is_some() && layers("sim/backend/src").is_some());
    let in_crate = |folder: &'static str| {
        violations(&read_crate(folder), layers(folder).as_deref())
            .into_iter()
            .map(move |what| format!("{folder}: {what}"))
    };
    let found: Vec<String> = CRATES.into_iter().flat_map(in_crate).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_kind_of_violation_is_found_however_it_is_written() {
    let layers = [vec!["low".to_owned()], vec!["high".to_owned()]];
    let with = |module: &str, code: &str| {
        let clean = [
            ("", "pub use high::Top;"),
            ("low", "mod a; mod b; pub use a::A;"),
            ("low/a", "use super::b::B;"),
        ];
        let files = clean.into_iter().chain([("low/b", ""), ("high", "use crate::low::A;"), (module, code)]);
        let sources = files
            .map(|(name, code)| (name.split_terminator('/').map(str::to_owned).collect(), code.to_owned()));
        violations(&sources.collect(), Some(&layers)).join("\n")
    };
    assert_eq!(with("low/b", "// use crate::Top;\n#[cfg(test)] mod tests { use crate::high::Top; }"), "");
    for (module, code, expected) in [
        ("low/b", "use crate::{Top, low::b::B};", "`low/b` imports through lib.rs"),
        ("high", "fn f() { super::Top::new(); }", "`high` imports through lib.rs"),
        ("low/b", "use crate::{high::{Top}};", "`low/b` imports `high`, which is not above it"),
        ("low/b", "fn f() { format!(\"{}\", super::super::high::X); }", "`low/b` imports `high`"),
        ("low/b", "use super::a::A;", "imports go round: low/a -> low/b -> low/a"),
        ("low/b", "use super::A;", "imports go round: low -> low/a -> low/b -> low"),
        ("other", "", "`other` is not on the page"),
    ] {
        assert!(with(module, code).contains(expected), "{code}: {}", with(module, code));
    }
}
