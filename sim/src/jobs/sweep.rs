//! One point of a sweep, as a row.

use backend::error::Result;
use serde_json::{Value, json};
use traces::profile::Phase;

use super::job::Job;
use crate::run::RunOptions;

/// The columns after the varied keys.
pub(crate) fn columns() -> impl Iterator<Item = &'static str> {
    let figures = ["total_cycles", "seconds", "max_tile_bytes", "status", "message"];
    figures.into_iter().chain(Phase::ALL.map(Phase::name))
}

/// Times a point on one thread, and gives a cell for each column. A failure leaves `null` for what is unknown.
pub(crate) fn time_point(job: Result<Job>, options: &RunOptions) -> Vec<Value> {
    let options = options.clone().timing_only(true).threads(1);
    let (figures, phases) = match job.and_then(|job| job.program()?.run(&options)) {
        Ok(run) => {
            let (profile, timing) = (&run.profile, &run.timing);
            let seconds = timing.total as f64 / profile.chip.clock_hz as f64;
            let message = if profile.fits() { "" } else { "does not fit; timed as if it did" };
            (
                [
                    json!(timing.total),
                    json!(seconds),
                    json!(run.max_tile_bytes()),
                    json!("ok"),
                    json!(message),
                ],
                Phase::ALL.map(|phase| json!(timing.phases[phase])),
            )
        }
        Err(error) => {
            let bytes = error.out_of_memory().map(|profile| profile.memory.max_tile_bytes());
            (
                [Value::Null, Value::Null, json!(bytes), json!(error.kind().name()), json!(error.one_line())],
                Phase::ALL.map(|_| Value::Null),
            )
        }
    };
    figures.into_iter().chain(phases).collect()
}
