//! What one timed set-up says of others, so that most need never be compiled.

use super::measure::Measured;
use super::space::Point;

/// A planner that is given less memory may still happen on a slightly faster plan.
const TIME_SLACK: f64 = 0.97;
/// Beyond that, a pipeline spares its last block the recomputation.
const PROBE_TIME_SLACK: f64 = 0.95;
/// Merged updates, or none of the accumulators, can shorten an update.
const PROBE_UPDATE_SLACK: f64 = 0.5;
/// Overlapping takes about this share of the tiles, so it cannot pay if the host takes less of the time.
const IO_TILES_SHARE: f64 = 0.02;
/// A probe's bytes are those of its fullest tile, and another split may spread them more evenly.
const PROBE_MEMORY_SLACK: f64 = 0.85;

/// The best that a set-up can do.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    /// The least time of a step. It is infinite for one that is ruled out.
    seconds: f64,
    /// The least time of a step's micro-batches, and of its update.
    run_seconds: f64,
    update_seconds: f64,
    pub latency_seconds: f64,
}

impl Bound {
    const OPEN: Self = Self { seconds: 0.0, run_seconds: 0.0, update_seconds: 0.0, latency_seconds: 0.0 };
    const RULED_OUT: Self = Self { seconds: f64::INFINITY, ..Self::OPEN };

    pub fn rate(self, point: &Point) -> f64 {
        (point.batch * point.micro_batches * point.replicas) as f64
            / self.seconds.max(self.run_seconds + self.update_seconds)
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            seconds: self.seconds.max(other.seconds),
            run_seconds: self.run_seconds.max(other.run_seconds),
            update_seconds: self.update_seconds.max(other.update_seconds),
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
    let (ipus, steps) =
        (point.ipus as f64, (measured.samples / (probe.batch * probe.micro_batches)).max(1) as f64);
    let run =
        (measured.seconds - measured.update_seconds) / steps / probe.micro_batches as f64 * PROBE_TIME_SLACK;
    let run_seconds = run + (point.micro_batches - 1) as f64 * run * busiest;

    let sharers = measured.remote_seconds.iter().take((point.ipus * point.replicas) as usize);
    let streaming = sharers.last().filter(|_| point.choices.is_remote()).unwrap_or(&0.0);
    let updating = measured.update_seconds / steps * PROBE_UPDATE_SLACK;
    let update_seconds = (streaming + updating) / ipus / point.shards();
    Bound { run_seconds, update_seconds, latency_seconds: run, ..Bound::OPEN }
}

/// The least share of the model that a pipeline's busiest IPU can have. `None` if it cannot fit however it is shared.
///
/// A probe of a smaller batch will do, since activations grow with the batch.
pub(super) fn busiest_share((probe, measured): (&Point, &Measured), point: &Point) -> Option<f64> {
    let accumulators = if point.micro_batches > 1 { measured.bytes_of(&["gradients"]) } else { 0.0 };
    let resident = measured.bytes_of(&["weights"])
        + measured.bytes_of(&["optimizer_state"]) * point.state_share()
        + accumulators;
    let activations = measured.bytes_of(&["activations"]) * point.batch as f64 / probe.batch as f64;
    // Without recomputation, a stage stashes its activations until their gradients come back.
    let stashes = measured.update_seconds > 0.0 && !point.choices.recomputes;
    let (stashed, working) = if stashes { (activations, 0.0) } else { (0.0, activations) };
    let room = measured.limit_bytes as f64 / PROBE_MEMORY_SLACK - working;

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
    let movable = measured.bytes_of(&[
        "weights",
        "optimizer_state",
        "gradients",
        "code",
        "exchange_code",
        "vertex_state",
    ]);
    measured.max_tile_bytes as f64 - movable
        > (1.0 + probe.choices.available_memory) * measured.limit_bytes as f64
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
    let changes_update = theirs.updates_unlike(own);
    let steps = (measured.samples / (tried.batch * tried.micro_batches * tried.replicas)).max(1) as f64;
    // An update's time does not depend on the batch, but other stages or a step with no accumulators can shorten it.
    let is_alike = point.ipus == 1 && point.micro_batches > 1;
    let same_update = measured.update_seconds / steps * if is_alike { TIME_SLACK } else { 0.5 };
    let open = Bound { update_seconds: if changes_update { 0.0 } else { same_update }, ..Bound::OPEN };

    let is_no_faster = own.recomputes >= theirs.recomputes && own.available_memory <= theirs.available_memory;
    if (tried.batch, tried.micro_batches) != (point.batch, point.micro_batches)
        || !is_no_faster
        || own.has_more_tiles_than(theirs)
    {
        return open;
    }
    let only_streams_state =
        theirs.merges_updates == own.merges_updates && tried.shards() == point.shards() && own.is_remote();
    let mut seconds = measured.seconds;
    seconds -= if changes_update && !only_streams_state { measured.update_seconds } else { 0.0 };
    seconds -= if theirs.io != own.io { measured.host_seconds } else { 0.0 };
    // A change of the plans alone leaves the update and the host as they were.
    let slack = if (own.available_memory, &own.io) == (theirs.available_memory, &theirs.io) {
        1.0
    } else {
        TIME_SLACK
    };
    Bound { seconds: seconds.max(0.0) * slack / steps, ..open }
}

/// Whether a set-up that was timed on as many IPUs is over the limit by more than the differences could save.
fn cannot_fit((tried, measured): (&Point, &Measured), point: &Point) -> bool {
    let (theirs, own) = (&tried.choices, &point.choices);
    let saving = |applies: bool, kinds: &[&str]| if applies { measured.bytes_of(kinds) } else { 0.0 };
    let moved_state = (1.0 - point.state_share() / tried.state_share()).max(0.0);
    let most_saved = measured.bytes_of(&["optimizer_state"]) * moved_state
        + saving(own.recomputes && !theirs.recomputes, &["activations"])
        + saving(own.available_memory < theirs.available_memory, &["temporaries", "exchange_buffers"])
        + saving(theirs.updates_unlike(own), &["code", "exchange_code", "vertex_state"]) / 2.0
        + saving(tried.micro_batches > 1 && point.micro_batches == 1, &["gradients"]);
    point.batch >= tried.batch
        && !own.has_more_tiles_than(theirs)
        && measured.max_tile_bytes as f64 - most_saved > measured.limit_bytes as f64
}
