//! Follows the decisions that one replica made, from segment to segment, and adds up its time.

use std::collections::BTreeMap;

use super::cache::{BARRIER, SegmentCache};
use super::op::TimingOp;
use super::phases::Phases;
use super::saturating::add_times;
use super::segments::SegmentId;
use super::supersteps::{CountsId, NO_STEPS, Superstep};
use crate::path::Path;
use crate::series::{Series, SeriesIter};

#[derive(Clone)]
pub(crate) struct Clock<'a> {
    /// The time up to the last barrier.
    pub elapsed: Phases,
    /// The steps that have run since the last barrier.
    pub open: CountsId,
    /// The first superstep to end since a caller last took this. The trace draws it.
    pub first_ended: Option<Superstep>,
    /// For each decision site, the recorded outcomes that have not been used yet.
    outcomes: Vec<SeriesIter<'a>>,
    mode: ReplicaMode<'a>,
    /// The cycle at which the last rendezvous ended.
    last_rendezvous: u64,
    /// Whether a decision has been made since the last rendezvous. If not, no replica has to wait.
    may_have_diverged: bool,
    /// Whether this replica is the last to reach the next rendezvous. Only then do its supersteps count
    /// towards the totals.
    is_critical_replica: bool,
    /// How many identical trips of the enclosing loops the current trip stands for.
    batch_size: u64,
}

/// How a clock accounts for the other replicas.
#[derive(Clone)]
pub(crate) enum ReplicaMode<'a> {
    /// All replicas make the same decisions, so none ever waits for another.
    Lockstep,
    /// The first pass: the clock records its own cycles from each rendezvous to the next.
    Record(Series),
    /// The second pass: at each rendezvous, the clock waits for the slowest replica.
    Replay { replica: u64, gaps: SeriesIter<'a>, latest: SeriesIter<'a> },
}

impl<'a> Clock<'a> {
    pub fn new(path: &'a Path, mut mode: ReplicaMode<'a>) -> Self {
        Self {
            elapsed: Phases::default(),
            open: NO_STEPS,
            first_ended: None,
            outcomes: path.sites.iter().map(Series::iter).collect(),
            is_critical_replica: mode.is_next_latest(),
            mode,
            last_rendezvous: 0,
            may_have_diverged: false,
            batch_size: 1,
        }
    }

    /// Runs the whole program. Its end acts as a barrier across replicas.
    pub fn run_to_end(mut self, cache: &mut SegmentCache, program: &[TimingOp]) -> Self {
        self.run(cache, program, 1);
        self.mark_divergence();
        self.barrier(cache);
        self.rendezvous();
        self
    }

    /// The cycles between rendezvous that [`ReplicaMode::Record`] has gathered.
    pub fn into_gaps(self) -> Series {
        match self.mode {
            ReplicaMode::Record(gaps) => gaps,
            _ => Series::default(),
        }
    }

    pub fn run(&mut self, cache: &mut SegmentCache, block: &[TimingOp], times: u64) {
        match *block {
            _ if times == 0 => {}
            [] => {}
            [TimingOp::Segment(segment)] => self.run_segment(cache, segment, times),
            [TimingOp::Rendezvous { whole, .. }] => {
                // After the first trip the replicas are in step, so the other trips need no rendezvous.
                self.run_op(cache, &block[0]);
                self.run_segment(cache, whole, times - 1);
            }
            _ => self.run_trips(cache, block, times),
        }
    }

    /// Runs a loop whose body holds decisions. If the coming trips all make the same decisions, and one of
    /// them leaves the same steps open as it found, then the rest take the same time and are run as one
    /// batch. Looking ahead has a cost, so the number of single trips between looks doubles while it does not
    /// pay.
    fn run_trips(&mut self, cache: &mut SegmentCache, block: &[TimingOp], mut left: u64) {
        let mut trip = |clock: &mut Self| block.iter().for_each(|op| clock.run_op(cache, op));
        let mut single_trips = 1;
        while left > 0 {
            let can_batch = left > 2 && matches!(self.mode, ReplicaMode::Lockstep);
            let identical = if can_batch { self.identical_trips(block).min(left) } else { 0 };
            let (before, taken) = (self.open, single_trips.min(left));
            (0..taken).for_each(|_| trip(self));
            left -= taken;
            if identical > taken && taken == 1 && self.open == before {
                let outer = self.batch_size;
                self.batch_size = outer.saturating_mul(identical - 1);
                trip(self);
                self.batch_size = outer;
                left -= identical - 1;
            }
            single_trips =
                if identical > single_trips.saturating_mul(8) { 1 } else { single_trips.saturating_mul(2) };
        }
    }

    /// Returns how many of a block's next trips are sure to make the same decisions, or 0 if it makes none.
    fn identical_trips(&mut self, block: &[TimingOp]) -> u64 {
        let mut uses = BTreeMap::new();
        self.count_decisions(block, self.batch_size, &mut uses);
        uses.into_iter().map(|(site, uses)| self.peek_outcome(site).1 / uses).min().unwrap_or(0)
    }

