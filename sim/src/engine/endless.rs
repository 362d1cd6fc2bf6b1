//! Spotting a `repeat_while` that can never stop once it has started.

use rustc_hash::FxHashSet;

use crate::Graph;
use crate::compile::{Item, Kind, visit};
use crate::graph::{Action, VarId};

/// Whether every test must come out as the first did: the predicate is made from values that no trip changes.
pub(super) fn always_tests_alike(graph: &Graph, predicate: VarId, test: &[Item], body: &[Item]) -> bool {
    let (mut inputs, mut written, mut plain) = (Vec::new(), FxHashSet::default(), true);
    visit(body, &mut |item| {
        if let Kind::Step { step, .. } = item.kind {
            written.extend(graph.steps[step].action.variables().1);
        }
    });
    if written.contains(&predicate) {
        return false;
    }
    visit(test, &mut |item| match item.kind {
        Kind::Step { step, .. } if !matches!(graph.steps[step].action, Action::Decide(_)) => {
            let (reads, writes) = graph.steps[step].action.variables();
            inputs.extend(reads);
            written.extend(writes);
            plain &= !graph.float.stochastic;
        }
        Kind::While { .. } | Kind::Switch { .. } => plain = false,
        _ => {}
    });
    plain && !inputs.iter().any(|input| written.contains(input))
}
