//! Which vertex an element-wise expression becomes.

use half::f16;
use isa::ElementType;

use super::cast::Cast;
use super::copy;
use super::elementwise::{ElementWise, ElementWiseOp};
use super::fill::Fill;
use super::fused::Codelet;
use super::regions::Regions;
use super::select::Select;
use super::streaming::Streaming;
use super::tile::{Schedule, Tile};
use crate::formula::{Binary, Formula, FormulaNode, Op, Unary};

/// Whether PopLibs would generate one codelet for this, given operands of suitable shapes.
/// Otherwise each operation runs its own library vertex.
pub fn fuses(formula: &Formula) -> bool {
    let mut constants = formula.nodes.iter().filter_map(constant);
    if formula.nodes.iter().any(|node| node.ty.is_integer() && node.ty.size() < 4) {
        return false;
    }
    match formula.operations() {
        0 => false,
        1 if formula.inputs.iter().any(|input| !input.scalar) => false,
        1 => match constants.next() {
            Some(first) => constants.chain([first]).all(|value| [0.0, 0.5, 1.0, 2.0].contains(&value.abs())),
            None => formula.nodes.iter().any(|node| {
                matches!(
                    node.op,
                    Op::Binary(Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Equal, ..)
                )
            }),
        },
        _ => constants.all(f64::is_finite),
    }
}

/// Names what forces a generated codelet to take one element at a time, such as `a cast from f16 to f32`.
pub fn vectorisation_blocker(formula: &Formula) -> Option<String> {
    formula.nodes.iter().find(|node| blocks_vectors(node)).map(|node| match node.op {
        Op::Cast(from) => format!("a cast from {} to {}", formula.nodes[from].ty, node.ty),
        Op::Unary(op, _) => format!("`{}`", op.name()),
        Op::Binary(op, ..) => format!("the comparison `{}`", op.name()),
        _ => format!("an operand of type {}", node.ty),
    })
}

fn blocks_vectors(node: &FormulaNode) -> bool {
    match node.op {
        Op::Cast(_) => true,
        // A loop is as narrow as its narrowest vector, and PopLibs has no vector of `bool`. So the condition
        // of any `where` blocks it too.
        Op::Input(_) | Op::Constant(_) => !node.ty.is_float(),
        Op::Binary(op, ..) => op.is_comparison(),
        Op::Unary(op, _) => {
            op.is_test() || matches!(op, Unary::Cbrt | Unary::Erf | Unary::Gelu | Unary::Sign | Unary::Invert)
        }
        _ => false,
    }
}

pub(super) enum MapVertex {
    Generated { vectorised: bool },
    ElementWise(ElementWiseOp, ElementType),
    Cast(ElementType, ElementType),
    Select(Select),
    Fill(ElementType),
    Copy(ElementType),
}

pub(super) fn choose(formula: &Formula) -> MapVertex {
    if formula.operations() > 1 || fuses(formula) {
        return MapVertex::Generated { vectorised: !formula.nodes.iter().any(blocks_vectors) };
    }
    let FormulaNode { op, ty } = formula.nodes[formula.nodes.len() - 1];
    let type_of = |node: usize| formula.nodes[node].ty;
    let is_constant = |node: usize| matches!(formula.nodes[node].op, Op::Constant(_));
    let is_tensor =
        |node: usize| matches!(formula.nodes[node].op, Op::Input(index) if !formula.inputs[index].scalar);
    match op {
        Op::Input(index) if !formula.inputs[index].scalar => MapVertex::Copy(ty),
        Op::Input(_) | Op::Constant(_) => MapVertex::Fill(ty),
        Op::Cast(a) if type_of(a) == ty => MapVertex::Copy(ty),
        Op::Cast(a) => MapVertex::Cast(type_of(a), ty),
        Op::Unary(op, a) => MapVertex::ElementWise(ElementWiseOp::Unary(op), type_of(a)),
        Op::Binary(op, a, b) if is_tensor(a) != is_tensor(b) || is_constant(a) || is_constant(b) => {
            MapVertex::ElementWise(ElementWiseOp::Broadcast(op), type_of(a))
        }
        Op::Binary(op, a, _) => MapVertex::ElementWise(ElementWiseOp::Binary(op), type_of(a)),
        Op::Select(..) | Op::Clip(..) => MapVertex::Select(Select { ty, clamp: matches!(op, Op::Clip(..)) }),
    }
}

pub(super) fn schedule<'t>(
    tile: &Tile<'t>,
    formula: &Formula,
    in_place: bool,
    regions: &[Regions],
) -> Schedule<'t> {
    match choose(formula) {
        MapVertex::Generated { vectorised } => {
            Codelet::new(tile.target(), formula, vectorised).schedule(tile, regions)
        }
        MapVertex::ElementWise(operation, ty) => {
            ElementWise::new(operation, ty, in_place).schedule(tile, regions)
        }
        MapVertex::Cast(from, to) => Cast::new(from, to).schedule(tile, regions),
        MapVertex::Select(select) => select.schedule(tile, regions),
        MapVertex::Fill(ty) => Fill(ty).schedule(tile, regions),
        MapVertex::Copy(ty) => copy::schedule(tile, ty, regions),
    }
}

fn constant(node: &FormulaNode) -> Option<f64> {
    let Op::Constant(bits) = node.op else { return None };
    Some(match node.ty {
        ElementType::F32 => f32::from_bits(bits).into(),
        ElementType::F16 => f16::from_bits(bits as u16).into(),
        ElementType::I32 => bits.cast_signed().into(),
        _ => bits.into(),
    })
}
