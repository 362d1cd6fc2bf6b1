//! Finds the modules of its own crate that a file names, in `use` lines, in expressions and in macros.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};

/// The names on the way from a crate's root to a module.
pub type Module = Vec<String>;

pub fn imports_of(module: &Module, code: &str, modules: &BTreeSet<Module>) -> BTreeSet<Module> {
    let mut paths = Vec::new();
    collect_paths(code.parse().unwrap(), &[], &mut paths);
    let resolved = paths.iter().filter_map(|path| resolve(module, path, modules));
    resolved.filter(|other| other != module).collect()
}

/// Each path in the tokens, after a `prefix` that they are in the braces of.
fn collect_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is = |at: usize, text: &str| match tokens.get(at) {
        Some(TokenTree::Group(_)) | None => false,
        Some(token) => token.to_string() == text,
    };
    let mut at = 0;
    while at < tokens.len() {
        let mut path = prefix.to_vec();
        while let TokenTree::Ident(name) = &tokens[at]
            && is(at + 1, ":")
            && is(at + 2, ":")
        {
            path.push(name.to_string());
            at += 3;
        }
        match &tokens[at] {
            // Neither a file's own tests nor a visibility, such as `pub(in crate::a)`, imports anything.
            TokenTree::Group(_) if at > 0 && (is(at - 1, "tests") || is(at - 1, "pub")) => {}
            TokenTree::Group(group) => collect_paths(group.stream(), &path, paths),
            TokenTree::Ident(name) if !path.is_empty() => paths.push([path, vec![name.to_string()]].concat()),
            _ if is(at, "*") && !path.is_empty() => paths.push(path),
            _ => {}
        }
        at += 1;
    }
}

/// The innermost module on a path, unless the path leads out of the crate or to a type.
fn resolve(from: &Module, path: &[String], modules: &BTreeSet<Module>) -> Option<Module> {
    let mut module = from.clone();
    for (number, name) in path.iter().enumerate() {
        let child = [module.clone(), vec![name.clone()]].concat();
        match name.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if modules.contains(&child) => module = child,
            _ => return (number > 0).then_some(module),
        }
    }
    Some(module)
}
