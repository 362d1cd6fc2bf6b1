//! Slows the transfers of IPUs that share a gateway, on their way to the host or to remote memory.
//!
//! The transfers of a pipeline's phase are taken to start together, and to share the gateway equally while they last. So
//! while an IPU moves its bytes, each other IPU of its machine moves as many, or all its own if those are fewer.

use std::sync::Arc;

use traces::profile::{Phase, ProfileNode, ProfileStep};

use super::outline::StepFacts;
use crate::geometry::REMOTE;
use crate::price::{Cause, chip_wide};
use crate::program::LoweredProgram;

pub(super) fn share(
    program: &LoweredProgram,
    nodes: &[ProfileNode],
    steps: &mut [ProfileStep],
    facts: &mut [StepFacts],
) {
    for node in nodes {
        match node {
            // A program file does not say that its replicas share a machine, so only a model's do.
            &ProfileNode::Step(step) if program.model.is_some() && steps[step].phase == Phase::Host => {
                share_among(program, &[(step, 1)], steps, facts)
            }
            ProfileNode::Step(_) => {}
            ProfileNode::Scope { body, .. } | ProfileNode::Repeat { body, .. } => {
                share(program, body, steps, facts)
            }
            ProfileNode::While { test, body, .. } => {
                [test, body].into_iter().for_each(|block| share(program, block, steps, facts))
            }
            ProfileNode::Branch { arms, .. } => arms.iter().for_each(|arm| share(program, arm, steps, facts)),
            ProfileNode::Pipeline(pipeline) => {
                for phase in pipeline.phases() {
                    let mut transfers = Vec::new();
                    phase.iter().for_each(|part| collect_transfers(&part.nodes, steps, 1, &mut transfers));
                    share_among(program, &transfers, steps, facts);
                }
            }
        }
    }
}

/// Prices transfers that run side by side, each so many times, on every replica.
fn share_among(
    program: &LoweredProgram,
    transfers: &[(usize, u64)],
    steps: &mut [ProfileStep],
    facts: &mut [StepFacts],
) {
    let target = program.target;
    let ipu_of = |step: &ProfileStep| step.lane.ipu().unwrap_or(0);
    let mut moved = vec![0.0; program.ipus as usize];
    for &(step, times) in transfers {
        moved[ipu_of(&steps[step]) as usize] += steps[step].bytes as f64 * times as f64;
    }
    let machine = |ipu: u32| target.machine_of(ipu, program.ipus);
    let replicas = f64::from(target.replicas_per_machine(program.replicas, program.ipus));
    for &(index, _) in transfers {
        let step = &mut steps[index];
        let (ipu, own) = (ipu_of(step), moved[ipu_of(step) as usize]);
        let neighbours = (0..).zip(&moved).filter(|&(other, _)| machine(other) == machine(ipu));
        let sharers = replicas * neighbours.map(|(_, bytes)| bytes.min(own)).sum::<f64>() / own.max(1.0);
        let (all_bytes, mut is_remote) = ((step.bytes as f64 * sharers) as u64, false);
        let action = &program.steps[facts[index].step].action;
        action.for_each_operand(|view, _| is_remote |= program.layouts[view.var].off_chip() == Some(REMOTE));
        let cost = target.shared_copy(is_remote, step.bytes, all_bytes);
        if cost.total() > step.cycles_on(0).total() {
            step.spans = chip_wide(target, cost);
            facts[index].cause = Arc::new(Cause::SharedGateway { all_bytes });
        }
    }
}

/// Lists the steps that leave the chip, each with how often it runs in one round.
fn collect_transfers(
    nodes: &[ProfileNode],
    steps: &[ProfileStep],
    times: u64,
    found: &mut Vec<(usize, u64)>,
) {
    for node in nodes {
        match node {
            ProfileNode::Step(step) if steps[*step].phase == Phase::Host => found.push((*step, times)),
            ProfileNode::Scope { body, .. } => collect_transfers(body, steps, times, found),
            ProfileNode::Repeat { count, body } => {
                collect_transfers(body, steps, times.saturating_mul(*count), found)
            }
            _ => {}
        }
    }
}
