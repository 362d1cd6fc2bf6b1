//! What each operation means, an element at a time, in `f64` and `i128`.

use std::f64::consts::SQRT_2;

use half::f16;
use ipusim_vertices::formula::{Binary, Op, Unary};
use ipusim_vertices::kernel::FloatMode;
use isa::ElementType::{self, Bool, F16, F32, I8, I16, I32, U8, U16, U32};

pub fn value(ty: ElementType, bits: u32) -> f64 {
    match ty {
        F32 => f32::from_bits(bits).into(),
        F16 => f16::from_bits(bits as u16).into(),
        I32 => (bits as i32).into(),
        I16 => (bits as i16).into(),
        I8 => (bits as i8).into(),
        U32 | U16 | U8 | Bool => bits.into(),
        _ => panic!("no reference for {ty}"),
    }
}

/// Casts a float.
pub fn bits(ty: ElementType, x: f64, mode: FloatMode) -> u32 {
    match ty {
        F32 if x.is_nan() => 0x7fc0_0000,
        F32 => (x as f32).to_bits(),
        F16 => match f16::from_f32(x as f32) {
            half if half.is_nan() => 0x7e00,
            half if half.is_finite() || x.is_infinite() => half.to_bits().into(),
            _ if mode.overflow_to_nan => 0x7e00,
            half => f16::MAX.copysign(half).to_bits().into(),
        },
        I32 => x as i32 as u32,
        U32 => x as u32,
        I16 => (x as i16 as u16).into(),
        U16 => (x as u16).into(),
        I8 => (x as i8 as u8).into(),
        U8 => (x as u8).into(),
        Bool => (x != 0.0).into(),
        _ => panic!("no reference for {ty}"),
    }
}

pub fn wrap(ty: ElementType, x: i128) -> u32 {
    if ty == Bool { (x != 0).into() } else { x.rem_euclid(1 << (8 * ty.size())) as u32 }
}

/// The result for operands of type `from`, or `None` for a division by zero.
pub fn evaluate(
    op: Op,
    from: ElementType,
    to: ElementType,
    operands: &[u32],
    mode: FloatMode,
) -> Option<u32> {
    let x = |index: usize| value(from, operands[index]);
    let float = |result| bits(to, result, mode);
    Some(match op {
        Op::Input(_) | Op::Constant(_) => unreachable!(),
        Op::Cast(_) if from.is_float() || to.is_float() => float(x(0)),
        Op::Cast(_) => wrap(to, x(0) as i128),
        Op::Unary(Unary::Invert, _) if from == Bool => 1 - operands[0],
        Op::Unary(op, _) if from.is_float() => float(float_unary(op, x(0))),
        Op::Unary(op, _) => wrap(to, integer_unary(op, x(0) as i128)),
        Op::Binary(op, ..) if from.is_float() || op.is_comparison() => float(float_binary(op, x(0), x(1))),
        Op::Binary(op, ..) => wrap(to, integer_binary(op, x(0) as i128, x(1) as i128)?),
        Op::Select(..) => float(value(to, operands[if operands[0] == 1 { 1 } else { 2 }])),
        Op::Clip(..) => float(float_binary(Binary::Minimum, float_binary(Binary::Maximum, x(0), x(1)), x(2))),
    })
}

/// A result that is too large even for an `f64` is still not a true infinity.
fn finite_if(condition: bool, result: f64) -> f64 {
    if condition { result.clamp(f64::MIN, f64::MAX) } else { result }
}

pub fn float_unary(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Negative => -x,
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 => 0.0,
        Unary::Sign => x.signum(),
        Unary::Square => x * x,
        Unary::Relu if x <= 0.0 => 0.0,
        Unary::Relu => x,
        Unary::Invert => unreachable!(),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => x.sqrt().recip(),
        Unary::Cbrt => x.cbrt(),
        Unary::Reciprocal => x.recip(),
        Unary::Exp => finite_if(x.is_finite(), x.exp()),
        Unary::Exp2 => finite_if(x.is_finite(), x.exp2()),
        Unary::Expm1 => finite_if(x.is_finite(), x.exp_m1()),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.tan(),
        Unary::Arcsin => x.asin(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Erf => libm::erf(x),
        Unary::Gelu => x * libm::erfc(-x / SQRT_2) / 2.0,
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Trunc => x.trunc(),
        Unary::Rint => x.round_ties_even(),
        Unary::Round => x.round(),
        Unary::IsNan => x.is_nan().into(),
        Unary::IsInf => x.is_infinite().into(),
        Unary::IsFinite => x.is_finite().into(),
    }
}

pub fn float_binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        Binary::Remainder => a % b,
        Binary::Power => finite_if(a.is_finite() && b.is_finite() && a != 0.0, libm::pow(a, b)),
        Binary::Maximum if a.is_nan() || a >= b => a,
        Binary::Minimum if a.is_nan() || a <= b => a,
        Binary::Maximum | Binary::Minimum => b,
        Binary::Arctan2 => a.atan2(b),
        Binary::Less => (a < b).into(),
        Binary::LessEqual => (a <= b).into(),
        Binary::Greater => (a > b).into(),
        Binary::GreaterEqual => (a >= b).into(),
        Binary::Equal => (a == b).into(),
        Binary::NotEqual => (a != b).into(),
        _ => unreachable!(),
    }
}

fn integer_unary(op: Unary, x: i128) -> i128 {
    match op {
        Unary::Negative => -x,
        Unary::Abs => x.abs(),
        Unary::Sign => x.signum(),
        Unary::Square => x * x,
        Unary::Relu => x.max(0),
        Unary::Invert => !x,
        _ => unreachable!(),
    }
}

pub fn integer_binary(op: Binary, a: i128, b: i128) -> Option<i128> {
    let shift = if b < 0 { 64 } else { b.min(64) };
    Some(match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide => a.checked_div(b)?,
        Binary::Remainder => a.checked_rem(b)?,
        Binary::Power if b < 0 && a.abs() != 1 => 0,
        Binary::Power => a.wrapping_pow(b.unsigned_abs() as u32),
        Binary::Maximum => a.max(b),
        Binary::Minimum => a.min(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << shift,
        Binary::ShiftRight => a >> shift,
        _ => unreachable!(),
    })
}
