//! A finished run, and the files that can be made from it.

use std::path::PathBuf;
use std::sync::Arc;

use ipusim::TraceOptions;
use ipusim::bridge::{Check, Finished};
use pyo3::prelude::*;

use crate::arrays::{Output, output};
use crate::work::perform;

#[pyclass(frozen, module = "ipusim._native")]
pub struct Run(Arc<Finished>);

/// The tolerance, whether gains pass, and whether to bless.
pub type CheckChoices = (String, bool, bool);

pub fn check_of((tolerance, allow_gains, bless): CheckChoices) -> Check {
    Check { tolerance, allow_gains, bless }
}

#[pymethods]
impl Run {
    fn summary(&self, py: Python) -> PyResult<String> {
        self.perform(py, |done| Ok(done.summary_json().to_string()))
    }

    fn notes(&self) -> Vec<String> {
        self.0.notes()
    }

    fn text(&self, py: Python) -> PyResult<String> {
        self.perform(py, |done| Ok(done.run().to_string()))
    }

    fn outputs<'py>(&self, py: Python<'py>) -> Vec<Output<'py>> {
        self.0.outputs().into_iter().map(|(name, array)| output(py, name, array)).collect()
    }

    fn state<'py>(&self, py: Python<'py>) -> Vec<Output<'py>> {
        self.0.state().into_iter().map(|(name, array)| output(py, name, array)).collect()
    }

    fn explain(&self, py: Python, step: String) -> PyResult<String> {
        self.perform(py, move |done| done.explain(&step))
    }

    fn check(&self, py: Python, baseline: PathBuf, check: CheckChoices) -> PyResult<String> {
        self.perform(py, move |done| done.check(&baseline, &check_of(check)))
    }

    fn save_tensors(&self, py: Python, outputs: Option<PathBuf>, state: Option<PathBuf>) -> PyResult<()> {
        self.perform(py, move |done| done.save_tensors(outputs.as_deref(), state.as_deref()))
    }

    fn save_summary(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.perform(py, move |done| done.save_summary(&path))
    }

    fn save_report(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.perform(py, move |done| done.save_report(&path))
    }

    fn save_trace(
        &self,
        py: Python,
        path: PathBuf,
        tiles: Option<Vec<u32>>,
        window: Option<(u64, u64)>,
        real_time: bool,
        label: &str,
    ) -> PyResult<Vec<String>> {
        let options = tiles
            .into_iter()
            .fold(TraceOptions::default().real_time(real_time).label(label), TraceOptions::tiles);
        let options = window.into_iter().fold(options, |options, (from, to)| options.window(from..to));
        self.perform(py, move |done| done.run().save_trace(path, &options))
    }
}

impl Run {
    pub fn new(finished: Finished) -> Self {
        Self(finished.into())
    }

    fn perform<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Finished) -> ipusim::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let finished = self.0.clone();
        perform(py, move || work(&finished))
    }
}
