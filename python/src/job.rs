//! A program or an optimizer that is ready to run.

use std::path::PathBuf;
use std::sync::Arc;

use ipusim::RunOptions;
use ipusim::bridge::{self, Choices, Interrupt};
use pyo3::prelude::*;

use crate::arrays::Source;
use crate::run::Run;
use crate::work::{parse, perform, perform_until};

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
    seed: u64,
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn program(py: Python, name: String, text: String, folder: PathBuf, choices: Chosen) -> PyResult<Self> {
        let choices = choices.read()?;
        perform(py, move || bridge::Job::program(&name, text, &folder, choices).map(Self::new))
    }

    #[staticmethod]
    fn optimizer(
        py: Python,
        checkpoint: Source,
        gradients: Option<Source>,
        exclude: Vec<String>,
        choices: Chosen,
    ) -> PyResult<Self> {
        let (gradients, choices) = (gradients.map(Into::into), choices.read()?);
        perform(py, move || {
            bridge::Job::optimizer(checkpoint.into(), gradients, &exclude, choices).map(Self::new)
        })
    }

    fn notes(&self) -> Vec<String> {
        self.job.notes().to_vec()
    }

    fn run(&self, py: Python, options: Options, keep_state: bool) -> PyResult<Run> {
        self.perform(py, move |job| job.run(options.into(), keep_state).map(Run::new))
    }

    fn check_sweep(&self, py: Python, keys: Vec<String>) -> PyResult<()> {
        self.perform(py, move |job| job.check_sweep(&keys.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    fn time_point(&self, py: Python, point: &str, options: Options) -> PyResult<String> {
        let point: Vec<_> = parse(serde_json::from_str(point))?;
        self.perform(py, move |job| {
            Ok(serde_json::Value::from(job.time_point(&point, &options.into())).to_string())
        })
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
    fn read(self) -> PyResult<Choices> {
        Ok(Choices {
            settings: parse(serde_json::from_str(&self.settings))?,
            inputs: self.inputs.into_iter().map(|(tensor, source)| (tensor, source.into())).collect(),
            partial_input: self.partial_input,
        })
    }
}

impl From<Options> for RunOptions {
    fn from(Options { timing_only, allow_oversize, threads, max_cycles, seed }: Options) -> Self {
        let options = Self::default().timing_only(timing_only).allow_oversize(allow_oversize);
        max_cycles.into_iter().fold(options.threads(threads).seed(seed), Self::max_cycles)
    }
}
