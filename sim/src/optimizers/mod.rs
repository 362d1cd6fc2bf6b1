//! PopART's optimizers, composed of the public ops. A kind says how to update one tensor; the rest of
//! this module finds it its gradient and its state, wherever they are.

mod description;
mod factor;
mod gradient;
mod kinds;
mod location;
mod pass;
mod settings;
mod update;
mod weight;

use std::sync::Arc;

pub(crate) use description::NamePattern;
pub use description::{Group, Hyperparameter, Optimizer};
use isa::ElementType::U32;
pub(crate) use kinds::Kind;
pub(crate) use settings::{Domain, HYPERPARAMETERS};

use self::pass::Pass;
use self::settings::Settings;
use self::weight::Weight;
use crate::{Error, Graph, Mapping, Result, Tensor};

/// An optimizer that has been added to a graph.
#[derive(Clone, Debug)]
pub struct OptimizerHandle(Arc<Instance>);

#[derive(Debug)]
struct Instance {
    graph: u64,
    name: String,
    kind: Kind,
    /// The optimizer's own, then those of each set of groups that some weight is in.
    settings: Vec<Settings>,
    weights: Vec<Weight>,
    /// How many gradients a running mean has taken.
    counter: Option<Tensor>,
}

impl OptimizerHandle {
    /// The names of its state tensors. With the weights, they are all that a run needs to resume.
    pub fn state_names(&self) -> impl Iterator<Item = &str> {
        self.0.weights.iter().flat_map(Weight::all_state).chain(&self.0.counter).map(|state| &*state.name)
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
        weight::check(self, &optimizer.weights)?;
        let (settings, chosen) = optimizer.settle(self)?;
        let kind = optimizer.kind;
        let weights: Vec<Weight> = (optimizer.weights.into_iter().zip(chosen))
            .map(|(pair, group)| Weight::declare(self, name, kind, pair, &settings[group]))
            .collect::<Result<_>>()?;
        let counter = (weights.iter().any(|weight| settings[weight.group].keeps_running_mean()))
            .then(|| self.add_tensor(&format!("{name}.n"), U32, &[], Mapping::Tile(0)))
            .transpose()?;
        if settings[0].accumulates() {
            self.warn("never_accumulates", never_accumulates(name));
        }
        let handle = OptimizerHandle(Arc::new(Instance {
            graph: self.id,
            name: name.to_owned(),
            kind,
            settings,
            weights,
            counter,
        }));
        self.optimizers.insert(name.to_owned(), handle.clone());
        Ok(handle)
    }

    /// The optimizer of this name.
    pub fn optimizer(&self, name: &str) -> Result<OptimizerHandle> {
        let unknown = || Error::unknown("optimizer", name, self.optimizers.keys()).at("optimizer");
        self.optimizers.get(name).cloned().ok_or_else(unknown)
    }

    /// Takes in the current gradients. Run it `accumulation_steps` times before each step; if that is 1,
    /// it does nothing, and the step reads the gradients itself.
    pub fn optimizer_accumulate(&mut self, optimizer: &OptimizerHandle) -> Result<()> {
        let outdated = never_accumulates(&optimizer.0.name);
        self.warnings.retain(|warning| warning.message != outdated);
        self.op("optimizer_accumulate", |graph| Pass::lower(graph, &optimizer.0, Pass::accumulate))
    }

    /// Updates the weights and the state. The gradient tensors are left as they were.
    pub fn optimizer_step(&mut self, optimizer: &OptimizerHandle) -> Result<()> {
        // Replicas' weights would drift apart if each rounded by its own random bits.
        self.with_context(
            |context| context.shared_rounding = true,
            |graph| graph.op("optimizer_step", |graph| Pass::lower(graph, &optimizer.0, Pass::step)),
        )
    }
}

/// A warning that stands until the program accumulates.
fn never_accumulates(optimizer: &str) -> String {
    format!(
        "`{optimizer}` has `accumulation_steps` above 1 but no `optimizer_accumulate`, so its steps see no gradient"
    )
}
