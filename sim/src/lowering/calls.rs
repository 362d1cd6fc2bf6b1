//! Lowers a list of pieces: single nodes, and calls for the blocks that the model repeats.

use backend::error::Result;
use backend::tensor::Tensor;
use model::ir::{Pass, ValueId};
use model::passes::{Block, Piece, inner_module};
use rustc_hash::FxHashMap;

use super::scopes::{in_scopes, labels_of};
use super::state::{Lowering, Outlined, WEIGHTS};
use crate::graph::{Graph, Mapping};

#[derive(Clone, Copy)]
enum Item<'p> {
    Node(usize),
    Call(&'p Block, &'p str),
}

/// The calls of each function.
fn calls_by_function(pieces: &[Piece]) -> FxHashMap<usize, Vec<&Block>> {
    let mut calls: FxHashMap<usize, Vec<&Block>> = FxHashMap::default();
    for piece in pieces {
        let Piece::Call(block) = piece else { continue };
        calls.entry(block.function).or_default().push(block);
    }
    calls
}

impl<'m> Lowering<'m> {
    /// These must be all the pieces of one stage.
    pub fn lower_pieces(&mut self, graph: &mut Graph, pieces: &[Piece]) -> Result<()> {
        let nodes = &self.model.nodes;
        let labels = |position: usize, module| {
            let pass = self.settings.training.as_ref().map(|_| nodes[position].pass.name());
            Vec::from_iter(pass.into_iter().chain(labels_of(module)))
        };
        let single =
            |position: usize| (labels(position, &nodes[position].origin.module), Item::Node(position));
        let mut items = Vec::new();
        for piece in pieces {
            match piece {
                Piece::Node(position) => items.push(single(*position)),
                Piece::Call(block) => {
                    let mut outer = labels(block.nodes.start, &block.module);
                    let own = outer.pop().unwrap_or_default();
                    items.push((outer, Item::Call(block, own)));
                    items.extend(block.nodes.clone().filter(|&at| nodes[at].op.is_hand_over()).map(single));
                }
            }
        }
        let calls = calls_by_function(pieces);
        in_scopes(graph, &items, 0, &mut |graph, &item| {
            let first = match item {
                Item::Node(position) => position,
                Item::Call(block, _) => block.nodes.start,
            };
            // By now the forward pass has laid out the weights, which the optimizer's state follows.
            if nodes[first].pass != Pass::Forward && self.optimizer.is_none() {
                self.declare_optimizer(graph)?;
            }
            match item {
                Item::Node(position) => self.node(graph, position),
                Item::Call(block, label) => self.call(graph, block, label, &calls[&block.function]),
            }
        })
    }

    fn call(&mut self, graph: &mut Graph, block: &Block, label: &str, calls: &[&Block]) -> Result<()> {
        let inputs = self.tensors_of(graph, &block.inputs)?;
        if !self.functions.contains_key(&block.function) {
            let outlined = self.outline(graph, block, &inputs, calls)?;
            self.functions.insert(block.function, outlined);
        }
        let Outlined { function, start, parameters, results, handed_over } =
            self.functions[&block.function].clone();
        for (own, first) in block.nodes.clone().zip(start..) {
            self.steps_of[own] = self.steps_of[first].clone();
        }
        let mut arguments = Vec::new();
        for (input, parameter) in inputs.into_iter().zip(parameters) {
            let Some(parameter) = parameter else { continue };
            // Otherwise every layer's small weights would crowd on to the same few tiles.
            if self.spread.contains(&parameter.var) {
                graph.fix_layout_dithered(input.var, (input.name.to_string(), input.var_len));
            }
            arguments.push(input);
        }
        let inner = self.handed_over_by(block).into_iter().zip(handed_over);
        self.tensors.extend(inner.filter_map(|(value, tensor)| Some((value, tensor?))));
        for (&output, result) in block.outputs.iter().zip(&results) {
            let tensor = graph.temporary_like(&format!("{} (kept)", block.module), result.ty, result)?;
            graph.variables[tensor.var].kind = graph.variables[result.var].kind;
            self.tensors.insert(output, tensor.clone());
            arguments.push(tensor);
        }
        graph.named(label).call_with(&function, &Vec::from_iter(&arguments))
    }

    /// Builds the function from the first block that calls it.
    fn outline(
        &mut self,
        graph: &mut Graph,
        block: &Block,
        inputs: &[Tensor],
        calls: &[&Block],
    ) -> Result<Outlined> {
        let (nodes, outer) = (&self.model.nodes, std::mem::take(&mut self.tensors));
        let (mut parameters, mut results) = (Vec::new(), Vec::new());
        let function = graph.function(|graph| {
            for (at, (&value, input)) in block.inputs.iter().zip(inputs).enumerate() {
                let given = Vec::from_iter(calls.iter().map(|call| call.inputs[at]));
                // What all the calls read, as layers do their mask, is read in place.
                let is_shared = given.iter().all(|&other| other == value);
                let parameter = (!is_shared).then(|| self.parameter_for(graph, input, &given)).transpose()?;
                let tensor = parameter.as_ref().unwrap_or(input);
                self.read_only.insert(tensor.var);
                self.tensors.insert(value, tensor.clone());
                parameters.push(parameter);
            }
            let inner = block.nodes.clone().filter(|&at| !nodes[at].op.is_hand_over());
            let items =
                inner.map(|at| (Vec::from_iter(labels_of(inner_module(&nodes[at], &block.module))), at));
            in_scopes(graph, &Vec::from_iter(items), 0, &mut |graph, &position| self.node(graph, position))?;
            results = self.tensors_of(graph, &block.outputs)?;
            graph.parameters = Some(parameters.iter().flatten().chain(&results).cloned().collect());
            Ok(())
        })?;
        let own = |value| self.tensors.get(&value).filter(|_| !block.inputs.contains(&value)).cloned();
        let handed_over = self.handed_over_by(block).into_iter().map(own).collect();
        self.tensors = outer;
        self.read_only.clear();
        Ok(Outlined { function, start: block.nodes.start, parameters, results, handed_over })
    }

    /// It is mapped like its first argument, unless that is a weight which waits for a reader to lay it out.
    ///
    /// A first layer may be the only one whose input does not come from a matmul. The others' layout then wins, or
    /// each of their calls would transpose its argument.
    fn parameter_for(&self, graph: &mut Graph, first: &Tensor, given: &[ValueId]) -> Result<Tensor> {
        let is_mapped = graph.known_layout(first.var).is_some() && !first.repeats();
        let own = if is_mapped { Mapping::Like(first.clone()) } else { Mapping::Auto };
        let mapping = given.last().and_then(|&last| self.mapping_from_matmul(graph, last)).unwrap_or(own);
        let parameter =
            graph.temporary(&format!("{} (argument)", first.name), first.ty, first.shape(), mapping)?;
        graph.variables[parameter.var].kind = graph.variables[first.var].kind.filter(|&kind| kind != WEIGHTS);
        Ok(parameter)
    }

    fn handed_over_by(&self, block: &Block) -> Vec<ValueId> {
        let hand_overs = self.model.nodes[block.nodes.clone()].iter().filter(|node| node.op.is_hand_over());
        hand_overs.flat_map(|node| &node.inputs).map(|&input| self.model.root(input)).collect()
    }
}
