//! The tensor that a node reads for each value.

use backend::error::Result;
use backend::tensor::{Index, Tensor};
use model::ir::{Op, Span, ValueId};

use super::state::Lowering;
use crate::graph::Graph;

impl Lowering<'_> {
    /// Views, weights and constants are made when they are first read.
    pub fn tensor(&mut self, graph: &mut Graph, value: ValueId) -> Result<Tensor> {
        let (mut views, mut known) = (Vec::new(), value);
        while let Some(view) = self.model.view(known).filter(|_| !self.tensors.contains_key(&known)) {
            views.push((known, &view.op));
            known = view.input;
        }
        let mut tensor = match self.tensors.get(&known) {
            Some(tensor) => tensor.clone(),
            None => self.source(graph, known)?,
        };
        self.tensors.insert(known, tensor.clone());
        for (value, op) in views.into_iter().rev() {
            tensor = match op {
                Op::Permute(order) => tensor.permute(order),
                Op::Slice(spans) => sliced(&tensor, spans)?,
                Op::Broadcast(shape) => {
                    tensor.broadcast(shape).expect("the model's shapes have been checked")
                }
                _ => tensor.with_shape(self.shape_of(value)),
            };
            self.tensors.insert(value, tensor.clone());
        }
        Ok(tensor)
    }

    pub fn tensors_of(&mut self, graph: &mut Graph, values: &[ValueId]) -> Result<Vec<Tensor>> {
        values.iter().map(|&value| self.tensor(graph, value)).collect()
    }

    /// Maps a weight or an input whose reader prefers no layout. Every layer's parameter for it goes to one place.
    pub fn spread_out(&mut self, graph: &mut Graph, tensor: &Tensor) {
        let is_parameter = self.read_only.contains(&tensor.var);
        let key = if is_parameter { unnumbered(&tensor.name) } else { tensor.name.to_string() };
        if graph.fix_layout_dithered(tensor.var, (key, tensor.var_len)) {
            self.spread.insert(tensor.var);
        }
    }
}

/// A name without the numbers that tell its layer from the others.
pub(super) fn unnumbered(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}

pub(super) fn sliced(tensor: &Tensor, spans: &[Span]) -> Result<Tensor> {
    let index = |&Span { start, len, step }: &Span| match len {
        0 => Index::from(0..0),
        _ => {
            let (start, last) = (start as isize, start as isize + (len as isize - 1) * step);
            Index::Slice {
                start: Some(start),
                stop: Some(last + step.signum()).filter(|&stop| stop >= 0),
                step,
            }
        }
    };
    tensor.index(&Vec::from_iter(spans.iter().map(index)))
}
