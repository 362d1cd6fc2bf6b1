//! Aligned maps wait here, across loop trips too, and then run together over one cache-sized block at a time.
//!
//! They touch each variable place by place and only on its own tiles, so blocks are independent. Their scalars
//! were read when they joined, so scalar steps and broadcasts do not break the run.

mod group;

use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use vertices::kernel::Kernel;

use self::group::{LayoutGroup, QueuedMap, QueuedVariable};
use super::context::RunContext;
use super::memory::ReplicaMemory;
use super::surprises::Moment;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::geometry::Layout;
use crate::ids::VarId;

/// These bound the queue's memory, and the wait between two reports of progress.
const MOST_ENTRIES: usize = 1 << 15;
const MOST_WORK: u64 = 1 << 32;

/// `out = kernel(inputs)` on whole variables of one layout.
pub(super) struct Aligned {
    pub kernel: Arc<Kernel>,
    pub out: VarId,
    pub inputs: Vec<VarId>,
    pub operations: u64,
}

pub(super) struct Queue<'a> {
    context: &'a RunContext<'a>,
    groups: Vec<LayoutGroup<'a>>,
    group_of: FxHashMap<*const Layout, usize>,
    /// For each variable with queued work, its group and its place among that group's variables.
    places: IndexVec<VarId, Option<(u32, u32)>>,
    uniforms: Vec<u32>,
    entries: usize,
    work: u64,
}

impl<'a> Queue<'a> {
    pub fn new(context: &'a RunContext<'a>) -> Self {
        let places = index_vec![None; context.program.variables.len()];
        Self {
            context,
            groups: Vec::new(),
            group_of: FxHashMap::default(),
            places,
            uniforms: Vec::new(),
            entries: 0,
            work: 0,
        }
    }

    pub fn touches(&self, var: VarId) -> bool {
        self.places[var].is_some()
    }

    pub fn push(
        &mut self,
        memory: &mut ReplicaMemory,
        map: &'a Aligned,
        moment: Moment<'a>,
        scalars: &[u32],
        key: u64,
    ) -> Result<()> {
        let uniforms = self.uniforms.len();
        map.kernel
            .bind(scalars, key, &mut self.uniforms)
            .map_err(|fault| Error::fault(moment.step, fault))?;
        self.context.sightings.collect(moment);
        let len = self.context.layouts[map.out].elements();
        let number = *self.group_of.entry(Arc::as_ptr(&self.context.layouts[map.out])).or_insert_with(|| {
            self.groups.push(LayoutGroup { len: len as usize, variables: Vec::new(), entries: Vec::new() });
            self.groups.len() - 1
        });
        let group = &mut self.groups[number];
        let mut queued = |var: VarId, read_first: bool| {
            let (_, queued) = *self.places[var].get_or_insert_with(|| {
                group.variables.push(QueuedVariable {
                    var,
                    size: memory.element_size(var),
                    read_first,
                    is_written: false,
                    dead: false,
                });
                (number as u32, group.variables.len() as u32 - 1)
            });
            group.variables[queued as usize].dead = false;
            group.variables[queued as usize].is_written |= !read_first;
            queued
        };
        let inputs = map.inputs.iter().map(|&input| queued(input, true)).collect();
        let out = queued(map.out, false);
        group.entries.push(QueuedMap {
            kernel: &map.kernel,
            operations: map.operations,
            moment,
            uniforms,
            out,
            inputs,
        });
        self.entries += 1;
        self.work += len;
        if self.entries >= MOST_ENTRIES || self.work >= MOST_WORK { self.flush(memory) } else { Ok(()) }
    }

    /// Frees a variable, once its queued work is done.
    pub fn release(&mut self, memory: &mut ReplicaMemory, var: VarId) {
        match self.places[var] {
            Some((group, queued)) => self.groups[group as usize].variables[queued as usize].dead = true,
            None => memory.release(var),
        }
    }

    pub fn flush(&mut self, memory: &mut ReplicaMemory) -> Result<()> {
        if self.entries == 0 {
            return Ok(());
        }
        let groups = Vec::from_iter(self.groups.drain(..).flat_map(LayoutGroup::into_independent));
        let mut uniforms = std::mem::take(&mut self.uniforms);
        let variables = || groups.iter().flat_map(|group| &group.variables);
        self.group_of.clear();
        variables().for_each(|queued| self.places[queued.var] = None);
        (self.entries, self.work) = (0, 0);

        // What starts as zeros or is written whole, and dies within the queue, never needs more than a block.
        for queued in variables() {
            match (queued.dead, queued.read_first) {
                (false, true) => memory.allocate(queued.var)?,
                (false, false) => memory.allocate_to_overwrite(queued.var)?,
                (true, false) => memory.release(queued.var),
                (true, true) => {}
            }
        }
        let written = || variables().filter(|queued| queued.is_written);
        let mut buffers: Vec<Buffer> = written().map(|queued| memory.take(queued.var)).collect();
        let (mut chunks, mut lent) = (Vec::new(), buffers.iter_mut());
        groups.iter().for_each(|group| group.cut(memory, &mut lent, &mut chunks));
        let work = groups.iter().fold(0u64, |work, group| {
            work.saturating_add(group.operations().saturating_mul(group.len as u64))
        });
        let result = self
            .context
            .workers
            .run(chunks, work, |workspace, chunk| chunk.run(workspace, &uniforms, &self.context.sightings));
        let lent = written().zip(buffers).filter(|(_, buffer)| !buffer.is_empty());
        lent.for_each(|(queued, buffer)| memory.put(queued.var, buffer));
        variables().filter(|queued| queued.dead).for_each(|queued| memory.release(queued.var));
        uniforms.clear();
        self.uniforms = uniforms;
        result
    }
}
