//! The tile that a schedule is made for: its workers, its vectors and the launch of its vertices.

use isa::{Bundle, Class, ElementType, Evidence, Parameter, Pipeline, Target};

/// The data path for which the vendor's loops are written.
const REFERENCE_PATH_BYTES: u64 = 8;

#[derive(Clone)]
pub struct Tile<'t> {
    blank: Pipeline<'t>,
    terms: Terms,
    path_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Terms {
    /// Count the vertex alone, as the vendor's estimators do.
    Vendor,
    /// Also count the measured launch, and the work that the vendor's estimators leave out.
    Run,
}

/// The vertices chosen for a piece of work, and the code of the slowest.
pub struct Schedule<'t> {
    pub pipeline: Pipeline<'t>,
    /// How the work is laid out, such as `1D`.
    pub form: &'static str,
    pub vertices: u64,
    /// How many workers have something to do.
    pub workers: u64,
    pub state_bytes: u64,
    pub code_bytes: u64,
}

impl<'t> Tile<'t> {
    pub fn new(blank: Pipeline<'t>, terms: Terms) -> Self {
        Self { path_bytes: blank.target().data_path_bytes(), blank, terms }
    }

    /// The best schedule over the vector widths, since a wide data path can still run a narrower loop.
    pub fn fastest(mut self, schedule: impl Fn(&Self) -> Schedule<'t>) -> Schedule<'t> {
        let mut best = schedule(&self);
        while self.path_bytes > REFERENCE_PATH_BYTES {
            self.path_bytes /= 2;
            best = best.or_faster(schedule(&self));
        }
        best
    }

    pub fn target(&self) -> &'t Target {
        self.blank.target()
    }

    pub fn pipeline(&self) -> Pipeline<'t> {
        self.blank.fork()
    }

    pub fn workers(&self) -> u64 {
        self.target().workers().into()
    }

    pub fn path_bytes(&self) -> u64 {
        self.path_bytes
    }

    pub fn in_vendors_terms(&self) -> bool {
        self.terms == Terms::Vendor
    }

    /// The elements in a trip of a loop that takes `reference` of them on a 64-bit data path.
    /// The arithmetic units are taken to be as wide as the path. A scalar loop stays scalar.
    pub fn lanes(&self, reference: u64) -> u64 {
        if reference == 1 { 1 } else { (reference * self.path_bytes / REFERENCE_PATH_BYTES).max(1) }
    }

    pub fn width(&self, ty: ElementType) -> u64 {
        self.lanes(reference_width(ty))
    }

    /// Returns the whole trips over `len` elements, for a loop with `tails.len()` lanes on a 64-bit path, and
    /// the slots for what is left over.
    pub fn trips_and_tail(&self, len: u64, tails: &[u32]) -> (u64, u32) {
        let reference = tails.len() as u64;
        let lanes = self.lanes(reference);
        let leftover = (len % lanes * reference).div_ceil(lanes).min(reference - 1);
        (len / lanes, tails[leftover as usize])
    }

    /// Starts the workers. The vendor's estimate for that is `vendor_cycles`, which differs from vertex to
    /// vertex.
    pub fn launch(&self, pipeline: &mut Pipeline, vendor_cycles: u32) {
        match self.terms {
            Terms::Vendor => pipeline.run("launch", &[supervisor(vendor_cycles)], 1, Evidence::Vendor),
            Terms::Run => pipeline.wait("launch", self.target().cycles(Parameter::WorkerLaunchCycles)),
        }
    }

    /// A pipeline on which the workers have been started.
    pub fn launched(&self, vendor_cycles: u32) -> Pipeline<'t> {
        let mut pipeline = self.pipeline();
        self.launch(&mut pipeline, vendor_cycles);
        pipeline
    }
}

impl<'t> Schedule<'t> {
    pub fn idle(tile: &Tile<'t>) -> Self {
        Self { vertices: 0, ..Self::single(tile.pipeline(), "idle", 0, 0) }
    }

    /// Makes the schedule of one vertex, whose code is all in `pipeline`.
    pub fn single(pipeline: Pipeline<'t>, form: &'static str, workers: u64, state_bytes: u64) -> Self {
        Self { code_bytes: code_bytes(&pipeline), pipeline, form, vertices: 1, workers, state_bytes }
    }

    pub fn or_faster(self, other: Self) -> Self {
        if other.pipeline.cycles().total() < self.pipeline.cycles().total() { other } else { self }
    }
}

pub fn slower<'t>(a: Pipeline<'t>, b: Pipeline<'t>) -> Pipeline<'t> {
    if b.cycles().total() > a.cycles().total() { b } else { a }
}

pub fn code_bytes(pipeline: &Pipeline) -> u64 {
    pipeline.instructions().saturating_mul(4)
}

/// The elements in a 64-bit vector.
pub const fn reference_width(ty: ElementType) -> u64 {
    REFERENCE_PATH_BYTES / ty.size() as u64
}

/// Slots of a worker's bookkeeping: reading its state, dividing the work, stepping pointers.
pub const fn alu(slots: u32) -> Bundle {
    Bundle::one(Class::Alu).times(slots)
}

/// Makes a bundle that stands for `cycles` of the supervisor's bookkeeping.
pub const fn supervisor(cycles: u32) -> Bundle {
    Bundle::one(Class::SupervisorAlu).times(cycles)
}

pub const LOAD: Bundle = Bundle::one(Class::Load);
pub const STORE: Bundle = Bundle::one(Class::Store);
pub const BRANCH: Bundle = Bundle::one(Class::Branch);

/// Memory is written a word at a time, so a narrower element is merged into the word that holds it.
pub const MERGE_SLOTS: u32 = 3;
