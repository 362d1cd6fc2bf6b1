//! PopART's optimizers, composed of the public ops. A kind says how to update one tensor; the rest of
//! this module finds it its gradient and its state, wherever they are.

mod backward;
mod description;
mod factor;
mod gradient;
mod group;
mod handle;
mod hyperparameter;
mod instance;
mod joint;
mod kinds;
mod location;
mod pass;
mod pattern;
mod records;
mod resolve;
mod rule;
mod saved;
mod settings;
mod state;
mod step;
mod update;
mod weight;

pub(crate) use self::backward::GradientPart;
pub use self::description::{Group, Optimizer};
pub(crate) use self::factor::Factor;
pub(crate) use self::group::Override;
pub use self::handle::OptimizerHandle;
pub use self::hyperparameter::Hyperparameter;
pub(crate) use self::hyperparameter::{Domain, HYPERPARAMETERS};
pub(crate) use self::kinds::OptimizerKind;
pub(crate) use self::pattern::NamePattern;
pub(crate) use self::records::KIND_BYTES;
pub(crate) use self::rule::{Defaults, Rule, STEP, StateTensor};
pub(crate) use self::saved::{OPTIMIZER, split_any_state_name, split_state_name};
pub(crate) use self::settings::Settings;
pub(crate) use self::update::{Descent, Update};
pub(crate) use self::weight::ACCUMULATOR;
