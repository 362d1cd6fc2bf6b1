//! `nll_loss` and its gradient. As in PopART they are dense: each goes through a one-hot tensor as large as `x`.

use backend::error::{Error, Result};
use backend::program::Sequence;
use backend::tensor::Tensor;
use isa::ElementType::{F32, I32, U32};
use strum::{IntoStaticStr, VariantArray, VariantNames};
use vertices::cost::{Generator, Work};
use vertices::formula::Binary;

use super::constant::constant_bits;
use super::expr::Expr;
use super::reduce::Reduction;
use crate::graph::{Graph, Label, Mapping};

/// How the losses of the samples are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum LossReduction {
    /// Their mean, over the samples that are not ignored.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// They are not: the result has the shape of the labels.
    None,
}

super::choice::named_choice!(LossReduction);

/// The labels of one loss, once they are checked.
struct Labels<'a> {
    tensor: &'a Tensor,
    /// The axis of the classes.
    axis: usize,
    /// The shape of `x`, with 1 for that axis.
    kept: Vec<usize>,
    ignored: Option<i64>,
}

impl Graph {
    /// The negative log-likelihood of `labels`, given the log-probabilities `x`, whose classes are on axis 1.
    ///
    /// A label that is out of range is a fault, unless it is the `ignore_index`.
    pub fn nll_loss(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        labels: &Tensor,
        reduction: LossReduction,
        ignore_index: Option<i64>,
    ) -> Result<()> {
        self.op("nll_loss", |graph| {
            let labels = graph.check_labels(x, labels, ignore_index)?;
            graph.check_loss("out", out, &labels, reduction)?;
            let terms = graph.one_hot(x, &labels)?;
            graph.op("multiply", |graph| graph.times_one_hot(&terms, &terms, x))?;
            let picked = graph.temporary_like(Label::after(x, "picked"), x.ty, labels.tensor)?;
            graph.named("pick").reduce(&picked, &terms, Reduction::Sum, Some(&[labels.axis as isize]))?;
            if reduction == LossReduction::None {
                return graph.op("negate", |graph| graph.evaluate(out, -Expr::from(&picked)));
            }
            let sum = graph.temporary_like(Label::after(out, "sum"), F32, out)?;
            graph.named("sum").reduce(&sum, &picked, Reduction::Sum, None)?;
            let loss = graph.per_sample(-Expr::from(&sum), &labels, reduction)?;
            graph.op("scale", |graph| graph.evaluate(out, loss))
        })
    }

    /// The gradient of [`nll_loss`](Self::nll_loss) with respect to `x`, of which only the shape is used.
    pub fn nll_loss_grad(
        &mut self,
        grad: &Tensor,
        x: &Tensor,
        labels: &Tensor,
        out: &Tensor,
        reduction: LossReduction,
        ignore_index: Option<i64>,
    ) -> Result<()> {
        self.op("nll_loss_grad", |graph| {
            let labels = graph.check_labels(x, labels, ignore_index)?;
            graph.check_unary(x, Some(out))?;
            graph.check_loss("grad", grad, &labels, reduction)?;
            graph.fix_layouts_together(&[out, x]);
            let one_hot = graph.one_hot(out, &labels)?;
            graph.op("negate", |graph| graph.evaluate(&one_hot, -Expr::from(&one_hot)))?;
            let mut factor = grad.clone();
            if reduction == LossReduction::Mean || grad.ty != x.ty {
                factor = graph.temporary_like(Label::after(grad, "scaled"), x.ty, grad)?;
                let wide = if grad.ty == F32 { Expr::from(grad) } else { Expr::from(grad).cast(F32) };
                let scaled = graph.per_sample(wide, &labels, reduction)?;
                graph.op("factor", |graph| graph.evaluate(&factor, scaled))?;
            }
            let factor = factor.with_shape(if reduction == LossReduction::None { &labels.kept } else { &[] });
            graph.op("scale", |graph| graph.times_one_hot(out, &one_hot, &factor))
        })
    }

