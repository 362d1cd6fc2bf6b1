//! Which tracks a trace has.

use std::collections::BTreeMap;
use std::io;

use super::event::TrackId;
use super::options::{Options, Tiles, invalid};
use super::proto::{CHILDREN_BY_RANK, CounterDescriptor, TrackDescriptor};
use crate::profile::Profile;
use crate::schedule::Lane;
use crate::text::{counted, frequency, grouped, printable};
use crate::timeline::Timing;

/// This is enough for four whole chips. Perfetto's UI crawls with many more tracks.
const MOST_TILE_TRACKS: usize = 6000;
const DEFAULT_DETAILED_IPUS: usize = 8;

/// Each counter's name, unit and description.
const COUNTERS: [(&str, &str, &str); 3] = [
    ("Live memory", "bytes", "What is live on the fullest tile. A folded span shows its mean."),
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

/// The tiles that get a track, each with the reasons for which it was picked.
type ChosenTiles = BTreeMap<u32, Vec<&'static str>>;

/// The IPUs are numbered through all the replicas, from the first.
pub(super) struct TrackLayout {
    /// These two are indexed like [`Profile::ipus`].
    tiles: Vec<ChosenTiles>,
    has_io_lane: Vec<bool>,
    most_tiles: usize,
    all_ipus: u32,
    /// How many IPUs, from the first, have tracks for those tiles.
    detailed_ipus: u32,
    tiles_left_out: bool,
}

/// One lane's tracks.
pub(super) struct Tracks {
    pub replica: u32,
    pub lane: Lane,
    pub group: TrackId,
    pub program: TrackId,
    pub phases: TrackId,
    /// Live memory, active tiles and exchange bandwidth. The I/O tiles have none.
    pub counters: Vec<TrackId>,
    pub tiles: Vec<(u32, TrackId)>,
}

impl TrackLayout {
    pub fn new(profile: &Profile, timing: &Timing, choice: &Tiles) -> io::Result<Self> {
        let (count, ipus) = (profile.chip.tiles, 0..profile.ipus.len() as u32);
        let mut listed: ChosenTiles = match choice {
            Tiles::Default => ChosenTiles::new(),
            Tiles::All => (0..count).map(|tile| (tile, Vec::new())).collect(),
            Tiles::List(tiles) => tiles.iter().map(|&tile| (tile, Vec::new())).collect(),
        };
        if let Some((tile, _)) = listed.range(count..).next() {
            return Err(invalid(format!(
                "there is no tile {tile} to trace: the target's tiles are 0:{count}"
            )));
        }
        let first_left_out = listed.keys().nth(MOST_TILE_TRACKS).copied();
        listed.retain(|&tile, _| first_left_out.is_none_or(|end| tile < end));
        let (tiles, room): (Vec<_>, _) = match choice {
            Tiles::Default => (
                ipus.clone().map(|ipu| tiles_that_matter(profile, timing, ipu)).collect(),
                DEFAULT_DETAILED_IPUS,
            ),
            _ => (vec![listed.clone(); ipus.len()], MOST_TILE_TRACKS / listed.len().max(1)),
        };
        let all_ipus = profile.replicas * ipus.end;
        Ok(Self {
            most_tiles: tiles.iter().map(ChosenTiles::len).max().unwrap_or(0),
            tiles,
            has_io_lane: ipus
                .map(|ipu| profile.steps.iter().any(|step| step.lane == Lane::Io(ipu)))
                .collect(),
            all_ipus,
            detailed_ipus: all_ipus.min(room as u32),
            tiles_left_out: first_left_out.is_some(),
        })
    }

    /// The tracks of an IPU's compute tiles.
    pub fn tracks(&self, number: u32) -> Tracks {
        let (replica, ipu) = self.place(number);
        let group = 1 + u64::from(number) * (8 + self.most_tiles as u64);
        let tiles = self.tiles[ipu as usize].keys().copied().zip(group + 8..);
        Tracks {
            replica,
            lane: Lane::Compute(ipu),
            group,
            program: group + 1,
            phases: group + 2,
            counters: (group + 5..group + 8).collect(),
            tiles: tiles.filter(|_| number < self.detailed_ipus).collect(),
        }
    }

    fn io_tracks(&self, number: u32) -> Option<Tracks> {
        let (Tracks { replica, group, .. }, (_, ipu)) = (self.tracks(number), self.place(number));
        let (lane, program, phases) = (Lane::Io(ipu), group + 3, group + 4);
        self.has_io_lane[ipu as usize].then(|| Tracks {
            replica,
            lane,
            group,
            program,
            phases,
            counters: Vec::new(),
            tiles: Vec::new(),
        })
    }

    pub fn all_tracks(&self) -> impl Iterator<Item = Tracks> {
        (0..self.all_ipus).flat_map(|number| [Some(self.tracks(number)), self.io_tracks(number)]).flatten()
    }

    /// An IPU's replica, and its number within that.
    fn place(&self, number: u32) -> (u32, u32) {
        (number / self.tiles.len() as u32, number % self.tiles.len() as u32)
    }

    pub fn note(&self) -> Option<String> {
        (self.tiles_left_out || self.detailed_ipus < self.all_ipus).then(|| {
            let (tiles, ipus) =
                (counted(self.most_tiles as u64, "tile"), counted(self.detailed_ipus.into(), "IPU"));
            format!(
                "only {tiles} of the first {ipus} have tracks; a trace has room for {}",
                grouped(MOST_TILE_TRACKS as u64)
            )
        })
    }

    pub fn descriptors(&self, profile: &Profile, options: &Options) -> impl Iterator<Item = TrackDescriptor> {
        (0..self.all_ipus).flat_map(move |number| self.describe_ipu(profile, number, options))
    }

    fn describe_ipu(&self, profile: &Profile, number: u32, options: &Options) -> Vec<TrackDescriptor> {
        let (tracks, (replica, ipu), chip) = (self.tracks(number), self.place(number), &profile.chip);
        let child = |uuid: TrackId, name: &str, description: &str| TrackDescriptor {
            uuid: Some(uuid),
            name: Some(name.into()),
            parent_uuid: Some(tracks.group),
            sibling_order_rank: Some((uuid - tracks.group) as i32),
            description: (!description.is_empty()).then(|| description.into()),
            ..TrackDescriptor::default()
        };
        // Perfetto sorts the groups by name, so the numbers all have as many digits.
        let digits = (self.all_ipus - 1).to_string().len();
        let label = if options.label.is_empty() { String::new() } else { printable(&options.label) + ": " };
        let name = format!(
            "{label}IPU {number:0digits$}{}",
            if options.real_time { "" } else { " (1 ns = 1 cycle)" }
        );
        let mut about =
            format!("{}: {} at {}.", chip.name, counted(chip.tiles.into(), "tile"), frequency(chip.clock_hz));
        about.extend((profile.ipus.len() > 1).then(|| format!(" It is IPU {ipu} of replica {replica}.")));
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
        if let Some(io) = self.io_tracks(number) {
            descriptors.push(child(
                io.program,
                "I/O program",
                "The ops of the I/O tiles, which run beside the others.",
            ));
            descriptors.push(child(io.phases, "I/O phases", "What the I/O tiles are doing."));
        }
        descriptors.extend(tracks.counters.iter().zip(COUNTERS).map(|(&uuid, (name, unit, description))| {
            TrackDescriptor { counter: Some(CounterDescriptor::of(unit)), ..child(uuid, name, description) }
        }));
        let reasons = &self.tiles[ipu as usize];
        descriptors.extend(
            tracks
                .tiles
                .iter()
                .map(|(tile, uuid)| child(*uuid, &format!("Tile {tile}"), &reasons[tile].join(" "))),
        );
        descriptors
    }
}

fn tiles_that_matter(profile: &Profile, timing: &Timing, ipu: u32) -> ChosenTiles {
    let tiles = 0..profile.chip.tiles;
    let busy = |tile: &u32| timing.ipus[ipu as usize].computing[*tile as usize];
    let steps = profile.steps.iter().zip(&timing.steps);
    let ran = steps.filter(|(step, timed)| timed.count > 0 && step.lane == Lane::Compute(ipu));
    let largest =
        ran.filter_map(|(step, _)| step.transfers.first()).rev().max_by_key(|transfer| transfer.bytes);
    let picks = [
        (Some(0), "The first tile."),
        (tiles.clone().rev().max_by_key(busy), "The busiest tile."),
        (tiles.min_by_key(busy), "The idlest tile."),
        (Some(profile.ipus[ipu as usize].memory.fullest_tile), "The fullest tile."),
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
