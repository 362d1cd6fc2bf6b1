//! The cost of element-wise maps: their operands' exchange, and each tile's regions.

use vertices::cost::{Regions, Work};

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::map_forms::{Broadcast, Form, Forms};
use super::pricer::Pricer;
use super::tile_bytes::combined_by_tile;
use crate::program::Map;
use crate::tensor::Tensor;
use crate::tiling::{by_tile, is_aligned, map_job, shares_of};

impl Pricer<'_> {
    pub(super) fn maps(&mut self, maps: &[Map]) {
        let (mut exchange, mut set) = (Exchange::new(self.target), ComputeSet::default());
        let mut scalars: Vec<(&Tensor, Vec<u32>)> = Vec::new();
        let mut kinds: Vec<SameVertex> = Vec::new();
        for map in maps {
            let known = kinds.iter().position(|kind| *kind.work == map.work).unwrap_or_else(|| {
                kinds.push(SameVertex { work: &map.work, aligned: Vec::new(), scattered: Vec::new() });
                kinds.len() - 1
            });
            let kind = &mut kinds[known];
            let tiles: Vec<u32> = if is_aligned(map, self.layouts) {
                let shares = self.layouts[map.out.var].shares();
                kind.aligned.extend(shares.iter().map(|share| (share.tile, share.len)));
                shares.iter().map(|share| share.tile).collect()
            } else {
                self.scattered(map, &mut exchange, &mut set, &mut kind.scattered)
            };
            for scalar in map.inputs_where(true) {
                match scalars
                    .iter_mut()
                    .find(|(other, _)| other.var == scalar.var && other.walks_like(scalar))
                {
                    Some((_, receivers)) => receivers.extend(&tiles),
                    None => scalars.push((scalar, tiles.clone())),
                }
            }
        }
        for (scalar, mut tiles) in scalars {
            tiles.sort_unstable();
            tiles.dedup();
            self.send_scalar(&mut exchange, scalar, &tiles);
        }
        self.add_exchange(exchange);
        for SameVertex { work, aligned, mut scattered } in kinds {
            // Merged variables lie end to end on each tile, so they make one region.
            let aligned = combined_by_tile(aligned, u64::saturating_add)
                .into_iter()
                .map(|(tile, len)| (tile, Regions::contiguous(len)));
            if scattered.is_empty() {
                self.place(&mut set, work, aligned.map(|(tile, regions)| (tile, [regions])));
            } else {
                scattered.extend(aligned);
                self.place(&mut set, work, by_tile(scattered));
            }
        }
        self.add_compute_set(&set);
    }

    /// Delivers the messages of a map that needs a plan, and notes its regions. Returns its tiles.
    fn scattered(
        &mut self,
        map: &Map,
        exchange: &mut Exchange,
        set: &mut ComputeSet,
        regions: &mut Vec<(u32, Regions)>,
    ) -> Vec<u32> {
        let operands: Vec<&Tensor> = map.inputs_where(false).collect();
        let used_twice = |(number, operand): (usize, &&Tensor)| {
            operands[..number].iter().any(|other| other.var == operand.var)
        };
        let overlapping =
            operands.iter().any(|operand| operand.repeats()) || operands.iter().enumerate().any(used_twice);
        let delivery = if overlapping { Delivery::Overlapping } else { Delivery::Exclusive };
        let (mut tiles, mut last) = (Vec::new(), None::<(Forms, Form)>);
        let (mut copies, mut transposes) = (Vec::new(), Vec::new());
        let mut broadcasts: Vec<(Work, Vec<_>)> = Vec::new();
        for (tile, pieces) in shares_of(&map.out, self.layouts) {
            let job = map_job(map, self.layouts, tile, &pieces);
            exchange.deliver(&job.messages, &[tile], delivery);
            let forms = Forms::of(self.layouts, map, &operands, &job, &pieces);
            // Neighbouring tiles mostly have the same to choose from.
            let form = match &last {
                Some((known, form)) if *known == forms => *form,
                _ => forms.choose(self.target, map),
            };
            let Forms { staged, in_place, broadcast } = &last.insert((forms, form)).0;
            let inbox = (job.inbox_bytes > 0).then_some((tile, job.inbox_bytes));
            let if_any = |regions: &Vec<Regions>| (!regions.is_empty()).then(|| (tile, regions.clone()));
            match (form, broadcast) {
                (Form::Staged, _) => {
                    regions.push((tile, staged.whole));
                    self.buffers.push((tile, staged.bytes.max(job.inbox_bytes)));
                    copies.extend(if_any(&staged.copies));
                    transposes.extend(if_any(&staged.transposed));
                }
                (Form::Broadcast, Some(Broadcast { work, rows, copies: first })) => {
                    copies.extend(if_any(first));
                    match broadcasts.last_mut().filter(|(known, _)| known == work) {
                        Some((_, tiles)) => tiles.push((tile, rows.clone())),
                        None => broadcasts.push((work.clone(), vec![(tile, rows.clone())])),
                    }
                    self.buffers.extend(inbox);
                }
                _ => {
                    regions.extend(in_place.iter().map(|&own| (tile, own)));
                    self.buffers.extend(inbox);
                }
            }
            tiles.push(tile);
        }
        broadcasts.into_iter().for_each(|(work, tiles)| self.place(set, &work, tiles));
        self.place(set, &Work::Copy(map.out.ty), copies);
        self.place(set, &Work::Transpose(map.out.ty), transposes);
        tiles
    }
}

/// The maps of one step that use the same vertex.
struct SameVertex<'a> {
    work: &'a Work,
    aligned: Vec<(u32, u64)>,
    scattered: Vec<(u32, Regions)>,
}
