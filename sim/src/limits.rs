//! How large a program may be. `docs/limits.md` lists these, with those of the parsers and the targets.

use std::thread;

/// Of a program, a target, a baseline or a table.
pub(crate) const TEXT_BYTES: u64 = 256 << 20;

/// Of what string parameters put into one operand or listing. Each can repeat the next many times.
pub(crate) const SUBSTITUTED_BYTES: usize = 1 << 20;

pub(crate) const AXES: usize = 32;

/// Keeps all index arithmetic inside 64 bits.
pub(crate) const ELEMENTS: u64 = 1 << 48;

pub(crate) const REPLICAS: u32 = 65_536;

/// Of one IPU's `host` and `remote` tensors together.
pub(crate) const OFF_CHIP_BYTES: u64 = 1 << 44;

/// Blocks within blocks. A loop or a branch takes two, and a call one or two.
pub(crate) const BLOCK_DEPTH: usize = 256;

/// Of the steps that ops are lowered to, and again of the nodes that calls expand to.
pub(crate) const STEPS: usize = 1 << 22;

/// Of all the steps' names, each of which repeats those of the ops round it.
pub(crate) const NAME_BYTES: u64 = 1 << 30;

/// In one compute set: some 2,800 on each tile of the largest chip, whose memory their state would strain.
pub(crate) const VERTICES: u64 = 1 << 22;

/// A compressed archive is refused if it expands both to more bytes than this and by more than this factor.
/// Zeros, as in fresh optimizer state, shrink a thousandfold, but no chip holds so many.
pub(crate) const INFLATION: (u64, u64) = (2 << 30, 100);

/// A thread whose stack has room for the most deeply nested program.
pub fn roomy_thread() -> thread::Builder {
    thread::Builder::new().stack_size(64 << 20)
}
