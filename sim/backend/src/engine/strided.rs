//! Moving elements between strided places.

use crate::geometry::Nest;

/// Copies the elements that a nest's first walk gives in `from` to where its second puts them in `to`.
pub(super) fn transfer(nest: &Nest, size: usize, from: &[u8], to: &mut [u8]) {
    nest.for_each_pair(|count, source, target| copy_row(size, count, from, source, to, target));
}

/// Each place is a first element and a step.
#[inline]
pub(super) fn copy_row(
    size: usize,
    count: usize,
    from: &[u8],
    source: (i64, i64),
    to: &mut [u8],
    target: (i64, i64),
) {
    if (source.1, target.1) == (1, 1) {
        let len = count * size;
        return to[target.0 as usize * size..][..len]
            .copy_from_slice(&from[source.0 as usize * size..][..len]);
    }
    match size {
        1 => copy_elements::<1>(count, from, source, to, target),
        2 => copy_elements::<2>(count, from, source, to, target),
        _ => copy_elements::<4>(count, from, source, to, target),
    }
}

fn copy_elements<const SIZE: usize>(
    count: usize,
    from: &[u8],
    source: (i64, i64),
    to: &mut [u8],
    target: (i64, i64),
) {
    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
    if (source.1, target.1) == (0, 1) {
        return to[target.0 as usize..][..count].fill(from[source.0 as usize]);
    }
    for element in 0..count as i64 {
        to[(target.0 + element * target.1) as usize] = from[(source.0 + element * source.1) as usize];
    }
}
