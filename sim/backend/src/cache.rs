//! Plans and prices, kept from one graph to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use isa::Target;
use parking_lot::Mutex;

use crate::geometry::Layout;
use crate::memo::Memo;
use crate::planner::{
    LookupPlan, LookupProblem, MatMulPlan, MatMulProblem, ReductionProblem, Staging, StoredMatrix,
    plan_lookup, plan_matmul, plan_reduction,
};
use crate::pool::Pool;
use crate::price::{StepContent, StepPrice, VertexPrices, price_step};

/// Plans and prices that graphs can share, so that equal ops are planned and priced once.
///
/// Each is a pure function of its op's content and the target, so a cache never changes a result. Clones
/// share their content, whose memory is bounded.
#[derive(Clone, Default)]
pub struct Cache(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The latest targets, oldest first.
    targets: Mutex<Vec<Arc<TargetCache>>>,
    steps_priced: AtomicU64,
    requests: AtomicU64,
}

/// What has been worked out for one target.
pub struct TargetCache {
    target: Arc<Target>,
    prices: Memo<StepContent, Arc<StepPrice>>,
    matmul_plans: Memo<MatMulProblem, MatMulPlan>,
    matrix_layouts: Memo<StoredMatrix, Arc<Layout>>,
    lookup_plans: Memo<LookupProblem, LookupPlan>,
    stagings: Memo<ReductionProblem, Arc<Staging>>,
}

impl Cache {
    /// How many steps it did not have, and so has priced.
    pub fn steps_priced(&self) -> u64 {
        self.0.steps_priced.load(Ordering::Relaxed)
    }

    #[doc(hidden)]
    pub fn of_target(&self, target: &Arc<Target>) -> Arc<TargetCache> {
        const MOST_TARGETS: usize = 4;
        let mut targets = self.0.targets.lock();
        if let Some(known) = targets.iter().find(|known| known.target == *target) {
            return known.clone();
        }
        if targets.len() == MOST_TARGETS {
            targets.remove(0);
        }
        let fresh = Arc::new(TargetCache {
            target: target.clone(),
            prices: Memo::default(),
            matmul_plans: Memo::default(),
            matrix_layouts: Memo::default(),
            lookup_plans: Memo::default(),
            stagings: Memo::default(),
        });
        targets.push(fresh.clone());
        fresh
    }

    /// The price of each of some distinct steps. Those that it lacks are priced on all the pool's threads.
    pub(crate) fn prices(
        &self,
        target: &Arc<Target>,
        steps: Vec<StepContent>,
        pool: &Pool,
    ) -> Vec<Arc<StepPrice>> {
        let memo = &self.of_target(target).prices;
        let mut prices: Vec<_> = steps.iter().map(|step| memo.get(step)).collect();
        let mut lacking: Vec<_> = prices.iter_mut().zip(steps).filter(|(price, _)| price.is_none()).collect();
        // Two graphs that lack the same steps at once start from opposite ends, and each finds the other's half done.
        if self.0.requests.fetch_add(1, Ordering::Relaxed) % 2 == 1 {
            lacking.reverse();
        }
        pool.for_each(lacking.into_iter(), usize::MAX, VertexPrices::default, |vertices, (slot, step)| {
            *slot = Some(memo.get_or_compute(step, |step| {
                self.0.steps_priced.fetch_add(1, Ordering::Relaxed);
                let price = price_step(target, step, vertices);
                let bytes = step.host_bytes() + price.host_bytes();
                (Arc::new(price), bytes)
            }));
        });
        prices.into_iter().flatten().collect()
    }
}

impl TargetCache {
    pub fn matmul_plan(&self, problem: MatMulProblem) -> MatMulPlan {
        self.matmul_plans.get_or_compute(problem, |problem| (plan_matmul(&self.target, problem), 0))
    }

    pub fn matrix_layout(&self, matrix: StoredMatrix) -> Arc<Layout> {
        self.matrix_layouts.get_or_compute(matrix, |matrix| {
            let layout = matrix.preferred_layout();
            let bytes = layout.host_bytes();
            (Arc::new(layout), bytes)
        })
    }

    pub fn lookup_plan(&self, problem: LookupProblem) -> LookupPlan {
        self.lookup_plans.get_or_compute(problem, |problem| (plan_lookup(&self.target, problem), 0))
    }

    pub fn staging(&self, problem: ReductionProblem) -> Arc<Staging> {
        self.stagings.get_or_compute(problem, |problem| {
            let staging = plan_reduction(&self.target, problem);
            let stages = staging.on_tiles.iter().chain(&staging.in_groups).chain(&staging.spread);
            let bytes =
                stages.chain([&problem.inputs.layout, &problem.home]).map(|layout| layout.host_bytes()).sum();
            (Arc::new(staging), bytes)
        })
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cache").field("steps_priced", &self.steps_priced()).finish_non_exhaustive()
    }
}
