//! Bringing a weight, its gradient and its state together: in place, by shard, streamed in pieces, or both.

use std::ops::Range;

use backend::error::Result;
use backend::geometry::even_cuts;
use backend::tensor::Tensor;
use vertices::formula::Unary;

use super::gradient::Gradient;
use super::pass::OptimizerPass;
use super::settings::Settings;
use super::update::{Descent, Part, Update};
use super::weight::Weight;
use crate::graph::{Graph, Mapping};
use crate::ops::{Collective, Expr, Reduction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Duty {
    /// Update the weight by its gradient.
    Step,
    /// Add a gradient straight into the state.
    Absorb,
    /// Update the weight by what the state has absorbed.
    StepFromState,
}

/// The most elements of a streamed piece on one tile. Its buffers then take about a sixteenth of it.
pub(super) fn piece_limit(graph: &Graph) -> u64 {
    const BYTES_PER_ELEMENT: u64 = 16;
    (graph.target.tile_bytes() / 16 / BYTES_PER_ELEMENT).max(1)
}

impl OptimizerPass<'_> {
    pub fn run(
        &mut self,
        graph: &mut Graph,
        weight: &Weight,
        mut gradient: Gradient,
        duty: Duty,
    ) -> Result<()> {
        let settings = self.settings(weight);
        let mut own = weight.tensor.clone();
        if let Some(layout) = &weight.shard {
            gradient.combine(graph, weight, settings)?;
            own = weight.buffer(graph, "shard", own.ty, layout);
            graph.own_shard(&own, &weight.tensor)?;
        }
        let part = Part { weight: own.clone(), gradient, state: weight.state.clone(), is_first: true };
        let is_streamed = settings.is_remote() && !weight.state.is_empty();
        let pieces = if is_streamed { Piece::cut(graph, &own) } else { Vec::new() };
        if !pieces.is_empty() {
            self.run_in_pieces(graph, weight, &part, &pieces, duty)?;
        } else if let Some(descent) = self.update(graph, weight, part, duty)? {
            let rate =
                descent.rate(graph, weight, settings, &own, (&descent.direction, Reduction::SquareSum))?;
            graph.named("descend").scaled_add(&own, &descent.direction, &rate)?;
        }
        if weight.shard.is_some() { graph.all_gather(&weight.tensor, &own) } else { Ok(()) }
    }

    /// `held` is all that this replica updates: the whole weight, or its shard.
    fn run_in_pieces(
        &mut self,
        graph: &mut Graph,
        weight: &Weight,
        held: &Part,
        pieces: &[Piece],
        duty: Duty,
    ) -> Result<()> {
        let squares = weight.scalars(graph, "norms", &[pieces.len()])?;
        // Directions that wait for their rate are kept off the chip too.
        let mut waiting: Vec<Descent> = Vec::new();
        for (number, piece) in (0..).zip(pieces) {
            let part = Part {
                weight: piece.of(&held.weight),
                gradient: Gradient { tensor: piece.of(&held.gradient.tensor), ..held.gradient },
                state: held.state.iter().map(|(letter, state)| (letter.clone(), piece.of(state))).collect(),
                is_first: number == 0,
            };
            graph.op("piece", |graph| {
                let Some(Descent { direction, rate }) = self.update(graph, weight, part, duty)? else {
                    return Ok(());
                };
                let square = squares.narrow(0, number..number + 1).with_shape(&[]);
                graph.named("direction_norm").reduce(&square, &direction, Reduction::SquareSum, None)?;
                let kept =
                    graph.temporary(&direction.name, direction.ty, direction.shape(), Mapping::Remote)?;
                graph.named("put_direction").copy(&kept, &direction)?;
                waiting.push(Descent { direction: kept, rate });
                Ok(())
            })?;
        }

        let Some(first) = waiting.first() else { return Ok(()) };
        let rate =
            first.rate(graph, weight, self.settings(weight), &held.weight, (&squares, Reduction::Sum))?;
        pieces.iter().zip(&waiting).try_for_each(|(piece, Descent { direction: kept, .. })| {
            graph.op("finish_piece", |graph| {
                let own = piece.of(&held.weight);
                let direction = graph.temporary_like(&kept.name, kept.ty, &own)?;
                graph.named("get_direction").copy(&direction, kept)?;
                graph.named("descend").scaled_add(&own, &direction, &rate)
            })
        })
    }

    /// Runs the kind's own update, with remote state streamed in before it and out after it.
    fn update(
        &mut self,
        graph: &mut Graph,
        whole: &Weight,
        mut part: Part,
        duty: Duty,
    ) -> Result<Option<Descent>> {
        let settings = self.settings(whole);
        let mut streams = Vec::new();
        if settings.is_remote() {
            for (letter, state) in &mut part.state {
                let buffer = graph.temporary_like(&whole.label(letter), state.ty, &part.weight)?;
                streams.push((buffer.clone(), std::mem::replace(state, buffer)));
            }
        }
        graph.merged(streams.len(), |graph, at| {
            graph.named("get_state").copy(&streams[at].0, &streams[at].1)
        })?;
        if duty == Duty::Step {
            part.gradient.combine(graph, whole, settings)?;
        }
        let mut update = Update { graph, settings, scalars: &mut self.scalars, whole, part };
        self.clip.iter().try_for_each(|clip| update.scale_gradient("clip", clip))?;
        let rule = self.optimizer.rule(whole);
        let descent = if duty == Duty::Absorb {
            rule.absorb(&mut update).map(|()| None)
        } else {
            rule.update(&mut update)
        }?;
        graph.merged(streams.len(), |graph, at| {
            graph.named("put_state").copy(&streams[at].1, &streams[at].0)
        })?;
        Ok(descent)
    }
}

