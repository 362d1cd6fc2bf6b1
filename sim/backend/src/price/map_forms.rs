//! The ways in which one tile can run a map whose operands do not line up with its result.

use isa::{ElementType, Target};
use smallvec::SmallVec;
use vertices::cost::{Regions, Repeating, Work, price};
use vertices::formula::{Binary, Op};

use super::pricer::runs;
use crate::geometry::{Nest, through};
use crate::program::{Layouts, Map};
use crate::tensor::{INDEX, PLACE, Tensor};
use crate::tiling::{FIRST_OPERAND, Region, TileJob, lines_up};

#[derive(PartialEq)]
pub(super) struct Forms {
    pub in_place: Vec<Regions>,
    pub broadcast: Option<(Work, Vec<Regions>)>,
    pub staged: Staged,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    InPlace,
    Broadcast,
    Staged,
}

impl Forms {
    /// `pieces` are the tile's parts of the result.
    pub fn of(layouts: &Layouts, map: &Map, operands: &[&Tensor], job: &TileJob, pieces: &[Nest]) -> Self {
        let in_place = regions_in_place(layouts, map, operands, job, pieces);
        let broadcast = broadcast_vertex(layouts, map, operands, job, (pieces, &in_place));
        Self { in_place, broadcast, staged: Staged::of(map, operands, job, pieces) }
    }

    /// The fastest. Staging also wins if the regions' own state would be large and outweigh its buffers.
    pub fn choose(&self, target: &Target, map: &Map) -> Form {
        // Both are inferred. The first is not the target's count of workers, or a chip with more of them could
        // lose the faster way.
        const FEW_REGIONS: u64 = 6;
        const SMALL_STATE_BYTES: u64 = 4096;
        let in_place = (Form::InPlace, &map.work, &self.in_place);
        let broadcast = self.broadcast.iter().map(|(work, rows)| (Form::Broadcast, work, rows));
        let priced = |(form, work, regions): (Form, &Work, &Vec<Regions>)| {
            (form, price(target, work, regions), regions.iter().map(|regions| regions.count).sum::<u64>())
        };
        let (form, direct, regions) = broadcast.map(priced).fold(priced(in_place), |best, other| {
            if other.1.cycles.total() < best.1.cycles.total() { other } else { best }
        });
        if regions <= FEW_REGIONS {
            return form;
        }
        let Staged { whole, copies, transposed, bytes } = &self.staged;
        let running = price(target, &map.work, &[*whole]).cycles.total();
        let moving = |work: Work, regions: &[Regions]| price(target, &work, regions).cycles.total();
        let staged = || {
            running + moving(Work::Copy(map.out.ty), copies) + moving(Work::Transpose(map.out.ty), transposed)
        };
        let is_faster = running < direct.cycles.total() && staged() < direct.cycles.total();
        if is_faster || *bytes.max(&SMALL_STATE_BYTES) < direct.state_bytes { Form::Staged } else { form }
    }
}

/// PopLibs' vertex for the way in which an operand repeats on this tile, with its rows, if it has one.
fn broadcast_vertex(
    layouts: &Layouts,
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
            nest.extents()[axis] == 1 || nest.strides(PLACE)[axis] != 1 || nest.strides(operand)[axis] == 0
        })
    };
    let repeating = match job.regions.iter().all(is_constant_along_rows) {
        true => Repeating::ValueForEachRow,
        false if ty == ElementType::F16 => Repeating::VectorAlongRows,
        false => return None,
    };
    let work = Work::BroadcastVector(op, repeating, ty);
    let full = 1 - (operand - FIRST_OPERAND);
    let is_in_place = lines_up(operands[full], &map.out, layouts)
        || job.regions.iter().all(|region| arrives_in_place(region, full));
    let rows = if is_in_place { rows_of(operands[1 - full], pieces) } else { regions.to_vec() };
    Some((work, rows))
}

/// An exchange can put the runs that it brings end to end, so they break a region only if they repeat or scatter.
fn regions_in_place(
    layouts: &Layouts,
    map: &Map,
    operands: &[&Tensor],
    job: &TileJob,
    pieces: &[Nest],
) -> Vec<Regions> {
    let repeats: SmallVec<[bool; 8]> = operands.iter().map(|operand| operand.repeats()).collect();
    let aligned: SmallVec<[bool; 8]> =
        operands.iter().map(|operand| lines_up(operand, &map.out, layouts)).collect();
    let walks = |region: &Region| -> SmallVec<[usize; 8]> {
        let breaking = (0..operands.len())
            .filter(|&operand| repeats[operand] || !(aligned[operand] || arrives_in_place(region, operand)));
        [PLACE].into_iter().chain(breaking.map(|operand| FIRST_OPERAND + operand)).collect()
    };
    match job.regions.iter().all(|region| walks(region).len() == 1) {
        true => pieces.iter().map(|piece| runs(piece, &[PLACE])).collect(),
        false => job.regions.iter().map(|region| runs(&region.nest, &walks(region))).collect(),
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

/// The other way to run a fragmented map: copy its operands into buffers, run over those, and copy the result back.
#[derive(PartialEq)]
pub(super) struct Staged {
    pub whole: Regions,
    pub copies: Vec<Regions>,
    /// PopLibs calls its transposing vertex for an operand that lies the other way, unless that repeats.
    pub transposed: Vec<Regions>,
    pub bytes: u64,
}

impl Staged {
    fn of(map: &Map, operands: &[&Tensor], job: &TileJob, pieces: &[Nest]) -> Self {
        let elements = pieces.iter().map(Nest::elements).sum();
        let mut staged = Self {
            whole: Regions::contiguous(elements),
            copies: Vec::new(),
            transposed: Vec::new(),
            bytes: 0,
        };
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
            for Region { nest, .. } in copied {
                let walk = FIRST_OPERAND + number;
                // A slice with a step scatters too, but it has no runs and leaves elements out.
                let is_transposed = !repeats
                    && nest.scatters(walk, PLACE)
                    && (nest.run(&[walk]) > 1 || operand.covers_variable());
                let moved = if is_transposed { &mut staged.transposed } else { &mut staged.copies };
                moved.push(runs(nest, &[PLACE, walk]));
            }
            staged.bytes += elements * operand.ty.size() as u64;
        }
        staged
    }
}
