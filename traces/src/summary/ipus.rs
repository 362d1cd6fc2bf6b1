//! The figures of each IPU of a replica.

use std::fmt::{self, Formatter};

use serde::{Deserialize, Serialize};

use crate::profile::Profile;
use crate::text::{bytes, grouped, share, shortened, table};
use crate::timeline::Timing;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IpuSummary {
    pub ipu: u32,
    /// The forward stages that it runs.
    pub stages: Vec<u32>,
    pub max_tile_bytes: u64,
    /// The cycles in which it waits neither for other IPUs nor for transfers off the chip.
    pub busy_cycles: u64,
}

/// A program on one IPU has none, unless it was made from a model.
pub(super) fn summarize(profile: &Profile, timing: &Timing) -> Vec<IpuSummary> {
    if profile.model.is_none() && profile.ipus.len() == 1 {
        return Vec::new();
    }
    let ipus = (0..).zip(&profile.ipus).zip(&timing.ipus);
    ipus.map(|((ipu, own), timed)| IpuSummary {
        ipu,
        stages: own.stages.clone(),
        max_tile_bytes: own.memory.max_tile_bytes(),
        busy_cycles: timed.busy_cycles,
    })
    .collect()
}

/// Writes a row for each IPU, if there are several.
pub(super) fn write(f: &mut Formatter, ipus: &[IpuSummary], cycles: u64, limit_bytes: u64) -> fmt::Result {
    if ipus.len() < 2 {
        return Ok(());
    }
    let mut rows = vec![["IPU", "stages", "busy cycles", "busy", "fullest tile", "full"].map(String::from)];
    rows.extend(ipus.iter().map(|ipu| {
        [
            ipu.ipu.to_string(),
            shortened(&Vec::from_iter(ipu.stages.iter().map(u32::to_string)).join(", "), 32),
            grouped(ipu.busy_cycles),
            share(ipu.busy_cycles, cycles),
            bytes(ipu.max_tile_bytes),
            share(ipu.max_tile_bytes, limit_bytes),
        ]
    }));
    write!(f, "\n{}", table(&rows, 2))
}
