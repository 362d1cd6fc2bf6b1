//! Adding up an exchange: the words at each end, and so its time.

use isa::{BlockWords, Cost, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use traces::profile::{TRAFFIC_GROUPS, Transfer, traffic_group};
use vertices::kernel::mix;

use super::Detail;
use crate::geometry::{Nest, Request, pack};
use crate::graph::VarId;
use crate::plan::Message;

/// How many of an exchange's largest transfers are kept for a trace's flows.
const KEPT_TRANSFERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    /// No other delivery has these elements.
    Exclusive,
    /// Other tiles may want some of the same elements, which are then multicast.
    Overlapping,
    /// Exclusive, and what stays on a tile goes through the exchange with the rest.
    Riding,
}

pub(super) struct Tally<'a> {
    target: &'a Target,
    ends: Vec<End>,
    active: Vec<u32>,
    /// What each sender was asked for by overlapping deliveries, with its element size.
    asked: FxHashSet<((u32, VarId, u8), Nest)>,
    latency: u64,
    bytes: u64,
    variables: FxHashMap<VarId, u64>,
    transfers: Vec<Transfer>,
    traffic: Vec<u64>,
    /// Some element left its tile.
    crossed: bool,
    /// It moves a matmul's blocks.
    blocks: bool,
}

#[derive(Clone, Copy, Default)]
struct End {
    sent: Load,
    received: Load,
    /// Equal on tiles that receive the same data.
    signature: u64,
    /// The received words that its partner takes too, so that they come on both lanes.
    shared_words: u64,
}

#[derive(Clone, Copy, Default)]
struct Load {
    words: u64,
    messages: u64,
}

pub(super) struct Exchange {
    pub tiles: Vec<u32>,
    pub cycles: Cost,
    pub bytes: u64,
    pub transfers: Vec<Transfer>,
    pub traffic: Vec<Transfer>,
    pub detail: Detail,
}

