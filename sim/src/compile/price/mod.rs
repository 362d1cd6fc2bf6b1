//! What one execution of each primitive costs, in cycles on each tile and in memory.

mod compute;
mod copy;
mod indexed;
mod map;
mod place;
mod tally;
mod user;

use std::sync::Arc;

use isa::{Cost, Target};
use place::{Known, Placed};
use rustc_hash::{FxHashMap, FxHashSet};
use tally::Tally;
use traces::profile::{Barrier, Evidence, Phase, Span, Step};
use vertices::cost::{Regions, Work};

use crate::graph::{self, Action, Tensor, VarId};
use crate::plan::{Layouts, Message};
use crate::{Graph, interrupt};

pub(crate) struct Priced {
    /// The phases of one execution. They get their names where they stand in the program.
    pub stages: Vec<(Step, Arc<Detail>)>,
    /// The exchange buffers that each tile holds while the step runs.
    pub buffers: Arc<[(u32, u64)]>,
}

/// What decides a stage's time.
#[derive(Clone, Debug)]
pub(crate) enum Detail {
    Plain,
    /// The slowest tile, and its vertices in the order that they run.
    Vertices {
        tile: u32,
        work: Vec<(Work, Vec<Regions>)>,
    },
    Exchange {
        /// The tiles with the most words to send and to receive.
        sender: (u32, u64),
        receiver: (u32, u64),
        latency: u64,
        /// Pairs of tiles share their lanes.
        paired: bool,
        /// For a matmul's blocks, the tile that takes longest to send and then receive.
        in_turn: Option<(u32, isa::BlockWords)>,
        messages: u64,
        /// The bytes that tiles receive of each variable, most first.
        variables: Vec<(VarId, u64)>,
    },
}

/// What stays on each tile for the whole run, besides data.
#[derive(Clone)]
pub(super) struct Overheads {
    vertex_state: Vec<u64>,
    code: Vec<u64>,
    exchange_code: Vec<u64>,
    /// Control code that every tile has.
    common_code: u64,
    /// For each codelet, which tiles have it.
    codelets: FxHashMap<Arc<str>, Vec<bool>>,
}

impl Overheads {
    pub fn kinds(&self, tile: usize) -> [(&'static str, u64); 3] {
        let code = self.code[tile] + self.common_code;
        [
            ("vertex_state", self.vertex_state[tile]),
            ("code", code),
            ("exchange_code", self.exchange_code[tile]),
        ]
    }
}

pub(super) struct Pricer<'a> {
    graph: &'a Graph,
    target: &'a Target,
    layouts: &'a Layouts,
    tally: Tally<'a>,
    overheads: Overheads,
    stages: Vec<(Step, Arc<Detail>)>,
    buffers: Vec<(u32, u64)>,
    placed: Placed,
    known: FxHashMap<Work, Known>,
    /// Equal lists are kept once.
    span_lists: FxHashSet<Arc<[Span]>>,
    buffer_lists: FxHashSet<Arc<[(u32, u64)]>>,
    /// A stage that takes no time on any tile, to build the others from.
    blank: (Step, Arc<Detail>),
}

impl<'a> Pricer<'a> {
    pub fn new(graph: &'a Graph, layouts: &'a Layouts) -> Self {
        let zeros = || vec![0; graph.target.tiles() as usize];
        let overheads = Overheads {
            vertex_state: zeros(),
            code: zeros(),
            exchange_code: zeros(),
            common_code: 0,
            codelets: FxHashMap::default(),
        };
        let blank = Step {
            name: "".into(),
            phase: Phase::Control,
            barrier: Barrier::None,
            spans: Arc::new([]),
            bytes: 0,
            flops: 0,
            vertex: "".into(),
            tensors: "".into(),
            transfers: Arc::new([]),
            traffic: Arc::new([]),
            live_bytes: 0,
        };
        Self {
            graph,
            target: &graph.target,
            layouts,
            tally: Tally::new(&graph.target),
            overheads,
            stages: Vec::new(),
            buffers: Vec::new(),
            placed: Placed::default(),
            known: FxHashMap::default(),
            span_lists: FxHashSet::default(),
            buffer_lists: FxHashSet::default(),
            blank: (blank, Arc::new(Detail::Plain)),
        }
    }

    pub fn into_overheads(self) -> Overheads {
        self.overheads
    }

