//! How steps are added up, and what a terminal shows.

use unicode_width::UnicodeWidthStr;

use super::*;
use crate::profile::{Barrier, Phase};
use crate::testing::{Code, compute, profile, sync};
use crate::timeline::time;

fn summary(code: &[Code]) -> Summary {
    let profile = profile(code);
    Summary::new(&profile, &time(&profile).unwrap(), &[])
}

#[test]
fn an_op_of_two_compute_sets_is_one_step_that_ran_once_a_trip() {
    let set = |cycles: &[u64]| Code::ProfileStep(Phase::Compute, Barrier::None, cycles.into());
    let op = Code::Scope("op".into(), vec![set(&[10, 30]), set(&[25])]);
    let summary = summary(&[Code::Repeat(4, vec![op])]);
    let [step] = &summary.steps[..] else { panic!("{:?}", summary.steps) };
    assert_eq!((step.count, step.active_tiles), (4, 2));
    assert_eq!([step.cycles, step.critical_cycles, step.mean_cycles], [4 * 55, 4 * 35, 4 * 45]);
    assert!(summary.scopes.is_empty());
}

#[test]
fn many_steps_with_long_names_stay_within_100_columns_and_are_added_up_by_op() {
    let weight = |i| {
        Code::Scope(format!("{}{i}", "重み".repeat(40)), vec![compute("map", &[6]), compute("map#2", &[2])])
    };
    let weights = (0..40).flat_map(|i| [weight(i), Code::Scope("wait".into(), vec![sync(Barrier::Chip)])]);
    let text = summary(&[Code::Repeat(1_000_000_000_000, weights.collect())]).to_string();
    assert!(text.lines().all(|line| line.width() <= 100), "{text}");
    assert!(text.contains("by op: map 80.0%, wait 20.0%\n"), "{text}");
}

#[test]
fn running_out_of_memory_gives_its_breakdown_and_suggestions() {
    let mut profile = profile(&[]);
    profile.chip.tile_bytes = 4096;
    profile.memory.suggestions = vec!["--type f16".into()];
    let expected = "\
Fullest tile: tile 1, with 8.0 KiB of 4.0 KiB (200.0%)
  too full   by 4,096 bytes; it does not fit on 2 of 6 tiles
  peak at    a
  by kind    data 5.0 KiB, reserved 3.0 KiB
  by tensor  w 4.0 KiB, g 1.0 KiB

Each of these makes it fit:
  - --type f16
";
    assert_eq!(memory_breakdown(&profile), expected);
}
