//! Small profiles for this crate's tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::path::Path;
use crate::profile::{
    Barrier, Chip, EvidenceCycles, IpuProfile, Memory, Phase, Profile, ProfileNode, ProfileStep, Span,
    Transfer,
};
use crate::schedule::{Lane, Part, Pipeline};

pub const TILES: u32 = 6;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A program as a test writes it.
#[derive(Clone, Debug)]
pub enum Code {
    /// A step, with each tile's cycles from tile 0. A tile with none takes no part.
    ProfileStep(Phase, Barrier, Vec<u64>),
    Scope(String, Vec<Code>),
    Repeat(u64, Vec<Code>),
    While(Vec<Code>),
    Branch(Vec<Vec<Code>>),
    Pipeline(Pipeline<Code>),
}

pub fn compute(name: &str, cycles: &[u64]) -> Code {
    Code::Scope(name.into(), vec![Code::ProfileStep(Phase::Compute, Barrier::None, cycles.into())])
}

pub fn sync(barrier: Barrier) -> Code {
    Code::ProfileStep(Phase::Sync, barrier, vec![2; TILES as usize])
}

/// A stage of so many cycles on each IPU, and then 10 cycles on the links.
pub fn stages(micro_batches: u64, cycles: &[u64]) -> Code {
    let stage = |(ipu, &cycles): (u32, &u64)| {
        let label = format!("stage {ipu}");
        let nodes = vec![compute(&label, &[cycles])];
        Part { label, lane: Lane::Compute(ipu), first_round: Some(ipu.into()), nodes }
    };
    let nodes = vec![Code::ProfileStep(Phase::Link, Barrier::Chip, vec![10; TILES as usize])];
    let links = Part { label: "links".into(), lane: Lane::Links, first_round: None, nodes };
    let phases = vec![(0..).zip(cycles).map(stage).collect(), vec![links]];
    Code::Pipeline(Pipeline::new(micro_batches, phases).unwrap())
}

/// A profile whose path is still empty. Sites are numbered in the order of the code.
pub fn profile(code: &[Code]) -> Profile {
    let mut builder = ProfileBuilder::default();
    let program = builder.nodes(code, "");
    let memory = Memory {
        ipu: 0,
        per_tile_bytes: vec![6000, 8192, 100, 100, 100, 100],
        fullest_tile: 1,
        peak_step: "a".into(),
        by_kind: vec![("data".into(), 5120), ("reserved".into(), 3072)],
        by_tensor: vec![("w".into(), 4096), ("g".into(), 1024)],
        ..Memory::default()
    };
    Profile {
        timing_model: 1,
        subject: Default::default(),
        chip: Chip {
            name: "tiny".into(),
            tiles: TILES,
            clock_hz: 1_330_000_000,
            tile_bytes: 10_000,
            positions: (0..TILES).map(|tile| (tile / 2, tile % 2)).collect(),
        },
        replicas: 1,
        ipus: (0..=builder.last_ipu)
            .map(|ipu| IpuProfile { stages: vec![ipu], memory: Memory { ipu, ..memory.clone() } })
            .collect(),
        model: None,
        params: Default::default(),
        steps: builder.steps,
        program,
        paths: vec![Path::new(builder.sites)],
        memory,
        warnings: Vec::new(),
    }
}

#[derive(Default)]
struct ProfileBuilder {
    steps: Vec<ProfileStep>,
    sites: usize,
    last_ipu: u32,
}

impl ProfileBuilder {
    fn nodes(&mut self, code: &[Code], name: &str) -> Vec<ProfileNode> {
        code.iter().map(|code| self.node(code, name)).collect()
    }

    fn node(&mut self, code: &Code, name: &str) -> ProfileNode {
        let site = self.sites;
        self.sites += usize::from(matches!(code, Code::While(_) | Code::Branch(_)));
        match code {
            Code::ProfileStep(phase, barrier, cycles) => {
                self.steps.push(step(name, *phase, *barrier, cycles));
                ProfileNode::Step(self.steps.len() - 1)
            }
            Code::Scope(label, body) => {
                let name = if name.is_empty() { label.clone() } else { format!("{name}/{label}") };
                ProfileNode::Scope { label: label.clone(), body: self.nodes(body, &name) }
            }
            Code::Repeat(count, body) => ProfileNode::Repeat { count: *count, body: self.nodes(body, name) },
            Code::While(body) => ProfileNode::While {
                site,
                test: self.nodes(&[sync(Barrier::Chip)], name),
                body: self.nodes(body, name),
            },
            Code::Branch(arms) => {
                ProfileNode::Branch { site, arms: arms.iter().map(|arm| self.nodes(arm, name)).collect() }
            }
            Code::Pipeline(pipeline) => ProfileNode::Pipeline(pipeline.map(|part| {
                let (first, nodes) = (self.steps.len(), self.nodes(&part.nodes, name));
                self.steps[first..].iter_mut().for_each(|step| step.lane = part.lane);
                self.last_ipu = self.last_ipu.max(part.lane.ipu().unwrap_or(0));
                nodes
            })),
        }
    }
}

