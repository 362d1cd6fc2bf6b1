//! Users' vertices without `values` write unknown values. None may reach an output or a predicate.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Item, Kind};
use crate::graph::{Action, VarId};
use crate::{Error, Graph, Result};

/// The variables with unknown values, each with the step that those came from.
type Unknown = BTreeMap<VarId, Arc<str>>;

pub(super) fn check(graph: &Graph, items: &[Item]) -> Result<()> {
    let writes = |action: &Action| matches!(action, Action::User(all) if all.iter().any(|vertex| !vertex.writes.is_empty()));
    if !graph.steps.iter().any(|step| writes(&step.action)) {
        return Ok(());
    }
    let mut unknown = Unknown::new();
    follow(graph, items, &mut unknown)?;
    match unknown.iter().find(|(var, _)| graph.output_vars.contains(var)) {
        Some((&var, origin)) => Err(error(origin, &format!("the output `{}`", graph.variables[var].name))),
        None => Ok(()),
    }
}

fn follow(graph: &Graph, items: &[Item], unknown: &mut Unknown) -> Result<()> {
    for item in items {
        match &item.kind {
            Kind::Step { step, name, valued, .. } => {
                let action = &graph.steps[*step].action;
                let mut origin = None;
                action.for_each_operand(|tensor, written| match (written, action, &origin) {
                    (false, ..) => origin = origin.take().or_else(|| unknown.get(&tensor.var).cloned()),
                    (true, Action::User(_), _) if valued.contains(&tensor.var) => {}
                    (true, Action::User(_), _) => drop(unknown.insert(tensor.var, name.clone())),
                    (true, _, Some(origin)) => drop(unknown.insert(tensor.var, origin.clone())),
                    (true, _, None) if tensor.covers_variable() => drop(unknown.remove(&tensor.var)),
                    (true, _, None) => {}
                });
                if let (Action::Decide(_), Some(origin)) = (action, origin) {
                    return Err(error(&origin, &format!("the predicate of `{name}`")));
                }
            }
            Kind::Define(var) => drop(unknown.remove(var)),
            Kind::Scope { body, .. } | Kind::Free(body) => follow(graph, body, unknown)?,
            Kind::Repeat { count: 0, .. } => {}
            Kind::Repeat { body, .. } => follow_loop(graph, body, &[], unknown)?,
            Kind::While { test, body, .. } => follow_loop(graph, test, body, unknown)?,
            Kind::Switch { arms, .. } => {
                let before = std::mem::take(unknown);
                for arm in arms {
                    let mut after = before.clone();
                    follow(graph, arm, &mut after)?;
                    unknown.append(&mut after);
                }
            }
        }
    }
    Ok(())
}

/// Goes round until a trip adds nothing. The loop is left after `always`.
fn follow_loop(graph: &Graph, always: &[Item], maybe: &[Item], unknown: &mut Unknown) -> Result<()> {
    let mut entering = unknown.clone();
    loop {
        unknown.clone_from(&entering);
        follow(graph, always, unknown)?;
        let (mut returning, before) = (unknown.clone(), entering.len());
        follow(graph, maybe, &mut returning)?;
        entering.append(&mut returning);
        if entering.len() == before {
            return Ok(());
        }
    }
}

fn error(origin: &str, reached: &str) -> Error {
    Error::invalid(format!("what `{origin}` writes has no known value, but reaches {reached}"))
        .with_help("give that `execute` its `values`: ops that compute what its vertices write")
        .in_step(origin)
}
