//! The shape of the data that a tile works on.

/// `count` contiguous regions of `len` elements.
///
/// A reduction has `count` outputs of `len` inputs each. For a slice or an update, `len` is a row's length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Regions {
    pub len: u64,
    pub count: u64,
    /// The rows that a slice or an update can reach.
    pub rows: u64,
    /// Whether neighbours in memory belong to different outputs of a reduction. Otherwise each output's
    /// inputs are contiguous.
    pub strided: bool,
}

impl Regions {
    pub const fn contiguous(len: u64) -> Self {
        Self::repeated(len, 1)
    }

    pub const fn repeated(len: u64, count: u64) -> Self {
        Self { len, count, rows: 1, strided: false }
    }

    /// Whether these are several elements, each on its own.
    pub fn are_single_elements(&self) -> bool {
        self.len == 1 && self.count > 1
    }

    /// The number of elements in all of the regions.
    pub fn elements(all: &[Self]) -> u64 {
        Self::sum(all, |len| len)
    }

    /// Adds up a function of each region's length, leaving out the empty ones.
    pub(super) fn sum(all: &[Self], of_len: impl Fn(u64) -> u64) -> u64 {
        Self::filled(all).fold(0, |sum, each| sum.saturating_add(of_len(each.len).saturating_mul(each.count)))
    }

    pub(super) fn filled(all: &[Self]) -> impl Iterator<Item = Self> {
        all.iter().copied().filter(|each| each.len > 0 && each.count > 0)
    }
}
