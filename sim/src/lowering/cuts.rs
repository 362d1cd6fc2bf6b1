//! The places at which a chosen stage may start: those that a `--stage` flag can name.

use model::train::blocks_to_recompute;
use rustc_hash::FxHashSet;

use super::prepare::Prepared;
use super::settings::ModelSettings;

#[derive(Clone, Debug)]
pub(super) struct Cut {
    /// The position of the node after it.
    pub position: usize,
    /// The module whose first node that is.
    pub glob: String,
    /// What a micro-batch sends across it.
    pub bytes: f64,
    pub splits_a_block: bool,
}

/// In order. A model with very many keeps those between its blocks, and those that the least data crosses.
pub(super) fn cuts_of(prepared: &Prepared, settings: &ModelSettings) -> Vec<Cut> {
    /// Choosing takes time in the square of this.
    const MOST: usize = 400;
    let (model, mut seen, mut cuts) = (&prepared.model, FxHashSet::default(), Vec::new());
    let (crossing, blocks) = (crossing_bytes(prepared, settings), blocks_to_recompute(model));
    for (position, node) in model.nodes.iter().enumerate() {
        let path = &*node.origin.path;
        let starts = path.match_indices('.').map(|(end, _)| &path[..end]).chain([path]);
        let new = Vec::from_iter(starts.filter(|&start| seen.insert(start)));
        // `layer.0` says more than the `layer` that starts with it.
        let numbered =
            new.iter().find(|start| start.ends_with(|c: char| c.is_ascii_digit()) && **start != path);
        let Some(glob) = numbered
            .or(new.first())
            .filter(|glob| position > 0 && !glob.contains(['*', '?', '[', '{', '\\', '@']))
        else {
            continue;
        };
        let block = blocks.get(blocks.partition_point(|block| block.end <= position));
        let splits_a_block = block.is_some_and(|block| block.start < position);
        cuts.push(Cut { position, glob: (*glob).to_owned(), bytes: crossing[position], splits_a_block });
    }
    // Among equals, this takes an even sample.
    let scattered = |cut: &Cut| cut.position.reverse_bits();
    cuts.sort_by_key(|cut| (cut.splits_a_block, cut.bytes as u64, scattered(cut)));
    cuts.truncate(MOST);
    cuts.sort_by_key(|cut| cut.position);
    cuts
}

/// For each position, the bytes that are made before it and read from there on.
fn crossing_bytes(prepared: &Prepared, settings: &ModelSettings) -> Vec<f64> {
    let (model, roots) = (&prepared.model, prepared.model.roots());
    let mut last_use = vec![0; model.values.len()];
    for (position, node) in model.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| last_use[roots[input].index()] = position);
    }
    let mut changes = vec![0.0; model.nodes.len() + 1];
    for (position, node) in model.nodes.iter().enumerate().filter(|(_, node)| !model.is_view(node)) {
        for &output in node.outputs.iter().filter(|output| last_use[output.index()] > position) {
            let tensor_type = model.type_of(output);
            let bytes = (tensor_type.elements() * tensor_type.ty.on_chip(settings.float).size()) as f64;
            changes[position + 1] += bytes;
            changes[last_use[output.index()] + 1] -= bytes;
        }
    }
    let running = |sum: &mut f64, change: f64| {
        *sum += change;
        Some(*sum)
    };
    changes.into_iter().scan(0.0, running).collect()
}
