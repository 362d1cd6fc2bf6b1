//! PopART's optimizers, composed of the public ops. A kind says how to update one tensor; the rest of
//! this module finds it its gradient and its state, wherever they are.

mod backward;
mod description;
mod factor;
mod gradient;
mod handle;
mod hyperparameter;
mod instance;
mod joint;
mod kinds;
mod location;
mod pass;
mod pattern;
mod records;
mod rule;
mod saved;
mod settings;
mod state;
mod step;
mod update;
mod weight;

pub(crate) use self::backward::GradientPart;
pub use self::description::{Group, Optimizer};
pub use self::handle::OptimizerHandle;
pub use self::hyperparameter::Hyperparameter;
pub(crate) use self::hyperparameter::{Domain, HYPERPARAMETERS};
pub(crate) use self::kinds::OptimizerKind;
pub(crate) use self::pattern::NamePattern;
pub(crate) use self::saved::{OPTIMIZER, split_state_name};
