//! Matrix products. Each output takes in its products by fused multiply-adds, in the order of `k`.
//!
//! So its bits do not depend on how the outputs are cut into blocks, but only on how `k` is.

use isa::ElementType::{self, F16, F32};
use smallvec::SmallVec;

use super::hash::{Indices, Noise, mix};
use super::rounding::{FloatMode, Overflow, round_stochastically, round_to_nearest};
use super::scratch::Scratch;
use super::simd::{MOST_LANES, Simd, SimdTask, Vector};

/// The product of a dense `[m, k]` and a dense `[k, n]`, into dense `[m, n]` partials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub input: ElementType,
    pub partials: ElementType,
    pub m: usize,
    pub k: usize,
    pub n: usize,
    /// How much of `k` one AMP pass covers. Partials of `f16` are rounded after each.
    pub pass: usize,
}

/// The part of `k` that one tile has. Its sums start from zero, and are then added to other tiles' in stages.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub len: usize,
    /// How many stages it reaches. It goes on to the next if it is the last that a stage's sum was waiting for.
    pub stages: usize,
}

pub const MOST_STAGES: usize = 3;
/// Products are quickest when their columns come in multiples of this.
pub const PANEL_COLUMNS: usize = MOST_VECTORS * MOST_LANES;

/// Some columns of a product.
pub struct Strip<'a, 'c> {
    pub input: ElementType,
    /// A dense `[m, k]`.
    pub a: &'a [u8],
    /// From the strip's first column on, with rows that are `b_stride` elements apart.
    pub b: &'a [u8],
    pub b_stride: usize,
    /// The strip's part of each of the `m` rows.
    pub c: &'a mut [&'c mut [u8]],
}

/// One tile's product. `key` seeds stochastic rounding.
#[allow(clippy::too_many_arguments)]
pub fn multiply(
    scratch: &mut Scratch,
    block: &Block,
    mode: FloatMode,
    simd: Simd,
    key: u64,
    a: &[u8],
    b: &[u8],
    c: &mut [u8],
) {
    let Block { input, partials, m, k, n, pass } = *block;
    let c = &mut c[..m * n * partials.size()];
    if k == 0 || c.is_empty() {
        return c.fill(0);
    }
    let mut rows: SmallVec<[&mut [u8]; 32]> = c.chunks_mut(n * partials.size()).collect();
    let whole = [Share { len: k, stages: 0 }];
    let summing = match partials {
        F16 => Summing::InHalves { pass: pass.max(1), mode, key },
        _ => Summing::InShares(&whole),
    };
    simd.run(Product { strip: Strip { input, a, b, b_stride: n, c: &mut rows }, k, n, summing, scratch });
}

/// What the tiles that share `k` and the stages after them would give together, in `f32`. No extent may be zero.
pub fn multiply_and_sum(scratch: &mut Scratch, simd: Simd, strip: Strip, shares: &[Share]) {
    let (k, n) = (shares.iter().map(|share| share.len).sum(), strip.c[0].len() / F32.size());
    simd.run(Product { strip, k, n, summing: Summing::InShares(shares), scratch });
}

/// A patch of sums, a row of the panel and one element of `a` just fit in the registers.
const PATCH_ROWS: usize = 6;
const MOST_VECTORS: usize = 4;

type Patch<V> = [[V; MOST_VECTORS]; PATCH_ROWS];

#[derive(Clone, Copy)]
enum Summing<'a> {
    InShares(&'a [Share]),
    InHalves { pass: usize, mode: FloatMode, key: u64 },
}

struct Product<'a, 'c, 's> {
    strip: Strip<'a, 'c>,
    k: usize,
    n: usize,
    summing: Summing<'s>,
    scratch: &'s mut Scratch,
}

/// What one patch multiplies, as `f32`: some rows of `a`, and a dense panel of `b` that is `vectors` wide.
struct Factors<'a> {
    rows: [&'a [[u8; 4]]; PATCH_ROWS],
    height: usize,
    panel: &'a [u8],
    vectors: usize,
}

impl SimdTask for Product<'_, '_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { strip: Strip { input, a, b, b_stride, c }, k, n, summing, scratch } = self;
        let (widest, vector_bytes) = (V::REGISTERS / 8, 4 * V::LANES);
        let wide_bytes = if input == F16 { (PATCH_ROWS * k).next_multiple_of(V::LANES) * 4 } else { 0 };
        let panel_bytes = k * widest.min(n.div_ceil(V::LANES).next_power_of_two()) * vector_bytes;
        let (panel, wide) = scratch.bytes(panel_bytes + wide_bytes).split_at_mut(panel_bytes);
        for left in (0..n).step_by(widest * V::LANES) {
            let columns = (n - left).min(widest * V::LANES);
            let vectors = columns.div_ceil(V::LANES).next_power_of_two();
            let panel = &mut panel[..k * vectors * vector_bytes];
            match input {
                F16 => pack::<V>(F16, &b[left * F16.size()..], b_stride, vectors, panel),
                _ => pack::<V>(F32, &b[left * F32.size()..], b_stride, vectors, panel),
            }
            for (top, c) in (0..).step_by(PATCH_ROWS).zip(c.chunks_mut(PATCH_ROWS)) {
                let mut a = &a[top * k * input.size()..][..c.len() * k * input.size()];
                if input == F16 {
                    for (halves, floats) in a.chunks(vector_bytes / 2).zip(wide.chunks_mut(vector_bytes)) {
                        V::load_some(F16, halves).store(F32, floats);
                    }
                    a = wide;
                }
                // A patch that hangs over the last row repeats it.
                let rows = std::array::from_fn(|row| &a.as_chunks().0[row.min(c.len() - 1) * k..][..k]);
                let factors = Factors { rows, height: c.len(), panel, vectors };
                match summing {
                    Summing::InShares(shares) => store(&factors.sum_in_shares::<V>(shares), F32, c, left),
                    Summing::InHalves { pass, mode, key } => {
                        let corner = (top * n + left, n);
                        store(&factors.sum_in_halves::<V>(pass, mode, key, corner, columns), F16, c, left);
                    }
                }
            }
        }
    }
}

