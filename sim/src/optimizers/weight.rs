//! One of an optimizer's weights, with its gradient and its state.

use std::sync::Arc;

use backend::error::Result;
use backend::geometry::Layout;
use backend::tensor::Tensor;
use isa::ElementType::{self, F32};

use crate::graph::{Graph, Mapping};
use crate::ops::Expr;

/// The letter of the tensor that gradients are accumulated in.
pub(crate) const ACCUMULATOR: &str = "a";

#[derive(Debug)]
pub(crate) struct Weight {
    pub name: String,
    pub tensor: Tensor,
    pub gradient: Tensor,
    /// Which of the optimizer's settings it has.
    pub group: usize,
    /// By letter, the tensors that its rule keeps.
    pub state: Vec<(String, Tensor)>,
    /// The state that does not start at zero, by its place, with what it starts as.
    pub first_values: Vec<(usize, Expr)>,
    /// How many steps it has taken.
    pub step: Option<Tensor>,
    /// Stays on the chip and whole, since every micro-batch adds to it.
    pub accumulator: Option<Tensor>,
    /// Where this replica's part lies, if the state is sharded.
    pub shard: Option<Arc<Layout>>,
}

impl Weight {
    pub fn all_state(&self) -> impl Iterator<Item = &Tensor> {
        self.state.iter().map(|(_, state)| state).chain(&self.step).chain(&self.accumulator)
    }

    /// Gives whatever is still mapped `auto` its place.
    pub fn fix_layouts(&self, graph: &mut Graph) {
        graph.fix_layouts_together(&[&self.tensor, &self.gradient]);
        if let Some(step) = &self.step {
            let layout = Layout::on_tile(1, self.first_tile(graph));
            let layout = graph.layouts.intern(layout);
            graph.prefer(step.var, layout);
        }
    }

    /// Whether it is on the IPU that ops are being appended for.
    pub fn is_here(&self, graph: &Graph) -> bool {
        graph.variables[self.tensor.var].ipu == graph.context.ipu
    }

    pub fn first_tile(&self, graph: &Graph) -> u32 {
        known_first_tile(graph, &self.tensor).unwrap_or(0)
    }

    /// The name of one of its temporaries, as the summary of memory shows it.
    pub fn label(&self, purpose: &str) -> String {
        format!("{} ({purpose})", self.name)
    }

    /// A temporary `f32` tensor on its first tile.
    pub fn scalars(&self, graph: &mut Graph, purpose: &str, shape: &[usize]) -> Result<Tensor> {
        graph.temporary(&self.label(purpose), F32, shape, Mapping::Tile(self.first_tile(graph)))
    }

    /// A flat temporary with this layout.
    pub fn buffer(&self, graph: &mut Graph, purpose: &str, ty: ElementType, layout: &Arc<Layout>) -> Tensor {
        let len = layout.elements() as usize;
        graph.temporary_in(&self.label(purpose), ty, &[len], &[0], layout.clone())
    }

    /// Whether updating one of the two could change what the other reads or writes.
    pub fn interferes_with(&self, other: &Weight) -> bool {
        [other.tensor.var, other.gradient.var].contains(&self.tensor.var)
            || other.tensor.var == self.gradient.var
    }
}

pub(super) fn known_first_tile(graph: &Graph, tensor: &Tensor) -> Option<u32> {
    graph
        .known_layout(tensor.var)
        .filter(|_| tensor.elements() > 0)
        .map(|layout| tensor.first_element(layout).0)
}
