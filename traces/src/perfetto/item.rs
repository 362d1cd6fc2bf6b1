//! What the walker asks the canvas to draw.

use std::rc::Rc;

use super::event::SliceLabel;
use crate::timeline::Phases;
use crate::timeline::supersteps::StepCounts;

/// Something that happens in a superstep. When it happens depends on the tile.
pub(super) enum DrawItem<'a> {
    Begin(SliceLabel<'a>),
    End,
    ProfileStep(usize),
    /// A loop without barriers. `steps` are those of one trip.
    Loop {
        owner: Rc<str>,
        count: u64,
        steps: StepCounts,
        body: Vec<DrawItem<'a>>,
    },
    /// Steps that are not drawn.
    Skip(StepCounts),
    /// Time that passes alike on every tile.
    Pass(Phases),
    /// Moves on after skipped code that held a barrier. These are all the steps since its last barrier.
    Resume(StepCounts),
}
