//! Sticky flags for roundings that lose much more than a last bit, as a floating-point unit has.

use std::cell::Cell;

/// Something that a kernel met. It stays flagged on its thread until it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surprise {
    /// A finite result was too large for `f16`.
    Overflow,
    /// An `f32` scalar became 0 or 1 as it was rounded to meet an `f16` operand.
    ScalarLost,
}

thread_local!(static FLAGS: Cell<u8> = const { Cell::new(0) });

impl Surprise {
    /// Flags this surprise on the current thread.
    #[inline]
    pub fn raise(self) {
        FLAGS.set(FLAGS.get() | 1 << self as u8);
    }

    /// Returns the surprises that are flagged on this thread, and clears them.
    #[inline]
    pub fn take() -> impl Iterator<Item = Self> {
        let flags = FLAGS.take();
        [Self::Overflow, Self::ScalarLost]
            .into_iter()
            .filter(move |&surprise| flags & 1 << surprise as u8 != 0)
    }
}
