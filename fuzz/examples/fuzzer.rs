//! The libFuzzer binary that `scripts/fuzz` builds. `FUZZ_TARGET` says what it feeds.

#![no_main]

use std::sync::LazyLock;

use ipusim_fuzz::{Exercise, TARGETS, mutate_json};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static EXERCISE: LazyLock<Exercise> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("`scripts/fuzz` sets the target");
    TARGETS.iter().find(|target| target.0 == name).expect("the target is one of `TARGETS`").1
});

fuzz_target!(|text: &str| drop(EXERCISE(text).map_err(|error| error.to_string())));

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mutated = seed.is_multiple_of(2).then(|| mutate_json(&data[..size], seed.into())).flatten();
    match mutated.filter(|json| json.len() <= most) {
        Some(json) => {
            data[..json.len()].copy_from_slice(&json);
            json.len()
        }
        None => fuzzer_mutate(data, size, most),
    }
});
