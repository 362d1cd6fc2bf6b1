//! One tile's matrix product. Each output sums its rounded products in the order of `k`.

use isa::ElementType::{self, F16, F32};

use super::hash::{Indices, Noise, mix};
use super::rounding::{FloatMode, Overflow, round_stochastically, round_to_nearest};
use super::scratch::Scratch;
use super::simd::{LANES, Simd, SimdTask, Vector};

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

/// `key` seeds stochastic rounding.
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
    let c = &mut c[..block.m * block.n * block.partials.size()];
    if block.k == 0 {
        c.fill(0);
    }
    if block.k > 0 && !c.is_empty() {
        let block = Block { pass: block.pass.clamp(1, block.k), ..*block };
        simd.run((Product { block, mode, key, c }, scratch, a, b));
    }
}

/// Six rows of two vectors, with two vectors of `b`, one of `a` and a product, fill AVX2's 16 registers.
const PATCH_ROWS: usize = 6;
const PANEL_VECTORS: usize = 2;
/// A panel of `b` that is this deep fills half of a 32 KiB cache.
const PANEL_DEPTH: usize = 256;

type PanelRow = [[u8; 4 * LANES]; PANEL_VECTORS];

struct Product<'a> {
    block: Block,
    mode: FloatMode,
    key: u64,
    c: &'a mut [u8],
}

/// Some rows and columns of `b`, as `f32`.
struct Panel<'a> {
    rows: &'a [PanelRow],
    first_row: usize,
    first_column: usize,
}

impl SimdTask for (Product<'_>, &mut Scratch, &[u8], &[u8]) {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (mut product, scratch, a, b) = self;
        let Block { input, partials, m, k, n, pass, .. } = product.block;
        // Partials are stored between panels, so a panel must end where they are rounded anyway.
        let depth =
            k.div_ceil(k.div_ceil(PANEL_DEPTH)).next_multiple_of(if partials == F16 { pass } else { 1 });
        let panel_bytes = depth * size_of::<PanelRow>();
        let wide_bytes = if input == F16 { (m * k).next_multiple_of(LANES) * 4 } else { 0 };
        let (panel, wide) = scratch.bytes(panel_bytes + wide_bytes).split_at_mut(panel_bytes);
        for (index, vector) in wide.as_chunks_mut::<{ 4 * LANES }>().0.iter_mut().enumerate() {
            V::load_some(F16, &a[index * LANES * F16.size()..]).store(F32, vector);
        }
        let a = if input == F16 { wide } else { a }.as_chunks().0;
        for first_row in (0..k).step_by(depth) {
            let rows = &mut panel.as_chunks_mut().0.as_chunks_mut().0[..depth.min(k - first_row)];
            for first_column in (0..n).step_by(PANEL_VECTORS * LANES) {
                match input {
                    F16 => pack::<V>(F16, &b[(first_row * n + first_column) * F16.size()..], n, rows),
                    _ => pack::<V>(F32, &b[(first_row * n + first_column) * F32.size()..], n, rows),
                }
                let panel = Panel { rows, first_row, first_column };
                for top in (0..m).step_by(PATCH_ROWS) {
                    product.patch::<V>(a, &panel, top);
                }
            }
        }
    }
}

/// Lanes beyond the last column get the next row's elements. Their sums are never stored.
#[inline(always)]
fn pack<V: Vector>(ty: ElementType, b: &[u8], n: usize, rows: &mut [PanelRow]) {
    for (row, vectors) in rows.iter_mut().enumerate() {
        for (index, vector) in vectors.iter_mut().enumerate() {
            let bytes = b.get((row * n + index * LANES) * ty.size()..).unwrap_or_default();
            V::load_some(ty, bytes).store(F32, vector);
        }
    }
}

