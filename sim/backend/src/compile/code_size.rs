//! What stays on each tile for the whole run, besides data.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::prices::Prices;
use crate::price::StepCode;
use crate::program::{Action, LoweredProgram};

/// Each list has the bytes on each tile.
pub(super) struct CodeSize {
    vertex_state: Vec<u64>,
    code: Vec<u64>,
    exchange_code: Vec<u64>,
}

impl CodeSize {
    /// A step counts once, however often its function is called. In a model, so do steps that do the same to tensors
    /// that lie alike, since PopART outlines single ops as well as blocks.
    pub fn of(program: &LoweredProgram, prices: &Prices, ipu: u32) -> Self {
        let tiles = program.target.tiles() as usize;
        let mut size =
            Self { vertex_state: vec![0; tiles], code: vec![0; tiles], exchange_code: vec![0; tiles] };
        let (mut common_bytes, mut has_codelet) = (0, FxHashMap::<&str, Vec<bool>>::default());
        let (compute_tiles, mut common_io_bytes) = (program.compute_tiles as usize, 0);
        let with_own_code = prices.order.iter().filter(|&&step| {
            let step = &program.steps[step];
            !step.unrolled && (step.ipu == ipu || matches!(step.action, Action::LinkCopy(_)))
        });
        let mut counted = FxHashSet::default();
        let prices = with_own_code.filter_map(|&step| prices.get(step)).map(|priced| &priced.price);
        let distinct =
            prices.filter(|price| !program.shares_equal_steps || counted.insert(Arc::as_ptr(price)));
        for StepCode { vertex_state, exchange, link_exchange, control, common_bytes: common, codelets } in
            distinct.map(|price| &price.code)
        {
            vertex_state.add_to(&mut size.vertex_state);
            exchange.add_to(&mut size.exchange_code);
            link_exchange
                .iter()
                .filter(|end| end.0 == ipu)
                .for_each(|end| end.1.add_to(&mut size.exchange_code));
            control.add_to(&mut size.code);
            common_bytes += common;
            // I/O tiles have a program of their own, with only the steps that they take part in.
            common_io_bytes += if exchange.end() > program.compute_tiles { *common } else { 0 };
            for (name, users) in codelets {
                let has = has_codelet.entry(name).or_insert_with(|| vec![false; tiles]);
                let new_users = users.iter().filter(|&(tile, _)| !std::mem::replace(&mut has[tile], true));
                new_users.for_each(|(tile, bytes)| size.code[tile] += bytes);
            }
        }
        size.code[..compute_tiles].iter_mut().for_each(|bytes| *bytes += common_bytes);
        size.code[compute_tiles..].iter_mut().for_each(|bytes| *bytes += common_io_bytes);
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
