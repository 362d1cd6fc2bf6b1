//! The state of lowering one op over all an optimizer's weights.

use backend::error::{Error, Result};

use super::factor::Scalars;
use super::instance::Instance;
use super::settings::Settings;
use super::weight::Weight;
use crate::graph::{Graph, Scalar};

pub(super) struct OptimizerPass<'a> {
    pub optimizer: &'a Instance,
    pub scalars: Scalars,
    /// What clipping multiplies every gradient by.
    pub clip: Option<Scalar>,
}

impl<'a> OptimizerPass<'a> {
    /// Appends what `build` does, after the scalar steps that it turns out to need.
    pub fn lower(
        graph: &mut Graph,
        optimizer: &'a Instance,
        build: impl FnOnce(&mut Self, &mut Graph) -> Result<()>,
    ) -> Result<()> {
        if optimizer.graph != graph.id {
            return Err(Error::invalid("the optimizer belongs to another graph"));
        }
        if optimizer.settings[0].replicas != graph.replicas {
            return Err(Error::invalid("the optimizer was added for another number of replicas")
                .with_help("set the replicas before adding optimizers or ops"));
        }
        optimizer.weights.iter().for_each(|weight| weight.fix_layouts(graph));
        let mut pass = Self { optimizer, scalars: Scalars::default(), clip: None };
        let lower = |graph: &mut Graph| {
            let body = graph.capture(|graph| build(&mut pass, graph))?;
            pass.scalars.compute(graph)?;
            graph.block.nodes.extend(body);
            Ok(())
        };
        graph.with_context(|context| context.in_optimizer = true, lower)
    }

    pub fn settings(&self, weight: &Weight) -> &'a Settings {
        &self.optimizer.settings[weight.group]
    }
}