impl Product<'_> {
    /// Adds a panel's products to the outputs that fit in registers, from row `top` on.
    #[inline(always)]
    fn patch<V: Vector>(&mut self, a: &[[u8; 4]], panel: &Panel, top: usize) {
        let Block { partials, m, k, n, pass, .. } = self.block;
        let (rows, vectors) =
            ((m - top).min(PATCH_ROWS), (n - panel.first_column).div_ceil(LANES).min(PANEL_VECTORS));
        let mut patch = [[V::splat(0); PANEL_VECTORS]; PATCH_ROWS];
        // Runs a statement on each vector of sums, given its row and the index of its first output.
        macro_rules! for_sums {
            (|$sum:ident, $row:pat_param, $index:pat_param| $statement:expr) => {
                for (row, sums) in (top..).zip(&mut patch[..rows]) {
                    for (vector, $sum) in sums.iter_mut().enumerate().take(vectors) {
                        let ($row, $index) = (row, row * n + panel.first_column + vector * LANES);
                        $statement;
                    }
                }
            };
        }
        match partials {
            _ if panel.first_row == 0 => {}
            F16 => for_sums!(|sum, _, index| *sum = V::load_some(F16, &self.c[index * 2..])),
            _ => for_sums!(|sum, _, index| *sum = V::load_some(F32, &self.c[index * 4..])),
        }
        let (mut depth, mut overflow) = (panel.first_row, Overflow::new(self.mode));
        // The lanes beyond the last column are cleared, so that they cannot count as overflows.
        macro_rules! within_row {
            ($sum:expr, $row:expr, $index:expr) => {
                $sum & V::iota(0, 1).int_less(V::splat((($row + 1) * n - $index).min(LANES) as u32))
            };
        }
        for b in panel.rows.chunks(if partials == F16 { pass } else { k }) {
            let a = &a[top * k + depth..];
            macro_rules! by_rows {
                ($($rows:literal)*) => {
                    match (rows, vectors) {
                        $(($rows, 1) => add_products::<V, $rows, 1>(&mut patch, a, k, b),
                        ($rows, _) => add_products::<V, $rows, PANEL_VECTORS>(&mut patch, a, k, b),)*
                        _ => unreachable!("a patch has one to six rows"),
                    }
                };
            }
            by_rows!(1 2 3 4 5 6);
            if partials == F16 && self.mode.stochastic {
                let key = mix(self.key, depth as u64);
                for_sums!(|sum, row, index| {
                    let mut noise = Noise::new(key, Indices { first: index as u32, step: 1 });
                    *sum = round_stochastically(within_row!(*sum, row, index), &mut overflow, &mut noise);
                });
            } else if partials == F16 {
                for_sums!(
                    |sum, row, index| *sum = round_to_nearest(within_row!(*sum, row, index), &mut overflow)
                );
            }
            depth += b.len();
        }
        overflow.report();
        match partials {
            F16 => {
                for_sums!(|sum, row, index| sum.store_some(F16, &mut self.c[index * 2..(row + 1) * n * 2]))
            }
            _ => for_sums!(|sum, row, index| sum.store_some(F32, &mut self.c[index * 4..(row + 1) * n * 4])),
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_products<V: Vector, const ROWS: usize, const VECTORS: usize>(
    patch: &mut [[V; PANEL_VECTORS]; PATCH_ROWS],
    a: &[[u8; 4]],
    row_stride: usize,
    b: &[PanelRow],
) {
    // A copy that only constants index can stay in registers.
    let (mut sums, mut rows) = ([patch[0]; ROWS], [&a[..b.len()]; ROWS]);
    for row in 0..ROWS {
        (sums[row], rows[row]) = (patch[row], &a[row * row_stride..][..b.len()]);
    }
    for depth in 0..b.len() {
        for row in 0..ROWS {
            let factor = V::splat(u32::from_le_bytes(rows[row][depth]));
            for vector in 0..VECTORS {
                sums[row][vector] = sums[row][vector] + factor * V::load(F32, &b[depth][vector]);
            }
        }
    }
    for row in 0..ROWS {
        patch[row][..VECTORS].copy_from_slice(&sums[row][..VECTORS]);
    }
}
