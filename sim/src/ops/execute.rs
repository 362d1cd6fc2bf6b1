//! `execute`: a compute set of the user's own vertices.

use std::sync::Arc;

use backend::error::{Error, Result};
use backend::geometry::{Nest, union_size};
use backend::program::{Action, UserWork};
use backend::tensor::Tensor;
use vertices::cost::UserVertex;

use crate::graph::Graph;

/// One of the user's own vertices: where it runs, what it costs, and what it touches.
#[derive(Clone, Debug)]
pub struct Vertex(UserWork);

/// What a user's vertex costs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum VertexCost {
    /// Cycles of the whole tile. Several on one tile add up.
    Cycles(u64),
    /// One worker's own cycles. A tile's vertices are dealt over its workers.
    WorkerCycles(u64),
    /// Instructions, timed on the target's worker pipeline.
    Kernel(Listing),
}

/// A kernel as a listing of instruction bundles and loops.
#[derive(Clone, Debug)]
pub struct Listing(Arc<isa::Listing>);

impl Listing {
    /// Reads a listing. Its grammar is in `docs/timing.md`.
    pub fn parse(text: &str) -> Result<Self> {
        let listing = isa::Listing::parse(text).map_err(|error| {
            let invalid = Error::invalid(error.to_string()).at("kernel");
            error.help.into_iter().fold(invalid, Error::with_help)
        })?;
        Ok(Self(Arc::new(listing)))
    }
}

impl Vertex {
    /// A vertex on this tile that touches no tensor.
    pub fn new(tile: u32, cost: VertexCost) -> Self {
        let cost = match cost {
            VertexCost::Cycles(cycles) => UserVertex::Cycles(cycles),
            VertexCost::WorkerCycles(cycles) => UserVertex::WorkerCycles(cycles),
            VertexCost::Kernel(listing) => UserVertex::Kernel(listing.0),
        };
        Self(UserWork { tile, cost, reads: Vec::new(), writes: Vec::new() })
    }

    /// Has this view exchanged to the vertex's tile before it runs.
    #[must_use]
    pub fn reads(mut self, view: &Tensor) -> Self {
        self.0.reads.push(view.clone());
        self
    }

    /// Has this view exchanged from the vertex's tile after it runs.
    #[must_use]
    pub fn writes(mut self, view: &Tensor) -> Self {
        self.0.writes.push(view.clone());
        self
    }
}

impl Graph {
    /// One compute set. What it writes has no known value, so it must not reach an output or a predicate.
    pub fn execute(&mut self, vertices: Vec<Vertex>) -> Result<()> {
        self.execute_with_values(vertices, |_| Ok(()))
    }

    /// One compute set, with ops that give the tensors that it writes their values, at no cost.
    pub fn execute_with_values(
        &mut self,
        vertices: Vec<Vertex>,
        values: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> Result<()> {
        self.op("execute", |graph| {
            let mut work: Vec<UserWork> = vertices.into_iter().map(|vertex| vertex.0).collect();
            for vertex in &work {
                graph.tile(vertex.tile).map_err(|error| error.at("vertices"))?;
                for view in vertex.reads.iter().chain(&vertex.writes) {
                    graph.check_operand("vertices", view)?;
                    graph.fix_layout(view.var);
                }
            }
            work.sort_by_key(|vertex| vertex.tile);
            check_writes_apart(&work).map_err(|error| error.at("vertices"))?;
            graph.uncounted(values)?;
            graph.emit(Action::User(work));
            Ok(())
        })
    }
}

/// Vertices run at once, so Poplar does not compile a compute set in which two write one element.
fn check_writes_apart(vertices: &[UserWork]) -> Result<()> {
    let numbered = vertices.iter().enumerate();
    let mut writes: Vec<_> =
        numbered.flat_map(|(number, vertex)| vertex.writes.iter().map(move |view| (view, number))).collect();
    writes.sort_by_key(|&(view, number)| (view.var, number));
    for same_variable in writes.chunk_by(|a, b| a.0.var == b.0.var) {
        let (mut all, mut written) = (Vec::new(), 0);
        for same_vertex in same_variable.chunk_by(|a, b| a.1 == b.1) {
            let own: Vec<Nest> = same_vertex.iter().flat_map(|(view, _)| view.footprint()).collect();
            written +=
                u128::from(if let [(view, _)] = same_vertex { view.elements() } else { union_size(&own) });
            all.extend(own);
        }
        if u128::from(union_size(&all)) < written {
            let name = &same_variable[0].0.name;
            return Err(Error::invalid(format!(
                "two vertices of one compute set write the same element of `{name}`"
            ))
            .with_help("give each vertex its own elements, and combine them in a later op"));
        }
    }
    Ok(())
}
