//! Checks that each step keeps to its own IPU. Only a mistake in lowering can make one stray.

use super::expand::{Item, ItemKind};
use crate::error::{Error, Result};
use crate::program::{Action, LoweredProgram, Role};

/// `lane_ipu` is the IPU of the pipeline's part that the items are in, if they are in one.
pub(super) fn check(program: &LoweredProgram, items: &[Item], lane_ipu: Option<u32>) -> Result<()> {
    items.iter().try_for_each(|item| match &item.kind {
        ItemKind::Step { step, name, free: false, .. } => {
            let (ipu, action) = (program.steps[*step].ipu, &program.steps[*step].action);
            let mut stray =
                lane_ipu.filter(|&lane| lane != ipu).map(|lane| format!("stands in a part of IPU {lane}"));
            action.for_each_operand(|view, _| {
                let variable = &program.variables[view.var];
                let is_on_chip =
                    variable.role != Role::Uncounted && program.layouts[view.var].off_chip().is_none();
                if variable.ipu != ipu && is_on_chip && view.elements() > 0 {
                    stray = Some(format!("uses `{}`, which is on IPU {}", variable.name, variable.ipu));
                }
            });
            match stray.filter(|_| !matches!(action, Action::LinkCopy(_))) {
                Some(what) => {
                    Err(Error::invalid(format!("internal error: `{name}` runs on IPU {ipu}, but {what}")))
                }
                None => Ok(()),
            }
        }
        ItemKind::Pipeline(pipeline) => {
            pipeline.parts().try_for_each(|part| check(program, &part.nodes, part.lane.ipu()))
        }
        _ => item.blocks().try_for_each(|block| check(program, block, lane_ipu)),
    })
}
