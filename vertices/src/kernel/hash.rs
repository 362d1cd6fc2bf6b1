//! Random bits that depend on a key and an element's index alone, and so not on who computes them or when.

use super::simd::Vector;

/// Combines two numbers into a key. A change to either changes about half of the key's bits.
#[inline]
pub fn mix(a: u64, b: u64) -> u64 {
    scramble(scramble(a).wrapping_add(b))
}

/// One step of SplitMix64.
#[inline]
fn scramble(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The indices of successive elements, modulo 2^32.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Indices {
    pub first: u32,
    pub step: u32,
}

impl Indices {
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        Self { first: self.first.wrapping_add(self.step.wrapping_mul(count as u32)), ..self }
    }
}

/// A word for each index, a vector at a time.
pub(super) struct Noise<V> {
    counter: V,
    stride: V,
    salt: V,
}

impl<V: Vector> Noise<V> {
    #[inline(always)]
    pub fn new(key: u64, indices: Indices) -> Self {
        // The hash's first multiplication is free, since the indices are evenly spaced.
        const GOLDEN: u32 = 0x9e37_79b9;
        let step = indices.step.wrapping_mul(GOLDEN);
        Self {
            counter: V::iota(indices.first.wrapping_mul(GOLDEN).wrapping_add(key as u32), step),
            stride: V::splat(step.wrapping_mul(V::LANES as u32)),
            salt: V::splat((key >> 32) as u32),
        }
    }

    /// Only the high half of each word is well mixed. The multipliers are MurmurHash3's.
    #[inline(always)]
    pub fn next_high_bits(&mut self) -> V {
        let x = self.counter;
        self.counter = x.int_add(self.stride);
        let x = (x ^ x.shift_right(16) ^ self.salt).int_mul(V::splat(0x85eb_ca6b));
        (x ^ x.shift_right(13)).int_mul(V::splat(0xc2b2_ae35))
    }

    #[inline(always)]
    pub fn next_words(&mut self) -> V {
        let x = self.next_high_bits();
        let x = (x ^ x.shift_right(16)).int_add(self.salt).int_mul(V::splat(0x85eb_ca6b));
        x ^ x.shift_right(15)
    }
}
