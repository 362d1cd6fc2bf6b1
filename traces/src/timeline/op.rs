//! A program as its timing sees it: decisions, and the segments between them.

use std::rc::Rc;

use super::segments::SegmentId;

pub(crate) type TimingBlock = Rc<[TimingOp]>;

#[derive(Clone)]
pub(crate) enum TimingOp {
    Segment(SegmentId),
    /// Branch-free code with a barrier across replicas, which falls between `before` and `after`. `whole` is
    /// the two joined, for replicas that need not wait for each other.
    Rendezvous {
        before: SegmentId,
        after: SegmentId,
        whole: SegmentId,
    },
    /// A loop whose body holds a decision. Any other `repeat` becomes part of a segment.
    Repeat {
        count: u64,
        body: TimingBlock,
    },
    /// `trip` is the loop's body and then its test. The first test comes before this op.
    While {
        site: usize,
        trip: TimingBlock,
    },
    Branch {
        site: usize,
        arms: Rc<[TimingBlock]>,
    },
}
