//! Advice on exchanges that need not happen: between two mappings, and of a scalar that never changes.

use traces::text::bytes;
use vertices::cost::{Regions, Work, price};

use super::{Finding, Stage};
use crate::compile::Detail;
use crate::graph::{Action, Copy, Graph, Map, Role, Tensor, VarId};

pub(super) fn mapping<'r>(graph: &Graph, stage: &Stage<'r>, sync: u64) -> Option<Finding<'r>> {
    let Detail::Exchange { variables, .. } = stage.detail else { return None };
    let is_declared = |tensor: &Tensor| graph.variables[tensor.var].role == Role::Declared;
    let pairs: Vec<(&Tensor, &Tensor)> = match &stage.source.action {
        Action::Map(maps) => {
            maps.iter().flat_map(|map| alignable(map).map(|input| (input, &map.out))).collect()
        }
        Action::Copy(copies) => {
            copies.iter().filter(|copy| is_plain(copy)).map(|copy| (&copy.src, &copy.dst)).collect()
        }
        _ => return None,
    };
    let pair_of =
        |var: VarId| pairs.iter().find(|(src, dst)| src.var == var && (is_declared(src) || is_declared(dst)));
    let (src, dst) = variables.iter().find_map(|&(var, _)| pair_of(var))?;
    let avoidable: u64 =
        variables.iter().filter(|&&(var, _)| pair_of(var).is_some()).map(|fetched| fetched.1).sum();

    let mut cycles = (u128::from(stage.timing.critical_cycles) * u128::from(avoidable)
        / u128::from(stage.step.bytes)) as i128;
    if avoidable == stage.step.bytes {
        cycles += i128::from(sync);
    }
    let (from, to) = (&src.name, &dst.name);
    let is_copy = matches!(stage.source.action, Action::Copy(_));
    let remedy = if is_copy && !is_declared(dst) && to.ends_with("(rearranged)") {
        format!("`{from}` is not mapped as the matmul's plan prefers; map it `auto`")
    } else {
        if is_copy {
            // The copy would still have to be made on the tiles.
            let share =
                graph.settled(dst.var)?.shares().iter().map(|share| share.len).max()?.min(dst.elements());
            let local = price(&graph.target, &Work::Copy(dst.ty), &[Regions::contiguous(share)]).cycles;
            cycles -= i128::from((local * stage.timing.count).total());
        }
        format!("`{from}` is not mapped like `{to}`; map one `like` the other")
    };
    let message = format!("{} cross between tiles because {remedy}", bytes(avoidable));
    (cycles > 0).then(|| Finding {
        code: "mapping",
        subject: stage.kind(),
        step: &stage.step.name,
        cycles,
        message,
    })
}

/// The operands that some mapping would keep beside the result. A stencil's or a broadcast one has none.
fn alignable(map: &Map) -> impl Iterator<Item = &Tensor> {
    let views = map.inputs_where(false);
    let is_only_view = move |input: &&Tensor| {
        views.clone().chain([&map.out]).filter(|view| view.var == input.var).count() == 1
    };
    map.inputs_where(false).filter(|input| !input.repeats()).filter(is_only_view)
}

fn is_plain(Copy { dst, src }: &Copy) -> bool {
    dst.var != src.var && !src.repeats() && dst.shifts.is_empty() && src.shifts.is_empty()
}

/// For each variable that could be a constant, the user's scalar that it is, or is computed from.
pub(super) struct Constants(Vec<Option<VarId>>);

impl Constants {
    pub fn of(graph: &Graph) -> Self {
        let mut writers = vec![0_usize; graph.variables.len()];
        for step in &graph.steps {
            step.action.for_each_operand(|tensor, written| writers[tensor.var] += usize::from(written));
        }
        let is_scalar =
            |var: VarId, role: Role| graph.variables[var].len == 1 && graph.variables[var].role == role;
        let fixed = |var: VarId| (writers[var] == 0 && is_scalar(var, Role::Declared)).then_some(var);
        let mut origins: Vec<Option<VarId>> = (0..writers.len()).map(fixed).collect();
        for step in &graph.steps {
            let Action::Map(maps) = &step.action else { continue };
            for Map { out, inputs, .. } in maps {
                if writers[out.var] == 1
                    && is_scalar(out.var, Role::Temporary)
                    && inputs.iter().all(|input| origins[input.var].is_some())
                {
                    origins[out.var] = inputs.first().and_then(|input| origins[input.var]);
                }
            }
        }
        Self(origins)
    }

    pub fn tensor_scalar<'r>(&self, graph: &Graph, stage: &Stage<'r>, sync: u64) -> Option<Finding<'r>> {
        let (Detail::Exchange { variables, .. }, Action::Map(_)) = (stage.detail, &stage.source.action)
        else {
            return None;
        };
        // Unless the whole exchange goes, a word less gains nothing.
        let origins: Vec<VarId> = variables.iter().map(|&(var, _)| self.0[var]).collect::<Option<_>>()?;
        let mut names: Vec<String> =
            origins.iter().map(|&var| format!("`{}`", graph.variables[var].name)).collect();
        names.sort_unstable();
        names.dedup();
        let subject = names.join(" or ");
        Some(Finding {
            code: "tensor_scalar",
            step: &stage.step.name,
            cycles: i128::from(stage.timing.critical_cycles) + i128::from(sync),
            message: format!(
                "nothing writes {subject}; a number in its place needs no sync and no broadcast"
            ),
            subject,
        })
    }
}
