//! Advice on exchanges that need not happen: between two mappings, to a vertex, and of a scalar that never changes.

use backend::ids::VarId;
use backend::price::Cause;
use backend::program::{Action, LoweredProgram, Map, Role, TensorCopy};
use backend::tensor::Tensor;
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use traces::text::bytes;
use vertices::cost::{Regions, Work, price};

use super::authorship::Authorship;
use super::crowding::Crowded;
use super::finding::{Change, Finding, Trial};
use super::timed_step::TimedStep;

/// Finds an operand that is fetched because it is mapped unlike the result.
pub(super) fn mapping<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    crowded: &Crowded,
    stage: &TimedStep<'r>,
    sync: u64,
) -> Option<Finding<'r>> {
    let owners = |(src, dst): (&Tensor, &Tensor)| {
        let (from, to) = (authorship.owner(src.var)?, authorship.owner(dst.var)?);
        // If only one of them is crowded, the remedy is to spread that one.
        let is_news =
            authorship.leaders[from] != authorship.leaders[to] && crowded.holds(from) == crowded.holds(to);
        is_news.then_some((src.var, (from, to)))
    };
    let pairs: FxHashMap<VarId, _> = moves(stage).into_iter().filter_map(owners).collect();
    let fetch = Fetch::of(stage, sync, |var| pairs.contains_key(&var))?;
    let (from, to) = pairs[&fetch.largest];
    let mut cycles = fetch.cycles;
    if let Action::Copy(copies) = &stage.source.action {
        // The copy would still have to be made on the tiles.
        let dst = &copies.iter().find(|copy| copy.src.var == fetch.largest)?.dst;
        let share =
            program.layouts[dst.var].shares().iter().map(|share| share.len).max()?.min(dst.elements());
        let local = price(program.target, &Work::Copy(dst.ty), &[Regions::contiguous(share)]).cycles;
        cycles -= i128::from((local * stage.timing.critical_count).total());
    }
    let [from, to] = [from, to].map(|var| &program.variables[var].name);
    (cycles > 0).then(|| Finding {
        code: "mapping",
        subject: stage.kind(),
        step: &stage.step.name,
        cycles,
        message: fetch.because(&format!("`{from}` is not mapped like `{to}`; map one `like` the other")),
        trial: None,
    })
}

/// Finds the tensors that an op copies into, or out of, the layout that its plan prefers.
pub(super) fn unplanned<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stage: &TimedStep<'r>,
    sync: u64,
) -> Vec<Finding<'r>> {
    let finding = |(src, dst): (&Tensor, &Tensor)| {
        let made_from = |tensor: &Tensor| program.variables[tensor.var].derivation;
        let (own, copy) = if authorship.is_own[src.var] { (src, dst) } else { (dst, src) };
        let (_, purpose) = made_from(copy).filter(|&(from, _)| from == own.var)?;
        if !authorship.is_own[own.var] || authorship.is_auto[own.var] || authorship.owner(copy.var).is_some()
        {
            return None;
        }
        let fetch = Fetch::of(stage, sync, |var| var == src.var)?;
        let estimate = if purpose == "rearranged" { fetch.cycles } else { 0 };
        Some(auto(program, own.var, stage, estimate, u64::try_from(fetch.cycles).ok()?))
    };
    match stage.source.action {
        Action::Copy(_) => moves(stage).into_iter().filter_map(finding).collect(),
        _ => Vec::new(),
    }
}

/// Finds a table whose rows are looked up or updated where the user put them.
pub(super) fn unplanned_table<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stage: &TimedStep<'r>,
) -> Option<Finding<'r>> {
    let Action::Indexed(lookups) = &stage.source.action else { return None };
    let table =
        authorship.source(program, lookups.first()?.table.var).filter(|&table| !authorship.is_auto[table])?;
    Some(auto(program, table, stage, 0, stage.timing.critical_cycles))
}

fn auto<'r>(
    program: &LoweredProgram,
    var: VarId,
    stage: &TimedStep<'r>,
    cycles: i128,
    stake: u64,
) -> Finding<'r> {
    let name = &program.variables[var].name;
    Finding {
        code: "mapping",
        subject: format!("`{name}`"),
        step: &stage.step.name,
        cycles,
        message: format!("`{name}` is not mapped as the op's plan prefers; map it `auto`"),
        trial: Some(Trial { change: Change::Auto(name.to_string()), stake }),
    }
}

