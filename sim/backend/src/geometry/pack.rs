//! Packing the elements that several walks touch into one buffer, each of them once.

use smallvec::SmallVec;

use super::nest::Nest;

/// One walk of one nest, into the memory that `key` names.
#[derive(Clone, Copy, Debug)]
pub struct Request<K> {
    pub key: K,
    pub nest: usize,
    pub walk: usize,
}

/// Redirects the requested walks to a buffer, and returns the parts that fill it. A part's walks are
/// its place in the source and in the buffer. `reserve` finds room for that many elements.
///
/// Overlapping runs, and overlapping strips of one stride, are merged. Other partial overlaps are packed twice.
pub fn pack<K: Ord + Copy>(
    nests: &mut [Nest],
    requests: &[Request<K>],
    mut reserve: impl FnMut(K, u64) -> i64,
) -> Vec<(K, Nest)> {
    let mut wanted: SmallVec<[(K, Footprint, usize); 4]> = (requests.iter().enumerate())
        .map(|(number, request)| (request.key, Footprint::of(&nests[request.nest], request.walk), number))
        .collect();
    wanted.sort_unstable();
    let mut parts = Vec::with_capacity(wanted.len());
    let mut merged: SmallVec<[Footprint; 4]> = SmallVec::new();
    let mut homes: SmallVec<[usize; 4]> = SmallVec::new();
    for same_key in wanted.chunk_by(|a, b| a.0 == b.0) {
        let key = same_key[0].0;
        merged.clear();
        homes.clear();
        for (_, footprint, _) in same_key {
            if !merged.last_mut().is_some_and(|last| last.absorb(footprint)) {
                merged.push(footprint.clone());
            }
            homes.push(merged.len() - 1);
        }
        let hosts = outermost(&merged);
        let mut bases: SmallVec<[i64; 4]> = SmallVec::from_elem(0, merged.len());
        for (number, footprint) in merged.iter().enumerate().filter(|&(number, _)| hosts[number] == number) {
            bases[number] = reserve(key, footprint.elements());
            parts.push((key, footprint.to_part(bases[number])));
        }
        for ((_, own, number), &home) in same_key.iter().zip(&homes) {
            let Request { nest, walk, .. } = requests[*number];
            merged[hosts[home]].redirect(own, bases[hosts[home]], &mut nests[nest], walk);
        }
    }
    parts
}

/// [`pack`] for one walk of every nest, all into the same memory. Also returns the buffer's length.
pub fn pack_walk(nests: &mut [Nest], walk: usize) -> (Vec<Nest>, u64) {
    let requests: Vec<_> = (0..nests.len()).map(|nest| Request { key: (), nest, walk }).collect();
    let mut used = 0;
    let parts = pack(nests, &requests, |(), len| {
        used += len;
        (used - len) as i64
    });
    (parts.into_iter().map(|((), part)| part).collect(), used)
}

/// For each footprint, one that contains it and is itself kept.
fn outermost(footprints: &[Footprint]) -> SmallVec<[usize; 4]> {
    // The search is quadratic, and halos and broadcasts need only a few.
    const SEARCHED: usize = 16;
    let mut hosts: SmallVec<[usize; 4]> = (0..footprints.len()).collect();
    if (2..=SEARCHED).contains(&footprints.len()) {
        let mut largest_first = hosts.clone();
        largest_first.sort_by_key(|&number| std::cmp::Reverse(footprints[number].elements()));
        for (rank, &guest) in largest_first.iter().enumerate() {
            let holds =
                |&&host: &&usize| hosts[host] == host && footprints[host].contains(&footprints[guest]);
            hosts[guest] = largest_first[..rank].iter().find(holds).copied().unwrap_or(guest);
        }
    }
    hosts
}

/// A set of addresses: `count` copies of the `inner` loops, `stride` apart. A contiguous run has stride 1.
/// The order of the fields sorts those that can merge side by side.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Footprint {
    stride: i64,
    /// Extents and strides, outermost first.
    inner: SmallVec<[(i64, i64); 1]>,
    phase: i64,
    start: i64,
    count: i64,
}

impl Footprint {
    fn of(nest: &Nest, walk: usize) -> Self {
        let mut axes: SmallVec<[(i64, i64); 4]> = SmallVec::new();
        for axis in moving_axes(nest, walk) {
            let (extent, stride) = (nest.extents()[axis], nest.strides(walk)[axis].abs());
            match axes.last_mut() {
                Some(outer) if outer.1 == extent * stride => *outer = (outer.0 * extent, stride),
                _ => axes.push((extent, stride)),
            }
        }
        let (count, stride) = axes.first().copied().unwrap_or((1, 1));
        let start = nest.bounds(walk).0;
        Self { stride, inner: axes.iter().skip(1).copied().collect(), phase: start % stride, start, count }
    }

