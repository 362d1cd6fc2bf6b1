//! Advice on exchanges that need not happen: between two mappings, and of a scalar that never changes.

use backend::ids::VarId;
use backend::price::Cause;
use backend::program::{Action, LoweredProgram, Map, Role, TensorCopy};
use backend::tensor::Tensor;
use index_vec::{IndexVec, index_vec};
use traces::text::bytes;
use vertices::cost::{Regions, Work, price};

use super::timed_step::{Finding, TimedStep};

pub(super) fn mapping<'r>(program: &LoweredProgram, stage: &TimedStep<'r>, sync: u64) -> Option<Finding<'r>> {
    let variables = stage.received();
    let is_declared = |tensor: &Tensor| program.variables[tensor.var].role == Role::Declared;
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
    let remedy = if is_copy && matches!(program.variables[dst.var].derivation, Some((_, "rearranged"))) {
        format!("`{from}` is not mapped as the matmul's plan prefers; map it `auto`")
    } else {
        if is_copy {
            // The copy would still have to be made on the tiles.
            let share =
                program.layouts[dst.var].shares().iter().map(|share| share.len).max()?.min(dst.elements());
            let local = price(program.target, &Work::Copy(dst.ty), &[Regions::contiguous(share)]).cycles;
            cycles -= i128::from((local * stage.timing.critical_count).total());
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

fn is_plain(TensorCopy { dst, src, .. }: &TensorCopy) -> bool {
    dst.var != src.var && !src.repeats() && dst.shifts.is_empty() && src.shifts.is_empty()
}

/// For each variable that could be a constant, the user's scalar that it is, or is computed from.
pub(super) struct Constants(IndexVec<VarId, Option<VarId>>);

impl Constants {
    pub fn of(program: &LoweredProgram) -> Self {
        let mut writers: IndexVec<VarId, _> = index_vec![0_usize; program.variables.len()];
        for step in program.steps {
            step.action.for_each_operand(|tensor, written| writers[tensor.var] += usize::from(written));
        }
        let is_scalar =
            |var: VarId, role: Role| program.variables[var].len == 1 && program.variables[var].role == role;
        let fixed = |var: VarId| (writers[var] == 0 && is_scalar(var, Role::Declared)).then_some(var);
        let mut origins: IndexVec<VarId, _> = writers.indices().map(fixed).collect();
        for step in program.steps {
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

    pub fn tensor_scalar<'r>(
        &self,
        program: &LoweredProgram,
        stage: &TimedStep<'r>,
        sync: u64,
    ) -> Option<Finding<'r>> {
        let (Cause::Exchange { .. }, Action::Map(_)) = (stage.cause, &stage.source.action) else {
            return None;
        };
        // Unless the whole exchange goes, a word less gains nothing.
        let origins: Vec<VarId> =
            stage.received().iter().map(|&(var, _)| self.0[var]).collect::<Option<_>>()?;
        let mut names: Vec<String> =
            origins.iter().map(|&var| format!("`{}`", program.variables[var].name)).collect();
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
