//! Follows one replica's path from piece to piece.

use std::collections::BTreeMap;

use super::blocks::Op;
use super::epochs::{BagId, EMPTY_BAG, Epoch};
use super::table::{BARRIER, PieceId, Table};
use super::{Phases, add_times};
use crate::path::Path;
use crate::series::{Series, Values};

#[derive(Clone)]
pub(crate) struct Clock<'a> {
    /// The time up to the last barrier.
    pub elapsed: Phases,
    /// The steps since then.
    pub open: BagId,
    /// The first epoch to end since this was last taken.
    pub first_ended: Option<Epoch>,
    outcomes: Vec<Values<'a>>,
    meetings: Meetings<'a>,
    last_meeting: u64,
    /// Whether replicas may have gone different ways since they last met.
    parted: bool,
    /// Whether this replica is the last to arrive at the next meeting.
    counting: bool,
    /// How many identical trips of the enclosing loops are being taken at once.
    weight: u64,
}

/// What a replica does about the others.
#[derive(Clone)]
pub(crate) enum Meetings<'a> {
    /// They all go the same way.
    Alone,
    /// It notes how long it takes from each meeting to the next.
    Record(Series),
    /// It waits for them.
    Follow { replica: u64, gaps: Values<'a>, latest: Values<'a> },
}

impl<'a> Clock<'a> {
    pub fn new(path: &'a Path, mut meetings: Meetings<'a>) -> Self {
        Self {
            elapsed: Phases::default(),
            open: EMPTY_BAG,
            first_ended: None,
            outcomes: path.sites.iter().map(Series::iter).collect(),
            counting: meetings.is_next_latest(),
            meetings,
            last_meeting: 0,
            parted: false,
            weight: 1,
        }
    }

    pub fn run_to_end(mut self, table: &mut Table, program: &[Op]) -> Self {
        self.run(table, program, 1);
        self.part();
        self.barrier(table);
        self.meet();
        self
    }

    pub fn into_arrivals(self) -> Series {
        match self.meetings {
            Meetings::Record(gaps) => gaps,
            _ => Series::default(),
        }
    }

    pub fn run(&mut self, table: &mut Table, block: &[Op], times: u64) {
        match *block {
            _ if times == 0 => {}
            [] => {}
            [Op::Piece(piece)] => self.run_piece(table, piece, times),
            [Op::Meet { whole, .. }] => {
                self.run_op(table, &block[0]);
                self.run_piece(table, whole, times - 1);
            }
            _ => self.run_trips(table, block, times),
        }
    }

    /// Trips that decide alike are taken at once, when one has left the clock as it found it.
    /// Looking for them gets rarer as it fails.
    fn run_trips(&mut self, table: &mut Table, block: &[Op], mut left: u64) {
        let mut trip = |clock: &mut Self| block.iter().for_each(|op| clock.run_op(table, op));
        let mut singly = 1;
        while left > 0 {
            let looks = left > 2 && matches!(self.meetings, Meetings::Alone);
            let alike = if looks { self.trips_alike(block).min(left) } else { 0 };
            let (before, taken) = (self.open, singly.min(left));
            (0..taken).for_each(|_| trip(self));
            left -= taken;
            if alike > taken && taken == 1 && self.open == before {
                let outer = self.weight;
                self.weight = outer.saturating_mul(alike - 1);
                trip(self);
                self.weight = outer;
                left -= alike - 1;
            }
            singly = if alike > singly.saturating_mul(8) { 1 } else { singly.saturating_mul(2) };
        }
    }

    /// How many of a block's next trips are sure to make the same decisions. 0 if it makes none.
    fn trips_alike(&mut self, block: &[Op]) -> u64 {
        let mut uses = BTreeMap::new();
        self.count_uses(block, self.weight, &mut uses);
        uses.into_iter().map(|(site, uses)| self.coming(site).1 / uses).min().unwrap_or(0)
    }

