//! What one timed set-up says of others, so that most need never be compiled.

use super::measure::Measured;
use super::space::Point;

/// A planner that is given less memory may still happen on a slightly faster plan.
const TIME_SLACK: f64 = 0.99;
/// Beyond that, a pipeline spares its last block the recomputation.
const PROBE_TIME_SLACK: f64 = 0.95;
/// Merging, having no accumulators, or more even stages can shorten an update.
const UNLIKE_UPDATE_SLACK: f64 = 0.5;
/// Overlapping takes about this share of the tiles, so it cannot pay if the host takes less of the time.
const IO_TILES_SHARE: f64 = 0.02;
/// A probe's bytes are those of its fullest tile, and another split may spread them more evenly.
const PROBE_MEMORY_SLACK: f64 = 0.95;
/// A stage has less code than the whole model, and may lack its largest plan. But most of both belong to every block.
const SHARED_BY_BLOCKS: f64 = 0.6;
/// Another set-up may be shared out more evenly.
const OVERHEAD_SLACK: f64 = 0.8;

/// The best that a set-up can do: the least time of each part of a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    /// That of all its micro-batches. It is infinite for a set-up that is ruled out.
    run_seconds: f64,
    /// The update's time on its own IPUs, and on the links between the replicas.
    update_seconds: f64,
    link_seconds: f64,
    /// That of one micro-batch.
    pub latency_seconds: f64,
}

impl Bound {
    pub const OPEN: Self =
        Self { run_seconds: 0.0, update_seconds: 0.0, link_seconds: 0.0, latency_seconds: 0.0 };
    const RULED_OUT: Self = Self { run_seconds: f64::INFINITY, ..Self::OPEN };

    pub fn rate(self, point: &Point) -> f64 {
        (point.batch * point.micro_batches * point.replicas) as f64
            / (self.run_seconds + self.update_seconds + self.link_seconds)
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            run_seconds: self.run_seconds.max(other.run_seconds),
            update_seconds: self.update_seconds.max(other.update_seconds),
            link_seconds: self.link_seconds.max(other.link_seconds),
            latency_seconds: self.latency_seconds.max(other.latency_seconds),
        }
    }
}

/// From a *probe*: the same batch on one IPU, with its state there, the most memory and no host. At best a pipeline
/// shares that work as evenly as its memory lets it, and must still fill.
pub(super) fn from_probe((probe, measured): (&Point, &Measured), point: &Point) -> Bound {
    let Some(busiest) = busiest_share((probe, measured), point) else { return Bound::RULED_OUT };
    if point.ipus == 1 && cannot_fit((probe, measured), point) {
        return Bound::RULED_OUT;
    }
    let (ipus, steps) = (point.ipus as f64, steps(probe, measured));
    let run =
        (measured.seconds - measured.update_seconds) / steps / probe.micro_batches as f64 * PROBE_TIME_SLACK;
    let run_seconds = run + (point.micro_batches - 1) as f64 * run * busiest;

    let mut sharers = measured.remote_seconds.iter().take((point.ipus * point.replicas) as usize);
    let streaming = sharers.next_back().filter(|_| point.choices.is_remote()).unwrap_or(&0.0);
    let is_alike = point.micro_batches > 1 && !point.choices.merges_updates;
    let updating =
        measured.update_seconds / steps * if is_alike { OVERHEAD_SLACK } else { UNLIKE_UPDATE_SLACK };
    let update_seconds = (streaming + updating) / ipus / point.shards();
    Bound { run_seconds, update_seconds, latency_seconds: run, ..Bound::OPEN }
}

