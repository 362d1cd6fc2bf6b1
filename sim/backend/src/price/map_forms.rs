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
    pub broadcast: Option<Broadcast>,
    pub staged: Staged,
}

/// A vertex that keeps a repeating operand in registers.
#[derive(PartialEq)]
pub(super) struct Broadcast {
    pub work: Work,
    pub rows: Vec<Regions>,
    /// What must be copied first, where the operand's vectors lie across the rows.
    pub copies: Vec<Regions>,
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
        let cycles = |work: &Work, regions: &[Regions]| price(target, work, regions).cycles.total();
        let (copy, transpose) = (Work::Copy(map.out.ty), Work::Transpose(map.out.ty));
        let priced = |form: Form, work: &Work, regions: &[Regions], copies: &[Regions]| {
            let own = price(target, work, regions);
            let count: u64 = regions.iter().map(|regions| regions.count).sum();
            (form, own.cycles.total() + cycles(&copy, copies), own.state_bytes, count)
        };
        let in_place = priced(Form::InPlace, &map.work, &self.in_place, &[]);
        let broadcast = self
            .broadcast
            .as_ref()
            .map(|Broadcast { work, rows, copies }| priced(Form::Broadcast, work, rows, copies));
        let (form, direct, state_bytes, regions) =
            broadcast.filter(|other| other.1 < in_place.1).unwrap_or(in_place);
        if regions <= FEW_REGIONS {
            return form;
        }
        let Staged { whole, copies, transposed, bytes } = &self.staged;
        let running = cycles(&map.work, &[*whole]);
        let is_faster =
            running < direct && running + cycles(&copy, copies) + cycles(&transpose, transposed) < direct;
        if is_faster || *bytes.max(&SMALL_STATE_BYTES) < state_bytes { Form::Staged } else { form }
    }
}

/// PopLibs' vertex for the way in which an operand repeats on this tile, with its rows, if it has one.
fn broadcast_vertex(
    layouts: &Layouts,
    map: &Map,
    operands: &[&Tensor],
    job: &TileJob,
    (pieces, regions): (&[Nest], &[Regions]),
) -> Option<Broadcast> {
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
    let parts = parts_of_repeated(operands[1 - full], pieces);
    let rows_of = |part: &Nest| runs(part, &[PLACE, FIRST_OPERAND]);
    let across = parts
        .iter()
        .filter(|part| repeating == Repeating::VectorAlongRows && rows_of(part).are_single_elements());
    let copies = across.map(|part| Regions::repeated(1, distinct_elements(part))).collect();
    let rows = if is_in_place { parts.iter().map(rows_of).collect() } else { regions.to_vec() };
    Some(Broadcast { work, rows, copies })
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

/// The pieces with a walk in a repeating operand's variable. The exchange gathers its values, so their own tiles cut nothing.
fn parts_of_repeated(repeated: &Tensor, pieces: &[Nest]) -> Vec<Nest> {
    let mut parts = Vec::new();
    for piece in pieces {
        through(&repeated.layers, piece.clone(), INDEX, &mut |part| parts.push(part.tidy(PLACE)));
    }
    parts
}

/// How many of its operand's elements such a part reads.
fn distinct_elements(part: &Nest) -> u64 {
    let loops = part.extents().iter().zip(part.strides(FIRST_OPERAND));
    loops.filter(|&(_, &stride)| stride != 0).map(|(&extent, _)| extent as u64).product()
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
