//! Finds every step's price. Steps of equal content are priced once.

use std::sync::Arc;

use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::expand::{Item, ItemKind, visit};
use crate::cache::Cache;
use crate::ids::{StepId, VarId};
use crate::interrupt;
use crate::pool::Pool;
use crate::price::{StepContent, StepPrice};
use crate::program::LoweredProgram;

pub struct PricedStep {
    pub price: Arc<StepPrice>,
    /// The program's variable for each of those that the price speaks of.
    pub variables: Arc<IndexVec<VarId, VarId>>,
}

pub struct Prices {
    /// A step that never runs, or that runs at no cost, has none.
    by_step: IndexVec<StepId, Option<PricedStep>>,
    /// The priced steps, in the order in which they first stand in the program.
    pub order: Vec<StepId>,
}

impl Prices {
    pub(super) fn of(program: &LoweredProgram, items: &[Item], cache: &Cache, pool: &Pool) -> Self {
        let mut order = IndexSet::with_hasher(FxBuildHasher);
        visit(items, &mut |item| {
            if let ItemKind::Step { step, free: false, .. } = item.kind {
                order.insert(step);
            }
        });
        let mut distinct = IndexSet::with_hasher(FxBuildHasher);
        let describe = |&step: &StepId| {
            interrupt::check();
            let (content, variables) = StepContent::of(program, &program.steps[step].action);
            (distinct.insert_full(content).0, variables)
        };
        let described: Vec<_> = order.iter().map(describe).collect();
        let prices = cache.prices(program.target, distinct.into_iter().collect(), pool);

        let mut by_step: IndexVec<StepId, _> = program.steps.iter().map(|_| None).collect();
        for (&step, (content, variables)) in order.iter().zip(described) {
            by_step[step] = Some(PricedStep { price: prices[content].clone(), variables: variables.into() });
        }
        Self { by_step, order: order.into_iter().collect() }
    }

    pub fn get(&self, step: StepId) -> Option<&PricedStep> {
        self.by_step[step].as_ref()
    }
}
