//! Shares a model's nodes out among the IPUs, so that the slowest has the least to do.
//!
//! Each IPU takes one run of nodes. Only a weight that the first and the last nodes share, as a tied embedding is,
//! sends a last run back to IPU 0.

use super::cuts::Cut;
use super::loads::Load;

/// A cut in a block keeps that block from sharing its code, so it must gain this much.
const SPLIT_PENALTY: f64 = 1.03;

pub(super) struct Balance<'b> {
    pub cuts: &'b [Cut],
    /// The sum of the loads before each position, and last of them all.
    pub sums: Vec<Load>,
    /// The positions of each shared weight's readers.
    pub ties: Vec<Vec<usize>>,
    pub ipus: usize,
    /// For a byte to cross to the next IPU, and in training for its gradient to come back.
    pub link_cycles: f64,
}

/// Indices into the cuts.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Split {
    /// Where each IPU after the first starts.
    pub starts: Vec<usize>,
    /// Where the model returns to IPU 0, if it does.
    pub tail: Option<usize>,
    /// What each IPU is expected to hold.
    pub bytes: Vec<f64>,
}

/// What a split is to keep low, given the cycles and the bytes of an IPU. `None` rules that IPU out.
pub(super) type Goal<'g> = &'g dyn Fn(f64, f64) -> Option<f64>;

impl Balance<'_> {
    /// `None` if the model cannot be cut so often, or if the goal rules every way out.
    pub fn best(&self, goal: Goal) -> Option<Split> {
        let late_readers = self.ties.iter().filter_map(|readers| readers.last());
        let tails = late_readers
            .filter_map(|&reader| self.cuts.partition_point(|cut| cut.position <= reader).checked_sub(1));
        let mut tails = Vec::from_iter(tails.map(Some).chain([None]));
        tails.sort_unstable();
        tails.dedup();
        let splits = tails.into_iter().filter_map(|tail| self.best_with(tail, goal));
        splits.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, split)| split)
    }

    /// Builds up the best way to put the nodes before each cut on one IPU, then on two, and so on.
    fn best_with(&self, tail: Option<usize>, goal: Goal) -> Option<(f64, Split)> {
        let end = tail.unwrap_or(self.cuts.len());
        let rules = TieRules::new(&self.ties, self.position(end));
        let score = |ipu: usize, from: Option<usize>, to: usize| {
            let (cycles, bytes) = self.estimate(ipu, from, to, tail);
            let first_cut_holds = from.is_some() || self.position(to) > rules.head_reaches;
            (first_cut_holds && (to == end || rules.allows(self.position(to))))
                .then(|| goal(cycles, bytes))?
        };
        let mut best: Vec<Option<(f64, Vec<usize>)>> =
            (0..=end).map(|to| Some((score(0, None, to)?, Vec::new()))).collect();
        for ipu in 1..self.ipus {
            let extended = |to: usize| {
                let from_each = (0..to)
                    .filter_map(|from| Some((best[from].as_ref()?.0.max(score(ipu, Some(from), to)?), from)));
                // Of equal ways, the one that starts this IPU earliest leaves the most even load on the others.
                let (worst, from) = from_each.min_by(|a, b| a.0.total_cmp(&b.0))?;
                Some((worst, [&best[from].as_ref()?.1[..], &[from]].concat()))
            };
            best = (0..=end).map(extended).collect();
        }
        let (worst, starts) = best.pop()??;
        let ends = starts.iter().copied().chain([end]).enumerate();
        let bytes = ends
            .map(|(ipu, to)| self.estimate(ipu, ipu.checked_sub(1).map(|at| starts[at]), to, tail).1)
            .collect();
        Some((worst, Split { starts, tail, bytes }))
    }

    fn position(&self, cut: usize) -> usize {
        self.cuts.get(cut).map_or(self.sums.len() - 1, |cut| cut.position)
    }

    /// The cycles of a round, and the bytes, of an IPU that has the nodes between two cuts. IPU 0 has any tail too.
    fn estimate(&self, ipu: usize, from: Option<usize>, to: usize, tail: Option<usize>) -> (f64, f64) {
        let between = |start: usize, end: usize| self.sums[end].plus(self.sums[start], -1.0);
        let own = between(from.map_or(0, |from| self.position(from)), self.position(to));
        let returned = tail
            .filter(|_| ipu == 0)
            .map_or(Load::default(), |tail| between(self.position(tail), self.sums.len() - 1));
        // A stash has an entry for each stage up to the backward one, beside the working copy.
        let later_stages = self.ipus - 1 - ipu + usize::from(tail.is_some());
        let copies = if later_stages == 0 { 1 } else { 2 * later_stages + 2 };
        let edges = [from, Some(to)].map(|cut| self.cuts.get(cut?));
        let link = edges.iter().flatten().map(|cut| cut.bytes * self.link_cycles).fold(0.0, f64::max);
        let penalty = if edges.iter().flatten().any(|cut| cut.splits_a_block) { SPLIT_PENALTY } else { 1.0 };
        let bytes = own.resident + own.kept * copies as f64 + returned.resident + returned.kept;
        ((own.cycles + returned.cycles + link) * penalty, bytes)
    }
}

