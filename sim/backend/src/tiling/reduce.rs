//! The tile-level work of a reduction's stages.

use vertices::cost::Regions;

use super::job::{TileJob, by_tile};
use super::partial_sums::partial_sum_jobs;
use crate::geometry::{Layer, Nest, locate, pack_walk};
use crate::program::{Layouts, Reduce, ReductionInputs, ReductionStage};
use crate::tensor::{INDEX, PLACE};

/// In a piece of a reduction, the walk that says which output each element belongs to. The other is [`PLACE`].
pub const OUTPUT: usize = 0;

/// What one tile holds of the elements that are to be combined.
#[derive(Clone)]
pub struct Holding {
    pub tile: u32,
    pub pieces: Vec<Nest>,
}

/// The inputs on each tile, in order of tile.
pub fn holdings(inputs: &ReductionInputs) -> Vec<Holding> {
    let Some(top) = inputs.layers.last() else { return Vec::new() };
    // A step along a reduced axis stays at the same output.
    let mut to_output = Layer { shape: top.shape.clone(), ..Layer::row_major(&inputs.kept) };
    let reduced = to_output.strides.iter_mut().zip(&inputs.kept).filter(|&(_, &extent)| extent == 1);
    reduced.for_each(|(stride, _)| *stride = 0);

    let mut pieces = Vec::new();
    locate(&inputs.layers, &inputs.layout, Nest::line(top.elements(), &[0]), INDEX, &mut |tile, piece| {
        to_output.apply(piece, INDEX, &mut |part| pieces.push((tile, part.tidy(PLACE))));
    });
    by_tile(pieces).into_iter().map(|(tile, pieces)| Holding { tile, pieces }).collect()
}

impl Holding {
    /// What the tile holds once it has reduced these pieces: one partial result for each of their outputs.
    pub fn reduced(mut self) -> Self {
        Self { pieces: pack_walk(&mut self.pieces, OUTPUT).0, ..self }
    }

    pub fn elements(&self) -> u64 {
        self.pieces.iter().map(Nest::elements).sum()
    }
}

/// Each tile's job, in order of tile. A region's walks are its places in the stage's `dst` and `src`.
pub fn reduce_jobs<'a>(reduce: &'a Reduce, layouts: &'a Layouts) -> Box<dyn Iterator<Item = TileJob> + 'a> {
    let across_tiles = match reduce.stage {
        ReductionStage::OnTiles => None,
        ReductionStage::AcrossTiles { after_on_tiles, groups } => Some((after_on_tiles, groups)),
        ReductionStage::OfMatMul => return Box::new(partial_sum_jobs(reduce, layouts)),
    };
    // For each tile of `dst`, what it combines and the tile that holds that.
    let mut wanted: Vec<Vec<(u32, Nest)>> = Vec::new();
    let mut want = |tile: u32, holder: u32, piece: Nest| {
        wanted.resize_with(wanted.len().max(tile as usize + 1), Vec::new);
        wanted[tile as usize].push((holder, piece));
    };
    for (number, mut holding) in (0..).zip(holdings(&reduce.inputs)) {
        let holder = holding.tile;
        match across_tiles {
            None => {
                pack_walk(&mut holding.pieces, OUTPUT);
                holding.pieces.into_iter().for_each(|piece| want(holder, holder, piece));
            }
            Some((after_on_tiles, groups)) => {
                let first_output = number % groups * reduce.inputs.outputs();
                for mut piece in if after_on_tiles { holding.reduced() } else { holding }.pieces {
                    piece.walk_mut(OUTPUT)[0] += first_output as i64;
                    layouts[reduce.dst.var].locate(piece, OUTPUT, &mut |tile, part| want(tile, holder, part));
                }
            }
        }
    }
    // A tile that gets nothing to combine still has to write the identity.
    let pieces_of = move |tile: u32| wanted.get_mut(tile as usize).map(std::mem::take).unwrap_or_default();
    let tiles = layouts[reduce.dst.var].shares().iter().map(|share| share.tile);
    let wanted = tiles.clone().zip(tiles.map(pieces_of));
    Box::new(wanted.map(|(tile, pieces)| TileJob::reading(tile, &reduce.src, pieces)))
}

/// The regions of a vertex that combines these pieces: one for each output, of the mean length.
pub fn reduction_regions<'n>(pieces: impl Iterator<Item = &'n Nest> + Clone, outputs: u64) -> Regions {
    let inputs: u64 = pieces.clone().map(Nest::elements).sum();
    let strided: u64 = pieces.filter(|nest| runs_across_outputs(nest)).map(Nest::elements).sum();
    Regions { strided: 2 * strided > inputs, ..Regions::repeated(inputs.div_ceil(outputs), outputs) }
}

/// Whether neighbouring inputs belong to different outputs, as when summing columns.
fn runs_across_outputs(nest: &Nest) -> bool {
    let moving = (0..nest.rank()).filter(|&axis| nest.extents()[axis] > 1);
    moving
        .min_by_key(|&axis| nest.strides(PLACE)[axis].abs())
        .is_some_and(|axis| nest.strides(OUTPUT)[axis] != 0)
}
