//! Optimizer steps over a model's weights, as a generated program.

mod model;
mod recipe;

pub(crate) use self::model::Model;
use self::recipe::OPTIMIZER;
pub(crate) use self::recipe::Recipe;
use super::{Change, misfit};
use crate::file::program::Inputs;
use crate::{Array, Error, ErrorKind, Program, Result, Run};

pub(crate) struct OptimizerJob {
    pub model: Model,
    pub recipe: Recipe,
    /// Laid over the model's own values, such as the state to resume from.
    pub inputs: Inputs,
    /// It must be if the model has only shapes.
    pub timing_only: bool,
}

impl OptimizerJob {
    /// The program, whose outputs are the new weights.
    pub fn program_with(&self, change: &Change) -> Result<Program> {
        let mut recipe = self.recipe.clone();
        change.iter().try_for_each(|(key, value)| recipe.set(key, value.clone()))?;
        self.program_of(&recipe)
    }

    pub fn program_of(&self, recipe: &Recipe) -> Result<Program> {
        self.load(&recipe.json(&self.model)?)
    }

    /// The program with the state among its outputs, from where [`take_state`](Self::take_state) takes it.
    pub fn program_keeping_state(&self) -> Result<Program> {
        let mut json = self.recipe.json(&self.model)?;
        let optimizer = self.load(&json)?.graph()?.optimizer(OPTIMIZER)?;
        json["outputs"] = self.model.names().chain(optimizer.state_names()).collect();
        self.load(&json)
    }

    pub fn take_state(&self, run: &mut Run) -> Vec<(String, Array)> {
        run.outputs.split_off(self.model.weights.len().min(run.outputs.len()))
    }

    /// The program as a file.
    pub fn text(&self) -> Result<String> {
        Ok(recipe::text(&self.recipe.json(&self.model)?))
    }

    /// Finds what would fail at every point of a sweep over these keys.
    pub fn check_sweep(&self, keys: &[&str]) -> Result<()> {
        keys.iter().copied().try_for_each(Recipe::check_key)?;
        if keys.contains(&"kind") { Ok(()) } else { self.recipe.kind().map(drop) }
    }

    /// Adds to a misfit the changes that mend it, or why none can.
    pub fn advise(&self, error: Error) -> Error {
        match self.recipe.hopeless(&self.model) {
            Some(reason) if error.kind() == ErrorKind::DoesNotFit => error.with_help(reason),
            _ => misfit::with_suggestions(error, &self.recipe.economies(&self.model), |change| {
                self.program_with(change)
            }),
        }
    }

    fn load(&self, json: &serde_json::Value) -> Result<Program> {
        let mut program = Program::from_json(json)?;
        if !self.timing_only {
            program.add_inputs(&self.model.values());
        }
        program.add_inputs(&self.inputs);
        Ok(program)
    }
}
