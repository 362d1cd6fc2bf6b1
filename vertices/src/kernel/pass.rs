//! The loop that runs one primitive over a block, whose result may replace an operand.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::slice;

use isa::ElementType::{self, F16};

use super::fault::Fault;
use super::hash::{Indices, Noise, mix};
use super::primitive::{MAX_OPERANDS, Pass, Primitive};
use super::simd::{SimdTask, Vector};

pub(super) struct BlockPass<'a> {
    pub sources: [OperandSource<'a>; MAX_OPERANDS],
    pub target: &'a [Cell<u8>],
    /// The number of elements, which is a multiple of the vector's lanes.
    pub elements: usize,
    pub key: u64,
    pub indices: Indices,
}

/// Bytes that stay readable for `'a`, though the pass may write them.
#[derive(Clone, Copy)]
pub(super) struct OperandSource<'a> {
    start: *const u8,
    len: usize,
    /// This is all ones, or else zero to read the first vector again and again.
    offset_mask: usize,
    lifetime: PhantomData<&'a [Cell<u8>]>,
}

impl<'a> OperandSource<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), offset_mask: usize::MAX, lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn shared(bytes: &'a [Cell<u8>]) -> Self {
        Self { start: bytes.as_ptr().cast(), len: bytes.len(), ..Self::new(&[]) }
    }

    /// Makes a source whose one vector stands for every vector of the block.
    #[inline(always)]
    pub fn repeated(bytes: &'a [Cell<u8>]) -> Self {
        Self { offset_mask: 0, ..Self::shared(bytes) }
    }
}

/// How a pass's elements lie in memory. What is constant where a loop is inlined costs nothing there.
#[derive(Clone, Copy)]
pub(super) struct Formats {
    pub from: ElementType,
    pub to: ElementType,
    /// These override `from` and `to`, for one well-predicted branch each.
    pub half_operands: [bool; MAX_OPERANDS],
    pub half_result: bool,
    /// Whether any source may be [`OperandSource::repeated`].
    pub may_repeat: bool,
}

impl Formats {
    #[inline(always)]
    pub fn new(from: ElementType, to: ElementType) -> Self {
        Self { from, to, half_operands: [false; _], half_result: false, may_repeat: true }
    }
}

impl BlockPass<'_> {
    /// Applies a function to each vector of the first `N` sources.
    #[inline(always)]
    pub fn stream<V: Vector, const N: usize>(&self, formats: Formats, mut function: impl FnMut([V; N]) -> V) {
        let Formats { from, to, half_operands, half_result, may_repeat } = formats;
        let (mut sources, target, vectors) = (self.sources, self.target, self.elements / V::LANES);
        let Some(last) = vectors.checked_sub(1) else { return };
        let capacity = |bytes: usize, half: bool, ty: ElementType| {
            if half { bytes / (V::LANES * F16.size()) } else { bytes / (V::LANES * ty.size()) }
        };
        assert!(last < capacity(target.len(), half_result, to));
        for (source, half) in sources[..N].iter_mut().zip(half_operands) {
            source.offset_mask |= if may_repeat { 0 } else { usize::MAX };
            assert!(last & source.offset_mask < capacity(source.len, half, from));
        }
        for vector in 0..vectors {
            let mut operands = [V::splat(0); N];
            for (index, operand) in operands.iter_mut().enumerate() {
                let OperandSource { start, offset_mask, .. } = sources[index];
                let bytes = |ty: ElementType| {
                    let size = V::LANES * ty.size();
                    // SAFETY: the last vector is in bounds, as asserted, and nothing is written while this lives.
                    unsafe { slice::from_raw_parts(start.add((vector * size) & offset_mask), size) }
                };
                *operand =
                    if half_operands[index] { V::load(F16, bytes(F16)) } else { V::load(from, bytes(from)) };
            }
            let result = function(operands);
            let bytes = |ty: ElementType| {
                let (start, size) = (target.as_ptr().cast::<u8>().cast_mut(), V::LANES * ty.size());
                // SAFETY: the last vector is in bounds, as asserted. Cells may be written through a shared
                // reference, and no other thread can have them. Nothing else is read while this lives.
                unsafe { slice::from_raw_parts_mut(start.add(vector * size), size) }
            };
            if half_result { result.store(F16, bytes(F16)) } else { result.store(to, bytes(to)) }
        }
    }
}

impl<V: Vector> Pass<V> for &BlockPass<'_> {
    #[inline(always)]
    fn map<const N: usize>(&mut self, from: ElementType, to: ElementType, function: impl FnMut([V; N]) -> V) {
        self.stream(Formats::new(from, to), function);
    }

    #[inline(always)]
    fn noise(&self, site: u32) -> Noise<V> {
        Noise::new(mix(self.key, site.into()), self.indices)
    }
}

impl SimdTask for (&Primitive, &BlockPass<'_>) {
    type Output = Result<(), Fault>;

    #[inline(always)]
    fn run<V: Vector>(mut self) -> Self::Output {
        self.0.apply::<V>(&mut self.1)
    }
}
