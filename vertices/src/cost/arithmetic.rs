//! The instructions that compute one operation. Library vertices and generated codelets share them.

use isa::Class::{self, *};
use isa::{Bundle, ElementType};
use smallvec::{SmallVec, smallvec};

use super::tile::reference_width;
use crate::formula::{Binary, Op, Unary};

pub type Instructions = SmallVec<[Bundle; 8]>;

/// One operation on the `lanes` elements of a loop's trip.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    /// The operands' type.
    pub ty: ElementType,
    pub lanes: u32,
    /// How many operands change from trip to trip, and so must be converted in each.
    pub varying: u32,
}

impl Arithmetic {
    /// The instructions that compute `op`, without loads and stores. Each depends on the one before it.
    pub fn code(self, op: Op, result: ElementType) -> Instructions {
        match op {
            Op::Input(_) | Op::Constant(_) => Instructions::new(),
            Op::Cast(_) => self.cast(result),
            Op::Unary(op, _) if self.ty.is_float() => self.float_unary(op),
            Op::Binary(op, ..) if self.ty.is_float() => self.float_binary(op),
            // The compiler moves the condition to a main register, and branches round a move.
            Op::Select(..) if self.ty.is_float() && self.lanes == 1 => {
                self.per_lane(&[Transfer, Branch, FMove])
            }
            // PopLibs generates no such loop. Written by hand, it would be an and, an and-not and an or.
            Op::Select(..) if self.ty.is_float() => self.per_vector(&[FMove, FMove, FMove]),
            Op::Clip(..) if self.ty.is_float() => {
                [Binary::Minimum, Binary::Maximum].into_iter().flat_map(|op| self.float_binary(op)).collect()
            }
            Op::Unary(Unary::Invert, _) | Op::Binary(Binary::And | Binary::Or | Binary::Xor, ..)
                if self.ty == ElementType::Bool =>
            {
                repeat(&[Alu], self.lanes.div_ceil(4))
            }
            Op::Unary(Unary::Sign, _) => self.per_lane(&[Alu, Alu]),
            Op::Unary(..) | Op::Select(..) => self.per_lane(&[Alu]),
            Op::Binary(op, ..) => self.integer_binary(op),
            Op::Clip(..) => self.per_lane(&[Alu, Alu]),
        }
    }

    /// The loads that fetch one operand. Integers go to the main registers, which hold one each.
    pub fn loads(self) -> u32 {
        match self.ty {
            ElementType::Bool => self.lanes.div_ceil(4),
            ty if ty.is_float() => self.vectors(),
            _ => self.lanes,
        }
    }

    fn float_unary(self, op: Unary) -> Instructions {
        use Unary as U;
        let is_half = self.ty == ElementType::F16;
        match op {
            U::Negative | U::Abs | U::Invert => self.per_vector(&[FMove]),
            U::Square => self.per_vector(&[FMul]),
            U::Relu => self.per_vector(&[FCmp]),
            U::Sign => self.per_vector(&[FCmp, FCmp, FMove, FMove, FAdd]),
            U::Sqrt => self.in_f32(&[FSqrt]),
            U::Rsqrt => self.in_f32(&[FRsqrt]),
            U::Reciprocal => self.in_f32(&[FDiv]),
            U::Exp | U::Exp2 => self.native(FExp, HExp),
            U::Log => self.native(FLog, HLog),
            U::Tanh => self.native(FTanh, HTanh),
            U::Sigmoid => self.native(FSigmoid, HSigmoid),
            U::Cbrt | U::Expm1 | U::Log1p => self.in_f32(&[Series]),
            U::Erf => self.per_lane(&[if is_half { HErf } else { FErf }]),
            U::Gelu => self.per_lane(&[if is_half { HGelu } else { FGelu }]),
            U::Sin | U::Cos | U::Tan | U::Arcsin => self.in_f32(&[Trig]),
            U::Floor | U::Ceil | U::Trunc | U::Rint => self.in_f32(&[Convert]),
            U::Round if is_half => self.in_f32(&[FMove, FAdd, Convert]),
            U::Round => self.per_lane(&[Convert]),
            U::IsNan | U::IsInf | U::IsFinite => self.per_lane(&[FCmp, Transfer, Alu]),
        }
    }

