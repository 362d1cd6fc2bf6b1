//! Finds a run's largest avoidable costs. Each rule estimates what a change would take off the total.

mod compute;
mod exchange;
mod explain;
mod ranking;
mod small_steps;
mod timed_step;

pub(crate) use self::explain::explain;
pub(crate) use self::ranking::advise;
