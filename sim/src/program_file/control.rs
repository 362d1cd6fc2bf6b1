//! The ops that steer: blocks, loops and branches.

use backend::error::Result;

use super::block::{block, build_block};
use super::form::{self, Form, Key, OPERAND, optional, required};
use super::node::{FileNode, OpEntry};
use crate::graph::Graph;
use crate::syntax::Value;

const BODY: Key = required("body", form::OPS, "The list of ops to run");
const PREDICATE: Key = required("predicate", OPERAND, "A `bool` or integer tensor of one element");
const WHILE: &[Key] = &[optional("cond", form::OPS, "Ops that run before each test"), PREDICATE, BODY];

pub(super) const OPS: &[OpEntry] = &[
    OpEntry {
        name: "sequence",
        about: "Runs its body once, under one name",
        keys: &[BODY],
        build: |g, op| g.sequence(block(op, "body")),
    },
    OpEntry {
        name: "repeat",
        about: "Runs its body a fixed number of times",
        keys: &[required("count", Form::Integer, "The number of trips"), BODY],
        build: |g, op| g.repeat(op.at("count").whole()?, block(op, "body")),
    },
    OpEntry {
        name: "repeat_while_true",
        about: "Runs its body while the predicate is true",
        keys: WHILE,
        build: |g, op| {
            g.repeat_while_true(block(op, "cond"), &op.at("predicate").view(g)?, block(op, "body"))
        },
    },
    OpEntry {
        name: "repeat_while_false",
        about: "Runs its body until the predicate is true",
        keys: WHILE,
        build: |g, op| {
            g.repeat_while_false(block(op, "cond"), &op.at("predicate").view(g)?, block(op, "body"))
        },
    },
    OpEntry {
        name: "if",
        about: "Runs one of two lists of ops",
        keys: &[
            PREDICATE,
            optional("then", form::OPS, "The ops for a true predicate"),
            optional("else", form::OPS, "The ops for a false predicate"),
        ],
        build: |g, op| g.if_else(&op.at("predicate").view(g)?, block(op, "then"), block(op, "else")),
    },
    OpEntry {
        name: "switch",
        about: "Runs the case that a tensor's value picks",
        keys: &[
            required("control", OPERAND, "An integer tensor of one element"),
            required("cases", Form::Map(&form::OPS), "A list of ops for each value, which is its key"),
            optional("default", form::OPS, "The ops for any other value"),
        ],
        build: switch,
    },
    OpEntry {
        name: "counted_loop",
        about: "Counts from `begin` up to `end`",
        keys: &[
            optional("begin", Form::Integer, "The first index; 0 by default"),
            required("end", Form::Integer, "The index stays below this"),
            optional("step", Form::Integer, "What each trip adds; 1 by default"),
            optional("index", Form::Text, "Declares the index as a `u32` scalar of this name, for the body"),
            BODY,
        ],
        build: |g, op| {
            let (begin, step) = (op.or("begin", 0, FileNode::whole)?, op.or("step", 1, FileNode::whole)?);
            let index = op.optional("index", FileNode::text)?;
            g.counted_loop(begin, op.at("end").whole()?, step, index.as_deref(), |g, _| {
                op.loader.functions.within_loop(index.as_deref(), || build_block(g, op.get("body")))
            })
        },
    },
    OpEntry {
        name: "counted_for_loop",
        about: "Counts from `initial` until the count equals a tensor",
        keys: &[
            optional("count", OPERAND, "A tensor to hold the count, of the limit's type"),
            required("initial", Form::Integer, "The first count"),
            required("limit", OPERAND, "An `i32` or `u32` tensor of one element"),
            required("step", Form::Integer, "What each trip adds"),
            BODY,
        ],
        build: |g, op| {
            let (count, limit) = (op.optional("count", |count| count.view(g))?, op.at("limit").view(g)?);
            let (initial, step) = (op.at("initial").whole()?, op.at("step").whole()?);
            g.counted_for_loop(count.as_ref(), initial, &limit, step, |g, _| build_block(g, op.get("body")))
        },
    },
    OpEntry { name: "sync", about: "Makes every tile wait for the last", keys: &[], build: |g, _| g.sync() },
];

fn switch(graph: &mut Graph, op: FileNode) -> Result<()> {
    let (mut values, mut bodies) = (Vec::new(), Vec::new());
    for (case, body) in op.members_of("cases")? {
        let key = Value::from_argument(&case.key);
        let value = op.loader.bindings.resolve(&key).and_then(|value| value.whole());
        values.push(value.map_err(|error| case.blame(error.without_span()))?);
        bodies.push(body);
    }
    graph.switch(&op.at("control").view(graph)?, &values, |graph, case| {
        build_block(graph, case.map(|position| bodies[position]).or(op.get("default")))
    })
}
