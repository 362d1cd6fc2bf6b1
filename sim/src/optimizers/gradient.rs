//! A gradient on its way to an update: combined across replicas, scaled and clipped.

use isa::ElementType::F32;
use vertices::formula::{Binary, Unary};

use super::Instance;
use super::factor::Factor;
use super::settings::{Location, Settings};
use super::weight::Weight;
use crate::{Collective, Expr, Graph, Mapping, Reduction, Result, Scalar, Tensor};

#[derive(Clone, Debug)]
pub(super) struct Gradient {
    pub tensor: Tensor,
    /// The user's own tensor is never changed; any other may be.
    pub is_scratch: bool,
    /// Whether it needs nothing more from other replicas.
    pub is_combined: bool,
}

impl Gradient {
    /// What a step of this weight starts from.
    pub fn of(weight: &Weight, settings: &Settings) -> Self {
        Self {
            tensor: weight.accumulator.as_ref().unwrap_or(&weight.gradient).clone(),
            is_scratch: weight.accumulator.is_some(),
            is_combined: settings.replicas == 1,
        }
    }

    /// Combines the replicas' gradients. Under sharded state, only this replica's part is left.
    pub fn combine(&mut self, graph: &mut Graph, weight: &Weight, settings: &Settings) -> Result<()> {
        if std::mem::replace(&mut self.is_combined, true) {
            return Ok(());
        }
        let Some(layout) = &weight.shard else {
            self.make_scratch(graph, &weight.label("gradient"), None)?;
            return graph.all_reduce(&self.tensor, settings.across_replicas());
        };
        let part = weight.buffer(graph, "gradient", self.tensor.ty, layout);
        graph.reduce_scatter(&part, &self.tensor, settings.across_replicas())?;
        (self.tensor, self.is_scratch) = (part, true);
        Ok(())
    }

    /// Copies it unless it may be changed already. The copy is mapped like `like`, or else like itself.
    pub fn make_scratch(&mut self, graph: &mut Graph, label: &str, like: Option<&Tensor>) -> Result<()> {
        if !self.is_scratch {
            let copy = graph.temporary_like(label, self.tensor.ty, like.unwrap_or(&self.tensor))?;
            graph.copy(&copy, &self.tensor)?;
            (self.tensor, self.is_scratch) = (copy, true);
        }
        Ok(())
    }
}

/// Combines all the gradients, and returns what brings their joint norm within `limit`.
pub(super) fn clip_factor(
    graph: &mut Graph,
    optimizer: &Instance,
    gradients: &mut [Gradient],
    limit: Scalar,
) -> Result<Scalar> {
    let scalar =
        |graph: &mut Graph, label, shape: &[usize]| graph.temporary(label, F32, shape, Mapping::Tile(0));
    let mut total = Expr::from(0.0);
    for settings in &optimizer.settings {
        let members = optimizer.weights.iter().zip(&mut *gradients);
        let members: Vec<_> = members.filter(|(weight, _)| weight.group == settings.number).collect();
        if members.is_empty() {
            continue;
        }
        let squares = scalar(graph, "squared norms", &[members.len()])?;
        for (number, (weight, gradient)) in (0..).zip(members) {
            graph.op(&weight.name, |graph| {
                gradient.combine(graph, weight, settings)?;
                let square = squares.narrow(0, number..number + 1).with_shape(&[]);
                graph.reduce(&square, &gradient.tensor, Reduction::SquareSum, None)
            })?;
        }
        let sum = scalar(graph, "squared norm", &[])?;
        graph.named("sum").reduce(&sum, &squares, Reduction::Sum, None)?;
        if settings.location() == Location::Sharded {
            graph.all_reduce(&sum, Collective::Sum)?;
        }
        let scale = settings.gradient_scale();
        total = total + Expr::from(sum) / (scale.clone() * scale).expr();
    }
    let limit = Factor::from(limit).expr();
    let factor = scalar(graph, "clip factor", &[])?;
    graph
        .named("factor")
        .map(&factor, limit.clone() / total.unary(Unary::Sqrt).binary(Binary::Maximum, limit))?;
    Ok(Scalar::Tensor(factor))
}
