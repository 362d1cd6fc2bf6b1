//! The words at each tile's end of an exchange. A tile has one lane in and one out, each of a word a cycle.

use isa::Target;

use crate::geometry::Nest;
use crate::tiling::SENDER;

/// What passes one way through a lane.
#[derive(Clone, Copy, Default)]
pub(super) struct LaneLoad {
    pub words: u64,
    pub messages: u64,
}

impl LaneLoad {
    /// Each contiguous run in the sender's memory starts on a word of its own.
    pub fn of(target: &Target, message: &Nest, element_size: u8) -> Self {
        let run = message.run(&[SENDER]);
        let words =
            message.elements() / run * (run * u64::from(element_size)).div_ceil(target.exchange_word_bytes());
        Self { words, messages: words.div_ceil(target.max_message_words()) }
    }

    pub fn add(&mut self, other: Self) {
        self.words = self.words.saturating_add(other.words);
        self.messages = self.messages.saturating_add(other.messages);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Endpoint {
    pub sent: LaneLoad,
    pub received: LaneLoad,
    /// A hash of what it receives, which is equal on tiles that receive the same data.
    pub signature: u64,
    /// The received words of a matmul's block that its partner takes too, so that they come on both lanes.
    pub shared_words: u64,
}

impl Endpoint {
    /// The received words that come on its own lane.
    pub fn own_lane_words(&self) -> u64 {
        self.received.words - self.shared_words / 2
    }

    fn receives_the_same(&self, other: &Self) -> bool {
        self.received.words > 0 && self.signature == other.signature
    }

    /// Whether this tile's part can go over its own lane and its partner's together.
    fn can_use_both_lanes(&self, partner: &Self) -> bool {
        let only_one_sends = self.sent.words == 0 || partner.sent.words == 0;
        let partner_only_sends = partner.sent.words > 0 && partner.received.words == 0;
        only_one_sends && (self.received.words == 0 || self.receives_the_same(partner) || partner_only_sends)
    }
}

/// Every tile's endpoint, by tile. The list grows only as far as the highest tile that takes part.
#[derive(Default)]
pub(super) struct Lanes(Vec<Endpoint>);

impl Lanes {
    #[inline]
    pub fn of(&mut self, tile: u32) -> &mut Endpoint {
        if self.0.len() <= tile as usize {
            self.0.resize(tile as usize + 1, Endpoint::default());
        }
        &mut self.0[tile as usize]
    }

    /// The tiles that take part, in rising order.
    pub fn active(&self) -> impl Iterator<Item = (u32, &Endpoint)> + Clone {
        (0..).zip(&self.0).filter(|(_, end)| end.sent.messages > 0 || end.received.messages > 0)
    }

    /// The first of the tiles with the most `words`.
    pub fn busiest(&self, words: fn(&Endpoint) -> u64) -> (u32, Endpoint) {
        let busiest = self.active().min_by_key(|(_, end)| std::cmp::Reverse(words(end)));
        busiest.map(|(tile, end)| (tile, *end)).unwrap_or_default()
    }

    /// Whether the exchange runs at twice the rate: every tile can borrow its partner's lane, and some pair
    /// gains from it by receiving the same data.
    pub fn are_paired(&self, target: &Target) -> bool {
        let partner =
            |tile| target.partner(tile).map(|other| self.0.get(other as usize).copied().unwrap_or_default());
        let mut pairs = self.active().map(|(tile, own)| (own, partner(tile)));
        pairs.clone().all(|(own, partner)| partner.is_some_and(|partner| own.can_use_both_lanes(&partner)))
            && pairs.any(|(own, partner)| partner.is_some_and(|partner| own.receives_the_same(&partner)))
    }
}
