//! What a kind works with: one weight, or a part of one, with its gradient and its state on the chip.

use backend::error::Result;
use backend::tensor::Tensor;
use isa::ElementType;

use super::factor::{Factor, Scalars};
use super::gradient::Gradient;
use super::settings::Settings;
use super::weight::Weight;
use crate::graph::{Graph, Scalar};
use crate::ops::{Accumulation, Expr, constant_bits};

pub(crate) struct Update<'a> {
    pub graph: &'a mut Graph,
    pub settings: &'a Settings,
    pub scalars: &'a mut Scalars,
    pub whole: &'a Weight,
    pub part: Part,
}

/// Tensors of one shape: a whole weight's, a replica's shard, or a piece that has been streamed in.
pub(crate) struct Part {
    pub weight: Tensor,
    pub gradient: Gradient,
    pub state: Vec<(String, Tensor)>,
    pub is_first: bool,
}

impl Part {
    /// A weight's step is counted once, however many parts it has.
    pub fn count_step(&self, graph: &mut Graph, whole: &Weight) -> Result<()> {
        let step = whole.step.as_ref().filter(|_| self.is_first);
        step.map_or(Ok(()), |step| graph.named("count").map(step, Expr::from(step) + 1.0))
    }
}

/// A step along `direction` at a rate that must wait for the norms of the whole weight and direction.
pub(crate) struct Descent {
    pub direction: Tensor,
    pub rate: fn(&Settings, weight_norm: Expr, direction_norm: Expr) -> Expr,
}

impl Update<'_> {
    pub fn weight(&self) -> Tensor {
        self.part.weight.clone()
    }

    /// Still to be divided by [`Settings::gradient_scale`].
    pub fn scaled_gradient(&self) -> Tensor {
        self.part.gradient.tensor.clone()
    }

    /// The true gradient, in the state's type if that is wider, and with L2 regularisation.
    pub fn gradient(&mut self) -> Result<Tensor> {
        let ty = self.state_type();
        if ty.size() > self.part.gradient.tensor.ty.size() {
            let (narrow, wide) = (self.scaled_gradient(), self.scratch_gradient(ty)?);
            self.graph.named("cast").map(&wide, narrow)?;
        }
        let unscale = self.scalar("unscale", 1.0 / self.settings.gradient_scale())?;
        if !unscale.is(1.0) {
            self.scale_gradient("unscale", &unscale)?;
        }
        if self.settings.decays_by("l2") {
            let Part { weight, gradient, .. } = &mut self.part;
            gradient.make_scratch(self.graph, &self.whole.label("gradient"), Some(weight))?;
            self.graph.named("l2").scaled_add(
                &gradient.tensor,
                weight,
                self.settings.scalar("weight_decay"),
            )?;
        }
        Ok(self.scaled_gradient())
    }

    pub fn scale_gradient(&mut self, step: &str, factor: &Scalar) -> Result<()> {
        let gradient = self.scaled_gradient();
        let scaled = self.scratch_gradient(gradient.ty)?;
        self.graph.op(step, |graph| graph.scale(&scaled, &gradient, factor))
    }

    /// A tensor of this type that holds the gradient from here on, and may be written.
    fn scratch_gradient(&mut self, ty: ElementType) -> Result<Tensor> {
        if !self.part.gradient.is_scratch || ty != self.part.gradient.tensor.ty {
            let tensor = self.temporary("gradient", ty)?;
            self.part.gradient = Gradient { tensor, is_scratch: true, ..self.part.gradient };
        }
        Ok(self.scaled_gradient())
    }

    /// A hyperparameter that meets a tensor of this type in a map. `typed_by` names what sets the type.
    pub fn meeting(&self, key: &str, ty: ElementType, typed_by: &str) -> Result<Expr> {
        if let Scalar::Constant(value) = self.settings.scalar(key) {
            constant_bits(&format!("`{key}`"), value, ty).map_err(|error| {
                error.with_help(format!("give another `{key}`, or keep {typed_by} at f32"))
            })?;
        }
        Ok(self.settings.factor(key).expr())
    }

    pub fn state(&self, letter: &str) -> Tensor {
        let state = self.part.state.iter().find(|state| state.0 == letter);
        state.expect("a kind reads only the state that it lists").1.clone()
    }

    pub fn state_type(&self) -> ElementType {
        self.settings.state_type(&self.whole.tensor)
    }

    /// Folds `update` into the state of this letter, and returns that state.
    pub fn accumulate(
        &mut self,
        letter: &str,
        kind: Accumulation,
        update: &Tensor,
        factor: Scalar,
    ) -> Result<Tensor> {
        let state = self.state(letter);
        self.graph.named(&format!("accumulate_{letter}")).accumulate(kind, &state, update, factor)?;
        Ok(state)
    }

    /// The number of this step, from 1, for a kind that counts them.
    pub fn count_step(&mut self) -> Result<Option<Tensor>> {
        self.part.count_step(self.graph, self.whole).map(|()| self.whole.step.clone())
    }

    /// A factor as an operand. All the weights of a group share the one of each label.
    pub fn scalar(&mut self, label: &str, factor: Factor) -> Result<Scalar> {
        self.scalars.get(self.graph, self.settings.number, label, factor)
    }

    /// Mapped like the weight.
    pub fn temporary(&mut self, purpose: &str, ty: ElementType) -> Result<Tensor> {
        self.graph.temporary_like(&self.whole.label(purpose), ty, &self.part.weight)
    }

    /// A temporary with the value of `expr`. As in PopART the map ends in a cast, which keeps it unvectorised.
    pub fn direction(&mut self, ty: ElementType, expr: Expr) -> Result<Tensor> {
        let direction = self.temporary("direction", ty)?;
        self.graph.named("direction").map(&direction, expr.cast(ty))?;
        Ok(direction)
    }

    /// `weight -= rate * direction`
    pub fn descend(&mut self, direction: &Tensor, rate: Factor) -> Result<()> {
        let rate = self.scalar("rate", -rate)?;
        self.graph.named("descend").scaled_add(&self.part.weight, direction, rate)
    }
}
