//! `ipusim._native`, on which the Python package is built. Small structures cross as JSON, and arrays as bytes.

mod arrays;
mod job;
mod run;
mod work;

#[global_allocator]
static ALLOCATOR: ipusim::cli::Allocator = ipusim::cli::Allocator;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use ipusim::{Target, bridge};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::job::Job;
    #[pymodule_export]
    use crate::run::Run;
    use crate::work::{parse, perform};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn add_targets(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("TARGETS", Target::names())
    }

    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| ipusim::cli::execute(arguments))
    }

    #[pyfunction]
    fn read_text(py: Python, path: PathBuf) -> PyResult<String> {
        perform(py, move || bridge::read_text(&path))
    }

    #[pyfunction]
    fn read_target(py: Python, name: String) -> PyResult<String> {
        perform(py, move || Ok(Target::load(&name)?.to_json().to_string()))
    }

    #[pyfunction]
    fn read_shapes(py: Python, path: PathBuf) -> PyResult<Vec<(String, String, Vec<usize>)>> {
        let arrays = perform(py, move || bridge::read_shapes(&path))?;
        Ok(arrays.into_iter().map(|array| (array.name, array.type_name, array.shape)).collect())
    }

    #[pyfunction]
    fn write_program(py: Python, path: PathBuf, text: String, sources: Vec<PathBuf>) -> PyResult<()> {
        perform(py, move || bridge::write_file(&path, "the program", text.as_bytes(), &sources))
    }

    #[pyfunction]
    fn write_summary(py: Python, path: PathBuf, text: String, sources: Vec<PathBuf>) -> PyResult<()> {
        perform(py, move || bridge::write_file(&path, "the summary", text.as_bytes(), &sources))
    }

    #[pyfunction]
    fn write_csv(py: Python, path: PathBuf, rows: &str, sources: Vec<PathBuf>) -> PyResult<()> {
        let rows = parse(serde_json::from_str(rows))?;
        perform(py, move || bridge::write_file(&path, "the rows", &bridge::csv(rows), &sources))
    }

    #[pyfunction]
    fn write_page(py: Python, path: PathBuf, page: String, sources: Vec<PathBuf>) -> PyResult<()> {
        perform(py, move || bridge::write_file(&path, "the report", page.as_bytes(), &sources))
    }

    #[pyfunction]
    fn sweep_page(title: &str, rows: &str) -> PyResult<String> {
        Ok(bridge::sweep_page(title, &parse::<Vec<_>>(serde_json::from_str(rows))?))
    }

    #[pyfunction]
    fn sweep_columns() -> Vec<&'static str> {
        bridge::sweep_columns()
    }

    #[pyfunction]
    fn check_programs(py: Python, path: PathBuf, check: crate::run::CheckChoices) -> PyResult<String> {
        perform(py, move || crate::run::check_of(check).programs(path))
    }
}
