//! Spotting a `repeat_while` that can never stop once it has started.

use rustc_hash::FxHashSet;

use crate::compile::{Item, ItemKind, visit};
use crate::ids::VarId;
use crate::program::{Action, LoweredProgram};

/// Whether every test must come out as the first did: the predicate is made from values that no trip changes.
pub(super) fn always_tests_alike(
    program: &LoweredProgram,
    predicate: VarId,
    test: &[Item],
    body: &[Item],
) -> bool {
    let (mut inputs, mut written, mut plain) = (Vec::new(), FxHashSet::default(), true);
    visit(body, &mut |item| {
        if let ItemKind::Step { step, .. } = item.kind {
            written.extend(program.steps[step].action.variables().1);
        }
    });
    if written.contains(&predicate) {
        return false;
    }
    visit(test, &mut |item| match item.kind {
        ItemKind::Step { step, .. } if !matches!(program.steps[step].action, Action::Decide(_)) => {
            let (reads, writes) = program.steps[step].action.variables();
            inputs.extend(reads);
            written.extend(writes);
            plain &= !program.float.stochastic;
        }
        ItemKind::While { .. } | ItemKind::Switch { .. } => plain = false,
        _ => {}
    });
    plain && !inputs.iter().any(|input| written.contains(input))
}
