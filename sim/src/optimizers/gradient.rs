//! A gradient on its way to an update: combined across replicas, scaled and clipped.

use isa::ElementType::F32;
use vertices::formula::{Binary, Unary};

use super::factor::Factor;
use super::instance::Instance;
use super::settings::{Location, Settings};
use super::weight::Weight;
use crate::geometry::Layout;
use crate::{Collective, Expr, Graph, Mapping, Reduction, Result, Scalar, Tensor};

#[derive(Clone, Debug)]
pub(super) struct Gradient {
    pub tensor: Tensor,
    /// Whether it may be changed in place, as the user's own tensor never may.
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

/// Combines the gradients of merged weights as one tensor, so that they go round the ring once.
pub(super) fn combine_together(
    graph: &mut Graph,
    optimizer: &Instance,
    bucket: &[usize],
    gradients: &mut [Gradient],
) -> Result<()> {
    let settings = |number: usize| &optimizer.settings[optimizer.weights[number].group];
    let needs_all_reduce = |&number: &usize| {
        !gradients[number].is_combined
            && optimizer.weights[number].shard.is_none()
            && !optimizer.kind.rule.accumulates_in_state(settings(number))
    };
    let mut members: Vec<usize> = bucket.iter().copied().filter(needs_all_reduce).collect();
    let way = |number: usize| (gradients[number].tensor.ty, settings(number).across_replicas());
    let Some((ty, collective)) = members.first().map(|&first| way(first)) else { return Ok(()) };
    members.retain(|&number| way(number) == (ty, collective));
    if members.len() < 2 {
        return Ok(());
    }

    // Each part lies on its weight's tiles.
    let mut runs = Vec::new();
    for &number in &members {
        let mut shares = graph.layout_of_view(&optimizer.weights[number].tensor)?.shares().to_vec();
        shares.sort_by_key(|share| share.start);
        runs.extend(shares.into_iter().map(|share| (share.tile, share.len)));
    }
    let len = runs.iter().map(|&(_, len)| len as usize).sum();
    let layout = graph.layouts.intern(Layout::runs(runs));
    let joined = graph.temporary_in("merged gradients", ty, &[len], &[0], layout);
    let mut end = 0;
    graph.merged(members.len(), |graph, at| {
        let gradient = &mut gradients[members[at]];
        let start = end;
        end += gradient.tensor.elements();
        let part = joined.narrow(0, start..end).with_shape(gradient.tensor.shape());
        graph.named("join").copy(&part, &gradient.tensor)?;
        *gradient = Gradient { tensor: part, is_scratch: false, is_combined: true };
        Ok(())
    })?;
    graph.all_reduce(&joined, collective)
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
