//! Every hyperparameter, the values that it may take, and those that a weight ends up with.

use std::collections::BTreeMap;

use isa::ElementType;

use super::Hyperparameter;
use super::factor::Factor;
use super::kinds::Kind;
use crate::{Collective, Error, Graph, Result, Scalar, Tensor};

/// The name, the values and the meaning of each hyperparameter that some kind has.
pub(crate) const HYPERPARAMETERS: &[(&str, Domain, &str)] = &[
    ("learning_rate", NOT_NEGATIVE, "The size of a step"),
    ("weight_decay", NOT_NEGATIVE, "How strongly weights are pulled towards 0"),
    ("weight_decay_mode", Domain::Choice(|| vec!["decay", "l2"]), "Decay the weight, or add to its gradient"),
    ("momentum", NOT_NEGATIVE, "The share of the velocity that a step keeps"),
    ("dampening", FRACTION, "The share of the gradient that the velocity leaves out"),
    ("nesterov", Domain::Flag, "Use Nesterov's momentum"),
    ("velocity_scaling", POSITIVE, "What the stored velocity is multiplied by"),
    ("beta1", BELOW_ONE, "The decay of the gradient's moving average"),
    ("beta2", BELOW_ONE, "The decay of the squared gradient's moving average"),
    ("alpha", FRACTION, "The decay of the moving averages"),
    ("eps", NOT_NEGATIVE, "Keeps a divisor from 0"),
    ("max_weight_norm", NOT_NEGATIVE, "The cap on a weight's norm in LAMB's trust ratio"),
    ("loss_scaling", POSITIVE, "What the gradients have been multiplied by"),
    ("clip_norm", POSITIVE, "The greatest norm of all the gradients together, or `none`"),
    ("accumulation_steps", Domain::Count, "How many gradients make one step"),
    (
        "accumulation",
        Domain::Choice(|| vec!["sum", "mean", "running_mean"]),
        "How gradients are combined, over accumulation steps and replicas",
    ),
    ("state_type", Domain::Choice(|| vec!["f32", "f16"]), "The type of the state"),
    ("state_location", Domain::Choice(|| vec!["sram", "remote", "sharded"]), "Where the state is kept"),
    ("merge_updates", Domain::Flag, "Update many weights in the same steps"),
];

/// No group may override these.
const GLOBAL: &[&str] = &["clip_norm", "accumulation_steps"];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Domain {
    /// A tensor, or a constant that passes the test.
    Real(&'static str, fn(f32) -> bool),
    Count,
    Flag,
    Choice(fn() -> Vec<&'static str>),
}

const NOT_NEGATIVE: Domain = Domain::Real("a finite number, 0 or more", |x| x.is_finite() && x >= 0.0);
const POSITIVE: Domain = Domain::Real("a finite number above 0", |x| x.is_normal() && x > 0.0);
const FRACTION: Domain = Domain::Real("a number from 0 to 1", |x| (0.0..=1.0).contains(&x));
const BELOW_ONE: Domain = Domain::Real("a number from 0 to below 1", |x| (0.0..1.0).contains(&x));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Location {
    Sram,
    Remote,
    Sharded,
}

/// The hyperparameters of the weights that are in the same groups.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    /// Its place among the optimizer's settings.
    pub number: usize,
    pub replicas: u32,
    kind: Kind,
    values: BTreeMap<&'static str, Hyperparameter>,
}

impl Kind {
    fn defaults(self) -> BTreeMap<&'static str, Hyperparameter> {
        let common = [
            ("weight_decay", 0.0.into()),
            ("loss_scaling", 1.0.into()),
            ("clip_norm", "none".into()),
            ("accumulation_steps", 1.0.into()),
            ("accumulation", "sum".into()),
            ("state_type", "f32".into()),
            ("state_location", "sram".into()),
            ("merge_updates", false.into()),
        ];
        common.into_iter().chain(self.rule.defaults()).collect()
    }

    /// Checks that the kind has this hyperparameter, and that it can take this value.
    pub(crate) fn check(self, graph: &Graph, key: &str, value: &Hyperparameter) -> Result<&'static str> {
        let Some(&(name, domain, _)) = HYPERPARAMETERS.iter().find(|known| known.0 == key) else {
            return Err(Error::unknown("hyperparameter", key, self.defaults().keys()).at(key));
        };
        if !self.defaults().contains_key(name) {
            let others = Kind::all().filter(|other| other.defaults().contains_key(name));
            let others: Vec<String> = others.map(|other| format!("`{}`", other.name)).collect();
            return Err(Error::invalid(format!("`{}` has no hyperparameter `{key}`", self.name))
                .with_help(format!("remove it, or use a kind that has it: {}", others.join(", ")))
                .at(key));
        }
        domain.check(graph, name, value).map(|()| name).map_err(|error| error.at(key))
    }
}

