//! The cost of element-wise maps: their operands' exchange, and each tile's regions.

use isa::ElementType;
use smallvec::SmallVec;
use vertices::cost::{Regions, Repeating, Work, price};
use vertices::formula::{Binary, Op};

use super::compute_set::ComputeSet;
use super::exchange::{Delivery, Exchange};
use super::pricer::{Pricer, runs};
use super::tile_bytes::combined_by_tile;
use crate::geometry::{Nest, through};
use crate::program::Map;
use crate::tensor::{INDEX, PLACE, Tensor};
use crate::tiling::{FIRST_OPERAND, Region, TileJob, by_tile, is_aligned, lines_up, map_job, shares_of};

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
        let (mut tiles, mut copies) = (Vec::new(), Vec::new());
        for (tile, pieces) in shares_of(&map.out, self.layouts) {
            let job = map_job(map, self.layouts, tile, &pieces);
            exchange.deliver(&job.messages, &[tile], delivery);
            let in_place = self.regions_in_place(map, &operands, &job, &pieces);
            let staged = Staged::of(map, &operands, &job, &pieces);
            let broadcast = self.broadcast_vertex(map, &operands, &job, (&pieces, &in_place));
            let (work, direct) =
                broadcast.as_ref().map_or((&map.work, &in_place), |(work, rows)| (work, rows));
            if staged.beats(self, map, work, direct) {
                regions.push((tile, staged.whole));
                self.buffers.push((tile, staged.bytes.max(job.inbox_bytes)));
                copies.push((tile, staged.copies));
            } else {
                match broadcast {
                    Some((work, rows)) => self.place(set, &work, [(tile, rows)]),
                    None => regions.extend(in_place.into_iter().map(|own| (tile, own))),
                }
                self.buffers.extend((job.inbox_bytes > 0).then_some((tile, job.inbox_bytes)));
            }
            tiles.push(tile);
        }
        self.place(set, &Work::Copy(map.out.ty), copies);
        tiles
    }

    /// PopLibs' vertex for the way in which an operand repeats on this tile, with its rows, if it has one and that is faster.
    fn broadcast_vertex(
        &self,
        map: &Map,
        operands: &[&Tensor],
        job: &TileJob,
        (pieces, regions): (&[Nest], &[Regions]),
    ) -> Option<(Work, Vec<Regions>)> {
        use Binary::{Add, Multiply, Subtract};
        let (Work::Map { formula, .. }, ty) = (&map.work, map.out.ty) else { return None };
        let Op::Binary(op @ (Add | Subtract | Multiply), ..) = formula.nodes.last()?.op else { return None };
        let operand = match operands {
            _ if formula.operations() > 1 || !ty.is_float() => return None,
            [full, repeated] if !full.repeats() && repeated.repeats() => FIRST_OPERAND + 1,
            [repeated, full] if !full.repeats() && repeated.repeats() && op != Subtract => FIRST_OPERAND,
            _ => return None,
        };
        let is_constant_along_rows = |Region { nest, .. }: &Region| {
            (0..nest.rank()).all(|axis| {
                nest.extents()[axis] == 1
                    || nest.strides(PLACE)[axis] != 1
                    || nest.strides(operand)[axis] == 0
            })
        };
        let repeating = match job.regions.iter().all(is_constant_along_rows) {
            true => Repeating::ValueForEachRow,
            false if ty == ElementType::F16 => Repeating::VectorAlongRows,
            false => return None,
        };
        let work = Work::BroadcastVector(op, repeating, ty);
        let full = 1 - (operand - FIRST_OPERAND);
        let is_in_place = lines_up(operands[full], &map.out, self.layouts)
            || job.regions.iter().all(|region| arrives_in_place(region, full));
        let rows = if is_in_place { rows_of(operands[1 - full], pieces) } else { regions.to_vec() };
        let cycles = |work: &Work, regions: &[Regions]| price(self.target, work, regions).cycles.total();
        (cycles(&work, &rows) < cycles(&map.work, regions)).then_some((work, rows))
    }

    /// An exchange can put the runs that it brings end to end, so they break a region only if they repeat or scatter.
    fn regions_in_place(
        &self,
        map: &Map,
        operands: &[&Tensor],
        job: &TileJob,
        pieces: &[Nest],
    ) -> Vec<Regions> {
        let repeats: SmallVec<[bool; 8]> = operands.iter().map(|operand| operand.repeats()).collect();
        let aligned: SmallVec<[bool; 8]> =
            operands.iter().map(|operand| lines_up(operand, &map.out, self.layouts)).collect();
        let walks = |region: &Region| -> SmallVec<[usize; 8]> {
            let breaking = (0..operands.len()).filter(|&operand| {
                repeats[operand] || !(aligned[operand] || arrives_in_place(region, operand))
            });
            [PLACE].into_iter().chain(breaking.map(|operand| FIRST_OPERAND + operand)).collect()
        };
        match job.regions.iter().all(|region| walks(region).len() == 1) {
            true => pieces.iter().map(|piece| runs(piece, &[PLACE])).collect(),
            false => job.regions.iter().map(|region| runs(&region.nest, &walks(region))).collect(),
        }
    }
}

