//! Says why a program does not fit.

use traces::profile::Profile;
use traces::text::grouped;

use crate::error::{Error, ErrorKind};

pub(super) const USUAL_REMEDY: &str =
    "spread its tensors over more tiles, use a narrower type or remote memory, or pass `--allow-oversize`";

/// The error for a program that does not fit.
pub fn out_of_memory(profile: Profile) -> Error {
    const NAMED: usize = 3;
    let memory = &profile.memory;
    let (tile, limit) = (memory.fullest_tile, grouped(profile.chip.tile_bytes));
    let need = grouped(memory.per_tile_bytes[tile as usize]);
    let ipu = profile.fullest_ipu().map_or(String::new(), |ipu| format!(" of IPU {ipu}"));
    let mut message =
        format!("the program does not fit: tile {tile}{ipu} needs {need} bytes, and has {limit}");
    let largest: Vec<_> = memory
        .by_tensor
        .iter()
        .take(NAMED)
        .map(|(name, bytes)| format!("`{name}` ({} bytes)", grouped(*bytes)))
        .collect();
    if !largest.is_empty() {
        message += &format!("; the largest tensors on it are {}", largest.join(", "));
    }
    if let Some((kind, bytes)) = memory.by_kind.first().filter(|(kind, _)| kind != "data") {
        let (bytes, kind) = (grouped(*bytes), kind.replace('_', " "));
        message += &format!("; its largest part is {kind} ({bytes} bytes)");
        message.extend((!memory.peak_step.is_empty()).then(|| format!(" at `{}`", memory.peak_step)));
    }
    Error::new(ErrorKind::DoesNotFit, message).with_help(USUAL_REMEDY).with_out_of_memory(profile)
}
