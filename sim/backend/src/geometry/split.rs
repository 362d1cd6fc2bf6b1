//! Cutting a nest into parts in which a division, or a look-up among boundaries, is affine.

use smallvec::SmallVec;

use super::nest::Nest;

impl Nest {
    /// Adds one walk for each coordinate that `walk` has in a row-major array of these extents.
    pub fn unravel(mut self, walk: usize, extents: &[i64], emit: &mut dyn FnMut(Nest)) {
        self.duplicate(walk);
        self.peel_coordinates(extents, emit);
    }

    /// The last walk is a flat index. It becomes the first coordinate, and the others follow it.
    fn peel_coordinates(self, extents: &[i64], emit: &mut dyn FnMut(Nest)) {
        match extents {
            [] | [_] => emit(self),
            [_, inner @ ..] => {
                self.divide(inner.iter().product(), &mut |part| part.peel_coordinates(inner, emit))
            }
        }
    }

    /// Replaces the last walk by its quotient, and adds a walk for its remainder.
    fn divide(mut self, divisor: i64, emit: &mut dyn FnMut(Nest)) {
        let walk = self.walks() - 1;
        loop {
            let steps: SmallVec<[i64; 6]> =
                self.strides(walk).iter().map(|stride| stride % divisor).collect();
            let start = self.offset(walk).rem_euclid(divisor);
            let Some((axis, fitting)) = self.first_escape(start, &steps, 0, divisor) else {
                let quotient = self.walk_mut(walk);
                quotient[0] = quotient[0].div_euclid(divisor);
                quotient[1..].iter_mut().for_each(|stride| *stride /= divisor);
                self.push(start, &steps);
                return emit(self);
            };
            let extent = self.extents()[axis];
            let step = steps[axis].abs();
            let period = divisor / gcd(divisor, step);
            // A ragged first row goes alone, so that the whole rows after it stay contiguous.
            let ragged = divisor % step == 0 && (1..period).contains(&fitting);
            let taken = if extent >= 2 * period && !ragged {
                self.factor(axis, period).divide(divisor, emit);
                extent / period * period
            } else {
                self.slice(axis, 0, fitting.max(1)).divide(divisor, emit);
                fitting.max(1)
            };
            if taken == extent {
                return;
            }
            self.narrow(axis, taken, extent - taken);
        }
    }

    /// Cuts into parts whose `walk` stays between two neighbouring `cuts`, and says between which.
    pub fn cut(mut self, walk: usize, cuts: &[u64], emit: &mut dyn FnMut(usize, Nest)) {
        let mut cell = 0;
        loop {
            let start = self.offset(walk);
            cell = match cuts.get(cell + 1..cell + 3) {
                Some(next) if (next[0]..next[1]).contains(&(start as u64)) => cell + 1,
                _ => cuts.partition_point(|&cut| cut <= start as u64) - 1,
            };
            let (low, end) = (cuts[cell] as i64, cuts[cell + 1] as i64);
            let Some((axis, fitting)) = self.first_escape(start, self.strides(walk), low, end) else {
                return emit(cell, self);
            };
            match fitting {
                0 => self.slice(axis, 0, 1).cut(walk, cuts, emit),
                _ => emit(cell, self.slice(axis, 0, fitting)),
            }
            let taken = fitting.max(1);
            self.narrow(axis, taken, self.extents()[axis] - taken);
        }
    }

    /// If a walk leaves `low..end`: its loop with the longest step, and how many first turns of that stay inside.
    fn first_escape(&self, start: i64, steps: &[i64], low: i64, end: i64) -> Option<(usize, i64)> {
        let (mut longest, mut least, mut most) = (None::<(usize, i64)>, start, start);
        for (axis, (&extent, &step)) in self.extents().iter().zip(steps).enumerate() {
            let reach = step * (extent - 1);
            (least, most) = (least + reach.min(0), most + reach.max(0));
            if reach != 0 && longest.is_none_or(|(other, _)| step.abs() >= steps[other].abs()) {
                longest = Some((axis, reach));
            }
        }
        let (axis, reach) = longest.filter(|_| least < low || most >= end)?;
        let (least, most) = (least - reach.min(0), most - reach.max(0));
        if least < low || most >= end {
            return Some((axis, 0));
        }
        let room = if steps[axis] > 0 { end - 1 - most } else { least - low };
        Some((axis, room / steps[axis].abs() + 1))
    }
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn nests() -> impl Strategy<Value = Nest> {
        (prop::collection::vec((1..9i64, -30..30i64), 1..4), 0..40i64).prop_map(|(axes, start)| {
            let (extents, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            let mut nest = Nest::new(&extents);
            nest.push(0, &strides);
            nest.walk_mut(0)[0] = start - nest.bounds(0).0;
            nest
        })
    }

    fn sorted(mut points: Vec<Vec<i64>>) -> Vec<Vec<i64>> {
        points.sort();
        points
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn unravelling_gives_every_point_its_coordinates(nest in nests(), rows in 1..7i64, columns in 1..13i64) {
            let coordinates = |p: &Vec<i64>| vec![p[0], p[0] / columns / rows, p[0] / columns % rows, p[0] % columns];
            let mut got = Vec::new();
            nest.clone().unravel(0, &[1000, rows, columns], &mut |part| got.extend(part.tidy(0).points()));
            prop_assert_eq!(sorted(got), sorted(nest.points().iter().map(coordinates).collect()));
        }

        #[test]
        fn cutting_puts_every_point_in_its_cell(nest in nests(), width in 1..50u64) {
            let cuts: Vec<u64> = (0..1000).map(|cell| cell * width).collect();
            let mut got = Vec::new();
            nest.clone().cut(0, &cuts, &mut |cell, part| got.extend(part.points().iter().map(|p| vec![p[0], cell as i64])));
            prop_assert_eq!(sorted(got), sorted(nest.points().iter().map(|p| vec![p[0], p[0] / width as i64]).collect()));
        }
    }

    #[test]
    fn a_long_run_unravels_into_a_head_whole_rows_and_a_tail() {
        let mut sizes = Vec::new();
        Nest::line(1_000_000_000, &[3]).unravel(0, &[1 << 40, 10], &mut |part| sizes.push(part.elements()));
        assert_eq!(sizes, [7, 999_999_990, 3]);
    }
}
