//! Proves that a counter keeps to its required ranges, without running the program.
//!
//! An optimizer counts the gradients that it takes, and each step requires some count. A timing-only run must
//! find a miscount too, but keeping the count would stop it from skipping long loops. So it keeps only the
//! counters that this cannot prove to be right.

use vertices::formula::{Binary, Op};

use crate::compile::{Item, ItemKind};
use crate::ids::VarId;
use crate::program::{Action, LoweredProgram};

/// What a block does with a counter.
#[derive(Clone, Copy)]
struct Effect {
    /// The least and the greatest value on entry for which all its requirements hold.
    least: i128,
    most: i128,
    exit: Exit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Add(i128),
    Set(i128),
}

const NO_EFFECT: Effect = Effect { least: i128::MIN, most: i128::MAX, exit: Exit::Add(0) };

/// Whether every requirement on this variable is sure to hold.
pub(super) fn always_holds(program: &LoweredProgram, items: &[Item], counter: VarId) -> bool {
    let start = Effect { exit: Exit::Set(0), ..NO_EFFECT };
    program.initial(counter).is_none()
        && effect_of(program, items, counter).and_then(|all| start.then(all)).is_some()
}

/// `None` if the effect cannot be told, or if a requirement may fail.
fn effect_of(program: &LoweredProgram, items: &[Item], counter: VarId) -> Option<Effect> {
    let of = |block: &[Item]| effect_of(program, block, counter);
    items.iter().try_fold(NO_EFFECT, |so_far, item| {
        so_far.then(match &item.kind {
            ItemKind::Step { step, .. } => effect_of_step(&program.steps[*step].action, counter)?,
            ItemKind::Scope { body, .. } | ItemKind::Free(body) => of(body)?,
            ItemKind::Repeat { count: 0, .. } => NO_EFFECT,
            ItemKind::Repeat { count, body, .. } => of(body)?.repeated(*count)?,
            ItemKind::Pipeline(pipeline) => {
                let parts = pipeline.parts().map(|part| Some((pipeline.rounds_of(part), of(&part.nodes)?)));
                let parts: Vec<_> = parts.collect::<Option<_>>()?;
                pipeline.stretches().into_iter().try_fold(NO_EFFECT, |earlier, stretch| {
                    let mut running = parts.iter().filter(|(rounds, _)| rounds.contains(&stretch.start));
                    let round = running.try_fold(NO_EFFECT, |others, (_, part)| others.then(*part))?;
                    earlier.then(round.repeated(stretch.end - stretch.start)?)
                })?
            }
            _ => item.blocks().try_fold(NO_EFFECT, |others, block| others.then(of(block)?.optional()?))?,
        })
    })
}

fn effect_of_step(action: &Action, counter: VarId) -> Option<Effect> {
    match action {
        Action::Require(required) if required.value.var == counter => Some(Effect {
            least: (*required.allowed.start()).into(),
            most: (*required.allowed.end()).into(),
            ..NO_EFFECT
        }),
        Action::Map(maps)
            if let [map] = &maps[..]
                && map.out.var == counter
                && map.out.var_len == 1 =>
        {
            let ops: Vec<Op> = map.formula.nodes.iter().map(|node| node.op).collect();
            let exit = match ops[..] {
                [Op::Constant(bits)] => Exit::Set(bits.into()),
                [Op::Input(_), Op::Constant(1), Op::Binary(Binary::Add, ..)]
                    if map.inputs[0].var == counter =>
                {
                    Exit::Add(1)
                }
                _ => return None,
            };
            Some(Effect { exit, ..NO_EFFECT })
        }
        _ => (!action.variables().1.contains(&counter)).then_some(NO_EFFECT),
    }
}

impl Effect {
    fn then(self, next: Self) -> Option<Self> {
        let exit = match (self.exit, next.exit) {
            (Exit::Add(first), Exit::Add(more)) => Exit::Add(first.checked_add(more)?),
            (Exit::Set(value), Exit::Add(more)) => Exit::Set(value.checked_add(more)?),
            (_, set) => set,
        };
        match self.exit {
            Exit::Set(value) => (next.least..=next.most).contains(&value).then_some(Self { exit, ..self }),
            Exit::Add(added) => {
                let most = if next.most == i128::MAX { next.most } else { next.most.saturating_sub(added) };
                Some(Self {
                    least: self.least.max(next.least.saturating_sub(added)),
                    most: self.most.min(most),
                    exit,
                })
            }
        }
    }

    fn repeated(self, count: u64) -> Option<Self> {
        match self.exit {
            _ if count == 1 => Some(self),
            // The third trip starts as the second did.
            Exit::Set(_) => self.then(self),
            // The first and the last trip have the least and the greatest count.
            Exit::Add(added) => {
                Self { exit: Exit::Add(added.checked_mul((count - 1).into())?), ..self }.then(self)
            }
        }
    }

    /// A block that may run any number of times must leave the counter as it found it.
    fn optional(self) -> Option<Self> {
        match self.exit {
            Exit::Add(added) => (added == 0).then_some(self),
            Exit::Set(value) => {
                Some(Self { least: self.least.max(value), most: self.most.min(value), ..self })
            }
        }
    }
}