impl<'a> Tally<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            ends: vec![End::default(); target.tiles() as usize],
            active: Vec::new(),
            asked: FxHashSet::default(),
            latency: 0,
            bytes: 0,
            variables: FxHashMap::default(),
            transfers: Vec::new(),
            traffic: vec![0; (TRAFFIC_GROUPS * TRAFFIC_GROUPS) as usize],
            crossed: false,
            blocks: false,
        }
    }

    /// Every one of `receivers` takes every message.
    pub fn deliver(&mut self, messages: &[Message], receivers: &[u32], sharing: Sharing) {
        for message in messages {
            let (from, bytes) = (message.from, message.bytes());
            let load = self.load(&message.nest, message.element_size);
            let signature =
                mix(mix(message.var as u64, from.into()), mix(message.nest.offset(0) as u64, bytes));
            let (mut copies, mut sent) = (0, false);
            for &to in receivers.iter().filter(|&&to| to != from || sharing == Sharing::Riding) {
                let end = self.end(to);
                end.received.add(load);
                end.signature = end.signature.wrapping_add(signature);
                sent = true;
                if to != from {
                    copies += 1;
                    self.cross(Transfer { from, to, bytes });
                }
            }
            if sent && sharing == Sharing::Overlapping {
                self.asked.insert(((from, message.var, message.element_size), message.nest.select([0])));
            } else if sent {
                self.end(from).sent.add(load);
            }
            self.count(message.var, bytes.saturating_mul(copies));
        }
    }

    /// Delivers a block of a matmul's operand. Pairs of tiles share their lanes for the one that `streams`.
    pub fn deliver_block(&mut self, messages: &[Message], receivers: &[u32], streams: bool) {
        self.deliver(messages, receivers, Sharing::Riding);
        self.blocks = true;
        let words: u64 =
            messages.iter().map(|message| self.load(&message.nest, message.element_size).words).sum();
        for pair in
            receivers.windows(2).filter(|pair| streams && self.target.partner(pair[0]) == Some(pair[1]))
        {
            pair.iter().for_each(|&tile| self.ends[tile as usize].shared_words += words);
        }
    }

    /// An exchange whose pairs are not known: the most bytes at each end, and the bytes received in all.
    pub fn bound(&mut self, var: VarId, senders: &[(u32, u64)], receivers: &[(u32, u64)], bytes: u64) {
        let (Some(&(sender, most)), Some(&(receiver, _))) = (largest(senders), largest(receivers)) else {
            return;
        };
        if bytes == 0 {
            return;
        }
        let word = self.target.exchange_word_bytes();
        for &(from, bytes) in senders {
            self.end(from).sent.add(Load { words: bytes.div_ceil(word), messages: 1 });
            self.latency = self.latency.max(self.target.latency(from, receiver));
        }
        let wanted: u128 = receivers.iter().map(|end| u128::from(end.1)).sum();
        for &(to, own) in receivers.iter().filter(|end| end.1 > 0) {
            let end = self.end(to);
            end.received.add(Load { words: own.div_ceil(word), messages: own.div_ceil(most.max(1)) });
            end.signature = mix(end.signature, to.into());
            self.cross(Transfer {
                from: sender,
                to,
                bytes: (u128::from(bytes) * u128::from(own) / wanted) as u64,
            });
        }
        self.count(var, bytes);
    }

    /// Each run of a message starts on a word of its own.
    fn load(&self, nest: &Nest, element_size: u8) -> Load {
        let run = nest.run(&[0]);
        let words = nest.elements() / run
            * (run * u64::from(element_size)).div_ceil(self.target.exchange_word_bytes());
        Load { words, messages: words.div_ceil(self.target.max_message_words()) }
    }

    fn end(&mut self, tile: u32) -> &mut End {
        let end = &mut self.ends[tile as usize];
        if end.sent.messages == 0 && end.received.messages == 0 {
            self.active.push(tile);
        }
        end
    }

    fn count(&mut self, var: VarId, bytes: u64) {
        if bytes > 0 {
            self.bytes = self.bytes.saturating_add(bytes);
            let total = self.variables.entry(var).or_default();
            *total = total.saturating_add(bytes);
        }
    }

    fn cross(&mut self, transfer: Transfer) {
        let Transfer { from, to, bytes } = transfer;
        self.crossed = true;
        self.latency = self.latency.max(self.target.latency(from, to));
        let tiles = self.target.tiles();
        let cell = &mut self.traffic
            [(traffic_group(from, tiles) * TRAFFIC_GROUPS + traffic_group(to, tiles)) as usize];
        *cell = cell.saturating_add(bytes);
        if self.transfers.get(KEPT_TRANSFERS - 1).is_none_or(|least| least.bytes < bytes) {
            self.transfers.truncate(KEPT_TRANSFERS - 1);
            self.transfers.insert(self.transfers.partition_point(|kept| kept.bytes >= bytes), transfer);
        }
    }

    /// A multicast is sent once, so a sender's load is the union of what it was asked for.
    fn send_what_was_asked(&mut self) {
        let (keys, mut nests): (Vec<_>, Vec<Nest>) = std::mem::take(&mut self.asked).into_iter().unzip();
        let requests: Vec<_> =
            keys.into_iter().enumerate().map(|(nest, key)| Request { key, nest, walk: 0 }).collect();
        for ((from, _, element_size), part) in pack(&mut nests, &requests, |_, _| 0) {
            let load = self.load(&part, element_size);
            self.end(from).sent.add(load);
        }
    }

    /// Whether all receivers come in pairs that take the same data, from senders whose partners send nothing.
    fn is_paired(&self, tiles: &[u32]) -> bool {
        let ends = || {
            tiles.iter().map(|&tile| {
                (self.ends[tile as usize], self.target.partner(tile).map(|p| self.ends[p as usize]))
            })
        };
        let shares = |own: &End, partner: &End| own.received.words > 0 && own.signature == partner.signature;
        let can_lend = |(own, partner): (End, Option<End>)| {
            partner.is_some_and(|partner| {
                let beside_sender = partner.sent.words > 0 && partner.received.words == 0;
                (own.sent.words == 0 || partner.sent.words == 0)
                    && (own.received.words == 0 || shares(&own, &partner) || beside_sender)
            })
        };
        ends().all(can_lend)
            && ends().any(|(own, partner)| partner.is_some_and(|partner| shares(&own, &partner)))
    }

    /// The exchange of all that was delivered, unless nothing left its tile. Adds to each tile's exchange code.
    pub fn finish(&mut self, code: &mut [u64]) -> Option<Exchange> {
        self.send_what_was_asked();
        let mut tiles = std::mem::take(&mut self.active);
        tiles.sort_unstable();
        tiles.dedup();
        let exchange = std::mem::take(&mut self.crossed).then(|| self.summary(tiles.clone()));
        self.blocks = false;
        for tile in tiles {
            let End { sent, received, .. } = std::mem::take(&mut self.ends[tile as usize]);
            if exchange.is_some() {
                let bytes = self.target.exchange_code_bytes(sent.messages, received.messages);
                code[tile as usize] = code[tile as usize].saturating_add(bytes);
            }
        }
        exchange
    }

    fn summary(&mut self, tiles: Vec<u32>) -> Exchange {
        let busiest = |words: fn(&End) -> u64| {
            tiles
                .iter()
                .rev()
                .map(|&tile| (tile, words(&self.ends[tile as usize])))
                .max_by_key(|end| end.1)
                .unwrap_or_default()
        };
        let (sender, receiver) = (busiest(|end| end.sent.words), busiest(|end| end.received.words));
        let (paired, latency) = (!self.blocks && self.is_paired(&tiles), std::mem::take(&mut self.latency));
        let in_turn = self.blocks.then(|| {
            let (tile, _) = busiest(|end| end.sent.words + end.received.words - end.shared_words / 2);
            let end = self.ends[tile as usize];
            (
                tile,
                BlockWords { sent: end.sent.words, received: end.received.words, shared: end.shared_words },
            )
        });
        let messages = tiles.iter().map(|&tile| self.ends[tile as usize].received.messages).sum();
        let mut variables: Vec<(VarId, u64)> = self.variables.drain().collect();
        variables.sort_unstable_by_key(|&(var, bytes)| (std::cmp::Reverse(bytes), var));
        let cells = (0..).zip(&mut self.traffic).filter(|(_, bytes)| **bytes > 0);
        let traffic = cells.map(|(cell, bytes)| Transfer {
            from: cell / TRAFFIC_GROUPS,
            to: cell % TRAFFIC_GROUPS,
            bytes: std::mem::take(bytes),
        });
        Exchange {
            tiles,
            cycles: match in_turn {
                Some((_, words)) => self.target.block_exchange(latency, words),
                None => self.target.exchange(latency, sender.1.max(receiver.1), paired),
            },
            bytes: std::mem::take(&mut self.bytes),
            traffic: traffic.collect(),
            transfers: std::mem::take(&mut self.transfers),
            detail: Detail::Exchange { sender, receiver, latency, paired, in_turn, messages, variables },
        }
    }
}

impl Load {
    fn add(&mut self, other: Load) {
        self.words = self.words.saturating_add(other.words);
        self.messages = self.messages.saturating_add(other.messages);
    }
}

fn largest(ends: &[(u32, u64)]) -> Option<&(u32, u64)> {
    ends.iter().max_by_key(|end| end.1)
}
