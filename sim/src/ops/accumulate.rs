//! PopART's ops that fold an update into an accumulator.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::F32;
use strum::{IntoStaticStr, VariantArray, VariantNames};
use vertices::cost::Work;
use vertices::formula::{Binary, Unary};

use super::expr::Expr;
use super::scaled_add::{in_f32, wide};
use crate::graph::{Graph, Label, Scalar};

/// How an accumulator `a` takes an update `u`, with a factor `f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Accumulation {
    /// `a + u`
    Add,
    /// `a + f*u`
    DampenedAdd,
    /// `a + f*u*u`
    DampenedAddSquare,
    /// `f*a + u`
    DecayAdd,
    /// `f*a + u*u`
    DecayAddSquare,
    /// `f*a + (1-f)*u`
    MovingAverage,
    /// `f*a + (1-f)*u*u`
    MovingAverageSquare,
    /// `max(f*a, abs(u))`. In [`Graph::accumulate`], a NaN on one side gives the other side.
    Infinity,
    /// The running mean, where `f` counts the updates so far.
    Mean,
}

super::choice::named_choice!(Accumulation);

impl Graph {
    /// Folds `update` into `accum`.
    pub fn accumulate(
        &mut self,
        kind: Accumulation,
        accum: &Tensor,
        update: &Tensor,
        factor: impl Into<Scalar>,
    ) -> Result<()> {
        use Accumulation::*;
        let factor = factor.into();
        self.op("accumulate", |graph| {
            graph.check_accumulation(accum, update, &factor)?;
            accum.check_shape_of("update", update)?;
            if matches!(kind, DampenedAdd | DampenedAddSquare) && factor.is(0.0) {
                return Err(Error::invalid(format!("a `factor` of 0 makes `{}` do nothing", kind.name()))
                    .with_help("remove the op, or give another factor")
                    .at("factor"));
            }
            let (a, u, f) = (Expr::from(accum), Expr::from(update).cast(accum.ty), Expr::from(&factor));
            let expr = match kind {
                Add => return graph.axpy(accum, update, &1.0.into()),
                DampenedAdd => return graph.axpy(accum, update, &factor),
                Mean => {
                    let count = graph.scalar_step("count", &[&factor], |[f]| f + 1.0, |[f]| f + 1.0)?;
                    let new = graph.scalar_step("new_share", &[&count], |[n]| 1.0 / n, |[n]| 1.0 / n)?;
                    let old = graph.scalar_step("old_share", &[&new], |[b]| 1.0 - b, |[b]| 1.0 - b)?;
                    return graph.axpby(accum, &old, update, &new);
                }
                DampenedAddSquare if factor.is(1.0) => a + u.unary(Unary::Square),
                DampenedAddSquare => a + as_type(f, &factor, accum) * u.clone() * u,
                DecayAdd => as_type(f, &factor, accum) * a + u,
                DecayAddSquare => as_type(f, &factor, accum) * a + u.unary(Unary::Square),
                // For this kind alone, PopART narrows a tensor factor before it takes it from 1.
                MovingAverageSquare if matches!(factor, Scalar::Tensor(_)) => {
                    let f = as_type(f, &factor, accum);
                    f.clone() * a + (1.0 - f) * u.clone() * u
                }
                MovingAverage | MovingAverageSquare => {
                    decay(kind, as_type(f, &factor, accum) * a, accum, update, &factor)
                }
                Infinity => {
                    let (old, new) = (as_type(f, &factor, accum) * a, magnitude(update, accum));
                    let priced = old.clone().binary(Binary::Maximum, new.clone());
                    return graph.evaluate_priced_as(accum, fmax(old, new), &priced);
                }
            };
            graph.evaluate(accum, expr)
        })
    }

    /// [`Graph::accumulate`] with the old state first multiplied by `ratio`, for a loss scale that has changed.
    pub fn rescale_accumulate(
        &mut self,
        kind: Accumulation,
        accum: &Tensor,
        update: &Tensor,
        factor: impl Into<Scalar>,
        ratio: &Tensor,
    ) -> Result<()> {
        let (factor, ratio) = (factor.into(), Scalar::from(ratio));
        self.op("rescale_accumulate", |graph| {
            graph.check_accumulation(accum, update, &factor)?;
            graph.check_float_scalar("ratio", &ratio)?;
            accum.check_shape_of("update", update)?;
            match kind {
                Accumulation::MovingAverage => {
                    let old =
                        graph.scalar_step("old_share", &[&ratio, &factor], |[r, f]| r * f, |[r, f]| r * f)?;
                    let new = graph.scalar_step("new_share", &[&factor], |[f]| 1.0 - f, |[f]| 1.0 - f)?;
                    graph.axpby(accum, &old, update, &new)
                }
                Accumulation::MovingAverageSquare | Accumulation::Infinity => {
                    let share = in_f32(&ratio) * in_f32(&factor);
                    let priced =
                        decay(kind, as_type(share.clone(), &ratio, accum) * accum, accum, update, &factor);
                    if accum.ty == F32 {
                        return graph.evaluate(accum, priced);
                    }
                    // A change of loss scale can be beyond the range of f16, so the old state is scaled in f32.
                    let old = (share * wide(accum)).cast(accum.ty);
                    graph.evaluate_priced_as(accum, decay(kind, old, accum, update, &factor), &priced)
                }
                _ => Err(Error::invalid(format!("`rescale_accumulate` has no kind `{}`", kind.name()))
                    .with_help("use `moving_average`, `moving_average_square` or `infinity`")
                    .at("kind")),
            }
        })
    }