impl Domain {
    fn check(self, graph: &Graph, key: &str, value: &Hyperparameter) -> Result<()> {
        use Hyperparameter::{Choice, Flag};
        let number = match value {
            Hyperparameter::Scalar(Scalar::Constant(number)) => *number,
            _ => f64::NAN,
        };
        let wanted = match (self, value) {
            (Self::Real(..), Hyperparameter::Scalar(scalar @ Scalar::Tensor(_))) => {
                return graph.check_float_scalar(key, scalar);
            }
            (Self::Real(..), Choice(name)) if key == "clip_norm" && name == "none" => return Ok(()),
            (Self::Real(_, holds), _) if holds(number as f32) => return Ok(()),
            (Self::Real(range, _), _) => range.to_owned(),
            (Self::Count, _) if number >= 1.0 && f64::from(number as u32) == number => return Ok(()),
            (Self::Count, _) => format!("a whole number from 1 to {}", u32::MAX),
            (Self::Flag, Flag(_)) => return Ok(()),
            (Self::Flag, _) => "`true` or `false`".to_owned(),
            (Self::Choice(names), Choice(name)) if names().contains(&name.as_str()) => return Ok(()),
            (Self::Choice(names), Choice(name)) => {
                return Err(Error::unknown(&format!("`{key}`"), name, names()));
            }
            (Self::Choice(names), _) => format!("one of `{}`", names().join("`, `")),
        };
        let given = match value {
            Hyperparameter::Scalar(Scalar::Tensor(tensor)) => tensor.describe(),
            Hyperparameter::Scalar(_) if number.abs() > 1e15 || number.abs() < 1e-9 => format!("{number:?}"),
            Hyperparameter::Scalar(_) => number.to_string(),
            Flag(flag) => format!("`{flag}`"),
            Choice(name) => format!("`{name}`"),
        };
        Err(Error::invalid(format!("`{key}` must be {wanted}, not {given}")))
    }
}

impl Settings {
    pub fn new(kind: Kind, replicas: u32) -> Self {
        Self { number: 0, replicas, kind, values: kind.defaults() }
    }

    pub fn set(&mut self, graph: &Graph, key: &str, value: &Hyperparameter) -> Result<()> {
        self.values.insert(self.kind.check(graph, key, value)?, value.clone());
        Ok(())
    }

    pub fn for_group<'a>(
        &self,
        graph: &Graph,
        number: usize,
        values: impl Iterator<Item = &'a (String, Hyperparameter)>,
    ) -> Result<Self> {
        let mut settings = Self { number, ..self.clone() };
        for (key, value) in values {
            if GLOBAL.contains(&key.as_str()) {
                return Err(Error::invalid(format!("a group cannot have its own `{key}`"))
                    .with_help("set it on the optimizer, for all the weights"));
            }
            settings.set(graph, key, value)?;
        }
        self.kind.rule.check(&settings).map(|()| settings)
    }

    /// `None` for a hyperparameter that is switched off.
    pub fn optional(&self, key: &str) -> Option<Scalar> {
        match self.values.get(key) {
            Some(Hyperparameter::Scalar(scalar)) => Some(scalar.clone()),
            _ => None,
        }
    }

    pub fn scalar(&self, key: &str) -> Scalar {
        self.optional(key).expect("a kind reads only the numbers that it has defaults for")
    }

    pub fn factor(&self, key: &str) -> Factor {
        self.scalar(key).into()
    }

    /// Whether a hyperparameter is known to have this value.
    pub fn is(&self, key: &str, value: impl Into<Hyperparameter>) -> bool {
        self.values.get(key) == Some(&value.into())
    }

    pub fn accumulation_steps(&self) -> f64 {
        if let Scalar::Constant(steps) = self.scalar("accumulation_steps") { steps } else { 1.0 }
    }

    pub fn accumulates(&self) -> bool {
        self.accumulation_steps() > 1.0
    }

    pub fn keeps_running_mean(&self) -> bool {
        self.accumulates() && self.is("accumulation", "running_mean")
    }

    /// What the gradient that reaches an update must be divided by.
    pub fn gradient_scale(&self) -> Factor {
        let summed = if self.is("accumulation", "mean") { self.accumulation_steps() } else { 1.0 };
        self.factor("loss_scaling") * summed
    }

    pub fn across_replicas(&self) -> Collective {
        if self.is("accumulation", "sum") { Collective::Sum } else { Collective::Mean }
    }

    /// Whether there is weight decay of this mode.
    pub fn decays_by(&self, mode: &str) -> bool {
        self.is("weight_decay_mode", mode) && !self.is("weight_decay", 0.0)
    }

    pub fn state_type(&self, weight: &Tensor) -> ElementType {
        let chosen = [ElementType::F32, ElementType::F16].into_iter().find(|&ty| self.is("state_type", ty));
        chosen.unwrap_or(weight.ty)
    }

    pub fn location(&self) -> Location {
        if self.is("state_location", "remote") {
            Location::Remote
        } else if self.is("state_location", "sharded") && self.replicas > 1 {
            Location::Sharded
        } else {
            Location::Sram
        }
    }
}
