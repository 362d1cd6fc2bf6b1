//! The plan of a model's matmul, and the layout that this gives to its result and to what is made of that.

use backend::error::Result;
use backend::tensor::Tensor;
use model::ir::ValueId;

use super::state::Lowering;
use crate::graph::{Graph, Mapping};
use crate::ops::PlanOptions;

impl Lowering<'_> {
    /// The options of the matmul or the convolution at this position.
    pub fn plan_options(&self, graph: &Graph, position: usize) -> PlanOptions {
        let operand = self.model.nodes[position].inputs[0];
        let (ty, is_empty) = (self.type_of(operand), self.model.type_of(operand).elements() == 0);
        let options = self.settings.plan_for(ty);
        match self.attentions.get(&position).filter(|_| !is_empty) {
            Some(pair) => graph.plan_attention(pair.map(|matmul| self.extents_of(matmul)), ty, options),
            None => options,
        }
    }

    pub fn result_of_matmul(&mut self, graph: &mut Graph, position: usize) -> Result<Tensor> {
        let mapping = self.mapping_from_matmul(graph, self.model.nodes[position].outputs[0]);
        self.new_result(graph, position, 0, mapping.unwrap_or(Mapping::Auto))
    }

    /// The mapping that a value has from the matmul that it follows, which need not have been lowered yet.
    pub fn mapping_from_matmul(&self, graph: &mut Graph, value: ValueId) -> Option<Mapping> {
        // A fused attention keeps its scores in rows, for the softmax and the second matmul.
        let makes_scores = |at: &usize| self.attentions.get(at).is_some_and(|[first, _]| first == at);
        let position = self.deciding_matmuls[value].filter(|position| !makes_scores(position))?;
        let node = &self.model.nodes[position];
        let types = [node.inputs[0], node.outputs[0]].map(|value| self.type_of(value));
        let options = self.plan_options(graph, position);
        Some(Mapping::Like(graph.product_temporary("product", types, self.extents_of(position), options)))
    }

    /// A matmul's `[batch, m, k, n]`. A batch that shares the right operand is only more rows.
    fn extents_of(&self, position: usize) -> [u64; 4] {
        let node = &self.model.nodes[position];
        let [left, right, result] =
            [node.inputs[0], node.inputs[1], node.outputs[0]].map(|value| self.shape_of(value));
        let batch = |shape: &[usize]| shape[..shape.len() - 2].iter().product::<usize>();
        let [rows, columns] = [2, 1].map(|from_end| result[result.len() - from_end]);
        let (batch, rows) = if batch(right) == 1 { (1, batch(result) * rows) } else { (batch(result), rows) };
        [batch, rows, left[left.len() - 1], columns].map(|extent| extent as u64)
    }
}