/// The least share of the model that a pipeline's busiest IPU can have. `None` if it cannot fit however it is shared.
///
/// A probe of a smaller batch will do, since activations grow with the batch.
pub(super) fn busiest_share((probe, measured): (&Point, &Measured), point: &Point) -> Option<f64> {
    // With one micro-batch, the gradients may be half as wide as the accumulators that they replace.
    let gradients = measured.bytes_of(&["gradients"]) / if point.micro_batches > 1 { 1.0 } else { 2.0 };
    let resident = measured.bytes_of(&["weights"])
        + measured.bytes_of(&["optimizer_state"]) * point.state_share()
        + gradients;
    let activations = measured.bytes_of(&["activations"]) * point.batch as f64 / probe.batch as f64;
    // Without recomputation, a stage stashes its activations until their gradients come back.
    let stashes = measured.update_seconds > 0.0 && !point.choices.recomputes;
    let (stashed, working) = if stashes { (activations, 0.0) } else { (0.0, activations) };
    let (limit, code) = (measured.limit_bytes as f64, measured.code_bytes());
    let plans = measured.plan_bytes().min(point.choices.available_memory * limit);
    let room = limit / PROBE_MEMORY_SLACK - working - (code + plans) * SHARED_BY_BLOCKS;

    // Each IPU takes an even part of what is left, or as much as it has room for. The first has the least room.
    let (mut left, mut share) = (1.0, 0.0);
    for later in (0..point.ipus).rev() {
        let copies = if later == 0 { 1 } else { (2 * later + 2).min(point.micro_batches) };
        share = left / (later + 1) as f64;
        left -= share.min(room / (resident + stashed * copies as f64));
    }
    (room > 0.0 && left <= 0.0).then_some(share)
}

/// Whether no larger batch than a probe's can fit, on any machine: too much is left once its weights and state, its
/// code and its plans' share are taken away.
pub(super) fn is_beyond_any_machine(probe: &Point, measured: &Measured) -> bool {
    let movable = measured.bytes_of(&["weights", "optimizer_state", "gradients"]) + measured.code_bytes();
    measured.max_tile_bytes as f64 - movable
        > (1.0 + probe.choices.available_memory) * measured.limit_bytes as f64
}

/// From a pipeline that has been timed on the same machine, with its fastest stages and plans. What its rounds lose to
/// the links and to uneven stages is either fixed or follows the batch, so others lose at least the less of those.
///
/// Each set-up comes with the bound from its probe.
pub(super) fn from_pipeline(
    ((tried, probed), measured): (&(Point, Bound), &Measured),
    (point, own): &(Point, Bound),
) -> Bound {
    let (theirs, choices) = (&tried.choices, &point.choices);
    let is_alike =
        (tried.ipus, tried.replicas, &theirs.others) == (point.ipus, point.replicas, &choices.others);
    if !is_alike || point.ipus == 1 || measured.is_split_to_fit || theirs.io == "overlapped" {
        return Bound::OPEN;
    }
    let (ipus, rounds) = (point.ipus as f64, |point: &Point| (point.micro_batches + point.ipus - 1) as f64);
    let running =
        (measured.seconds - measured.update_seconds - measured.host_seconds) / steps(tried, measured);
    let lost = running / rounds(tried) - probed.latency_seconds / ipus;
    let scale =
        (point.batch as f64 / tried.batch as f64).min(own.latency_seconds / probed.latency_seconds).min(1.0);
    let round = own.latency_seconds / ipus + lost.max(0.0) * scale * OVERHEAD_SLACK;
    Bound { run_seconds: round * rounds(point), ..Bound::OPEN }
}

fn steps(point: &Point, measured: &Measured) -> f64 {
    (measured.samples / (point.batch * point.micro_batches * point.replicas)).max(1) as f64
}

