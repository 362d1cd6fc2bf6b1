//! How the host holds each variable: as one array in row-major order, or as its tiles' shares.

use std::sync::Arc;

use isa::ElementType;
use rustc_hash::FxHashMap;

use crate::geometry::Layout;
use crate::program::{Action, Amp, Layouts, LoweredProgram, ReductionStage};

/// Whether a multiply is done on whole arrays. The bits of `f16` partials depend on the tiles that make them.
pub(super) fn multiplies_arrays(amp: &Amp) -> bool {
    amp.split.spatial.is_none() && amp.partials.ty == ElementType::F32
}

/// Layouts that put each variable on one tile, so that a step needs no messages.
///
/// A multiply of whole arrays adds up its partials as it goes, so their stacks hold only one layer.
pub(super) fn whole_arrays(program: &LoweredProgram) -> Layouts {
    let mut lengths: index_vec::IndexVec<_, u64> = program.variables.iter().map(|var| var.len).collect();
    let (mut summed, mut kept_on_tiles) = (FxHashMap::default(), Vec::new());
    for step in program.steps {
        match &step.action {
            Action::Amp(amp) if multiplies_arrays(amp) => {
                let [batch, m, _, n] = amp.extents();
                summed.insert(amp.partials.var, batch * m * n);
            }
            Action::Amp(amp) => kept_on_tiles.extend(amp.kept.iter().map(|kept| kept.blocks.var)),
            Action::Reduce(stages) => {
                for stage in stages.iter().filter(|stage| stage.stage == ReductionStage::OfMatMul) {
                    let outputs = summed.get(&stage.src.var).copied();
                    summed.extend(outputs.map(|outputs| (stage.dst.var, outputs)));
                }
            }
            _ => {}
        }
    }
    summed.into_iter().for_each(|(var, outputs)| lengths[var] = outputs);

    // The queue finds variables that lie alike by the address of their layout.
    let mut of_length = FxHashMap::default();
    let array =
        |&len: &u64| of_length.entry(len).or_insert_with(|| Arc::new(Layout::on_tile(len, 0))).clone();
    let mut layouts: Layouts = lengths.iter().map(array).collect();
    kept_on_tiles.into_iter().for_each(|var| layouts[var] = program.layouts[var].clone());
    layouts
}
