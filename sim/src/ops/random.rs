//! Dropout, its gradient, and random fills. As in PopART no mask is kept: the gradient draws the same bits again.

use backend::error::{Error, Result};
use backend::program::{Distribution, Init, Role, Sequence};
use backend::tensor::Tensor;
use isa::ElementType::{Bool, F32, U32};
use vertices::cost::{Generator, Work};
use vertices::formula::Binary;
use vertices::kernel::mix;

use super::expr::Expr;
use crate::graph::{Graph, Mapping, Scalar};

/// Masks and fills have separate streams, so that a fill never comes between a dropout and its gradient.
#[derive(Clone, Copy)]
enum Purpose {
    Mask,
    Fill,
}

/// The draws of the ops that have one seed.
struct Stream {
    key: u64,
    /// It changes before each draw.
    state: Tensor,
}

impl Graph {
    /// Zeroes each element with probability `p` and divides the rest by `1 - p`, in place unless `out` is given.
    ///
    /// Each execution draws a new mask. `seed` is a whole number, or a `u32` tensor of one element that the op
    /// advances.
    pub fn dropout(
        &mut self,
        x: &Tensor,
        out: Option<&Tensor>,
        p: f64,
        seed: impl Into<Scalar>,
    ) -> Result<()> {
        self.op("dropout", |graph| {
            graph.check_float("x", x)?;
            let out = graph.check_unary(x, out)?;
            let stream = graph.stream(&seed.into(), Purpose::Mask)?;
            graph.advance(&stream)?;
            graph.open_masks.insert(stream.state.var);
            graph.mask(out, x, p, stream)
        })
    }

    /// Applies to `grad` the mask that the last [`dropout`](Self::dropout) with this `seed` drew. Only the shape of
    /// `x` is used.
    pub fn dropout_grad(
        &mut self,
        grad: &Tensor,
        x: &Tensor,
        out: &Tensor,
        p: f64,
        seed: impl Into<Scalar>,
    ) -> Result<()> {
        self.op("dropout_grad", |graph| {
            graph.check_float("grad", grad)?;
            graph.check_unary(x, Some(out))?;
            x.check_shape_of("grad", grad)?;
            x.check_type_of("grad", grad)?;
            let seed = seed.into();
            let stream = graph.stream(&seed, Purpose::Mask)?;
            if let (Scalar::Constant(seed), false) = (seed, graph.open_masks.remove(&stream.state.var)) {
                let text = format!("a gradient has no `dropout` of its own with the seed {seed}, so its mask may be another's");
                graph.remark("unmatched_dropout", text);
            }
            graph.mask(out, grad, p, stream)
        })
    }

    /// A dropout whose mask follows `key` alone, which is a `u32` that it leaves as it is. So it is its own gradient.
    pub(crate) fn dropout_with_key(&mut self, x: &Tensor, out: &Tensor, p: f64, key: &Tensor) -> Result<()> {
        self.op("dropout", |graph| {
            graph.mask(out, x, p, Stream { key: Purpose::Mask as u64, state: key.clone() })
        })
    }

    /// Fills `dst` evenly from `low` up to, but without, `high`. `seed` is as for [`dropout`](Self::dropout).
    pub fn random_uniform(
        &mut self,
        dst: &Tensor,
        low: f64,
        high: f64,
        seed: impl Into<Scalar>,
    ) -> Result<()> {
        self.op("random_uniform", |graph| {
            graph.check_operand("dst", dst)?;
            if dst.ty == Bool {
                return Err(
                    Error::invalid(format!("`dst` must hold numbers, but is {}", dst.describe())).at("dst")
                );
            }
            Init::Uniform { low, high, seed: 0 }.check(&dst.name, dst.ty, dst.shape())?;
            graph.draw_into(dst, uniform(low, high), Generator::Uniform(dst.ty), &seed.into())
        })
    }

