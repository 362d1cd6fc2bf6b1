//! Reads an optimizer file, and checks all that does not depend on a weight.

use std::path::Path;
use std::sync::Arc;

use backend::error::{Error, Result};

use super::format::{FORMAT, GROUP_KEYS, KEYS, OP_TABLE};
use super::reach::first_to_need_whole_weight;
use super::rule::FileRule;
use super::scope::{GRADIENT, OF_THE_WEIGHT, WEIGHT};
use crate::file::document::Document;
use crate::file::extension;
use crate::file::json::Member;
use crate::optimizers::{
    ACCUMULATOR, Domain, Hyperparameter, KIND_BYTES, Optimizer, OptimizerKind, Override, STEP,
};
use crate::program_file::form::Form;
use crate::program_file::node::{FileNode, Loader};
use crate::program_file::program::Program;
use crate::program_file::validate::{check_format, check_keys};
use crate::syntax::Value;

/// These stand beside the hyperparameters, in a program's optimizer or among the keys of `ipusim optimizer`.
const OTHER_KEYS: [&str; 8] = ["kind", "weights", "grads", "groups", "type", "steps", "replicas", "target"];

impl Optimizer {
    /// An optimizer of the kind that an optimizer file defines, with its default hyperparameters.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), false).map(Self::of_kind)
    }
}

pub(crate) fn is_optimizer_file(kind: &str) -> bool {
    matches!(extension(Path::new(kind)).as_str(), "json" | "jsonc")
}

/// Whether it could be a name in an optimizer file.
pub(crate) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A built-in kind, or that of a file whose path starts from the folder.
pub(in crate::program_file) fn load_kind(folder: &Path, kind: &str) -> Result<OptimizerKind> {
    load(folder, kind, false)
}

fn load(folder: &Path, kind: &str, is_nested: bool) -> Result<OptimizerKind> {
    if is_optimizer_file(kind) {
        read_file(&folder.join(kind), is_nested)
    } else {
        OptimizerKind::named(kind)
    }
}

fn read_file(path: &Path, is_nested: bool) -> Result<OptimizerKind> {
    let file = Program::unchecked(Document::read(path)?, path.parent().unwrap_or(path));
    let kind = read(&file, is_nested).map_err(|error| file.document.place(error))?;
    Ok(OptimizerKind { file: Some(std::path::absolute(path).unwrap_or_else(|_| path.to_owned())), ..kind })
}

fn read(file: &Program, is_nested: bool) -> Result<OptimizerKind> {
    let json = &file.document.root;
    check_format(json, FORMAT)?;
    if let Some(member) = json.member("program").or(json.member("model")) {
        return Err(member.blame(
            Error::invalid("this file is a program, and defines no optimizer")
                .with_help("an optimizer file has a `name` and the ops of an `update`"),
        ));
    }
    check_keys(json, &[KEYS], json)?;
    let loader = Loader::new(file, OP_TABLE)?;
    let root = loader.root();
    Form::Object(KEYS).check(root)?;
    check_names(root)?;

    let needs_whole_weight = first_to_need_whole_weight(root).map(|(cause, what)| {
        let placed = file.document.place(cause.blame(Error::invalid("")));
        format!("{what} at {} needs the whole weight", placed.location().unwrap_or_default())
    });
    let rule = FileRule {
        file: file.clone(),
        hyperparameters: root.members_of("hyperparameters")?.map(hyperparameter).collect::<Result<_>>()?,
        needs_whole_weight,
        first_to_count: FileRule::first_to_count(root)?,
    };
    let mut kind =
        OptimizerKind { name: name(root.at("name"))?, rule: Arc::new(rule), groups: Vec::new(), file: None };
    if let Some(groups) = root.get("groups").filter(|_| is_nested) {
        return groups
            .blame(Err(Error::invalid("an optimizer file that another's group names can have no `groups`")
                .with_help("move them to the outer file")));
    }
    kind.groups = root.or("groups", Vec::new(), |groups| groups.each(|node| group(node, &kind)))?;
    Ok(kind)
}

