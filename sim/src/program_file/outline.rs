//! The top level of a program file.

use backend::error::{Error, Result};

use super::bindings::params_of;
use super::form::{Form, Key, OPS, PLAIN, TARGET, optional, required};
use super::node::{FileNode, Loader};
use super::op_table::OP_TABLE;
use super::program::Program;
use super::validate::{check_format, check_keys};
use super::{checks, functions, listed_inputs, model, optimizers, tensors};
use crate::file::json::Json;
use crate::target::Target;

pub(super) const FORMAT: u32 = 1;

pub(super) const KEYS: &[Key] = &[
    optional("$schema", Form::Text, "Where an editor finds this schema"),
    required("format", Form::Integer, "The version of the format, which is 1"),
    optional("params", Form::Map(&PLAIN), "Numbers, strings and booleans that `$name` stands for"),
    optional("target", TARGET, "A built-in target's name, a target file or a target object"),
    optional("replicas", Form::Integer, "How many IPUs run the program; 1 by default"),
    optional("float", Form::Object(FLOAT), "How `f16` rounds and overflows"),
    optional("tensors", Form::Map(&Form::Object(tensors::KEYS)), "The tensors, by name"),
    optional("inputs", listed_inputs::FORM, "The files that tensors start from, by the tensors' names"),
    optional("optimizers", Form::Map(&Form::Open(optimizers::KEYS)), "The optimizers, by name"),
    optional("functions", Form::Map(&functions::FORM), "What `call` runs, by name"),
    optional("program", OPS, "The list of ops to run"),
    optional("model", Form::Object(model::KEYS), "A whole model, in place of `tensors` and `program`"),
    optional("outputs", Form::List(&Form::Text), "The tensors whose final values are reported"),
    optional(
        "checks",
        Form::Map(&Form::Object(checks::KEYS)),
        "The cases that `ipusim check` times, by name",
    ),
];

pub(super) const FLOAT: &[Key] = &[
    optional("stochastic_rounding", Form::Bool, "Round `f16` up or down at random; false by default"),
    optional("half_overflow", Form::Choice(|| vec!["saturate", "nan"]), "What an `f16` overflow gives"),
    optional("seed", Form::Integer, "The seed of stochastic rounding and the random ops; 0 by default"),
];

/// Checks what no parameter can change.
pub(super) fn check_outline(program: &Program) -> Result<()> {
    let root = &program.document.root;
    check_format(root, FORMAT)?;
    if let Some(update) = root.member("update").filter(|_| root.get("program").is_none()) {
        return Err(update.blame(
            Error::invalid("this file defines an optimizer, and is not a program")
                .with_help("give it to `--kind` or `--train`, or as the `kind` of a program's optimizer"),
        ));
    }
    check_keys(root, &[KEYS], root)?;
    check_subject(root)?;
    let loader = Loader::new(program, OP_TABLE)?;
    loader.root().members_of("checks")?.try_for_each(|(_, case)| Form::Object(checks::KEYS).check(case))
}

/// A file has either a model, or ops with all that they work on.
fn check_subject(root: &Json) -> Result<()> {
    let of_ops = ["program", "tensors", "optimizers", "functions", "outputs"];
    match of_ops.into_iter().filter(|key| root.get(key).is_some()).find_map(|key| root.member(key)) {
        Some(member) if root.get("model").is_some() => Err(member.blame(
            Error::invalid(format!("a file with a `model` has no `{}`", member.key))
                .with_help("remove one of the two"),
        )),
        _ if root.get("model").or(root.get("program")).is_none() => Err(root.blame(
            Error::invalid("missing key `program`")
                .with_help("add the list of ops to run, or else a `model`"),
        )),
        _ => Ok(()),
    }
}

/// Checks the rest. The cases are left out, since there is a build for each of them.
pub(super) fn check_for_build(root: FileNode) -> Result<()> {
    let mut keys = KEYS.iter().filter(|key| key.name != "checks");
    keys.try_for_each(|key| root.get(key.name).map_or(Ok(()), |value| key.form.check(value)))
}

/// Checks that something can be set under this key.
pub(super) fn check_key(root: &Json, key: &str) -> Result<()> {
    let mut keys: Vec<String> = params_of(root)?.iter().map(|param| param.key.clone()).collect();
    keys.extend(FLOAT.iter().map(|field| format!("float.{}", field.name)));
    keys.extend(["replicas", "target", "target.tiles"].map(String::from));
    let optimizers = root.get("optimizers").map_or(Ok(&[][..]), Json::members)?;
    keys.extend(optimizers.iter().flat_map(|optimizer| optimizers::settable(&optimizer.key)));
    if root.get("model").is_some() {
        keys.extend(model::settable().chain(key.starts_with(model::DIMENSION).then(|| key.to_owned())));
    }
    let is_field = |field| Target::default().get(field).map(drop);
    match key.strip_prefix("target.") {
        _ if keys.iter().any(|known| known == key) => Ok(()),
        Some(field) => is_field(field),
        None if is_field(key).is_ok() => Err(Error::invalid(format!("unknown parameter `{key}`"))
            .with_help(format!("did you mean `target.{key}`?"))),
        None => Err(Error::unknown("parameter", key, keys)),
    }
}
