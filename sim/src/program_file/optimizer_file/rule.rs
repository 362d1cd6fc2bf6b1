//! The rule that an optimizer file stands for. The file is read again for each weight.

use backend::error::{Error, Result};
use backend::ids::VarId;
use backend::program::{ProgramNode, walk};
use backend::tensor::Tensor;

use super::format::OP_TABLE;
use super::reach::mentions;
use super::scope::{Declared, GRADIENT, WEIGHT, bind, declared, explain_scheduled};
use crate::graph::{Graph, Mapping};
use crate::optimizers::{
    Defaults, Descent, Domain, Hyperparameter, Rule, STEP, Settings, StateTensor, Update,
};
use crate::program_file::block::build_op;
use crate::program_file::node::{FileNode, Loader};
use crate::program_file::program::Program;
use crate::target::Target;

#[derive(Debug)]
pub(super) struct FileRule {
    pub file: Program,
    pub hyperparameters: Vec<(String, Domain, Hyperparameter)>,
    pub needs_whole_weight: Option<String>,
    /// The place in `update` of the first op that reads the count of steps.
    pub first_to_count: Option<usize>,
}

impl FileRule {
    pub fn first_to_count(root: FileNode) -> Result<Option<usize>> {
        Ok(root.at("update").items()?.position(|op| mentions(op, STEP)))
    }

    /// Reads the file apart from the program's tensors, and shows any error at its line.
    fn read<T>(
        &self,
        graph: &mut Graph,
        weight: &Tensor,
        read: impl FnOnce(&mut Graph, FileNode) -> Result<T>,
    ) -> Result<T> {
        let mut file = self.file.clone();
        file.choices.target = Some(Target { chip: graph.whole_chip.clone(), file: None });
        let loader = Loader { places_faults: false, ..Loader::new(&file, OP_TABLE)? };
        graph.with_own_names(|graph| read(graph, loader.root())).map_err(|error| {
            let error = explain_scheduled(error)
                .reworded(|why| format!("{why} (for the weight {})", weight.describe()));
            file.document.place(error)
        })
    }
}

impl Rule for FileRule {
    fn defaults(&self) -> Defaults<'_> {
        self.hyperparameters.iter().map(|(name, _, default)| (name.as_str(), default.clone())).collect()
    }

    fn domain(&self, key: &str) -> Option<Domain> {
        self.hyperparameters.iter().find(|own| own.0 == key).map(|own| own.1)
    }

    fn needs_whole_weight(&self) -> Option<&str> {
        self.needs_whole_weight.as_deref()
    }

    fn state(&self, graph: &mut Graph, settings: &Settings, weight: &Tensor) -> Result<Vec<StateTensor>> {
        self.read(graph, weight, |graph, root| {
            bind(graph, root, settings, weight, &mut |_, _, _| Ok(None))?;
            graph.show_as(WEIGHT, weight.clone());
            let mut state = Vec::new();
            for Declared { name, node, ty, shape } in declared(graph, root, "state")? {
                let first = node.optional("init", |init| {
                    let first = match init.json.as_text() {
                        Some(_) => init.expression(graph)?,
                        None => init.number()?.into(),
                    };
                    // It is tried here, where an error can still be shown at its line.
                    let (ty, shape) = (
                        ty.unwrap_or(settings.state_type(weight)),
                        shape.as_deref().unwrap_or(weight.shape()),
                    );
                    init.blame(graph.check_map(name, ty, shape, &first)).map(|()| first)
                })?;
                state.push(StateTensor { letter: name.to_owned(), shape, ty, first });
            }
            state.extend(self.first_to_count.map(|_| STEP.into()));
            Ok(state)
        })
    }

    fn update(&self, update: &mut Update) -> Result<Option<Descent>> {
        update.gradient()?;
        let Update { graph, settings, scalars, whole, part } = update;
        self.read(graph, &whole.tensor, |graph, root| {
            let mut hoist = |graph: &mut Graph, label: &str, factor| {
                scalars.get(graph, settings.number, label, factor).map(Some)
            };
            bind(graph, root, settings, &whole.tensor, &mut hoist)?;
            graph.show_as(GRADIENT, part.gradient.tensor.clone());
            whole.step.iter().for_each(|step| graph.show_as(STEP, step.clone()));
            let mut access = Access::reading_only(graph, &part.weight)?;

            graph.show_as(WEIGHT, part.weight.clone());
            part.state.iter().for_each(|(letter, state)| graph.show_as(letter, state.clone()));
            for Declared { name, node, ty, shape } in declared(graph, root, "tensors")? {
                let (ty, label) = (ty.unwrap_or(settings.state_type(&whole.tensor)), whole.label(name));
                let tensor = node.blame(match shape.as_deref() {
                    None => graph.temporary_like(&label, ty, &part.weight),
                    Some([]) => graph.temporary(&label, ty, &[], Mapping::Tile(whole.first_tile(graph))),
                    Some(shape) => graph.temporary(&label, ty, shape, Mapping::Auto),
                })?;
                access.unwritten.push((tensor.var, name.to_owned()));
                graph.show_as(name, tensor);
            }

            for (place, op) in root.at("update").items()?.enumerate() {
                if self.first_to_count == Some(place) {
                    part.count_step(graph, whole)?;
                }
                let (first_step, first_node) = (graph.steps.len(), graph.block.nodes.len());
                build_op(graph, op)?;
                op.at("op").blame(access.check(graph, first_step))?;
                op.at("op").blame(check_time_is_fixed(graph, &graph.block.nodes[first_node..]))?;
            }
            Ok(None)
        })
    }
}