fn name(node: FileNode) -> Result<String> {
    let name = node.text()?;
    let error = if !is_word(&name.replace('-', "_")) || name.len() > KIND_BYTES {
        Error::invalid(format!("`{name}` cannot be a kind's name")).with_help(format!(
            "start with a letter, and use at most {KIND_BYTES} letters, digits, `_` and `-`"
        ))
    } else if OptimizerKind::named(&name).is_ok() {
        Error::invalid(format!("`{name}` is a built-in kind")).with_help(format!(
            "choose another name, such as `my_{name}`, so that their saved state can be told apart"
        ))
    } else {
        return Ok(name);
    };
    node.blame(Err(error))
}

/// Every name must be a word that stands for nothing else.
fn check_names(root: FileNode) -> Result<()> {
    let common = OptimizerKind::common_defaults().into_iter().map(|(key, _)| key);
    let parameters = Vec::from_iter(common.chain(OTHER_KEYS).chain(OF_THE_WEIGHT));
    for (tables, mut taken) in
        [(["hyperparameters", "scalars"], parameters), (["state", "tensors"], Vec::new())]
    {
        taken.extend([WEIGHT, GRADIENT, STEP]);
        for table in tables {
            for (member, _) in root.members_of(table)? {
                let name = member.key.as_str();
                let problem = if !is_word(name) {
                    "is not a word of letters, digits and `_`"
                } else if taken.contains(&name) || (table, name) == ("state", ACCUMULATOR) {
                    "already has a meaning in an optimizer"
                } else {
                    taken.push(name);
                    continue;
                };
                return Err(member
                    .blame(Error::invalid(format!("the name `{name}` {problem}")).with_help("rename it")));
            }
        }
    }
    Ok(())
}

fn hyperparameter((member, node): (&Member, FileNode)) -> Result<(String, Domain, Hyperparameter)> {
    let written = node.get("default").unwrap_or(node);
    let bound = |key| node.optional(key, FileNode::number);
    let (domain, default) = match *written.value("a number or a boolean")? {
        Value::Bool(flag) => (Domain::Flag, flag.into()),
        _ => (
            Domain::Bounded { min: bound("min")?, max: bound("max")?, below: bound("below")? },
            written.number()?.into(),
        ),
    };
    written.blame(domain.check(&member.key, &default))?;
    Ok((member.key.clone(), domain, default))
}

fn group(node: FileNode, own: &OptimizerKind) -> Result<Override<OptimizerKind>> {
    let mut group = selection(node)?;
    group.kind =
        node.optional("kind", |kind| kind.blame(load(&node.loader.program.folder, &kind.text()?, true)))?;
    for (member, value) in hyperparameters_in(node, &GROUP_KEYS.map(|key| key.name)) {
        let plain = plain_hyperparameter(&*value.value("a value")?);
        group.kind.as_ref().unwrap_or(own).check(&member.key, &plain).map_err(|error| member.blame(error))?;
        group.values.push((member.key.clone(), plain));
    }
    node.blame(group.check()).map(|()| group)
}

/// A group of the weights that this one names, which changes nothing yet.
pub(in crate::program_file) fn selection(group: FileNode) -> Result<Override<OptimizerKind>> {
    let patterns = group.or("weights", Vec::new(), |globs| globs.each(FileNode::text))?;
    let ranks = group.or("rank", Vec::new(), |rank| {
        if rank.items().is_ok() { rank.wholes() } else { rank.whole().map(|rank| vec![rank]) }
    })?;
    // An empty list would otherwise stand for every weight.
    let mut lists = ["weights", "rank"].into_iter().filter_map(|key| group.get(key));
    if let Some(empty) = lists.find(|list| list.items().is_ok_and(|items| items.len() == 0)) {
        return empty.blame(Err(
            Error::invalid("a group lists no weights").with_help("fill the list, or remove the group")
        ));
    }
    Ok(Override { patterns, ranks, kind: None, values: Vec::new() })
}

/// The members of an object, which may be left out, apart from those with these keys.
pub(in crate::program_file) fn hyperparameters_in<'a>(
    node: FileNode<'a>,
    others: &[&str],
) -> Vec<(&'a Member, FileNode<'a>)> {
    let members = node.members().into_iter().flatten();
    members
        .filter(|(member, _)| !others.contains(&member.key.as_str()) && node.get(&member.key).is_some())
        .collect()
}

pub(in crate::program_file) fn plain_hyperparameter(value: &Value) -> Hyperparameter {
    match value {
        Value::Text(name) => name.as_str().into(),
        Value::Bool(flag) => (*flag).into(),
        number => number.number().unwrap_or(f64::NAN).into(),
    }
}
