//! Maps and copies whose operands do not line up with the result. Each thread writes a band of the result's variable.

use std::sync::Arc;

use smallvec::SmallVec;
use vertices::kernel::{Fault, Kernel};

use crate::engine::context::RunContext;
use crate::engine::memory::ReplicaMemory;
use crate::engine::region::{BoundKernel, OperandBytes};
use crate::engine::workers::Workspace;
use crate::geometry::Nest;
use crate::program::{Layouts, Map};
use crate::tensor::{PLACE, Tensor};
use crate::tiling::{FIRST_OPERAND, by_tile, map_job, shares_of};

const BAND: u64 = 1 << 15;
const MOST_BANDS: u64 = 256;

pub struct ArrayMap {
    map: Map,
    kernel: Arc<Kernel>,
    /// The first element of each band, with its regions. Their places in the result count from there.
    bands: Vec<(u64, Vec<Nest>)>,
}

impl ArrayMap {
    pub fn new(map: Map, kernel: Arc<Kernel>, layouts: &Layouts) -> Self {
        let (out, operands) = (&map.out, Vec::from_iter(map.inputs_where(false)));
        let pieces = shares_of(out, layouts).pop().map(|(_, pieces)| pieces).unwrap_or_default();
        let regions = map_job(&map, layouts, 0, &pieces).regions;

        // A band cannot read what another holds of the same variable.
        let reads_elsewhere = operands.iter().any(|input| input.var == out.var && !input.walks_like(out));
        let count = if reads_elsewhere { 1 } else { (out.elements() / BAND).clamp(1, MOST_BANDS) };
        let band = out.var_len.div_ceil(count).next_multiple_of(64).max(1);
        let cuts = Vec::from_iter((0..=count).map(|number| number * band));
        let written = (FIRST_OPERAND..).zip(&operands).filter(|(_, input)| input.var == out.var);
        let written = Vec::from_iter(written.map(|(walk, _)| walk).chain([PLACE]));
        let mut parts = Vec::new();
        for region in regions {
            region.nest.cut(PLACE, &cuts, &mut |number, mut part| {
                written.iter().for_each(|&walk| part.walk_mut(walk)[0] -= cuts[number] as i64);
                parts.push((number as u32, part.tidy(PLACE)));
            });
        }
        let bands =
            by_tile(parts).into_iter().map(|(number, nests)| (cuts[number as usize], nests)).collect();
        Self { map, kernel, bands }
    }

    pub fn run(&self, context: &RunContext, memory: &mut ReplicaMemory, key: u64) -> Result<(), Fault> {
        let Map { out, formula, .. } = &self.map;
        let scalars: SmallVec<[u32; 8]> =
            self.map.inputs_where(true).map(|scalar| memory.element(scalar)).collect();
        let kernel = BoundKernel::new(&self.kernel, &scalars, key)?;

        let mut buffer = memory.take(out.var);
        let (mut rest, mut tasks) = (&mut buffer[..], Vec::new());
        for (first, nests) in self.bands.iter().rev() {
            let band;
            (rest, band) = rest.split_at_mut(*first as usize * out.ty.size());
            tasks.push((nests, band));
        }
        tasks.reverse();
        let source =
            |input: &Tensor| ((input.var != out.var).then(|| memory.bytes(input.var)), input.ty.size());
        let sources: SmallVec<[OperandBytes; 8]> = self.map.inputs_where(false).map(source).collect();
        let work = out.elements() * (1 + formula.operations() as u64);
        let result = context.workers.run(tasks, work, |Workspace { scratch, staging, .. }, (nests, band)| {
            nests.iter().try_for_each(|nest| kernel.on_region(nest, &sources, (scratch, staging), band))
        });
        drop(sources);
        memory.put(out.var, buffer);
        result
    }
}
