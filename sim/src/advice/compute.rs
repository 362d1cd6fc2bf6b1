//! Advice on compute sets: uneven work, and loops that are not vectorised.

use backend::price::Cause;
use backend::program::{Action, LoweredProgram, Origin};
use traces::text::{counted, grouped};
use vertices::cost::{Regions, Work, price, price_vectorised, vectorisation_blocker};

use super::authorship::Authorship;
use super::crowding::{Crowded, LEAST_SHARE_BYTES};
use super::finding::Finding;
use super::timed_step::TimedStep;

pub(super) fn imbalance<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    crowded: &Crowded,
    stage: &TimedStep<'r>,
) -> Option<Finding<'r>> {
    let Cause::Vertices { work, .. } = stage.cause else { return None };
    let load = stage.timing.load;
    let (mean, tiles) = ((load.tile_cycles / u128::from(load.active_tiles.max(1))) as u64, load.active_tiles);
    let of_the_mean = |remedy: &str| {
        (
            mean,
            format!(
                "the mean of its {} is {}, so {remedy} more evenly",
                counted(tiles.into(), "tile"),
                grouped(mean)
            ),
        )
    };
    // A mapping that an op chose has been weighed already, and a crowded one has a rule of its own.
    let name_of = |var| {
        let owner =
            authorship.owner(var).filter(|&owner| !authorship.is_auto[owner] && !crowded.holds(owner))?;
        Some(&program.variables[owner].name)
    };
    let (even, remedy) = match (&stage.source.action, &work[..]) {
        (Action::Map(maps), [(work, regions)]) if maps.len() == 1 => {
            let (out, held) = (&maps[0].out, Regions::elements(regions));
            let share = out
                .elements()
                .div_ceil(program.compute_tiles.into())
                .max(LEAST_SHARE_BYTES / out.ty.size() as u64);
            if 10 * share > 9 * held {
                return None;
            }
            // An even share is taken to be as fragmented as this one.
            let len = regions.iter().map(|each| each.len).max()?.min(share);
            let even =
                price(program.target, work, &[Regions::repeated(len, share.div_ceil(len))]).cycles.total();
            let (name, held, share) = (name_of(out.var)?, grouped(held), grouped(share));
            (even, format!("it holds {held} elements of `{name}`, and an even mapping would give it {share}"))
        }
        (Action::User(_), _) => of_the_mean("share the work"),
        (Action::Reduce(stages), _) if let [reduce] = &stages[..] => {
            of_the_mean(&format!("spread `{}`", name_of(reduce.src.var)?))
        }
        _ => return None,
    };
    (even < load.slowest_cycles - load.slowest_cycles / 10).then(|| Finding {
        code: "imbalance",
        subject: stage.kind(),
        step: &stage.step.name,
        cycles: stage.saving(even),
        message: format!(
            "tile {} takes {}: {remedy}",
            load.slowest_tile,
            counted(load.slowest_cycles, "cycle")
        ),
        trial: None,
    })
}

pub(super) fn unvectorised<'r>(program: &LoweredProgram, stage: &TimedStep<'r>) -> Option<Finding<'r>> {
    let Cause::Vertices { work, .. } = stage.cause else { return None };
    let (work @ Work::Map { formula, .. }, regions) = work.first()? else { return None };
    // Integers have no vector instructions to gain.
    let streams_floats = formula.inputs.iter().any(|input| !input.scalar && input.ty.is_float());
    if stage.source.origin != Origin::Map
        || stage.timing.critical_cycles == 0
        || formula.operations() < 2
        || !streams_floats
    {
        return None;
    }
    let blocker = vectorisation_blocker(formula)?;
    let scalar = price(program.target, work, regions).cycles.total();
    let gain = scalar.checked_sub(price_vectorised(program.target, formula, regions).total())?;
    let share_gained = u128::from(stage.timing.critical_cycles) * u128::from(gain);
    Some(Finding {
        code: "unvectorised",
        subject: stage.kind() + &stage.step.vertex,
        step: &stage.step.name,
        cycles: (share_gained / u128::from(stage.timing.load.slowest_cycles.max(1))) as i128,
        message: format!(
            "{blocker} makes the loop take one element at a time; without it, the loop is vectorised"
        ),
        trial: None,
    })
}
