//! How IPUs are wired, and what it costs to move data between them.
//!
//! The IPUs of a rack form a ladder. A replica takes a piece of it whose size is a power of two, and numbers
//! its IPUs round that piece's edge, so that each is next to the one before it. Two replicas of four:
//!
//! ```text
//! 0 -- 1 -- 0 -- 1    a rail
//! |    |    |    |    the rungs
//! 3 -- 2 -- 3 -- 2    a rail
//! ```

use std::collections::BTreeMap;

use crate::evidence::Cost;
use crate::target::Parameter::{self, *};
use crate::target::Target;

/// Bytes that go from one IPU of a replica to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crossing {
    pub from: u32,
    pub to: u32,
    pub bytes: u64,
}

/// The neighbouring IPUs whose links take longest over an exchange, and that exchange's longest route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkLoad {
    /// What those links carry one way.
    pub bytes: u64,
    /// The parameter that counts them: `RungLinks` or `RailLinks`.
    pub links: Parameter,
    pub hops: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    rung: u32,
    rail: u32,
}

impl Place {
    fn of(ipu: u32, ipus: u32) -> Self {
        let rungs = ipus.div_ceil(2);
        if ipu < rungs { Self { rung: ipu, rail: 0 } } else { Self { rung: 2 * rungs - 1 - ipu, rail: 1 } }
    }

    /// Data goes along its sender's rail, and then across.
    fn towards(self, end: Self) -> Option<Self> {
        match self.rung.cmp(&end.rung) {
            std::cmp::Ordering::Less => Some(Self { rung: self.rung + 1, ..self }),
            std::cmp::Ordering::Greater => Some(Self { rung: self.rung - 1, ..self }),
            std::cmp::Ordering::Equal => (self != end).then_some(end),
        }
    }
}

impl Target {
    /// The most IPUs that a replica can have.
    pub fn ipus_per_rack(&self) -> u32 {
        self.value(IpusPerRack) as u32
    }

    /// The machine that holds an IPU of the first replica.
    pub fn machine_of(&self, ipu: u32, ipus: u32) -> u32 {
        let Place { rung, rail } = Place::of(ipu, ipus);
        (2 * rung + rail) / self.value(IpusPerMachine) as u32
    }

    /// How many replicas have IPUs in the first machine.
    pub fn replicas_per_machine(&self, replicas: u32, ipus: u32) -> u32 {
        (self.value(IpusPerMachine) as u32).div_ceil(ipus.next_power_of_two()).min(replicas)
    }

    /// Routes an exchange between the `ipus` IPUs of a replica. Each direction of a link is its own.
    pub fn link_load(&self, ipus: u32, crossings: &[Crossing]) -> LinkLoad {
        let (mut carried, mut hops) = (BTreeMap::<_, u64>::new(), 0);
        for &Crossing { from, to, bytes } in crossings {
            let (start, end) = (Place::of(from, ipus), Place::of(to, ipus));
            let route: Vec<_> = std::iter::successors(Some(start), |place| place.towards(end)).collect();
            for &hop in route.array_windows::<2>() {
                let sum = carried.entry(hop).or_default();
                *sum = sum.saturating_add(bytes);
            }
            hops = hops.max(route.len() as u32 - 1);
        }
        let loads = carried.into_iter().map(|([from, to], bytes)| LinkLoad {
            bytes,
            links: if from.rung == to.rung { RungLinks } else { RailLinks },
            hops,
        });
        let busiest = loads.max_by_key(|load| load.bytes.div_ceil(self.value(load.links)));
        busiest.unwrap_or(LinkLoad { bytes: 0, links: RungLinks, hops })
    }

    /// Prices an exchange over the links, without its sync. It is no faster than its busiest tile, which sends
    /// or receives `tile_bytes` at the rate of any exchange.
    pub fn link_exchange(&self, load: LinkLoad, tile_bytes: u64) -> Cost {
        let on_links = self.payload(LinkBytesPerSecond, load.bytes.div_ceil(self.value(load.links)));
        let payload = match tile_bytes.div_ceil(self.exchange_word_bytes()) {
            words if words > on_links.total() => Cost::new(words, self.evidence(ExchangeWordBytes)),
            _ => {
                Cost::new(on_links.total(), self.evidence(LinkBytesPerSecond).max(self.evidence(load.links)))
            }
        };
        self.delay(LinkLatencyNs) + self.delay(LinkHopNs) * load.hops.saturating_sub(1).into() + payload
    }

    /// How many replicas of `ipus` IPUs a rack holds.
    pub fn replicas_per_rack(&self, ipus: u32) -> u32 {
        (self.ipus_per_rack() / ipus.next_power_of_two()).max(1)
    }

    /// Prices one reduce-scatter or all-gather of a tensor of `bytes`; an all-reduce is two.
    ///
    /// An IPU and its counterparts in the rack form a ring. In each round, each passes half a shard to either
    /// neighbour. Those that then hold the same shard in different racks do the same through the gateways.
    pub fn ring_pass(&self, replicas: u32, ipus: u32, bytes: u64) -> Cost {
        let in_rack = replicas.clamp(1, self.replicas_per_rack(ipus));
        let (racks, shard) = (u64::from(replicas.div_ceil(in_rack).max(1)), bytes.div_ceil(in_rack.into()));
        let through_gateway = shard.div_ceil(racks).saturating_mul(self.value(IpusPerMachine));
        let between_racks =
            self.delay(GatewayLatencyNs) + self.payload(GatewayBytesPerSecond, through_gateway);
        self.link_exchange(self.ring_load(in_rack, ipus, shard), 0) * u64::from(in_rack - 1)
            + between_racks * (racks - 1)
    }

    /// One round of the rings of a rack's replicas. All the IPUs of a replica are taken to reduce at once.
    fn ring_load(&self, replicas: u32, ipus: u32, shard: u64) -> LinkLoad {
        if ipus == 1 && replicas == 2 {
            return LinkLoad { bytes: shard, links: RungLinks, hops: 1 };
        } else if ipus == 1 {
            // The ring is the ladder's edge. With an odd number, it goes through one idle IPU.
            let links = if self.value(RungLinks) < self.value(RailLinks) { RungLinks } else { RailLinks };
            return LinkLoad { bytes: shard.div_ceil(2), links, hops: 1 + replicas % 2 };
        }
        // Counterparts lie on one rail, whose links carry the rings of all the replica's IPUs on that rail.
        let (piece, bytes) = (ipus.next_power_of_two(), shard.saturating_mul(ipus.div_ceil(2).into()));
        if replicas * piece == self.ipus_per_rack() {
            return LinkLoad { bytes: bytes.div_ceil(2), links: RailLinks, hops: piece / 2 };
        }
        // On an open ladder the ring goes out by every other replica and back by the rest, so twice over each link.
        LinkLoad { bytes, links: RailLinks, hops: if replicas > 2 { piece } else { piece / 2 } }
    }
}
