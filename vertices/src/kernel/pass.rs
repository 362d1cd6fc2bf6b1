//! The loop that runs one primitive over a block, whose result may replace an operand.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::slice;

use isa::ElementType;

use super::hash::{Indices, Noise, mix};
use super::primitive::{MAX_COEFFICIENTS, MAX_OPERANDS, Pass};
use super::simd::Vector;

pub(super) struct BlockPass<'a> {
    pub sources: [Source<'a>; MAX_OPERANDS],
    pub coefficients: [u32; MAX_COEFFICIENTS],
    pub target: &'a [Cell<u8>],
    /// A multiple of the vector's lanes.
    pub elements: usize,
    pub key: u64,
    pub indices: Indices,
}

/// Bytes that stay readable for `'a`, though the pass may write them.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    start: *const u8,
    len: usize,
    /// All ones, or zero to read the first vector again and again.
    offset_mask: usize,
    lifetime: PhantomData<&'a [Cell<u8>]>,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), offset_mask: usize::MAX, lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn shared(bytes: &'a [Cell<u8>]) -> Self {
        Self { start: bytes.as_ptr().cast(), len: bytes.len(), ..Self::new(&[]) }
    }

    /// One vector that stands for every vector of the block.
    #[inline(always)]
    pub fn repeated(bytes: &'a [Cell<u8>]) -> Self {
        Self { offset_mask: 0, ..Self::shared(bytes) }
    }
}

impl<V: Vector> Pass<V> for BlockPass<'_> {
    #[inline(always)]
    fn map<const N: usize>(
        &mut self,
        from: ElementType,
        to: ElementType,
        mut function: impl FnMut([V; N]) -> V,
    ) {
        let (read, written) = (V::LANES * from.size(), V::LANES * to.size());
        let (sources, target, vectors) = (self.sources, self.target, self.elements / V::LANES);
        let Some(last) = vectors.checked_sub(1) else { return };
        assert!(last < target.len() / written);
        for source in &sources[..N] {
            assert!(last & source.offset_mask < source.len / read);
        }
        for vector in 0..vectors {
            let mut operands = [V::splat(0); N];
            for index in 0..N {
                let Source { start, offset_mask, .. } = sources[index];
                // SAFETY: the last vector is in bounds, as asserted, and nothing is written while this slice lives.
                let bytes = unsafe { slice::from_raw_parts(start.add((vector * read) & offset_mask), read) };
                operands[index] = V::load(from, bytes);
            }
            let result = function(operands);
            let start = target.as_ptr().cast::<u8>().cast_mut();
            // SAFETY: the last vector is in bounds, as asserted. Cells may be written through a shared
            // reference, and no other thread can have them. Nothing else is read while this slice lives.
            result.store(to, unsafe { slice::from_raw_parts_mut(start.add(vector * written), written) });
        }
    }

    #[inline(always)]
    fn coefficient(&self, index: usize) -> V {
        V::splat(self.coefficients[index])
    }

    #[inline(always)]
    fn noise(&self, site: u32) -> Noise<V> {
        Noise::new(mix(self.key, site.into()), self.indices)
    }
}
