//! Initial values.

use std::f64::consts::SQRT_2;

use ipusim_vertices::kernel::Simd;
use ipusim_vertices::kernel::random::{normal, uniform};
use isa::ElementType::{self, Bool, F16, F32, I8, I32, U8, U32};

use crate::support::{assert_uncorrelated, on_every_level, unpack, values};

type Distribution = fn(Simd, ElementType, f64, f64, u64, u64, &mut [u8]);

const SAMPLES: usize = 1 << 17;

fn draw(
    distribution: Distribution,
    ty: ElementType,
    [a, b]: [f64; 2],
    seed: u64,
    first: u64,
    count: usize,
) -> Vec<f64> {
    let bytes = on_every_level(|simd| {
        let mut bytes = vec![0; count * ty.size()];
        distribution(simd, ty, a, b, seed, first, &mut bytes);
        bytes
    });
    values(ty, &unpack(ty, bytes))
}

/// The Kolmogorov-Smirnov test, at a level of about one in a thousand.
fn assert_distributed(mut samples: Vec<f64>, cumulative: impl Fn(f64) -> f64) {
    samples.sort_by(f64::total_cmp);
    let count = samples.len() as f64;
    let distances = samples.iter().enumerate().map(|(rank, &x)| (cumulative(x) - rank as f64 / count).abs());
    let distance = distances.fold(0.0, f64::max);
    assert!(distance < 1.95 / count.sqrt(), "{distance}");
}

#[test]
fn floats_follow_their_distribution() {
    let samples = draw(normal, F32, [3.0, 2.0], 1, 0, SAMPLES);
    let far = samples.iter().filter(|&x| (x - 3.0).abs() > 6.0).count();
    assert!((280..430).contains(&far), "{far} lie beyond three deviations, where 354 are expected");
    assert_distributed(samples, |x| libm::erfc((3.0 - x) / 2.0 / SQRT_2) / 2.0);
    assert_distributed(draw(uniform, F32, [-1.0, 3.0], 1, 0, SAMPLES), |x| (x + 1.0) / 4.0);
    assert_distributed(draw(uniform, F32, [-3e38, 3e38], 2, 0, 1000), |x| (x + 3e38) / 6e38);
    assert_distributed(draw(uniform, I32, [-1e30, 1e30], 3, 0, 1000), |x| x / 2_f64.powi(32) + 0.5);
}

#[test]
fn neighbours_and_seeds_are_uncorrelated() {
    for distribution in [normal, uniform] {
        let samples = draw(distribution, F32, [0.0, 1.0], 0, 0, SAMPLES / 2);
        for lag in [1, 2, 3, 8, 64, 1024] {
            assert_uncorrelated(&samples, &samples[lag..]);
        }
        assert_uncorrelated(&samples, &draw(distribution, F32, [0.0, 1.0], 1, 0, SAMPLES / 2));
        assert_uncorrelated(&samples, &draw(distribution, F32, [0.0, 1.0], 0, 1 << 32, SAMPLES / 2));
    }
}

#[test]
fn values_reach_both_ends_of_their_range_and_stay_inside() {
    let cases: [(Distribution, _, _, _); 9] = [
        (uniform, I8, [-3.0, 4.0], [-3.0, 3.0]),
        (uniform, U8, [-9.0, 999.0], [0.0, 255.0]),
        (uniform, U32, [0.5, 3.5], [1.0, 3.0]),
        (uniform, I32, [5.0, 5.0], [5.0, 5.0]),
        (uniform, Bool, [0.0, 2.0], [0.0, 1.0]),
        (uniform, F16, [2048.5, 2056.0], [2050.0, 2054.0]),
        (uniform, F32, [-16777224.0, -16777216.0], [-16777224.0, -16777218.0]),
        (normal, I8, [0.0, 1000.0], [-128.0, 127.0]),
        (normal, F16, [0.0, 1e6], [-65504.0, 65504.0]),
    ];
    for (distribution, ty, parameters, ends) in cases {
        let samples = draw(distribution, ty, parameters, 5, 0, 4000);
        assert_eq!(
            [f64::min, f64::max].map(|end| samples.iter().copied().reduce(end).unwrap()),
            ends,
            "{ty}"
        );
    }
}

#[test]
fn a_value_depends_on_its_seed_and_index_alone() {
    for distribution in [normal, uniform] {
        for (&ty, first) in ElementType::ALL.iter().zip([0, (1 << 32) - 20].into_iter().cycle()) {
            let whole = draw(distribution, ty, [1.0, 90.0], 9, first, 61);
            assert_eq!(draw(distribution, ty, [1.0, 90.0], 9, first + 27, 13), whole[27..40]);
        }
    }
}

/// Users' baselines depend on these, through any branch that a random value decides.
#[test]
fn the_first_values_never_change() {
    let floats = |distribution| draw(distribution, F32, [0.0, 1.0], 1, 0, 3);
    assert_eq!(floats(normal), [1.1394149_f32, -1.673898, 0.75354266].map(f64::from));
    assert_eq!(floats(uniform), [0.4663068_f32, 0.12425697, 0.7342715].map(f64::from));
    assert_eq!(draw(uniform, I32, [0.0, 1000.0], 1, 0, 3), [466.0, 124.0, 734.0]);
}
