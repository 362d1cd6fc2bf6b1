//! Finds the blocks that a model repeats, such as a transformer's layers, so that they can share their code.
//!
//! This comes last, once the views are detached, and changes no node. So every other pass sees one flat list.

use std::fmt::Write;
use std::ops::Range;

use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::ir::{Model, Node, Op, ValueId};

/// A call copies its arguments, which a smaller block would not repay.
const FEWEST_OPS: usize = 4;

/// Some consecutive nodes of a model.
#[derive(Debug)]
pub enum Piece {
    /// The node at this position.
    Node(usize),
    Call(Block),
}

impl Piece {
    /// The position of its first node.
    pub fn start(&self) -> usize {
        match self {
            Self::Node(position) => *position,
            Self::Call(block) => block.nodes.start,
        }
    }
}

/// The nodes of one of a numbered run of modules.
#[derive(Debug)]
pub struct Block {
    /// Such as `bert.encoder.layer.3`.
    pub module: String,
    pub nodes: Range<usize>,
    /// What it reads of the values that are made outside it, less single numbers. None is a view.
    pub inputs: Vec<ValueId>,
    /// What it makes that is read after it.
    pub outputs: Vec<ValueId>,
    /// Blocks with the same number do the same to their inputs.
    pub function: usize,
}

/// The parts of a module's name, with each number kept on the part before it, as in `layer.3`.
pub fn module_parts(module: &str) -> impl Iterator<Item = &str> {
    let mut rest = module;
    std::iter::from_fn(move || {
        let is_boundary =
            |&(at, _): &(usize, &str)| !is_number(rest[at + 1..].split('.').next().unwrap_or_default());
        let end = rest.match_indices('.').find(is_boundary).map_or(rest.len(), |(at, _)| at);
        let part = &rest[..end];
        rest = rest.get(end + 1..).unwrap_or_default();
        (!part.is_empty()).then_some(part)
    })
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// The start of a module's name, up to and with a number. `level` says how many earlier numbers to pass.
fn numbered_module(module: &str, level: usize) -> Option<&str> {
    let ends = module.match_indices('.').map(|(at, _)| at).chain([module.len()]);
    ends.map(|end| &module[..end])
        .filter(|start| is_number(start.rsplit('.').next().unwrap_or_default()))
        .nth(level)
}

/// All the nodes, in order. A block is a call if another one is like it.
pub fn outline(model: &Model) -> Vec<Piece> {
    let (last_reads, mut functions) = (model.last_reads(), FxHashMap::default());
    let (mut calls, mut searched) = (Vec::new(), Vec::from_iter(Some(0..model.nodes.len())));
    for level in 0.. {
        let runs = searched.iter().flat_map(|nodes| numbered_runs(model, nodes.clone(), level));
        let blocks = Vec::from_iter(
            runs.map(|(module, nodes)| block(model, module, nodes, &last_reads, &mut functions)),
        );
        if blocks.is_empty() {
            break;
        }
        let mut uses = vec![0; functions.len()];
        blocks.iter().for_each(|block| uses[block.function] += 1);
        let is_large = |block: &Block| {
            model.nodes[block.nodes.clone()].iter().filter(|node| !node.op.is_hand_over()).count()
                >= FEWEST_OPS
        };
        let (repeated, single): (Vec<_>, Vec<_>) =
            blocks.into_iter().filter(is_large).partition(|block| uses[block.function] > 1);
        calls.extend(repeated);
        searched = single.into_iter().map(|block| block.nodes).collect();
    }
    calls.sort_by_key(|block| block.nodes.start);
    let (mut pieces, mut next) = (Vec::new(), 0);
    for block in calls {
        pieces.extend((next..block.nodes.start).map(Piece::Node));
        next = block.nodes.end;
        pieces.push(Piece::Call(block));
    }
    pieces.extend((next..model.nodes.len()).map(Piece::Node));
    pieces
}

/// The runs of nodes from one numbered module, pass and stage. An exporter may leave unnamed nodes within a run.
pub fn numbered_runs(model: &Model, nodes: Range<usize>, level: usize) -> Vec<(&str, Range<usize>)> {
    let mut runs: Vec<(&str, Range<usize>)> = Vec::new();
    for position in nodes {
        let node = &model.nodes[position];
        let Some(module) = numbered_module(&node.origin.module, level) else { continue };
        let continues = |first: &Node| (first.pass, first.stage) == (node.pass, node.stage);
        match runs.last_mut() {
            Some((last, run)) if *last == module && continues(&model.nodes[run.start]) => {
                run.end = position + 1
            }
            _ => runs.push((module, position..position + 1)),
        }
    }
    runs
}

fn block(
    model: &Model,
    module: &str,
    range: Range<usize>,
    last_reads: &IndexVec<ValueId, Option<usize>>,
    functions: &mut FxHashMap<String, usize>,
) -> Block {
    // The text names values by the order in which they appear, so it is the same for blocks that do the same.
    let (mut text, mut seen) = (model.nodes[range.start].stage.to_string(), IndexSet::new());
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for node in &model.nodes[range.clone()] {
        let _ = match &node.op {
            Op::HandOver(kind, _) => write!(text, "\n{kind:?}"),
            op => write!(text, "\n{:?} {op:?}", inner_module(node, module)),
        };
        for &input in &node.inputs {
            let _ = match model.scalar(input) {
                Some(number) => write!(text, " {number:?} {:?}", model.type_of(input)),
                None => {
                    let (root, chain) = (model.root(input), model.view(input).map_or(0, |view| view.chain));
                    let (number, is_new) = seen.insert_full(root);
                    inputs.extend(is_new.then_some(root));
                    write!(text, " #{number} {:?} {chain}", model.type_of(root))
                }
            };
        }
        for &output in &node.outputs {
            let is_read_later = last_reads[output].is_some_and(|position| position >= range.end);
            seen.insert(output);
            outputs.extend(is_read_later.then_some(output));
            text.push(if is_read_later { '!' } else { '.' });
        }
    }
    let count = functions.len();
    Block {
        module: module.to_owned(),
        nodes: range,
        inputs,
        outputs,
        function: *functions.entry(text).or_insert(count),
    }
}

/// A node's module from within a block. It is empty for a node that has strayed into the block.
pub fn inner_module<'n>(node: &'n Node, block: &str) -> &'n str {
    node.origin.module.strip_prefix(block).and_then(|rest| rest.strip_prefix('.')).unwrap_or_default()
}