/// From a set-up that has been timed on the same machine.
pub(super) fn from_tried((tried, measured): (&Point, &Measured), point: &Point) -> Bound {
    let (theirs, own) = (&tried.choices, &point.choices);
    if (tried.ipus, tried.replicas, &theirs.others) != (point.ipus, point.replicas, &own.others) {
        return Bound::OPEN;
    }
    let has_little_to_hide = tried.batch == point.batch
        && (&theirs.io[..], &own.io[..]) == ("blocking", "overlapped")
        && measured.host_seconds < IO_TILES_SHARE * (measured.seconds - measured.update_seconds);
    if has_little_to_hide || cannot_fit((tried, measured), point) {
        return Bound::RULED_OUT;
    }
    let (steps, run_share) = (steps(tried, measured), least_run_share((tried, measured), point));
    let host_seconds = if theirs.io == own.io { 0.0 } else { measured.host_seconds };
    let running = measured.seconds - measured.update_seconds - host_seconds;

    // An update's time does not depend on the batch, but other stages or a step with no accumulators can shorten it.
    let is_alike = !measured.is_split_to_fit && point.micro_batches > 1;
    let update_share = match (theirs.merges_updates == own.merges_updates, is_alike) {
        (false, _) => 0.0,
        (true, false) => UNLIKE_UPDATE_SLACK,
        (true, true) if point.ipus == 1 || run_share > 0.0 => TIME_SLACK,
        (true, true) => OVERHEAD_SLACK,
    };
    let streams_no_less = tried.shards() == point.shards() && own.is_remote() >= theirs.is_remote();
    let updating = if streams_no_less { measured.update_seconds - measured.update_link_seconds } else { 0.0 };
    Bound {
        run_seconds: running * run_share / steps,
        update_seconds: updating * update_share / steps,
        link_seconds: measured.update_link_seconds * update_share.min(OVERHEAD_SLACK) / steps,
        ..Bound::OPEN
    }
}

/// The share of a timed set-up's micro-batches' time that another's take at least, on the same machine.
fn least_run_share((tried, measured): (&Point, &Measured), point: &Point) -> f64 {
    let (theirs, own) = (&tried.choices, &point.choices);
    let is_comparable = (tried.batch, tried.micro_batches) == (point.batch, point.micro_batches)
        && own.recomputes >= theirs.recomputes
        && !own.has_more_tiles_than(theirs);
    // Stages that were chosen in order to fit can be faster ones once there is more room.
    let plans = measured.plan_bytes();
    let shrinks_plans = own.available_memory < theirs.available_memory
        && own.available_memory * (measured.limit_bytes as f64) < plans;
    let makes_room =
        shrinks_plans || own.recomputes != theirs.recomputes || point.state_share() < tried.state_share();
    if !is_comparable || measured.is_split_to_fit && makes_room {
        0.0
    } else if own.available_memory > theirs.available_memory {
        // Larger plans are faster, but they would push such stages further from the fastest.
        if measured.is_split_to_fit { OVERHEAD_SLACK } else { 0.0 }
    } else if (own.available_memory, &own.io) == (theirs.available_memory, &theirs.io) {
        1.0
    } else {
        TIME_SLACK
    }
}

/// Whether a set-up that was timed on as many IPUs is over the limit by more than the differences could save.
fn cannot_fit((tried, measured): (&Point, &Measured), point: &Point) -> bool {
    let (theirs, own) = (&tried.choices, &point.choices);
    let saving = |applies: bool, bytes: f64| if applies { bytes } else { 0.0 };
    // Where there is more state, other stages may spare the fullest IPU half of the rise.
    let moved_state = match point.state_share() / tried.state_share() {
        ratio if ratio.is_finite() => (1.0 - ratio).max((1.0 - ratio) / 2.0),
        _ => 0.0,
    };
    let most_saved = measured.bytes_of(&["optimizer_state"]) * moved_state
        + saving(own.recomputes && !theirs.recomputes, measured.bytes_of(&["activations"]))
        + saving(own.available_memory < theirs.available_memory, measured.plan_bytes())
        + saving(theirs.updates_unlike(own), measured.code_bytes()) / 2.0
        + saving(tried.micro_batches > 1 && point.micro_batches == 1, measured.bytes_of(&["gradients"]));
    point.batch >= tried.batch
        && !own.has_more_tiles_than(theirs)
        && measured.max_tile_bytes as f64 - most_saved > measured.limit_bytes as f64
}
