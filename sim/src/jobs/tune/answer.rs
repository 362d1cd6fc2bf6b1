//! What a search found, as JSON and for the terminal.

use std::fmt;

use backend::error::Result;
use indexmap::IndexMap;
use serde::Serialize;
use traces::plots::{self, Plots};
use traces::summary::rate;
use traces::text::{counted, duration, printable, share, shell_words, table};

use super::measure::Measured;
use super::space::{Goal, Point, Space};
use crate::jobs::job::Job;
use crate::jobs::settings::arguments;

#[derive(Debug, Serialize)]
pub(crate) struct Tuned {
    /// `None` only if the search was stopped before it found one.
    best: Option<Candidate>,
    /// Every set-up that was timed. Those that meet the goal come first, and the fastest first among them.
    candidates: Vec<Candidate>,
    /// How many were compiled, with the probes.
    tried: usize,
    /// False if it was stopped.
    complete: bool,
    notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Candidate {
    /// All that `ipusim model FILE` needs to run it.
    flags: Vec<String>,
    /// What the search chose, under the keys of `--set`.
    settings: IndexMap<String, serde_json::Value>,
    samples_per_second: f64,
    latency_seconds: f64,
    max_tile_bytes: u64,
    limit_bytes: u64,
    fits: bool,
    /// Whether it also keeps to any bound on the latency.
    meets_goal: bool,
}

impl Tuned {
    pub(super) fn new(
        job: &Job,
        goal: &Goal,
        space: &Space,
        tried: &[(Point, Measured)],
        timed: usize,
        complete: bool,
    ) -> Result<Self> {
        let program = job.program()?;
        let (given, lists) = (program.model_settings()?, program.model_list_flags()?);
        let candidate = |(point, measured): &(Point, Measured)| {
            let own = space.settings(point);
            let all = Vec::from_iter(IndexMap::<_, _>::from_iter(given.iter().chain(&own).cloned()));
            Candidate {
                flags: [arguments(&all), lists.clone(), measured.stage_flags.clone()].concat(),
                settings: own.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
                samples_per_second: measured.rate(),
                latency_seconds: measured.latency_seconds,
                max_tile_bytes: measured.max_tile_bytes,
                limit_bytes: measured.limit_bytes,
                fits: measured.fits(),
                meets_goal: goal.is_met_by(measured),
            }
        };
        let mut candidates = Vec::from_iter(tried.iter().map(candidate));
        candidates.sort_by(|a, b| {
            b.meets_goal.cmp(&a.meets_goal).then(b.samples_per_second.total_cmp(&a.samples_per_second))
        });
        let changes_maths = space.batch_key.is_some()
            && space.batches.len() > 1
            && tried.iter().any(|(_, measured)| measured.mixes_samples);
        let notes = [
            (
                changes_maths,
                "the batch size changes the maths, since each batch norm takes its statistics over one micro-batch",
            ),
            (!complete, "the search was stopped, so these are the best so far"),
        ];
        let notes = notes.into_iter().filter(|note| note.0).map(|note| note.1.to_owned()).collect();
        let best = candidates.first().filter(|candidate| candidate.meets_goal).cloned();
        Ok(Self { best, candidates, tried: timed, complete, notes })
    }

    /// The keys are those on which the candidates differ.
    pub fn plots(&self, title: &str) -> Plots {
        let values = |key: &String| {
            let text = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), str::to_owned);
            let of = |candidate: &Candidate| candidate.settings.get(key).map_or("false".to_owned(), text);
            Vec::from_iter(self.candidates.iter().map(of))
        };
        let keys = self.candidates.iter().flat_map(|candidate| candidate.settings.keys());
        let mut varied = IndexMap::<_, _>::from_iter(keys.map(|key| (key.clone(), values(key))));
        varied.retain(|_, values| values.iter().any(|value| *value != values[0]));
        let point = |(place, candidate): (usize, &Candidate)| plots::Point {
            values: varied.values().map(|values| values[place].clone()).collect(),
            seconds: None,
            samples_per_second: Some(candidate.samples_per_second),
            max_tile_bytes: Some(candidate.max_tile_bytes),
            fits: candidate.meets_goal,
            remark: match (candidate.fits, candidate.meets_goal) {
                (false, _) => "does not fit; timed as if it did".to_owned(),
                (true, false) => format!("too slow: a latency of {}", duration(candidate.latency_seconds)),
                (true, true) => format!("a latency of {}", duration(candidate.latency_seconds)),
            },
        };
        let points = self.candidates.iter().enumerate().map(point).collect();
        Plots { title: title.to_owned(), keys: varied.into_keys().collect(), points }
    }
}

impl fmt::Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        let shown = Vec::from_iter(
            self.candidates.iter().filter(|candidate| candidate.meets_goal).take(SHOWN).zip(1..),
        );
        writeln!(f, "Timed {}.", counted(self.tried as u64, "set-up"))?;
        if !shown.is_empty() {
            let mut rows = vec![["", "samples a second", "latency", "fullest tile"].map(String::from)];
            rows.extend(shown.iter().map(|(candidate, rank)| {
                let memory = share(candidate.max_tile_bytes, candidate.limit_bytes);
                [
                    format!("{rank}."),
                    rate(candidate.samples_per_second),
                    duration(candidate.latency_seconds),
                    memory,
                ]
            }));
            writeln!(f, "\n{}\nTheir flags, for `ipusim model FILE`:", table(&rows, 1))?;
        }
        shown.iter().try_for_each(|(candidate, rank)| {
            writeln!(f, "  {rank}. {}", printable(&shell_words(&candidate.flags)))
        })?;
        self.notes.iter().try_for_each(|note| writeln!(f, "\nNote: {note}."))
    }
}
