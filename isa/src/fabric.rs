//! The exchange fabric and the chip-wide costs of control flow.

use crate::evidence::Cost;
use crate::target::Parameter::{self, ColumnLatency, ExchangeLatency, RowLatency};
use crate::target::Target;

impl Target {
    /// A tile's column and row. Tiles are numbered along the rows, and the tiles of an island share one
    /// position.
    #[inline]
    pub fn position(&self, tile: u32) -> (u32, u32) {
        let island = tile / self.value(Parameter::TilesPerIsland) as u32;
        let columns = self.value(Parameter::Columns) as u32;
        (island % columns, island / columns)
    }

    /// The cycles from a word leaving one tile to its reaching another.
    #[inline]
    pub fn latency(&self, from: u32, to: u32) -> u64 {
        let (from, to) = (self.position(from), self.position(to));
        self.value(ExchangeLatency)
            + self.value(ColumnLatency) * u64::from(from.0.abs_diff(to.0))
            + self.value(RowLatency) * u64::from(from.1.abs_diff(to.1))
    }

    /// The tile whose lane this one may borrow.
    #[inline]
    pub fn partner(&self, tile: u32) -> Option<u32> {
        Some(tile ^ 1).filter(|&other| other < self.tiles() && self.value(Parameter::PairedLanes) == 1)
    }

    /// The cycles of an exchange, without its sync. The fabric has no contention, so only the busiest sender
    /// or receiver counts.
    pub fn exchange(&self, latency: u64, busiest_words: u64, paired: bool) -> Cost {
        let distance = [ColumnLatency, RowLatency].map(|parameter| self.evidence(parameter));
        let flight = distance.into_iter().fold(self.evidence(ExchangeLatency), Ord::max);
        let rate = self.evidence(Parameter::ExchangeWordBytes);
        let payload = if paired && self.value(Parameter::PairedLanes) == 1 {
            Cost::new(busiest_words.div_ceil(2), rate.max(self.evidence(Parameter::PairedLanes)))
        } else {
            Cost::new(busiest_words, rate)
        };
        Cost::new(latency, flight) + payload
    }

    /// The bytes that a tile sends, and receives, in a cycle.
    pub fn exchange_word_bytes(&self) -> u64 {
        self.value(Parameter::ExchangeWordBytes)
    }

    /// The most words in one message. A longer transfer is cut into several.
    pub fn max_message_words(&self) -> u64 {
        self.value(Parameter::MaxMessageWords)
    }

    /// The code that a tile needs to send and receive that many messages.
    pub fn exchange_code_bytes(&self, sent: u64, received: u64) -> u64 {
        let sending = sent.saturating_mul(self.value(Parameter::SendCodeBytes));
        sending.saturating_add(received.saturating_mul(self.value(Parameter::ReceiveCodeBytes)))
    }

    /// The supervisor's code for one step that a tile takes part in.
    pub fn control_code_bytes(&self) -> u64 {
        self.value(Parameter::ControlCodeBytes)
    }

    /// The cycles from the last tile reaching a barrier to all tiles leaving it.
    pub fn sync(&self) -> Cost {
        self.cycles(Parameter::SyncCycles)
    }

    /// The cycles to count one trip of a `repeat`.
    pub fn loop_trip(&self) -> Cost {
        self.cycles(Parameter::LoopTripCycles)
    }

    /// The cycles to call a function and to return from it.
    pub fn call(&self) -> Cost {
        self.cycles(Parameter::CallCycles)
    }

    /// The cycles to branch on a predicate that has already been broadcast.
    pub fn branch(&self) -> Cost {
        self.cycles(Parameter::BranchCycles)
    }
}
