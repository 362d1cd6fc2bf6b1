//! Every hyperparameter, and the values that it may take.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType;

use crate::graph::Scalar;

/// The value of a hyperparameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hyperparameter {
    /// A number, or a tensor of one element that the program can change between steps.
    Scalar(Scalar),
    /// On or off.
    Flag(bool),
    /// One of a list of names, such as `remote`.
    Choice(String),
}

macro_rules! conversions {
    ($($from:ty: |$value:ident| $hyperparameter:expr),* $(,)?) => {$(
        impl From<$from> for Hyperparameter {
            fn from($value: $from) -> Self {
                $hyperparameter
            }
        }
    )*};
}

conversions! {
    Scalar: |scalar| Self::Scalar(scalar),
    &Tensor: |tensor| Self::Scalar(tensor.into()),
    f64: |number| Self::Scalar(number.into()),
    i32: |number| f64::from(number).into(),
    u32: |number| f64::from(number).into(),
    bool: |flag| Self::Flag(flag),
    &str: |name| Self::Choice(name.to_owned()),
    ElementType: |ty| ty.name().into(),
}

/// The name, the values and the meaning of each hyperparameter that some built-in kind has.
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
    ("accumulation_steps", Domain::Count(1, u32::MAX as u64), "How many gradients make one step"),
    (
        "accumulation",
        Domain::Choice(|| vec!["sum", "mean", "running_mean"]),
        "How gradients are combined, over accumulation steps and replicas",
    ),
    ("state_type", Domain::Choice(|| vec!["f32", "f16"]), "The type of the state"),
    ("accumulator_type", Domain::Choice(|| vec!["f32", "f16"]), "The type that gradients are accumulated in"),
    (
        "state_location",
        Domain::Choice(|| vec!["sram", "remote", "sharded", "remote_sharded"]),
        "Where the state is kept",
    ),
    ("shard_threshold", Domain::Count(0, 1 << 53), "The fewest elements of a weight whose state is sharded"),
    ("merge_updates", Domain::Flag, "Update many weights in the same steps"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Domain {
    /// A tensor, or a constant that passes the test.
    Real(&'static str, fn(f32) -> bool),
    /// A tensor, or a finite constant from `min` to `max` that is also under `below`.
    Bounded {
        min: Option<f64>,
        max: Option<f64>,
        below: Option<f64>,
    },
    /// A whole number from the first bound to the second.
    Count(u64, u64),
    Flag,
    Choice(fn() -> Vec<&'static str>),
}

const NOT_NEGATIVE: Domain = Domain::Real("a finite number, 0 or more", |x| x.is_finite() && x >= 0.0);
const POSITIVE: Domain = Domain::Real("a finite number above 0", |x| x.is_normal() && x > 0.0);
const FRACTION: Domain = Domain::Real("a number from 0 to 1", |x| (0.0..=1.0).contains(&x));
const BELOW_ONE: Domain = Domain::Real("a number from 0 to below 1", |x| (0.0..1.0).contains(&x));

impl Domain {
    /// That of a built-in hyperparameter.
    pub fn of(key: &str) -> Option<Self> {
        HYPERPARAMETERS.iter().find(|known| known.0 == key).map(|known| known.1)
    }

    /// Whether a tensor can stand for it.
    pub fn is_real(self) -> bool {
        matches!(self, Self::Real(..) | Self::Bounded { .. })
    }

    pub fn check(self, key: &str, value: &Hyperparameter) -> Result<()> {
        use Hyperparameter::{Choice, Flag};
        let number = match value {
            Hyperparameter::Scalar(Scalar::Constant(number)) => *number,
            _ => f64::NAN,
        };
        let wanted = match (self, value) {
            (_, Hyperparameter::Scalar(Scalar::Tensor(_))) if self.is_real() => return Ok(()),
            (Self::Bounded { min, max, below }, _) => {
                let is_within = min.is_none_or(|min| number >= min)
                    && max.is_none_or(|max| number <= max)
                    && below.is_none_or(|below| (number as f32) < below as f32);
                if (number as f32).is_finite() && is_within {
                    return Ok(());
                }
                let bounds = [("at least", min), ("at most", max), ("below", below)].into_iter();
                let bounds = bounds.filter_map(|(words, bound)| Some(format!(", {words} {}", bound?)));
                format!("a finite number{}", String::from_iter(bounds))
            }
            (Self::Real(..), Choice(name)) if key == "clip_norm" && name == "none" => return Ok(()),
            (Self::Real(_, holds), _) if holds(number as f32) => return Ok(()),
            (Self::Real(range, _), _) => range.to_owned(),
            (Self::Count(least, most), _)
                if number.fract() == 0.0 && (least as f64..=most as f64).contains(&number) =>
            {
                return Ok(());
            }
            (Self::Count(least, most), _) => format!("a whole number from {least} to {most}"),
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
