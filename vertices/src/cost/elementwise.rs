//! The library's unary, binary and scalar-operand vertices.

use isa::{Bundle, Class, ElementType, Evidence, Pipe, Pipeline};

use super::arithmetic::{Arithmetic, Instructions};
use super::regions::Regions;
use super::streaming::{StateBytes, Streaming};
use super::tile::{LOAD, MERGE_SLOTS, STORE, Schedule, Tile, alu, reference_width};
use crate::formula::{Binary, Op, Unary};

pub struct ElementWise {
    operation: ElementWiseOp,
    ty: ElementType,
    in_place: bool,
    overhead: LoopOverhead,
    body: Instructions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElementWiseOp {
    Unary(Unary),
    Binary(Binary),
    /// One operand is a scalar, which stays in a register.
    Broadcast(Binary),
}

/// What a loop spends besides its arithmetic, and how many elements a trip takes.
#[derive(Clone, Copy)]
struct LoopOverhead {
    lanes: u32,
    /// The loads and stores that issue together with arithmetic.
    paired: u32,
    /// Slots for stepping pointers, packing results and saving registers around a routine.
    bookkeeping: u32,
    basis: Evidence,
}

/// The vendor charges a unary or binary 2D vertex nothing to fetch a region's pointers and length.
const REGION_SLOTS: u32 = 10;

impl ElementWise {
    pub fn new(operation: ElementWiseOp, ty: ElementType, in_place: bool) -> Self {
        let (overhead, op, varying) = match operation {
            ElementWiseOp::Unary(op) => (unary_overhead(op, ty, in_place), Op::Unary(op, 0), 1),
            ElementWiseOp::Binary(op) => (binary_overhead(op, ty, in_place, false), Op::Binary(op, 0, 0), 2),
            ElementWiseOp::Broadcast(op) => {
                (binary_overhead(op, ty, in_place, true), Op::Binary(op, 0, 0), 1)
            }
        };
        let arithmetic = Arithmetic { ty, lanes: overhead.lanes, varying };
        let body = loop_body(arithmetic.loads() * varying, arithmetic.code(op, ty), overhead);
        Self { operation, ty, in_place, overhead, body }
    }

    fn lanes(&self, tile: &Tile) -> u64 {
        tile.lanes(self.overhead.lanes.into())
    }
}

impl Streaming for ElementWise {
    fn grain(&self, tile: &Tile) -> u64 {
        self.lanes(tile).max(4)
    }

    fn state(&self) -> StateBytes {
        let (vertex, region) = match self.operation {
            ElementWiseOp::Unary(_) => (12, 12),
            ElementWiseOp::Binary(_) => (16, 16),
            ElementWiseOp::Broadcast(_) => (16, 12),
        };
        let saved = 4 * u64::from(self.in_place);
        StateBytes { vertex: vertex - saved, region: region - saved }
    }

