//! The most that each family's error may be. Blessing rewrites the page but not this file, so a change that
//! makes the model less accurate has to raise a bound by hand.

use vertices::cost::table::Errors;

/// Rows that are summed up together, as one line of the page's first table.
pub struct Family {
    /// The section of the page, or the name of a table of the vendor's estimates.
    pub section: &'static str,
    /// Whether these rows calibrated the model or chose its form. Such rows are kept apart from the checks,
    /// whose errors they would hide.
    pub shaped_the_model: bool,
    median_percent: f64,
    worst_percent: f64,
}

const SHAPED: bool = true;
const CHECKS: bool = false;

/// Each bound is a little above the error that the page shows.
pub const FAMILIES: &[Family] = &[
    Family::new("library", CHECKS, 1.0, 6.0),
    Family::new("library", SHAPED, 0.5, 3.0),
    Family::new("kernels", CHECKS, 10.0, 58.0),
    Family::new("kernels", SHAPED, 0.5, 0.5),
    Family::new("exchange", CHECKS, 20.0, 60.0),
    Family::new("exchange", SHAPED, 2.0, 12.0),
    Family::new("matmul", SHAPED, 6.0, 26.0),
    Family::new("matmul_loop", CHECKS, 4.5, 12.0),
    Family::new("multiply", CHECKS, 3.5, 11.0),
    Family::new("attention", CHECKS, 5.0, 5.0),
    Family::new("attention", SHAPED, 6.0, 6.0),
    Family::new("vertex-cycles", SHAPED, 0.0, 1.0),
    Family::new("amp-cycles", SHAPED, 0.0, 0.0),
    Family::new("model_reduce", SHAPED, 15.0, 39.0),
    Family::new("model_matmul", CHECKS, 2.5, 7.0),
];

/// The whole-chip matmuls again, with their syncs.
pub const MATMUL_TOTALS: Family = Family::new("matmul_totals", SHAPED, 6.0, 12.0);

/// The vendor's benchmarks of single layers, by their `kind`.
pub const LAYERS: [Family; 2] =
    [Family::new("conv", SHAPED, 7.0, 47.0), Family::new("fc", SHAPED, 10.0, 58.0)];

impl Family {
    const fn new(
        section: &'static str,
        shaped_the_model: bool,
        median_percent: f64,
        worst_percent: f64,
    ) -> Self {
        Self { section, shaped_the_model, median_percent, worst_percent }
    }

    /// The name that `page.md` has for this family's line.
    pub fn name(&self) -> String {
        format!("{}_{}", self.section, if self.shaped_the_model { "shaped" } else { "checks" })
    }

    pub fn assert_within_bounds(&self, errors: Errors) {
        let (median, worst) = (100.0 * errors.median, 100.0 * errors.worst);
        assert!(
            median <= self.median_percent && worst <= self.worst_percent,
            "{} has become less accurate: its median error is {median:.1}% and its worst {worst:.1}%, \
             but {} allows {}% and {}%",
            self.name(),
            file!(),
            self.median_percent,
            self.worst_percent
        );
    }
}
