//! The set-ups that a search may choose from.

use backend::error::{Error, Result};
use indexmap::IndexMap;

use crate::jobs::job::Job;
use crate::jobs::settings::{KeyValue, number, word};
use crate::syntax::Value;

/// Without a global batch, enough that filling a pipeline hardly counts.
const USUAL_MICRO_BATCHES: u64 = 128;
const LARGEST_BATCH: u64 = 1 << 16;

/// What a search is asked for, beyond the job's own settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Goal {
    /// The whole machine's. Without it, one IPU for each replica and each stage that the job has.
    pub ipus: Option<u64>,
    pub global_batch: Option<u64>,
    pub max_latency_seconds: Option<f64>,
    /// Keys of `--set`, each with its own candidates.
    pub vary: IndexMap<String, Vec<Value>>,
}

/// One set-up.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Point {
    /// Those of one replica.
    pub ipus: u64,
    pub replicas: u64,
    pub batch: u64,
    pub micro_batches: u64,
    pub choices: Choices,
}

/// The rest of a set-up, which any machine and any batch can have.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Choices {
    pub recomputes: bool,
    pub available_memory: f64,
    pub io: String,
    pub state_location: String,
    pub merges_updates: bool,
    /// The varied keys of which the search knows nothing.
    pub others: Vec<KeyValue>,
}

pub(super) struct Space<'s> {
    goal: &'s Goal,
    pub trains: bool,
    /// The key of the batch, if the model has one that can change.
    pub batch_key: Option<String>,
    /// In rising order.
    pub batches: Vec<u64>,
    /// The IPUs of a replica, each with how many replicas.
    pub machines: Vec<(u64, u64)>,
    micro_batches: Option<Vec<u64>>,
    /// Those that need the most memory come first.
    pub choices: Vec<Choices>,
}

impl<'s> Space<'s> {
    pub fn new(job: &Job, goal: &'s Goal) -> Result<Self> {
        let (program, mut known) = (job.program()?, Vec::new());
        let given: IndexMap<String, Value> = program.model_settings()?.into_iter().collect();
        // A key that is given stays fixed.
        let mut candidates = |key: &str| {
            known.push(key.to_owned());
            goal.vary.get(key).cloned().or_else(|| given.get(key).map(|value| vec![value.clone()]))
        };
        let kind = given.get("model.train").map(Value::text).transpose()?;
        let trains = kind.is_some() || goal.vary.contains_key("model.train");
        if trains && goal.global_batch.is_none() {
            return Err(Error::invalid("tuning a model's training needs `--global-batch`")
                .with_help("give the samples of one step, as in `--global-batch 256`"));
        }

        let batch_dim = given.get("model.batch_dim").map_or(Ok("batch"), Value::text)?;
        let batch_key = program.has_dimension(batch_dim)?.then(|| format!("dim.{batch_dim}"));
        let mut batches = batch_key
            .as_deref()
            .and_then(&mut candidates)
            .map(counts)
            .transpose()?
            .unwrap_or_else(|| usual_batches(goal));
        batches.sort_unstable();
        batches.dedup();
        let own_ipus = candidates("model.ipus")
            .map(counts)
            .transpose()?
            .or(program.ipus_of_stages()?.map(|ipus| vec![ipus]));
        let machines = machines(goal.ipus, own_ipus, candidates("replicas").map(counts).transpose()?)?;
        let micro_batches = candidates("model.micro_batches").map(counts).transpose()?;

        let is_sgd = kind.is_some_and(|kind| kind.starts_with("sgd"));
        let has_state = trains && kind != Some("sgd0");
        let locations =
            if has_state { &["sram", "sharded", "remote", "remote_sharded"][..] } else { &["sram"] };
        let flags = |is_varied: bool| [false, true][..=usize::from(is_varied)].to_vec();
        let text = |value: &Value| value.text().map(str::to_owned);
        let recomputes = read(candidates("model.recompute"), Value::truth, flags(trains))?;
        let mut memories = read(candidates("model.available_memory"), Value::number, vec![0.6, 0.3, 0.15])?;
        memories.sort_by(|a, b| b.total_cmp(a));
        let ios = read(candidates("model.io"), text, vec!["blocking".to_owned(), "overlapped".to_owned()])?;
        let locations = read(
            candidates("opt.state_location"),
            text,
            locations.iter().map(|&name| name.to_owned()).collect(),
        )?;
        let merges = read(candidates("opt.merge_updates"), Value::truth, flags(is_sgd))?;

        let (io, state_location) = (String::new(), String::new());
        let mut choices = vec![Choices {
            recomputes: false,
            available_memory: 0.0,
            io,
            state_location,
            merges_updates: false,
            others: Vec::new(),
        }];
        for (key, values) in goal.vary.iter().filter(|(key, _)| !known.contains(key)) {
            choices = each(&choices, values, |choice, value| choice.others.push((key.clone(), value)));
        }
        choices = each(&choices, &recomputes, |choice, value| choice.recomputes = value);
        choices = each(&choices, &memories, |choice, value| choice.available_memory = value);
        choices = each(&choices, &ios, |choice, value| choice.io = value);
        choices = each(&choices, &locations, |choice, value| choice.state_location = value);
        choices = each(&choices, &merges, |choice, value| choice.merges_updates = value);
        Ok(Self { goal, trains, batch_key, batches, machines, micro_batches, choices })
    }

