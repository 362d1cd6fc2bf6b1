//! Searches a model's set-ups for the most samples a second that fit.

mod answer;
mod bounds;
mod measure;
mod search;
mod smallest;
mod space;

pub(crate) use self::measure::measure;
pub(crate) use self::search::tune;
pub(crate) use self::space::Goal;
