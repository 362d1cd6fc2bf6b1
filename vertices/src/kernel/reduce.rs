//! Reductions into 32-bit accumulators, in an order that depends on the length alone.

use isa::ElementType::{self, F32, I32, U32};

use super::lower::integer_range;
use super::simd::{MOST_LANES, Simd, SimdTask, Vector, Word};
use crate::formula::Reduction;

/// Floats accumulate in an `f32`, and the other types in a wrapping `i32` or `u32`.
pub fn accumulator_type(ty: ElementType) -> ElementType {
    match ty {
        _ if ty.is_float() => F32,
        _ if ty.is_signed_integer() => I32,
        _ => U32,
    }
}

/// The accumulator before any element of type `ty`.
pub fn identity(kind: Reduction, ty: ElementType) -> u32 {
    match (kind, ty.is_float()) {
        (Reduction::Sum | Reduction::SquareSum, _) => 0,
        (Reduction::Product, true) => 1_f32.to_bits(),
        (Reduction::Product, false) => 1,
        (Reduction::Max, true) => f32::NEG_INFINITY.to_bits(),
        (Reduction::Max, false) => *integer_range(ty).start() as u32,
        (Reduction::Min, true) => f32::INFINITY.to_bits(),
        (Reduction::Min, false) => *integer_range(ty).end() as u32,
    }
}

/// Reduces all of `input` into one accumulator.
pub fn run(simd: Simd, kind: Reduction, ty: ElementType, input: &[u8], accumulator: &mut u32) {
    simd.run(Dispatch(Reducer { kind, ty }, Contiguous { input, accumulator }));
}

/// Reduces each element of `input` into the accumulator at its position.
pub fn columns(simd: Simd, kind: Reduction, ty: ElementType, input: &[u8], accumulators: &mut [u32]) {
    simd.run(Dispatch(Reducer { kind, ty }, Columns { input, accumulators }));
}

#[derive(Clone, Copy)]
struct Reducer {
    kind: Reduction,
    ty: ElementType,
}

impl Reducer {
    /// Takes in the first elements of `bytes`.
    #[inline(always)]
    fn include<V: Vector>(self, accumulator: V, bytes: &[u8]) -> V {
        let x = V::load(self.ty, bytes);
        let term = match self.kind {
            Reduction::SquareSum => Self { kind: Reduction::Product, ..self }.combine(x, x),
            _ => x,
        };
        self.combine(accumulator, term)
    }

    #[inline(always)]
    fn combine<V: Vector>(self, a: V, b: V) -> V {
        match (self.kind, self.ty.is_float()) {
            (Reduction::Sum | Reduction::SquareSum, true) => a + b,
            (Reduction::Sum | Reduction::SquareSum, false) => a.int_add(b),
            (Reduction::Product, true) => a * b,
            (Reduction::Product, false) => a.int_mul(b),
            (Reduction::Max, true) => a.maximum(b),
            (Reduction::Max, false) => a.int_below(b, self.ty.is_signed_integer()).select(b, a),
            (Reduction::Min, true) => a.minimum(b),
            (Reduction::Min, false) => a.int_below(b, self.ty.is_signed_integer()).select(a, b),
        }
    }
}

/// How the inputs of a reduction lie in memory, which decides the loop that reads them.
trait InputLayout {
    fn reduce<V: Vector>(self, reducer: Reducer);
}

/// Gives the usual reductions of floats loops of their own. The others decide what to do at each vector.
struct Dispatch<S>(Reducer, S);

impl<S: InputLayout> SimdTask for Dispatch<S> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self(reducer, layout) = self;
        macro_rules! specialise {
            ($($kind:ident $ty:ident),*) => {
                match reducer {
                    $(Reducer { kind: Reduction::$kind, ty: ElementType::$ty } => {
                        layout.reduce::<V>(Reducer { kind: Reduction::$kind, ty: ElementType::$ty })
                    })*
                    _ => layout.reduce::<V>(reducer),
                }
            };
        }
        specialise!(Sum F32, Sum F16, SquareSum F32, SquareSum F16, Max F32, Max F16)
    }
}

struct Contiguous<'a> {
    input: &'a [u8],
    accumulator: &'a mut u32,
}

impl InputLayout for Contiguous<'_> {
    #[inline(always)]
    fn reduce<V: Vector>(self, reducer: Reducer) {
        let (size, vectors) = (reducer.ty.size(), MOST_LANES / V::LANES);
        let (mut rest, mut total) = (self.input, Word(identity(reducer.kind, reducer.ty)));
        if rest.len() >= MOST_LANES * size {
            // Every level keeps the same 32 sums. They hide the adder's latency, and lose less than one long sum.
            let mut sums = [V::splat(total.0); 2 * MOST_LANES];
            while let Some(group) = rest.split_off(..2 * MOST_LANES * size) {
                for (index, sum) in sums[..2 * vectors].iter_mut().enumerate() {
                    *sum = reducer.include(*sum, &group[index * V::LANES * size..]);
                }
            }
            let (last, mut words) = (rest.split_off(..MOST_LANES * size), [0; MOST_LANES]);
            for (index, words) in words.chunks_exact_mut(V::LANES).enumerate() {
                let mut sum = reducer.combine(sums[index], sums[vectors + index]);
                if let Some(group) = last {
                    sum = reducer.include(sum, &group[index * V::LANES * size..]);
                }
                sum.store(U32, bytemuck::cast_slice_mut(words));
            }
            for half in [8, 4, 2, 1] {
                for lane in 0..half {
                    words[lane] = reducer.combine(Word(words[lane]), Word(words[half + lane])).0;
                }
            }
            total = Word(words[0]);
        }
        while let Some(element) = rest.split_off(..size) {
            total = reducer.include(total, element);
        }
        *self.accumulator = reducer.combine(Word(*self.accumulator), total).0;
    }
}

struct Columns<'a> {
    input: &'a [u8],
    accumulators: &'a mut [u32],
}

impl InputLayout for Columns<'_> {
    #[inline(always)]
    fn reduce<V: Vector>(self, reducer: Reducer) {
        let size = reducer.ty.size();
        let count = self.input.len() >> size.trailing_zeros();
        let (vectors, rest) = self.accumulators[..count].split_at_mut(count - count % V::LANES);
        let (whole, elements) = self.input.split_at(vectors.len() * size);
        for (words, bytes) in vectors.chunks_exact_mut(V::LANES).zip(whole.chunks_exact(V::LANES * size)) {
            let words = bytemuck::cast_slice_mut(words);
            reducer.include(V::load(U32, words), bytes).store(U32, words);
        }
        for (index, accumulator) in rest.iter_mut().enumerate() {
            *accumulator = reducer.include(Word(*accumulator), &elements[index * size..]).0;
        }
    }
}
