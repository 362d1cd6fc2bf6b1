//! Stochastic gradient descent: with no state, with the velocity as accumulator, and with both.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::F32;

use crate::graph::Graph;
use crate::ops::{Accumulation, Collective, Expr};
use crate::optimizers::factor::{Factor, as_type};
use crate::optimizers::rule::{Defaults, Rule, StateTensor};
use crate::optimizers::settings::Settings;
use crate::optimizers::update::{Descent, Update};

#[derive(Debug)]
pub(super) struct Sgd0;

/// Prepares the velocity at the end of the step before, so that gradients can go straight into it.
#[derive(Debug)]
pub(super) struct Sgd1;

#[derive(Debug)]
pub(super) struct Sgd2;

impl Rule for Sgd0 {
    fn defaults(&self) -> Defaults<'_> {
        Sgd2.defaults()
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        let key = match (settings.is("momentum", 0.0), settings.is("nesterov", false)) {
            (true, true) => return Ok(()),
            (false, _) => "momentum",
            (_, false) => "nesterov",
        };
        Err(Error::invalid(format!("`sgd0` keeps no velocity, so it has no `{key}`"))
            .with_help("use `sgd1` or `sgd2`")
            .at(key))
    }

    fn state(&self, _: &mut Graph, _: &Settings, _: &Tensor) -> Result<Vec<StateTensor>> {
        Ok(Vec::new())
    }

    fn update(&self, update: &mut Update) -> Result<Option<Descent>> {
        let (settings, weight) = (update.settings, update.weight());
        let rate = settings.factor("learning_rate") * undampened(settings);
        let kept = update.scalar("kept", 1.0 - rate.clone() * settings.factor("weight_decay"))?;
        if !kept.is(1.0) {
            update.graph.named("decay").map(&weight, Expr::from(&weight) * Expr::from(&kept))?;
        }
        update.descend(&update.scaled_gradient(), rate / settings.gradient_scale())?;
        Ok(None)
    }
}

impl Rule for Sgd1 {
    fn defaults(&self) -> Defaults<'_> {
        [Sgd2.defaults(), vec![("state_type", "the weight's".into())]].concat()
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        let (key, what) = if settings.keeps_running_mean() {
            ("accumulation", "keep a `running_mean`")
        } else if settings.accumulates() && settings.optional("clip_norm").is_some() {
            ("clip_norm", "apply `clip_norm`")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("`sgd1` accumulates in its velocity, so it cannot {what}"))
            .with_help("use `sgd2`, which has an accumulator")
            .at(key))
    }

    fn state(&self, _: &mut Graph, settings: &Settings, weight: &Tensor) -> Result<Vec<StateTensor>> {
        let decay = velocity_decay(settings);
        let first = (!decay.is(0.0)).then(|| decay.expr() * as_type(weight, F32));
        Ok(vec![StateTensor { first, .."v".into() }])
    }

    /// Nesterov's step needs the gradient itself, and a shard has no room for a replica's whole gradient.
    fn accumulates_in_state(&self, settings: &Settings) -> bool {
        settings.accumulates() && settings.is("nesterov", false) && !settings.is_sharded()
    }

    fn absorb(&self, update: &mut Update) -> Result<()> {
        // The step divides the replicas' summed velocity by their number, which a sum must make up for.
        let summed = update.settings.across_replicas() == Collective::Sum;
        add_gradient(update, if summed { update.settings.replicas.into() } else { 1.0 })
    }

    fn update(&self, update: &mut Update) -> Result<Option<Descent>> {
        let mut copies = 1.0;
        if !self.accumulates_in_state(update.settings) {
            add_gradient(update, 1.0)?;
        } else if update.settings.replicas > 1 {
            copies = update.settings.replicas.into();
            update.graph.all_reduce(&update.state("v"), Collective::Sum)?;
        }
        descend(update, copies)?;
        decay_velocity(update, copies)?;
        Ok(None)
    }
}

impl Rule for Sgd2 {
    fn defaults(&self) -> Defaults<'_> {
        vec![
            ("learning_rate", 0.1.into()),
            ("momentum", 0.0.into()),
            ("dampening", 0.0.into()),
            ("weight_decay", 0.0.into()),
            ("nesterov", false.into()),
            ("velocity_scaling", 1.0.into()),
        ]
    }

    fn state(&self, _: &mut Graph, _: &Settings, _: &Tensor) -> Result<Vec<StateTensor>> {
        Ok(vec!["v".into()])
    }

    fn update(&self, update: &mut Update) -> Result<Option<Descent>> {
        decay_velocity(update, 1.0)?;
        add_gradient(update, 1.0)?;
        descend(update, 1.0)?;
        Ok(None)
    }
}

fn undampened(settings: &Settings) -> Factor {
    1.0 - settings.factor("dampening")
}

fn velocity_decay(settings: &Settings) -> Factor {
    undampened(settings) * settings.factor("weight_decay") * settings.factor("velocity_scaling")
}

/// The velocity is a sum over so many `copies`, here and below.
fn decay_velocity(update: &mut Update, copies: f64) -> Result<()> {
    let smm1 = update.scalar("smm1", update.settings.factor("momentum") / copies)?;
    let swd1 = update.scalar("swd1", velocity_decay(update.settings))?;
    update.graph.sgd1_accl_update(&update.state("v"), &update.weight(), smm1, swd1)
}

fn add_gradient(update: &mut Update, times: f64) -> Result<()> {
    let settings = update.settings;
    let factor = undampened(settings) * settings.factor("velocity_scaling") / settings.gradient_scale();
    let dpsf1 = update.scalar("dpsf1", factor * times)?;
    if !dpsf1.is(0.0) {
        update.accumulate("v", Accumulation::DampenedAdd, &update.scaled_gradient(), dpsf1)?;
    }
    Ok(())
}

fn descend(update: &mut Update, copies: f64) -> Result<()> {
    let settings = update.settings;
    let direction = if settings.is("nesterov", true) { look_ahead(update)? } else { update.state("v") };
    update
        .descend(&direction, settings.factor("learning_rate") / settings.factor("velocity_scaling") / copies)
}

/// `velocity_scaling * (gradient + weight_decay * weight) + momentum * velocity`
fn look_ahead(update: &mut Update) -> Result<Tensor> {
    let (weight, velocity, gradient) = (update.weight(), update.state("v"), update.scaled_gradient());
    let ahead = update.temporary("direction", velocity.ty)?;
    let unscale = update.scalar("unscale", 1.0 / update.settings.gradient_scale())?;
    let [decay, scaling, momentum] =
        ["weight_decay", "velocity_scaling", "momentum"].map(|key| update.settings.scalar(key));
    update.graph.op("nesterov", |graph| {
        graph.named("copy").map(&ahead, &gradient)?;
        graph.op("add_weight", |graph| graph.axpby(&ahead, &unscale, &weight, &decay))?;
        graph.op("add_velocity", |graph| graph.axpby(&ahead, &scaling, &velocity, &momentum))
    })?;
    Ok(ahead)
}