    /// Fills `dst` from a normal distribution. `seed` is as for [`dropout`](Self::dropout).
    pub fn random_normal(
        &mut self,
        dst: &Tensor,
        mean: f64,
        std: f64,
        seed: impl Into<Scalar>,
    ) -> Result<()> {
        self.op("random_normal", |graph| {
            graph.check_float("dst", dst)?;
            Init::Normal { mean, std, seed: 0 }.check(&dst.name, dst.ty, dst.shape())?;
            let distribution = Distribution::Normal { mean: mean.to_bits(), std: std.to_bits() };
            graph.draw_into(dst, distribution, Generator::Normal(dst.ty), &seed.into())
        })
    }

    fn draw_into(
        &mut self,
        dst: &Tensor,
        distribution: Distribution,
        vertex: Generator,
        seed: &Scalar,
    ) -> Result<()> {
        let stream = self.stream(seed, Purpose::Fill)?;
        self.advance(&stream)?;
        self.generate(dst, stream.draws(distribution), Some(Work::Generator(vertex)));
        Ok(())
    }

    fn mask(&mut self, out: &Tensor, x: &Tensor, p: f64, stream: Stream) -> Result<()> {
        // The chip compares 16 random bits with the probability of keeping an element.
        const STEPS: f64 = 65536.0;
        if !(0.0..=1.0).contains(&p) {
            return Err(Error::invalid(format!("`p` must be from 0 to 1, not {p}")).at("p"));
        }
        let kept = ((1.0 - p) * STEPS).floor() / STEPS;
        self.fix_layouts_together(&[out, x]);
        let noise = self.in_registers("noise", F32, out)?;
        self.op("set_seed", |graph| {
            graph.generate(&noise, stream.draws(uniform(0.0, 1.0)), None);
            Ok(())
        })?;
        let scale = if kept == 0.0 { 0.0 } else { 1.0 / (1.0 - p) };
        let factor = Expr::from(&noise).binary(Binary::Less, kept).select(scale, 0.0);
        self.evaluate_as(out, Expr::from(x).cast(F32) * factor, Work::Generator(Generator::Dropout(out.ty)))
    }

    fn stream(&mut self, seed: &Scalar, purpose: Purpose) -> Result<Stream> {
        let wrong = |what: String| {
            Error::invalid(format!("the `seed` cannot be {what}"))
                .with_help("give a whole number from 0 to 2^53, or a u32 tensor of one element")
                .at("seed")
        };
        match *seed {
            Scalar::Constant(seed) if seed.fract() == 0.0 && (0.0..=2f64.powi(53)).contains(&seed) => {
                // Each IPU keeps a state of its own, so it needs a key of its own to draw other bits.
                let key = mix(seed as u64, purpose as u64 | u64::from(self.context.ipu) << 32);
                if !self.random_states.contains_key(&key) {
                    let state =
                        self.add_variable("random state", U32, &[], Mapping::Tile(0), Role::Declared)?;
                    self.random_states.insert(key, state);
                }
                Ok(Stream { key, state: self.random_states[&key].clone() })
            }
            Scalar::Constant(seed) => Err(wrong(seed.to_string())),
            Scalar::Tensor(ref state) if state.ty == U32 && state.elements() == 1 => {
                self.check_operand("seed", state)?;
                Ok(Stream { key: purpose as u64, state: state.clone() })
            }
            Scalar::Tensor(ref state) => Err(wrong(state.describe())),
        }
    }

    fn advance(&mut self, Stream { state, .. }: &Stream) -> Result<()> {
        // A congruential step of full period, so that neighbouring seeds do not draw the same bits one trip apart.
        let next = Expr::from(state) * 1_664_525.0 + 1_013_904_223.0;
        self.op("next_seed", |graph| graph.evaluate(state, next))
    }
}

impl Stream {
    fn draws(self, distribution: Distribution) -> Sequence {
        Sequence::Random { distribution, seed: self.key, state: self.state }
    }
}

fn uniform(low: f64, high: f64) -> Distribution {
    Distribution::Uniform { low: low.to_bits(), high: high.to_bits() }
}