/// Lanes beyond the last column get whatever follows it. Their sums are never stored.
#[inline(always)]
fn pack<V: Vector>(ty: ElementType, b: &[u8], stride: usize, vectors: usize, panel: &mut [u8]) {
    for (row, packed) in panel.chunks_exact_mut(vectors * 4 * V::LANES).enumerate() {
        for (index, vector) in packed.chunks_exact_mut(4 * V::LANES).enumerate() {
            let bytes = b.get((row * stride + index * V::LANES) * ty.size()..).unwrap_or_default();
            V::load_some(ty, bytes).store(F32, vector);
        }
    }
}

#[inline(always)]
fn store<V: Vector>(patch: &Patch<V>, ty: ElementType, rows: &mut [&mut [u8]], left: usize) {
    for (sums, row) in patch.iter().zip(rows) {
        let places = row[left * ty.size()..].chunks_mut(V::LANES * ty.size());
        for (sum, place) in sums[..V::REGISTERS / 8].iter().zip(places) {
            sum.store_some(ty, place);
        }
    }
}

impl Factors<'_> {
    #[inline(always)]
    fn sum_in_shares<V: Vector>(&self, shares: &[Share]) -> Patch<V> {
        let zeros = [[V::splat(0); MOST_VECTORS]; PATCH_ROWS];
        let (mut patch, mut first) = (zeros, 0);
        let mut waiting: [Option<Patch<V>>; MOST_STAGES] = [None; _];
        for share in shares {
            patch = zeros;
            self.add_products(&mut patch, first, share.len);
            first += share.len;
            for (stage, waiting) in waiting[..share.stages].iter_mut().enumerate() {
                let earlier = waiting.as_ref().unwrap_or(&zeros);
                for (sums, earlier) in patch.iter_mut().zip(earlier) {
                    for (sum, &earlier) in sums[..V::REGISTERS / 8].iter_mut().zip(earlier) {
                        *sum = earlier + *sum;
                    }
                }
                *waiting = if stage + 1 == share.stages { Some(patch) } else { None };
            }
        }
        patch
    }

    /// `corner` is the index of the patch's first output, and `n` the step to that of its next row.
    #[inline(always)]
    fn sum_in_halves<V: Vector>(
        &self,
        pass: usize,
        mode: FloatMode,
        key: u64,
        (corner, n): (usize, usize),
        columns: usize,
    ) -> Patch<V> {
        let (mut patch, mut overflow) = ([[V::splat(0); MOST_VECTORS]; PATCH_ROWS], Overflow::new(mode));
        let k = self.rows[0].len();
        for first in (0..k).step_by(pass) {
            self.add_products(&mut patch, first, pass.min(k - first));
            let key = mix(key, first as u64);
            for (row, sums) in patch[..self.height].iter_mut().enumerate() {
                for (column, sum) in (0..columns).step_by(V::LANES).zip(sums) {
                    // The lanes beyond the last column are cleared, so that they cannot count as overflows.
                    let within = *sum & V::iota(0, 1).int_less(V::splat((columns - column) as u32));
                    *sum = if mode.stochastic {
                        let indices = Indices { first: (corner + row * n + column) as u32, step: 1 };
                        round_stochastically(within, &mut overflow, &mut Noise::new(key, indices))
                    } else {
                        round_to_nearest(within, &mut overflow)
                    };
                }
            }
        }
        overflow.report();
        patch
    }

    /// Adds the products of `len` steps along `k`, by the loop that is made for the patch's size.
    #[inline(always)]
    fn add_products<V: Vector>(&self, patch: &mut Patch<V>, first: usize, len: usize) {
        match (self.height <= 2, self.vectors) {
            (true, 1) => self.add_products_of::<V, 2, 1>(patch, first, len),
            (true, 2) => self.add_products_of::<V, 2, 2>(patch, first, len),
            (true, _) => self.add_products_of::<V, 2, MOST_VECTORS>(patch, first, len),
            (false, 1) => self.add_products_of::<V, PATCH_ROWS, 1>(patch, first, len),
            (false, 2) => self.add_products_of::<V, PATCH_ROWS, 2>(patch, first, len),
            (false, _) => self.add_products_of::<V, PATCH_ROWS, MOST_VECTORS>(patch, first, len),
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn add_products_of<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        patch: &mut Patch<V>,
        first: usize,
        len: usize,
    ) {
        // A copy that only constants index can stay in registers.
        let (mut sums, mut rows) = ([patch[0]; ROWS], [&self.rows[0][first..][..len]; ROWS]);
        for row in 0..ROWS {
            (sums[row], rows[row]) = (patch[row], &self.rows[row][first..][..len]);
        }
        let width = VECTORS * 4 * V::LANES;
        for (depth, b) in (0..len).zip(self.panel[first * width..].chunks_exact(width)) {
            for row in 0..ROWS {
                let factor = V::splat(u32::from_le_bytes(rows[row][depth]));
                for vector in 0..VECTORS {
                    let b = V::load(F32, &b[vector * 4 * V::LANES..]);
                    sums[row][vector] = factor.mul_add(b, sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            patch[row][..VECTORS].copy_from_slice(&sums[row][..VECTORS]);
        }
    }
}
