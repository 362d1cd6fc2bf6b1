//! What an exchange moves from where to where, for traces and reports. None of it changes a cycle.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use traces::profile::{TRAFFIC_GROUPS, Transfer, traffic_group};

use crate::ids::VarId;

/// How many of an exchange's largest transfers are kept for a trace's flows.
const KEPT_TRANSFERS: usize = 8;

#[derive(Default)]
pub(super) struct Traffic {
    /// The largest comes first.
    pub largest: Vec<Transfer>,
    /// The bytes from each group of tiles to each other, row by row. It is empty until the first transfer.
    matrix: Vec<u64>,
    by_variable: FxHashMap<VarId, u64>,
}

impl Traffic {
    pub fn is_empty(&self) -> bool {
        self.largest.is_empty()
    }

    /// Records a transfer between two of the chip's `tiles`.
    #[inline]
    pub fn add(&mut self, transfer: Transfer, tiles: u32) {
        let Transfer { from, to, bytes } = transfer;
        self.matrix.resize(TRAFFIC_GROUPS.pow(2) as usize, 0);
        let cell = &mut self.matrix
            [(traffic_group(from, tiles) * TRAFFIC_GROUPS + traffic_group(to, tiles)) as usize];
        *cell = cell.saturating_add(bytes);
        if self.largest.get(KEPT_TRANSFERS - 1).is_none_or(|least| least.bytes < bytes) {
            self.largest.truncate(KEPT_TRANSFERS - 1);
            self.largest.insert(self.largest.partition_point(|kept| kept.bytes >= bytes), transfer);
        }
    }

    /// Records that tiles received these bytes of a variable from other tiles.
    pub fn count(&mut self, var: VarId, bytes: u64) {
        if bytes > 0 {
            let total = self.by_variable.entry(var).or_default();
            *total = total.saturating_add(bytes);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.by_variable.values().copied().fold(0, u64::saturating_add)
    }

    /// The variable with the most bytes comes first.
    pub fn variables(&self) -> Vec<(VarId, u64)> {
        let mut variables: Vec<_> = self.by_variable.iter().map(|(&var, &bytes)| (var, bytes)).collect();
        variables.sort_unstable_by_key(|&(var, bytes)| (Reverse(bytes), var));
        variables
    }

    pub fn between_groups(&self) -> impl Iterator<Item = Transfer> {
        let cells = (0..).zip(&self.matrix).filter(|&(_, &bytes)| bytes > 0);
        cells.map(|(cell, &bytes)| Transfer { from: cell / TRAFFIC_GROUPS, to: cell % TRAFFIC_GROUPS, bytes })
    }
}
