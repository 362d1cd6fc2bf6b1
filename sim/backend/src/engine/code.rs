//! Flat code with an explicit program counter, so that a replica can pause at a collective.

use std::ops::Range;
use std::sync::Arc;

use vertices::kernel::scalar;

use super::task::Task;
use crate::ids::{StepId, VarId};
use crate::program::{CollectiveStep, Counter, Requirement};
use crate::tensor::Tensor;

pub(super) struct FlatCode<'a> {
    pub instructions: Vec<Instruction>,
    /// For each instruction, the step that it came from.
    pub origins: Vec<Arc<str>>,
    pub tasks: Vec<Task<'a>>,
    pub loops: Vec<Loop<'a>>,
    pub switches: Vec<Switch>,
    pub parts: Vec<PipelinePart>,
    pub rendezvous: Vec<Rendezvous<'a>>,
    pub requirements: Vec<Requirement>,
    pub watched: Vec<&'a Tensor>,
    /// The slots' first values.
    pub slots: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Instruction {
    Scalar(scalar::ScalarInstruction),
    /// Starts a loop, or jumps past it if it makes no trips.
    Enter(u32),
    /// Ends a trip of a loop whose trips are known.
    Next {
        looping: u32,
        top: u32,
    },
    /// Comes after a steady loop, whose one trip stood for all of them, and ends that weighting.
    Leave(u32),
    /// Leaves a loop unless the slot is as expected.
    Test {
        looping: u32,
        slot: u32,
        expected: bool,
    },
    Jump(u32),
    Switch(u32),
    /// Jumps past a pipeline's part, unless it runs in this round.
    Part(u32),
    /// Jumps to `end` if the slot is set, and otherwise sets it.
    Once {
        slot: u32,
        end: u32,
    },
    /// Checks a slot against one of the requirements.
    Require {
        requirement: u32,
        slot: u32,
    },
    /// Collects the surprises of the scalar instructions before it.
    Collect,
    /// Stops the run unless one of the watched views is finite.
    Watch(u32),
    Task(u32),
    Release(VarId),
    Progress(u32),
    Rendezvous(u32),
    Stop,
}

pub(super) struct Loop<'a> {
    pub trips: Trips<'a>,
    /// The first instruction after it.
    pub exit: usize,
    pub body: LoopBody,
    /// The most trips that it can make, over the whole run, within `--max-cycles`. 0 if it could not stop.
    pub budget: u64,
}

pub(super) enum LoopBody {
    /// There is nothing to do, so the loop is skipped.
    Empty,
    /// It decides but changes no needed value, so every trip is like the first.
    Steady,
    /// Scalar instructions alone, which run without the outer dispatch.
    Scalar(Vec<scalar::ScalarInstruction>),
    General,
}

pub(super) enum Trips<'a> {
    Fixed(u64),
    Counted { site: usize, counter: &'a Counter, limit: u32 },
    Tested { site: usize },
}

pub(super) struct Switch {
    pub site: usize,
    pub slot: u32,
    /// Each case's bits with its arm, in order of bits. The last arm is the default.
    pub cases: Vec<(u32, usize)>,
    pub arms: Vec<usize>,
}

pub(super) struct PipelinePart {
    /// The loop whose trips are the pipeline's rounds.
    pub looping: usize,
    pub rounds: Range<u64>,
    /// The first instruction after it.
    pub end: usize,
}

pub(super) struct Rendezvous<'a> {
    pub name: Arc<str>,
    pub step: StepId,
    /// `None` if the replicas only have to get here together.
    pub collective: Option<&'a CollectiveStep>,
}

impl LoopBody {
    pub fn of(instructions: &[Instruction]) -> Self {
        use Instruction::{Part, Release, Rendezvous, Scalar, Task};
        let scalar =
            |instruction: &Instruction| if let Scalar(scalar) = *instruction { Some(scalar) } else { None };
        if instructions.iter().all(|instruction| matches!(instruction, Release(_) | Part(_))) {
            Self::Empty
        } else if !instructions
            .iter()
            .any(|instruction| matches!(instruction, Scalar(_) | Task(_) | Rendezvous(_)))
        {
            Self::Steady
        } else {
            instructions.iter().map(scalar).collect::<Option<_>>().map_or(Self::General, Self::Scalar)
        }
    }
}