/// The rows in which an operand repeats. The exchange gathers its values, so their own tiles do not cut the rows.
fn rows_of(repeated: &Tensor, pieces: &[Nest]) -> Vec<Regions> {
    let mut rows = Vec::new();
    for piece in pieces {
        through(&repeated.layers, piece.clone(), INDEX, &mut |part| {
            rows.push(runs(&part.tidy(PLACE), &[PLACE, FIRST_OPERAND]));
        });
    }
    rows
}

fn arrives_in_place(region: &Region, operand: usize) -> bool {
    region.received[operand] && !region.nest.scatters(FIRST_OPERAND + operand, PLACE)
}

/// The maps of one step that use the same vertex.
struct SameVertex<'a> {
    work: &'a Work,
    aligned: Vec<(u32, u64)>,
    scattered: Vec<(u32, Regions)>,
}

/// The other way to run a fragmented map: copy its operands into buffers, run over those, and copy the result back.
struct Staged {
    whole: Regions,
    copies: Vec<Regions>,
    bytes: u64,
}

impl Staged {
    fn of(map: &Map, operands: &[&Tensor], job: &TileJob, pieces: &[Nest]) -> Self {
        let elements = pieces.iter().map(Nest::elements).sum();
        let mut staged = Self { whole: Regions::contiguous(elements), copies: Vec::new(), bytes: 0 };
        let contiguous = matches!(pieces, [piece] if piece.run(&[PLACE]) == elements);
        if !contiguous {
            staged.copies.extend(pieces.iter().map(|piece| runs(piece, &[PLACE])));
            staged.bytes += elements * map.out.ty.size() as u64;
        }
        for (number, operand) in operands.iter().enumerate() {
            let beside_result = |nest: &Nest| nest.walk(FIRST_OPERAND + number) == nest.walk(PLACE);
            if contiguous
                && job.regions.iter().all(|region| !region.received[number] && beside_result(&region.nest))
            {
                continue;
            }
            let repeats = operand.repeats();
            let copied = job.regions.iter().filter(|region| repeats || !arrives_in_place(region, number));
            staged.copies.extend(copied.map(|region| runs(&region.nest, &[PLACE, FIRST_OPERAND + number])));
            staged.bytes += elements * operand.ty.size() as u64;
        }
        staged
    }

    /// It wins if it is faster, or if the regions' own state would be large and outweigh its buffers.
    fn beats(&self, pricer: &Pricer, map: &Map, work: &Work, in_place: &[Regions]) -> bool {
        // Both are inferred. The first is not the target's count of workers, or a chip with more of them could
        // lose the faster way.
        const FEW_REGIONS: u64 = 6;
        const SMALL_STATE_BYTES: u64 = 4096;
        if in_place.iter().map(|regions| regions.count).sum::<u64>() <= FEW_REGIONS {
            return false;
        }
        let direct = price(pricer.target, work, in_place);
        let copying = price(pricer.target, &Work::Copy(map.out.ty), &self.copies).cycles;
        let cycles = (price(pricer.target, &map.work, &[self.whole]).cycles + copying).total();
        cycles < direct.cycles.total() || self.bytes.max(SMALL_STATE_BYTES) < direct.state_bytes
    }
}
