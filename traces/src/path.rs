//! The way that one replica took through the program's control flow.

use crate::series::Series;

/// For each decision site, its outcomes in order: a loop's trips, or a branch's arm.
/// Outcomes that repeat, with any period, take no more memory as the run goes on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    pub(crate) sites: Vec<Series>,
    /// The sum of each site's outcomes.
    totals: Vec<u64>,
}

/// Stands in for the path of a profile that has none.
pub(crate) static NO_DECISIONS: Path = Path { sites: Vec::new(), totals: Vec::new() };

impl Path {
    pub fn new(sites: usize) -> Self {
        Self { sites: vec![Series::default(); sites], totals: vec![0; sites] }
    }

    /// How many places in the program make a decision.
    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    #[inline]
    pub fn record(&mut self, site: usize, outcome: u64) {
        self.record_many(site, outcome, 1);
    }

    #[inline]
    pub fn record_many(&mut self, site: usize, outcome: u64, times: u64) {
        self.sites[site].push_many(outcome, times);
        self.totals[site] = self.totals[site].saturating_add(outcome.saturating_mul(times));
    }

    /// All the trips of the loop at this site.
    pub(crate) fn total(&self, site: usize) -> u64 {
        self.totals[site]
    }
}
