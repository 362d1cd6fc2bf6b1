//! A search for a model's best set-up, whose set-ups Python has timed wherever it likes.

use backend::error::Result;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::job::{Job, with_settings};
use crate::jobs::tune::{Goal, measure, tune};
use crate::jobs::{self, KeyValue};
use crate::syntax::Value;

/// What is laid over the job to run one set-up.
pub type Settings = Vec<(String, Json)>;

/// The arguments of `ipusim.tune` that a run does not have.
#[derive(Deserialize)]
pub struct TuneArguments {
    ipus: Option<u64>,
    global_batch: Option<u64>,
    max_latency: Option<f64>,
    vary: IndexMap<String, Vec<Json>>,
}

impl Job {
    /// What [`Self::tune`] needs to know of one set-up.
    pub fn measure(&self, settings: &Settings) -> Result<Json> {
        let job = match self.without_values.get() {
            Some(job) => job,
            None => self.job.without_values().map(|job| self.without_values.get_or_init(|| job))?,
        };
        Ok(json!(measure(&with_settings(job.clone(), settings)?, &[])?))
    }

    /// Gives the answer, its text and its plots. `measure_all` gives [`Self::measure`] of each set-up, or `None` to
    /// stop. What it leaves `null` is measured here, which gives the figures that a worker lost, or the real error.
    pub fn tune(
        &self,
        arguments: TuneArguments,
        mut measure_all: impl FnMut(Vec<Settings>) -> Option<Vec<Json>>,
    ) -> Result<Json> {
        let TuneArguments { ipus, global_batch, max_latency, vary } = arguments;
        let mut goal = Goal { ipus, global_batch, max_latency_seconds: max_latency, ..Goal::default() };
        for (key, values) in vary {
            let values = values.iter().map(|value| Value::of_setting(&key, value)).collect::<Result<_>>()?;
            goal.vary.insert(key, values);
        }
        let as_json = |settings: &Vec<KeyValue>| {
            Vec::from_iter(settings.iter().map(|(key, value)| (key.clone(), value.to_json())))
        };
        let tuned = tune(&self.job, &goal, &mut |job: &jobs::Job, wave: &[Vec<KeyValue>]| {
            let results = measure_all(wave.iter().map(as_json).collect())?.into_iter().zip(wave);
            let read = |(result, settings): (Json, &Vec<KeyValue>)| {
                serde_json::from_value(result).or_else(|_| measure(job, settings))
            };
            Some(results.map(read).collect())
        })?;
        Ok(json!({"answer": tuned, "text": tuned.to_string(), "page": tuned.plots("tune").page()}))
    }
}
