//! Adagrad, RMSProp and Adadelta.

use backend::error::Result;
use backend::tensor::Tensor;
use vertices::formula::Unary;

use crate::graph::Graph;
use crate::ops::Accumulation::{DampenedAddSquare, DecayAdd, MovingAverage, MovingAverageSquare};
use crate::ops::Expr;
use crate::optimizers::factor::as_type;
use crate::optimizers::rule::{Defaults, Rule, StateTensor};
use crate::optimizers::settings::Settings;
use crate::optimizers::update::{Descent, Update};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Adaptive {
    Adagrad,
    RmsProp,
    CenteredRmsProp,
    Adadelta,
}

impl Rule for Adaptive {
    fn defaults(&self) -> Defaults<'_> {
        vec![
            ("learning_rate", 0.01.into()),
            ("alpha", 0.99.into()),
            ("momentum", 0.0.into()),
            ("eps", 1e-6.into()),
            ("weight_decay", 0.0.into()),
            ("weight_decay_mode", "decay".into()),
        ]
    }

    fn state(&self, _: &mut Graph, settings: &Settings, _: &Tensor) -> Result<Vec<StateTensor>> {
        let letters = [
            ("s", true),
            ("c", *self == Self::CenteredRmsProp),
            ("d", *self == Self::Adadelta),
            ("p", !settings.is("momentum", 0.0)),
        ];
        Ok(letters.into_iter().filter(|&(_, is_kept)| is_kept).map(|(letter, _)| letter.into()).collect())
    }

    fn update(&self, update: &mut Update) -> Result<Option<Descent>> {
        let (settings, g) = (update.settings, update.gradient()?);
        let (alpha, eps) = (|| settings.scalar("alpha"), update.meeting("eps", g.ty, "`state_type`")?);
        let s = match self {
            Self::Adagrad => update.accumulate("s", DampenedAddSquare, &g, 1.0.into())?,
            _ => update.accumulate("s", MovingAverageSquare, &g, alpha())?,
        };
        let (root, squares) = (|x: Expr| x.unary(Unary::Sqrt), as_type(&s, g.ty));
        let expr = match self {
            Self::Adagrad | Self::RmsProp => Expr::from(&g) / (root(squares) + eps),
            Self::CenteredRmsProp => {
                let mean = as_type(&update.accumulate("c", MovingAverage, &g, alpha())?, g.ty);
                Expr::from(&g) / (root(squares - mean.clone() * mean) + eps)
            }
            Self::Adadelta => {
                root(as_type(&update.state("d"), g.ty) + eps.clone()) / root(squares + eps) * &g
            }
        };
        let mut direction = update.direction(s.ty, expr)?;
        if *self == Self::Adadelta {
            update.accumulate("d", MovingAverageSquare, &direction, alpha())?;
        }
        if !settings.is("momentum", 0.0) {
            direction = update.accumulate("p", DecayAdd, &direction, settings.scalar("momentum"))?;
        }

        let (weight, rate) = (update.weight(), settings.factor("learning_rate"));
        if settings.decays_by("decay") {
            let kept = update.scalar("kept", 1.0 - rate.clone() * settings.factor("weight_decay"))?;
            let rate = update.scalar("rate", -rate)?;
            update.graph.op("descend", |graph| graph.axpby(&weight, &kept, &direction, &rate))?;
        } else {
            update.descend(&direction, rate)?;
        }
        Ok(None)
    }
}
