//! The operations on words that formulas lower to, each defined once for scalars and for vectors.

use isa::ElementType::{self, F16, I8, I16, U8, U16, U32};

use super::fault::Fault;
use super::hash::Noise;
use super::math;
use super::rounding::{self, Overflow, Rounding};
use super::simd::Vector;
use crate::formula::{Binary, Unary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Primitive {
    /// Turns an element of under four bytes into a word.
    Widen(ElementType),
    /// Turns a word into an element.
    Narrow(ElementType),
    Round(Rounding),
    /// Does `Round` and then `Narrow`.
    RoundAndNarrow(Rounding),
    FloatUnary(Unary),
    Float(Binary),
    Signed(Binary),
    Unsigned(Binary),
    /// Truncates and saturates.
    FloatToInt {
        signed: bool,
    },
    IntToFloat {
        signed: bool,
    },
    Select,
}

pub(super) const MAX_OPERANDS: usize = 3;

/// Where a primitive's operands come from, and where its results go.
pub(super) trait Pass<V: Vector> {
    fn map<const N: usize>(&mut self, from: ElementType, to: ElementType, function: impl FnMut([V; N]) -> V);
    fn noise(&self, site: u32) -> Noise<V>;
}

/// Maps a function of the operands over a pass. Both are words, unless their types are given.
macro_rules! map {
    ($pass:ident, |$($operand:ident),*| $result:expr) => {
        map!($pass, U32 => U32, |$($operand),*| $result)
    };
    ($pass:ident, $from:ident => $to:ident, |$($operand:ident),*| $result:expr) => {
        $pass.map($from, $to, #[inline(always)] |[$($operand),*]: [V; _]| $result)
    };
}

impl Primitive {
    #[inline(always)]
    pub fn apply<V: Vector>(self, pass: &mut impl Pass<V>) -> Result<(), Fault> {
        match self {
            Self::Widen(F16) => map!(pass, F16 => U32, |x| x),
            Self::Widen(I16) => map!(pass, I16 => U32, |x| x),
            Self::Widen(U16) => map!(pass, U16 => U32, |x| x),
            Self::Widen(I8) => map!(pass, I8 => U32, |x| x),
            Self::Widen(_) => map!(pass, U8 => U32, |x| x),
            Self::Narrow(F16) => map!(pass, U32 => F16, |x| x),
            Self::Narrow(ty) => match ty.size() {
                1 => map!(pass, U32 => U8, |x| x),
                2 => map!(pass, U32 => U16, |x| x),
                _ => map!(pass, |x| x),
            },
            Self::Round(rounding) => round(rounding, false, pass),
            Self::RoundAndNarrow(rounding) => round(rounding, true, pass),
            Self::FloatUnary(op) => float_unary(op, pass),
            Self::Float(op) => float_binary(op, pass),
            Self::Signed(op) | Self::Unsigned(op) => {
                return integer(op, matches!(self, Self::Signed(_)), pass);
            }
            Self::FloatToInt { signed: true } => map!(pass, |x| {
                let too_large = V::float(i32::MAX as f32).less_equal(x);
                let truncated = x.at_least(V::float(i32::MIN as f32)).float_to_int();
                too_large.select(V::splat(i32::MAX as u32), truncated) & x.equal(x)
            }),
            Self::FloatToInt { signed: false } => map!(pass, |x| x.each(x, |x, _| f32::from_bits(x) as u32)),
            Self::IntToFloat { signed: true } => map!(pass, |x| x.int_to_float()),
            // Both halves convert exactly, so the sum is the only rounding.
            Self::IntToFloat { signed: false } => map!(pass, |x| {
                x.shift_right(16).int_to_float() * V::float(65536.0) + (x & V::splat(0xffff)).int_to_float()
            }),
            Self::Select => map!(pass, |condition, yes, no| condition.int_equal(V::splat(0)).select(no, yes)),
        }
        Ok(())
    }
}

#[inline(always)]
fn round<V: Vector>(Rounding { mode, site, .. }: Rounding, and_narrow: bool, pass: &mut impl Pass<V>) {
    let mut overflow = Overflow::new(mode);
    if mode.stochastic {
        let mut noise = pass.noise(site);
        if and_narrow {
            map!(pass, U32 => F16, |x| rounding::round_stochastically(x, &mut overflow, &mut noise));
        } else {
            map!(pass, |x| rounding::round_stochastically(x, &mut overflow, &mut noise));
        }
    } else if and_narrow {
        map!(pass, U32 => F16, |x| rounding::replace_overflow(x, &mut overflow));
    } else {
        map!(pass, |x| rounding::round_to_nearest(x, &mut overflow));
    }
    overflow.report();
}

#[inline(always)]
fn float_unary<V: Vector>(op: Unary, pass: &mut impl Pass<V>) {
    let (zero, one, truth) = (V::float(0.0), V::float(1.0), V::splat(1));
    let function: fn(f32) -> f32 = match op {
        Unary::Negative => return map!(pass, |x| x.negative()),
        Unary::Abs => return map!(pass, |x| x.abs()),
        Unary::Sign => return map!(pass, |x| zero.less(x.abs()) & (one | x.sign_bit()) | x.is_nan()),
        Unary::Square => return map!(pass, |x| x * x),
        Unary::Relu => return map!(pass, |x| x.less_equal(zero).select(zero, x)),
        Unary::Sqrt => return map!(pass, |x| x.sqrt()),
        Unary::Rsqrt => return map!(pass, |x| one / x.sqrt()),
        Unary::Reciprocal => return map!(pass, |x| one / x),
        Unary::Exp => return map!(pass, |x| math::exp(x)),
        Unary::Log => return map!(pass, |x| math::log(x)),
        Unary::Tanh => return map!(pass, |x| math::tanh(x)),
        Unary::Sigmoid => return map!(pass, |x| math::sigmoid(x)),
        Unary::Erf => return map!(pass, |x| math::erf(x)),
        Unary::Gelu => return map!(pass, |x| math::gelu(x)),
        Unary::Floor => return map!(pass, |x| x.floor()),
        Unary::Ceil => return map!(pass, |x| x.negative().floor().negative()),
        Unary::Trunc => return map!(pass, |x| x.trunc()),
        Unary::Rint => return map!(pass, |x| x.rint()),
        Unary::Round => return map!(pass, |x| math::round(x)),
        Unary::IsNan => return map!(pass, |x| x.is_nan() & truth),
        Unary::IsInf => return map!(pass, |x| x.abs().equal(V::float(f32::INFINITY)) & truth),
        Unary::IsFinite => return map!(pass, |x| x.is_finite() & truth),
        Unary::Cbrt => libm::cbrtf,
        Unary::Exp2 => libm::exp2f,
        Unary::Expm1 => libm::expm1f,
        Unary::Log1p => libm::log1pf,
        Unary::Sin => libm::sinf,
        Unary::Cos => libm::cosf,
        Unary::Tan => libm::tanf,
        Unary::Arcsin => libm::asinf,
        Unary::Invert => unreachable!("floats have no bits to invert"),
    };
    map!(pass, |x| x.each_float(x, |x, _| function(x)));
}

#[inline(always)]
fn float_binary<V: Vector>(op: Binary, pass: &mut impl Pass<V>) {
    let truth = V::splat(1);
    let function: fn(f32, f32) -> f32 = match op {
        Binary::Add => return map!(pass, |a, b| a + b),
        Binary::Subtract => return map!(pass, |a, b| a - b),
        Binary::Multiply => return map!(pass, |a, b| a * b),
        Binary::Divide => return map!(pass, |a, b| a / b),
        Binary::Maximum => return map!(pass, |a, b| a.maximum(b)),
        Binary::Minimum => return map!(pass, |a, b| a.minimum(b)),
        Binary::Less => return map!(pass, |a, b| a.less(b) & truth),
        Binary::LessEqual => return map!(pass, |a, b| a.less_equal(b) & truth),
        Binary::Equal => return map!(pass, |a, b| a.equal(b) & truth),
        Binary::NotEqual => return map!(pass, |a, b| a.equal(b).invert() & truth),
        Binary::Remainder => libm::fmodf,
        Binary::Power => libm::powf,
        Binary::Arctan2 => libm::atan2f,
        _ => unreachable!("lowering leaves no {} of floats", op.name()),
    };
    map!(pass, |a, b| a.each_float(b, function));
}

#[inline(always)]
fn integer<V: Vector>(op: Binary, signed: bool, pass: &mut impl Pass<V>) -> Result<(), Fault> {
    let truth = V::splat(1);
    match op {
        Binary::Add => map!(pass, |a, b| a.int_add(b)),
        Binary::Subtract => map!(pass, |a, b| a.int_sub(b)),
        Binary::Multiply => map!(pass, |a, b| a.int_mul(b)),
        Binary::Divide | Binary::Remainder => {
            let mut by_zero = false;
            map!(pass, |a, b| a.each(b, |a, b| {
                by_zero |= b == 0;
                let (quotient, remainder) = divide(a, b.max(1), signed);
                if op == Binary::Divide { quotient } else { remainder }
            }));
            if by_zero {
                return Err(Fault::DivisionByZero);
            }
        }
        Binary::Power => map!(pass, |a, b| a.each(b, |a, b| power(a, b, signed))),
        Binary::Maximum => map!(pass, |a, b| a.int_below(b, signed).select(b, a)),
        Binary::Minimum => map!(pass, |a, b| a.int_below(b, signed).select(a, b)),
        Binary::And => map!(pass, |a, b| a & b),
        Binary::Or => map!(pass, |a, b| a | b),
        Binary::Xor => map!(pass, |a, b| a ^ b),
        Binary::ShiftLeft => map!(pass, |a, b| a.each(b, u32::unbounded_shl)),
        Binary::ShiftRight if signed => {
            map!(pass, |a, b| a.each(b, |a, b| (a as i32).unbounded_shr(b) as u32))
        }
        Binary::ShiftRight => map!(pass, |a, b| a.each(b, u32::unbounded_shr)),
        Binary::Less => map!(pass, |a, b| a.int_below(b, signed) & truth),
        Binary::LessEqual => map!(pass, |a, b| b.int_below(a, signed).invert() & truth),
        Binary::Equal => map!(pass, |a, b| a.int_equal(b) & truth),
        Binary::NotEqual => map!(pass, |a, b| a.int_equal(b).invert() & truth),
        _ => unreachable!("lowering leaves no {} of integers", op.name()),
    }
    Ok(())
}

/// The quotient and the remainder, for a divisor that is not zero.
#[inline(always)]
pub(super) fn divide(a: u32, b: u32, signed: bool) -> (u32, u32) {
    let quotient = if signed { (a as i32).wrapping_div(b as i32) as u32 } else { a / b };
    (quotient, a.wrapping_sub(quotient.wrapping_mul(b)))
}

fn power(base: u32, exponent: u32, signed: bool) -> u32 {
    // A negative power truncates to zero, but for those of 1 and -1, which only its parity decides.
    let vanishes = signed && (exponent as i32) < 0 && (base as i32).unsigned_abs() != 1;
    if vanishes { 0 } else { base.wrapping_pow(exponent) }
}
