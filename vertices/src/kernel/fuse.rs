//! Finds the shapes that have a loop of their own, by growing each from the smaller ones beneath it.

use super::lower::{Definition, Lowered, Value};
use super::primitive::{Fused, Primitive};
use crate::formula::{Binary, Unary};

impl Lowered {
    /// One step that computes the same bits as this primitive together with some of its operands.
    pub(super) fn fuse(&mut self, primitive: Primitive, operands: &[Value]) -> Option<Definition> {
        let (Primitive::Float(op), &[a, b]) = (primitive, operands) else { return None };
        match op {
            Binary::Multiply => {
                self.varying_and_uniform(a, b).map(|(x, scale)| shape(Fused::Scale, &[x], &[scale]))
            }
            Binary::Add => {
                let squares = self.add_square(a, b).or_else(|| self.add_square(b, a));
                squares
                    .or_else(|| self.add_scaled(a, self.scaled(b)?))
                    .or_else(|| self.add_scaled(b, self.scaled(a)?))
            }
            Binary::Subtract => {
                let (y, scale) = self.scaled(b)?;
                let negated = self.apply(Primitive::FloatUnary(Unary::Negative), &[scale]);
                self.add_scaled(a, (y, negated))
            }
            Binary::Divide => self.over_root(a, b),
            _ => None,
        }
    }

    fn add_scaled(&self, sum: Value, (y, scale): (Value, Value)) -> Option<Definition> {
        if let Some((x, first_scale)) = self.scaled(sum) {
            return Some(shape(Fused::Blend, &[x, y], &[first_scale, scale]));
        }
        if let Some((&[m, v], &[a, b, c])) = self.made_by(Primitive::Fused(Fused::QuotientOverRoot), sum) {
            return Some(shape(Fused::QuotientOverRootAddScaled, &[m, v, y], &[a, b, c, scale]));
        }
        (!self.uniform[sum]).then(|| shape(Fused::AddScaled, &[sum, y], &[scale]))
    }

    fn add_square(&mut self, sum: Value, square: Value) -> Option<Definition> {
        // A missing coefficient is one, which changes no value.
        let one = self.constant(1_f32.to_bits());
        let (x, scale) = self.scaled(sum).unwrap_or((sum, one));
        let (y, square_scale) = match self.made_by(Primitive::FloatUnary(Unary::Square), square) {
            Some((operands, _)) => (operands[0], one),
            None => match self.pair(Binary::Multiply, square)? {
                (a, b) if a == b => (a, one),
                (a, b) => self.scaled(a).filter(|&(y, _)| y == b)?,
            },
        };
        Some(shape(Fused::BlendSquare, &[x, y], &[scale, square_scale]))
    }

    fn over_root(&self, numerator: Value, denominator: Value) -> Option<Definition> {
        let (a, b) = self.pair(Binary::Add, denominator)?;
        let (root, offset) = self.varying_and_uniform(a, b)?;
        let radicand = self.made_by(Primitive::FloatUnary(Unary::Sqrt), root)?.0[0];
        let quotient = |value| self.pair(Binary::Divide, value).filter(|&(_, divisor)| self.uniform[divisor]);
        Some(match (quotient(numerator), quotient(radicand)) {
            (Some((x, a)), Some((y, b))) => shape(Fused::QuotientOverRoot, &[x, y], &[a, b, offset]),
            _ => shape(Fused::OverRoot, &[numerator, radicand], &[offset]),
        })
    }

    /// The operand and the coefficient, if `value` is their product.
    fn scaled(&self, value: Value) -> Option<(Value, Value)> {
        self.made_by(Primitive::Fused(Fused::Scale), value).map(|(operands, scales)| (operands[0], scales[0]))
    }

    fn varying_and_uniform(&self, a: Value, b: Value) -> Option<(Value, Value)> {
        [(a, b), (b, a)].into_iter().find(|&(a, b)| !self.uniform[a] && self.uniform[b])
    }

    fn pair(&self, op: Binary, value: Value) -> Option<(Value, Value)> {
        self.made_by(Primitive::Float(op), value).map(|(operands, _)| (operands[0], operands[1]))
    }

    /// The operands and coefficients of a value that varies by element, if this primitive makes it.
    fn made_by(&self, wanted: Primitive, value: Value) -> Option<(&[Value], &[Value])> {
        match &self.definitions[value] {
            Definition::Apply { primitive, operands, coefficients }
                if *primitive == wanted && !self.uniform[value] =>
            {
                Some((operands, coefficients))
            }
            _ => None,
        }
    }
}

fn shape(shape: Fused, operands: &[Value], coefficients: &[Value]) -> Definition {
    Definition::Apply {
        primitive: Primitive::Fused(shape),
        operands: operands.into(),
        coefficients: coefficients.into(),
    }
}
