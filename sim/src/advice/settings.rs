//! Advice on the flags of a model or an optimizer.

use backend::price::Cause;
use backend::program::{Action, LoweredProgram};
use isa::ElementType::{self, F16, F32};
use serde_json::Value as Json;
use traces::profile::Phase;
use traces::text::counted;

use super::authorship::{Authorship, ModelChoices};
use super::finding::{Change, Finding, Trial};
use super::timed_step::TimedStep;

pub(super) fn find<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stages: &[TimedStep<'r>],
) -> Vec<Finding<'r>> {
    let mut findings = Vec::from_iter(remote_state(&authorship.remote_optimizers, stages));
    if let Some(model) = &authorship.model {
        let of_the_model = [
            blocking_io(program, stages),
            wide_type(stages),
            wide_partials(stages),
            bubbles(program, model, stages),
            recomputation(model, stages),
        ];
        findings.extend(of_the_model.into_iter().flatten());
    }
    findings
}

/// One value for a hyperparameter of each of these optimizers, and the flags that give it.
pub(super) fn for_optimizers(names: &[&str], key: &str, value: &Json) -> (Change, String) {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let flags = Vec::from_iter(names.iter().map(|name| format!("--set {name}.{key}={text}")));
    let settings = names.iter().map(|name| (format!("{name}.{key}"), value.clone()));
    (Change::Settings(settings.collect()), flags.join(" "))
}

/// Some of the run's steps.
struct Share<'s, 'r> {
    longest: &'s TimedStep<'r>,
    /// The scope that holds them all, or else the longest of them.
    name: &'r str,
    cycles: u64,
}

impl<'s, 'r> Share<'s, 'r> {
    fn of(stages: &'s [TimedStep<'r>], includes: impl Fn(&TimedStep) -> bool) -> Option<Self> {
        let included = Vec::from_iter(stages.iter().filter(|stage| includes(stage)));
        let longest = included.iter().rev().max_by_key(|stage| stage.timing.critical_cycles)?;
        let holds_all = |scope: &&str| included.iter().all(|stage| stage.step.name.starts_with(scope));
        let name: &str = &longest.step.name;
        let mut scopes = name.rmatch_indices('/').map(|(end, _)| &name[..=end]);
        let name = scopes.find(holds_all).map_or(name, |scope| scope.trim_end_matches('/'));
        Some(Self { longest, name, cycles: included.iter().map(|stage| stage.timing.critical_cycles).sum() })
    }

    fn finding(&self, code: &'static str, estimate: f64, change: Change, message: String) -> Finding<'r> {
        let trial = Some(Trial { change, stake: self.cycles });
        let (subject, step) = (message.clone(), self.name);
        Finding { code, subject, step, cycles: estimate as i128, message, trial }
    }
}

fn cycles_of(stages: &[TimedStep], includes: impl Fn(&TimedStep) -> bool) -> f64 {
    Share::of(stages, includes).map_or(0.0, |share| share.cycles as f64)
}

/// A loop's own steps are named as the loop is, so they lie in no scope with its body.
fn is_control(stage: &TimedStep) -> bool {
    stage.step.phase == Phase::Control
}

fn set(key: &str, value: impl Into<Json>) -> Change {
    Change::Settings(vec![(key.to_owned(), value.into())])
}

/// State is moved off the chip for want of room, so only compiling can tell whether it could come back.
fn remote_state<'r>(optimizers: &[&str], stages: &[TimedStep<'r>]) -> Option<Finding<'r>> {
    let is_streamed = |stage: &TimedStep| stage.source.in_optimizer && stage.step.phase == Phase::Host;
    let streams = Share::of(stages, is_streamed).filter(|_| !optimizers.is_empty())?;
    let (change, flags) = for_optimizers(optimizers, "state_location", &"sram".into());
    let message =
        format!("the optimizer's state is streamed in and out, but fits on the chip; use `{flags}`");
    Some(streams.finding("remote_state", 0.0, change, message))
}

/// The same goes for activations that are computed again.
fn recomputation<'r>(model: &ModelChoices, stages: &[TimedStep<'r>]) -> Option<Finding<'r>> {
    let passes =
        Share::of(stages, |stage| model.recomputes && !stage.source.in_optimizer && !is_control(stage))?;
    let message = "the activations fit without being computed again; leave out `--recompute`".to_owned();
    Some(passes.finding("recompute", 0.0, set("model.recompute", false), message))
}

