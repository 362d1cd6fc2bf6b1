//! Working memory for the kernels.

/// One thread's working memory. It grows to what the kernels need, and is then reused.
#[derive(Debug, Default)]
pub struct Scratch(Vec<u8>);

impl Scratch {
    /// Lends `count` bytes that start on a cache line, so that no vector straddles two.
    #[inline]
    pub(super) fn bytes(&mut self, count: usize) -> &mut [u8] {
        const LINE: usize = 64;
        if self.0.len() < count + LINE {
            self.0.resize(count + LINE, 0);
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % LINE;
        &mut self.0[start..start + count]
    }
}
