//! How many trips each loop made.

use serde::{Deserialize, Serialize};

use crate::profile::{Profile, ProfileNode};
use crate::timeline::StepTiming;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopSummary {
    pub name: String,
    /// The trips over the whole run. Where replicas differ, it is the most that any made.
    pub trips: u64,
}

/// Every loop, in the program's order, whether or not it ran.
pub(super) fn summarize(profile: &Profile, timing: &[StepTiming]) -> Vec<LoopSummary> {
    let mut loops = Vec::new();
    collect(profile, timing, &profile.program, &mut Vec::new(), &mut loops);
    loops
}

fn collect<'a>(
    profile: &Profile,
    timing: &[StepTiming],
    nodes: &'a [ProfileNode],
    labels: &mut Vec<&'a str>,
    loops: &mut Vec<LoopSummary>,
) {
    for node in nodes {
        let (trips, blocks) = match node {
            ProfileNode::Step(_) => continue,
            ProfileNode::Scope { label, body } => {
                labels.push(label);
                collect(profile, timing, body, labels, loops);
                labels.pop();
                continue;
            }
            // Such a loop ends each trip with a step that counts it.
            ProfileNode::Repeat { count, body } => match body.last() {
                Some(&ProfileNode::Step(last)) => (Some(timing[last].count), vec![body]),
                _ => (Some(*count), vec![body]),
            },
            ProfileNode::While { site, test, body } => (
                Some(profile.paths.iter().map(|path| path.total(*site)).max().unwrap_or(0)),
                vec![test, body],
            ),
            ProfileNode::Branch { arms, .. } => (None, arms.iter().collect()),
            ProfileNode::Pipeline(pipeline) => (None, pipeline.parts().map(|part| &part.nodes).collect()),
        };
        loops.extend(trips.map(|trips| LoopSummary { name: labels.join("/"), trips }));
        blocks.into_iter().for_each(|block| collect(profile, timing, block, labels, loops));
    }
}
