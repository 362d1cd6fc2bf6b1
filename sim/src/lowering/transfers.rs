//! Brings a value to a later stage: from a stash if that stage's IPU has had it, and otherwise over the links.

use backend::error::Result;
use backend::program::Role;
use backend::tensor::{Index, Tensor};
use isa::ElementType::U32;
use model::ir::ValueId;

use super::state::Lowering;
use crate::graph::Graph;

impl Lowering<'_> {
    /// The current stage's tensor for a value that an earlier stage has, if one does.
    pub fn fetch(&mut self, graph: &mut Graph, value: ValueId) -> Result<Option<Tensor>> {
        let current = self.finished.len();
        if !self.finished.iter().any(|stage| stage.tensors.contains_key(&value)) {
            return Ok(None);
        }
        self.bring(graph, value, current).map(Some)
    }

    fn bring(&mut self, graph: &mut Graph, value: ValueId, to: usize) -> Result<Tensor> {
        if let Some(tensor) = self.finished.get(to).and_then(|stage| stage.tensors.get(&value)) {
            return Ok(tensor.clone());
        }
        let ipu = self.stage_ipus[to];
        let holds =
            |&from: &usize| self.stage_ipus[from] == ipu && self.finished[from].tensors.contains_key(&value);
        let stashed_by = (0..to).rfind(holds);
        // Data only ever moves to the next stage, so each one between passes it on.
        let source = self.bring(graph, value, stashed_by.unwrap_or(to - 1))?;
        let tensor = graph.on_ipu(ipu, |graph| graph.temporary_like(&*source.name, source.ty, &source))?;
        graph.variables[tensor.var].kind = graph.variables[source.var].kind;
        match stashed_by {
            Some(from) if source.elements() > 0 => self.stash(graph, (from, &source), (to, &tensor))?,
            Some(_) => {}
            None => self.links.push((tensor.clone(), source)),
        }
        if let Some(stage) = self.finished.get_mut(to) {
            stage.tensors.insert(value, tensor.clone());
        }
        Ok(tensor)
    }

    /// A ring with an entry for each round that a micro-batch spends between two stages. No data leaves its tile.
    fn stash(
        &mut self,
        graph: &mut Graph,
        (from, source): (usize, &Tensor),
        (to, restored): (usize, &Tensor),
    ) -> Result<()> {
        let (entries, layout) = (to - from + 1, graph.fix_layout(source.var));
        let (label, shape) = (format!("{} (stash)", source.name), [entries, source.var_len as usize]);
        let layout = graph.layouts.intern(layout.stacked(entries as u64));
        let ring = graph.on_ipu(self.stage_ipus[to], |graph| {
            graph.temporary_in(&label, source.ty, &shape, &[0, 1], layout)
        });
        graph.variables[ring.var].kind = graph.variables[source.var].kind;
        self.stashes.push(ring.var);

        let flat = |tensor: &Tensor| tensor.permute(&tensor.storage_order()).flatten();
        self.append_to(graph, from, "stash", |graph| {
            at_next_entry(graph, &ring, |graph, entry| graph.copy(entry, &flat(source)))
        })?;
        self.append_to(graph, to, "restore", |graph| {
            at_next_entry(graph, &ring, |graph, entry| graph.copy(&flat(restored), entry))
        })
    }

    /// Appends an op to the current stage, or to the end of one that is finished.
    fn append_to(
        &mut self,
        graph: &mut Graph,
        stage: usize,
        label: &str,
        build: impl FnOnce(&mut Graph) -> Result<()>,
    ) -> Result<()> {
        let Some(finished) = self.finished.get_mut(stage) else { return graph.op(label, build) };
        let nodes =
            graph.on_ipu(self.stage_ipus[stage], |graph| graph.scope_body(|graph| graph.op(label, build)))?;
        finished.nodes.extend(nodes);
        Ok(())
    }
}

/// As in PopART, each stash and each restore has a counter of its own.
fn at_next_entry(
    graph: &mut Graph,
    ring: &Tensor,
    copy: impl FnOnce(&mut Graph, &Tensor) -> Result<()>,
) -> Result<()> {
    let counter =
        graph.add_variable("stash counter", U32, &[], graph.dithered(ring.shape()), Role::Declared)?;
    copy(graph, &ring.index(&[Index::Dynamic { index: counter.clone(), offset: 0 }])?)?;
    graph.increment_mod(&counter, None, 1.0, ring.shape()[0] as f64)
}