/// Finds a tensor of which each of the user's vertices has a part to itself, but on another tile.
pub(super) fn far_from_vertices<'r>(
    program: &LoweredProgram,
    authorship: &Authorship,
    stage: &TimedStep<'r>,
    sync: u64,
) -> Option<Finding<'r>> {
    let (Action::User(vertices), Cause::Exchange { .. }) = (&stage.source.action, stage.cause) else {
        return None;
    };
    let mut elements: FxHashMap<VarId, [u64; 2]> = FxHashMap::default();
    for vertex in vertices {
        for (side, views) in [&vertex.reads, &vertex.writes].into_iter().enumerate() {
            for view in views {
                let sum = &mut elements.entry(view.var).or_default()[side];
                *sum = sum.saturating_add(view.elements());
            }
        }
    }
    // What several vertices read must travel under any mapping.
    let is_shared_out = |var: VarId| {
        let len = program.variables[var].len;
        authorship.is_own[var] && elements.get(&var).is_some_and(|sums| sums.iter().all(|&sum| sum <= len))
    };
    let fetch = Fetch::of(stage, sync, is_shared_out)?;
    let name = &program.variables[fetch.largest].name;
    Some(Finding {
        code: "mapping",
        subject: stage.kind(),
        step: &stage.step.name,
        cycles: fetch.cycles,
        message: fetch.because(&format!(
            "`{name}` is not on its vertices' tiles; put each part there, with `grid` or `intervals`"
        )),
        trial: None,
    })
}

/// The part of an exchange that moves some of its variables.
struct Fetch {
    largest: VarId,
    bytes: u64,
    cycles: i128,
}

impl Fetch {
    fn of(stage: &TimedStep, sync: u64, is_avoidable: impl Fn(VarId) -> bool) -> Option<Self> {
        let mut received = stage.received();
        received.retain(|&(var, _)| is_avoidable(var));
        let (largest, bytes) = (received.first()?.0, received.iter().map(|fetched| fetched.1).sum::<u64>());
        let cycles = u128::from(stage.timing.critical_cycles) * u128::from(bytes)
            / u128::from(stage.step.bytes.max(1));
        let sync = if bytes == stage.step.bytes { sync } else { 0 };
        Some(Self { largest, bytes, cycles: cycles as i128 + i128::from(sync) })
    }

    fn because(&self, reason: &str) -> String {
        format!("{} cross between tiles because {reason}", bytes(self.bytes))
    }
}

/// Each operand of an exchange that could lie beside its result, with that result.
fn moves<'r>(stage: &TimedStep<'r>) -> Vec<(&'r Tensor, &'r Tensor)> {
    match (&stage.source.action, stage.cause) {
        (Action::Map(maps), Cause::Exchange { .. }) => {
            maps.iter().flat_map(|map| alignable(map).map(|input| (input, &map.out))).collect()
        }
        (Action::Copy(copies), Cause::Exchange { .. }) => {
            copies.iter().filter(|copy| is_plain(copy)).map(|copy| (&copy.src, &copy.dst)).collect()
        }
        _ => Vec::new(),
    }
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
    pub fn of(program: &LoweredProgram, authorship: &Authorship) -> Self {
        let mut writers: IndexVec<VarId, _> = index_vec![0_usize; program.variables.len()];
        for step in program.steps {
            step.action.for_each_operand(|tensor, written| writers[tensor.var] += usize::from(written));
        }
        let is_scalar = |var: VarId| program.variables[var].len == 1;
        let fixed =
            |var: VarId| (writers[var] == 0 && is_scalar(var) && authorship.is_own[var]).then_some(var);
        let mut origins: IndexVec<VarId, _> = writers.indices().map(fixed).collect();
        for step in program.steps {
            let Action::Map(maps) = &step.action else { continue };
            for Map { out, inputs, .. } in maps {
                if writers[out.var] == 1
                    && is_scalar(out.var)
                    && program.variables[out.var].role == Role::Temporary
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
            trial: None,
        })
    }
}
