//! Moves a variable between the host's array and its tiles' shares, for the steps whose bits depend on the tiles.

use crate::engine::context::RunContext;
use crate::engine::strided::transfer;
use crate::geometry::Nest;
use crate::tensor::Tensor;

/// Each nest's walks are the places to read and to write.
pub struct Dealing(Vec<Nest>);

impl Dealing {
    /// From the array to the shares, for the elements of this view. `None` if the host holds them so already.
    pub fn out_to_tiles(context: &RunContext, view: &Tensor) -> Option<Self> {
        let on_chip = &context.program.layouts[view.var];
        if *on_chip == context.layouts[view.var] || on_chip.is_in_order() {
            return None;
        }
        let mut moves = Vec::new();
        let whole = view.covers_variable().then(|| vec![Nest::line(view.var_len, &[0])]);
        for mut nest in whole.unwrap_or_else(|| view.footprint()) {
            let place = nest.duplicate(0);
            on_chip.locate(nest, place, &mut |tile, mut part| {
                part.walk_mut(place)[0] += on_chip.share_on(tile).map_or(0, |share| share.start as i64);
                moves.push(part.tidy(place));
            });
        }
        Some(Self(moves))
    }

    pub fn back_from_tiles(context: &RunContext, view: &Tensor) -> Option<Self> {
        let Self(moves) = Self::out_to_tiles(context, view)?;
        Some(Self(moves.iter().map(|nest| nest.select([1, 0])).collect()))
    }

    pub fn regions(&self) -> usize {
        self.0.len()
    }

    pub fn apply(&self, element_size: usize, from: &[u8], to: &mut [u8]) {
        self.0.iter().for_each(|nest| transfer(nest, element_size, from, to));
    }
}
