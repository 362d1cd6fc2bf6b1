//! Compares the timeline with a replay of every step on every tile.

use proptest::prelude::*;

use super::*;
use crate::path::Path;
use crate::profile::Barrier;
use crate::schedule::Part;
use crate::testing::{Code, TILES, any_code, any_pipeline, compute, profile, seeded, sync, walk};

/// Each step that ran, with the critical tile's cycles in it.
fn replay(profile: &Profile, steps: &[usize]) -> Vec<(usize, EvidenceCycles)> {
    let supersteps = steps.chunk_by(|_, &next| profile.steps[next].barrier == Barrier::None);
    let cycles = |step: usize, tile| profile.steps[step].cycles_on(tile);
    supersteps
        .flat_map(|superstep| {
            let arrival = |&tile: &u32| superstep.iter().map(|&step| cycles(step, tile).total()).sum::<u64>();
            let critical = (0..TILES).rev().max_by_key(arrival).unwrap();
            superstep.iter().map(move |&step| (step, cycles(step, critical)))
        })
        .collect()
}

fn replay_replicas(profile: &Profile, walks: &[Vec<usize>]) -> Vec<(usize, EvidenceCycles)> {
    let intervals = |steps: &Vec<usize>| {
        let mut intervals = vec![Vec::new()];
        for &step in steps {
            if profile.steps[step].barrier == Barrier::Replicas {
                intervals.push(Vec::new());
            }
            intervals.last_mut().unwrap().push(step);
        }
        intervals
    };
    let replicas: Vec<_> = walks.iter().map(intervals).collect();
    let latest = |interval: usize| {
        let replays = replicas.iter().rev().map(|intervals| replay(profile, &intervals[interval]));
        replays.max_by_key(|replay| replay.iter().map(|(_, cycles)| cycles.total()).sum::<u64>()).unwrap()
    };
    (0..replicas[0].len()).flat_map(latest).collect()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn matches_a_replay_on_every_tile(code in any_code(), seeds in prop::collection::vec(any::<u64>(), 1..4)) {
        let mut profile = profile(&code);
        let walks = walk(&mut profile, &seeds);
        let replay = replay_replicas(&profile, &walks);
        let timing = time(&profile).unwrap();

        let sum = |part: &dyn Fn(usize, EvidenceCycles) -> u64| replay.iter().map(|&(step, cycles)| part(step, cycles)).sum::<u64>();
        prop_assert_eq!(timing.total, sum(&|_, cycles| cycles.total()));
        prop_assert_eq!(timing.evidence.total(), timing.total);
        prop_assert_eq!(timing.evidence.vendor, sum(&|_, cycles| cycles.vendor));
        for (index, timed) in timing.steps.iter().enumerate() {
            prop_assert_eq!(timed.count, sum(&|step, _| u64::from(step == index)));
            prop_assert_eq!(timed.critical_cycles, sum(&|step, cycles| u64::from(step == index) * cycles.total()));
        }
        for phase in Phase::ALL {
            prop_assert_eq!(timing.phases[phase], sum(&|step, cycles| u64::from(profile.steps[step].phase == phase) * cycles.total()));
        }
        for tile in 0..TILES {
            let busy = |step: usize, _| u64::from(profile.steps[step].phase == Phase::Compute) * profile.steps[step].cycles_on(tile).total();
            prop_assert_eq!(timing.ipus[0].computing[tile as usize], sum(&busy));
        }
        for scope in &timing.scopes {
            let inside = |step: usize| format!("{}/", profile.steps[step].name).starts_with(&format!("{}/", scope.name));
            prop_assert!(scope.cycles <= sum(&|step, cycles| u64::from(inside(step)) * cycles.total()));
        }
    }

    #[test]
    fn a_pipeline_matches_a_replay_of_every_round(pipeline in any_pipeline(), trips in 1..4u64) {
        let alone = |part: &Part<Code>| time(&profile(&part.nodes)).unwrap();
        let (mut now, mut executions, mut busy) = (0, 0, [0; 2]);
        let mut journeys = vec![(u64::MAX, 0); pipeline.micro_batches() as usize];
        for (round, phase) in (0..pipeline.rounds()).flat_map(|round| pipeline.phases().iter().map(move |phase| (round, phase))) {
            let mut clocks = std::collections::HashMap::new();
            for part in phase.iter().filter(|part| pipeline.rounds_of(part).contains(&round)) {
                let (clock, timing) = (clocks.entry(part.lane).or_insert(now), alone(part));
                if let Some((start, end)) = part.first_round.map(|first| &mut journeys[(round - first) as usize]) {
                    (*start, *end) = ((*start).min(*clock), (*end).max(*clock + timing.total));
                }
                *clock += timing.total;
                executions += timing.steps.iter().map(|step| step.count).sum::<u64>();
                if let Lane::Compute(ipu) = part.lane {
                    busy[ipu as usize] += timing.ipus[0].busy_cycles;
                }
            }
            now = clocks.into_values().fold(now, u64::max);
        }
        let latency = journeys.iter().filter_map(|(start, end)| end.checked_sub(*start)).max();

        let timing = time(&profile(&[Code::Repeat(trips, vec![Code::Pipeline(pipeline.clone())])])).unwrap();
        prop_assert_eq!((timing.total, timing.evidence.total()), (trips * now, trips * now));
        prop_assert_eq!(timing.steps.iter().map(|step| step.critical_cycles).sum::<u64>(), timing.total);
        prop_assert_eq!(timing.steps.iter().map(|step| step.count).sum::<u64>(), trips * executions);
        prop_assert_eq!(timing.latency, latency.filter(|_| !pipeline.is_side_by_side()));
        for (ipu, busy) in timing.ipus.iter().zip(busy) {
            prop_assert_eq!(ipu.busy_cycles, trips * busy);
        }
    }
}

