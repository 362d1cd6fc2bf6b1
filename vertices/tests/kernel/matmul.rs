//! One tile's matrix product.

use ipusim_vertices::kernel::matmul::{Block, Share, Strip, multiply, multiply_and_sum};
use ipusim_vertices::kernel::{FloatMode, Scratch};
use isa::ElementType::{F16, F32};

use crate::reference::{bits, value};
use crate::support::{
    KEY, NEAREST, STOCHASTIC, TO_NAN, mean, on_every_level, ordinary, pack, unpack, values,
};

fn product(block: &Block, mode: FloatMode, a: &[u32], b: &[u32], c: &[u32]) -> Vec<u32> {
    let (a, b, mut scratch) = (pack(block.input, a), pack(block.input, b), Scratch::default());
    on_every_level(|simd| {
        let mut c = pack(block.partials, c);
        multiply(&mut scratch, block, mode, simd, KEY, &a, &b, &mut c);
        unpack(block.partials, c)
    })
}

fn check(block: Block, mode: FloatMode, scale: f64) {
    let Block { input, partials, m, k, n, pass } = block;
    let (a, b) = (ordinary(input, 1, m * k, scale), ordinary(input, 2, k * n, scale));
    let c = ordinary(partials, 3, m * n, scale);
    for (index, result) in product(&block, mode, &a, &b, &c).into_iter().enumerate() {
        let mut sum = 0.0;
        for depth in 0..k {
            let [a, b] = [a[index / n * k + depth], b[depth * n + index % n]].map(|x| value(input, x) as f32);
            sum = a.mul_add(b, sum);
            if (depth + 1) % pass == 0 || depth + 1 == k {
                sum = value(partials, bits(partials, sum.into(), mode)) as f32;
            }
        }
        assert_eq!(result, bits(partials, sum.into(), mode), "output {index} of {block:?}");
    }
}

#[test]
fn each_output_sums_in_order_at_any_size() {
    let edges = (0..14).flat_map(|m| [0, 1, 8, 9, 16, 23, 41, 70].map(|n| (m, (m + n) % 20, n)));
    for (m, k, n) in edges.chain([(7, 257, 19), (3, 1000, 5), (2, 0, 3)]) {
        for (input, partials, pass) in [(F32, F32, 8), (F16, F32, 16), (F16, F16, 16), (F16, F16, 3)] {
            check(Block { input, partials, m, k, n, pass }, NEAREST, 2.0);
        }
    }
}

#[test]
fn half_partials_overflow_by_the_mode() {
    for mode in [NEAREST, TO_NAN] {
        check(Block { input: F16, partials: F16, m: 7, k: 40, n: 11, pass: 16 }, mode, 200.0);
    }
}

#[test]
fn stochastic_rounding_keeps_what_nearest_loses() {
    let block = Block { input: F16, partials: F16, m: 20, k: 404, n: 20, pass: 4 };
    // The first pass brings each sum to 2048, and each later one adds a quarter.
    let a = vec![bits(F16, 0.25, NEAREST); 8080];
    let b = [vec![bits(F16, 2048.0, NEAREST); 80], vec![bits(F16, 0.25, NEAREST); 8000]].concat();
    let mean = |mode| mean(&values(F16, &product(&block, mode, &a, &b, &[0; 400])));
    assert_eq!(mean(NEAREST), 2048.0);
    assert!((mean(STOCHASTIC) - 2073.0).abs() < 1.5);
}

#[test]
fn shares_of_k_are_added_up_as_their_stages_would() {
    let (m, k, n) = (7, 50, 21);
    let (a, b) = (ordinary(F32, 1, m * k, 2.0), ordinary(F32, 2, k * n, 2.0));
    let shares = [1, 1, 2, 1, 2].map(|stages| Share { len: 10, stages });
    let got = on_every_level(|simd| {
        let mut c = vec![0; m * n * 4];
        let (a, b, rows) = (&pack(F32, &a), &pack(F32, &b), &mut Vec::from_iter(c.chunks_mut(n * 4)));
        multiply_and_sum(
            &mut Scratch::default(),
            simd,
            Strip { input: F32, a, b, b_stride: n, c: rows },
            &shares,
        );
        unpack(F32, c)
    });
    for (index, result) in got.into_iter().enumerate() {
        let add = |sum, depth| {
            f32::from_bits(a[index / n * k + depth]).mul_add(f32::from_bits(b[depth * n + index % n]), sum)
        };
        let [p, q, r, s, t] = [0, 10, 20, 30, 40].map(|first| (first..first + 10).fold(0.0, add));
        assert_eq!(f32::from_bits(result), (p + q + r) + (s + t));
    }
}
