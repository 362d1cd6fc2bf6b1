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

    fn transfer(&self, latency_ns: Parameter, bytes_per_second: Parameter, bytes: u64) -> Cost {
        self.delay(latency_ns) + self.payload(bytes_per_second, bytes)
    }

    /// Prices a copy through a machine's gateway, which carries `all_bytes` while the copy lasts.
    pub fn shared_copy(&self, is_remote: bool, bytes: u64, all_bytes: u64) -> Cost {
        let (alone, latency_ns) = match is_remote {
            true => (self.remote_copy(bytes), Parameter::RemoteLatencyNs),
            false => (self.host_copy(bytes), Parameter::HostLatencyNs),
        };
        let shared = self.transfer(latency_ns, Parameter::HostLinkBytesPerSecond, all_bytes);
        if all_bytes > bytes && shared.total() > alone.total() { shared } else { alone }
    }

    pub(crate) fn delay(&self, nanoseconds: Parameter) -> Cost {
        Cost::new(self.cycles_for(self.value(nanoseconds), 1_000_000_000), self.evidence(nanoseconds))
    }

    pub(crate) fn payload(&self, bytes_per_second: Parameter, bytes: u64) -> Cost {
        Cost::new(self.cycles_for(bytes, self.value(bytes_per_second)), self.evidence(bytes_per_second))
    }

    fn cycles_for(&self, amount: u64, per_second: u64) -> u64 {
        let exact = (u128::from(amount) * u128::from(self.clock_hz())).div_ceil(per_second.into());
        u64::try_from(exact).unwrap_or(u64::MAX)
    }
}