    fn check_labels<'a>(&self, x: &Tensor, labels: &'a Tensor, ignored: Option<i64>) -> Result<Labels<'a>> {
        self.check_float("x", x)?;
        self.check_operand("labels", labels)?;
        let axis = usize::from(x.shape().len() > 1);
        if x.shape().get(axis).is_none_or(|&classes| classes == 0) {
            return Err(Error::invalid(format!("{} has no classes", x.describe()))
                .with_help("its shape must be [classes], [batch, classes] or [batch, classes, ...]")
                .at("x"));
        }
        if ![I32, U32].contains(&labels.ty) {
            let problem = format!("`labels` must be i32 or u32, but is {}", labels.describe());
            return Err(Error::invalid(problem).at("labels"));
        }
        labels.check_shape("labels", &[&x.shape()[..axis], &x.shape()[axis + 1..]].concat())?;
        if let Some(index) = ignored {
            constant_bits("the `ignore_index`", index as f64, labels.ty)
                .map_err(|error| error.at("ignore_index"))?;
        }
        let mut kept = x.shape().to_vec();
        kept[axis] = 1;
        Ok(Labels { tensor: labels, axis, kept, ignored })
    }

    /// Checks a loss, or its gradient.
    fn check_loss(
        &self,
        field: &str,
        loss: &Tensor,
        labels: &Labels,
        reduction: LossReduction,
    ) -> Result<()> {
        self.check_float(field, loss)?;
        match reduction {
            LossReduction::None => loss.check_shape(field, labels.tensor.shape()),
            LossReduction::Mean | LossReduction::Sum => self.check_single(field, loss),
        }
    }

    /// A temporary like `like` that is 1 at each label that is not ignored, and 0 elsewhere.
    fn one_hot(&mut self, like: &Tensor, labels: &Labels) -> Result<Tensor> {
        let (ty, column) = (like.ty, labels.tensor.with_shape(&labels.kept));
        let one_hot = self.temporary_like(Label::after(labels.tensor, "one-hot"), ty, like)?;
        self.named("zero").fill(&one_hot, 0.0)?;
        self.op("one_hot", |graph| {
            let Labels { axis, ignored, .. } = *labels;
            let sequence = Sequence::OneHot { axis, labels: column.broadcast_to(&one_hot)?, ignored };
            graph.generate(&one_hot, sequence, Some(Work::Generator(Generator::EncodeOneHot(ty))));
            Ok(())
        })?;
        if let Some(index) = labels.ignored {
            let mask = self.temporary_like(Label::after(labels.tensor, "mask"), ty, &column)?;
            self.op("compare", |graph| graph.evaluate(&mask, counts(&column, index)))?;
            self.op("mask", |graph| graph.evaluate(&one_hot, Expr::from(&one_hot) * &mask))?;
        }
        Ok(one_hot)
    }

    /// `out = one_hot * other` at that price, but 0 where `one_hot` is, even if `other` is not finite.
    fn times_one_hot(&mut self, out: &Tensor, one_hot: &Tensor, other: &Tensor) -> Result<()> {
        let product = Expr::from(one_hot) * other;
        self.evaluate_priced_as(out, Expr::from(one_hot).select(product.clone(), 0.0), &product)
    }

    /// For a mean, divides an `f32` total by the number of labels that count.
    fn per_sample(&mut self, total: Expr, labels: &Labels, reduction: LossReduction) -> Result<Expr> {
        if reduction != LossReduction::Mean {
            return Ok(total);
        }
        let Some(index) = labels.ignored else { return Ok(total / labels.tensor.elements() as f64) };
        let counted = self.temporary_like(Label::after(labels.tensor, "counted"), F32, labels.tensor)?;
        let count = self.temporary(Label::after(labels.tensor, "count"), F32, &[], Mapping::Linear)?;
        self.op("counted", |graph| graph.evaluate(&counted, counts(labels.tensor, index)))?;
        self.named("count").reduce(&count, &counted, Reduction::Sum, None)?;
        Ok(total / &count)
    }
}

fn counts(labels: &Tensor, ignore_index: i64) -> Expr {
    Expr::from(labels).binary(Binary::NotEqual, ignore_index as f64)
}
