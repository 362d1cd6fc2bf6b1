//! Where a node's result goes.

use backend::error::Result;
use backend::tensor::Tensor;
use model::ir::{Pass, Source, ValueId};

use super::operands::unnumbered;
use super::state::{ACTIVATIONS, GRADIENTS, Lowering};
use crate::graph::{Graph, Mapping};

/// Whether a view takes each element of its variable once, in some order of its axes.
fn is_whole(tensor: &Tensor) -> bool {
    tensor.permute(&tensor.storage_order()).is_variable()
}

impl Lowering<'_> {
    /// A new tensor for one of the results of the node at this position.
    pub fn new_result(
        &mut self,
        graph: &mut Graph,
        position: usize,
        number: usize,
        mapping: Mapping,
    ) -> Result<Tensor> {
        let node = &self.model.nodes[position];
        let (kind, purpose) = match node.pass {
            Pass::Backward => (GRADIENTS, " gradient"),
            _ => (ACTIVATIONS, ""),
        };
        let label = format!("{} ({}{purpose})", node.origin.module, node.origin.op_type);
        let tensor = self.buffer(graph, &label, node.outputs[number], mapping, kind)?;
        self.tensors.insert(node.outputs[number], tensor.clone());
        Ok(tensor)
    }

    /// The mapping for a result that no operand suggests one for.
    pub fn anywhere(&self, graph: &Graph, position: usize, number: usize) -> Mapping {
        let node = &self.model.nodes[position];
        graph.dithered((unnumbered(&node.origin.module), number, self.shape_of(node.outputs[number])))
    }

    /// A convolution's result, which is still `auto`. As in PopLibs, a position's channels lie side by side.
    pub fn result_with_channels_last(&mut self, graph: &mut Graph, position: usize) -> Result<Tensor> {
        let rank = self.shape_of(self.model.nodes[position].outputs[0]).len();
        let order = Vec::from_iter([0].into_iter().chain(2..rank).chain([1]));
        self.result_in_order(graph, position, Mapping::Auto, &order)
    }

    /// A node's first result, which stores its axes in this order. The mapping must not depend on the shape.
    pub fn result_in_order(
        &mut self,
        graph: &mut Graph,
        position: usize,
        mapping: Mapping,
        order: &[usize],
    ) -> Result<Tensor> {
        let result = self.new_result(graph, position, 0, mapping)?.stored_in(order);
        self.tensors.insert(self.model.nodes[position].outputs[0], result.clone());
        Ok(result)
    }

    /// The first result of a node that goes element by element, and may write over its first `count` operands.
    ///
    /// As in PopART it takes the place of one that is needed no more, and is otherwise mapped like one. Of several,
    /// that is one that a matmul laid out, and then the one with the least on its fullest tile.
    pub fn result_over(&mut self, graph: &mut Graph, position: usize, count: usize) -> Result<Tensor> {
        let (model, node) = (self.model, &self.model.nodes[position]);
        let (result, shape) = (node.outputs[0], self.shape_of(node.outputs[0]));
        let operands = Vec::from_iter(
            node.inputs.iter().filter_map(|input| Some((model.root(*input), self.tensors.get(input)?))),
        );
        let is_free = |root: ValueId, tensor: &Tensor| {
            matches!(model.values[root].source, Source::Node)
                && self.last_reads[root] == Some(position)
                && !self.handed_over.contains(&root)
                && !self.read_only.contains(&tensor.var)
                && tensor.ty == self.type_of(result)
                && is_whole(tensor)
                && operands
                    .iter()
                    .enumerate()
                    .all(|(at, (_, other))| other.var != tensor.var || at < count && *other == tensor)
        };
        let ranked = operands.iter().take(count).filter_map(|&(root, tensor)| {
            let layout =
                graph.known_layout(tensor.var).filter(|_| tensor.shape() == shape && !tensor.repeats())?;
            let fullest = layout.shares().iter().map(|share| share.len).max();
            Some((!is_free(root, tensor), (self.deciding_matmuls[root].is_none(), fullest), tensor))
        });
        let best = ranked.min_by_key(|&(is_needed, rank, _)| (is_needed, rank));
        match best.map(|(is_needed, _, tensor)| (is_needed, tensor.clone())) {
            Some((false, tensor)) => Ok(self.tensors.entry(result).insert_entry(tensor).get().clone()),
            Some((true, tensor)) => self.new_result(graph, position, 0, Mapping::Like(tensor)),
            None => self.new_result(graph, position, 0, self.anywhere(graph, position, 0)),
        }
    }
}
