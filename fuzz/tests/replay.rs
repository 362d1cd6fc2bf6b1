//! The fuzzer's starting points must reach deep, and a short seeded run must find nothing.

use std::fs;
use std::path::Path;

use ipusim_fuzz::{TARGETS, mutate_json, mutate_protobuf};

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn every_seed_runs_to_the_end() {
    for (name, exercise) in &TARGETS[2..] {
        for seed in read(&format!("seeds/{name}.txt")).lines() {
            exercise(seed.as_bytes()).unwrap_or_else(|error| panic!("{seed}: {error}"));
        }
    }
}

#[test]
fn changed_programs_run_or_are_refused() {
    let commented = read("../examples/increment_mod.json");
    let lines = commented.lines().map(|line| line.split("// ").next().unwrap());
    let (program, exercise) = (lines.collect::<String>(), TARGETS[0].1);
    let changed = (0..500).filter_map(|seed| mutate_json(program.as_bytes(), seed));
    let (ran, refused): (Vec<_>, Vec<_>) = changed.partition(|text| exercise(text).is_ok());
    assert!(ran.len() > 50 && refused.len() > 50, "{} ran and {} were refused", ran.len(), refused.len());
}

#[test]
fn changed_models_run_or_are_refused() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/models/digits.onnx");
    let (model, exercise) = (fs::read(path).unwrap(), TARGETS[1].1);
    let changed = (0..100).filter_map(|seed| mutate_protobuf(&model, seed));
    let (ran, refused): (Vec<_>, Vec<_>) = changed.partition(|bytes| exercise(bytes).is_ok());
    assert!(ran.len() > 10 && refused.len() > 2, "{} ran and {} were refused", ran.len(), refused.len());
}
