//! What the fuzzer does with its input. Any result or error will do, but no panic, hang or runaway memory.
//!
//! Text that parses is also compiled and run, since most faults lie behind the parser.

mod mutate;
mod protobuf;

use ipusim::ElementType::{Bool, F16, F32, I8, I32, U32};
use ipusim::{Graph, Init, Listing, Mapping, Program, Result, Run, RunOptions, Target};
use ipusim::{Reduction, TraceOptions, Vertex, VertexCost};
pub use mutate::mutate_json;
pub use protobuf::mutate_protobuf;
use serde_json::json;

/// Takes an input as far as it goes.
pub type Exercise = fn(&[u8]) -> Result<()>;

pub const TARGETS: [(&str, Exercise); 5] = [
    ("program", |bytes| as_text(bytes, program)),
    ("model", model),
    ("expression", |bytes| as_text(bytes, expression)),
    ("view", |bytes| as_text(bytes, view)),
    ("kernel", |bytes| as_text(bytes, kernel)),
];

/// A small chip and short runs, so that many inputs are tried.
const TILES: u32 = 12;
const CYCLES_WITH_VALUES: u64 = 200_000;
const ELEMENTS_WITH_VALUES: usize = 1 << 16;

fn as_text(bytes: &[u8], exercise: fn(&str) -> Result<()>) -> Result<()> {
    str::from_utf8(bytes).map_or(Ok(()), exercise)
}

/// The file's length chooses the settings, so a finding repeats from the file alone.
fn model(bytes: &[u8]) -> Result<()> {
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, bytes).expect("a temporary file can be written");
    let mut model = match bytes.len() % 4 {
        0 => json!({}),
        1 => json!({"type": "f16", "micro_batches": 2}),
        2 => json!({"train": "sgd0", "loss": "mse"}),
        _ => json!({"train": "sgd1", "loss": "cross_entropy", "type": "f16", "recompute": true}),
    };
    model["file"] = json!(file.path());
    if bytes.windows(7).any(|field| field == b"\x12\x05batch") {
        model["dims"] = json!({"batch": 2});
    }
    let mut program = Program::parse(&json!({"format": 1, "model": model}).to_string())?;
    program.set("target.tiles", TILES)?;
    let options = RunOptions::default().threads(1).timing_only(true);
    let timed = program.run(&options)?;
    show(&timed)?;
    if timed.total_cycles() <= CYCLES_WITH_VALUES {
        let run = program.run(&options.timing_only(false))?;
        assert_eq!(run.total_cycles(), timed.total_cycles(), "values must not move cycles");
    }
    Ok(())
}

fn program(text: &str) -> Result<()> {
    let mut program = Program::parse(text)?;
    if program.target()?.tiles() > TILES {
        program.set("target.tiles", TILES)?;
    }
    let graph = program.graph()?;
    let elements = |name| graph.tensor(name).map_or(0, |tensor| tensor.shape().iter().product());
    let is_small = graph.tensor_names().all(|name| elements(name) <= ELEMENTS_WITH_VALUES);
    // Even timing computes what a branch depends on.
    let decides = ["predicate", "control", "limit"].iter().any(|key| text.contains(key));
    let options = RunOptions::default().threads(1).allow_oversize(true).timing_only(true);
    let timed = match (decides, is_small) {
        (false, _) => program.run(&options)?,
        (true, true) => program.run(&options.clone().max_cycles(CYCLES_WITH_VALUES))?,
        (true, false) => return Ok(()),
    };
    show(&timed)?;
    if is_small && timed.total_cycles() <= CYCLES_WITH_VALUES {
        let run = program.run(&options.timing_only(false))?;
        assert_eq!(run.total_cycles(), timed.total_cycles(), "values must not move cycles");
        show(&run)?;
    }
    Ok(())
}

fn show(run: &Run) -> Result<()> {
    let summary = run.summary_json();
    let steps = summary["steps"].as_array().into_iter().flatten();
    let critical: u64 = steps.filter_map(|step| step["critical_cycles"].as_u64()).sum();
    assert_eq!(critical, run.total_cycles(), "the critical path must add up:\n{run}");
    assert!(!run.to_string().is_empty());
    // These are slow, so few runs get them.
    if run.total_cycles().is_multiple_of(61) {
        run.save_report("/dev/null")?;
        run.save_trace("/dev/null", &TraceOptions::default())?;
    }
    Ok(())
}

fn expression(text: &str) -> Result<()> {
    let mut graph = tensors()?;
    let expression = graph.expr(text)?;
    let out = ["x", "h", "k", "b"][text.len() % 4];
    graph.map(&graph.tensor(out)?, expression)?;
    graph.output(out)?;
    graph.run(&RunOptions::default()).map(drop)
}

fn view(text: &str) -> Result<()> {
    let mut graph = tensors()?;
    let view = graph.view(text)?;
    let dense = graph.add_tensor("dense", view.element_type(), view.shape(), Mapping::Linear)?;
    graph.copy(&dense, &view)?;
    graph.copy(&view, &dense)?;
    // These two refuse a view with a run-time index, which is still worth running.
    let _ = graph.add_tensor("alike", F32, view.shape(), Mapping::Like(view.clone()));
    let _ = graph.reduce(&graph.tensor("s")?, &view, Reduction::Sum, None);
    graph.output("dense")?;
    graph.run(&RunOptions::default()).map(drop)
}

fn kernel(text: &str) -> Result<()> {
    let vertex = Vertex::new(0, VertexCost::Kernel(Listing::parse(text)?));
    let mut graph = Graph::new(chip()?);
    graph.execute(vec![vertex; 1 + text.len() % 8])?;
    show(&graph.run(&RunOptions::default())?)
}

fn chip() -> Result<Target> {
    let mut target = Target::default();
    target.set("tiles", TILES).map(|()| target)
}

/// What expressions and views can name.
fn tensors() -> Result<Graph> {
    let mut graph = Graph::new(chip()?);
    for (name, ty, shape, mapping) in [
        ("x", F32, &[6, 10][..], Mapping::Grid(vec![2, 3])),
        ("y", F32, &[10], Mapping::Tile(3)),
        ("h", F16, &[6, 10], Mapping::Linear),
        ("k", I32, &[6, 10], Mapping::Intervals(vec![(5, 0..7), (1, 7..60)])),
        ("c", I8, &[6, 10], Mapping::LinearFrom(11)),
        ("t.0", F32, &[2, 3, 4, 5], Mapping::Grid(vec![1, 3, 2, 2])),
        ("e", F32, &[0, 10], Mapping::Linear),
        ("s", F32, &[], Mapping::Tile(1)),
        ("i", U32, &[], Mapping::Tile(2)),
    ] {
        graph.add_tensor(name, ty, shape, mapping)?;
        graph.init(name, Init::Iota { start: 1.0, step: 1.0 })?;
    }
    graph.add_tensor("b", Bool, &[6, 10], Mapping::Linear)?;
    Ok(graph)
}
