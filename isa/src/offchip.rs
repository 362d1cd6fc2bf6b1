//! Transfers that leave the chip. They take a fixed time, so a faster clock counts more cycles for them.

use crate::evidence::Cost;
use crate::target::{Parameter, Target};

impl Target {
    /// Prices a copy to or from the host.
    pub fn host_copy(&self, bytes: u64) -> Cost {
        self.transfer(Parameter::HostLatencyNs, Parameter::HostBytesPerSecond, bytes)
    }

    /// Prices a copy to or from streaming memory.
    pub fn remote_copy(&self, bytes: u64) -> Cost {
        self.transfer(Parameter::RemoteLatencyNs, Parameter::RemoteBytesPerSecond, bytes)
    }

    /// Prices a barrier across chips.
    pub fn link_sync(&self) -> Cost {
        self.cycles(Parameter::LinkSyncCycles)
    }

    /// Prices one reduce-scatter or all-gather of a tensor of `bytes`; an all-reduce is two.
    ///
    /// In each of `replicas - 1` rounds, every chip passes one shard to its neighbour in the ring.
    pub fn ring_pass(&self, replicas: u32, bytes: u64) -> Cost {
        let replicas = u64::from(replicas.max(1));
        let shard = bytes.div_ceil(replicas);
        self.transfer(Parameter::LinkLatencyNs, Parameter::LinkBytesPerSecond, shard) * (replicas - 1)
    }

    fn transfer(&self, latency_ns: Parameter, bytes_per_second: Parameter, bytes: u64) -> Cost {
        let cycles = |amount: u64, per_second: u64| {
            let exact = (u128::from(amount) * u128::from(self.clock_hz())).div_ceil(per_second.into());
            u64::try_from(exact).unwrap_or(u64::MAX)
        };
        Cost::new(cycles(self.value(latency_ns), 1_000_000_000), self.evidence(latency_ns))
            + Cost::new(cycles(bytes, self.value(bytes_per_second)), self.evidence(bytes_per_second))
    }
}