/// Several IPUs update their weights side by side, as the parts of a pipeline, which cannot branch.
fn check_time_is_fixed(graph: &Graph, nodes: &[ProgramNode]) -> Result<()> {
    let mut branches = false;
    walk(nodes, &mut |node| branches |= matches!(node, ProgramNode::While(_) | ProgramNode::Switch { .. }));
    if branches && graph.ipus > 1 {
        return Err(Error::invalid("on several IPUs an update cannot branch or loop on a tensor's value")
            .with_help("choose with `where` in a `map`, loop with `repeat`, or train on one IPU"));
    }
    Ok(())
}

/// What the file's ops may not do to the tensors that they can name.
struct Access {
    read_only: Vec<(VarId, String)>,
    /// The temporaries that have no values yet.
    unwritten: Vec<(VarId, String)>,
}

impl Access {
    /// Protects all that has a name so far, unless it shares a variable with the weight.
    fn reading_only(graph: &Graph, weight: &Tensor) -> Result<Self> {
        let named = graph.tensor_names().map(|name| Ok((graph.tensor(name)?.var, name.to_owned())));
        let mut read_only: Vec<_> = named.collect::<Result<_>>()?;
        read_only.retain(|&(var, _)| var != weight.var);
        Ok(Self { read_only, unwritten: Vec::new() })
    }

    fn check(&mut self, graph: &Graph, first_step: usize) -> Result<()> {
        for step in &graph.steps.raw[first_step..] {
            let (read, written) = step.action.variables();
            if let Some((_, name)) = self.read_only.iter().find(|(var, _)| written.contains(var)) {
                return Err(Error::invalid(format!(
                    "this op writes `{name}`, which an update may only read"
                ))
                .with_help("write to one of the file's own `tensors`"));
            } else if let Some((_, name)) = self.unwritten.iter().find(|(var, _)| read.contains(var)) {
                return Err(Error::invalid(format!("this op reads `{name}` before any has written it"))
                    .with_help("write it first, or declare it under `state` to keep it between steps"));
            }
            self.unwritten.retain(|(var, _)| !written.contains(var));
        }
        Ok(())
    }
}
