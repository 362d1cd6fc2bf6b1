//! The graph's methods for optimizers.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use backend::error::{Error, Result};
use isa::ElementType::U32;

use super::description::Optimizer;
use super::instance::Instance;
use super::pass::OptimizerPass;
use super::records::{Records, recorded_name};
use super::resolve::Resolved;
use super::state::check_pairs;
use super::weight::Weight;
use crate::graph::{Graph, Mapping};

/// An optimizer that has been added to a graph.
#[derive(Clone, Debug)]
pub struct OptimizerHandle(pub(super) Arc<Instance>);

impl OptimizerHandle {
    /// Whether `merge_updates` is off, and could be turned on.
    pub(crate) fn could_merge_updates(&self) -> bool {
        self.0.settings.iter().all(|settings| !settings.is("merge_updates", true))
            && self.0.kinds.iter().all(|kind| kind.rule.needs_whole_weight().is_none())
    }

    pub(crate) fn has_remote_state(&self) -> bool {
        self.0.settings[0].is_remote()
    }

    /// The names of its state tensors. With the weights, they are all that a run needs to resume.
    pub fn state_names(&self) -> impl Iterator<Item = &str> {
        let Instance { weights, counter, records, .. } = &*self.0;
        weights
            .iter()
            .flat_map(Weight::all_state)
            .chain(counter)
            .chain(records.all())
            .map(|state| &*state.name)
    }

    /// Refuses saved state that is another kind's or is incomplete. Returns the names that it can pass over.
    pub(crate) fn check_saved<'n>(
        &self,
        graph: &Graph,
        saved: &[&'n str],
        has_taken: bool,
    ) -> Result<Vec<&'n str>> {
        self.0.check_saved(graph, saved, has_taken)
    }

    pub(crate) fn check_before_run(&self, graph: &Graph) -> Result<()> {
        self.0.check_before_run(graph)
    }
}

impl Graph {
    /// Declares an optimizer and its state, whose tensors are named `NAME.LETTER.WEIGHT`.
    ///
    /// ```
    /// use ipusim::{ElementType::F32, Graph, Init, Mapping, Optimizer, RunOptions, Target};
    ///
    /// let mut graph = Graph::new(Target::default());
    /// let w = graph.add_tensor("w", F32, &[1000], Mapping::Linear)?;
    /// let g = graph.add_tensor("g", F32, &[1000], Mapping::Like(w.clone()))?;
    /// graph.init("g", Init::Constant(1.0))?;
    /// let sgd = Optimizer::new("sgd2")?.weight(&w, &g).set("learning_rate", 1.0).set("momentum", 0.5);
    /// let sgd = graph.add_optimizer("sgd", sgd)?;
    /// graph.repeat(2, |graph| graph.optimizer_step(&sgd))?;
    /// graph.output("sgd.v.w")?;
    ///
    /// let run = graph.run(&RunOptions::default())?;
    /// assert_eq!(run.output("sgd.v.w").unwrap().to_f64()[0], 1.5);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn add_optimizer(&mut self, name: &str, optimizer: Optimizer) -> Result<OptimizerHandle> {
        if self.optimizers.contains_key(name) {
            return Err(Error::invalid(format!("there is already an optimizer called `{name}`"))
                .with_help("rename one of them"));
        }
        check_pairs(self, &optimizer.weights)?;
        let resolved = optimizer.resolve(self)?;
        let kind_name = recorded_name(resolved.joint_name());
        let Resolved { settings, kinds, chosen } = resolved;
        for file in optimizer.kinds().filter_map(|kind| kind.file.as_ref()) {
            self.files.protect(file, "an optimizer");
        }
        let weights: Vec<Weight> = (optimizer.weights.into_iter().zip(chosen))
            .map(|(pair, group)| {
                let ipu = self.variables[pair.weight.var].ipu;
                self.on_ipu(ipu, |graph| {
                    Weight::declare(graph, name, &*kinds[group].rule, pair, &settings[group])
                })
            })
            .collect::<Result<_>>()?;
        let counter = (weights.iter().any(|weight| settings[weight.group].keeps_running_mean()))
            .then(|| self.add_tensor(&format!("{name}.n"), U32, &[], Mapping::Tile(0)))
            .transpose()?;
        let records = Records::declare(self, name, &kind_name, settings[0].accumulates())?;
        let instance = Instance {
            graph: self.id,
            name: name.to_owned(),
            kind_name,
            settings,
            kinds,
            weights,
            counter,
            records,
            accumulated: false.into(),
            stepped: false.into(),
        };
        // State that is saved whole says whose it is, and how far its run had come.
        let Records { kind, steps, taken } = &instance.records;
        self.output_with(vec![kind.clone(), steps.clone()], instance.moments());
        self.output_with(Vec::from_iter(taken.clone()), instance.moments().chain(instance.accumulators()));
        let handle = OptimizerHandle(Arc::new(instance));
        self.optimizers.insert(name.to_owned(), handle.0.clone());
        Ok(handle)
    }

    /// The optimizer of this name.
    pub fn optimizer(&self, name: &str) -> Result<OptimizerHandle> {
        let unknown = || Error::unknown("optimizer", name, self.optimizers.keys()).at("optimizer");
        self.optimizers.get(name).and_then(handle).ok_or_else(unknown)
    }

    /// The optimizers, each with its name.
    pub(crate) fn optimizers(&self) -> impl Iterator<Item = (&str, OptimizerHandle)> {
        self.optimizers.iter().filter_map(|(name, stored)| Some((name.as_str(), handle(stored)?)))
    }

    /// Takes in the current gradients. Run it `accumulation_steps` times before each step; if that is 1,
    /// it does nothing, and the step reads the gradients itself.
    pub fn optimizer_accumulate(&mut self, optimizer: &OptimizerHandle) -> Result<()> {
        optimizer.0.accumulated.store(true, Ordering::Relaxed);
        self.op("optimizer_accumulate", |graph| {
            OptimizerPass::lower(graph, &optimizer.0, OptimizerPass::accumulate)
        })
    }

    /// Updates the weights and the state. The gradient tensors are left as they were.
    pub fn optimizer_step(&mut self, optimizer: &OptimizerHandle) -> Result<()> {
        optimizer.0.stepped.store(true, Ordering::Relaxed);
        // Replicas' weights would drift apart if each rounded by its own random bits.
        self.with_context(
            |context| context.shared_rounding = true,
            |graph| {
                graph.op("optimizer_step", |graph| {
                    OptimizerPass::lower(graph, &optimizer.0, OptimizerPass::step)
                })
            },
        )
    }
}

fn handle(stored: &Arc<dyn std::any::Any + Send + Sync>) -> Option<OptimizerHandle> {
    stored.clone().downcast().ok().map(OptimizerHandle)
}
