//! A weight's state: its names, its place and its first values.

use std::sync::Arc;

use isa::ElementType::{self, F32};
use rustc_hash::FxHashSet;

use super::description::Pair;
use super::factor::{Factor, as_type};
use super::kinds::{Kind, STEP};
use super::settings::{Location, Settings};
use crate::geometry::Layout;
use crate::{Error, Graph, Mapping, Result, Tensor};

/// The letter of the tensor that gradients are accumulated in.
pub(super) const ACCUMULATOR: &str = "a";

#[derive(Debug)]
pub(super) struct Weight {
    pub name: String,
    pub tensor: Tensor,
    pub gradient: Tensor,
    /// Which of the optimizer's settings it has.
    pub group: usize,
    /// By letter, the tensors with an element for each of the weight's.
    pub state: Vec<(&'static str, Tensor)>,
    /// How many steps it has taken.
    pub step: Option<Tensor>,
    /// Stays on the chip and whole, since every micro-batch adds to it.
    pub accumulator: Option<Tensor>,
    /// Where this replica's part lies, if the state is sharded.
    pub shard: Option<Arc<Layout>>,
}

pub(super) fn check(graph: &Graph, pairs: &[Pair]) -> Result<()> {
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
    pub fn declare(
        graph: &mut Graph,
        optimizer: &str,
        kind: Kind,
        pair: Pair,
        settings: &Settings,
    ) -> Result<Self> {
        let Pair { name, weight: tensor, gradient } = pair;
        let (ty, shape) = (settings.state_type(&tensor), tensor.shape());
        let name_of = |letter: &str| format!("{optimizer}.{letter}.{name}");
        let first_tile = known_first_tile(graph, &tensor);
        let shard = (settings.location() == Location::Sharded).then(|| {
            let len = tensor.elements().div_ceil(settings.replicas.into());
            graph.linear(len, tensor.ty, first_tile.unwrap_or(0), graph.target.tiles())
        });

        let (mut state, mut step) = (Vec::new(), None);
        for letter in kind.rule.state(settings) {
            let name = name_of(letter);
            if letter == STEP {
                step = Some(graph.add_tensor(
                    &name,
                    F32,
                    &[],
                    first_tile.map_or(Mapping::Auto, Mapping::Tile),
                )?);
            } else if let Some(layout) = &shard {
                let part = graph.add_sharded(&name, ty, shape, Mapping::Auto)?;
                graph.prefer(part.var, layout.clone());
                state.push((letter, part));
            } else {
                let remote = settings.location() == Location::Remote;
                let mapping = if remote { Mapping::Remote } else { Mapping::Like(tensor.clone()) };
                state.push((letter, graph.add_tensor(&name, ty, shape, mapping)?));
            }
        }
        let accumulator = (settings.accumulates() && !kind.rule.accumulates_in_state(settings))
            .then(|| graph.add_tensor(&name_of(ACCUMULATOR), ty, shape, Mapping::Like(tensor.clone())))
            .transpose()?;

        let weight = Self { name, tensor, gradient, group: settings.number, state, step, accumulator, shard };
        for start in weight.starts(kind, settings) {
            let load = |graph: &mut Graph| graph.at_load(start.state, |graph| start.build(graph));
            graph.with_context(|context| context.in_optimizer = true, load)?;
        }
        Ok(weight)
    }

    /// The state that does not start at zero.
    pub fn starts<'a>(&'a self, kind: Kind, settings: &'a Settings) -> impl Iterator<Item = Start<'a>> {
        let start = move |(letter, state): &'a (&str, Tensor)| Start {
            state,
            weight: &self.tensor,
            multiple: kind.rule.first_state(letter, settings),
            location: settings.location(),
        };
        self.state.iter().map(start).filter(|start| !start.multiple.is(0.0))
    }

    pub fn all_state(&self) -> impl Iterator<Item = &Tensor> {
        self.state.iter().map(|(_, state)| state).chain(&self.step).chain(&self.accumulator)
    }

    /// Gives whatever is still mapped `auto` its place.
    pub fn settle(&self, graph: &mut Graph) -> Result<()> {
        graph.settle_together(&[&self.tensor, &self.gradient])?;
        if let Some(step) = &self.step {
            let layout = Layout::on_tile(1, self.first_tile(graph));
            let layout = graph.layouts.intern(layout);
            graph.prefer(step.var, layout);
        }
        Ok(())
    }

    pub fn first_tile(&self, graph: &Graph) -> u32 {
        known_first_tile(graph, &self.tensor).unwrap_or(0)
    }

    /// The name of one of its temporaries, as the summary of memory shows it.
    pub fn label(&self, purpose: &str) -> String {
        format!("{} ({purpose})", self.name)
    }

    /// A temporary `f32` tensor on its first tile.
    pub fn scalars(&self, graph: &mut Graph, purpose: &str, shape: &[usize]) -> Result<Tensor> {
        graph.temporary(&self.label(purpose), F32, shape, Mapping::Tile(self.first_tile(graph)))
    }

    /// A flat temporary with this layout.
    pub fn buffer(&self, graph: &mut Graph, purpose: &str, ty: ElementType, layout: &Arc<Layout>) -> Tensor {
        let len = layout.shares().iter().map(|share| share.len as usize).sum();
        graph.temporary_in(&self.label(purpose), ty, &[len], &[0], layout.clone())
    }

    /// Whether updating one of the two could change what the other reads or writes.
    pub fn interferes_with(&self, other: &Weight) -> bool {
        [other.tensor.var, other.gradient.var].contains(&self.tensor.var)
            || other.tensor.var == self.gradient.var
    }
}

/// State that starts as a multiple of its weight.
pub(super) struct Start<'a> {
    pub state: &'a Tensor,
    weight: &'a Tensor,
    multiple: Factor,
    location: Location,
}

impl Start<'_> {
    pub fn build(&self, graph: &mut Graph) -> Result<()> {
        let Self { state, weight, location, .. } = *self;
        let first = self.multiple.expr() * as_type(weight, F32);
        let build = |graph: &mut Graph| {
            if location == Location::Sram {
                return graph.map(state, first);
            }
            let whole = graph.temporary_like(&state.name, state.ty, weight)?;
            graph.map(&whole, first)?;
            if location == Location::Remote {
                graph.copy(state, &whole)
            } else {
                graph.own_shard(state, &whole)
            }
        };
        graph.with_context(|context| context.shared_rounding = true, build)
    }
}

fn known_first_tile(graph: &Graph, tensor: &Tensor) -> Option<u32> {
    graph.settled(tensor.var).filter(|_| tensor.elements() > 0).map(|layout| tensor.first_element(layout).0)
}
