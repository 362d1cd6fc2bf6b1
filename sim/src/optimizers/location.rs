//! Bringing a weight, its gradient and its state together: in place, shard by shard, or streamed in pieces.

use std::ops::Range;
use std::sync::Arc;

use vertices::formula::Unary;

use super::gradient::Gradient;
use super::pass::Pass;
use super::settings::{Location, Settings};
use super::update::{Descent, Part, Update};
use super::weight::Weight;
use crate::geometry::{Layout, even_cuts};
use crate::{Collective, Expr, Graph, Mapping, Reduction, Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// Update the weight by its gradient.
    Step,
    /// Add a gradient straight into the state.
    Absorb,
    /// Update the weight by what the state has absorbed.
    StepFromState,
}

/// The most elements of a streamed piece on one tile. All its buffers then take a sixteenth of the tile.
pub(super) fn piece_limit(graph: &Graph) -> u64 {
    const BYTES_PER_ELEMENT: u64 = 32;
    (graph.target.tile_bytes() / 16 / BYTES_PER_ELEMENT).max(1)
}

impl<'a> Pass<'a> {
    pub fn run(
        &mut self,
        graph: &mut Graph,
        weight: &Weight,
        mut gradient: Gradient,
        task: Task,
    ) -> Result<()> {
        let settings = self.settings(weight);
        let streamed = settings.location() == Location::Remote && !weight.state.is_empty();
        if streamed
            && graph
                .layout_of_view(&weight.tensor)?
                .shares()
                .iter()
                .any(|share| share.len > piece_limit(graph))
        {
            return self.run_in_pieces(graph, weight, &gradient, task);
        }
        let mut own = weight.tensor.clone();
        if let Some(layout) = &weight.shard {
            gradient.combine(graph, weight, settings)?;
            own = weight.buffer(graph, "shard", own.ty, layout);
            graph.own_shard(&own, &weight.tensor)?;
        }
        let part = Part { weight: own.clone(), gradient, state: weight.state.clone(), is_first: true };
        if let Some(descent) = self.update(graph, weight, part, task)? {
            let squares = norms(graph, weight, &[])?;
            measure(graph, &squares, [&own, &descent.direction])?;
            if weight.shard.is_some() {
                squares.iter().try_for_each(|square| graph.all_reduce(square, Collective::Sum))?;
            }
            let rate = descent.rate(graph, weight, settings, squares)?;
            graph.named("descend").scaled_add(&own, &descent.direction, &rate)?;
        }
        if weight.shard.is_some() { graph.all_gather(&weight.tensor, &own) } else { Ok(()) }
    }

    /// A run of a weight's elements lies on few tiles, so each piece is first spread over all of them.
    /// That exchange takes far less time than the piece's state takes to arrive.
    fn run_in_pieces(
        &mut self,
        graph: &mut Graph,
        weight: &Weight,
        gradient: &Gradient,
        task: Task,
    ) -> Result<()> {
        let pieces = Piece::cut(graph, weight);
        let sums = norms(graph, weight, &[pieces.len()])?;
        // Directions that wait for their rate are kept off the chip too.
        let mut waiting: Vec<Descent> = Vec::new();
        for (number, piece) in (0..).zip(&pieces) {
            graph.op("piece", |graph| {
                let (mut own, mut slope) = (piece.of(&weight.tensor), gradient.clone());
                slope.tensor = piece.of(&gradient.tensor);
                if task != Task::Absorb {
                    own = piece.fetch(graph, weight, "weight", &own)?;
                }
                if task != Task::StepFromState {
                    (slope.tensor, slope.is_scratch) =
                        (piece.fetch(graph, weight, "gradient", &slope.tensor)?, true);
                }
                let state = weight.state.iter().map(|(letter, state)| (*letter, piece.of(state))).collect();
                let part = Part { weight: own.clone(), gradient: slope, state, is_first: number == 0 };
                let Some(descent) = self.update(graph, weight, part, task)? else {
                    return graph.named("put_weight").copy(&piece.of(&weight.tensor), &own);
                };
                let squares = sums.each_ref().map(|sums| sums.narrow(0, number..number + 1).with_shape(&[]));
                measure(graph, &squares, [&own, &descent.direction])?;
                let label = weight.label("direction");
                let direction =
                    graph.temporary(&label, descent.direction.ty, own.shape(), Mapping::Remote)?;
                graph.named("put_direction").copy(&direction, &descent.direction)?;
                waiting.push(Descent { direction, ..descent });
                Ok(())
            })?;
        }

        let Some(first) = waiting.first() else { return Ok(()) };
        let squares = norms(graph, weight, &[])?;
        for (square, sums) in squares.iter().zip(&sums) {
            graph.named("norm").reduce(square, sums, Reduction::Sum, None)?;
        }
        let rate = first.rate(graph, weight, self.settings(weight), squares)?;
        pieces.iter().zip(&waiting).try_for_each(|(piece, descent)| {
            graph.op("finish_piece", |graph| {
                let own = piece.fetch(graph, weight, "weight", &piece.of(&weight.tensor))?;
                let direction = piece.fetch(graph, weight, "direction", &descent.direction)?;
                graph.named("descend").scaled_add(&own, &direction, &rate)?;
                graph.named("put_weight").copy(&piece.of(&weight.tensor), &own)
            })
        })
    }

