//! Cycles, split by how far they can be trusted.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul};

/// Tile cycles, split by what they rest on. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cost {
    pub measured: u64,
    pub vendor: u64,
    pub inferred: u64,
}

/// What a figure rests on. Weaker evidence compares greater, so `max` gives the evidence for a product of
/// figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Evidence {
    /// Measured on silicon.
    Measured,
    /// Documented or estimated by Graphcore.
    Vendor,
    /// Our own arithmetic or judgement.
    Inferred,
}

impl Evidence {
    pub const ALL: [Self; 3] = [Self::Measured, Self::Vendor, Self::Inferred];

    pub fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Vendor => "vendor",
            Self::Inferred => "inferred",
        }
    }
}

impl Cost {
    /// Cycles that all rest on one kind of evidence.
    #[inline]
    pub fn new(cycles: u64, evidence: Evidence) -> Self {
        match evidence {
            Evidence::Measured => Self { measured: cycles, ..Self::default() },
            Evidence::Vendor => Self { vendor: cycles, ..Self::default() },
            Evidence::Inferred => Self { inferred: cycles, ..Self::default() },
        }
    }

    #[inline]
    pub fn total(self) -> u64 {
        self.measured.saturating_add(self.vendor).saturating_add(self.inferred)
    }
}

impl Add for Cost {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            measured: self.measured.saturating_add(other.measured),
            vendor: self.vendor.saturating_add(other.vendor),
            inferred: self.inferred.saturating_add(other.inferred),
        }
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<u64> for Cost {
    type Output = Self;

    #[inline]
    fn mul(self, times: u64) -> Self {
        Self {
            measured: self.measured.saturating_mul(times),
            vendor: self.vendor.saturating_mul(times),
            inferred: self.inferred.saturating_mul(times),
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
