//! The distinct stretches between barriers, each resolved once.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Phases;
use super::loads::{Load, Loads, merge_counts};
use crate::profile::Profile;

/// Steps, each with how often it runs. An index past the profile's steps counts entries into a scope.
pub(crate) type Bag = Vec<(usize, u64)>;

pub(crate) type BagId = usize;

pub(crate) const EMPTY_BAG: BagId = 0;

/// A bag of steps that runs from one barrier to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Epoch {
    pub bag: BagId,
    pub critical_tile: u32,
    pub phases: Phases,
}

pub(crate) struct Epochs<'a> {
    profile: &'a Profile,
    pub(super) loads: Loads<'a>,
    bags: IndexMap<Bag, Option<Epoch>, FxBuildHasher>,
}

impl<'a> Epochs<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, loads: Loads::new(profile), bags: IndexMap::from_iter([(Bag::new(), None)]) }
    }

    pub fn intern(&mut self, mut bag: Bag) -> BagId {
        merge_counts(&mut bag);
        let entry = self.bags.entry(bag);
        let id = entry.index();
        entry.or_insert(None);
        id
    }

    pub fn bag(&self, id: BagId) -> &Bag {
        self.bags.get_index(id).expect("only `intern` makes ids").0
    }

    pub fn resolve(&mut self, id: BagId) -> Epoch {
        if let Some(epoch) = self.bags[id] {
            return epoch;
        }
        let (bag, _) = self.bags.get_index(id).expect("only `intern` makes ids");
        let critical_tile =
            self.loads.last_tile(bag.iter().copied().filter(|&(item, _)| item < self.profile.steps.len()));
        let phases = phases_on(self.profile, bag, critical_tile, |step| self.loads.of(step));
        *self.bags[id].insert(Epoch { bag: id, critical_tile, phases })
    }

    pub fn resolved(&self) -> impl Iterator<Item = Epoch> {
        self.bags.values().flatten().copied()
    }

    pub fn bag_count(&self) -> usize {
        self.bags.len()
    }
}

/// What a bag of steps takes on one tile.
pub(crate) fn phases_on(
    profile: &Profile,
    bag: &[(usize, u64)],
    tile: u32,
    load: impl Fn(usize) -> Load,
) -> Phases {
    let mut phases = Phases::default();
    for &(item, times) in bag {
        if let Some(step) = profile.steps.get(item) {
            phases.add_step(step, load(item), step.cycles_on(tile).total(), times);
        }
    }
    phases
}
