//! A program or an optimizer that is ready to run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ipusim::RunOptions;
use ipusim::bridge::{self, Interrupt, JobArguments, ProgramText, Roles};
use pyo3::prelude::*;

use crate::arrays::Source;
use crate::run::Run;
use crate::work::{parse, perform, perform_until, raised};

/// Once it has been stopped, it runs no more.
#[pyclass(frozen, module = "ipusim._native")]
pub struct Job {
    job: Arc<bridge::Job>,
    interrupt: Interrupt,
}

/// The fields of `_job.Choices`.
#[derive(FromPyObject)]
struct Chosen {
    settings: String,
    inputs: Vec<(Option<String>, Source)>,
    partial_input: bool,
}

/// The fields of `_job.Options`.
#[derive(FromPyObject)]
struct Options {
    timing_only: bool,
    allow_oversize: bool,
    threads: usize,
    max_cycles: Option<u64>,
    seed: Option<u64>,
}

/// The fields of `_checkpoint.Roles`.
#[derive(FromPyObject)]
struct KnownRoles {
    frozen: Vec<String>,
    buffers: Vec<String>,
    trained: Vec<String>,
    tied: BTreeMap<String, usize>,
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn program(
        py: Python,
        name: String,
        text: String,
        folder: PathBuf,
        path: Option<PathBuf>,
        choices: Chosen,
    ) -> PyResult<Self> {
        let (source, arguments) = (ProgramText { name, text, folder, path }, choices.read()?);
        perform(py, move || bridge::Job::program(source, arguments).map(Self::new))
    }

    #[staticmethod]
    fn optimizer(
        py: Python,
        checkpoint: Source,
        roles: KnownRoles,
        gradients: Option<Source>,
        exclude: Vec<String>,
        choices: Chosen,
    ) -> PyResult<Self> {
        let (gradients, arguments) = (gradients.map(Into::into), choices.read()?);
        perform(py, move || {
            bridge::Job::optimizer(checkpoint.into(), &roles.into(), gradients, &exclude, arguments)
                .map(Self::new)
        })
    }

    fn run(&self, py: Python, options: Options, keep_state: bool) -> PyResult<Run> {
        self.perform(py, move |job| job.run(&options.into(), keep_state).map(Run::new))
    }

    fn check_sweep(&self, py: Python, keys: Vec<String>) -> PyResult<()> {
        self.perform(py, move |job| job.check_sweep(&keys.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    fn sweep_columns(&self) -> Vec<&'static str> {
        self.job.sweep_columns()
    }

    fn time_point(&self, py: Python, point: &str, options: Options) -> PyResult<String> {
        let point: Vec<_> = parse(serde_json::from_str(point))?;
        self.perform(py, move |job| {
            Ok(serde_json::Value::from(job.time_point(&point, &options.into())).to_string())
        })
    }

    fn measure(&self, py: Python, settings: &str) -> PyResult<String> {
        let settings = parse(serde_json::from_str(settings))?;
        self.perform(py, move |job| Ok(job.measure(&settings)?.to_string()))
    }

    /// It stays on the caller's thread, where `measure` can hear Ctrl-C.
    fn tune(&self, py: Python, goal: &str, measure: Py<PyAny>) -> PyResult<String> {
        let (goal, mut failure) = (parse(serde_json::from_str(goal))?, None);
        let measure_all = |wave: Vec<bridge::Settings>| {
            let wave = Vec::from_iter(wave.iter().map(|settings| serde_json::json!(settings).to_string()));
            let results: Option<Vec<String>> = Python::attach(|py| measure.call1(py, (wave,))?.extract(py))
                .map_err(|error: PyErr| failure = Some(error))
                .ok()?;
            Some(results?.iter().map(|result| serde_json::from_str(result).unwrap_or_default()).collect())
        };
        let found = py.detach(|| self.job.tune(goal, measure_all));
        failure.map_or_else(|| Ok(found.map_err(raised)?.to_string()), Err)
    }

    fn stop(&self) {
        self.interrupt.raise();
    }
}

impl Job {
    fn new(job: bridge::Job) -> Self {
        Self { job: job.into(), interrupt: Interrupt::default() }
    }

    fn perform<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&bridge::Job) -> ipusim::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let job = self.job.clone();
        perform_until(py, &self.interrupt, move || work(&job))
    }
}

impl Chosen {
    fn read(self) -> PyResult<JobArguments> {
        Ok(JobArguments {
            settings: parse(serde_json::from_str(&self.settings))?,
            inputs: self.inputs.into_iter().map(|(tensor, source)| (tensor, source.into())).collect(),
            partial_input: self.partial_input,
        })
    }
}

impl From<Options> for RunOptions {
    fn from(Options { timing_only, allow_oversize, threads, max_cycles, seed }: Options) -> Self {
        let options = Self::default().timing_only(timing_only).allow_oversize(allow_oversize);
        let options = seed.into_iter().fold(options.threads(threads), Self::seed);
        max_cycles.into_iter().fold(options, Self::max_cycles)
    }
}

impl From<KnownRoles> for Roles {
    fn from(KnownRoles { frozen, buffers, trained, tied }: KnownRoles) -> Self {
        let [frozen, buffers, trained] = [frozen, buffers, trained].map(FromIterator::from_iter);
        Self { frozen, buffers, trained, tied }
    }
}