fn step(name: &str, phase: Phase, barrier: Barrier, cycles: &[u64]) -> ProfileStep {
    let spans = (0..).zip(cycles).filter(|&(_, &cycles)| cycles > 0).map(|(tile, &cycles)| Span {
        tiles: tile..tile + 1,
        cycles: EvidenceCycles {
            measured: cycles / 2,
            vendor: cycles / 4,
            inferred: cycles - cycles / 2 - cycles / 4,
        },
    });
    ProfileStep {
        name: name.into(),
        phase,
        barrier,
        lane: Lane::Compute(0),
        spans: spans.collect(),
        bytes: if phase == Phase::Exchange { 64 } else { 0 },
        flops: 0,
        vertex: "".into(),
        tensors: "".into(),
        transfers: [].into(),
        traffic: [].into(),
        crossings: (phase == Phase::Link)
            .then_some(Transfer { from: 0, to: 1, bytes: 64 })
            .into_iter()
            .collect(),
        live_bytes: 4096,
    }
}

/// Programs that replicas may run differently: none has a collective under a decision.
pub fn any_code() -> impl Strategy<Value = Vec<Code>> {
    let cycles = prop::collection::vec(0..5u64, 0..=TILES as usize);
    let barrier = prop_oneof![3 => Just(Barrier::None), 1 => Just(Barrier::Chip)];
    let step = (prop::sample::select(&Phase::ALL), barrier, cycles)
        .prop_map(|(phase, barrier, cycles)| Code::ProfileStep(phase, barrier, cycles));
    let block = |code: BoxedStrategy<Code>| prop::collection::vec(code, 0..4);
    let local = step.prop_recursive(4, 24, 3, move |code| {
        prop_oneof![
            ("[a-c]", block(code.clone())).prop_map(|(label, body)| Code::Scope(label, body)),
            (0..7u64, block(code.clone())).prop_map(|(count, body)| Code::Repeat(count, body)),
            block(code.clone()).prop_map(Code::While),
            prop::collection::vec(block(code), 3).prop_map(Code::Branch),
        ]
    });
    let collective = prop_oneof![3 => local, 1 => Just(sync(Barrier::Replicas))];
    let looped = collective.prop_recursive(2, 8, 3, move |code| {
        (0..7u64, block(code)).prop_map(|(count, body)| Code::Repeat(count, body))
    });
    prop::collection::vec(looped, 0..5)
}

/// Pipelines of any parts on any lanes.
pub fn any_pipeline() -> impl Strategy<Value = Pipeline<Code>> {
    let cycles = prop::collection::vec(0..9u64, 0..=TILES as usize);
    let barrier = prop::sample::select(&[Barrier::None, Barrier::None, Barrier::Chip, Barrier::Replicas]);
    let step = (prop::sample::select(&Phase::ALL), barrier, cycles)
        .prop_map(|(phase, barrier, cycles)| Code::ProfileStep(phase, barrier, cycles));
    let block = |code: BoxedStrategy<Code>| prop::collection::vec(code, 0..3);
    let code = step.prop_recursive(2, 6, 2, move |code| {
        prop_oneof![
            block(code.clone()).prop_map(|body| Code::Scope("op".into(), body)),
            (0..4u64, block(code)).prop_map(|(count, body)| Code::Repeat(count, body)),
        ]
    });
    let lane = prop::sample::select(&[Lane::Compute(0), Lane::Compute(1), Lane::Io(0), Lane::Links]);
    let part = (lane, prop::option::of(0..5u64), block(code.boxed()))
        .prop_map(|(lane, first_round, nodes)| Part { label: "part".into(), lane, first_round, nodes });
    let phases = prop::collection::vec(prop::collection::vec(part, 0..5), 1..4);
    (prop_oneof![4 => 1..8u64, 1 => 40..45u64], phases)
        .prop_map(|(count, phases)| Pipeline::new(count, phases).unwrap())
}

/// Gives each replica a path of its own from its seed, and returns the steps that it runs, in order.
pub fn walk(profile: &mut Profile, seeds: &[u64]) -> Vec<Vec<usize>> {
    fn visit(nodes: &[ProfileNode], seed: &mut u64, path: &mut Path, steps: &mut Vec<usize>) {
        for node in nodes {
            let mut decide = |site| {
                *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                path.record(site, (*seed >> 33) % 3);
                (*seed >> 33) % 3
            };
            let blocks = match node {
                ProfileNode::Step(step) => {
                    steps.push(*step);
                    continue;
                }
                ProfileNode::Scope { body, .. } => vec![body],
                ProfileNode::Repeat { count, body } => vec![body; *count as usize],
                ProfileNode::While { site, test, body } => {
                    [vec![test], [body, test].repeat(decide(*site) as usize)].concat()
                }
                ProfileNode::Branch { site, arms } => vec![&arms[decide(*site) as usize]],
                // Its parts make no decisions, and its steps are in no one order.
                ProfileNode::Pipeline(_) => continue,
            };
            blocks.into_iter().for_each(|block| visit(block, seed, path, steps));
        }
    }
    profile.replicas = seeds.len() as u32;
    profile.paths = vec![profile.paths[0].clone(); seeds.len()];
    let walks = profile.paths.iter_mut().zip(seeds).map(|(path, &seed)| {
        let mut steps = Vec::new();
        visit(&profile.program, &mut { seed }, path, &mut steps);
        steps
    });
    walks.collect()
}
