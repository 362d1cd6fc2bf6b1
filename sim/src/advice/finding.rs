//! What a rule finds.

pub(super) struct Finding<'r> {
    pub code: &'static str,
    /// Findings of one code and subject are reported as one.
    pub subject: String,
    pub step: &'r str,
    /// What the change would gain. This is negative where it would put a step on the critical tile.
    pub cycles: i128,
    pub message: String,
    pub trial: Option<Trial>,
}

/// How to time what a finding asks for.
pub(super) struct Trial {
    pub change: Change,
    /// The most that it could gain. Where only timing can tell the gain, the finding's own cycles are 0.
    pub stake: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// These tensors are mapped `linear`.
    Spread(Vec<String>),
    /// This tensor is mapped `auto`.
    Auto(String),
    /// Keys of `--set`, with their values.
    Settings(Vec<(String, serde_json::Value)>),
}
