//! Finds a run's largest avoidable costs, as changes that its user can make.
//!
//! Each rule estimates what a change would take off the total. A change of mappings or settings is also handed
//! on as a [`Proposal`], so that a caller who can build the program again may time it.

mod authorship;
mod compute;
mod crowding;
mod exchange;
mod explain;
mod finding;
mod products;
mod ranking;
mod settings;
mod small_steps;
mod timed_step;

pub(crate) use self::authorship::{Authorship, ModelChoices};
pub(crate) use self::explain::explain;
pub(crate) use self::finding::Change;
pub(crate) use self::ranking::{Proposal, advise, rank};
