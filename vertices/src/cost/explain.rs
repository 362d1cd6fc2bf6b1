//! Shows a tile's schedule as llvm-mca shows a loop.

use isa::{Bundle, Class, Cost, Pipe, Pipeline, Section, Target};

use super::fused::repeats_scalar_work;
use super::map::{self, MapVertex, vectorisation_blocker};
use super::price::schedule;
use super::regions::Regions;
use super::tile::Schedule;
use super::work::Work;

/// Describes the vertices chosen for `work`, the slowest worker's code, and what bounds it.
pub fn explain(target: &Target, work: &Work, regions: &[Regions]) -> String {
    let Schedule { pipeline, form, vertices, workers, .. } =
        schedule(Pipeline::recording(target), work, regions);
    let total = pipeline.cycles().total();
    let mut lines = vec![format!("Vertices:  {vertices} x {} ({form})", work.name())];
    lines.extend(data(work, regions).map(|data| format!("Data:      {data}")));
    lines.push(format!(
        "Workers:   {workers} of {}; a slot is {} cycles",
        target.workers(),
        target.rotation()
    ));
    lines.push(format!("Cycles:    {total} ({})", evidence(pipeline.cycles())));
    if let Work::Map { formula, .. } = work
        && matches!(map::choose(formula), MapVertex::Generated { vectorised: false })
        && let Some(blocker) = vectorisation_blocker(formula)
    {
        lines.push(format!("Scalar:    {blocker} makes the loop take one element at a time"));
    }
    if let Work::Map { formula, .. } = work
        && matches!(map::choose(formula), MapVertex::Generated { .. })
        && repeats_scalar_work(target, formula)
    {
        lines.push(
            "Repeated:  work on scalars is done in every trip, as the target's `lifts_scalar_work` is 0"
                .to_owned(),
        );
    }
    lines.push(String::new());
    lines.push(format!(
        "{:<28} {:>6} {:>10} {:>12} {:>6}  evidence",
        "Schedule", "slots", "trips", "cycles", "share"
    ));
    for section in pipeline.sections() {
        lines.extend(rows(target, section, total));
    }
    lines.extend(bound(target, pipeline.sections(), total).map(|bound| format!("\nBound by:  {bound}")));
    lines.join("\n") + "\n"
}

fn data(work: &Work, regions: &[Regions]) -> Option<String> {
    let (elements, count) = (Regions::elements(regions), Regions::sum(regions, |_| 1));
    Some(match *work {
        Work::ForLoopCounter | Work::User(_) => return None,
        Work::ConvWindows { ref sweep, .. } => {
            let ([height, width], rows) = (sweep.kernel, sweep.outputs);
            let channels =
                format!("{} x [{} -> {}]", sweep.groups, sweep.input_channels, sweep.output_channels);
            format!("{channels} channels, a {height}x{width} kernel and {}x{} outputs", rows.count, rows.len)
        }
        Work::ConvPartial { extents: [1, m, k, n], .. } => format!("[{m}, {k}] x [{k}, {n}]"),
        Work::ConvPartial { extents: [groups, m, k, n], .. } => {
            format!("{groups} of [{m}, {k}] x [{k}, {n}]")
        }
        Work::Reduce { .. } | Work::ReduceAdd { .. } => format!("{elements} elements to {count}"),
        Work::MultiUpdateAdd { offsets: rows, .. }
        | Work::MultiSlice { offsets: rows, .. }
        | Work::DynamicSlice { slices: rows, .. } => {
            format!("{rows} x a row of {elements} elements")
        }
        _ => format!("{elements} element{} in {count} region{}", plural(elements), plural(count)),
    })
}

fn plural(count: u64) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn kinds(cost: Cost) -> impl Iterator<Item = (&'static str, u64)> {
    let all = [("measured", cost.measured), ("vendor", cost.vendor), ("inferred", cost.inferred)];
    all.into_iter().filter(|&(_, cycles)| cycles > 0)
}

