//! What stays on each tile for the whole run, besides data.

use rustc_hash::FxHashMap;

use super::prices::Prices;
use crate::price::StepCode;
use crate::program::LoweredProgram;

/// Each list has the bytes on each tile.
pub(super) struct CodeSize {
    vertex_state: Vec<u64>,
    code: Vec<u64>,
    exchange_code: Vec<u64>,
}

impl CodeSize {
    /// A step counts once, however often its function is called.
    pub fn of(program: &LoweredProgram, prices: &Prices) -> Self {
        let tiles = program.target.tiles() as usize;
        let mut size =
            Self { vertex_state: vec![0; tiles], code: vec![0; tiles], exchange_code: vec![0; tiles] };
        let (mut common_bytes, mut has_codelet) = (0, FxHashMap::<&str, Vec<bool>>::default());
        let with_own_code = prices.order.iter().filter(|&&step| !program.steps[step].unrolled);
        for StepCode { vertex_state, exchange, control, common_bytes: common, codelets } in
            with_own_code.filter_map(|&step| prices.get(step)).map(|priced| &priced.price.code)
        {
            vertex_state.add_to(&mut size.vertex_state);
            exchange.add_to(&mut size.exchange_code);
            control.add_to(&mut size.code);
            common_bytes += common;
            for (name, users) in codelets {
                let has = has_codelet.entry(name).or_insert_with(|| vec![false; tiles]);
                let new_users = users.iter().filter(|&(tile, _)| !std::mem::replace(&mut has[tile], true));
                new_users.for_each(|(tile, bytes)| size.code[tile] += bytes);
            }
        }
        size.code.iter_mut().for_each(|bytes| *bytes += common_bytes);
        size
    }

    /// The bytes on one tile, under their names in the summary.
    pub fn on(&self, tile: usize) -> [(&'static str, u64); 3] {
        [
            ("vertex_state", self.vertex_state[tile]),
            ("code", self.code[tile]),
            ("exchange_code", self.exchange_code[tile]),
        ]
    }
}
