//! Generated codelets: an expression lowered to instructions, and those packed into bundles.

use isa::{Bundle, Class, ElementType, Evidence, Pipe, Pipeline};

use super::arithmetic::Arithmetic;
use super::regions::Regions;
use super::streaming::{StateBytes, Streaming};
use super::tile::{BRANCH, LOAD, MERGE_SLOTS, STORE, Tile, alu, reference_width, slower};
use crate::formula::{Formula, Op};

pub struct Codelet {
    /// The elements in one trip, on a 64-bit data path.
    lanes: u32,
    result: ElementType,
    inputs: u32,
    /// How many operands the loop steps through, counting the result.
    streams: u32,
    /// Work on scalars alone, which the compiler lifts out of the loops.
    lifted: Vec<Bundle>,
    /// This is empty if the codelet is not vectorised.
    vector_loop: Vec<Bundle>,
    scalar_loop: Vec<Bundle>,
}

/// Of the eight aux registers, this many can hold scalars through the loop. Further scalars are loaded on
/// each trip.
const SCALAR_REGISTERS: usize = 4;
const BASIS: Evidence = Evidence::Inferred;

impl Codelet {
    pub fn new(formula: &Formula, vectorised: bool) -> Self {
        let narrowest = formula.nodes.iter().map(|node| reference_width(node.ty) as u32).fold(4, u32::min);
        let lanes = if vectorised { narrowest } else { 1 };
        let lowering = CodeletGenerator::new(formula);
        Self {
            lanes,
            result: formula.result_type(),
            inputs: formula.inputs.len() as u32,
            streams: 1 + formula.inputs.iter().filter(|input| !input.scalar).count() as u32,
            lifted: lowering.lifted(),
            vector_loop: if vectorised { lowering.loop_body(lanes) } else { Vec::new() },
            scalar_loop: lowering.loop_body(1),
        }
    }

    fn run_loops(&self, pipeline: &mut Pipeline, vectors: u64, singles: u64) {
        pipeline.run("loop", &self.vector_loop, vectors, BASIS);
        pipeline.run(if self.lanes > 1 { "tail" } else { "loop" }, &self.scalar_loop, singles, BASIS);
    }

    /// Divides a region of `len` elements into whole vectors and leftover elements.
    fn divide(&self, tile: &Tile, len: u64) -> (u64, u64) {
        let lanes = tile.lanes(self.lanes.into());
        if self.lanes > 1 { (len / lanes, len % lanes) } else { (0, len) }
    }
}

impl Streaming for Codelet {
    fn grain(&self, tile: &Tile) -> u64 {
        // Two workers must never write one word.
        tile.lanes(self.lanes.into()).max(4 / self.result.size() as u64)
    }

    fn state(&self) -> StateBytes {
        StateBytes { vertex: 8 + 4 * u64::from(self.inputs), region: 4 * u64::from(self.streams) }
    }

    fn run_1d<'t>(&self, tile: &Tile<'t>, len: u64) -> Option<Pipeline<'t>> {
        let lanes = tile.lanes(self.lanes.into());
        if self.lanes == 1 || len <= lanes || lanes * (self.result.size() as u64) < 4 {
            return None;
        }
        let mut pipeline = tile.launched(0);
        pipeline.run("set-up", &[alu(20 + 2 * self.streams)], 1, BASIS);
        pipeline.run("lifted scalar work", &self.lifted, 1, BASIS);
        let (vectors, singles) = self.divide(tile, len);
        let (mut first, mut last) = (tile.pipeline(), tile.pipeline());
        self.run_loops(&mut first, vectors.div_ceil(tile.workers()), 0);
        self.run_loops(&mut last, vectors / tile.workers(), singles);
        pipeline.append(&slower(first, last), 1);
        Some(pipeline)
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        pipeline.run("set-up", &[alu(5 + self.streams)], 1, BASIS);
        pipeline.run("lifted scalar work", &self.lifted, 1, BASIS);
        pipeline.run(
            "region",
            &[LOAD.times(self.streams), alu(4), BRANCH],
            Regions::sum(regions, |_| 1),
            BASIS,
        );
        let vectors = Regions::sum(regions, |len| self.divide(tile, len).0);
        self.run_loops(pipeline, vectors, Regions::sum(regions, |len| self.divide(tile, len).1));
    }
}

struct CodeletGenerator<'f> {
    formula: &'f Formula,
    stages: Vec<KnownAt>,
}

/// When a node's value is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum KnownAt {
    Compiled,
    Lifted,
    EachTrip,
}

