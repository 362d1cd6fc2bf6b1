//! The timetable of the pipeline that the page draws.

use serde_json::{Value, json};

use crate::profile::{Profile, ProfileNode};
use crate::schedule::{Lane, Part, Pipeline};
use crate::timeline::blocks::BlockBuilder;
use crate::timeline::rounds::{Slot, Stretch};

/// Like rounds are given once, so the size does not grow with the micro-batches.
pub(super) fn longest_pipeline(profile: &Profile) -> Option<Value> {
    let mut pipelines = Vec::new();
    find_pipelines(&profile.program, &mut pipelines);
    if pipelines.is_empty() {
        return None;
    }
    let mut blocks = BlockBuilder::new(profile);
    let timed = pipelines.into_iter().map(|pipeline| (pipeline, blocks.timetable(pipeline)));
    let (pipeline, timetable) = timed.max_by_key(|(pipeline, table)| table.start_of(pipeline.rounds()))?;
    Some(json!({
        "micro_batches": pipeline.micro_batches(),
        "cycles": timetable.start_of(pipeline.rounds()),
        "parts": Vec::from_iter(pipeline.parts().map(part)),
        "stretches": Vec::from_iter(timetable.stretches.iter().map(stretch)),
    }))
}

fn find_pipelines<'a>(nodes: &'a [ProfileNode], found: &mut Vec<&'a Pipeline<ProfileNode>>) {
    for node in nodes {
        match node {
            ProfileNode::Step(_) => {}
            ProfileNode::Scope { body, .. }
            | ProfileNode::Repeat { body, .. }
            | ProfileNode::While { body, .. } => find_pipelines(body, found),
            ProfileNode::Branch { arms, .. } => arms.iter().for_each(|arm| find_pipelines(arm, found)),
            ProfileNode::Pipeline(pipeline) => {
                found.extend((!pipeline.is_side_by_side()).then_some(pipeline))
            }
        }
    }
}

fn part(part: &Part<ProfileNode>) -> Value {
    let lane = match part.lane {
        Lane::Compute(_) => "compute",
        Lane::Io(_) => "io",
        Lane::Links => "links",
    };
    json!({"label": part.label, "lane": lane, "ipu": part.lane.ipu(), "first_round": part.first_round})
}

fn stretch(stretch: &Stretch) -> Value {
    let slot = |slot: &Slot| (slot.part, slot.cycles.start, slot.cycles.end);
    json!({
        "first_round": stretch.rounds.start,
        "rounds": stretch.rounds.end - stretch.rounds.start,
        "round_cycles": stretch.round_cycles,
        "slots": Vec::from_iter(stretch.slots.iter().map(slot)),
    })
}
