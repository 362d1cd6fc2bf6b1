//! Times each distinct superstep once.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::loads::{StepLoad, TileLoads, merge_counts};
use super::phases::Phases;
use crate::profile::Profile;

/// Indices of steps, each with how often it runs. Their order does not affect their time, so it is not kept.
/// An index past the steps is a [`Tally`].
pub(crate) type StepCounts = Vec<(usize, u64)>;

/// What takes no time, but is counted among the steps so that loops multiply it too.
#[derive(Clone, Copy)]
pub(super) enum Tally {
    /// An entry into the scope of this number.
    Scope(usize),
    /// A superstep that runs beside the critical path, on a lane that is not the slowest.
    Beside(CountsId),
}

impl Tally {
    pub fn index(self, profile: &Profile) -> usize {
        match self {
            Self::Scope(scope) => profile.steps.len() + 2 * scope,
            Self::Beside(steps) => profile.steps.len() + 2 * steps + 1,
        }
    }

    pub fn at(index: usize, profile: &Profile) -> Option<Self> {
        let past = index.checked_sub(profile.steps.len())?;
        Some(if past % 2 == 0 { Self::Scope(past / 2) } else { Self::Beside(past / 2) })
    }
}

/// Identifies interned [`StepCounts`]. Equal counts have the same id.
pub(crate) type CountsId = usize;

pub(crate) const NO_STEPS: CountsId = 0;

/// The steps from one barrier to the next, timed on the tile that finishes them last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Superstep {
    pub steps: CountsId,
    pub critical_tile: u32,
    pub phases: Phases,
}

/// Interns step counts, and remembers the timing of those that have made up a whole superstep.
pub(crate) struct Supersteps<'a> {
    profile: &'a Profile,
    pub(super) loads: TileLoads<'a>,
    interned: IndexMap<StepCounts, Option<Superstep>, FxBuildHasher>,
}

impl<'a> Supersteps<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            loads: TileLoads::new(profile),
            interned: IndexMap::from_iter([(StepCounts::new(), None)]),
        }
    }

    pub fn intern(&mut self, mut steps: StepCounts) -> CountsId {
        merge_counts(&mut steps);
        let entry = self.interned.entry(steps);
        let id = entry.index();
        entry.or_insert(None);
        id
    }

    pub fn steps(&self, id: CountsId) -> &StepCounts {
        self.interned.get_index(id).expect("only `intern` makes ids").0
    }

    /// Times these steps as one superstep.
    pub fn resolve(&mut self, id: CountsId) -> Superstep {
        if let Some(superstep) = self.interned[id] {
            return superstep;
        }
        let (steps, _) = self.interned.get_index(id).expect("only `intern` makes ids");
        let critical_tile =
            self.loads.last_tile(steps.iter().copied().filter(|&(item, _)| item < self.profile.steps.len()));
        let phases = phases_on(self.profile, steps, critical_tile, |step| self.loads.of(step));
        *self.interned[id].insert(Superstep { steps: id, critical_tile, phases })
    }

    /// A superstep that [`resolve`](Self::resolve) has timed.
    pub fn timed(&self, id: CountsId) -> Superstep {
        self.interned[id].expect("it has been resolved")
    }

    /// Every superstep that has been timed, whether or not it ran.
    pub fn resolved(&self) -> impl Iterator<Item = Superstep> {
        self.interned.values().flatten().copied()
    }

    pub fn id_count(&self) -> usize {
        self.interned.len()
    }
}

/// The time that `tile` spends on `steps`, by phase.
pub(crate) fn phases_on(
    profile: &Profile,
    steps: &[(usize, u64)],
    tile: u32,
    load: impl Fn(usize) -> StepLoad,
) -> Phases {
    let mut phases = Phases::default();
    for &(item, times) in steps {
        if let Some(step) = profile.steps.get(item) {
            phases.add_step(step, load(item), step.cycles_on(tile).total(), times);
        }
    }
    phases
}
