//! A pipeline's schedule: which of its parts run in which round. The parts may hold any kind of node.

use std::ops::Range;

/// What runs a part. Different lanes run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// An IPU's compute tiles.
    Compute(u32),
    /// An IPU's I/O tiles.
    Io(u32),
    /// The links between the IPUs.
    Links,
}

impl Lane {
    pub fn ipu(self) -> Option<u32> {
        match self {
            Self::Compute(ipu) | Self::Io(ipu) => Some(ipu),
            Self::Links => None,
        }
    }
}

/// Code that runs at most once in a round. It has no branch, `while` loop or pipeline.
#[derive(Clone, Debug)]
pub struct Part<N> {
    /// What a trace calls it, such as `stage 2`.
    pub label: String,
    pub lane: Lane,
    /// The round in which it takes the first micro-batch. Without one, it runs in every round.
    pub first_round: Option<u64>,
    pub nodes: Vec<N>,
}

/// In a round the phases run in order. Within a phase the parts of one lane run in order, and all wait for the
/// slowest lane.
#[derive(Clone, Debug)]
pub struct Pipeline<N> {
    micro_batches: u64,
    rounds: u64,
    phases: Vec<Vec<Part<N>>>,
}

impl<N> Pipeline<N> {
    /// `None` if there is no micro-batch, or if there are more rounds than can be counted.
    pub fn new(micro_batches: u64, phases: Vec<Vec<Part<N>>>) -> Option<Self> {
        let depth = phases.iter().flatten().filter_map(|part| part.first_round).max().unwrap_or(0);
        let rounds = micro_batches.checked_add(depth).filter(|_| micro_batches > 0)?;
        Some(Self { micro_batches, rounds, phases })
    }

    pub fn micro_batches(&self) -> u64 {
        self.micro_batches
    }

    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    pub fn phases(&self) -> &[Vec<Part<N>>] {
        &self.phases
    }

    /// The parts in the order of the phases. A part's *number* is its place in this.
    pub fn parts(&self) -> impl Iterator<Item = &Part<N>> {
        self.phases.iter().flatten()
    }

    /// Whether it only runs some parts side by side, once.
    pub fn is_side_by_side(&self) -> bool {
        self.rounds == 1 && self.phases.len() == 1
    }

    pub fn rounds_of(&self, part: &Part<N>) -> Range<u64> {
        part.first_round.map_or(0..self.rounds, |first| first..first + self.micro_batches)
    }

    /// Cuts the rounds into stretches in which the same parts run. How many does not grow with the micro-batches.
    pub fn stretches(&self) -> Vec<Range<u64>> {
        let ends =
            self.parts().map(|part| self.rounds_of(part)).flat_map(|rounds| [rounds.start, rounds.end]);
        let mut cuts: Vec<u64> = ends.chain([0, self.rounds]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        cuts.array_windows().map(|&[start, end]| start..end).collect()
    }

    /// The same schedule, with other nodes in each part.
    pub fn map<'a, M>(&'a self, mut nodes_of: impl FnMut(&'a Part<N>) -> Vec<M>) -> Pipeline<M> {
        let mut mapped = |part: &'a Part<N>| Part {
            label: part.label.clone(),
            lane: part.lane,
            first_round: part.first_round,
            nodes: nodes_of(part),
        };
        let phases = self.phases.iter().map(|phase| phase.iter().map(&mut mapped).collect()).collect();
        Pipeline { micro_batches: self.micro_batches, rounds: self.rounds, phases }
    }
}
