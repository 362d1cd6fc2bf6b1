//! The `checks` key: the ways in which `ipusim check` runs a program.

use backend::error::Result;

use super::form::{Form, Key, PLAIN, TARGET, optional};
use super::node::{FileNode, Loader};
use super::op_table::OP_TABLE;
use super::program::Program;

pub(super) const KEYS: &[Key] = &[
    optional("target", TARGET, "In place of the program's target"),
    optional("set", Form::Map(&PLAIN), "Overrides, as `--set` takes them"),
    optional("inputs", Form::Map(&Form::Text), "A file for each tensor, from the program's folder"),
    optional("tolerance", Form::Either(&[Form::Text, Form::Number]), "The drift allowed, such as `2%`"),
];

pub(crate) struct Case<T> {
    pub name: String,
    /// With the case's target, settings and inputs.
    pub program: Program,
    pub tolerance: Option<T>,
}

impl Program {
    /// The cases that the file lists, in its order. `tolerance` reads a case's tolerance.
    pub(crate) fn cases<T>(&self, tolerance: impl Fn(&str) -> Result<T>) -> Result<Vec<Case<T>>> {
        let loader = Loader::new(self, OP_TABLE)?;
        let cases = loader
            .root()
            .members_of("checks")
            .and_then(|cases| cases.map(|(member, case)| self.case(&member.key, case, &tolerance)).collect());
        cases.map_err(|error| self.document.place(error))
    }

    fn case<T>(&self, name: &str, case: FileNode, tolerance: impl Fn(&str) -> Result<T>) -> Result<Case<T>> {
        let mut program = self.clone();
        if let Some(target) = case.get("target") {
            program.set_target(case.loader.bindings.read_target(target.json)?);
        }
        for (setting, value) in case.members_of("set")? {
            let value = value.json.plain("a value")?.clone();
            program.set_value(&setting.key, value).map_err(|error| setting.blame(error))?;
        }
        for (tensor, file) in case.members_of("inputs")? {
            file.blame(program.input_file(&tensor.key, self.folder.join(file.text()?)))?;
        }
        let tolerance = case.optional("tolerance", |node| {
            let value = node.value("a tolerance")?;
            node.blame(tolerance(&value.text().map_or_else(|_| value.to_string(), str::to_owned)))
        })?;
        Ok(Case { name: name.to_owned(), program, tolerance })
    }
}