    /// How many outcomes of each site `times` runs of a block take, if each site keeps its next one.
    fn count_uses(&mut self, block: &[Op], times: u64, uses: &mut BTreeMap<usize, u64>) {
        for op in block.iter().filter(|_| times > 0) {
            match op {
                Op::Piece(_) | Op::Meet { .. } => {}
                Op::Repeat { count, body } => self.count_uses(body, times.saturating_mul(*count), uses),
                Op::While { site, trip } => {
                    add_times(uses.entry(*site).or_default(), 1, times);
                    let trips = self.coming(*site).0;
                    self.count_uses(trip, times.saturating_mul(trips), uses);
                }
                Op::Branch { site, arms } => {
                    add_times(uses.entry(*site).or_default(), 1, times);
                    if let Some(arm) = arms.get(self.coming(*site).0 as usize) {
                        self.count_uses(arm, times, uses);
                    }
                }
            }
        }
    }

    /// A site's next outcome, and how often it comes in a row.
    fn coming(&mut self, site: usize) -> (u64, u64) {
        self.outcomes.get_mut(site).and_then(Values::peek_run).unwrap_or_default()
    }

    fn run_op(&mut self, table: &mut Table, op: &Op) {
        match op {
            Op::Piece(piece) => self.run_piece(table, *piece, 1),
            Op::Meet { whole, .. } if matches!(self.meetings, Meetings::Alone) => {
                self.run_piece(table, *whole, 1)
            }
            Op::Meet { apart, together, .. } => {
                self.run_piece(table, *apart, 1);
                self.barrier(table);
                self.meet();
                self.run_piece(table, *together, 1);
            }
            Op::Repeat { count, body } => self.run(table, body, *count),
            Op::While { site, trip } => {
                let trips = self.decide(*site);
                self.run(table, trip, trips);
            }
            Op::Branch { site, arms } => {
                if let Some(arm) = arms.get(self.decide(*site) as usize) {
                    self.run(table, arm, 1);
                }
                self.part();
            }
        }
    }

    fn run_piece(&mut self, table: &mut Table, piece: PieceId, times: u64) {
        if times == 0 {
            return;
        }
        if !table.has_barrier(piece) {
            self.open = table.extend(self.open, piece, times);
            return;
        }
        self.take_transition(table, piece, 1);
        // From its second run on, a piece always follows its own tail.
        if times > 1 {
            self.take_transition(table, piece, times - 1);
        }
    }

    #[inline]
    fn take_transition(&mut self, table: &mut Table, piece: PieceId, times: u64) {
        let (transition, times) = (table.transition(self.open, piece), times.saturating_mul(self.weight));
        add_times(&mut transition.count, u64::from(self.counting), times);
        self.elapsed.add_all(&transition.phases, times);
        self.first_ended.get_or_insert(transition.ended);
        self.open = transition.open;
    }

    pub fn barrier(&mut self, table: &mut Table) {
        self.take_transition(table, BARRIER, 1);
    }

    pub fn decide(&mut self, site: usize) -> u64 {
        self.part();
        self.outcomes.get_mut(site).and_then(|outcomes| outcomes.next_many(self.weight)).unwrap_or(0)
    }

    pub fn part(&mut self) {
        self.parted = true;
    }

    /// At a barrier, waits for the other replicas.
    pub fn meet(&mut self) {
        if !std::mem::take(&mut self.parted) {
            return;
        }
        let gap = self.elapsed.total() - self.last_meeting;
        match &mut self.meetings {
            Meetings::Alone => {}
            Meetings::Record(gaps) => gaps.push(gap),
            Meetings::Follow { gaps, .. } => self.elapsed.wait(gaps.next().unwrap_or(0).saturating_sub(gap)),
        }
        self.counting = self.meetings.is_next_latest();
        self.last_meeting = self.elapsed.total();
    }
}

impl Meetings<'_> {
    fn is_next_latest(&mut self) -> bool {
        match self {
            Self::Alone => true,
            Self::Record(_) => false,
            Self::Follow { replica, latest, .. } => latest.next() == Some(*replica),
        }
    }
}
