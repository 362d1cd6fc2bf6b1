//! A loop nest with several affine walks: the form of every region and message.

use smallvec::SmallVec;

/// With more, moving a nest would take a call to `memcpy`.
const INLINE_WORDS: usize = 12;

/// Nested loops, outermost first. Each *walk* is an offset plus a stride for each loop, so one nest
/// can say where the same elements lie in several places. No loop is empty.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Nest {
    rank: usize,
    walks: usize,
    /// The extents, and then each walk's offset and strides.
    data: SmallVec<[i64; INLINE_WORDS]>,
}

impl Clone for Nest {
    fn clone(&self) -> Self {
        if self.data.len() <= INLINE_WORDS {
            return Self { data: SmallVec::from_slice(&self.data), ..*self };
        }
        // A large nest is most often copied on its way to gaining more walks.
        let mut data = Vec::with_capacity(2 * self.data.len());
        data.extend_from_slice(&self.data);
        Self { data: SmallVec::from_vec(data), ..*self }
    }
}

impl Nest {
    /// `len` elements, with each walk counting up from its start.
    pub fn line(len: u64, starts: &[i64]) -> Self {
        let mut nest = Self::new(&[len as i64]);
        for &start in starts {
            nest.push(start, &[1]);
        }
        nest
    }

    /// Loops with no walks yet.
    pub fn new(extents: &[i64]) -> Self {
        Self { rank: extents.len(), walks: 0, data: SmallVec::from_slice(extents) }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn walks(&self) -> usize {
        self.walks
    }

    pub fn extents(&self) -> &[i64] {
        &self.data[..self.rank]
    }

    pub fn elements(&self) -> u64 {
        self.extents().iter().product::<i64>() as u64
    }

    fn start(&self, walk: usize) -> usize {
        self.rank + walk * (self.rank + 1)
    }

    /// The offset, and then the strides.
    pub fn walk(&self, walk: usize) -> &[i64] {
        &self.data[self.start(walk)..][..=self.rank]
    }

    pub fn walk_mut(&mut self, walk: usize) -> &mut [i64] {
        let (start, rank) = (self.start(walk), self.rank);
        &mut self.data[start..][..=rank]
    }

    pub fn offset(&self, walk: usize) -> i64 {
        self.data[self.start(walk)]
    }

    pub fn strides(&self, walk: usize) -> &[i64] {
        &self.walk(walk)[1..]
    }

    /// Adds a walk and returns its number.
    pub fn push(&mut self, offset: i64, strides: &[i64]) -> usize {
        self.data.push(offset);
        self.data.extend_from_slice(strides);
        self.walks += 1;
        self.walks - 1
    }

    /// Adds a copy of a walk and returns its number.
    pub fn duplicate(&mut self, walk: usize) -> usize {
        let (from, end) = (self.start(walk)..self.start(walk + 1), self.data.len());
        self.data.resize(end + from.len(), 0);
        self.data.copy_within(from, end);
        self.walks += 1;
        self.walks - 1
    }

    /// Replaces a walk by `offset` plus a weighted sum of the last walks, which are dropped.
    pub fn fold(&mut self, walk: usize, offset: i64, weights: &[i64]) {
        self.walks -= weights.len();
        let (width, target, first) = (self.rank + 1, self.start(walk), self.start(self.walks));
        let (kept, dropped) = self.data.split_at_mut(first);
        let sum = &mut kept[target..][..width];
        sum.fill(0);
        sum[0] = offset;
        for (number, weight) in weights.iter().enumerate() {
            sum.iter_mut().zip(&dropped[number * width..]).for_each(|(sum, term)| *sum += weight * term);
        }
        self.data.truncate(first);
    }

    /// The same loops with only these walks.
    pub fn select(&self, walks: impl IntoIterator<Item = usize>) -> Self {
        let mut nest = Self::new(self.extents());
        for walk in walks {
            nest.data.extend_from_slice(self.walk(walk));
            nest.walks += 1;
        }
        nest
    }

    /// The least and greatest value of a walk.
    pub fn bounds(&self, walk: usize) -> (i64, i64) {
        let reaches =
            self.strides(walk).iter().zip(self.extents()).map(|(stride, extent)| stride * (extent - 1));
        let offset = self.offset(walk);
        reaches.fold((offset, offset), |(low, high), reach| (low + reach.min(0), high + reach.max(0)))
    }

    /// `len` turns of one loop, from `first`.
    pub fn slice(&self, axis: usize, first: i64, len: i64) -> Self {
        let mut nest = self.clone();
        nest.narrow(axis, first, len);
        nest
    }

    pub fn narrow(&mut self, axis: usize, first: i64, len: i64) {
        let (extents, walks) = self.data.split_at_mut(self.rank);
        extents[axis] = len;
        for start in (0..self.walks).map(|walk| walk * (self.rank + 1)) {
            walks[start] += first * walks[start + 1 + axis];
        }
    }

    /// Turns one loop into two, the inner of `inner` turns. Leftover turns are dropped.
    pub fn factor(&self, axis: usize, inner: i64) -> Self {
        let mut nest = self.clone();
        for walk in (0..self.walks()).rev() {
            nest.data.insert(self.start(walk) + 1 + axis, self.strides(walk)[axis] * inner);
        }
        nest.data[axis] = inner;
        nest.data.insert(axis, self.data[axis] / inner);
        nest.rank += 1;
        nest
    }

    /// The same elements in the fewest loops (one at least), in the order in which `leader` lies in memory.
    pub fn tidy(&self, leader: usize) -> Self {
        if self.rank == 1 {
            return self.clone();
        }
        let mut axes: SmallVec<[usize; 6]> = (0..self.rank).filter(|&axis| self.data[axis] > 1).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.strides(leader)[axis].abs()));
        let mut kept: SmallVec<[(usize, i64); 6]> = SmallVec::new();
        for axis in axes {
            let extent = self.data[axis];
            let continues = |outer: usize| {
                (0..self.walks()).all(|w| self.strides(w)[outer] == self.strides(w)[axis] * extent)
            };
            match kept.last_mut() {
                Some((outer, turns)) if continues(*outer) => (*outer, *turns) = (axis, *turns * extent),
                _ => kept.push((axis, extent)),
            }
        }
        if kept.is_empty() {
            kept.push((0, 1));
        }
        let mut nest = Self {
            rank: kept.len(),
            walks: self.walks,
            data: kept.iter().map(|&(_, extent)| extent).collect(),
        };
        for walk in 0..self.walks() {
            nest.data.push(self.offset(walk));
            nest.data.extend(kept.iter().map(|&(axis, _)| self.strides(walk)[axis]));
        }
        nest
    }

    /// How many elements in a row lie side by side in the first of these walks, while each of the others
    /// does the same or stands still.
    pub fn run(&self, walks: &[usize]) -> u64 {
        let (extents, leading) = (self.extents(), self.strides(walks[0]));
        let next =
            |run: i64| leading.iter().zip(extents).position(|(&stride, &extent)| stride == run && extent > 1);
        let (mut run, innermost) = (1, next(1).unwrap_or(0));
        while let Some(axis) = next(run) {
            let follows = |strides: &[i64]| strides[axis] == if strides[innermost] == 0 { 0 } else { run };
            if !walks[1..].iter().all(|&walk| follows(self.strides(walk))) {
                break;
            }
            run *= extents[axis];
        }
        run as u64
    }

    /// Whether elements that are read in the order of one walk must be put one by one where the other has them.
    pub fn scatters(&self, from: usize, to: usize) -> bool {
        self.elements() > 1 && self.run(&[to, from]) == 1 && (self.run(&[to]) == 1 || self.run(&[from]) > 1)
    }

    /// Calls `row` with every walk's offset at the start of each pass of the loop `along`.
    pub fn for_each_row(&self, along: usize, mut row: impl FnMut(&[i64])) {
        let mut offsets: SmallVec<[i64; 8]> = (0..self.walks()).map(|walk| self.offset(walk)).collect();
        let mut turns: SmallVec<[i64; 6]> = SmallVec::from_elem(0, self.rank);
        'rows: loop {
            row(&offsets);
            for axis in (0..self.rank).rev().filter(|&axis| axis != along) {
                let wraps = turns[axis] + 1 == self.data[axis];
                let moved = if wraps { -turns[axis] } else { 1 };
                turns[axis] += moved;
                for (walk, offset) in offsets.iter_mut().enumerate() {
                    *offset += moved * self.strides(walk)[axis];
                }
                if !wraps {
                    continue 'rows;
                }
            }
            return;
        }
    }

    /// Calls `row` with the length of each row of a tidy nest of two walks, and each walk's offset and step.
    #[inline]
    pub fn for_each_pair(&self, mut row: impl FnMut(usize, (i64, i64), (i64, i64))) {
        // Nearly all messages have one or two loops, and many are too short to pay for the general case.
        match (self.rank, &self.data[..]) {
            (1, &[len, a, a_step, b, b_step]) => row(len as usize, (a, a_step), (b, b_step)),
            (2, &[rows, len, a, a_down, a_step, b, b_down, b_step]) if self.row_axis() == 1 => {
                (0..rows).for_each(|i| row(len as usize, (a + i * a_down, a_step), (b + i * b_down, b_step)));
            }
            _ => {
                let axis = self.row_axis();
                let (len, a_step, b_step) =
                    (self.data[axis] as usize, self.strides(0)[axis], self.strides(1)[axis]);
                self.for_each_row(axis, |starts| row(len, (starts[0], a_step), (starts[1], b_step)));
            }
        }
    }

    /// The loop to run innermost in a tidy nest: the last, unless it is too short to pay for a call.
    pub fn row_axis(&self) -> usize {
        const SHORT: i64 = 8;
        let last = self.rank - 1;
        if self.data[last] >= SHORT {
            last
        } else {
            (0..self.rank).max_by_key(|&a| self.data[a]).unwrap_or(last)
        }
    }

    /// A nest of one walk, from each loop's extent and stride.
    #[cfg(test)]
    pub fn region(start: i64, axes: &[(i64, i64)]) -> Self {
        let (extents, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let mut nest = Self::new(&extents);
        nest.push(start, &strides);
        nest
    }

    #[cfg(test)]
    pub fn points(&self) -> Vec<Vec<i64>> {
        let mut points = Vec::new();
        self.for_each_row(usize::MAX, |offsets| points.push(offsets.to_vec()));
        points
    }
}