    /// The set-ups with this batch, on this machine.
    pub fn points(&self, batch: u64, (ipus, replicas): (u64, u64)) -> impl Iterator<Item = Point> {
        let counts = match (self.goal.global_batch, self.micro_batches.clone()) {
            (None, given) => given.unwrap_or_else(|| vec![USUAL_MICRO_BATCHES]),
            (Some(samples), given) => {
                let count =
                    Some(samples / (batch * replicas)).filter(|count| count * batch * replicas == samples);
                Vec::from_iter(count.filter(|count| given.is_none_or(|given| given.contains(count))))
            }
        };
        // On one replica, sharded state is the same as whole state.
        let is_repeat = move |choices: &Choices| {
            let whole = if choices.is_remote() { "remote" } else { "sram" };
            replicas == 1
                && choices.is_sharded()
                && self.choices.iter().any(|other| other.state_location == whole)
        };
        counts.into_iter().flat_map(move |micro_batches| {
            let distinct = self.choices.iter().filter(move |choices| !is_repeat(choices));
            distinct.map(move |choices| Point {
                ipus,
                replicas,
                batch,
                micro_batches,
                choices: choices.clone(),
            })
        })
    }

    /// I/O tiles and merged updates only take memory. Of the choices without them, the last saves the most.
    pub fn is_frugal(&self, choices: &Choices) -> bool {
        (&choices.io, choices.merges_updates) == (&self.choices[0].io, self.choices[0].merges_updates)
    }

    /// What is laid over the job to run a set-up.
    pub fn settings(&self, point: &Point) -> Vec<KeyValue> {
        let Choices { recomputes, available_memory, io, state_location, merges_updates, others } =
            point.choices.clone();
        let mut settings = Vec::from_iter(self.batch_key.iter().map(|key| number(key, point.batch)));
        settings.extend([
            number("model.micro_batches", point.micro_batches),
            number("model.ipus", point.ipus),
            number("replicas", point.replicas),
            word("model.io", &io),
            ("model.available_memory".to_owned(), Value::Float(available_memory)),
        ]);
        if self.trains {
            settings.push(("model.recompute".to_owned(), Value::Bool(recomputes)));
            settings.push(word("opt.state_location", &state_location));
            settings.extend(merges_updates.then(|| ("opt.merge_updates".to_owned(), Value::Bool(true))));
        }
        settings.into_iter().chain(others).collect()
    }
}

impl Choices {
    pub fn is_remote(&self) -> bool {
        self.state_location.starts_with("remote")
    }

    pub fn is_sharded(&self) -> bool {
        self.state_location.ends_with("sharded")
    }

    pub fn updates_unlike(&self, other: &Self) -> bool {
        (&self.state_location, self.merges_updates) != (&other.state_location, other.merges_updates)
    }

    /// I/O tiles do not compute.
    pub fn has_more_tiles_than(&self, other: &Self) -> bool {
        other.io == "overlapped" && self.io != "overlapped"
    }
}

impl Point {
    /// Into how many parts the optimizer's work and state are cut among the replicas.
    pub fn shards(&self) -> f64 {
        if self.choices.is_sharded() { self.replicas as f64 } else { 1.0 }
    }

    /// The share of the optimizer's state that a replica keeps on its chips.
    pub fn state_share(&self) -> f64 {
        if self.choices.is_remote() { 0.0 } else { 1.0 / self.shards() }
    }
}

fn read<T>(given: Option<Vec<Value>>, read: impl Fn(&Value) -> Result<T>, usual: Vec<T>) -> Result<Vec<T>> {
    given.map_or(Ok(usual), |values| values.iter().map(read).collect())
}

fn counts(values: Vec<Value>) -> Result<Vec<u64>> {
    let count = |value: &Value| match value.whole::<u32>()? {
        0 => Err(value.mismatch("a count of 1 or more")),
        count => Ok(count.into()),
    };
    values.iter().map(count).collect()
}

/// Every choice with every one of the values.
fn each<T: Clone>(choices: &[Choices], values: &[T], set: impl Fn(&mut Choices, T)) -> Vec<Choices> {
    let with = |choice: &Choices, value: &T| {
        let mut choice = choice.clone();
        set(&mut choice, value.clone());
        choice
    };
    choices.iter().flat_map(|choice| values.iter().map(|value| with(choice, value))).collect()
}

/// Those that divide a global batch, or else the powers of two and their halfway points.
fn usual_batches(goal: &Goal) -> Vec<u64> {
    let is_round = |batch: u64| matches!(batch >> batch.trailing_zeros(), 1 | 3);
    (1..=LARGEST_BATCH)
        .filter(|&batch| goal.global_batch.map_or(is_round(batch), |samples| samples % batch == 0))
        .collect()
}

fn machines(
    whole: Option<u64>,
    ipus: Option<Vec<u64>>,
    replicas: Option<Vec<u64>>,
) -> Result<Vec<(u64, u64)>> {
    let divisors = || {
        Vec::from_iter(
            (1..=whole.unwrap_or(1).min(LARGEST_BATCH))
                .filter(|&part| whole.unwrap_or(1).is_multiple_of(part)),
        )
    };
    let (ipus, replicas) = (ipus.unwrap_or_else(divisors), replicas.unwrap_or_else(divisors));
    let pairs = ipus.iter().flat_map(|&ipus| replicas.iter().map(move |&replicas| (ipus, replicas)));
    let machines =
        Vec::from_iter(pairs.filter(|(ipus, replicas)| whole.is_none_or(|whole| whole == ipus * replicas)));
    if machines.is_empty() {
        return Err(Error::invalid(format!(
            "the stages and the replicas that are given do not make {} IPUs",
            whole.unwrap_or(1)
        ))
        .with_help("`--ipus` is the whole machine here: the IPUs of one replica, times the replicas"));
    }
    Ok(machines)
}
