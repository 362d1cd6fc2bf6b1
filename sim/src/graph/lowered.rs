//! Hands a graph to the back end, as plain data.

use backend::program::LoweredProgram;

use super::builder::Graph;

impl Graph {
    pub(crate) fn lowered(&self) -> LoweredProgram<'_> {
        LoweredProgram {
            target: &self.whole_chip,
            compute_tiles: self.target.tiles(),
            replicas: self.replicas,
            ipus: self.ipus,
            float: self.float,
            seed: self.seed,
            variables: &self.variables,
            layouts: self.layouts.all(&self.target, &self.variables),
            steps: &self.steps,
            prologue: &self.prologue,
            nodes: &self.block.nodes,
            names: &self.names,
            outputs: &self.outputs,
            output_vars: &self.output_vars,
            step_counters: &self.step_counters,
            replica_index: self.replica_index.as_ref().map(|index| index.var),
            stage_ipus: &self.stage_ipus,
            shares_equal_steps: self.shares_equal_steps,
            params: &self.params,
            warnings: &self.warnings,
            model: self.model.as_ref().map(|model| &model.profile),
        }
    }
}
