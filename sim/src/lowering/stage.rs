//! A stage of a pipeline.

/// A run of forward nodes on one IPU. It ends where the next starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stage {
    /// The position of its first node.
    pub start: usize,
    pub ipu: u32,
}

pub(super) const WHOLE_MODEL: Stage = Stage { start: 0, ipu: 0 };

pub(super) fn stage_at(stages: &[Stage], position: usize) -> usize {
    stages.partition_point(|stage| stage.start <= position) - 1
}
