//! The `execute` op: a compute set of the user's own vertices.

use rustc_hash::FxHashMap;

use super::control::block;
use super::form::{self, Form, Key, OPERAND, optional, required};
use super::node::Node;
use super::ops::Op;
use crate::file::json::Member;
use crate::limits::VERTICES;
use crate::{Error, Graph, Listing, Result, Vertex, VertexCost, syntax};

pub(super) const OPS: &[Op] = &[Op {
    name: "execute",
    about: "Runs one compute set of your own vertices",
    keys: &[
        required("vertices", Form::List(&Form::Object(VERTEX)), "The list of vertices"),
        optional("values", form::OPS, "Ops that give the written tensors their values, at no cost"),
    ],
    build: |graph, op| {
        let mut set = ComputeSet { graph, vertices: Vec::new(), listings: FxHashMap::default(), work: 0 };
        for vertex in op.at("vertices").items()? {
            set.repeat(vertex, &vertex.members_of("for")?.collect::<Vec<_>>())?;
        }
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

const MAX_VARIABLES: usize = 32;

struct ComputeSet<'a> {
    graph: &'a Graph,
    vertices: Vec<Vertex>,
    listings: FxHashMap<String, Listing>,
    /// Vertices, and empty loops, so far.
    work: u64,
}

impl ComputeSet<'_> {
    /// Adds the vertex for each value of these variables. A bound may use the variables before it.
    fn repeat(&mut self, vertex: Node, bounds: &[(&Member, Node)]) -> Result<()> {
        let [(variable, bound), inner @ ..] = bounds else { return self.add(vertex) };
        if inner.len() >= MAX_VARIABLES {
            return Err(
                variable.blame(Error::limit(format!("`for` has more than {MAX_VARIABLES} variables")))
            );
        }
        let count: u32 = bound.whole()?;
        // Inner bounds that need no variable multiply, so too many are refused before any is built.
        let known = inner.iter().map_while(|(_, bound)| bound.json.plain("").ok()?.whole::<u64>().ok());
        bound.blame(
            self.make_room(known.take_while(|&bound| bound > 0).fold(count.into(), u64::saturating_mul)),
        )?;
        self.work += u64::from(count == 0);

        let variables = &vertex.loader.bindings.variables;
        let position = variables.borrow().len();
        variables.borrow_mut().push((variable.key.clone(), 0));
        for value in 0..count {
            variables.borrow_mut()[position].1 = value;
            self.repeat(vertex, inner).map_err(|mut error| {
                error.0.message += &format!(", where `{}` is {value}", variable.key);
                error
            })?;
        }
        variables.borrow_mut().pop();
        Ok(())
    }

    fn make_room(&self, more: u64) -> Result<()> {
        if self.work.saturating_add(more) > VERTICES {
            return Err(Error::limit(format!("a compute set can have at most {VERTICES} vertices"))
                .with_help("let each vertex do more of the work"));
        }
        Ok(())
    }

    fn add(&mut self, vertex: Node) -> Result<()> {
        let (place, node) = exactly_one(vertex, &["tile", "tiles"])?;
        let tiles = match place {
            "tile" => node.whole().map(|tile: u32| tile..tile.saturating_add(1))?,
            _ => node.range()?,
        };
        let chip = vertex.loader.bindings.target()?.tiles();
        if tiles.start > tiles.end {
            return node.blame(Err(Error::invalid("this range of tiles ends before it begins")));
        }
        if tiles.end > chip {
            let error = Error::invalid(format!("there is no tile {}", tiles.start.max(chip)));
            return node
                .blame(Err(error.with_help(format!("the target's {chip} tiles are numbered from 0"))));
        }
        node.blame(self.make_room(tiles.len() as u64))?;
        self.work += tiles.len().max(1) as u64;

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

    fn listing(&mut self, kernel: Node) -> Result<Listing> {
        let lines = kernel.items().map_or_else(|_| vec![kernel], Iterator::collect);
        let fill_in = |line: &Node| {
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

fn exactly_one<'a>(vertex: Node<'a>, keys: &[&'static str]) -> Result<(&'static str, Node<'a>)> {
    let mut given = keys.iter().filter_map(|&key| Some((key, vertex.get(key)?)));
    match (given.next(), given.next()) {
        (Some(only), None) => Ok(only),
        (_, second) => {
            let error = Error::invalid(format!("a vertex needs exactly one of `{}`", keys.join("`, `")));
            second.map_or(vertex, |(_, node)| node).blame(Err(error))
        }
    }
}
