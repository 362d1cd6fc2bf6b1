//! One stage that sums a stack of a multiply's partials into a lower one.

use vertices::formula::Reduction;
use vertices::kernel::{Fault, Kernel, reduce};

use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::region::BoundKernel;
use crate::engine::workers::Workspace;
use crate::planner::layers_of_sum;
use crate::program::Reduce;

const STRETCH: usize = 4096;

pub fn sum_partials(
    context: &RunContext,
    memory: &mut ReplicaMemory,
    Reduce { dst, src, .. }: &Reduce,
    cast: &Kernel,
    key: u64,
) -> Result<(), Fault> {
    let cast = BoundKernel::new(cast, &[], key)?;
    let outputs = src.elements() as usize / src.shape()[0];
    let [depth, sums] = [src, dst].map(|stack| context.layouts[stack.var].elements() as usize / outputs);
    let (mut buffer, layers) = (memory.take(dst.var), memory.bytes(src.var));
    let stretches = buffer.chunks_mut(outputs * dst.ty.size()).enumerate().flat_map(|(sum, layer)| {
        let parts = (0..).step_by(STRETCH).zip(layer.chunks_mut(STRETCH * dst.ty.size()));
        parts.map(move |(first, part)| (sum, first, part))
    });
    let add = |Workspace { scratch, staging, .. }: &mut Workspace,
               (sum, first, out): (usize, usize, &mut [u8])| {
        let len = out.len() / dst.ty.size();
        let totals = staging.space(len * size_of::<u32>());
        totals.fill(0);
        for layer in layers_of_sum(sum, sums, depth) {
            let terms = &layers[(layer * outputs + first) * src.ty.size()..][..len * src.ty.size()];
            reduce::columns(context.simd, Reduction::Sum, src.ty, terms, bytemuck::cast_slice_mut(totals));
        }
        cast.on_run(scratch, totals, out, (sum * outputs + first) as u64)
    };
    let result = context.workers.run(stretches.collect(), (depth * outputs) as u64, add);
    memory.put(dst.var, buffer);
    result
}