impl<'f> CodeletGenerator<'f> {
    fn new(formula: &'f Formula) -> Self {
        let mut stages: Vec<KnownAt> = Vec::with_capacity(formula.nodes.len());
        for node in &formula.nodes {
            stages.push(match node.op {
                Op::Input(index) if formula.inputs[index].scalar => KnownAt::Lifted,
                Op::Input(_) => KnownAt::EachTrip,
                op => op.operands().map(|operand| stages[operand]).fold(KnownAt::Compiled, Ord::max),
            });
        }
        Self { formula, stages }
    }

    fn lifted(&self) -> Vec<Bundle> {
        let mut packer = Packer::default();
        self.emit(&mut packer, KnownAt::Lifted, 1);
        packer.finish()
    }

    fn loop_body(&self, lanes: u32) -> Vec<Bundle> {
        let mut packer = Packer::default();
        let mut ready = self.emit(&mut packer, KnownAt::EachTrip, lanes);
        let result = self.formula.result_type();
        if result == ElementType::Bool {
            // Masks become bytes in the main registers.
            ready = packer.place(Bundle::one(Class::Transfer).times(lanes.div_ceil(2)), ready);
            ready = packer.place(alu(lanes), ready);
        }
        if lanes * (result.size() as u32) < 4 {
            ready = packer.place(alu(MERGE_SLOTS), ready);
        }
        packer.place(STORE.times(if result.is_integer() { lanes } else { 1 }), ready);
        // `rpt` cannot hold a call.
        if packer.has_call {
            packer.place(BRANCH, 0);
        }
        packer.finish()
    }

    /// Places the nodes of one stage, loads first, and returns the bundle at which the result is ready.
    fn emit(&self, packer: &mut Packer, stage: KnownAt, lanes: u32) -> usize {
        let nodes = &self.formula.nodes;
        let staged = || nodes.iter().enumerate().filter(|&(index, _)| self.stages[index] == stage);
        let mut ready = vec![0; nodes.len()];
        for (index, node) in staged().filter(|(_, node)| node.op.is_leaf()) {
            // A scalar is reached through its pointer.
            let loads = if stage == KnownAt::Lifted {
                2
            } else {
                Arithmetic { ty: node.ty, lanes, varying: 1 }.loads()
            };
            let loaded = packer.place(LOAD.times(loads), 0);
            // The generator's vector loop fetches a trip ahead. The compiler's scalar loop does not.
            ready[index] = if lanes > 1 { 0 } else { loaded };
        }
        let (mut held, mut registers) = (vec![false; nodes.len()], 0);
        for (index, node) in staged().filter(|(_, node)| !node.op.is_leaf()) {
            for scalar in node.op.operands().filter(|&operand| self.stages[operand] < stage) {
                if !std::mem::replace(&mut held[scalar], true) {
                    registers += 1;
                    if stage == KnownAt::Lifted || registers > SCALAR_REGISTERS {
                        ready[scalar] = packer.place(LOAD, 0);
                    }
                }
            }
            let ty = node.op.operands().last().map_or(node.ty, |operand| nodes[operand].ty);
            let varying = node.op.operands().filter(|&operand| self.stages[operand] == stage).count() as u32;
            let start = node.op.operands().map(|operand| ready[operand]).max().unwrap_or(0);
            let code = Arithmetic { ty, lanes, varying }.code(node.op, node.ty);
            ready[index] = code.into_iter().fold(start, |after, bundle| packer.place(bundle, after));
        }
        ready.last().copied().unwrap_or(0)
    }
}

/// A list scheduler. Each pipe keeps its order, and a result can be used by the very next bundle.
#[derive(Default)]
struct Packer {
    main: Vec<Option<Class>>,
    aux: Vec<Option<Class>>,
    has_call: bool,
}

impl Packer {
    /// Places unpaired instructions no sooner than bundle `ready`, and returns the bundle after the last.
    fn place(&mut self, instructions: Bundle, mut ready: usize) -> usize {
        let class = instructions.first;
        for _ in 0..instructions.times {
            if class.pipe() == Pipe::Both {
                self.has_call = true;
                ready = ready.max(self.main.len()).max(self.aux.len());
                self.aux.resize(ready + 1, None);
            }
            let pipe = if class.pipe() == Pipe::Aux { &mut self.aux } else { &mut self.main };
            pipe.resize(ready.max(pipe.len()), None);
            pipe.push(Some(class));
            ready = pipe.len();
        }
        ready
    }

    fn finish(self) -> Vec<Bundle> {
        let at = |pipe: &[Option<Class>], index: usize| pipe.get(index).copied().flatten();
        let bundle = |index| match (at(&self.main, index), at(&self.aux, index)) {
            (Some(main), Some(aux)) => Some(Bundle::pair(main, aux)),
            (main, aux) => main.or(aux).map(Bundle::one),
        };
        (0..self.main.len().max(self.aux.len())).filter_map(bundle).collect()
    }
}
