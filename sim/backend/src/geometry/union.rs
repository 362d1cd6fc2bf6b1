//! How many different addresses some nests reach, which tells whether they overlap or cover a variable.
//!
//! The addresses are folded into rows of one period. Each nest then becomes a few bands: runs of rows that
//! all have the same columns. Rows with the same bands are counted once, by the same method on their columns.

use std::collections::BTreeSet;

use super::nest::Nest;
use super::split::gcd;

/// The size of the union of the nests' first walks.
pub fn union_size(nests: &[Nest]) -> u64 {
    let nests: Vec<Nest> = nests.iter().map(ascending).collect();
    let period = period(&nests);
    if period == 1 {
        return merged_length(nests.iter().map(|nest| nest.bounds(0)).collect());
    }
    let mut bands = Vec::new();
    for nest in nests {
        nest.unravel(0, &[i64::MAX, period], &mut |part| add_bands(part, &mut bands));
    }
    let mut edges: Vec<(i64, usize)> = bands
        .iter()
        .enumerate()
        .flat_map(|(number, band)| [(band.first_row, number), (band.end_row, number)])
        .collect();
    edges.sort_unstable();
    let (mut open, mut row, mut size) = (BTreeSet::<usize>::new(), 0, 0);
    for (edge, number) in edges {
        if edge > row && !open.is_empty() {
            let columns: Vec<Nest> = open.iter().map(|&band| bands[band].columns.clone()).collect();
            size += (edge - row) as u64 * union_size(&columns);
        }
        row = edge;
        if !open.remove(&number) {
            open.insert(number);
        }
    }
    size
}

struct Band {
    first_row: i64,
    end_row: i64,
    columns: Nest,
}

/// The walks that [`Nest::unravel`] adds to a nest of one.
const ROW: usize = 1;
const COLUMN: usize = 2;

/// The same addresses, by loops that all step upwards, longest step first.
fn ascending(nest: &Nest) -> Nest {
    let moving =
        nest.extents().iter().zip(nest.strides(0)).filter(|&(&extent, &stride)| extent > 1 && stride != 0);
    let (extents, strides): (Vec<i64>, Vec<i64>) =
        moving.map(|(&extent, stride)| (extent, stride.abs())).chain([(1, 1)]).unzip();
    let mut ascending = Nest::new(&extents);
    ascending.push(nest.bounds(0).0, &strides);
    ascending.tidy(0)
}

/// A common multiple of the outermost steps if the addresses span several, and otherwise the longest step.
fn period(nests: &[Nest]) -> i64 {
    let mut steps = nests.iter().filter(|nest| nest.elements() > 1).map(|nest| nest.strides(0)[0]);
    let longest = steps.clone().max().unwrap_or(1);
    let span = nests.iter().map(|nest| nest.bounds(0).1).max().unwrap_or(0);
    let common = steps.try_fold(1i64, |multiple, step| multiple.checked_mul(step / gcd(multiple, step)));
    common.filter(|&common| common <= span / 2).unwrap_or(longest)
}

fn add_bands(part: Nest, bands: &mut Vec<Band>) {
    let changes_row = |&axis: &usize| part.extents()[axis] > 1 && part.strides(ROW)[axis] != 0;
    let goes_straight_down = |axis: usize| (part.strides(ROW)[axis], part.strides(COLUMN)[axis]) == (1, 0);
    match Vec::from_iter((0..part.rank()).filter(changes_row))[..] {
        [axis, ref others @ ..] if !others.is_empty() || !goes_straight_down(axis) => {
            (0..part.extents()[axis]).for_each(|turn| add_bands(part.slice(axis, turn, 1), bands));
        }
        _ => {
            let (first_row, last_row) = part.bounds(ROW);
            bands.push(Band { first_row, end_row: last_row + 1, columns: part.select([COLUMN]) });
        }
    }
}

/// The length of the union of intervals, each given by its first and last address.
fn merged_length(mut intervals: Vec<(i64, i64)>) -> u64 {
    intervals.sort_unstable();
    let (mut length, mut end) = (0, i64::MIN);
    for (first, last) in intervals {
        length += (last + 1 - first.max(end)).max(0) as u64;
        end = end.max(last + 1);
    }
    length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn huge_regions_are_not_counted_one_by_one() {
        let n = 1 << 40;
        assert_eq!(
            union_size(&[Nest::region(0, &[(3 * n, 2)]), Nest::region(0, &[(2 * n, 3)])]),
            4 * n as u64
        );
        assert_eq!(
            union_size(&[Nest::region(0, &[(n, 250), (125, 1)]), Nest::region(100, &[(n, 250), (150, 1)])]),
            250 * n as u64
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn the_size_is_that_of_the_set_of_addresses(
            regions in prop::collection::vec((300..330i64, prop::collection::vec((1..7i64, -12..20i64), 1..4)), 1..5)
        ) {
            let nests: Vec<Nest> = regions.iter().map(|(start, axes)| Nest::region(*start, axes)).collect();
            let addresses: BTreeSet<i64> = nests.iter().flat_map(Nest::points).map(|point| point[0]).collect();
            prop_assert_eq!(union_size(&nests), addresses.len() as u64);
        }
    }
}
