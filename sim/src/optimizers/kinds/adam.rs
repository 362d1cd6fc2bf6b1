//! Adam, Adamax and LAMB.

use backend::error::Result;
use backend::tensor::Tensor;
use vertices::formula::{Binary, Unary};

use crate::graph::Graph;
use crate::ops::Accumulation::{Infinity, MovingAverage, MovingAverageSquare};
use crate::ops::Expr;
use crate::optimizers::rule::{Defaults, Rule, STEP, StateTensor};
use crate::optimizers::settings::Settings;
use crate::optimizers::update::{Descent, Update};

#[derive(Debug)]
pub(super) struct Adam {
    pub corrects_bias: bool,
    /// Adamax: `v` is the gradient's decaying maximum.
    pub infinity_norm: bool,
    /// LAMB: each weight's rate follows its norm.
    pub layerwise: bool,
}

impl Adam {
    pub const PLAIN: Self = Self { corrects_bias: true, infinity_norm: false, layerwise: false };
}

impl Rule for Adam {
    fn defaults(&self) -> Defaults<'_> {
        let mut defaults = vec![
            ("learning_rate", 0.1.into()),
            ("beta1", 0.9.into()),
            ("beta2", 0.999.into()),
            ("eps", 1e-6.into()),
            ("weight_decay", 0.0.into()),
            ("weight_decay_mode", "decay".into()),
        ];
        defaults.extend(self.layerwise.then(|| ("max_weight_norm", 10.0.into())));
        defaults
    }

    fn state(&self, _: &mut Graph, _: &Settings, _: &Tensor) -> Result<Vec<StateTensor>> {
        Ok(["m", "v"].into_iter().chain(self.corrects_bias.then_some(STEP)).map(StateTensor::from).collect())
    }

    fn update(&self, update: &mut Update) -> Result<Option<Descent>> {
        let (settings, weight, gradient) = (update.settings, update.weight(), update.gradient()?);
        let second = if self.infinity_norm { Infinity } else { MovingAverageSquare };
        let m = update.accumulate("m", MovingAverage, &gradient, settings.scalar("beta1"))?;
        let v = update.accumulate("v", second, &gradient, settings.scalar("beta2"))?;
        let step = update.count_step()?;

        let real = |key| settings.factor(key).expr();
        let corrected = |moment, beta| match &step {
            Some(step) => Expr::from(moment) / (1.0 - real(beta).binary(Binary::Power, step)),
            None => Expr::from(moment),
        };
        let spread =
            if self.infinity_norm { Expr::from(&v) } else { corrected(&v, "beta2").unary(Unary::Sqrt) };
        let ratio = corrected(&m, "beta1") / (spread + update.meeting("eps", v.ty, "`state_type`")?);
        let direction = if settings.decays_by("decay") {
            // As in PopART, the decay is made and added in the weight's type.
            let ratio = if weight.ty == m.ty { ratio } else { ratio.cast(weight.ty) };
            let decay = update.meeting("weight_decay", weight.ty, "the weights")? * &weight;
            update.direction(weight.ty, ratio + decay)?
        } else {
            update.direction(m.ty, ratio)?
        };

        if self.layerwise && !settings.is("max_weight_norm", 0.0) {
            return Ok(Some(Descent { direction, rate: trusted_rate }));
        }
        update.descend(&direction, settings.factor("learning_rate"))?;
        Ok(None)
    }
}

fn trusted_rate(settings: &Settings, weight_norm: Expr, direction_norm: Expr) -> Expr {
    let capped = weight_norm.binary(Binary::Minimum, settings.factor("max_weight_norm").expr());
    let is_zero = |norm: &Expr| norm.clone().binary(Binary::Equal, 0.0);
    let trust = (is_zero(&capped) | is_zero(&direction_norm)).select(1.0, capped / direction_norm);
    settings.factor("learning_rate").expr() * trust
}