#[test]
fn the_example_in_the_modules_docs_holds() {
    let body = vec![compute("a", &[5, 1]), sync(Barrier::Chip), compute("b", &[1, 7])];
    let timing = time(&profile(&[Code::Repeat(1000, body)])).unwrap();
    assert_eq!(timing.total, 10_004);
    assert_eq!(Vec::from_iter(timing.steps.iter().map(|step| step.critical_cycles)), [5 + 999, 2000, 7000]);
}

const BILLION: u64 = 1_000_000_000;

#[test]
fn nested_loops_are_timed_in_closed_form() {
    let inner = Code::Repeat(BILLION, vec![compute("a", &[1]), compute("b", &[0, 3])]);
    let outer = Code::Scope("outer".into(), vec![Code::Repeat(BILLION, vec![inner, sync(Barrier::Chip)])]);
    let timing = time(&profile(&[outer])).unwrap();
    assert_eq!(timing.total, BILLION * (3 * BILLION + 2));
    assert_eq!((timing.steps[0].count, timing.steps[0].critical_cycles), (BILLION * BILLION, 0));
    assert_eq!(timing.scopes, [ScopeTiming { name: "outer".into(), count: 1, cycles: timing.total }]);
}

#[test]
fn a_loop_of_collectives_is_timed_in_closed_form_after_replicas_diverge() {
    let branch = Code::Branch(vec![vec![compute("short", &[5])], vec![compute("long", &[50])]]);
    let mut profile = profile(&[branch, Code::While(vec![sync(Barrier::Replicas), compute("a", &[7])])]);
    profile.paths = vec![Path::new(2); 2];
    for (arm, path) in (0..).zip(&mut profile.paths) {
        path.record(0, arm);
        path.record(1, BILLION * 1000);
    }
    assert_eq!(time(&profile).unwrap().total, 50 + 2 + BILLION * 1000 * (2 + 7 + 2));
}

#[test]
fn only_code_that_runs_can_overflow() {
    let endless = Code::Repeat(u64::MAX / 2, vec![compute("a", &[3])]);
    let mut profile = profile(&[Code::Branch(vec![vec![compute("b", &[4])], vec![endless]])]);
    for (arm, expected) in [(0, Ok(4)), (1, Err(TooManyCycles))] {
        profile.paths = vec![Path::new(1)];
        profile.paths[0].record(0, arm);
        assert_eq!(time(&profile).map(|timing| timing.total), expected);
    }
}