fn evidence(cost: Cost) -> String {
    kinds(cost).map(|(kind, cycles)| format!("{cycles} {kind}")).collect::<Vec<_>>().join(", ")
}

/// Shows a section's totals, and then its bundles unless they are bookkeeping alone.
fn rows(target: &Target, section: &Section, total: u64) -> Vec<String> {
    let Section { label, bundles, trips, cycles } = section;
    let on_worker = |bundle: &&Bundle| bundle.first.pipe() != Pipe::Supervisor;
    let shown = |slots: u64| if slots == 0 { "-".to_owned() } else { slots.to_string() };
    let mut rows = vec![format!(
        "{label:<28} {:>6} {trips:>10} {:>12} {:>5.0}%  {}",
        shown(bundles.iter().filter(on_worker).map(|&bundle| slots(target, bundle)).sum()),
        cycles.total(),
        percent(cycles.total(), total),
        kinds(*cycles).map(|(kind, _)| kind).collect::<Vec<_>>().join(", "),
    )];
    if is_inner_loop(section) || !is_bookkeeping(section) {
        let slots_of = |bundle: &Bundle| if on_worker(&bundle) { slots(target, *bundle) } else { 0 };
        rows.extend(bundles.iter().map(|bundle| format!("    {bundle:<24} {:>6}", shown(slots_of(bundle)))));
    }
    rows
}

fn bound(target: &Target, sections: &[Section], total: u64) -> Option<String> {
    let is_loop = |section: &&Section| is_inner_loop(section);
    let in_loops = sections.iter().filter(is_loop).map(|section| section.cycles).sum::<Cost>().total();
    let costliest = |section: &&Section| section.cycles.total();
    if in_loops <= total / 2 {
        let largest = sections.iter().filter(|section| !is_loop(section)).max_by_key(costliest)?;
        let share = percent(largest.cycles.total(), total);
        let loops = if in_loops > 0 {
            format!("; the inner loops take {:.0}%", percent(in_loops, total))
        } else {
            String::new()
        };
        return Some(format!("`{}`, with {share:.0}% of the cycles{loops}", largest.label));
    }
    let hottest = sections.iter().filter(is_loop).max_by_key(costliest)?;
    let busy = |test: &dyn Fn(Class) -> bool| -> u64 {
        let of = |bundle: &Bundle| {
            bundle.classes().filter(|&class| test(class)).map(|class| target.slots(class).value).sum::<u64>()
                * u64::from(bundle.times)
        };
        hottest.bundles.iter().map(of).sum()
    };
    let pipes =
        [(Pipe::Both, "library routines"), (Pipe::Main, "the main pipe"), (Pipe::Aux, "the aux pipe")];
    let (pipe, name) = pipes.into_iter().max_by_key(|&(pipe, _)| busy(&|class| class.pipe() == pipe))?;
    let on_pipe = Class::ALL.iter().copied().filter(|class| class.pipe() == pipe);
    let class = on_pipe.max_by_key(|&class| busy(&|other| other == class))?;
    Some(format!(
        "{name}, busy for {} of the loop's {} slots, {} of them in `{}`",
        busy(&|class| class.pipe() == pipe),
        hottest.bundles.iter().map(|&bundle| slots(target, bundle)).sum::<u64>(),
        busy(&|other| other == class),
        class.name(),
    ))
}

fn is_inner_loop(section: &Section) -> bool {
    section.label == "loop" || section.label.starts_with("loop at")
}

fn is_bookkeeping(section: &Section) -> bool {
    section
        .bundles
        .iter()
        .flat_map(|bundle| bundle.classes())
        .all(|class| matches!(class, Class::Alu | Class::SupervisorAlu))
}

fn slots(target: &Target, bundle: Bundle) -> u64 {
    bundle.classes().map(|class| target.slots(class).value).max().unwrap_or(0) * u64::from(bundle.times)
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}
