//! Users' vertices without `values` write unknown values. None may reach an output or a predicate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::expand::{Item, ItemKind};
use crate::error::{Error, Result};
use crate::ids::{Position, VarId};
use crate::program::{Action, LoweredProgram};

/// The variables with unknown values, each with the step that those came from.
type Unknown = BTreeMap<VarId, Arc<str>>;

/// The positions of the steps that may read unknown values. Their own results are unknown too.
pub fn readers(program: &LoweredProgram, items: &[Item]) -> Result<BTreeSet<Position>> {
    let writes = |action: &Action| matches!(action, Action::User(all) if all.iter().any(|vertex| !vertex.writes.is_empty()));
    if !program.steps.iter().any(|step| writes(&step.action)) {
        return Ok(BTreeSet::new());
    }
    let (mut unknown, mut flow) = (Unknown::new(), Flow { program, readers: BTreeSet::new() });
    flow.follow(items, &mut unknown)?;
    match unknown.iter().find(|(var, _)| program.output_vars.contains(var)) {
        Some((&var, origin)) => Err(error(origin, &format!("the output `{}`", program.variables[var].name))),
        None => Ok(flow.readers),
    }
}

struct Flow<'g> {
    program: &'g LoweredProgram<'g>,
    readers: BTreeSet<Position>,
}

impl Flow<'_> {
    fn follow(&mut self, items: &[Item], unknown: &mut Unknown) -> Result<()> {
        for item in items {
            match &item.kind {
                ItemKind::Step { step, name, valued, .. } => {
                    let action = &self.program.steps[*step].action;
                    let mut origin = None;
                    action.for_each_operand(|tensor, written| match (written, action, &origin) {
                        (false, ..) => origin = origin.take().or_else(|| unknown.get(&tensor.var).cloned()),
                        (true, Action::User(_), _) if valued.contains(&tensor.var) => {}
                        (true, Action::User(_), _) => drop(unknown.insert(tensor.var, name.clone())),
                        (true, _, Some(origin)) => drop(unknown.insert(tensor.var, origin.clone())),
                        (true, _, None) if tensor.covers_variable() => drop(unknown.remove(&tensor.var)),
                        (true, _, None) => {}
                    });
                    self.readers.extend(origin.is_some().then_some(item.start));
                    if let (Action::Decide(_), Some(origin)) = (action, origin) {
                        return Err(error(&origin, &format!("the predicate of `{name}`")));
                    }
                }
                ItemKind::Define(var) => drop(unknown.remove(var)),
                ItemKind::Scope { body, .. } | ItemKind::Free(body) | ItemKind::Once { body, .. } => {
                    self.follow(body, unknown)?
                }
                ItemKind::Repeat { count: 0, .. } => {}
                ItemKind::Repeat { body, .. } => self.follow_loop(body, &[], unknown)?,
                ItemKind::While { test, body, .. } => self.follow_loop(test, body, unknown)?,
                ItemKind::Pipeline(_) => loop {
                    let before = unknown.len();
                    item.blocks().try_for_each(|part| self.follow_loop(&[], part, unknown))?;
                    if unknown.len() == before {
                        break;
                    }
                },
                ItemKind::Switch { arms, .. } => {
                    let before = std::mem::take(unknown);
                    for arm in arms {
                        let mut after = before.clone();
                        self.follow(arm, &mut after)?;
                        unknown.append(&mut after);
                    }
                }
            }
        }
        Ok(())
    }

    /// Goes round until a trip adds nothing. The loop is left after `always`.
    fn follow_loop(&mut self, always: &[Item], maybe: &[Item], unknown: &mut Unknown) -> Result<()> {
        let mut entering = unknown.clone();
        loop {
            unknown.clone_from(&entering);
            self.follow(always, unknown)?;
            let (mut returning, before) = (unknown.clone(), entering.len());
            self.follow(maybe, &mut returning)?;
            entering.append(&mut returning);
            if entering.len() == before {
                return Ok(());
            }
        }
    }
}

fn error(origin: &str, reached: &str) -> Error {
    Error::invalid(format!("what `{origin}` writes has no known value, but reaches {reached}"))
        .with_help("give that `execute` its `values`: ops that compute what its vertices write")
        .in_step(origin)
}
