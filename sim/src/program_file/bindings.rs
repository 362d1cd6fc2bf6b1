//! The values of a program's parameters and its target, which may depend on each other.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use backend::error::{Error, Result};
use rustc_hash::FxHashMap;

use super::program::Program;
use crate::file::json::{Json, Member};
use crate::syntax::{self, Parameters, Term, Value};
use crate::target::Target;

/// Each value is worked out when it is first asked for.
pub(super) struct Bindings<'a> {
    program: &'a Program,
    params: &'a [Member],
    known: FxHashMap<&'a str, (&'a Json, OnceCell<Value>)>,
    target: OnceCell<Target>,
    /// What is being worked out, outermost first.
    open: RefCell<Vec<String>>,
    /// The variables of a vertex's `for`, which hide parameters.
    pub variables: RefCell<Vec<(String, u32)>>,
    /// The parameters of an optimizer file, which come from outside it.
    pub given: RefCell<Vec<(String, Value)>>,
    terms: RefCell<FxHashMap<String, Rc<Term>>>,
}

const MAX_CHAIN: usize = 100;

impl<'a> Bindings<'a> {
    pub fn new(program: &'a Program) -> Result<Self> {
        let params = params_of(&program.document.root)?;
        Ok(Self {
            program,
            params,
            known: params.iter().map(|param| (param.key.as_str(), (&param.value, OnceCell::new()))).collect(),
            target: OnceCell::new(),
            open: RefCell::default(),
            variables: RefCell::default(),
            given: RefCell::default(),
            terms: RefCell::default(),
        })
    }

    /// Every parameter, in the file's order.
    pub fn all(&self) -> Result<serde_json::Map<String, serde_json::Value>> {
        self.params
            .iter()
            .map(|param| Ok((param.key.clone(), self.parameter(&param.key)?.to_json())))
            .collect()
    }

    /// A plain value of the file, or what it stands for.
    pub fn value<'j>(&self, json: &'j Json, expected: &str) -> Result<Cow<'j, Value>> {
        self.resolve(json.plain(expected)?).map_err(|error| json.blame_within(error))
    }

    pub fn resolve<'v>(&self, value: &'v Value) -> Result<Cow<'v, Value>> {
        match value {
            Value::Text(text) if syntax::is_reference(text) => {
                syntax::evaluate(&*self.parse(text)?, self).map(Cow::Owned)
            }
            _ => Ok(Cow::Borrowed(value)),
        }
    }

    /// Keeps the terms within a `for`, which are read again and again.
    pub fn parse(&self, text: &str) -> Result<Rc<Term>> {
        if let Some(term) = self.terms.borrow().get(text) {
            return Ok(term.clone());
        }
        let term = Rc::new(syntax::parse(text)?);
        if !self.variables.borrow().is_empty() {
            self.terms.borrow_mut().insert(text.to_owned(), term.clone());
        }
        Ok(term)
    }

    /// What was set for a key of the file that no parameter hides.
    pub fn setting<T>(&self, key: &str, read: impl FnOnce(&Value) -> Result<T>) -> Result<Option<T>> {
        if self.known.contains_key(key) { Ok(None) } else { self.overridden(key, read) }
    }

    fn overridden<T>(&self, key: &str, read: impl FnOnce(&Value) -> Result<T>) -> Result<Option<T>> {
        let Some(value) = self.program.choices.get(key) else { return Ok(None) };
        self.resolve(value)
            .and_then(|value| read(&value))
            .map(Some)
            .map_err(|error| error.reworded(|why| format!("cannot set `{key}`: {why}")).without_span())
    }

    pub fn target(&self) -> Result<&Target> {
        self.once("the target", &self.target, || {
            let mut target = self.base_target()?;
            for (key, _) in &self.program.choices.settings {
                if let Some(field) = key.strip_prefix("target.") {
                    self.setting(key, |value| target.set(field, value.to_json()))?;
                }
            }
            Ok(target)
        })
    }

    fn base_target(&self) -> Result<Target> {
        let chosen = self.setting("target", |name| Target::load(name.text()?))?;
        match (
            chosen.or_else(|| self.program.choices.target.clone()),
            self.program.document.root.get("target"),
        ) {
            (Some(target), _) => Ok(target),
            (None, Some(json)) => self.read_target(json),
            (None, None) => Ok(Target::default()),
        }
    }

    /// A name, a path from the program's folder, or an object.
    pub fn read_target(&self, json: &Json) -> Result<Target> {
        let target = match json.to_serde(&|json| Ok(self.value(json, "a value")?.into_owned()))? {
            serde_json::Value::String(name) => Target::load_from(&self.program.folder, &name),
            fields => Target::from_json(&fields),
        };
        target.map_err(|error| json.blame(error))
    }

    fn once<'c, T>(
        &self,
        name: &str,
        cell: &'c OnceCell<T>,
        work_out: impl FnOnce() -> Result<T>,
    ) -> Result<&'c T> {
        if let Some(known) = cell.get() {
            return Ok(known);
        }
        let open = self.open.borrow().clone();
        if let Some(first) = open.iter().position(|other| other == name) {
            let circle = format!("{} -> {name}", open[first..].join(" -> "));
            return Err(Error::invalid(format!("parameters are defined in a circle: {circle}"))
                .with_help("give one of them a plain value"));
        }
        if open.len() > MAX_CHAIN {
            return Err(Error::limit(format!("more than {MAX_CHAIN} parameters each depend on a later one"))
                .with_help("declare each after those that it uses"));
        }
        self.open.borrow_mut().push(name.to_owned());
        let result = work_out();
        self.open.borrow_mut().pop();
        // Shown here, before whatever asked for the value can point at itself.
        let value = result.map_err(|error| self.program.document.place(error))?;
        Ok(cell.get_or_init(|| value))
    }
}

impl Parameters for Bindings<'_> {
    fn parameter(&self, name: &str) -> Result<Value> {
        if let Some(&(_, value)) = self.variables.borrow().iter().rfind(|(variable, _)| variable == name) {
            return Ok(Value::Integer(value.into()));
        }
        let given = self.given.borrow();
        if let Some((_, value)) = given.iter().find(|(key, _)| key == name) {
            return Ok(value.clone());
        }
        if let Some((json, cell)) = self.known.get(name) {
            let work_out = || match self.overridden(name, |value| Ok(value.clone()))? {
                Some(value) => Ok(value),
                None => Ok(self.value(json, "a number, a string or a boolean")?.into_owned()),
            };
            return self.once(name, cell, work_out).cloned();
        }
        if let Some(field) = name.strip_prefix("target.") {
            let value = Value::from_json(&self.target()?.get(field)?);
            return value.ok_or_else(|| Error::invalid(format!("`{name}` is not a single value")));
        }
        let variables = self.variables.borrow();
        let names =
            variables.iter().map(|(name, _)| name.as_str()).chain(self.params.iter().map(|p| p.key.as_str()));
        let names = names.chain(given.iter().map(|(name, _)| name.as_str()));
        Err(Error::unknown("parameter", name, names.chain(["target.tiles"])))
    }
}

pub(super) fn params_of(root: &Json) -> Result<&[Member]> {
    root.get("params").map_or(Ok(&[]), Json::members)
}
