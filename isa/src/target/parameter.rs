//! The numbers that describe a chip: their keys in a target file, and the values that make sense.

use std::ops::RangeInclusive;

macro_rules! parameters {
    ($($(#[$doc:meta])* $variant:ident $key:literal $range:expr,)*) => {
        /// A number in a target file, other than an instruction's slots.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Parameter { $($(#[$doc])* $variant),* }

        impl Parameter {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn key(self) -> &'static str {
                match self { $(Self::$variant => $key),* }
            }

            pub fn range(self) -> RangeInclusive<u64> {
                match self { $(Self::$variant => $range),* }
            }
        }
    };
}

const CYCLES: RangeInclusive<u64> = 0..=1_000_000_000;
const NANOSECONDS: RangeInclusive<u64> = 0..=1_000_000_000;
const RATE: RangeInclusive<u64> = 1_000..=1_000_000_000_000_000;
const CODE: RangeInclusive<u64> = 0..=65_536;

parameters! {
    Tiles "tiles" 1..=65_536,
    Workers "workers" 1..=64,
    ClockHz "clock_hz" 1_000..=1_000_000_000_000,
    TileBytes "tile_bytes" 1..=1 << 40,
    /// Stacks and start-up code, which every tile holds.
    ReservedBytes "reserved_bytes" 0..=1 << 40,
    /// The width of a load, a store and a vector. A power of two.
    DataPathBits "data_path_bits" 32..=1024,
    /// The fewest cycles between two issues of one worker.
    PipelineDepth "pipeline_depth" 1..=64,
    /// The output channels that the matrix unit works on at once.
    AmpUnits "amp_units" 1..=1024,
    /// The cycles to start a compute set's workers and to wait for them.
    WorkerLaunchCycles "worker_launch_cycles" CYCLES,
    /// The cycles of a compute set that holds only a tiny supervisor vertex.
    SupervisorVertexCycles "supervisor_vertex_cycles" CYCLES,
    /// The fixed part of a copy within a tile, launch included.
    CopyLaunchCycles "copy_launch_cycles" CYCLES,
    /// A worker's slots to copy an element that is narrower than a word to a place of its own.
    NarrowCopySlots "narrow_copy_slots" 1..=1024,
    /// This is 1 if the compiler lifts all work on scalars out of a generated codelet's loop, and 0 if it
    /// leaves in the loop the work on those that the loop's stores could overwrite.
    LiftsScalarWork "lifts_scalar_work" 0..=1,
    SyncCycles "sync_cycles" CYCLES,
    LoopTripCycles "loop_trip_cycles" CYCLES,
    CallCycles "call_cycles" CYCLES,
    BranchCycles "branch_cycles" CYCLES,
    Columns "columns" 1..=65_536,
    /// The tiles that share one column and row.
    TilesPerIsland "tiles_per_island" 1..=65_536,
    /// The latency between the two nearest tiles.
    ExchangeLatency "exchange_latency_cycles" CYCLES,
    ColumnLatency "column_latency_cycles" CYCLES,
    RowLatency "row_latency_cycles" CYCLES,
    ExchangeWordBytes "exchange_bytes_per_cycle" 1..=1024,
    /// This is 1 if a tile can borrow its partner's lane of the exchange, and otherwise 0.
    PairedLanes "paired_lanes" 0..=1,
    MaxMessageWords "max_message_words" 1..=1 << 32,
    SendCodeBytes "send_code_bytes" CODE,
    ReceiveCodeBytes "receive_code_bytes" CODE,
    ControlCodeBytes "control_code_bytes" CODE,
    HostLatencyNs "host_latency_ns" NANOSECONDS,
    HostBytesPerSecond "host_bytes_per_second" RATE,
    /// What the IPUs of one machine can move through its gateway between them, to the host or to its DRAM.
    HostLinkBytesPerSecond "host_link_bytes_per_second" RATE,
    RemoteLatencyNs "remote_latency_ns" NANOSECONDS,
    RemoteBytesPerSecond "remote_bytes_per_second" RATE,
    LinkLatencyNs "link_latency_ns" NANOSECONDS,
    /// What each hop after the first adds to that.
    LinkHopNs "link_hop_ns" NANOSECONDS,
    /// The bandwidth of one IPU-Link, each way.
    LinkBytesPerSecond "link_bytes_per_second" RATE,
    LinkSyncCycles "link_sync_cycles" CYCLES,
    /// The links between the two IPUs of a rung of the ladder.
    RungLinks "rung_links" 1..=1024,
    /// The links from an IPU to its neighbour on the next rung.
    RailLinks "rail_links" 1..=1024,
    /// The IPUs that share a gateway, and so a link to the host.
    IpusPerMachine "ipus_per_machine" 1..=1024,
    /// The IPUs of one ladder. When all are used, its ends are joined.
    IpusPerRack "ipus_per_rack" 2..=1024,
    GatewayLatencyNs "gateway_latency_ns" NANOSECONDS,
    /// The bandwidth from one machine to the other racks, each way.
    GatewayBytesPerSecond "gateway_bytes_per_second" RATE,
}
