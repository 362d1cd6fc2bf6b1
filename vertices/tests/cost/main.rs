//! The vertices' costs against the vendor's tables, against silicon, and against laws that any model obeys.

mod fused;
mod laws;
mod schedules;
mod tables;

use std::sync::Arc;

use ipusim_vertices::cost::{Regions, Work, price};
use ipusim_vertices::formula::{Binary, Formula, Op};
use isa::{ElementType, Target};

fn cycles(work: &Work, regions: Regions) -> u64 {
    price(&Target::default(), work, &[regions]).cycles.total()
}

fn map(formula: Formula) -> Work {
    Work::Map { formula: Arc::new(formula), in_place: false }
}

fn binary(op: Binary, ty: ElementType, scalar_operand: bool) -> Formula {
    let mut formula = Formula::default();
    let (a, b) = (formula.input(ty, false), formula.input(ty, scalar_operand));
    formula.push(Op::Binary(op, a, b), if op.is_comparison() { ElementType::Bool } else { ty });
    formula
}

/// `op` reads node 0, the one input.
fn unary(op: Op, from: ElementType, to: ElementType) -> Formula {
    let mut formula = Formula::default();
    formula.input(from, false);
    formula.push(op, to);
    formula
}

fn target_with(key: &str, value: u64) -> Target {
    let mut target = Target::default();
    target.set(key, &value.into()).unwrap();
    target
}
