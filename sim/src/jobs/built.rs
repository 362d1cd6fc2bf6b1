//! A job from its graph to its results.

use std::path::Path;
use std::sync::Arc;

use backend::array::Array;
use backend::compile::out_of_memory;
use backend::error::{Error, Result};
use serde_json::Value as Json;
use traces::profile::Profile;

use super::fitting::suggest_changes;
use super::job::Job;
use super::subject::subject_of;
use super::trials::time_proposals;
use crate::file::tensors::{NewTensor, TensorFile};
use crate::graph::{Graph, ModelRecord};
use crate::lowering::RUNS;
use crate::optimizers::OPTIMIZER;
use crate::program_file::Program;
use crate::run::{OUTPUTS, Run, RunOptions, STATE};
use crate::storage::Files;

/// A job whose graph is built. What it will read and give is known, and no value has been computed.
pub(crate) struct Built {
    pub job: Job,
    pub program: Program,
    pub graph: Graph,
    /// How many of the graph's outputs are the job's own. The optimizer's state comes after those.
    own_outputs: usize,
}

pub(crate) struct Finished {
    /// Its outputs have no state that was kept.
    pub run: Run,
    pub state: Vec<(String, Array)>,
    pub job: Job,
}

impl Built {
    /// `keep_state` is for a checkpoint's job or a model that trains, whose optimizer's state is then given back too.
    pub fn new(job: &Job, keep_state: bool) -> Result<Self> {
        let program = job.program()?;
        let mut graph = program.graph()?;
        job.checkpoint().iter().for_each(|checkpoint| checkpoint.protect(&mut graph.files));
        graph.is_of_checkpoint = job.checkpoint().is_some();
        let own_outputs = graph.outputs.len();
        if keep_state && graph.model.as_ref().is_some_and(|model| !model.profile.trains) {
            return Err(Error::invalid("a model that does not train has no optimizer's state to save")
                .with_help("choose an optimizer, as with `--train adam`"));
        } else if keep_state {
            graph.optimizer(OPTIMIZER)?.state_names().try_for_each(|name| graph.output(name))?;
            graph.model.is_some().then(|| graph.output(RUNS)).transpose()?;
        }
        Ok(Self { job: job.clone(), program, graph, own_outputs })
    }

    pub fn claim_outputs(&self, files: &mut Files, path: &Path) -> Result<TensorFile> {
        self.check_values()?;
        let whole = self.job.checkpoint().map(|checkpoint| &checkpoint.tensors);
        TensorFile::claim(files, path, OUTPUTS, &self.typed(&self.graph.outputs[..self.own_outputs])?, whole)
    }

    pub fn claim_state(&self, files: &mut Files, path: &Path) -> Result<TensorFile> {
        self.check_values()?;
        TensorFile::claim(files, path, STATE, &self.typed(&self.graph.outputs[self.own_outputs..])?, None)
    }

    /// Refuses to write values that cannot be computed.
    fn check_values(&self) -> Result<()> {
        let (missing, remedy) = match (self.job.checkpoint(), self.graph.model.as_ref()) {
            (Some(checkpoint), _) if !checkpoint.has_values() => {
                (format!("`{}` has only shapes", checkpoint.tensors.origin), "give a checkpoint")
            }
            (_, Some(ModelRecord { missing: Some(missing), .. })) => {
                (missing.clone(), "give what is missing")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("{missing}, so there are no values to write"))
            .with_help(format!("{remedy}, or leave out `--output` and `--save-state`")))
    }

    fn typed<'n>(&self, names: &'n [String]) -> Result<Vec<NewTensor<'n>>> {
        names.iter().map(|name| Ok((name.as_str(), self.graph.declared(name)?.0))).collect()
    }

    /// A program that does not fit comes with the changes that would make it fit. Finding those takes
    /// long, so one that is timed as if it fitted has them only if it `is_reported`.
    pub fn run(self, options: &RunOptions, is_reported: bool) -> Result<Finished> {
        if self.own_outputs < self.graph.outputs.len() && self.graph.model.is_some() {
            self.check_values()?;
        }
        let Self { job, program, graph, own_outputs } = self;
        let options = options.clone().timing_only(options.engine.timing_only || !job.has_values());
        if options.engine.timing_only && own_outputs < graph.outputs.len() {
            return Err(Error::invalid("`keep_state` needs values, and this run only times"));
        }
        let mut run = graph.run(&options).map_err(|error| {
            let error = suggest_changes(program.place(error), &job, &graph, &options);
            match profile_with_remedy(&error) {
                Some(profile) => error.with_out_of_memory(Profile { subject: subject_of(&job), ..profile }),
                None => error,
            }
        })?;
        Arc::make_mut(&mut run.profile).subject = subject_of(&job);
        if is_reported && !run.profile.fits() {
            run.profile = oversize_with_remedy(&run.profile, &job, &graph, &options).into();
        }
        time_proposals(&mut run, &job, &program, &graph, &options);
        let state = run.outputs.split_off(own_outputs.min(run.outputs.len()));
        Ok(Finished { run, state, job })
    }
}

/// The profile of a program that does not fit, with the help that its error gives.
fn profile_with_remedy(error: &Error) -> Option<Profile> {
    let mut profile = error.out_of_memory()?.clone();
    profile.memory.remedy = error.help().unwrap_or_default().to_owned();
    Some(profile)
}

/// A run that was timed as if it fitted is told what its error would have said.
fn oversize_with_remedy(profile: &Profile, job: &Job, graph: &Graph, options: &RunOptions) -> Profile {
    let options = options.clone().allow_oversize(false);
    let error = suggest_changes(out_of_memory(profile.clone()), job, graph, &options);
    profile_with_remedy(&error).unwrap_or_else(|| profile.clone())
}

impl Finished {
    /// Writes the report of a run that did not know that it would have one.
    pub fn save_report(&self, path: &Path) -> Result<()> {
        let Self { run, job, .. } = self;
        // The job's files may be gone by now, which leaves only the usual remedy.
        let Some(Ok(graph)) = (!run.profile.fits()).then(|| job.program()?.graph()) else {
            return run.save_report(path);
        };
        run.save_report_of(&oversize_with_remedy(&run.profile, job, &graph, &RunOptions::default()), path)
    }

    /// What `--json` prints.
    pub fn summary_json(&self) -> Json {
        let mut summary = self.run.summary_json();
        if let Some(checkpoint) = self.job.checkpoint() {
            summary["checkpoint"] = checkpoint.summary();
        }
        summary
    }

    /// The outputs, with a tied weight under each of its names.
    pub fn outputs(&self) -> Vec<(&str, &Array)> {
        let ties = self.job.checkpoint().into_iter().flat_map(|checkpoint| &checkpoint.ties);
        let tied = ties.filter_map(|(alias, weight)| Some((alias.as_str(), self.run.output(weight)?)));
        self.run.outputs().chain(tied).collect()
    }

    pub fn state(&self) -> Vec<(&str, &Array)> {
        self.state.iter().map(|(name, array)| (name.as_str(), array)).collect()
    }
}
