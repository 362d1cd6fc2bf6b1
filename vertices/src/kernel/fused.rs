//! Loops of their own for the shapes of `f32` arithmetic that programs spend most time in.

use isa::ElementType::F32;

use super::divisor::Divisor;
use super::pass::{BlockPass, Formats};
use super::primitive::{MAX_OPERANDS, Pass};
use super::rounding::{Overflow, Rounding, replace_overflow, round_stochastically};
use super::simd::{SimdTask, Vector};

/// Several primitives in one loop, which rounds just as they would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fused {
    pub shape: FusedShape,
    /// Which operands are `f16` elements, not yet widened.
    pub half_operands: [bool; MAX_OPERANDS],
    /// How the result becomes an `f16` element, if it does.
    pub half_result: Option<Rounding>,
}

/// Capitals are coefficients, which are the same for all elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FusedShape {
    /// `A*x`
    Scale,
    /// `x + A*y`
    AddScaled,
    /// `A*x + B*y`
    Blend,
    /// `A*x + (B*y)*y`
    BlendSquare,
    /// `x / (sqrt(y) + A)`
    OverRoot,
    /// `(x/A) / (sqrt(y/B) + C)`
    QuotientOverRoot,
    /// `(x/A) / (sqrt(y/B) + C) + D*z`
    QuotientOverRootAddScaled,
}

pub(super) type Coefficients = [u32; 4];

/// Memory that the caller will need next. Any of it may be empty.
pub type Upcoming<'a> = [&'a [u8]; 4];

/// `HALVES` says whether any operand or the result is `f16`, so that the plain loops have no tests in them.
pub(super) struct FusedPass<'a, const HALVES: bool>(
    pub &'a Fused,
    pub &'a Coefficients,
    pub &'a BlockPass<'a>,
    pub &'a Upcoming<'a>,
);

impl Fused {
    pub fn has_halves(&self) -> bool {
        self.half_operands != [false; MAX_OPERANDS] || self.half_result.is_some()
    }
}

impl<const HALVES: bool> SimdTask for FusedPass<'_, HALVES> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let &[a, b, c, d] = self.1;
        let [a, b, c, d] = [V::splat(a), V::splat(b), V::splat(c), V::splat(d)];
        macro_rules! map {
            (|$($operand:ident),*| $result:expr) => { self.map(#[inline(always)] |[$($operand),*]: [V; _]| $result) };
        }
        match self.0.shape {
            FusedShape::Scale => map!(|x| a * x),
            FusedShape::AddScaled => map!(|x, y| x + a * y),
            FusedShape::Blend => map!(|x, y| a * x + b * y),
            FusedShape::BlendSquare => map!(|x, y| a * x + (b * y) * y),
            FusedShape::OverRoot => map!(|x, y| x / (y.sqrt() + a)),
            FusedShape::QuotientOverRoot => {
                let (a, b) = (Divisor::new(self.1[0]), Divisor::new(self.1[1]));
                map!(|x, y| a.divide(x) / (b.divide(y).sqrt() + c))
            }
            FusedShape::QuotientOverRootAddScaled => {
                let (a, b) = (Divisor::new(self.1[0]), Divisor::new(self.1[1]));
                map!(|x, y, z| a.divide(x) / (b.divide(y).sqrt() + c) + d * z)
            }
        }
    }
}

impl<const HALVES: bool> FusedPass<'_, HALVES> {
    #[inline(always)]
    fn map<V: Vector, const N: usize>(self, function: impl Fn([V; N]) -> V) {
        let Self(&Fused { half_operands, half_result, .. }, _, pass, &upcoming) = self;
        let formats = Formats { may_repeat: false, ..Formats::new(F32, F32) };
        if !HALVES && upcoming[0].is_empty() {
            return pass.stream(formats, function);
        } else if !HALVES {
            // An empty place stands in with the first, so that the loop has no test in it.
            let starts = upcoming.map(|bytes| if bytes.is_empty() { upcoming[0] } else { bytes }.as_ptr());
            let mut offset = 0;
            return pass.stream(
                formats,
                #[inline(always)]
                |operands| {
                    for start in starts {
                        V::prefetch(start.wrapping_add(offset));
                    }
                    offset += 4 * V::LANES;
                    function(operands)
                },
            );
        }
        let Rounding { mode, site, .. } = half_result.unwrap_or_default();
        let (formats, mut overflow) =
            (Formats { half_operands, half_result: half_result.is_some(), ..formats }, Overflow::new(mode));
        if mode.stochastic {
            let mut noise = pass.noise(site);
            pass.stream(
                Formats { half_result: true, ..formats },
                #[inline(always)]
                |operands| round_stochastically(function(operands), &mut overflow, &mut noise),
            );
        } else {
            pass.stream(
                formats,
                #[inline(always)]
                |operands| match function(operands) {
                    result if formats.half_result => replace_overflow(result, &mut overflow),
                    result => result,
                },
            );
        }
        overflow.report();
    }
}
