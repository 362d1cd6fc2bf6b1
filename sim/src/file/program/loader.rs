//! The top level of a program file, and the order in which it is built.

use std::rc::Rc;

use super::bindings::Bindings;
use super::form::{Form, Key, OPS, PLAIN, check_keys, optional, required};
use super::functions::Functions;
use super::inputs::Inputs;
use super::node::Node;
use super::{Program, checks, listed_inputs, ops, optimizers, tensors};
use crate::file::json::Json;
use crate::syntax::{Parameters, Surroundings, Term, Value};
use crate::{Error, Graph, HalfOverflow, Result};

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
    optional("optimizers", Form::Map(&Form::Object(optimizers::KEYS)), "The optimizers, by name"),
    optional("functions", Form::Map(&OPS), "Lists of ops that `call` runs, by name"),
    required("program", OPS, "The list of ops to run"),
    optional("outputs", Form::List(&Form::Text), "The tensors whose final values are reported"),
    optional(
        "checks",
        Form::Map(&Form::Object(checks::KEYS)),
        "The cases that `ipusim check` times, by name",
    ),
];

pub(super) const TARGET: Form = Form::Either(&[Form::Text, Form::Map(&Form::Any)]);

pub(super) const FLOAT: &[Key] = &[
    optional("stochastic_rounding", Form::Bool, "Round `f16` up or down at random; false by default"),
    optional("half_overflow", Form::Choice(|| vec!["saturate", "nan"]), "What an `f16` overflow gives"),
    optional("seed", Form::Integer, "The seed of stochastic rounding; 0 by default"),
];

/// The state of one reading of a file.
pub(super) struct Loader<'a> {
    program: &'a Program,
    pub bindings: Bindings<'a>,
    pub functions: Functions,
}

/// Checks what no parameter can change.
pub(super) fn check_outline(root: &Json) -> Result<()> {
    if let Some(format) = root.get("format")
        && !matches!(format.plain("a whole number")?.whole(), Ok(FORMAT))
    {
        let error = format.mismatch(&format!("format {FORMAT}"));
        return Err(error.with_help(format!("this version of ipusim reads only `\"format\": {FORMAT}`")));
    }
    check_keys(root, &[KEYS], root)?;
    root.get("params").map_or(Ok(()), |params| params.members().map(drop))
}

impl<'a> Loader<'a> {
    pub fn new(program: &'a Program) -> Result<Self> {
        Ok(Self { program, bindings: Bindings::new(program)?, functions: Functions::default() })
    }

    pub fn root(&'a self) -> Node<'a> {
        Node { json: &self.program.document.root, loader: self }
    }

    /// The graph, and the inputs that the file lists.
    pub fn build(&'a self) -> Result<(Graph, Inputs)> {
        let root = self.root();
        let params = self.bindings.all()?;
        Form::Object(KEYS).check(root)?;

        let mut graph = Graph::new(self.bindings.target()?.clone());
        graph.set_params(params);
        self.configure("replicas", |count| graph.set_replicas(count.whole()?))?;
        self.configure("float.stochastic_rounding", |on| {
            on.truth().map(|on| graph.set_stochastic_rounding(on))
        })?;
        self.configure("float.half_overflow", |mode| {
            half_overflow(mode).map(|mode| graph.set_half_overflow(mode))
        })?;
        self.configure("float.seed", |seed| seed.whole().map(|seed| graph.seed = seed))?;

        tensors::declare(&mut graph, root)?;
        optimizers::declare(&mut graph, root)?;
        ops::build_block(&mut graph, root.get("program"))?;
        self.functions.check_unused(&mut graph, root)?;
        for output in root.optional("outputs", Node::items)?.into_iter().flatten() {
            // As in an operand, a tensor's exact name is never a parameter.
            let exact = output.json.as_text().filter(|name| graph.has_tensor(name));
            let name = exact.map_or_else(|| output.text(), |name| Ok(name.to_owned()))?;
            output.blame(graph.output(&name))?;
        }
        let inputs = listed_inputs::read(&graph, root, &self.program.folder)?;
        Ok((graph, inputs))
    }

    /// Applies what was set for a dotted key, or else what the file has there.
    fn configure(&'a self, key: &str, mut apply: impl FnMut(&Value) -> Result<()>) -> Result<()> {
        if self.bindings.setting(key, &mut apply)?.is_none()
            && let Some(node) = key.split('.').try_fold(self.root(), Node::get)
        {
            node.blame(apply(&*node.value("a value")?))?;
        }
        Ok(())
    }
}

fn half_overflow(mode: &Value) -> Result<HalfOverflow> {
    match mode.text()? {
        "saturate" => Ok(HalfOverflow::Saturate),
        "nan" => Ok(HalfOverflow::Nan),
        other => Err(Error::unknown("overflow mode", other, ["saturate", "nan"])),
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
