//! Puts the nodes that the outputs depend on in an order in which they can run.

use rustc_hash::FxHashMap;

use super::functions::FlatNode;
use crate::error::{ModelError, Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unneeded,
    Needed,
    /// It waits for the nodes that make its inputs.
    Waiting,
    Placed,
}

/// A file's own order is kept wherever it is valid.
pub(super) fn in_order<'n>(nodes: &'n [FlatNode], outputs: &[&str]) -> Result<Vec<&'n FlatNode>> {
    let mut producers = FxHashMap::default();
    for (number, node) in nodes.iter().enumerate() {
        for output in node.proto.output.iter().filter(|output| !output.is_empty()) {
            let is_new = producers.insert(output.as_str(), number).is_none();
            ensure!(is_new, "{}: its result `{output}` has the name of an earlier one", node.origin);
        }
    }
    let sources =
        |number: usize| nodes[number].proto.input.iter().filter_map(|name| producers.get(&**name).copied());

    let mut states = vec![State::Unneeded; nodes.len()];
    let mut pending: Vec<usize> =
        outputs.iter().filter_map(|output| producers.get(output).copied()).collect();
    while let Some(number) = pending.pop() {
        if std::mem::replace(&mut states[number], State::Needed) == State::Unneeded {
            pending.extend(sources(number));
        }
    }

    let mut ordered = Vec::new();
    for first in 0..nodes.len() {
        let mut stack = Vec::from_iter((states[first] == State::Needed).then(|| (first, sources(first))));
        while let Some((number, inputs)) = stack.last_mut() {
            states[*number] = State::Waiting;
            match inputs.find(|&source| states[source] != State::Placed) {
                Some(source) if states[source] == State::Waiting => {
                    return Err(ModelError::invalid(
                        "the nodes form a circle, so this one needs its own result",
                    )
                    .within(&nodes[source].origin));
                }
                Some(source) => stack.push((source, sources(source))),
                None => {
                    states[*number] = State::Placed;
                    ordered.push(&nodes[*number]);
                    stack.pop();
                }
            }
        }
    }
    Ok(ordered)
}