    /// `accl = smm1 * accl + swd1 * weights`
    pub fn sgd1_accl_update(
        &mut self,
        accl: &Tensor,
        weights: &Tensor,
        smm1: impl Into<Scalar>,
        swd1: impl Into<Scalar>,
    ) -> Result<()> {
        let (smm1, swd1) = (smm1.into(), swd1.into());
        self.op("sgd1_accl_update", |graph| {
            graph.check_float("accl", accl)?;
            graph.check_float("weights", weights)?;
            graph.check_float_scalar("smm1", &smm1)?;
            graph.check_float_scalar("swd1", &swd1)?;
            accl.check_shape_of("weights", weights)?;
            let weights = if swd1.is(0.0) { weights.clone() } else { graph.saved_from(accl, weights)? };
            let swd1 = match swd1 {
                Scalar::Tensor(swd1) => Scalar::Tensor(graph.saved_from(accl, &swd1)?),
                constant => constant,
            };
            match &smm1 {
                Scalar::Constant(0.0) => graph.op("zero", |graph| graph.set(accl, 0, Work::Fill(accl.ty)))?,
                Scalar::Constant(1.0) => {}
                Scalar::Constant(smm1) => {
                    graph.op("scale", |graph| graph.evaluate(accl, Expr::from(accl) * *smm1))?
                }
                Scalar::Tensor(_) => {
                    graph.op("scale", |graph| {
                        graph.evaluate(accl, Expr::from(accl) * Expr::from(&smm1).cast(accl.ty))
                    })?;
                }
            }
            if swd1.is(0.0) {
                Ok(())
            } else {
                graph.op("scaled_add", |graph| graph.axpy(accl, &weights, &swd1))
            }
        })
    }

    /// `operand`, or a copy of it if the op could change it, by writing `written`, before it has read it all.
    pub(super) fn saved_from(&mut self, written: &Tensor, operand: &Tensor) -> Result<Tensor> {
        if written.var != operand.var {
            return Ok(operand.clone());
        }
        let saved = self.temporary_like(Label::after(operand, "old"), operand.ty, operand)?;
        self.op("save", |graph| graph.emit_copy(&saved, operand))?;
        Ok(saved)
    }

    pub(super) fn check_accumulation(&self, accum: &Tensor, update: &Tensor, factor: &Scalar) -> Result<()> {
        self.check_float("accum", accum)?;
        self.check_float("update", update)?;
        match factor {
            Scalar::Tensor(factor) => self.check_single("factor", factor),
            Scalar::Constant(_) => Ok(()),
        }
    }

    /// An `f32` function of scalars: folded if all are constants, and otherwise a step on the first tensor's tile.
    fn scalar_step<const N: usize>(
        &mut self,
        label: &str,
        operands: &[&Scalar; N],
        folded: impl FnOnce([f32; N]) -> f32,
        computed: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Scalar> {
        let tensor =
            operands.iter().find_map(|operand| if let Scalar::Tensor(t) = operand { Some(t) } else { None });
        let Some(home) = tensor else {
            let values = operands
                .map(|operand| if let Scalar::Constant(value) = operand { *value as f32 } else { 0.0 });
            return Ok(Scalar::Constant(folded(values).into()));
        };
        let result = self.temporary_like(label, F32, home)?;
        self.op(label, |graph| graph.evaluate(&result, computed(operands.map(in_f32))))?;
        Ok(Scalar::Tensor(result))
    }
}

/// The kinds that add to `old`, which is the state once it has decayed.
fn decay(kind: Accumulation, old: Expr, accum: &Tensor, update: &Tensor, factor: &Scalar) -> Expr {
    let u = Expr::from(update).cast(accum.ty);
    let new = match factor {
        Scalar::Constant(factor) => Expr::from(f64::from(1.0 - *factor as f32)),
        Scalar::Tensor(_) => as_type(1.0 - in_f32(factor), factor, accum),
    };
    match kind {
        Accumulation::MovingAverage => old + new * u,
        Accumulation::MovingAverageSquare => old + new * u.clone() * u,
        _ => old.binary(Binary::Maximum, magnitude(update, accum)),
    }
}

fn magnitude(update: &Tensor, accum: &Tensor) -> Expr {
    Expr::from(update).unary(Unary::Abs).cast(accum.ty)
}

/// C's maximum, which PopLibs' codelets use: of a number and a NaN, it gives the number.
fn fmax(a: Expr, b: Expr) -> Expr {
    (b.clone().unary(Unary::IsNan) | a.clone().binary(Binary::Greater, b.clone())).select(a, b)
}

/// An expression of the scalar `source`, ready to meet `accum`.
fn as_type(expr: Expr, source: &Scalar, accum: &Tensor) -> Expr {
    match source {
        Scalar::Tensor(tensor) if tensor.ty != F32 || accum.ty != F32 => expr.cast(accum.ty),
        _ => expr,
    }
}
