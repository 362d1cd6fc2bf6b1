//! The names by which users see vertices.

use super::elementwise::ElementWiseOp;
use super::map::{MapVertex, choose};
use super::select::Select;
use super::work::{Repeating, Work};
use crate::formula::{Formula, Op};

impl Work {
    /// The vertex's name. Work with the same name runs the same code.
    pub fn name(&self) -> String {
        match self {
            Self::Map { formula, in_place } => map_name(formula, *in_place),
            Self::ScaledAdd { x, y, scale } => format!("ScaledAdd<{x}, {y}, {scale}>"),
            Self::AxPlusBy { x, y, scale } => format!("aXPlusbY<{x}, {y}, {scale}>"),
            Self::NonLinearity(function, ty) => format!("NonLinearity<{}, {ty}>", <&str>::from(function)),
            Self::BroadcastVector(op, Repeating::ValueForEachRow, ty) => {
                format!("BroadcastVectorOuter<{}, {ty}>", op.name())
            }
            Self::BroadcastVector(op, Repeating::VectorAlongRows, ty) => {
                format!("BroadcastVectorInner<{}, {ty}>", op.name())
            }
            Self::Fill(ty) => format!("Fill<{ty}>"),
            Self::Copy(ty) => format!("Copy<{ty}>"),
            Self::Reduce { kind, input, output } => format!("Reduce<{}, {input}, {output}>", kind.name()),
            Self::Transpose(ty) => format!("Transpose<{ty}>"),
            Self::MultiSlice { ty, .. } => format!("MultiSlice<{ty}>"),
            Self::MultiUpdateAdd { ty, .. } => format!("MultiUpdateAdd<{ty}>"),
            Self::DynamicSlice { ty, update: false, .. } => format!("DynamicSlice<{ty}>"),
            Self::DynamicSlice { ty, update: true, .. } => format!("DynamicUpdateSlice<{ty}>"),
            Self::ConvPartial { vertex, .. } | Self::ConvWindows { vertex, .. } => vertex.name(),
            Self::ReduceAdd { partials, output } => format!("ReduceAdd<{partials}, {output}>"),
            Self::ClassGather { ty, least: false } => format!("ReduceMaxClassGather<{ty}>"),
            Self::ClassGather { ty, least: true } => format!("ReduceMinClassGather<{ty}>"),
            Self::Pool(vertex) => vertex.name(),
            Self::Generator(vertex) => vertex.name(),
            Self::ForLoopCounter => "ForLoopCounter".to_owned(),
            Self::User(_) => "UserCodelet".to_owned(),
        }
    }
}

fn map_name(formula: &Formula, in_place: bool) -> String {
    let place = if in_place { "InPlace" } else { "" };
    match choose(formula) {
        MapVertex::Generated { .. } => format!("FusedMap{place}<{:08x}>", fingerprint(formula)),
        MapVertex::ElementWise(ElementWiseOp::Unary(op), ty) => {
            format!("UnaryOp{place}<{}, {ty}>", op.name())
        }
        MapVertex::ElementWise(ElementWiseOp::Binary(op), ty) => {
            format!("BinaryOp{place}<{}, {ty}>", op.name())
        }
        MapVertex::ElementWise(ElementWiseOp::Broadcast(op), ty) => {
            format!("BroadcastScalar{place}<{}, {ty}>", op.name())
        }
        MapVertex::Cast(from, to) => format!("Cast<{from}, {to}>"),
        MapVertex::Select(Select { ty, clamp }) => {
            format!("{}<{ty}>", if clamp { "Clamp" } else { "Select" })
        }
        MapVertex::Fill(ty) => Work::Fill(ty).name(),
        MapVertex::Copy(ty) => Work::Copy(ty).name(),
    }
}

/// Hashes the formula's content with FNV-1a. Unlike `Hash`, it is the same on every host and in every build.
fn fingerprint(formula: &Formula) -> u32 {
    spelling(formula)
        .bytes()
        .fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Writes out each input and then each node, as in `tensor f32;input 0 f32;exp 0 f32;`.
///
/// Users see its hash, so it holds only words that are fixed here or by the format of program files.
fn spelling(formula: &Formula) -> String {
    let inputs = formula
        .inputs
        .iter()
        .map(|input| format!("{} {};", if input.scalar { "scalar" } else { "tensor" }, input.ty.name()));
    let nodes = formula.nodes.iter().map(|node| {
        let operation = match node.op {
            Op::Input(index) => format!("input {index}"),
            Op::Constant(bits) => format!("constant {bits}"),
            Op::Cast(a) => format!("cast {a}"),
            Op::Unary(op, a) => format!("{} {a}", op.name()),
            Op::Binary(op, a, b) => format!("{} {a} {b}", op.name()),
            Op::Select(a, b, c) => format!("select {a} {b} {c}"),
            Op::Clip(a, b, c) => format!("clip {a} {b} {c}"),
        };
        format!("{operation} {};", node.ty.name())
    });
    inputs.chain(nodes).collect()
}
