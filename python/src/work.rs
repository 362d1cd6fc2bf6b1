//! Runs the simulator without the GIL, stops it at Ctrl-C, and turns its errors into exceptions.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ipusim::bridge::{self, Interrupt};
use pyo3::exceptions::PyInterruptedError;
use pyo3::prelude::*;
use serde_json::json;

const POLL: Duration = Duration::from_millis(25);

/// How long stopped work has to tidy up before it is left to do so by itself.
const GRACE: Duration = Duration::from_secs(1);

pub fn perform<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> ipusim::Result<T> + Send + 'static,
) -> PyResult<T> {
    perform_until(py, &Interrupt::default(), work)
}

/// Python's signal handlers run only when its thread asks, so the work gets a thread of its own.
pub fn perform_until<T: Send + 'static>(
    py: Python,
    interrupt: &Interrupt,
    work: impl FnOnce() -> ipusim::Result<T> + Send + 'static,
) -> PyResult<T> {
    let ((sender, outcome), guard) = (mpsc::channel(), interrupt.clone());
    let worker = bridge::deep_stack_thread().spawn(move || drop(sender.send(guard.guard(work))))?;
    let outcome = py.detach(move || {
        loop {
            match outcome.recv_timeout(POLL) {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => return Err(PyInterruptedError::new_err("the simulation was stopped")),
                Err(RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(worker.join().expect_err("only a panic sends nothing"))
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(Err(signal)) = Python::try_attach(|py| py.check_signals()) {
                interrupt.raise();
                drop(outcome.recv_timeout(GRACE));
                return Err(signal);
            }
        }
    })?;
    outcome.map_err(raised)
}

pub fn raised(error: ipusim::Error) -> PyErr {
    exception(&bridge::describe(&error))
}

/// JSON from the Python half can still hold what JSON in Rust cannot, such as a number of 400 digits.
pub fn parse<T>(parsed: serde_json::Result<T>) -> PyResult<T> {
    parsed.map_err(|cause| {
        let message = format!("cannot use this value: {cause}");
        exception(&json!({"error": {"kind": "invalid", "message": message}, "text": message}))
    })
}

fn exception(description: &serde_json::Value) -> PyErr {
    Python::attach(|py| {
        let errors = py.import("ipusim._errors");
        let built = errors.and_then(|errors| errors.call_method1("from_json", (description.to_string(),)));
        built.map_or_else(|failure| failure, PyErr::from_value)
    })
}