fn blocking_io<'r>(program: &LoweredProgram, stages: &[TimedStep<'r>]) -> Option<Finding<'r>> {
    let has_io_tiles = program.compute_tiles < program.target.tiles();
    let is_io = |stage: &TimedStep| stage.step.phase == Phase::Host && !stage.source.in_optimizer;
    let transfers = Share::of(stages, is_io).filter(|_| !has_io_tiles)?;
    // The first run's inputs and the last one's outputs have nothing to hide behind.
    let runs = transfers.longest.timing.count as f64;
    let beside = cycles_of(stages, |stage| !is_io(stage) && !stage.source.in_optimizer);
    let hidden = beside.min(transfers.cycles as f64) * (runs - 1.0) / runs;
    let message =
        "every tile waits for the host's data; `--io overlapped` moves it while they compute".to_owned();
    (runs > 1.0).then(|| transfers.finding("host_io", hidden, set("model.io", "overlapped"), message))
}

fn is_product_of(stage: &TimedStep, types: [ElementType; 2]) -> bool {
    matches!(&stage.source.action, Action::Amp(amp) if [amp.vertex.input, amp.vertex.partials] == types)
        && matches!(stage.cause, Cause::Vertices { .. })
}

fn wide_type<'r>(stages: &[TimedStep<'r>]) -> Option<Finding<'r>> {
    // These are the shares that `f16` takes off BERT's and ResNet-50's steps, roughly.
    const OFF_PRODUCTS: f64 = 0.55;
    const OFF_EXCHANGES: f64 = 0.35;
    let mut products = Share::of(stages, |stage| is_product_of(stage, [F32, F32]))?;
    let exchanges = cycles_of(stages, |stage| stage.step.phase == Phase::Exchange);
    let estimate = OFF_PRODUCTS * products.cycles as f64 + OFF_EXCHANGES * exchanges;
    let is_mostly_wide = products.cycles as f64
        > cycles_of(stages, |stage| is_product_of(stage, [F16, F32]) || is_product_of(stage, [F16, F16]));
    products.cycles = products.cycles.max(estimate as u64);
    let message = "the model runs in `f32`; if `f16` is precise enough, use `--type f16`".to_owned();
    is_mostly_wide.then(|| products.finding("precision", estimate, set("model.type", "f16"), message))
}

fn wide_partials<'r>(stages: &[TimedStep<'r>]) -> Option<Finding<'r>> {
    // The AMP units then run twice as fast.
    const OFF_PRODUCTS: f64 = 0.5;
    let products = Share::of(stages, |stage| is_product_of(stage, [F16, F32]))?;
    let message = "products are summed in `f32`; if `f16` is precise enough, use `--set model.partials=f16`";
    let estimate = OFF_PRODUCTS * products.cycles as f64;
    Some(products.finding("precision", estimate, set("model.partials", "f16"), message.to_owned()))
}

/// A pipeline fills and drains in about one round for each stage after the first, however many come between.
fn bubbles<'r>(
    program: &LoweredProgram,
    model: &ModelChoices,
    stages: &[TimedStep<'r>],
) -> Option<Finding<'r>> {
    const MORE: u64 = 4;
    let profile = program.model.filter(|_| program.ipus > 1)?;
    let rounds = Share::of(stages, |stage| !stage.source.in_optimizer && !is_control(stage))?;
    let later_stages = (program.stage_ipus.len().max(program.ipus as usize) - 1) as f64;
    let runs = if profile.trains { model.micro_batches.into() } else { profile.repeats };
    let idle = rounds.cycles as f64 * later_stages / (runs as f64 + later_stages);
    let once_a_step = idle + cycles_of(stages, |stage| stage.source.in_optimizer);
    let more = MORE * u64::from(model.micro_batches);
    let message = format!(
        "IPUs idle while the pipeline fills and drains for {}; `--micro-batches {more}` saves these cycles on as many samples{}",
        counted(runs, "run"),
        if profile.trains { ", with a larger batch for each update" } else { "" }
    );
    let saved = once_a_step * (1.0 - 1.0 / MORE as f64);
    let rounds = Share { cycles: saved as u64, ..rounds };
    Some(rounds.finding("bubbles", saved, set("model.micro_batches", more), message))
}
