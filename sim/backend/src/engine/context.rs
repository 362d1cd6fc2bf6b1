//! What every part of a run shares.

use vertices::kernel::Simd;

use super::options::EngineOptions;
use super::plan_store::PlanBudget;
use super::spare::Spares;
use super::surprises::Sightings;
use super::workers::Workers;
use crate::program::{Layouts, LoweredProgram};

pub(super) struct RunContext<'a> {
    pub program: &'a LoweredProgram<'a>,
    /// How the host holds each variable. The program has the chip's own layouts.
    pub layouts: &'a Layouts,
    pub options: &'a EngineOptions,
    pub simd: Simd,
    pub workers: Workers<'a>,
    pub sightings: Sightings,
    pub plan_budget: PlanBudget,
    pub spares: Spares,
}
