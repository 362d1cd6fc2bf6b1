//! Generated codelets: an expression lowered to instructions, and those packed into bundles.

use isa::{Bundle, Class, ElementType, Evidence, Parameter, Pipeline, Target};

use super::arithmetic::Arithmetic;
use super::packer::Packer;
use super::regions::Regions;
use super::streaming::{StateBytes, Streaming};
use super::tile::{BRANCH, LOAD, STORE, Tile, alu, reference_width, slower};
use crate::formula::{Binary, Formula, FormulaInput, Op, Unary};

pub struct Codelet {
    /// The elements in one trip, on a 64-bit data path.
    lanes: u32,
    result: ElementType,
    /// Whether PopLibs also generates a 1D vertex, whose workers share one region.
    has_1d: bool,
    inputs: u32,
    /// How many operands the loop steps through, counting the result.
    streams: u32,
    /// The work on scalars that the compiler lifts out of the loops.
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
    pub fn new(target: &Target, formula: &Formula, vectorised: bool) -> Self {
        let narrowest = formula.nodes.iter().map(|node| reference_width(node.ty) as u32).fold(4, u32::min);
        let lanes = if vectorised { narrowest } else { 1 };
        let lowering = CodeletGenerator::new(target, formula);
        Self {
            lanes,
            result: formula.result_type(),
            has_1d: vectorised || formula.nodes.iter().any(|node| node.ty.is_integer()),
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
        if !self.has_1d || len <= lanes || lanes * (self.result.size() as u64) < 4 {
            return None;
        }
        let mut pipeline = tile.launched(0);
        pipeline.run("set-up", &[alu(20 + 2 * self.streams)], 1, BASIS);
        pipeline.run("lifted scalar work", &self.lifted, 1, BASIS);
        let (vectors, singles) = self.divide(tile, len);
        // The last worker alone takes a vector loop's tail, but all of them share a scalar loop.
        let singles = if self.lanes > 1 { singles } else { singles.div_ceil(tile.workers()) };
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

struct CodeletGenerator {
    formula: Formula,
    stages: Vec<KnownAt>,
}

/// When a node's value is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum KnownAt {
    Compiled,
    Lifted,
    EachTrip,
}

impl CodeletGenerator {
    fn new(target: &Target, formula: &Formula) -> Self {
        let formula = with_reciprocal_roots(formula);
        let mut used = vec![false; formula.nodes.len()];
        used[formula.nodes.len() - 1] = true;
        for (index, node) in formula.nodes.iter().enumerate().rev() {
            if used[index] {
                node.op.operands().for_each(|operand| used[operand] = true);
            }
        }
        let mut stages: Vec<KnownAt> = Vec::with_capacity(formula.nodes.len());
        for (node, used) in formula.nodes.iter().zip(used) {
            stages.push(match node.op {
                Op::Input(index) if is_invariant(target, &formula, index) => KnownAt::Lifted,
                Op::Input(_) => KnownAt::EachTrip,
                _ if !used => KnownAt::Compiled,
                op => op.operands().map(|operand| stages[operand]).fold(KnownAt::Compiled, Ord::max),
            });
        }
        Self { formula, stages }
    }

    fn repeats_scalar_work(&self) -> bool {
        let nodes = self.formula.nodes.iter().zip(self.formula.uniform_nodes()).zip(&self.stages);
        nodes
            .into_iter()
            .any(|((node, uniform), &stage)| uniform && !node.op.is_leaf() && stage == KnownAt::EachTrip)
    }

    fn lifted(&self) -> Vec<Bundle> {
        let mut packer = Packer::default();
        self.emit(&mut packer, KnownAt::Lifted, 1, false);
        packer.finish()
    }

    /// The compiler overlaps the trips of a hardware loop only. Any other loop also ends in a branch.
    fn loop_body(&self, lanes: u32) -> Vec<Bundle> {
        let overlapped = self.trip(lanes, true);
        if overlapped.fits_rpt() {
            return overlapped.finish();
        }
        let mut packer = self.trip(lanes, false);
        packer.place(BRANCH, 0);
        packer.finish()
    }

    fn trip(&self, lanes: u32, loads_ahead: bool) -> Packer {
        let mut packer = Packer::default();
        let mut ready = self.emit(&mut packer, KnownAt::EachTrip, lanes, loads_ahead);
        let result = self.formula.result_type();
        if result == ElementType::Bool {
            // Masks become bytes in the main registers.
            ready = packer.place(Bundle::one(Class::Transfer).times(lanes.div_ceil(2)), ready);
            ready = packer.place(alu(lanes), ready);
        }
        if lanes * (result.size() as u32) < 4 {
            // The routine takes its address in a register of its own.
            ready = packer.place(alu(1), ready);
            packer.place(Bundle::one(Class::NarrowStore), ready);
        } else {
            packer.place(STORE.times(if result.is_integer() { lanes } else { 1 }), ready);
        }
        packer
    }

    /// Places the nodes of one stage, loads first, and returns the bundle at which the result is ready.
    fn emit(&self, packer: &mut Packer, stage: KnownAt, lanes: u32, loads_ahead: bool) -> usize {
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
            ready[index] = if loads_ahead { 0 } else { loaded };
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

/// Whether a generated codelet does, in every trip, work that reads only scalars.
pub fn repeats_scalar_work(target: &Target, formula: &Formula) -> bool {
    CodeletGenerator::new(target, formula).repeats_scalar_work()
}

/// Whether the compiler knows that an input has one value throughout the loop. The generated code reads a
/// scalar through a pointer, and in C++ a store of the same type may overwrite what that points to.
fn is_invariant(target: &Target, formula: &Formula, input: usize) -> bool {
    let FormulaInput { ty, scalar } = formula.inputs[input];
    // A codelet of scalars alone has no loop.
    let may_alias = ty == formula.result_type() && formula.inputs.iter().any(|input| !input.scalar);
    scalar && (!may_alias || target.value(Parameter::LiftsScalarWork) == 1)
}

/// The compiler makes `1 / sqrt(x)` one instruction for `f32`. The square root stays if others read it.
fn with_reciprocal_roots(formula: &Formula) -> Formula {
    let mut rewritten = formula.clone();
    for node in rewritten.nodes.iter_mut().filter(|node| node.ty == ElementType::F32) {
        let divisor = match node.op {
            Op::Binary(Binary::Divide, a, b) if formula.nodes[a].op == Op::Constant(1_f32.to_bits()) => b,
            Op::Unary(Unary::Reciprocal, a) => a,
            _ => continue,
        };
        if let Op::Unary(Unary::Sqrt, x) = formula.nodes[divisor].op {
            node.op = Op::Unary(Unary::Rsqrt, x);
        }
    }
    rewritten
}
