//! What is to be simulated, with the choices that are laid over it.

use std::sync::Arc;

use backend::cache::Cache;
use backend::error::Result;

use super::optimizer::{self, Checkpoint};
use super::settings::number;
use crate::graph::ModelRecord;
use crate::program_file::{Choices, Inputs, Program, is_optimizer_file};
use crate::storage::Files;
use crate::syntax::Value;
use crate::target::Target;

/// Every job becomes a program, and its settings are that program's.
#[derive(Clone)]
pub(crate) struct Job {
    subject: Subject,
    choices: Choices,
    /// Clones share it, so the points of a sweep do too.
    cache: Cache,
    /// What was taken from its files, and what was left.
    pub notes: Vec<String>,
}

#[derive(Clone)]
enum Subject {
    Program(Program),
    /// Optimizer steps over these weights.
    Checkpoint(Arc<Checkpoint>),
}

impl Job {
    pub fn of_program(program: Program, inputs: Inputs) -> Self {
        let choices = Choices { inputs, ..Choices::default() };
        Self { subject: Subject::Program(program), choices, cache: Cache::default(), notes: Vec::new() }
    }

    pub fn of_checkpoint(checkpoint: Checkpoint, inputs: &Inputs) -> Self {
        let mut notes = checkpoint.notes();
        let choices = Choices { inputs: checkpoint.inputs(inputs, &mut notes), ..Choices::default() };
        Self { subject: Subject::Checkpoint(checkpoint.into()), choices, cache: Cache::default(), notes }
    }

    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        if let Subject::Checkpoint(checkpoint) = &self.subject { Some(checkpoint) } else { None }
    }

    /// The program as it was given, if the job is not a checkpoint's.
    pub(super) fn given_program(&self) -> Option<&Program> {
        if let Subject::Program(program) = &self.subject { Some(program) } else { None }
    }

    pub(super) fn choices(&self) -> &Choices {
        &self.choices
    }

    /// False for a checkpoint that has only shapes.
    pub fn has_values(&self) -> bool {
        self.checkpoint().is_none_or(Checkpoint::has_values)
    }

    pub fn set_target(&mut self, target: Target) {
        self.choices.target = Some(target);
    }

    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        self.choices.settings.push((self.program_key(key)?, value));
        Ok(())
    }

    /// What a key is set to, if it has been.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.choices.get(&self.program_key(key).ok()?)
    }

    /// A copy with these settings made.
    pub fn with(&self, change: &[(impl AsRef<str>, Value)]) -> Result<Self> {
        let mut job = self.clone();
        change.iter().try_for_each(|(key, value)| job.set(key.as_ref(), value.clone()))?;
        Ok(job)
    }

    /// A model's job without its inputs, whose values change no cycle, but with the dimensions that they fixed.
    pub fn timed_as(&self, model: &ModelRecord) -> Result<Self> {
        let job =
            Self { choices: Choices { inputs: Inputs::default(), ..self.choices.clone() }, ..self.clone() };
        job.with(&Vec::from_iter(
            model.dimensions.iter().map(|(name, &extent)| number(&format!("dim.{name}"), extent as u64)),
        ))
    }

    /// The same for a search, in which the inputs leave the batch open.
    pub fn without_values(&self) -> Result<Self> {
        let has_inputs = !self.choices.inputs.is_empty();
        let Some(mut model) =
            has_inputs.then(|| self.program()?.graph()).transpose()?.and_then(|graph| graph.model)
        else {
            return Ok(self.clone());
        };
        model.dimensions.shift_remove(&model.batch_dim);
        self.timed_as(&model)
    }

    pub fn is_model(&self) -> bool {
        matches!(&self.subject, Subject::Program(program) if program.is_model())
    }

    /// Finds what would fail at every point of a sweep over these keys.
    pub fn check_sweep(&self, keys: &[&str]) -> Result<()> {
        keys.iter().try_for_each(|key| self.program_key(key).map(drop))?;
        if !keys.iter().any(|key| key.ends_with("kind") || *key == "model.train") {
            self.check_hyperparameters(keys)?;
        }
        match self.subject {
            Subject::Checkpoint(_) if !keys.contains(&"kind") => {
                optimizer::chosen_kind(&self.choices).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Once no other kind will be chosen, refuses the keys that only an optimizer file could have had, if
    /// there is none. It checks those that are set, and these.
    pub fn check_hyperparameters(&self, keys: &[&str]) -> Result<()> {
        let mut keys = self.choices.settings.iter().map(|(key, _)| key.as_str()).chain(keys.iter().copied());
        match &self.subject {
            Subject::Program(program) => {
                let program = program.clone().with_choices(&self.choices);
                keys.try_for_each(|key| program.check_key(key))
            }
            Subject::Checkpoint(_) => {
                let is_file =
                    self.choices.get("kind").is_some_and(|kind| kind.text().is_ok_and(is_optimizer_file));
                keys.try_for_each(|key| optimizer::program_key(key, is_file).map(drop))
            }
        }
    }

    /// Records the files that it reads. Only its graph knows them all, so `builds` is for one job of many like it.
    pub fn record(&self, files: &mut Files, builds: bool) {
        self.checkpoint().iter().for_each(|checkpoint| checkpoint.protect(files));
        let Ok(program) = self.program() else { return };
        program.record(files);
        if builds && let Ok(graph) = program.graph() {
            files.protect_all(&graph.files);
        }
    }

    pub fn program(&self) -> Result<Program> {
        self.check_hyperparameters(&[])?;
        let mut program = match &self.subject {
            Subject::Program(program) => program.clone().with_choices(&self.choices),
            Subject::Checkpoint(checkpoint) => optimizer::program(checkpoint, &self.choices)?,
        };
        program.set_cache(&self.cache);
        Ok(program)
    }

    /// The key under which the program knows a setting. An unknown one is an error, unless a kind that is
    /// chosen later could have it.
    fn program_key(&self, key: &str) -> Result<String> {
        match &self.subject {
            Subject::Program(program) if program.could_be_a_files_key(key) => Ok(key.to_owned()),
            Subject::Program(program) => program.check_key(key).map(|()| key.to_owned()),
            Subject::Checkpoint(_) => optimizer::program_key(key, true),
        }
    }
}
