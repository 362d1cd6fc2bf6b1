//! Aligned maps wait here, across loop trips too, and then run together over one cache-sized block at a time.
//!
//! They touch each variable place by place and only on its own tiles, so blocks are independent. Their scalars
//! were read when they joined, so scalar steps and broadcasts do not break the run.

use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vertices::kernel::{Kernel, Operand};

use super::context::RunContext;
use super::memory::ReplicaMemory;
use super::surprises::{Moment, Sightings};
use super::workers::Workspace;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::geometry::Layout;
use crate::ids::VarId;

/// The elements of each variable that are worked on at a time.
const BLOCK: usize = 1024;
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

/// The work on the variables of one layout, which no other group touches.
struct LayoutGroup<'a> {
    len: usize,
    variables: Vec<QueuedVariable>,
    entries: Vec<QueuedMap<'a>>,
    operations: u64,
}

struct QueuedVariable {
    var: VarId,
    size: usize,
    /// The queued work reads it before writing it.
    read_first: bool,
    is_written: bool,
    /// Its values are dead after the queued work.
    dead: bool,
}

struct QueuedMap<'a> {
    kernel: &'a Kernel,
    moment: Moment<'a>,
    uniforms: usize,
    out: u32,
    inputs: SmallVec<[u32; 4]>,
}

/// Part of a group: its first element, and each variable's bytes.
struct Chunk<'g, 'a> {
    group: &'g LayoutGroup<'a>,
    first: usize,
    len: usize,
    variables: Vec<Bytes<'g>>,
}

enum Bytes<'g> {
    /// The variable is not in memory, and lives a block at a time in scratch.
    Scratch,
    /// Other replicas may share these.
    Read(&'g [u8]),
    Written(&'g mut [u8]),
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
        let len = self.context.program.variables[map.out].len;
        let number = *self.group_of.entry(Arc::as_ptr(&self.context.layouts[map.out])).or_insert_with(|| {
            self.groups.push(LayoutGroup {
                len: len as usize,
                variables: Vec::new(),
                entries: Vec::new(),
                operations: 0,
            });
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
        group.entries.push(QueuedMap { kernel: &map.kernel, moment, uniforms, out, inputs });
        group.operations += map.operations;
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
        let (groups, mut uniforms) = (std::mem::take(&mut self.groups), std::mem::take(&mut self.uniforms));
        let variables = || groups.iter().flat_map(|group| &group.variables);
        self.group_of.clear();
        variables().for_each(|queued| self.places[queued.var] = None);
        (self.entries, self.work) = (0, 0);

        // What starts as zeros or is written whole, and dies within the queue, never needs more than a block.
        variables().filter(|queued| !queued.dead).try_for_each(|queued| memory.allocate(queued.var))?;
        let written = || variables().filter(|queued| queued.is_written);
        let mut buffers: Vec<Buffer> = written().map(|queued| memory.take(queued.var)).collect();
        let (mut chunks, mut lent) = (Vec::new(), buffers.iter_mut());
        groups.iter().for_each(|group| group.cut(memory, &mut lent, &mut chunks));
        let work = groups
            .iter()
            .fold(0u64, |work, group| work.saturating_add(group.operations.saturating_mul(group.len as u64)));
        let result = self
            .context
            .workers
            .run(chunks, work, |workspace, chunk| chunk.run(workspace, &uniforms, &self.context.sightings));
        written()
            .zip(buffers)
            .filter(|(queued, _)| !queued.dead)
            .for_each(|(queued, buffer)| memory.put(queued.var, buffer));
        variables().filter(|queued| queued.dead).for_each(|queued| memory.release(queued.var));
        uniforms.clear();
        self.uniforms = uniforms;
        result
    }
}

impl<'a> LayoutGroup<'a> {
    /// `lent` gives the bytes of each variable that is written, in order.
    fn cut<'g>(
        &'g self,
        memory: &'g ReplicaMemory,
        lent: &mut impl Iterator<Item = &'g mut Buffer>,
        chunks: &mut Vec<Chunk<'g, 'a>>,
    ) {
        const CHUNK_WORK: u64 = 1 << 19;
        const LEAST_BLOCKS: usize = 2;
        let chunk = ((CHUNK_WORK / self.operations) as usize / BLOCK).max(LEAST_BLOCKS) * BLOCK;
        // Long runs would otherwise make chunks so many that their lists outweigh the data.
        let chunk = chunk.max((self.len / 256).next_multiple_of(BLOCK));
        let first_chunk = chunks.len();
        let starts = (0..self.len).step_by(chunk);
        chunks.extend(starts.map(|first| Chunk {
            group: self,
            first,
            len: chunk.min(self.len - first),
            variables: Vec::new(),
        }));
        for queued in &self.variables {
            let written = queued.is_written.then(|| lent.next()).flatten();
            let written = written
                .into_iter()
                .flat_map(|buffer| buffer.chunks_mut(chunk * queued.size))
                .map(Bytes::Written);
            let mut parts =
                written.chain(memory.bytes(queued.var).chunks(chunk * queued.size).map(Bytes::Read));
            for own in &mut chunks[first_chunk..] {
                own.variables.push(parts.next().unwrap_or(Bytes::Scratch));
            }
        }
    }
}

impl Chunk<'_, '_> {
    fn run(mut self, workspace: &mut Workspace, uniforms: &[u32], sightings: &Sightings) -> Result<()> {
        let Workspace { scratch, staging, .. } = workspace;
        const SCRATCH_BYTES: usize = BLOCK * size_of::<u32>();
        let spare = staging.space(
            self.variables.iter().filter(|bytes| matches!(bytes, Bytes::Scratch)).count() * SCRATCH_BYTES,
        );
        for start in (0..self.len).step_by(BLOCK) {
            let (len, mut spare) = (BLOCK.min(self.len - start), spare.chunks_mut(SCRATCH_BYTES));
            let mut blocks: SmallVec<[Bytes; 8]> = SmallVec::new();
            for (bytes, queued) in self.variables.iter_mut().zip(&self.group.variables) {
                let block = start * queued.size..(start + len) * queued.size;
                blocks.push(match bytes {
                    Bytes::Read(bytes) => Bytes::Read(&bytes[block]),
                    Bytes::Written(bytes) => Bytes::Written(&mut bytes[block]),
                    Bytes::Scratch => {
                        let bytes = &mut spare.next().unwrap_or_default()[..block.len()];
                        if queued.read_first {
                            bytes.fill(0);
                        }
                        Bytes::Written(bytes)
                    }
                });
            }
            for entry in &self.group.entries {
                let Bytes::Written(out) = std::mem::replace(&mut blocks[entry.out as usize], Bytes::Scratch)
                else {
                    unreachable!("a map's result is marked as written")
                };
                let operand = |&input: &u32| match &blocks[input as usize] {
                    Bytes::Read(bytes) => Operand::Bytes(bytes),
                    Bytes::Written(bytes) => Operand::Bytes(bytes),
                    Bytes::Scratch => Operand::Out,
                };
                let inputs: SmallVec<[Operand; 4]> = entry.inputs.iter().map(operand).collect();
                let result = entry.kernel.run(
                    scratch,
                    &uniforms[entry.uniforms..],
                    &inputs,
                    out,
                    (self.first + start) as u64,
                    1,
                );
                result.map_err(|fault| Error::fault(entry.moment.step, fault))?;
                sightings.collect(entry.moment);
                drop(inputs);
                blocks[entry.out as usize] = Bytes::Written(out);
            }
        }
        Ok(())
    }
}
