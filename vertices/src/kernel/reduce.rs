//! Reductions into 32-bit accumulators, in an order that depends on the length alone.

use isa::ElementType::{self, F32, I32, U32};

use super::lower::integer_range;
use super::simd::{LANES, Simd, SimdTask, Vector, Word};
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
        let size = reducer.ty.size();
        let (mut rest, mut total) = (self.input, Word(identity(reducer.kind, reducer.ty)));
        if rest.len() >= LANES * size {
            // Four vectors hide the adder's latency, and their 32 short sums lose less than one long one.
            let mut sums = [V::splat(total.0); 4];
            while let Some(group) = rest.split_off(..sums.len() * LANES * size) {
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = reducer.include(*sum, &group[index * LANES * size..]);
                }
            }
            let mut sum =
                reducer.combine(reducer.combine(sums[0], sums[1]), reducer.combine(sums[2], sums[3]));
            while let Some(vector) = rest.split_off(..LANES * size) {
                sum = reducer.include(sum, vector);
            }
            for word in sum.words() {
                total = reducer.combine(total, Word(word));
            }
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
        let (vectors, rest) =
            self.accumulators[..self.input.len() >> size.trailing_zeros()].as_chunks_mut::<LANES>();
        let (whole, elements) = self.input.split_at(vectors.len() * LANES * size);
        for (accumulators, bytes) in vectors.iter_mut().zip(whole.chunks_exact(LANES * size)) {
            *accumulators = reducer.include(V::load(U32, bytemuck::bytes_of(accumulators)), bytes).words();
        }
        for (index, accumulator) in rest.iter_mut().enumerate() {
            *accumulator = reducer.include(Word(*accumulator), &elements[index * size..]).0;
        }
    }
}
