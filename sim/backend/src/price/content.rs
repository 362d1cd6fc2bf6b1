//! All that a step's price depends on. Steps on different tensors that lie alike have equal content.

use std::sync::Arc;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use crate::ids::VarId;
use crate::program::{Action, Layouts, LoweredProgram};
use crate::tensor::Tensor;

#[derive(PartialEq, Eq, Hash)]
pub struct StepContent {
    /// Its tensors have no names, and its variables are numbered from 0 as they first appear.
    pub action: Action,
    pub layouts: Layouts,
    pub replica_index: Option<VarId>,
    /// This is 1 unless the step is a collective.
    pub replicas: u32,
    /// The IPUs of a replica. This is 1 unless the step uses the links.
    pub ipus: u32,
    pub compute_tiles: u32,
}

impl StepContent {
    /// Also returns the program's variable for each of the content's.
    pub fn of(program: &LoweredProgram, action: &Action) -> (Self, IndexVec<VarId, VarId>) {
        let (mut action, mut renumbering) = (action.clone(), Renumbering::default());
        action.views_mut().into_iter().for_each(|view| renumbering.apply(view));
        if let Action::Amp(amp) = &mut action {
            amp.plan = Arc::default();
        }
        let content = Self {
            layouts: renumbering.originals.iter().map(|&var| program.layouts[var].clone()).collect(),
            replica_index: program.replica_index.and_then(|var| renumbering.numbers.get(&var).copied()),
            replicas: if matches!(action, Action::Collective(_)) { program.replicas } else { 1 },
            ipus: if matches!(action, Action::Collective(_) | Action::LinkCopy(_)) {
                program.ipus
            } else {
                1
            },
            compute_tiles: program.compute_tiles,
            action,
        };
        (content, renumbering.originals)
    }

    /// Roughly the host memory that it keeps alive.
    pub fn host_bytes(&self) -> usize {
        let mut views = if let Action::User(vertices) = &self.action { vertices.len() } else { 0 };
        self.action.for_each_operand(|_, _| views += 1);
        let largest_layout = self.layouts.iter().map(|layout| layout.host_bytes()).max();
        views * size_of::<Tensor>() + largest_layout.unwrap_or(0)
    }
}

#[derive(Default)]
struct Renumbering {
    numbers: FxHashMap<VarId, VarId>,
    originals: IndexVec<VarId, VarId>,
}

impl Renumbering {
    fn apply(&mut self, view: &mut Tensor) {
        view.var = *self.numbers.entry(view.var).or_insert_with(|| self.originals.push(view.var));
        (view.graph, view.name) = (0, Arc::default());
        view.shifts.iter_mut().for_each(|shift| self.apply(&mut shift.index));
    }
}
