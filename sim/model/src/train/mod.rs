//! Makes a model into one run of training: a loss, a backward pass, and what it leaves to the weights.

mod backward;
mod checkpoints;
mod derivatives;
mod loss;
mod rules;

pub use self::backward::append_backward_pass;
pub use self::checkpoints::{blocks_to_recompute, segments_to_recompute};
pub use self::loss::{LABELS, LOSS, choose_loss};
