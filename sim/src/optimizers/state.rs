//! Declares a weight's state: its names, its place and its first values.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::F32;
use rustc_hash::FxHashSet;

use super::description::Pair;
use super::rule::{Rule, STEP, StateTensor};
use super::settings::Settings;
use super::weight::{ACCUMULATOR, Weight, known_first_tile};
use crate::graph::{Graph, Mapping};
use crate::ops::Expr;

pub(super) fn check_pairs(graph: &Graph, pairs: &[Pair]) -> Result<()> {
    let (mut names, mut tensors) = (FxHashSet::default(), FxHashSet::default());
    for Pair { name, weight, gradient } in pairs {
        graph.check_float("weights", weight)?;
        graph.check_float("grads", gradient)?;
        weight.check_shape_of("grads", gradient)?;
        if !names.insert(name) || !tensors.insert(weight) {
            return Err(Error::invalid(format!("the weight `{name}` is listed twice"))
                .with_help("list a shared weight once, with the sum of its gradients")
                .at("weights"));
        }
    }
    Ok(())
}

impl Weight {
    pub(super) fn declare(
        graph: &mut Graph,
        optimizer: &str,
        rule: &dyn Rule,
        pair: Pair,
        settings: &Settings,
    ) -> Result<Self> {
        let Pair { name, weight: tensor, gradient } = pair;
        let shape = tensor.shape();
        let name_of = |letter: &str| format!("{optimizer}.{letter}.{name}");
        let first_tile = known_first_tile(graph, &tensor);
        let shard = settings.is_sharded().then(|| {
            let len = tensor.elements().div_ceil(settings.replicas.into());
            graph.linear(len, tensor.ty, first_tile.unwrap_or(0), graph.target.tiles())
        });

        let (mut state, mut first_values, mut step) = (Vec::new(), Vec::new(), None);
        for StateTensor { letter, shape: own_shape, ty, first } in rule.state(graph, settings, &tensor)? {
            let (name, ty) = (name_of(&letter), ty.unwrap_or(settings.state_type(&tensor)));
            first_values.extend(first.map(|first| (state.len(), first)));
            if letter == STEP {
                step = Some(graph.add_tensor(
                    &name,
                    F32,
                    &[],
                    first_tile.map_or(Mapping::Auto, Mapping::Tile),
                )?);
            } else if let Some(shape) = own_shape.filter(|own| own != shape) {
                let mapping = Mapping::LinearFrom(first_tile.unwrap_or(0));
                state.push((letter, graph.add_tensor(&name, ty, &shape, mapping)?));
            } else if settings.is_remote() && shard.is_some() {
                state.push((letter, graph.add_sharded(&name, ty, shape, Mapping::Remote)?));
            } else if let Some(layout) = &shard {
                let part = graph.add_sharded(&name, ty, shape, Mapping::Auto)?;
                graph.prefer(part.var, layout.clone());
                state.push((letter, part));
            } else {
                let mapping =
                    if settings.is_remote() { Mapping::Remote } else { Mapping::Like(tensor.clone()) };
                state.push((letter, graph.add_tensor(&name, ty, shape, mapping)?));
            }
        }
        let accumulator = (settings.accumulates() && !rule.accumulates_in_state(settings))
            .then(|| {
                let ty = settings.accumulator_type(&tensor);
                graph.add_tensor(&name_of(ACCUMULATOR), ty, shape, Mapping::Like(tensor.clone()))
            })
            .transpose()?;

        let weight = Self {
            name,
            tensor,
            gradient,
            group: settings.number,
            state,
            first_values,
            step,
            accumulator,
            shard,
        };
        for start in weight.starts(settings) {
            let load = |graph: &mut Graph| graph.at_load(start.state, |graph| start.build(graph));
            graph.with_context(|context| context.in_optimizer = true, load)?;
        }
        Ok(weight)
    }

    /// The state that does not start at zero.
    pub(super) fn starts(&self, settings: &Settings) -> impl Iterator<Item = Start<'_>> {
        let is_remote = settings.is_remote();
        self.first_values.iter().map(move |(place, first)| Start {
            state: &self.state[*place].1,
            weight: self,
            first,
            is_remote,
        })
    }
}

/// State that starts as a constant, or as a function of its weight.
pub(super) struct Start<'a> {
    pub state: &'a Tensor,
    weight: &'a Weight,
    first: &'a Expr,
    is_remote: bool,
}

impl Start<'_> {
    pub fn build(&self, graph: &mut Graph) -> Result<()> {
        let Self { state, weight, is_remote, .. } = *self;
        let first = self.first.clone();
        let build = |graph: &mut Graph| {
            if !is_remote && weight.shard.is_none() {
                return graph.map(state, first);
            }
            let whole = graph.temporary_like(&state.name, state.ty, &weight.tensor)?;
            graph.map(&whole, first)?;
            match &weight.shard {
                None => graph.copy(state, &whole),
                Some(_) if !is_remote => graph.own_shard(state, &whole),
                Some(layout) => {
                    let part = weight.buffer(graph, "shard", state.ty, layout);
                    graph.own_shard(&part, &whole)?;
                    graph.copy(state, &part)
                }
            }
        };
        graph.with_context(|context| context.shared_rounding = true, build)
    }
}