    fn run_1d<'t>(&self, tile: &Tile<'t>, len: u64) -> Option<Pipeline<'t>> {
        let (launch, set_up) = match self.operation {
            ElementWiseOp::Unary(_) if self.in_place => (20, 55),
            ElementWiseOp::Unary(Unary::Exp) => (20, 33),
            ElementWiseOp::Unary(_) => (20, 17),
            ElementWiseOp::Binary(_) if self.in_place => (11, 58),
            ElementWiseOp::Binary(_) if self.ty == ElementType::F32 => (11, 29),
            ElementWiseOp::Binary(_) => (11, 26),
            ElementWiseOp::Broadcast(_) => (11, 20),
        };
        let mut pipeline = tile.launched(launch);
        pipeline.run("set-up", &[alu(set_up)], 1, Evidence::Vendor);
        let trips = len.div_ceil(tile.workers()).div_ceil(self.lanes(tile));
        pipeline.run("loop", &self.body, trips, self.overhead.basis);
        Some(pipeline)
    }

    fn run_2d(&self, tile: &Tile, pipeline: &mut Pipeline, regions: &[Regions]) {
        let set_up =
            if matches!(self.operation, ElementWiseOp::Binary(_)) && !self.in_place { 5 } else { 20 };
        let (per_region, basis) = match self.operation {
            ElementWiseOp::Broadcast(_) => (28, Evidence::Vendor),
            _ => (if tile.in_vendors_terms() { 0 } else { REGION_SLOTS }, Evidence::Inferred),
        };
        pipeline.run("set-up", &[alu(set_up)], 1, Evidence::Vendor);
        pipeline.run("region", &[alu(per_region)], Regions::sum(regions, |_| 1), basis);
        let lanes = self.lanes(tile);
        pipeline.run(
            "loop",
            &self.body,
            Regions::sum(regions, |len| len.div_ceil(lanes)),
            self.overhead.basis,
        );
    }

    fn schedule<'t>(&self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        if let Some(whole) = self.schedule_1d(tile, regions) {
            return whole;
        }
        let split = self.schedule_2d(tile, regions);
        if !matches!(self.operation, ElementWiseOp::Broadcast(_)) {
            return split;
        }
        let mut pipeline = tile.pipeline();
        for each in Regions::filled(regions) {
            self.run_1d(tile, each.len).inspect(|vertex| pipeline.append(vertex, each.count));
        }
        let vertices = Regions::sum(regions, |_| 1);
        let state_bytes = vertices.saturating_mul(self.state().vertex);
        let code_bytes = split.code_bytes;
        split.or_faster(Schedule {
            pipeline,
            form: "1D",
            vertices,
            workers: tile.workers(),
            state_bytes,
            code_bytes,
        })
    }
}

/// Pairs the first loads and the store with floating-point instructions of a neighbouring trip.
fn loop_body(loads: u32, arithmetic: Instructions, overhead: LoopOverhead) -> Instructions {
    let paired_loads = overhead.paired.min(loads);
    let (mut loads_left, mut store_left) = (paired_loads, overhead.paired > loads);
    let mut body = Instructions::new();
    body.push(LOAD.times(loads - paired_loads));
    for mut bundle in arithmetic {
        while bundle.first.pipe() == Pipe::Aux && bundle.times > 0 && (loads_left > 0 || store_left) {
            body.push(Bundle::pair(if loads_left > 0 { Class::Load } else { Class::Store }, bundle.first));
            store_left &= loads_left > 0;
            loads_left = loads_left.saturating_sub(1);
            bundle.times -= 1;
        }
        body.push(bundle);
    }
    body[0].times += loads_left;
    body.push(alu(overhead.bookkeeping));
    body.push(STORE.times(u32::from(store_left || overhead.paired <= loads)));
    body
}

impl LoopOverhead {
    fn vector(ty: ElementType, paired: u32, bookkeeping: u32) -> Self {
        Self { lanes: reference_width(ty) as u32, paired, bookkeeping, basis: Evidence::Vendor }
    }

    /// The loop of an operation that gives `bool`s, four of which are packed into each word.
    fn packed(bookkeeping: u32) -> Self {
        Self { lanes: 4, paired: 0, bookkeeping, basis: Evidence::Vendor }
    }

    fn scalar(ty: ElementType, bookkeeping: u32) -> Self {
        let overhead = Self { lanes: 1, paired: 0, bookkeeping, basis: Evidence::Vendor };
        if ty.is_float() || ty.size() == 4 {
            return overhead;
        }
        Self { bookkeeping: bookkeeping + MERGE_SLOTS, ..overhead.inferred() }
    }

    fn inferred(self) -> Self {
        Self { basis: Evidence::Inferred, ..self }
    }
}