    fn width(&self) -> i64 {
        self.inner.iter().map(|axis| axis.0).product()
    }

    fn elements(&self) -> u64 {
        (self.count * self.width()) as u64
    }

    fn is_run(&self) -> bool {
        self.stride == 1 && self.inner.is_empty()
    }

    fn last(&self) -> i64 {
        self.start + (self.count - 1) * self.stride + self.inner.iter().map(|a| (a.0 - 1) * a.1).sum::<i64>()
    }

    /// Grows to take in a footprint that starts no earlier, if the two touch.
    fn absorb(&mut self, next: &Self) -> bool {
        let alike = (self.stride, &self.inner, self.phase) == (next.stride, &next.inner, next.phase);
        let distance = (next.start - self.start) / self.stride;
        let touches = alike && distance <= self.count;
        if touches {
            self.count = self.count.max(distance + next.count);
        }
        touches
    }

    fn contains(&self, other: &Self) -> bool {
        let within = self.start <= other.start && other.last() <= self.last();
        let in_one_row = || {
            matches!(self.inner[..], [] | [(_, 1)])
                && self.width() < self.stride
                && (other.start - self.start) % self.stride + other.count <= self.width()
        };
        within && (self.is_run() || other.is_run() && in_one_row())
    }

    fn to_part(&self, base: i64) -> Nest {
        let axes = || std::iter::once((self.count, self.stride)).chain(self.inner.iter().copied());
        let (extents, strides): (SmallVec<[i64; 4]>, SmallVec<[i64; 4]>) = axes().unzip();
        let dense: SmallVec<[i64; 4]> =
            (1..=extents.len()).map(|axis| extents[axis..].iter().product()).collect();
        let mut part = Nest::new(&extents);
        part.push(self.start, &strides);
        part.push(base, &dense);
        part
    }

    /// Points a walk, whose footprint `own` lies in this one, at this one's packed copy.
    fn redirect(&self, own: &Self, base: i64, nest: &mut Nest, walk: usize) {
        let distance = own.start - self.start;
        let first = base + distance / self.stride * self.width() + distance % self.stride;
        if self.is_run() || own.is_run() {
            nest.walk_mut(walk)[0] += first - own.start;
            return;
        }
        let (mut offset, mut dense) = (first, 1);
        for axis in moving_axes(nest, walk).into_iter().rev() {
            let (extent, sign) = (nest.extents()[axis], nest.strides(walk)[axis].signum());
            nest.walk_mut(walk)[1 + axis] = sign * dense;
            offset += if sign < 0 { (extent - 1) * dense } else { 0 };
            dense *= extent;
        }
        nest.walk_mut(walk)[0] = offset;
    }
}

/// The loops that move a walk, longest step first.
fn moving_axes(nest: &Nest, walk: usize) -> SmallVec<[usize; 4]> {
    let moves = |&axis: &usize| nest.extents()[axis] > 1 && nest.strides(walk)[axis] != 0;
    let mut axes: SmallVec<[usize; 4]> = (0..nest.rank()).filter(moves).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(nest.strides(walk)[axis].abs()));
    axes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A region with a second walk, for packing to redirect.
    fn region(start: i64, axes: &[(i64, i64)]) -> Nest {
        let mut nest = Nest::region(start, axes);
        nest.duplicate(0);
        nest
    }

    /// Packs the second walks, and returns the source address of each element of the buffer.
    fn packed(nests: &mut [Nest]) -> Vec<i64> {
        let (parts, used) = pack_walk(nests, 1);
        let mut buffer = vec![-1; used as usize];
        parts.iter().flat_map(Nest::points).for_each(|p| buffer[p[1] as usize] = p[0]);
        buffer
    }

    #[test]
    fn a_column_wanted_three_times_over_is_packed_once() {
        let mut nests = [region(9, &[(5, 10)]), region(19, &[(5, 10), (3, 0)]), region(29, &[(1, 1)])];
        assert_eq!(packed(&mut nests), [9, 19, 29, 39, 49, 59]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn every_walk_finds_its_elements_in_the_buffer(
            regions in prop::collection::vec(
                (100..120i64, prop::collection::vec((1..5i64, prop::sample::select(vec![-4, -1, 0, 1, 1, 2, 4, 4, 7])), 1..4)),
                1..6,
            )
        ) {
            let mut nests: Vec<Nest> = regions.iter().map(|(start, axes)| region(*start, axes)).collect();
            let buffer = packed(&mut nests);
            for point in nests.iter().flat_map(Nest::points) {
                prop_assert_eq!(buffer[point[1] as usize], point[0]);
            }
        }
    }
}