    fn float_binary(self, op: Binary) -> Instructions {
        // `f16` instructions work on pairs, so a lone element is first shuffled into both lanes.
        let is_lone_half = self.ty == ElementType::F16 && self.lanes == 1;
        match op {
            Binary::Add | Binary::Subtract if is_lone_half => self.per_lane(&[FMove, FAdd]),
            Binary::Multiply if is_lone_half => self.per_lane(&[FMove, FMul]),
            Binary::Maximum | Binary::Minimum if is_lone_half => {
                [Bundle::one(FMove).times(self.varying), Bundle::one(FCmp)].into_iter().collect()
            }
            Binary::Add | Binary::Subtract => self.per_vector(&[FAdd]),
            Binary::Multiply => self.per_vector(&[FMul]),
            Binary::Divide => self.in_f32(&[FDiv]),
            Binary::Remainder => self.in_f32(&[FMod]),
            Binary::Power => self.in_f32(&[FPow]),
            Binary::Arctan2 => self.in_f32(&[FDiv, Trig]),
            _ => self.per_vector(&[FCmp]),
        }
    }

    fn integer_binary(self, op: Binary) -> Instructions {
        let signed = self.ty.is_signed_integer();
        self.per_lane(match op {
            Binary::Divide if signed => &[IDiv],
            Binary::Divide => &[UDiv],
            Binary::Remainder if signed => &[IRem],
            Binary::Remainder => &[URem],
            Binary::Power => &[IPow],
            // Unsigned maximum and minimum have no instruction of their own: one instruction compares, and a
            // second moves or inverts.
            Binary::Maximum | Binary::Minimum if !signed => &[Alu, Alu],
            Binary::LessEqual | Binary::GreaterEqual => &[Alu, Alu],
            _ => &[Alu],
        })
    }

    fn cast(self, to: ElementType) -> Instructions {
        use ElementType::{Bool, F16, F32};
        match (self.ty, to) {
            (from, to) if from == to => Instructions::new(),
            (F16, F32) | (F32, F16) => repeat(&[Convert], self.lanes.div_ceil(2)),
            (F16 | F32, Bool) => self.per_lane(&[FCmp, Transfer, Alu]),
            (F32, _) => self.per_lane(&[Convert, Convert, Transfer]),
            (F16, _) => self.per_lane(&[Convert, Convert, Convert, Transfer]),
            (_, F32) => self.per_lane(&[Transfer, Convert]),
            (_, F16) => self.per_lane(&[Transfer, Convert, Convert]),
            _ => self.per_lane(&[Alu]),
        }
    }

    /// The code for an operation that the hardware does only to one `f32` at a time.
    fn in_f32(self, classes: &[Class]) -> Instructions {
        if self.ty == ElementType::F32 {
            return self.per_lane(classes);
        }
        let mut code: Instructions =
            smallvec![Bundle::one(Convert).times(self.varying * self.lanes.div_ceil(2))];
        code.extend(self.per_lane(classes));
        code.push(Bundle::one(Convert).times(self.vectors()));
        code
    }

    fn native(self, single: Class, pair_of_halves: Class) -> Instructions {
        match self.ty {
            ElementType::F32 => self.per_lane(&[single]),
            _ => repeat(&[pair_of_halves], self.lanes.div_ceil(2)),
        }
    }

    fn per_lane(self, classes: &[Class]) -> Instructions {
        repeat(classes, self.lanes)
    }

    fn per_vector(self, classes: &[Class]) -> Instructions {
        repeat(classes, self.vectors())
    }

    fn vectors(self) -> u32 {
        self.lanes.div_ceil(reference_width(self.ty) as u32)
    }
}

fn repeat(classes: &[Class], times: u32) -> Instructions {
    classes.iter().map(|&class| Bundle::one(class).times(times)).collect()
}
