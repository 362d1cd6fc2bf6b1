//! The keys and the ops of an optimizer file, and the groups that it shares with a program's optimizers.

use backend::error::Result;

use crate::graph::Graph;
use crate::optimizers::{Domain, HYPERPARAMETERS, OptimizerKind};
use crate::program_file::block::{block, build_block};
use crate::program_file::form::{Form, Key, OPERAND, OPS, PLAIN, SCALAR, optional, required};
use crate::program_file::node::{FileNode, OpEntry, OpTable};
use crate::program_file::{control, layers, ops, scans, tensors};
use crate::syntax::Value;

pub(in crate::program_file) const FORMAT: u32 = 1;

pub(in crate::program_file) const KEYS: &[Key] = &[
    optional("$schema", Form::Text, "Where an editor finds this schema"),
    required("format", Form::Integer, "The version of the format, which is 1"),
    required("name", Form::Text, "What messages and saved state call this kind"),
    optional("hyperparameters", Form::Map(&HYPERPARAMETER), "The default of each, which `$name` stands for"),
    optional("scalars", Form::Map(&SCALAR), "Expressions of the hyperparameters, which `$name` stands for"),
    optional("state", Form::Map(&Form::Object(STATE)), "The tensors that each weight keeps between steps"),
    optional("tensors", Form::Map(&Form::Object(&[TYPE, SHAPE, WHEN])), "The temporaries of one update"),
    required("update", OPS, "The ops that update the weight `w` by the gradient `g`, in step number `t`"),
    GROUPS,
];

const HYPERPARAMETER: Form = Form::Either(&[
    Form::Number,
    Form::Bool,
    Form::Object(&[
        required("default", Form::Number, "Its value unless it is set"),
        optional("min", Form::Number, "Its least value"),
        optional("max", Form::Number, "Its greatest value"),
        optional("below", Form::Number, "What it must stay under"),
    ]),
]);

const TYPE: Key = optional("type", tensors::TYPE.form, "The type of the elements; `$state_type` by default");
const SHAPE: Key = optional(
    "shape",
    Form::Either(&[Form::List(&Form::Integer), OPERAND]),
    "The extents, or a view such as `w[..., :1]` that has them; the weight's by default",
);
const WHEN: Key = optional("when", PLAIN, "It exists only for the weights for which this holds");
const STATE: &[Key] =
    &[TYPE, SHAPE, WHEN, optional("init", SCALAR, "A number, or an expression of `w`; zero by default")];

pub(in crate::program_file) const KIND: Form =
    Form::Either(&[Form::Choice(OptimizerKind::built_in_names), Form::Text]);

pub(in crate::program_file) const GROUPS: Key = optional(
    "groups",
    Form::List(&Form::Open(GROUP)),
    "Another kind or other hyperparameters for some of the weights",
);

pub(in crate::program_file) const GROUP_KEYS: [Key; 3] = [
    optional("weights", Form::List(&Form::Text), "Globs of the weights' names"),
    optional("rank", Form::Either(&[Form::Integer, Form::List(&Form::Integer)]), "How many axes they have"),
    optional("kind", KIND, "The kind that updates them"),
];

const GROUP: &[Key] = &with_hyperparameters::<{ HYPERPARAMETERS.len() + GROUP_KEYS.len() }>(&GROUP_KEYS);

pub(in crate::program_file) const OP_TABLE: OpTable = &[
    control::OPS,
    ops::OPS,
    layers::OPS,
    scans::OPS,
    &[OpEntry {
        name: "when",
        about: "Chooses between two lists of ops, for each weight, before the run",
        keys: &[
            required("condition", PLAIN, "It holds unless it is known to be false or 0"),
            optional("then", OPS, "The ops if it holds"),
            optional("else", OPS, "The ops if it does not"),
        ],
        build: when,
    }],
];

fn when(graph: &mut Graph, op: FileNode) -> Result<()> {
    let chosen = if holds(graph, op.at("condition"))? { "then" } else { "else" };
    if op.get("name").is_some() {
        graph.sequence(block(op, chosen))
    } else {
        build_block(graph, op.get(chosen))
    }
}

/// A hyperparameter that is a tensor may be anything at run time, so it holds.
pub(super) fn holds(graph: &Graph, condition: FileNode) -> Result<bool> {
    let is_parameter = condition.json.as_text().is_some_and(crate::syntax::is_reference);
    match &*condition.value("a condition")? {
        Value::Text(name) if is_parameter && graph.has_tensor(name) => Ok(true),
        text @ Value::Text(_) => condition.blame(Err(text
            .mismatch("a condition on parameters")
            .with_help("write one such as `$(rank > 1)`; the op `if` tests a tensor"))),
        value => Ok(value.element()? != 0.0),
    }
}

/// These keys, and then one for each built-in hyperparameter.
pub(in crate::program_file) const fn with_hyperparameters<const N: usize>(own: &[Key]) -> [Key; N] {
    let mut keys = [own[0]; N];
    let mut at = 0;
    while at < N {
        keys[at] = if at < own.len() {
            own[at]
        } else {
            let (name, domain, about) = HYPERPARAMETERS[at - own.len()];
            let form = match domain {
                Domain::Real(..) | Domain::Bounded { .. } => SCALAR,
                Domain::Count(..) => Form::Integer,
                Domain::Flag => Form::Bool,
                Domain::Choice(names) => Form::Choice(names),
            };
            optional(name, form, about)
        };
        at += 1;
    }
    keys
}
