//! Which tracks a trace has.

use std::collections::BTreeMap;
use std::io;

use super::event::TrackId;
use super::options::{Tiles, invalid};
use super::proto::{CHILDREN_BY_RANK, CounterDescriptor, TrackDescriptor};
use crate::profile::Profile;
use crate::text::{counted, frequency, grouped};
use crate::timeline::Timing;

/// This is enough for four whole chips. Perfetto's UI crawls with many more tracks.
const MOST_TILE_TRACKS: usize = 6000;
const DEFAULT_DETAILED_REPLICAS: usize = 8;

/// Each counter's name, unit and description.
const COUNTERS: [(&str, &str, &str); 3] = [
    ("Live memory", "bytes", "What is live on the fullest tile."),
    (
        "Active tiles",
        "tiles",
        "The tiles that take part in the current step. Zero in a sync. A folded span shows its mean.",
    ),
    (
        "Exchange bandwidth",
        "bytes/cycle",
        "What the current step moves, over its length. A folded span shows its mean.",
    ),
];

pub(super) struct TrackLayout {
    /// The tiles that get a track, each with the reasons for which it was picked.
    tiles: BTreeMap<u32, Vec<&'static str>>,
    /// How many replicas, from the first, have tracks for those tiles.
    detailed_replicas: u32,
    tiles_left_out: bool,
}

/// One IPU's tracks.
pub(super) struct Tracks {
    pub group: TrackId,
    pub program: TrackId,
    pub phases: TrackId,
    /// Live memory, active tiles and exchange bandwidth.
    pub counters: [TrackId; 3],
    pub tiles: Vec<(u32, TrackId)>,
}

impl TrackLayout {
    pub fn new(profile: &Profile, timing: &Timing, choice: &Tiles) -> io::Result<Self> {
        let count = profile.chip.tiles;
        let mut tiles: BTreeMap<_, _> = match choice {
            Tiles::Default => tiles_that_matter(profile, timing),
            Tiles::All => (0..count).map(|tile| (tile, Vec::new())).collect(),
            Tiles::List(tiles) => tiles.iter().map(|&tile| (tile, Vec::new())).collect(),
        };
        if let Some((tile, _)) = tiles.range(count..).next() {
            return Err(invalid(format!(
                "there is no tile {tile} to trace: the target's tiles are 0:{count}"
            )));
        }
        let first_left_out = tiles.keys().nth(MOST_TILE_TRACKS).copied();
        tiles.retain(|&tile, _| first_left_out.is_none_or(|end| tile < end));
        let room = if *choice == Tiles::Default {
            DEFAULT_DETAILED_REPLICAS
        } else {
            MOST_TILE_TRACKS / tiles.len().max(1)
        };
        Ok(Self {
            tiles,
            detailed_replicas: profile.replicas.min(room as u32),
            tiles_left_out: first_left_out.is_some(),
        })
    }

    pub fn tracks(&self, replica: u32) -> Tracks {
        let group = 1 + u64::from(replica) * (6 + self.tiles.len() as u64);
        let tiles = self.tiles.keys().copied().zip(group + 6..).filter(|_| replica < self.detailed_replicas);
        Tracks {
            group,
            program: group + 1,
            phases: group + 2,
            counters: [3, 4, 5].map(|i| group + i),
            tiles: tiles.collect(),
        }
    }

    pub fn note(&self, profile: &Profile) -> Option<String> {
        (self.tiles_left_out || self.detailed_replicas < profile.replicas).then(|| {
            let (tiles, ipus) =
                (counted(self.tiles.len() as u64, "tile"), counted(self.detailed_replicas.into(), "IPU"));
            format!(
                "only {tiles} of the first {ipus} have tracks; a trace has room for {}",
                grouped(MOST_TILE_TRACKS as u64)
            )
        })
    }

    pub fn descriptors(&self, profile: &Profile, real_time: bool) -> impl Iterator<Item = TrackDescriptor> {
        (0..profile.replicas).flat_map(move |replica| self.describe_ipu(profile, replica, real_time))
    }

    fn describe_ipu(&self, profile: &Profile, replica: u32, real_time: bool) -> Vec<TrackDescriptor> {
        let (tracks, chip) = (self.tracks(replica), &profile.chip);
        let child = |uuid: TrackId, name: &str, description: &str| TrackDescriptor {
            uuid: Some(uuid),
            name: Some(name.into()),
            parent_uuid: Some(tracks.group),
            sibling_order_rank: Some((uuid - tracks.group) as i32),
            description: (!description.is_empty()).then(|| description.into()),
            ..TrackDescriptor::default()
        };
        let name = format!("IPU {replica}{}", if real_time { "" } else { " (1 ns = 1 cycle)" });
        let about =
            format!("{}: {} at {}.", chip.name, counted(chip.tiles.into(), "tile"), frequency(chip.clock_hz));
        let mut descriptors = vec![
            TrackDescriptor {
                parent_uuid: None,
                child_ordering: Some(CHILDREN_BY_RANK),
                ..child(tracks.group, &name, &about)
            },
            child(
                tracks.program,
                "Program",
                "The ops, on the critical tile: the last to reach the next barrier.",
            ),
            child(tracks.phases, "Phases", "What the critical tile is doing."),
        ];
        descriptors.extend(tracks.counters.iter().zip(COUNTERS).map(|(&uuid, (name, unit, description))| {
            TrackDescriptor { counter: Some(CounterDescriptor::of(unit)), ..child(uuid, name, description) }
        }));
        descriptors.extend(
            tracks
                .tiles
                .iter()
                .map(|(tile, uuid)| child(*uuid, &format!("Tile {tile}"), &self.tiles[tile].join(" "))),
        );
        descriptors
    }
}

fn tiles_that_matter(profile: &Profile, timing: &Timing) -> BTreeMap<u32, Vec<&'static str>> {
    let tiles = 0..profile.chip.tiles;
    let busy = |tile: &u32| timing.ipus[0].computing[*tile as usize];
    let ran = profile.steps.iter().zip(&timing.steps).filter(|(_, timed)| timed.count > 0);
    let largest =
        ran.filter_map(|(step, _)| step.transfers.first()).rev().max_by_key(|transfer| transfer.bytes);
    let picks = [
        (Some(0), "The first tile."),
        (tiles.clone().rev().max_by_key(busy), "The busiest tile."),
        (tiles.min_by_key(busy), "The idlest tile."),
        (Some(profile.memory.fullest_tile), "The fullest tile."),
        (largest.map(|transfer| transfer.from), "It sends the largest transfer."),
        (largest.map(|transfer| transfer.to), "It receives the largest transfer."),
    ];
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for (tile, reason) in picks {
        if let Some(tile) = tile {
            reasons.entry(tile).or_default().push(reason);
        }
    }
    reasons
}
