//! Finds the shapes that have a loop of their own, by growing each from the smaller ones beneath it.

use isa::ElementType;

use super::fused::{Fused, FusedShape};
use super::lower::{Definition, Lowered, ValueId};
use super::primitive::Primitive;
use crate::formula::{Binary, Unary};

impl Lowered {
    /// Looks for one step that computes the same bits as this primitive together with some of its operands.
    pub(super) fn fuse(&mut self, primitive: Primitive, operands: &[ValueId]) -> Option<Definition> {
        let (Primitive::Float(op), &[a, b]) = (primitive, operands) else { return None };
        let fused = match op {
            Binary::Multiply => {
                self.varying_and_uniform(a, b).map(|(x, scale)| shape(FusedShape::Scale, &[x], &[scale]))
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
        };
        fused.filter(|fused| fused.reads().0.iter().all(|&operand| !self.uniform[operand]))
    }

    /// Lets fused loops read `f16` inputs and write an `f16` result themselves, which hides that work behind theirs.
    pub(super) fn absorb_conversions(&mut self) {
        for value in self.live() {
            let mut definition = self.definitions[value].clone();
            match &mut definition {
                Definition::Fused { fused, operands, .. } => {
                    for (operand, is_half) in operands.iter_mut().zip(&mut fused.half_operands) {
                        if let Some(&[element]) = self.made_by(Primitive::Widen(ElementType::F16), *operand) {
                            (*operand, *is_half) = (element, true);
                        }
                    }
                }
                &mut Definition::Apply(Primitive::RoundAndNarrow(rounding), ref operands) => {
                    definition = self.definitions[operands[0]].clone();
                    let Definition::Fused { fused, .. } = &mut definition else { continue };
                    fused.half_result = Some(rounding);
                }
                _ => continue,
            }
            self.definitions[value] = definition;
        }
    }

    fn add_scaled(&self, sum: ValueId, (y, scale): (ValueId, ValueId)) -> Option<Definition> {
        if let Some((x, first_scale)) = self.scaled(sum) {
            return Some(shape(FusedShape::Blend, &[x, y], &[first_scale, scale]));
        }
        if let Some((&[m, v], &[a, b, c])) = self.shaped(FusedShape::QuotientOverRoot, sum) {
            return Some(shape(FusedShape::QuotientOverRootAddScaled, &[m, v, y], &[a, b, c, scale]));
        }
        Some(shape(FusedShape::AddScaled, &[sum, y], &[scale]))
    }

    fn add_square(&mut self, sum: ValueId, square: ValueId) -> Option<Definition> {
        // A missing coefficient is one, which changes no value.
        let one = self.constant(1_f32.to_bits());
        let (x, scale) = self.scaled(sum).unwrap_or((sum, one));
        let (y, square_scale) = match self.made_by(Primitive::FloatUnary(Unary::Square), square) {
            Some(operands) => (operands[0], one),
            None => match self.pair(Binary::Multiply, square)? {
                (a, b) if a == b => (a, one),
                (a, b) => self.scaled(a).filter(|&(y, _)| y == b)?,
            },
        };
        Some(shape(FusedShape::BlendSquare, &[x, y], &[scale, square_scale]))
    }

    fn over_root(&self, numerator: ValueId, denominator: ValueId) -> Option<Definition> {
        let (a, b) = self.pair(Binary::Add, denominator)?;
        let (root, offset) = self.varying_and_uniform(a, b)?;
        let radicand = self.made_by(Primitive::FloatUnary(Unary::Sqrt), root)?[0];
        let quotient = |value| self.pair(Binary::Divide, value).filter(|&(_, divisor)| self.uniform[divisor]);
        Some(match (quotient(numerator), quotient(radicand)) {
            (Some((x, a)), Some((y, b))) => shape(FusedShape::QuotientOverRoot, &[x, y], &[a, b, offset]),
            _ => shape(FusedShape::OverRoot, &[numerator, radicand], &[offset]),
        })
    }

    /// The operand and the coefficient, if `value` is their product.
    fn scaled(&self, value: ValueId) -> Option<(ValueId, ValueId)> {
        self.shaped(FusedShape::Scale, value).map(|(operands, scales)| (operands[0], scales[0]))
    }

    fn varying_and_uniform(&self, a: ValueId, b: ValueId) -> Option<(ValueId, ValueId)> {
        [(a, b), (b, a)].into_iter().find(|&(a, b)| !self.uniform[a] && self.uniform[b])
    }

    fn pair(&self, op: Binary, value: ValueId) -> Option<(ValueId, ValueId)> {
        self.made_by(Primitive::Float(op), value).map(|operands| (operands[0], operands[1]))
    }

    /// The operands of a value that varies by element, if this primitive makes it.
    fn made_by(&self, wanted: Primitive, value: ValueId) -> Option<&[ValueId]> {
        match &self.definitions[value] {
            Definition::Apply(primitive, operands) if *primitive == wanted && !self.uniform[value] => {
                Some(operands)
            }
            _ => None,
        }
    }

    /// The operands and coefficients of a value, if it has this shape.
    fn shaped(&self, wanted: FusedShape, value: ValueId) -> Option<(&[ValueId], &[ValueId])> {
        let definition = &self.definitions[value];
        matches!(definition, Definition::Fused { fused, .. } if fused.shape == wanted)
            .then(|| definition.reads())
    }
}

fn shape(shape: FusedShape, operands: &[ValueId], coefficients: &[ValueId]) -> Definition {
    let fused = Fused { shape, half_operands: [false; _], half_result: None };
    Definition::Fused { fused, operands: operands.into(), coefficients: coefficients.into() }
}