    pub fn price(&mut self, step: &graph::Step) -> Priced {
        interrupt::check();
        let before = step.unrolled.then(|| self.overheads.clone());
        match &step.action {
            Action::Map(maps) => self.maps(maps),
            Action::Copy(copies) => self.copies(copies),
            Action::Reduce(reductions) => self.reductions(reductions),
            Action::Indexed(indexed) => self.indexed(indexed),
            Action::Amp(amp) => self.amp(amp),
            Action::User(vertices) => self.user(vertices),
            Action::Collective(exchange) => self.collective(exchange),
            Action::Sync => self.sync(),
            Action::Decide(predicate) => self.decide(predicate),
            Action::Require(_) => {}
            Action::LoopTrip => self.whole_chip(Phase::Control, Barrier::None, self.target.loop_trip(), 0),
            Action::Call => self.whole_chip(Phase::Control, Barrier::None, self.target.call(), 0),
        }
        if let Some(before) = before {
            self.overheads = before;
        }
        let buffers = summed_by_tile(std::mem::take(&mut self.buffers), u64::saturating_add);
        Priced { stages: std::mem::take(&mut self.stages), buffers: intern(&mut self.buffer_lists, &buffers) }
    }

    fn decide(&mut self, predicate: &Tensor) {
        self.send_scalar(predicate, &(0..self.target.tiles()).collect::<Vec<_>>());
        if !self.end_exchange() {
            self.sync();
        }
        self.whole_chip(Phase::Control, Barrier::None, self.target.branch(), 0);
    }

    fn sync(&mut self) {
        self.whole_chip(Phase::Sync, Barrier::Chip, self.target.sync(), 0);
    }

    fn whole_chip(&mut self, phase: Phase, barrier: Barrier, cost: Cost, bytes: u64) {
        let spans =
            intern(&mut self.span_lists, &[Span { tiles: 0..self.target.tiles(), cycles: evidence(cost) }]);
        self.overheads.common_code += self.target.control_code_bytes();
        self.stages
            .push((Step { phase, barrier, spans, bytes, ..self.blank.0.clone() }, self.blank.1.clone()));
    }

    /// Multicasts one element to these tiles.
    fn send_scalar(&mut self, scalar: &Tensor, tiles: &[u32]) {
        if self.graph.replica_index.as_ref().is_none_or(|known| known.var != scalar.var) {
            let (from, place) = scalar.first_element(&self.layouts[scalar.var]);
            let message = Message::new(scalar, from, crate::geometry::Nest::line(1, &[place as i64, 0]));
            self.multicast(&[message], tiles);
        }
    }

    /// Sends these messages once, into a buffer on each of the tiles.
    fn multicast(&mut self, messages: &[Message], tiles: &[u32]) {
        self.tally.deliver(messages, tiles, tally::Sharing::Exclusive);
        let bytes: u64 = messages.iter().map(Message::bytes).sum();
        let in_place = |tile: u32| messages.iter().all(|message| message.from == tile);
        self.buffers.extend(
            tiles.iter().filter(|&&tile| !in_place(tile)).map(|&tile| (tile, bytes.next_multiple_of(4))),
        );
    }

    /// Closes the exchange of all that was sent so far. If nothing left its tile there is none, and no sync.
    fn end_exchange(&mut self) -> bool {
        let Some(exchange) = self.tally.finish(&mut self.overheads.exchange_code) else { return false };
        self.sync();
        let step = Step {
            phase: Phase::Exchange,
            spans: self.spans(exchange.tiles.iter().map(|&tile| (tile, exchange.cycles))),
            bytes: exchange.bytes,
            transfers: exchange.transfers.into(),
            traffic: exchange.traffic.into(),
            ..self.blank.0.clone()
        };
        self.stages.push((step, Arc::new(exchange.detail)));
        true
    }

    fn spans(&mut self, tiles: impl IntoIterator<Item = (u32, Cost)>) -> Arc<[Span]> {
        let mut spans: Vec<Span> = Vec::new();
        for (tile, cost) in tiles {
            match spans.last_mut() {
                Some(last) if last.tiles.end == tile && last.cycles == evidence(cost) => last.tiles.end += 1,
                _ => spans.push(Span { tiles: tile..tile + 1, cycles: evidence(cost) }),
            }
        }
        intern(&mut self.span_lists, &spans)
    }
}

fn evidence(Cost { measured, vendor, inferred }: Cost) -> Evidence {
    Evidence { measured, vendor, inferred }
}

fn intern<T: Clone + Eq + std::hash::Hash>(known: &mut FxHashSet<Arc<[T]>>, list: &[T]) -> Arc<[T]> {
    known.get(list).cloned().unwrap_or_else(|| {
        let list: Arc<[T]> = list.into();
        known.insert(list.clone());
        list
    })
}

fn summed_by_tile<T: Copy>(mut entries: Vec<(u32, T)>, add: impl Fn(T, T) -> T) -> Vec<(u32, T)> {
    entries.sort_by_key(|entry| entry.0);
    entries.dedup_by(|next, kept| {
        if next.0 == kept.0 {
            kept.1 = add(kept.1, next.1);
        }
        next.0 == kept.0
    });
    entries
}