    /// Counts the outcomes that `times` runs of a block would use up at each decision site, supposing that
    /// every site keeps giving its next outcome.
    fn count_decisions(&mut self, block: &[TimingOp], times: u64, uses: &mut BTreeMap<usize, u64>) {
        for op in block.iter().filter(|_| times > 0) {
            match op {
                TimingOp::Segment(_) | TimingOp::Rendezvous { .. } => {}
                TimingOp::Repeat { count, body } => {
                    self.count_decisions(body, times.saturating_mul(*count), uses)
                }
                TimingOp::While { site, trip } => {
                    add_times(uses.entry(*site).or_default(), 1, times);
                    let trips = self.peek_outcome(*site).0;
                    self.count_decisions(trip, times.saturating_mul(trips), uses);
                }
                TimingOp::Branch { site, arms } => {
                    add_times(uses.entry(*site).or_default(), 1, times);
                    if let Some(arm) = arms.get(self.peek_outcome(*site).0 as usize) {
                        self.count_decisions(arm, times, uses);
                    }
                }
            }
        }
    }

    /// Returns a site's next outcome, and how often it comes in a row, without using it up.
    fn peek_outcome(&mut self, site: usize) -> (u64, u64) {
        self.outcomes.get_mut(site).and_then(SeriesIter::peek_run).unwrap_or_default()
    }

    fn run_op(&mut self, cache: &mut SegmentCache, op: &TimingOp) {
        match op {
            TimingOp::Segment(segment) => self.run_segment(cache, *segment, 1),
            TimingOp::Rendezvous { whole, .. } if matches!(self.mode, ReplicaMode::Lockstep) => {
                self.run_segment(cache, *whole, 1)
            }
            TimingOp::Rendezvous { before, after, .. } => {
                self.run_segment(cache, *before, 1);
                self.barrier(cache);
                self.rendezvous();
                self.run_segment(cache, *after, 1);
            }
            TimingOp::Repeat { count, body } => self.run(cache, body, *count),
            TimingOp::While { site, trip } => {
                let trips = self.decide(*site);
                self.run(cache, trip, trips);
            }
            TimingOp::Branch { site, arms } => {
                if let Some(arm) = arms.get(self.decide(*site) as usize) {
                    self.run(cache, arm, 1);
                }
                self.mark_divergence();
            }
        }
    }

    fn run_segment(&mut self, cache: &mut SegmentCache, segment: SegmentId, times: u64) {
        if times == 0 {
            return;
        }
        if !cache.has_barrier(segment) {
            self.open = cache.extend(self.open, segment, times);
            return;
        }
        self.cross_barriers(cache, segment, 1);
        // From its second run on, a segment always follows its own tail.
        if times > 1 {
            self.cross_barriers(cache, segment, times - 1);
        }
    }

    /// Moves the clock past the barriers of `segment`, `times` over, each time from the same open steps.
    #[inline]
    fn cross_barriers(&mut self, cache: &mut SegmentCache, segment: SegmentId, times: u64) {
        let (run, times) = (cache.run(self.open, segment), times.saturating_mul(self.batch_size));
        add_times(&mut run.count, u64::from(self.is_critical_replica), times);
        self.elapsed.add_all(&run.phases, times);
        self.first_ended.get_or_insert(run.ended);
        self.open = run.open;
    }

    pub fn barrier(&mut self, cache: &mut SegmentCache) {
        self.cross_barriers(cache, BARRIER, 1);
    }

    /// Uses up a site's next outcome: a branch's arm, or a `while` loop's number of trips.
    pub fn decide(&mut self, site: usize) -> u64 {
        self.mark_divergence();
        self.outcomes.get_mut(site).and_then(|outcomes| outcomes.next_many(self.batch_size)).unwrap_or(0)
    }

    /// Notes that the replicas may no longer be in step, so that the next collective is a rendezvous.
    pub fn mark_divergence(&mut self) {
        self.may_have_diverged = true;
    }

    /// Waits for the other replicas, if they may have diverged. The clock must be at a barrier.
    pub fn rendezvous(&mut self) {
        if !std::mem::take(&mut self.may_have_diverged) {
            return;
        }
        let gap = self.elapsed.total() - self.last_rendezvous;
        match &mut self.mode {
            ReplicaMode::Lockstep => {}
            ReplicaMode::Record(gaps) => gaps.push(gap),
            ReplicaMode::Replay { gaps, .. } => {
                self.elapsed.wait(gaps.next().unwrap_or(0).saturating_sub(gap))
            }
        }
        self.is_critical_replica = self.mode.is_next_latest();
        self.last_rendezvous = self.elapsed.total();
    }
}

impl ReplicaMode<'_> {
    /// Moves on to the next rendezvous, and returns whether this replica is the last to reach it.
    fn is_next_latest(&mut self) -> bool {
        match self {
            Self::Lockstep => true,
            Self::Record(_) => false,
            Self::Replay { replica, latest, .. } => latest.next() == Some(*replica),
        }
    }
}
