//! The points of a sweep, as rows.

use backend::error::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};
use traces::plots::{Plots, Point};
use traces::profile::Phase;
use traces::summary::ModelSummary;

use super::job::Job;
use crate::run::RunOptions;

/// The varied keys and then the [`columns`], each with its cell.
pub type Row = IndexMap<String, Value>;

/// The columns after the varied keys. A model has three more than a program.
pub(crate) fn columns(is_model: bool) -> impl Iterator<Item = &'static str> {
    let figures = ["total_cycles", "seconds", "max_tile_bytes", "status", "message"];
    let rates = is_model.then_some(["samples_per_second", "latency_seconds", "peak_share"]);
    figures.into_iter().chain(Phase::ALL.map(Phase::name)).chain(rates.into_iter().flatten())
}

/// Times a point on one thread, and gives a cell for each column. A failure leaves `null` for what is unknown.
pub(crate) fn time_point(job: Result<Job>, is_model: bool, options: &RunOptions) -> Vec<Value> {
    let options = options.clone().timing_only(true).threads(1);
    let mut cells = match job.and_then(|job| job.program()?.run(&options)) {
        Ok(run) => {
            let (profile, timing) = (&run.profile, &run.timing);
            let seconds = timing.total as f64 / profile.chip.clock_hz as f64;
            let message = if profile.fits() { "" } else { "does not fit; timed as if it did" };
            let mut cells = vec![
                json!(timing.total),
                json!(seconds),
                json!(run.max_tile_bytes()),
                json!("ok"),
                json!(message),
            ];
            cells.extend(Phase::ALL.map(|phase| json!(timing.phases[phase])));
            if let Some(ModelSummary { samples_per_second, latency_seconds, peak_share, .. }) =
                profile.model.as_ref().and_then(|_| run.summary().model)
            {
                cells.extend([samples_per_second, latency_seconds, peak_share].map(Value::from));
            }
            cells
        }
        Err(error) => {
            let bytes = error.out_of_memory().map(|profile| profile.memory.max_tile_bytes());
            vec![Value::Null, Value::Null, json!(bytes), json!(error.kind().name()), json!(error.one_line())]
        }
    };
    cells.resize(columns(is_model).count(), Value::Null);
    cells
}

pub(crate) fn plots(title: &str, rows: &[Row]) -> Plots {
    let names = rows.first().into_iter().flat_map(Row::keys);
    let keys = Vec::from_iter(names.take_while(|&name| name != "total_cycles").cloned());
    let point = |row: &Row| {
        let cell = |name: &str| row.get(name).unwrap_or(&Value::Null);
        let text = |name: &str| cell(name).as_str().map_or_else(|| cell(name).to_string(), str::to_owned);
        Point {
            values: keys.iter().map(|key| text(key)).collect(),
            seconds: cell("seconds").as_f64(),
            samples_per_second: cell("samples_per_second").as_f64(),
            max_tile_bytes: cell("max_tile_bytes").as_u64(),
            fits: cell("status") == "ok" && cell("message") == "",
            remark: text("message"),
        }
    };
    Plots { title: title.to_owned(), points: rows.iter().map(point).collect(), keys }
}