/// Where shared weights let the nodes before the tail be cut.
struct TieRules {
    /// IPU 0 must reach past this position, where the tail's weights are last read before it.
    head_reaches: usize,
    /// No cut may fall after the first of a pair and at or before the second.
    spans: Vec<(usize, usize)>,
}

impl TieRules {
    fn new(ties: &[Vec<usize>], tail_start: usize) -> Self {
        let mut rules = Self { head_reaches: 0, spans: Vec::new() };
        for readers in ties {
            let before = &readers[..readers.partition_point(|&reader| reader < tail_start)];
            let Some((&first, &last)) = before.first().zip(before.last()) else { continue };
            rules.spans.push((first, last));
            if before.len() < readers.len() {
                rules.head_reaches = rules.head_reaches.max(last);
            }
        }
        rules
    }

    fn allows(&self, position: usize) -> bool {
        !self.spans.iter().any(|&(first, last)| first < position && position <= last)
    }
}

#[cfg(test)]
mod tests {
    use super::{Balance, Cut, Load};

    fn split(cycles: &[f64], ipus: usize, ties: Vec<Vec<usize>>) -> Option<(Vec<usize>, Option<usize>)> {
        let cut = |position| Cut { position, glob: String::new(), bytes: 0.0, splits_a_block: false };
        let cuts = Vec::from_iter((1..cycles.len()).map(cut));
        let sums =
            (0..=cycles.len()).map(|end| Load { cycles: cycles[..end].iter().sum(), ..Load::default() });
        let balance = Balance { cuts: &cuts, sums: sums.collect(), ties, ipus, link_cycles: 0.0 };
        let best = balance.best(&|cycles, _| Some(cycles))?;
        Some((best.starts.iter().map(|&cut| cut + 1).collect(), best.tail.map(|cut| cut + 1)))
    }

    #[test]
    fn the_slowest_ipu_has_as_little_as_it_can() {
        assert_eq!(split(&[4.0, 1.0, 1.0, 2.0, 3.0, 1.0], 3, vec![]), Some((vec![1, 4], None)));
        assert_eq!(split(&[1.0, 1.0], 3, vec![]), None);
    }

    #[test]
    fn the_readers_of_a_weight_stay_together() {
        assert_eq!(split(&[1.0, 2.0, 2.0, 1.0], 3, vec![vec![0, 3]]), Some((vec![1, 2], Some(3))));
        assert_eq!(split(&[1.0, 3.0, 3.0, 1.0], 3, vec![vec![1, 2]]), Some((vec![1, 3], None)));
        assert_eq!(split(&[1.0; 3], 3, vec![vec![0, 1, 2]]), None);
    }
}
