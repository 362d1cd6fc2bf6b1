//! The libFuzzer binary that `scripts/fuzz` builds. `FUZZ_TARGET` says what it feeds.

#![no_main]

use std::sync::LazyLock;

use ipusim_fuzz::{Exercise, TARGETS, mutate_json, mutate_protobuf};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static EXERCISE: LazyLock<Exercise> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("`scripts/fuzz` sets the target");
    TARGETS.iter().find(|target| target.0 == name).expect("the target is one of `TARGETS`").1
});

fuzz_target!(|bytes: &[u8]| drop(EXERCISE(bytes).map_err(|error| error.to_string())));

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let (input, is_structural) = (&data[..size], seed.is_multiple_of(2));
    let mutate = || mutate_json(input, seed.into()).or_else(|| mutate_protobuf(input, seed.into()));
    match is_structural.then(mutate).flatten().filter(|mutated| mutated.len() <= most) {
        Some(mutated) => {
            data[..mutated.len()].copy_from_slice(&mutated);
            mutated.len()
        }
        None => fuzzer_mutate(data, size, most),
    }
});
