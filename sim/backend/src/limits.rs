//! How large a program may be. `docs/limits.md` lists these, with those of the parsers and the targets.

/// The most for a program, a target, a baseline or a table.
pub const TEXT_BYTES: u64 = 256 << 20;

/// The most for what string parameters put into one operand or listing. Each can repeat the next many times.
pub const SUBSTITUTED_BYTES: usize = 1 << 20;

/// The most operators that an expression may apply one after another.
pub const CHAINED_OPERATORS: usize = 1000;

pub const AXES: usize = 32;

/// Keeps all index arithmetic inside 64 bits.
pub const ELEMENTS: u64 = 1 << 48;

pub const REPLICAS: u32 = 65_536;

/// The most for one IPU's `host` and `remote` tensors together.
pub const OFF_CHIP_BYTES: u64 = 1 << 44;

/// Blocks within blocks. A loop or a branch takes two, and a call one or two.
pub const BLOCK_DEPTH: usize = 256;

/// The steps that ops are lowered to.
pub const STEPS: usize = 1 << 22;

/// The nodes that calls expand to. It is lower than `STEPS`, since a few lines of calls can reach any count.
pub const CALLED_NODES: usize = 1 << 20;

/// The most for all the steps' names, each of which repeats those of the ops round it.
pub const NAME_BYTES: u64 = 1 << 30;

/// In one compute set: some 2,800 on each tile of the largest chip, whose memory their state would strain.
pub const VERTICES: u64 = 1 << 22;

/// A compressed archive is refused if it expands both to more bytes than this and by more than this factor.
/// Zeros, as in fresh optimizer state, shrink a thousandfold, but no chip holds so many.
pub const INFLATION: (u64, u64) = (2 << 30, 100);
