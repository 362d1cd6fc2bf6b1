//! The `execute` op: a compute set of the user's own vertices.

use std::ops::Range;

use backend::error::Result;
use rustc_hash::FxHashMap;

use super::block::block;
use super::form::{self, Form, Key, OPERAND, optional, required};
use super::node::{FileNode, OpEntry};
use super::vertices::{exactly_one, for_each_vertex};
use crate::graph::Graph;
use crate::ops::{Listing, Vertex, VertexCost};
use crate::syntax;

pub(super) const OPS: &[OpEntry] = &[OpEntry {
    name: "execute",
    about: "Runs one compute set of your own vertices",
    keys: &[
        required("vertices", Form::List(&Form::Object(VERTEX)), "The list of vertices"),
        optional("values", form::OPS, "Ops that give the written tensors their values, at no cost"),
    ],
    build: |graph, op| {
        // Counted first, so that too many are refused before they take memory.
        for_each_vertex(op, &mut |_, _| Ok(()))?;
        let mut set = ComputeSet { graph, vertices: Vec::new(), listings: FxHashMap::default() };
        for_each_vertex(op, &mut |vertex, tiles| set.add(vertex, tiles))?;
        let vertices = set.vertices;
        match op.get("values") {
            Some(_) => graph.execute_with_values(vertices, block(op, "values")),
            None => graph.execute(vertices),
        }
    },
}];

const VERTEX: &[Key] = &[
    optional("for", Form::Map(&Form::Integer), "Repeats the vertex for each value of `$key` below its bound"),
    optional("tile", Form::Integer, "The tile that runs it"),
    optional("tiles", Form::Tuple(2), "`[first, end]`, for one on each of these tiles"),
    optional("cycles", Form::Integer, "Its cost, in cycles of the whole tile"),
    optional("worker_cycles", Form::Integer, "Its cost, in one worker's own cycles"),
    optional(
        "kernel",
        Form::Either(&[Form::Text, Form::List(&Form::Text)]),
        "Its cost, as a listing of instructions: one string, or a list of lines",
    ),
    optional("reads", Form::List(&OPERAND), "What is brought to its tile first"),
    optional("writes", Form::List(&OPERAND), "What is sent from its tile afterwards"),
];

struct ComputeSet<'a> {
    graph: &'a Graph,
    vertices: Vec<Vertex>,
    listings: FxHashMap<String, Listing>,
}

impl ComputeSet<'_> {
    fn add(&mut self, vertex: FileNode, tiles: Range<u32>) -> Result<()> {
        let cost = match exactly_one(vertex, &["cycles", "worker_cycles", "kernel"])? {
            ("cycles", cycles) => VertexCost::Cycles(cycles.whole()?),
            ("worker_cycles", cycles) => VertexCost::WorkerCycles(cycles.whole()?),
            (_, kernel) => VertexCost::Kernel(self.listing(kernel)?),
        };
        let views = |key| vertex.or(key, Vec::new(), |list| list.each(|operand| operand.view(self.graph)));
        let (reads, writes) = (views("reads")?, views("writes")?);
        self.vertices.extend(tiles.map(|tile| {
            let vertex = reads.iter().fold(Vertex::new(tile, cost.clone()), Vertex::reads);
            writes.iter().fold(vertex, Vertex::writes)
        }));
        Ok(())
    }

    fn listing(&mut self, kernel: FileNode) -> Result<Listing> {
        let lines = kernel.items().map_or_else(|_| vec![kernel], Iterator::collect);
        let fill_in = |line: &FileNode| {
            let text = line.json.as_text().ok_or_else(|| line.json.mismatch("a string"))?;
            syntax::interpolate(text, line.loader).map_err(|error| line.json.blame_within(error))
        };
        let text = lines.iter().map(fill_in).collect::<Result<Vec<_>>>()?.join("\n");
        if let Some(known) = self.listings.get(&text) {
            return Ok(known.clone());
        }
        let listing = Listing::parse(&text).map_err(|error| {
            let line = isa::Listing::parse(&text).err().and_then(|cause| lines.get(cause.line - 1));
            line.unwrap_or(&kernel).json.blame(error)
        })?;
        Ok(self.listings.entry(text).or_insert(listing).clone())
    }
}