impl Descent {
    /// The negated rate. `direction` is a tensor with the reduction that makes it the squared norm.
    fn rate(
        &self,
        graph: &mut Graph,
        weight: &Weight,
        settings: &Settings,
        own: &Tensor,
        direction: (&Tensor, Reduction),
    ) -> Result<Tensor> {
        let mut norm = |step: &str, (x, kind): (&Tensor, Reduction)| {
            let square = weight.scalars(graph, "norm", &[])?;
            graph.named(step).reduce(&square, x, kind, None)?;
            if weight.shard.is_some() {
                graph.all_reduce(&square, Collective::Sum)?;
            }
            Result::<_>::Ok(Expr::from(square).unary(Unary::Sqrt))
        };
        let norms = (norm("weight_norm", (own, Reduction::SquareSum))?, norm("direction_norm", direction)?);
        let rate = weight.scalars(graph, "rate", &[])?;
        graph.named("rate").map(&rate, -(self.rate)(settings, norms.0, norms.1))?;
        Ok(rate)
    }
}

/// Some columns of a run of a weight's elements, seen as a matrix.
struct Piece {
    elements: Range<u64>,
    rows: u64,
    columns: Range<u64>,
}

impl Piece {
    /// With a row for each tile that holds the weight, some columns are a like part of every tile's share.
    /// Where the tiles hold blocks of the weight, the pieces take turns at its own rows, to the same end.
    /// A weight that can be streamed whole has no pieces.
    fn cut(graph: &mut Graph, weight: &Tensor) -> Vec<Self> {
        /// Each piece has its own code on every tile, which soon outweighs smaller buffers.
        const MOST: u64 = 32;
        let layout = graph.layout_of_view(weight);
        let fullest = layout.shares().iter().map(|share| share.len).max().unwrap_or(0);
        if fullest <= piece_limit(graph) {
            return Vec::new();
        }
        let (len, count) = (weight.elements(), fullest.div_ceil(piece_limit(graph)).min(MOST));
        let (rows, width) = match *weight.shape() {
            [own_rows, _, ..] if !layout.is_in_order() && own_rows as u64 >= count => {
                (own_rows as u64 / count, len / own_rows as u64 * count)
            }
            _ => (layout.shares().len() as u64, len / layout.shares().len() as u64),
        };
        let (spare, cuts) = (len - rows * width, Vec::from_iter(even_cuts(0..width, count.min(width))));
        let even =
            cuts.windows(2).map(|cut| Self { elements: 0..len - spare, rows, columns: cut[0]..cut[1] });
        let rest = (spare > 0).then_some(Self { elements: len - spare..len, rows: 1, columns: 0..spare });
        even.chain(rest).collect()
    }

    fn of(&self, tensor: &Tensor) -> Tensor {
        let run = tensor.flatten().narrow(0, self.elements.clone());
        run.with_shape(&[self.rows, run.elements() / self.rows].map(|extent| extent as usize))
            .narrow(1, self.columns.clone())
    }
}
