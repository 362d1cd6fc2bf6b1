//! Tells the advice what the user of a graph wrote.

use backend::compile::Executable;
use backend::program::Role;
use index_vec::IndexVec;
use traces::profile::Advice;
use traces::timeline::Timing;

use crate::advice::{Authorship, ModelChoices, Proposal, advise};
use crate::graph::Graph;
use crate::optimizers::OptimizerHandle;

impl Graph {
    pub(super) fn advice(&self, executable: &Executable, timing: &Timing) -> (Vec<Advice>, Vec<Proposal>) {
        let writes_ops = self.model.is_none() && !self.is_of_checkpoint;
        let mut is_own: IndexVec<_, _> =
            self.variables.iter().map(|variable| writes_ops && variable.role == Role::Declared).collect();
        for (_, optimizer) in self.optimizers() {
            for state in optimizer.state_names().filter_map(|name| self.names.get(name)) {
                is_own[state.tensor.var] = false;
            }
        }
        let optimizers = |is_wanted: fn(&OptimizerHandle) -> bool| {
            self.optimizers().filter(|(_, optimizer)| is_wanted(optimizer)).map(|(name, _)| name).collect()
        };
        let authorship = Authorship {
            writes_ops,
            leaders: self.layouts.leaders(|var| is_own[var]),
            is_own,
            is_auto: self.variables.indices().map(|var| self.layouts.is_auto(var)).collect(),
            unmerged_optimizers: optimizers(OptimizerHandle::could_merge_updates),
            remote_optimizers: optimizers(OptimizerHandle::has_remote_state),
            model: (self.model.as_ref()).map(|model| ModelChoices {
                micro_batches: model.micro_batches,
                recomputes: model.recomputes,
            }),
            replanned: &|step, extents, ty| self.replanned_cycles(step, extents, ty),
        };
        advise(executable, timing, &authorship)
    }
}