    /// Runs the kind's own update, with remote state streamed in before it and out after it.
    fn update(
        &mut self,
        graph: &mut Graph,
        whole: &Weight,
        mut part: Part,
        task: Task,
    ) -> Result<Option<Descent>> {
        let settings = self.settings(whole);
        let mut streams = Vec::new();
        if settings.location() == Location::Remote {
            let like = if task == Task::Absorb { &part.gradient.tensor } else { &part.weight };
            for (letter, state) in &mut part.state {
                let buffer = graph.temporary_like(&whole.label(letter), state.ty, like)?;
                streams.push((buffer.clone(), std::mem::replace(state, buffer)));
            }
        }
        graph.merged(streams.len(), |graph, at| {
            graph.named("get_state").copy(&streams[at].0, &streams[at].1)
        })?;
        if task == Task::Step {
            part.gradient.combine(graph, whole, settings)?;
        }
        let mut update = Update { graph, settings, scalars: &mut self.scalars, whole, part };
        self.clip.iter().try_for_each(|clip| update.scale_gradient("clip", clip))?;
        let rule = self.optimizer.kind.rule;
        let descent = if task == Task::Absorb {
            rule.absorb(&mut update).map(|()| None)
        } else {
            rule.update(&mut update)
        }?;
        graph.merged(streams.len(), |graph, at| {
            graph.named("put_state").copy(&streams[at].1, &streams[at].0)
        })?;
        Ok(descent)
    }

    fn settings(&self, weight: &Weight) -> &'a Settings {
        &self.optimizer.settings[weight.group]
    }
}

/// Room for the squared norms of a weight and of its direction.
fn norms(graph: &mut Graph, weight: &Weight, shape: &[usize]) -> Result<[Tensor; 2]> {
    Ok([weight.scalars(graph, "norm", shape)?, weight.scalars(graph, "norm", shape)?])
}

fn measure(graph: &mut Graph, squares: &[Tensor; 2], tensors: [&Tensor; 2]) -> Result<()> {
    let mut each = ["weight_norm", "direction_norm"].into_iter().zip(squares).zip(tensors);
    each.try_for_each(|((step, square), x)| graph.named(step).reduce(square, x, Reduction::SquareSum, None))
}

impl Descent {
    fn rate(
        &self,
        graph: &mut Graph,
        weight: &Weight,
        settings: &Settings,
        squares: [Tensor; 2],
    ) -> Result<Tensor> {
        let [weight_norm, direction_norm] = squares.map(|square| Expr::from(square).unary(Unary::Sqrt));
        let rate = weight.scalars(graph, "rate", &[])?;
        graph.named("rate").map(&rate, -(self.rate)(settings, weight_norm, direction_norm))?;
        Ok(rate)
    }
}

/// A run of a weight's elements, and how its buffers are spread.
struct Piece {
    range: Range<u64>,
    layout: Arc<Layout>,
}

impl Piece {
    fn cut(graph: &mut Graph, weight: &Weight) -> Vec<Self> {
        /// Each piece has its own code on every tile, which soon outweighs smaller buffers.
        const MOST: u64 = 64;
        let (len, tiles) = (weight.tensor.elements(), graph.target.tiles());
        let count = len.div_ceil(piece_limit(graph).saturating_mul(tiles.into())).min(MOST);
        let cuts: Vec<u64> = even_cuts(0..len, count).collect();
        let piece = |cut: &[u64]| Self {
            range: cut[0]..cut[1],
            layout: graph.linear(cut[1] - cut[0], weight.tensor.ty, 0, tiles),
        };
        cuts.windows(2).map(piece).collect()
    }

    fn of(&self, tensor: &Tensor) -> Tensor {
        tensor.flatten().narrow(0, self.range.clone())
    }

    fn fetch(&self, graph: &mut Graph, weight: &Weight, what: &str, source: &Tensor) -> Result<Tensor> {
        let buffer = weight.buffer(graph, what, source.ty, &self.layout);
        graph.named(&format!("get_{what}")).copy(&buffer, source)?;
        Ok(buffer)
    }
}
