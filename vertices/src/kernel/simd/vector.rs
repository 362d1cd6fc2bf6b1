//! The operations that every level offers, each exact or correctly rounded.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use isa::ElementType;

/// Every level's lanes divide this.
pub const MOST_LANES: usize = 16;

/// Lanes of 32-bit words. A float of either width is an `f32`, and an integer is extended by its signedness.
///
/// Arithmetic operators treat the words as floats. A mask has all of a lane's bits set, or none.
pub trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    const LANES: usize;
    /// How many such vectors the host holds at once.
    const REGISTERS: usize;

    fn splat(word: u32) -> Self;
    /// Widens the first elements of `bytes`.
    fn load(ty: ElementType, bytes: &[u8]) -> Self;
    /// Narrows into the first elements of `bytes`. Integers wrap, and an `f16` rounds to nearest even.
    fn store(self, ty: ElementType, bytes: &mut [u8]);

    /// The lanes of `yes` where this mask is set, and of `no` elsewhere.
    fn select(self, yes: Self, no: Self) -> Self;
    /// Whether this mask is set in any lane.
    fn any(self) -> bool;
    fn less(self, other: Self) -> Self;
    fn less_equal(self, other: Self) -> Self;
    fn equal(self, other: Self) -> Self;
    /// `self * factor + term`, rounded once.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn trunc(self) -> Self;
    fn rint(self) -> Self;
    /// Truncates. Levels disagree on what an `i32` cannot hold.
    fn float_to_int(self) -> Self;
    fn int_to_float(self) -> Self;

    fn int_add(self, other: Self) -> Self;
    fn int_sub(self, other: Self) -> Self;
    fn int_mul(self, other: Self) -> Self;
    /// Compares as `i32`.
    fn int_less(self, other: Self) -> Self;
    fn int_equal(self, other: Self) -> Self;
    fn shift_left(self, bits: u32) -> Self;
    /// Shifts zeros in.
    fn shift_right(self, bits: u32) -> Self;

    #[inline(always)]
    fn float(value: f32) -> Self {
        Self::splat(value.to_bits())
    }

    /// Hints that the memory there will be read soon. Any address will do.
    #[inline(always)]
    fn prefetch(_address: *const u8) {}

    /// The nearest `f16`, which may be infinite.
    #[inline(always)]
    fn nearest_half(self) -> Self {
        let mut halves = [0; 2 * MOST_LANES];
        self.store(ElementType::F16, &mut halves);
        Self::load(ElementType::F16, &halves)
    }

    /// Lanes beyond `Self::LANES` are zero.
    #[inline(always)]
    fn words(self) -> [u32; MOST_LANES] {
        let mut words = [0; MOST_LANES];
        self.store(ElementType::U32, bytemuck::bytes_of_mut(&mut words));
        words
    }

    /// Fills the lanes with `first`, `first + step` and so on, wrapping.
    #[inline(always)]
    fn iota(first: u32, step: u32) -> Self {
        const ORDINALS: [u32; MOST_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let ordinals = Self::load(ElementType::U32, bytemuck::bytes_of(&ORDINALS));
        ordinals.int_mul(Self::splat(step)).int_add(Self::splat(first))
    }

    /// Loads as many elements as `bytes` has, up to a vector's worth, and zeros for the rest.
    #[inline(always)]
    fn load_some(ty: ElementType, bytes: &[u8]) -> Self {
        if bytes.len() >= Self::LANES * ty.size() {
            return Self::load(ty, bytes);
        }
        let mut padded = [0; 4 * MOST_LANES];
        padded[..bytes.len()].copy_from_slice(bytes);
        Self::load(ty, &padded)
    }

    /// Stores as many elements as `bytes` has room for, up to a vector's worth.
    #[inline(always)]
    fn store_some(self, ty: ElementType, bytes: &mut [u8]) {
        if bytes.len() >= Self::LANES * ty.size() {
            return self.store(ty, bytes);
        }
        let mut padded = [0; 4 * MOST_LANES];
        self.store(ty, &mut padded);
        bytes.copy_from_slice(&padded[..bytes.len()]);
    }

    /// A lane at a time, for what has no vector instruction.
    #[inline(always)]
    fn each(self, other: Self, mut function: impl FnMut(u32, u32) -> u32) -> Self {
        let mut words = self.words();
        for (word, other) in words[..Self::LANES].iter_mut().zip(other.words()) {
            *word = function(*word, other);
        }
        Self::load(ElementType::U32, bytemuck::bytes_of(&words))
    }

    #[inline(always)]
    fn each_float(self, other: Self, function: impl Fn(f32, f32) -> f32) -> Self {
        self.each(other, |a, b| function(f32::from_bits(a), f32::from_bits(b)).to_bits())
    }

    #[inline(always)]
    fn invert(self) -> Self {
        self ^ Self::splat(u32::MAX)
    }

    #[inline(always)]
    fn negative(self) -> Self {
        self ^ Self::float(-0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self & Self::splat(u32::MAX >> 1)
    }

    #[inline(always)]
    fn sign_bit(self) -> Self {
        self & Self::float(-0.0)
    }

    #[inline(always)]
    fn is_nan(self) -> Self {
        self.equal(self).invert()
    }

    #[inline(always)]
    fn is_finite(self) -> Self {
        self.abs().less(Self::float(f32::INFINITY))
    }

    /// Keeps a NaN in `self`, and ignores one in `bound`.
    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        self.less(bound).select(bound, self)
    }

    /// Keeps a NaN in `self`, and ignores one in `bound`.
    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        bound.less(self).select(bound, self)
    }

    /// A NaN if either is one, and `self` if they are equal.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        self.at_least(other) | other.is_nan()
    }

    /// A NaN if either is one, and `self` if they are equal.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        self.at_most(other) | other.is_nan()
    }

    /// Compares as `i32` or as `u32`.
    #[inline(always)]
    fn int_below(self, other: Self, signed: bool) -> Self {
        let bias = Self::splat(if signed { 0 } else { 1 << 31 });
        (self ^ bias).int_less(other ^ bias)
    }
}

/// Implements a level's operators, given each one's result for the operands `a` and `b`.
macro_rules! operators {
    (<$($level:ident: $bound:ident)?> $vector:ty, |$a:ident, $b:ident| {}) => {};
    (<$($level:ident: $bound:ident)?> $vector:ty, |$a:ident, $b:ident| {
        $operator:ident $method:ident: $result:expr, $($rest:tt)*
    }) => {
        impl<$($level: $bound)?> std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $result
            }
        }
        operators!(<$($level: $bound)?> $vector, |$a, $b| { $($rest)* });
    };
}

/// Defines methods from vectors to a vector, given each one's result.
macro_rules! methods {
    ($($method:ident($a:ident $(, $b:ident)*): $result:expr),* $(,)?) => {$(
        #[inline(always)]
        fn $method(self $(, $b: Self)*) -> Self {
            let $a = self;
            $result
        }
    )*};
}

pub(super) use {methods, operators};
