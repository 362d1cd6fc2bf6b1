//! The way that one replica took through the program's control flow.

/// For each decision site, its outcomes in order: a loop's trips, or a branch's arm.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    sites: Vec<Vec<(u64, u64)>>,
}

impl Path {
    pub fn new(sites: usize) -> Self {
        Self { sites: vec![Vec::new(); sites] }
    }

    pub fn record(&mut self, site: usize, outcome: u64) {
        match self.sites[site].last_mut() {
            Some((last, count)) if *last == outcome => *count += 1,
            _ => self.sites[site].push((outcome, 1)),
        }
    }
}
