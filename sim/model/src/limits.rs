//! How large a model may be. `docs/limits.md` lists these.

/// In a file, once its local functions are expanded. The largest language models have a few ten thousand.
pub const NODES: usize = 500_000;

/// The values that those nodes are translated to.
pub const VALUES: usize = 4 * NODES;

/// Local functions that call each other.
pub const FUNCTION_DEPTH: usize = 64;

/// The names and lists that expanding those functions copies, in bytes.
pub const EXPANDED_BYTES: usize = 1 << 28;

/// A larger result is not folded, but computed on the chip.
pub const FOLDED_ELEMENTS: usize = 1 << 22;

/// The most for all of a model's constants together, each of whose elements takes 8 bytes.
pub const CONSTANT_ELEMENTS: usize = 1 << 26;

/// Padding that reflects or wraps is a view for each repeat of its axis.
pub const REPEATS_IN_PADDING: usize = 1024;

pub const AXES: usize = 32;

/// Keeps all index arithmetic inside 64 bits.
pub const ELEMENTS: usize = 1 << 48;
