//! Chooses the runs of nodes that the backward pass runs again.

use std::ops::Range;

use crate::ir::Model;
use crate::passes::numbered_runs;

/// The model's blocks. Numbered modules may nest, as a ResNet's stages, blocks and layers do, so they are those at
/// the depth that needs the least memory: all that enters them, and the whole of the largest.
pub fn blocks_to_recompute(model: &Model) -> Vec<Range<usize>> {
    let last_reads = model.last_reads();
    let (roots, nodes) = (model.roots(), &model.nodes);
    let mut last_use = last_reads.clone();
    for (value, &root) in roots.iter_enumerated() {
        last_use[root] = last_use[root].max(last_reads[value]);
    }
    // The elements that these nodes make, and that are still read at `from` or later.
    let made = |range: Range<usize>, from: usize| -> u128 {
        let outputs = nodes[range].iter().filter(|node| !model.is_view(node)).flat_map(|node| &node.outputs);
        let live = outputs.filter(|&&output| last_use[output] >= Some(from));
        live.map(|&output| model.type_of(output).elements() as u128).sum()
    };
    let everything = made(0..nodes.len(), 0);
    let needed = |blocks: &Vec<Range<usize>>| {
        let dropped = blocks.iter().map(|block| made(block.clone(), 0) - made(block.clone(), block.end));
        everything - dropped.clone().sum::<u128>() + dropped.max().unwrap_or(0)
    };
    let at_depth =
        |depth| Vec::from_iter(numbered_runs(model, 0..nodes.len(), depth).into_iter().map(|run| run.1));
    (0..).map(at_depth).take_while(|blocks| !blocks.is_empty()).min_by_key(needed).unwrap_or_default()
}

/// The blocks, and what lies before and between them, which would otherwise be kept or stashed. A pipeline's last
/// stage goes straight on to its backward pass, and so runs only its earlier blocks again.
pub fn segments_to_recompute(model: &Model, mut blocks: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let nodes = &model.nodes;
    let last_stage = nodes.last().map_or(0, |node| node.stage);
    let last_start = nodes.partition_point(|node| node.stage < last_stage);
    let mut in_last_stage = Vec::new();
    if last_stage > 0 {
        in_last_stage = blocks.split_off(blocks.partition_point(|block| block.start < last_start));
        in_last_stage.pop();
    }
    let stage_ends = (1..=last_start).filter(|&end| nodes[end - 1].stage != nodes[end].stage);
    let mut cuts =
        Vec::from_iter(blocks.iter().flat_map(|block| [block.start, block.end]).chain(stage_ends).chain([0]));
    cuts.sort_unstable();
    cuts.dedup();
    cuts.array_windows().map(|&[start, end]| start..end).chain(in_last_stage).collect()
}