fn unary_overhead(op: Unary, ty: ElementType, in_place: bool) -> LoopOverhead {
    use Unary::*;
    match op {
        _ if ty == ElementType::Bool => LoopOverhead::packed(1).inferred(),
        Negative | Abs if ty.is_integer() => LoopOverhead::scalar(ty, 3),
        _ if ty.is_integer() => LoopOverhead::scalar(ty, 3).inferred(),
        Negative | Log if in_place => LoopOverhead::vector(ty, 0, 0),
        Negative | Abs | Square => LoopOverhead::vector(ty, 1, 0),
        Sqrt | Rsqrt | Reciprocal | Exp | Log => LoopOverhead::vector(ty, 2, 0),
        Tanh if ty == ElementType::F16 => LoopOverhead::vector(ty, 2, 0),
        Tanh | Sigmoid => LoopOverhead::vector(ty, 0, 0),
        Erf | Gelu => LoopOverhead::scalar(ty, 0),
        Relu | Exp2 => LoopOverhead::vector(ty, 2, 0).inferred(),
        IsNan | IsInf | IsFinite => LoopOverhead::packed(3).inferred(),
        _ => LoopOverhead::vector(ty, 1, 1).inferred(),
    }
}

fn binary_overhead(op: Binary, ty: ElementType, in_place: bool, scalar_operand: bool) -> LoopOverhead {
    use Binary::*;
    use ElementType::{Bool, F16, F32, U32};
    let by_form = |tensor, scalar| if scalar_operand { scalar } else { tensor };
    match (op, ty) {
        (NotEqual, F32) => LoopOverhead::packed(13),
        (NotEqual, F16) => LoopOverhead::packed(7),
        (_, F32) if op.is_comparison() => LoopOverhead::packed(7),
        (_, F16) if op.is_comparison() => LoopOverhead::packed(5),
        (And, Bool) => LoopOverhead::packed(1),
        (_, Bool) => LoopOverhead::packed(1).inferred(),
        (Equal | NotEqual, _) if ty.size() == 2 => LoopOverhead::packed(by_form(9, 7)),
        _ if op.is_comparison() && ty.size() == 4 => LoopOverhead::packed(by_form(9, 7)),
        _ if op.is_comparison() => LoopOverhead::packed(by_form(9, 7)).inferred(),

        (Add | Subtract | Multiply, F32 | F16) => LoopOverhead::vector(ty, 1, 0),
        (Maximum | Minimum, F32) => LoopOverhead::vector(ty, by_form(u32::from(!in_place), 0), 0),
        (Maximum | Minimum, F16) => LoopOverhead::vector(ty, 0, 0),
        (Divide, F32 | F16) if scalar_operand => LoopOverhead { lanes: 2, ..LoopOverhead::vector(ty, 2, 0) },
        (Divide, F32 | F16) => LoopOverhead::vector(ty, 0, 1),
        (Remainder, F32) => LoopOverhead::vector(ty, 0, by_form(40, 1)),
        (Remainder, F16) => LoopOverhead::vector(ty, 0, by_form(112, 40)),
        (Power, F32) => LoopOverhead::scalar(ty, by_form(3, 4)),
        (Power, F16) => LoopOverhead::scalar(ty, by_form(13, 15)),
        (_, F32 | F16) => LoopOverhead::vector(ty, 0, 3).inferred(),

        (Minimum, U32) => LoopOverhead::scalar(ty, by_form(3, 4)),
        (Add | Subtract | Multiply | Maximum | Minimum, _) => LoopOverhead::scalar(ty, 3),
        (Divide, _) if ty.is_signed_integer() => LoopOverhead::scalar(ty, by_form(3, 4)),
        (Divide, _) => LoopOverhead::scalar(ty, by_form(7, 3)),
        (Remainder, _) if ty.is_signed_integer() => LoopOverhead::scalar(ty, by_form(14, 3)),
        (Remainder, _) => LoopOverhead::scalar(ty, by_form(17, 3)),
        _ => LoopOverhead::scalar(ty, 3).inferred(),
    }
}
