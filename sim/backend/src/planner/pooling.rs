//! Splits a pooling's batch, channels and result over the tiles. As in PopLibs, a window is never split.

use isa::{ElementType, Target};
use rustc_hash::FxHashMap;
use vertices::cost::{PoolVertex, Work, price};
use vertices::window::{Window, volume};

use crate::geometry::even_cuts;
use crate::interrupt;

/// The boundaries of the blocks along each of the five axes. It weighs the largest block's vertex and the bytes
/// that it receives.
pub fn plan_pooling(target: &Target, window: &Window, ty: ElementType, planes: [u64; 2]) -> Vec<Vec<u64>> {
    let ([batch, channels], field) = (planes, window.written().map(|extent| extent as u64));
    let grain = target.vector_width(ty).max(1);
    let extents = [batch, channels.div_ceil(grain), field[0], field[1], field[2]];
    let (work, mut prices) = (Work::Pool(PoolVertex::new(window, ty)), FxHashMap::default());
    let mut best = ((u64::MAX, u64::MAX), [1; 5]);
    for_each_split(&extents, [1; 5], 0, target.tiles().into(), &mut |split| {
        let [batch, grains, block @ ..] =
            std::array::from_fn::<_, 5, _>(|axis| extents[axis].div_ceil(split[axis]));
        let planes = batch * channels.min(grains * grain);
        // A block in the middle has its whole halo.
        let middle = std::array::from_fn(|axis| {
            let start = (field[axis] - block[axis]) / 2;
            start as usize..(start + block[axis]) as usize
        });
        let received = window.operands(&middle).iter().map(volume).sum::<usize>() as u64 * planes;
        let exchange = received * ty.size() as u64 / target.exchange_word_bytes();
        if exchange <= best.0.0 {
            let regions = PoolVertex::regions(planes, block);
            let vertex =
                prices.entry(regions).or_insert_with(|| price(target, &work, &[regions]).cycles.total());
            best = best.min(((vertex.saturating_add(exchange), split.iter().product()), split));
        }
    });
    let cuts = |(axis, (extent, parts)): (usize, (u64, u64))| {
        let cuts = even_cuts(0..extent, parts);
        cuts.map(|cut| if axis == 1 { channels.min(cut * grain) } else { cut }).collect()
    };
    extents.into_iter().zip(best.1).enumerate().map(cuts).collect()
}

/// Visits the splits over at most `tiles` in which one part fewer along any axis would make the largest block larger.
fn for_each_split(
    extents: &[u64; 5],
    mut split: [u64; 5],
    axis: usize,
    tiles: u64,
    visit: &mut impl FnMut([u64; 5]),
) {
    let Some(&extent) = extents.get(axis) else { return visit(split) };
    interrupt::check();
    while split[axis] <= tiles {
        for_each_split(extents, split, axis + 1, tiles / split[axis], visit);
        match extent.div_ceil(split[axis]) {
            1 => break,
            largest => split[axis] = extent.div_ceil(largest - 1),
        }
    }
}
