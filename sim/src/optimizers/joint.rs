//! What is done to several weights' gradients at once: combining them across replicas, and clipping them.

use backend::error::Result;
use backend::geometry::Layout;
use backend::tensor::Tensor;
use isa::ElementType::F32;
use vertices::formula::{Binary, Unary};

use super::factor::Factor;
use super::gradient::Gradient;
use super::instance::Instance;
use crate::graph::{Graph, Mapping, Scalar};
use crate::ops::{Collective, Expr, Reduction};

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
            && !optimizer.rule(&optimizer.weights[number]).accumulates_in_state(settings(number))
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
        let mut shares = graph.layout_of_view(&optimizer.weights[number].tensor).shares().to_vec();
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

fn scalar(graph: &mut Graph, label: &str, shape: &[usize]) -> Result<Tensor> {
    graph.temporary(label, F32, shape, Mapping::Tile(0))
}

/// Combines the current IPU's gradients, and returns the square of their joint norm.
pub(super) fn squared_norm(
    graph: &mut Graph,
    optimizer: &Instance,
    gradients: &mut [Gradient],
) -> Result<Expr> {
    let mut total = Expr::from(0.0);
    for settings in &optimizer.settings {
        let members = optimizer.weights.iter().zip(&mut *gradients);
        let members: Vec<_> =
            members.filter(|(weight, _)| weight.group == settings.number && weight.is_here(graph)).collect();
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
        if settings.is_sharded() {
            graph.all_reduce(&sum, Collective::Sum)?;
        }
        let scale = settings.gradient_scale();
        total = total + Expr::from(sum) / (scale.clone() * scale).expr();
    }
    Ok(total)
}

/// What each IPU multiplies its gradients by to bring the norm of them all within `limit`, given each one's square.
pub(super) fn clip_factors(graph: &mut Graph, mut squares: Vec<Expr>, limit: Scalar) -> Result<Vec<Scalar>> {
    if graph.ipus > 1 {
        squares = summed_on_each(graph, &squares)?;
    }
    let (limit, mut factors) = (Factor::from(limit).expr(), Vec::new());
    graph.on_each_ipu("clip", |graph| {
        let (factor, norm) =
            (scalar(graph, "clip factor", &[])?, squares[factors.len()].clone().unary(Unary::Sqrt));
        factors.push(Scalar::from(&factor));
        graph.named("factor").map(&factor, limit.clone() / norm.binary(Binary::Maximum, limit.clone()))
    })?;
    Ok(factors)
}

/// Sends each IPU's term to all the others. Returns each one's expression for their sum.
fn summed_on_each(graph: &mut Graph, terms: &[Expr]) -> Result<Vec<Expr>> {
    let (mut own, mut sums, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    graph.on_each_ipu("norm", |graph| {
        let (term, number) = (scalar(graph, "squared norm", &[])?, own.len());
        own.push(term.clone());
        graph.named("total").map(&term, terms[number].clone())
    })?;
    for ipu in 0..graph.ipus {
        let mut sum = Expr::from(0.0);
        for (from, term) in (0..).zip(&own) {
            let here = if from == ipu {
                term.clone()
            } else {
                graph.on_ipu(ipu, |graph| scalar(graph, "squared norm", &[]))?
            };
            copies.extend((from != ipu).then(|| (here.clone(), term.clone())));
            sum = sum + here;
        }
        sums.push(sum);
    }
    graph.copy_between_ipus(&copies).map(|()| sums)
}
