//! The reverse walk, which visits only the nodes between the trained weights and the loss.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rules::{gradients, no_gradient};
use crate::error::Result;
use crate::ir::{Builder, DataType, HandOver, Model, Node, Op, Pass, Source, TensorType, Term, ValueId};
use crate::passes::drop_dead_nodes;

/// The model's one output is its loss. Each of `segments`, which are ranges of its nodes in order, is run again
/// just before its own backward pass, so that only what enters it is kept.
pub fn append_backward_pass(model: Model, trained: &[ValueId], segments: &[Range<usize>]) -> Result<Model> {
    let (mut builder, nodes) = Builder::rebuilding(model);
    let updated: FxHashMap<_, _> = builder.model.updates.drain(..).map(|(old, new)| (new, old)).collect();
    let mut varying: FxHashSet<ValueId> = trained.iter().copied().collect();
    let mut weight_views = FxHashMap::default();
    let trained: FxHashSet<ValueId> = varying.clone();
    for node in &nodes {
        let is_weight = |input: &ValueId| trained.contains(input) || weight_views.contains_key(input);
        if builder.model.is_view(node) && is_weight(&node.inputs[0]) {
            weight_views.insert(node.outputs[0], node);
        }
        let is_detached = builder.model.detached.contains(&node.outputs[0]);
        if !is_detached && node.inputs.iter().any(|input| varying.contains(input)) {
            varying.extend(node.outputs.iter().filter(|&&output| builder.data_type(output).is_float()));
        }
        builder.keep(node.clone());
        if let Some(&old) = updated.get(&node.outputs[0]) {
            (builder.origin, builder.stage) = (node.origin.clone(), node.stage);
            builder.apply_all(Op::HandOver(HandOver::Statistic, old), &node.outputs)?;
        }
    }

    let mut walk = Walk {
        builder,
        last_stage: nodes.last().map_or(0, |node| node.stage),
        trained,
        weight_views,
        varying,
        gradients: FxHashMap::default(),
        recomputed: FxHashMap::default(),
    };
    nodes.last().map_or(Ok(()), |last| walk.start(last))?;
    let mut segments = segments.iter().rev().peekable();
    for (position, node) in nodes.iter().enumerate().rev() {
        if segments.next_if(|segment| position < segment.start).is_some() {
            walk.recomputed.clear();
        }
        if let Some(segment) = segments.peek().filter(|segment| segment.end == position + 1) {
            nodes[segment.start..segment.end].iter().try_for_each(|node| walk.recompute(node))?;
        }
        walk.differentiate(node).map_err(|error| error.within(&node.origin))?;
    }
    drop_dead_nodes(&mut walk.builder.model);
    Ok(walk.builder.model)
}

struct Walk<'n> {
    builder: Builder,
    last_stage: usize,
    trained: FxHashSet<ValueId>,
    /// The node that makes each view of a trained weight.
    weight_views: FxHashMap<ValueId, &'n Node>,
    /// The floats that depend on a trained weight.
    varying: FxHashSet<ValueId>,
    /// The sum so far for each forward value.
    gradients: FxHashMap<ValueId, ValueId>,
    /// What stands in for each value of the segment that is being walked.
    recomputed: FxHashMap<ValueId, ValueId>,
}

impl Walk<'_> {
    /// The next nodes belong to this forward node.
    fn follow(&mut self, node: &Node, pass: Pass) {
        let builder = &mut self.builder;
        (builder.origin, builder.pass, builder.stage) =
            (node.origin.clone(), pass, 2 * self.last_stage - node.stage);
        builder.name = builder.model.values[node.outputs[0]].name.clone();
    }

    fn start(&mut self, last: &Node) -> Result<()> {
        self.follow(last, Pass::Backward);
        let (loss, scalar) = (self.builder.model.outputs[0].1, TensorType::new(DataType::KeptF32, []));
        let scale = self.builder.add_value("loss scale".into(), scalar, Source::LossScale)?;
        self.gradients.insert(loss, self.builder.cast(scale, self.builder.data_type(loss))?);
        Ok(())
    }

    fn current(&self, values: &[ValueId]) -> Vec<ValueId> {
        values.iter().map(|value| *self.recomputed.get(value).unwrap_or(value)).collect()
    }

    fn recompute(&mut self, node: &Node) -> Result<()> {
        self.follow(node, Pass::Recomputed);
        let outputs = self.builder.apply_all(node.op.clone(), &self.current(&node.inputs))?;
        self.recomputed.extend(node.outputs.iter().copied().zip(outputs));
        Ok(())
    }

    fn differentiate(&mut self, node: &Node) -> Result<()> {
        if node.outputs[1..].iter().any(|output| self.gradients.contains_key(output)) {
            return Err(no_gradient("its mean or deviation"));
        }
        let Some(grad) = self.gradients.remove(&node.outputs[0]) else { return Ok(()) };
        self.follow(node, Pass::Backward);
        let seen =
            Node { inputs: self.current(&node.inputs), outputs: self.current(&node.outputs), ..node.clone() };
        if let Op::Gather { axis } = node.op
            && self.trained.contains(&node.inputs[0])
        {
            let rows = Op::HandOver(HandOver::Rows { axis }, node.inputs[0]);
            return self.builder.apply_all(rows, &[grad, seen.inputs[1]]).map(drop);
        }
        let wanted = Vec::from_iter(node.inputs.iter().map(|input| self.varying.contains(input)));
        let parts = gradients(&mut self.builder, &seen, grad, &wanted)?;
        node.inputs
            .iter()
            .zip(parts)
            .try_for_each(|(&input, part)| part.map_or(Ok(()), |part| self.add(input, part)))
    }

    /// A weight takes each part as it comes, in its reader's stage, so that none is kept waiting for the others.
    fn add(&mut self, mut value: ValueId, mut part: ValueId) -> Result<()> {
        while let Some(view) = self.weight_views.get(&value) {
            let Some(unviewed) = gradients(&mut self.builder, view, part, &[true])?[0] else { return Ok(()) };
            (value, part) = (view.inputs[0], unviewed);
        }
        if self.trained.contains(&value) {
            return self.builder.apply_all(Op::HandOver(HandOver::Gradient, value), &[part]).map(drop);
        }
        let sum = match self.gradients.get(&value) {
            Some(&earlier) => self.builder.map(Term::from(earlier) + part)?,
            None => part,
        };
        self.gradients.insert(value, sum);
        Ok(())
    }
}
