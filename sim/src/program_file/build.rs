//! The order in which a program file is built into a graph.

use backend::error::{Error, Result};

use super::block::build_block;
use super::functions::check_unused_functions;
use super::inputs::Inputs;
use super::node::{FileNode, Loader};
use super::outline::check_for_build;
use super::{listed_inputs, model, optimizers, tensors};
use crate::graph::{Graph, HalfOverflow};
use crate::syntax::Value;

impl<'a> Loader<'a> {
    /// The graph, and its inputs: those that the file lists, and then the chosen ones.
    pub fn build(&'a self) -> Result<(Graph, Inputs)> {
        let root = self.root();
        let params = self.bindings.all()?;
        check_for_build(root)?;

        let mut graph = Graph::with_cache(self.bindings.target()?.clone(), &self.program.cache);
        graph.set_params(params);
        self.configure("replicas", |count| graph.set_replicas(count.whole()?))?;
        self.configure("float.stochastic_rounding", |on| {
            on.truth().map(|on| graph.set_stochastic_rounding(on))
        })?;
        self.configure("float.half_overflow", |mode| {
            half_overflow(mode).map(|mode| graph.set_half_overflow(mode))
        })?;
        self.configure("float.seed", |seed| seed.whole().map(|seed| graph.seed = seed))?;

        let mut inputs = listed_inputs::read(&mut graph.files, root, &self.program.folder)?;
        inputs.extend(&self.program.choices.inputs);
        if let Some(node) = root.get("model") {
            model::build(&mut graph, node, inputs.shapes())?;
        }
        tensors::declare(&mut graph, root)?;
        optimizers::declare(&mut graph, root)?;
        build_block(&mut graph, root.get("program"))?;
        check_unused_functions(&mut graph, root)?;
        for output in root.optional("outputs", FileNode::items)?.into_iter().flatten() {
            // As in an operand, a tensor's exact name is never a parameter.
            let exact = output.json.as_text().filter(|name| graph.has_tensor(name));
            let name = exact.map_or_else(|| output.text(), |name| Ok(name.to_owned()))?;
            output.blame(graph.output(&name))?;
        }
        listed_inputs::check(&graph, root)?;
        let inputs = inputs.wanted_by(&graph);
        Ok((graph, inputs))
    }

    /// Applies what was set for a dotted key, or else what the file has there.
    fn configure(&'a self, key: &str, mut apply: impl FnMut(&Value) -> Result<()>) -> Result<()> {
        if self.bindings.setting(key, &mut apply)?.is_none()
            && let Some(node) = key.split('.').try_fold(self.root(), FileNode::get)
        {
            node.blame(apply(&*node.value("a value")?))?;
        }
        Ok(())
    }
}

fn half_overflow(mode: &Value) -> Result<HalfOverflow> {
    match mode.text()? {
        "saturate" => Ok(HalfOverflow::Saturate),
        "nan" => Ok(HalfOverflow::Nan),
        other => Err(Error::unknown("overflow mode", other, ["saturate", "nan"])),
    }
}
