//! Reads one value of the file as what its key calls for, with parameters filled in.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::str::FromStr;

use backend::error::{Error, Result};
use backend::tensor::Tensor;

use super::bindings::Bindings;
use super::form::Key;
use super::function_table::FunctionTable;
use super::program::Program;
use crate::file::json::{Content, Json, Member};
use crate::graph::{Graph, Scalar};
use crate::ops::Expr;
use crate::syntax::{Operands, Parameters, Surroundings, Term, Value};

/// The state of one reading of a file.
pub(super) struct Loader<'a> {
    pub program: &'a Program,
    /// Ops hold lists of ops, so the table of them all is handed down, and no op's file need import it.
    pub ops: OpTable,
    pub bindings: Bindings<'a>,
    pub functions: FunctionTable,
    /// Whether a fault can be shown at its op's line, as it can only in the file that is run.
    pub places_faults: bool,
}

pub(super) type OpTable = &'static [&'static [OpEntry]];

/// One op of the file: its keys, and its call to the builder.
pub(super) struct OpEntry {
    pub name: &'static str,
    pub about: &'static str,
    pub keys: &'static [Key],
    pub build: fn(&mut Graph, FileNode) -> Result<()>,
}

/// A value of the file. Its errors point at it.
#[derive(Clone, Copy)]
pub(super) struct FileNode<'a> {
    pub json: &'a Json,
    pub loader: &'a Loader<'a>,
}

impl<'a> Loader<'a> {
    pub fn new(program: &'a Program, ops: OpTable) -> Result<Self> {
        Ok(Self {
            program,
            ops,
            bindings: Bindings::new(program)?,
            functions: FunctionTable::default(),
            places_faults: true,
        })
    }

    pub fn root(&'a self) -> FileNode<'a> {
        FileNode { json: &self.program.document.root, loader: self }
    }
}

impl Parameters for Loader<'_> {
    fn parameter(&self, name: &str) -> Result<Value> {
        self.bindings.parameter(name)
    }
}

impl Surroundings for Loader<'_> {
    fn parse(&self, text: &str) -> Result<Rc<Term>> {
        self.bindings.parse(text)
    }

    fn mention(&self, tensor: &str) {
        self.functions.mention(tensor);
    }
}

impl<'a> FileNode<'a> {
    pub fn get(self, key: &str) -> Option<Self> {
        self.json.get(key).map(|json| Self { json, ..self })
    }

    /// A key that the outline requires.
    pub fn at(self, key: &str) -> Self {
        static MISSING: Json = Json { content: Content::Null, span: 0..0 };
        self.get(key).unwrap_or(Self { json: &MISSING, ..self })
    }

    pub fn optional<T>(self, key: &str, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn or<T>(self, key: &str, default: T, read: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        self.get(key).map_or(Ok(default), read)
    }

    pub fn items(self) -> Result<impl ExactSizeIterator<Item = Self>> {
        Ok(self.json.list()?.iter().map(move |json| Self { json, ..self }))
    }

    pub fn each<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.items()?.map(read).collect()
    }

    pub fn members(self) -> Result<impl Iterator<Item = (&'a Member, Self)>> {
        Ok(self.json.members()?.iter().map(move |member| (member, Self { json: &member.value, ..self })))
    }

    /// The members of an object that may be left out.
    pub fn members_of(self, key: &str) -> Result<impl Iterator<Item = (&'a Member, Self)>> {
        Ok(self.optional(key, Self::members)?.into_iter().flatten())
    }

    /// Points an error from the builder at this value, or at the member that it names.
    pub fn blame<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.json.blame(error))
    }

    /// A number, a string or a boolean.
    pub fn value(self, expected: &str) -> Result<Cow<'a, Value>> {
        self.loader.bindings.value(self.json, expected)
    }

    pub fn number(self) -> Result<f64> {
        self.blame(self.value("a number")?.number())
    }

    /// A number or a boolean.
    pub fn element(self) -> Result<f64> {
        self.blame(self.value("a number")?.element())
    }

    pub fn whole<T: TryFrom<i128>>(self) -> Result<T> {
        self.blame(self.value("a whole number")?.whole())
    }

    pub fn wholes<T: TryFrom<i128>>(self) -> Result<Vec<T>> {
        self.each(Self::whole)
    }

    /// `[first, end]`.
    pub fn range(self) -> Result<Range<u32>> {
        match self.wholes()?[..] {
            [first, end] => Ok(first..end),
            _ => Err(self.json.mismatch("`[first, end]`")),
        }
    }

    pub fn truth(self) -> Result<bool> {
        self.blame(self.value("`true` or `false`")?.truth())
    }

    pub fn text(self) -> Result<String> {
        self.blame(self.value("a string")?.text().map(str::to_owned))
    }

    /// One of a set of names, such as an op's `kind`.
    pub fn choice<T: FromStr<Err = Error>>(self) -> Result<T> {
        self.blame(self.text()?.parse())
    }

    pub fn view(self, graph: &Graph) -> Result<Tensor> {
        self.operand(graph, "a tensor's name", |operands, text| operands.read_view(text))
    }

    pub fn scalar(self, graph: &Graph) -> Result<Scalar> {
        match self.json.as_text() {
            Some(_) => self.operand(graph, "a tensor's name", |operands, text| operands.read_scalar(text)),
            None => self.number().map(Scalar::from),
        }
    }

    pub fn expression(self, graph: &Graph) -> Result<Expr> {
        self.operand(graph, "an expression in a string", |operands, text| operands.read_expression(text))
    }

    fn operand<T>(self, graph: &Graph, expected: &str, read: fn(Operands, &str) -> Result<T>) -> Result<T> {
        let text = self.json.as_text().ok_or_else(|| self.json.mismatch(expected))?;
        read(Operands::new(graph, self.loader), text).map_err(|error| self.json.blame_within(error))
    }
}
