//! Adds up the messages of one exchange. The fabric has no contention, so its time is the longest flight plus
//! the words of the busiest [lane](super::lanes).

use isa::{Cost, Target};
use rustc_hash::FxHashSet;
use traces::profile::Transfer;
use vertices::kernel::mix;

use super::lanes::{Endpoint, LaneLoad, Lanes};
use super::step_price::Cause;
use super::traffic::Traffic;
use crate::geometry::{Nest, Request, pack};
use crate::ids::VarId;
use crate::tiling::{Message, SENDER};

/// How some messages relate to the rest of their exchange.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// No other delivery has these elements, and what is on its tile already stays there.
    Exclusive,
    /// Other tiles may want some of the same elements, which are then multicast.
    Overlapping,
    /// As `Exclusive`, but a tile also sends itself what it has already, so that the exchange does the whole copy.
    WithLoopback,
}

pub(super) struct Exchange<'a> {
    target: &'a Target,
    lanes: Lanes,
    traffic: Traffic,
    /// The cycles of the longest flight.
    latency: u64,
    /// What overlapping deliveries ask of each sender, by sender, variable and element size.
    requests: FxHashSet<((u32, VarId, u8), Nest)>,
}

/// An exchange in which something leaves its tile.
pub(super) struct TimedExchange {
    pub cycles: Cost,
    /// Each tile that takes part, in rising order, with the bytes of its exchange code.
    pub code: Vec<(u32, u64)>,
    pub traffic: Traffic,
    pub cause: Cause,
}

impl<'a> Exchange<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            lanes: Lanes::default(),
            traffic: Traffic::default(),
            latency: 0,
            requests: FxHashSet::default(),
        }
    }

    /// Every one of `receivers` takes every message, which is sent once.
    pub fn deliver(&mut self, messages: &[Message], receivers: &[u32], delivery: Delivery) {
        for message in messages {
            let (from, bytes) = (message.from, message.bytes());
            let load = LaneLoad::of(self.target, &message.nest, message.element_size);
            let start = message.nest.offset(SENDER) as u64;
            let signature = mix(mix(message.var.raw().into(), from.into()), mix(start, bytes));
            let (mut other_tiles, mut is_sent) = (0, false);
            for &to in receivers.iter().filter(|&&to| to != from || delivery == Delivery::WithLoopback) {
                let end = self.lanes.of(to);
                end.received.add(load);
                end.signature = end.signature.wrapping_add(signature);
                is_sent = true;
                if to != from {
                    other_tiles += 1;
                    self.cross(Transfer { from, to, bytes });
                }
            }
            if is_sent && delivery == Delivery::Overlapping {
                self.requests
                    .insert(((from, message.var, message.element_size), message.nest.select([SENDER])));
            } else if is_sent {
                self.lanes.of(from).sent.add(load);
            }
            self.traffic.count(message.var, bytes.saturating_mul(other_tiles));
        }
    }

    /// Lets each pair among the `receivers` take these messages, which were delivered, on both its lanes.
    pub fn share_lanes(&mut self, messages: &[Message], receivers: &[u32]) {
        let load = |message: &Message| {
            (message.from, LaneLoad::of(self.target, &message.nest, message.element_size))
        };
        let loads: Vec<_> = messages.iter().map(load).collect();
        let pairs =
            receivers.array_windows().filter(|&&[tile, next]| self.target.partner(tile) == Some(next));
        for &tile in pairs.flatten() {
            let received = loads.iter().filter(|&&(from, _)| from != tile);
            self.lanes.of(tile).shared_words += received.map(|(_, load)| load.words).sum::<u64>();
        }
    }

    /// Adds messages whose pairs of tiles are known only at run time. Each sender and receiver comes with the
    /// most bytes that it could have, and `bytes` is what is received in all.
    pub fn deliver_worst_case(
        &mut self,
        var: VarId,
        senders: &[(u32, u64)],
        receivers: &[(u32, u64)],
        bytes: u64,
    ) {
        let busiest = |ends: &[(u32, u64)]| ends.iter().copied().max_by_key(|&(_, bytes)| bytes);
        let (Some((sender, most_sent)), Some((receiver, _)), 1..) =
            (busiest(senders), busiest(receivers), bytes)
        else {
            return;
        };
        let word = self.target.exchange_word_bytes();
        for &(from, sent) in senders {
            self.lanes.of(from).sent.add(LaneLoad { words: sent.div_ceil(word), messages: 1 });
            self.latency = self.latency.max(self.target.latency(from, receiver));
        }
        let all_wanted: u128 = receivers.iter().map(|&(_, wanted)| u128::from(wanted)).sum();
        for &(to, wanted) in receivers.iter().filter(|&&(_, wanted)| wanted > 0) {
            let end = self.lanes.of(to);
            end.received
                .add(LaneLoad { words: wanted.div_ceil(word), messages: wanted.div_ceil(most_sent.max(1)) });
            end.signature = mix(end.signature, to.into());
            let share = u128::from(bytes) * u128::from(wanted) / all_wanted;
            self.cross(Transfer { from: sender, to, bytes: share as u64 });
        }
        self.traffic.count(var, bytes);
    }

    #[inline]
    fn cross(&mut self, transfer: Transfer) {
        self.latency = self.latency.max(self.target.latency(transfer.from, transfer.to));
        self.traffic.add(transfer, self.target.tiles());
    }

    /// `None` if nothing leaves its tile, for then there is no exchange.
    pub fn time(self) -> Option<TimedExchange> {
        let Self { target, mut lanes, traffic, latency, requests } = self;
        if traffic.is_empty() {
            return None;
        }
        send_each_once(target, requests, &mut lanes);
        let ((sender, most_sent), (receiver, most_received)) =
            (lanes.busiest(|end| end.sent.words), lanes.busiest(Endpoint::own_lane_words));
        let (sender, receiver) = ((sender, most_sent.sent.words), (receiver, most_received.received.words));
        let paired = lanes.are_paired(target) && lanes.active().all(|(_, end)| end.shared_words == 0);
        let cycles = target.exchange(latency, sender.1.max(most_received.own_lane_words()), paired);
        let messages = lanes.active().map(|(_, end)| end.received.messages).sum();
        let cause = Cause::Exchange {
            sender,
            receiver,
            latency,
            paired,
            shared: most_received.shared_words,
            messages,
            variables: traffic.variables(),
        };
        let code = lanes
            .active()
            .map(|(tile, end)| (tile, target.exchange_code_bytes(end.sent.messages, end.received.messages)));
        Some(TimedExchange { cycles, code: code.collect(), traffic, cause })
    }
}

/// A multicast is sent once, so a sender's load is the union of what it was asked for.
fn send_each_once(target: &Target, requests: FxHashSet<((u32, VarId, u8), Nest)>, lanes: &mut Lanes) {
    let (keys, mut nests): (Vec<_>, Vec<Nest>) = requests.into_iter().unzip();
    let requests: Vec<_> =
        keys.into_iter().enumerate().map(|(nest, key)| Request { key, nest, walk: SENDER }).collect();
    for ((from, _, element_size), part) in pack(&mut nests, &requests, |_, _| 0) {
        lanes.of(from).sent.add(LaneLoad::of(target, &part, element_size));
    }
}
