//! Tells a checkpoint's weights from its other tensors.

use std::collections::{BTreeMap, BTreeSet};

use crate::file::tensors::{Collection, Entry};
use crate::optimizers::{OPTIMIZER, split_any_state_name, split_state_name};

/// What a framework knows of a model's tensors, and a file does not.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// Parameters that need no gradient.
    pub frozen: BTreeSet<String>,
    /// Tensors that are not parameters.
    pub buffers: BTreeSet<String>,
    /// Parameters that are trained, whatever their names suggest.
    pub trained: BTreeSet<String>,
    /// A number for each tensor that has several names, under each of those names.
    pub tied: BTreeMap<String, usize>,
}

/// Why a tensor is not trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Untrained {
    Excluded,
    NotFloat,
    Statistic,
    Mask,
    Buffer,
    Frozen,
    Tied,
}

impl Untrained {
    /// The word in the summary, and those in a note.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Excluded => ("excluded", "excluded"),
            Self::NotFloat => ("not_float", "not floating-point"),
            Self::Statistic => ("statistic", "running statistics"),
            Self::Mask => ("mask", "stored masks"),
            Self::Buffer => ("buffer", "buffers"),
            Self::Frozen => ("frozen", "frozen"),
            Self::Tied => ("tied", "other names of tied weights"),
        }
    }
}

impl Roles {
    pub(super) fn untrained(&self, entry: &Entry) -> Option<Untrained> {
        let name = &entry.name;
        if !entry.is_float() {
            Some(Untrained::NotFloat)
        } else if self.frozen.contains(name) {
            Some(Untrained::Frozen)
        } else if self.trained.contains(name) {
            None
        } else {
            by_name(entry).or(self.buffers.contains(name).then_some(Untrained::Buffer))
        }
    }
}

/// The names are those of PyTorch, Keras, Flax and `transformers`.
fn by_name(entry: &Entry) -> Option<Untrained> {
    // TensorFlow ends a variable's name with the number of its op's output.
    let parts: Vec<&str> = entry.name.trim_end_matches(":0").split(['.', '/']).collect();
    let (last, owners) = parts.split_last()?;
    let statistics = [
        "running_mean",
        "running_var",
        "moving_mean",
        "moving_var",
        "moving_variance",
        "num_batches_tracked",
    ];
    // GPT-2 and its relatives store their causal mask as a `bias` of this shape.
    let is_causal_bias =
        *last == "bias" && matches!(entry.shape[..], [1, 1, rows, columns] if rows == columns && rows > 1);
    if statistics.iter().any(|statistic| last.ends_with(statistic)) || owners.contains(&"batch_stats") {
        Some(Untrained::Statistic)
    } else if *last == "mask" || last.ends_with("_mask") || *last == "masked_bias" || is_causal_bias {
        Some(Untrained::Mask)
    } else if *last == "inv_freq" {
        // Rotary embeddings store their fixed frequencies under this name.
        Some(Untrained::Buffer)
    } else {
        None
    }
}

/// Whether a tensor is the saved state of `ipusim optimizer`, or of a program's optimizer that recorded its kind.
pub(super) fn is_saved_state(name: &str, all: &Collection) -> bool {
    let mut prefixes = name.match_indices('.').map(|(dot, _)| &name[..dot]);
    prefixes.any(|optimizer| {
        let has_records =
            || ["kind", "steps"].iter().all(|key| all.find(&format!("{optimizer}.{key}")).is_some());
        optimizer == OPTIMIZER && split_state_name(optimizer, name).is_some()
            || split_any_state_name(optimizer, name).is_some() && has_records()
    })
}
